//! Host memory in a mapping of its own.

use crate::error::{Error, Result};
use std::cell::Cell;
use std::ffi::c_int;
use std::ptr::null_mut;

const HUGE_PAGE_BYTES: usize = 2 << 20;
const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

pub(crate) struct Pages {
    mapping: *mut u8,
    mapped_bytes: usize,
    lost: Cell<bool>,
    /// Where the caller's bytes begin.
    pub address: *mut u8,
}

fn map(at: *mut u8, len: usize, protection: c_int, flags: c_int) -> Result<*mut u8> {
    // SAFETY: no caller passes `MAP_FIXED`, so nothing is replaced.
    match unsafe { libc::mmap(at.cast(), len, protection, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | flags, -1, 0) } {
        libc::MAP_FAILED => Err(Error::Setup(format!("cannot map {len} bytes: {}", std::io::Error::last_os_error()))),
        mapping => Ok(mapping.cast()),
    }
}

impl Pages {
    /// Zeroed. With `huge`, the kernel is asked for transparent huge pages.
    pub fn new(len: usize, huge: bool) -> Result<Self> {
        let mapped_bytes = if huge { len.next_multiple_of(HUGE_PAGE_BYTES) + HUGE_PAGE_BYTES } else { len };
        let mapping = map(null_mut(), mapped_bytes, READ_WRITE, 0)?;
        let lead = if huge { mapping.align_offset(HUGE_PAGE_BYTES) } else { 0 };
        let pages = Self { mapping, mapped_bytes, lost: Cell::new(false), address: mapping.wrapping_add(lead) };
        // SAFETY: the range is the mapping.
        if huge && unsafe { libc::madvise(mapping.cast(), mapped_bytes, libc::MADV_HUGEPAGE) } != 0 {
            return Err(Error::Absent(format!("no transparent huge pages: {}", std::io::Error::last_os_error())));
        }
        // Faults the pages in now, and not while a transfer is being timed.
        // SAFETY: the range lies in the mapping.
        unsafe { std::hint::black_box(pages.address).write_bytes(0, len) };
        Ok(pages)
    }

    /// Unmaps the pages and maps new ones at the same address, which can be touched only if `usable`.
    ///
    /// # Safety
    /// No reference to the bytes exists, nor is one made afterwards unless `usable` and this succeeds.
    pub unsafe fn replace(&self, usable: bool) -> Result<()> {
        if self.lost.get() {
            return Err(Error::Invalid("the buffer has lost its address".into()));
        }
        // A registration cache watches the C library's `munmap`, so this is two calls and not one `MAP_FIXED`.
        // SAFETY: the mapping is ours.
        unsafe { libc::munmap(self.mapping.cast(), self.mapped_bytes) };
        let protection = if usable { READ_WRITE } else { libc::PROT_NONE };
        // Another thread may have been given the address meanwhile, and then it is no longer ours to unmap.
        map(self.mapping, self.mapped_bytes, protection, libc::MAP_FIXED_NOREPLACE)
            .map(drop)
            .inspect_err(|_| self.lost.set(true))
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if !self.lost.get() {
            // SAFETY: the mapping is ours, and nothing refers to it.
            unsafe { libc::munmap(self.mapping.cast(), self.mapped_bytes) };
        }
    }
}
