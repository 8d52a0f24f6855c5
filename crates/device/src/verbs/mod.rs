//! The C entry points of libibverbs and libefa.
//!
//! Each object that a caller holds is a boxed structure that starts with the C one. Every function
//! of the two libraries that takes such an object is defined here, if only to refuse, so that the
//! real libraries never see one.
//!
//! # Safety
//! All functions here have the contract of their manual page: pointers are valid, and objects
//! came from this library and have not been destroyed.

mod admin;
pub mod counter;
pub mod cq;
pub mod device;
pub mod domain;
pub mod post;
pub mod qp;
mod refused;

use crate::status::{Errno, INVALID};
use std::sync::atomic::{AtomicBool, Ordering};

fn set_errno(errno: Errno) {
    // SAFETY: the location is this thread's own.
    unsafe { *libc::__errno_location() = errno.0 };
}

/// The convention of verbs that create: an object, or null and `errno`.
fn object<T, C>(result: Result<Box<T>, Errno>) -> *mut C {
    result.map_err(set_errno).map_or(std::ptr::null_mut(), |object| Box::into_raw(object).cast())
}

/// The convention of most other verbs: zero, or an `errno` value.
fn code(result: Result<(), Errno>) -> i32 {
    result.inspect_err(|errno| set_errno(*errno)).map_or_else(|errno| errno.0, |()| 0)
}

/// Fills a caller's structure of `inlen` bytes, which may be older or newer than `value`.
unsafe fn write_sized<T: Copy>(out: *mut T, inlen: u32, least_bytes: usize, value: T) -> i32 {
    let inlen = inlen as usize;
    if inlen < least_bytes {
        return code(Err(INVALID));
    }
    // SAFETY: the caller has `inlen` bytes at `out`.
    unsafe {
        out.cast::<u8>().write_bytes(0, inlen);
        out.cast::<u8>().copy_from((&raw const value).cast(), inlen.min(size_of::<T>()));
    }
    0
}

/// A C array as a slice; with no elements its pointer may be null.
unsafe fn array<'a, T>(first: *const T, count: usize) -> &'a [T] {
    if count == 0 {
        return &[];
    }
    // SAFETY: the caller has `count` elements at `first`.
    unsafe { std::slice::from_raw_parts(first, count) }
}

/// The lock that one verb takes and another releases, as in `ibv_wr_start` and `ibv_wr_complete`.
#[derive(Default)]
struct Turn(AtomicBool);

impl Turn {
    fn take(&self) {
        while self.0.swap(true, Ordering::Acquire) {
            std::thread::yield_now();
        }
    }

    fn release(&self) {
        self.0.store(false, Ordering::Release);
    }
}
