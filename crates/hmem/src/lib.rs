//! Host-memory stand-ins for the CUDA driver and runtime, NVML, gdrcopy and the Neuron runtime.
//!
//! One shared library exports all five C interfaces. The lab links it under each vendor's file
//! name, and the loader, which knows a library by its inode, gives them one table of allocations.
//! "Device memory" is shared memory that is mapped without access, so a program that touches it
//! crashes. This library and the software EFA device each map it a second time.
//!
//! Exported functions return `Result<(), E>` where `E` is a transparent non-zero integer. Rust
//! guarantees that this has the ABI of the integer, with 0 for `Ok`: the vendors' own convention.

// The exported names are the vendors'.
#![allow(non_snake_case)]

mod cuda;
mod gdrcopy;
mod inventory;
mod mapping;
mod memory;
mod neuron;

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A C out-parameter: null, or room for a `T`.
type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// A number that no other context, stream, event, pin or tensor of this process has had.
///
/// Handles are looked up and never dereferenced, so a stale one gives an error and not a crash.
fn new_handle() -> usize {
    // Above the small numbers that CUDA reserves for its built-in streams.
    static NEXT: AtomicUsize = AtomicUsize::new(0x1000);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A panic cannot leave an exported function, so no caller lives to see a poisoned lock.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
