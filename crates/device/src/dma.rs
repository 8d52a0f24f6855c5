//! How the device reaches its host program's memory: unseen by sanitizers, and never with a crash.

use crate::os::{self, Mapping};
use crate::status::{Errno, INVALID};
use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};

/// What `/proc` calls the file in which the stand-ins keep device memory.
const DEVICE_MEMORY: &str = "/memfd:fabcheck-hmem";

/// Faults the pages in, and says whether all of them allow the access. Before Linux 5.14 the advice is unknown, fails
/// for an empty range too, and nothing can be said.
fn populate(address: usize, bytes: usize, writable: bool) -> bool {
    let advice = if writable { libc::MADV_POPULATE_WRITE } else { libc::MADV_POPULATE_READ };
    let first = address - address % os::page_bytes();
    // SAFETY: this advice changes no byte. libfabric hooks the C library's `madvise`, so that is bypassed.
    let advise = |bytes: usize| unsafe { libc::syscall(libc::SYS_madvise, first, bytes, advice) == 0 };
    advise(address + bytes - first) || !advise(0)
}

/// Whether the kernel could pin the range: all of it is mapped, and its ends allow the access.
///
/// Only the ends are tried, because trying a page makes it resident.
pub fn is_pinnable(address: usize, bytes: usize, writable: bool) -> bool {
    let Some(end) = address.checked_add(bytes).filter(|end| *end > address) else {
        return false;
    };
    let first = address - address % os::page_bytes();
    // SAFETY: the advice changes no byte.
    let advised = unsafe { libc::syscall(libc::SYS_madvise, first, end - first, libc::MADV_WILLNEED) == 0 };
    let is_mapped = advised || io::Error::last_os_error().raw_os_error() != Some(libc::ENOMEM);
    is_mapped && populate(address, 1, writable) && populate(end - 1, 1, writable)
}

/// A view of the range, if it is device memory of the stand-ins, which the program itself cannot touch.
pub fn view_of_device_memory(address: usize, bytes: usize) -> Option<Mapping> {
    let holds = |line: &str| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).ok());
        Some(start? <= address && address.checked_add(bytes)? <= end?)
    };
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    maps.lines().find(|line| line.contains(DEVICE_MEMORY) && holds(line) == Some(true))?;
    Mapping::again(address, bytes).ok()
}

/// A view of part of a dma-buf. The stand-ins export one as their memory file, positioned at the buffer's start.
pub fn view_of_dmabuf(fd: RawFd, offset: u64, bytes: usize) -> Result<Mapping, Errno> {
    let name = fs::read_link(format!("/proc/self/fd/{fd}")).or(Err(Errno(libc::EBADF)))?;
    if !name.to_string_lossy().starts_with(DEVICE_MEMORY) {
        return Err(INVALID);
    }
    // SAFETY: the descriptor is open, as its link shows.
    let mut file = File::from(unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned()?);
    let start = file.stream_position()?.checked_add(offset).ok_or(INVALID)?;
    if start.saturating_add(bytes as u64) > file.metadata()?.len() {
        return Err(INVALID);
    }
    Ok(Mapping::of_file(&file, start, bytes)?)
}

/// Appends the program's bytes to `out`. False if it has unmapped them.
pub fn read(address: usize, bytes: usize, out: &mut Vec<u8>) -> bool {
    out.reserve(bytes);
    let local = libc::iovec { iov_base: out.spare_capacity_mut().as_mut_ptr().cast(), iov_len: bytes };
    let remote = libc::iovec { iov_base: address as _, iov_len: bytes };
    // SAFETY: the room was just reserved, and the kernel checks the source.
    unsafe {
        let whole = libc::syscall(
            libc::SYS_process_vm_readv,
            libc::syscall(libc::SYS_gettid),
            &local,
            1usize,
            &remote,
            1usize,
            0usize,
        ) == bytes as libc::c_long;
        out.set_len(out.len() + if whole { bytes } else { 0 });
        whole
    }
}

/// Stores `data` in rising order, so that a program that sees a byte has all before it. Where the program has
/// unmapped the pages, hardware would write to the pinned ones, and so it sees nothing here either.
///
/// # Safety
/// The range must be registered for writing.
pub unsafe fn write(address: usize, data: &[u8]) {
    if !populate(address, data.len(), true) {
        return;
    }
    let (head, rest) = data.split_at((address.wrapping_neg() % 8).min(data.len()));
    let (words, tail) = rest.as_chunks();
    let [first_word, first_of_tail] = [address + head.len(), address + data.len() - tail.len()];
    // SAFETY: the pages are mapped for writing, and each word is aligned.
    unsafe {
        let store = |(byte, at): (&u8, usize)| AtomicU8::from_ptr(at as _).store(*byte, Ordering::Release);
        head.iter().zip(address..).for_each(store);
        for (index, word) in words.iter().enumerate() {
            AtomicU64::from_ptr((first_word as *mut u64).add(index))
                .store(u64::from_ne_bytes(*word), Ordering::Release);
        }
        tail.iter().zip(first_of_tail..).for_each(store);
    }
}
