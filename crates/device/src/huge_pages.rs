//! Asks for transparent huge pages for very large allocations.
//!
//! Several fabtests programs clear 1 GiB of buffers, and with small pages their faults take most of
//! the few cores on which the lab plays many hosts. glibc's `hugetlb` tunable would do this for every
//! allocation, and so make resident what programs such as fi_ubertest leak but never touch.

use std::ffi::c_void;
use std::sync::atomic::{AtomicPtr, Ordering};

const LEAST_BYTES: usize = 256 << 20;
const HUGE_PAGE_BYTES: usize = 2 << 20;

/// The next `malloc` is looked up, since it need not be glibc's, and must match the program's `free`.
#[unsafe(no_mangle)]
pub extern "C" fn malloc(bytes: usize) -> *mut c_void {
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    let mut next = NEXT.load(Ordering::Relaxed);
    if next.is_null() {
        // SAFETY: the name is a C string. A look-up that succeeds does not call malloc.
        next = unsafe { libc::dlsym(libc::RTLD_NEXT, c"malloc".as_ptr()) };
        NEXT.store(next, Ordering::Relaxed);
    }
    // SAFETY: the C library has a malloc, with this signature.
    let block = unsafe { std::mem::transmute::<*mut c_void, extern "C" fn(usize) -> *mut c_void>(next) }(bytes);
    if bytes >= LEAST_BYTES && !block.is_null() {
        let skipped = block.align_offset(HUGE_PAGE_BYTES);
        // SAFETY: the range lies in the block, and the advice changes no contents. A refusal only costs time.
        unsafe { libc::madvise(block.byte_add(skipped), bytes - skipped, libc::MADV_HUGEPAGE) };
    }
    block
}

#[test]
fn only_a_very_large_block_is_advised() {
    let is_advised = |bytes: usize| {
        let block = Vec::<u8>::with_capacity(bytes);
        let middle = block.as_ptr().addr() + bytes / 2;
        let holds_it = |line: &str| {
            let (from, to) = line.split(' ').next()?.split_once('-')?;
            let [from, to] = [from, to].map(|address| usize::from_str_radix(address, 16).ok());
            Some((from?..to?).contains(&middle))
        };
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let mut lines = maps.lines().skip_while(|line| holds_it(line) != Some(true));
        lines.find(|line| line.starts_with("VmFlags")).unwrap().contains(" hg")
    };
    let kernel_has_them = std::path::Path::new("/sys/kernel/mm/transparent_hugepage").exists();
    assert_eq!([LEAST_BYTES / 2, LEAST_BYTES].map(is_advised), [false, kernel_has_them]);
}
