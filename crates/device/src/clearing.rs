//! Clears very large blocks without making their unused pages resident.
//!
//! Several fabtests programs clear 1 GiB of buffers and use a few pages of them. The lab plays many
//! hosts in one machine's memory, where eight such tests at once would want 16 GiB.

use std::ffi::{c_int, c_void};
use std::hint::black_box;

const LEAST_BYTES: usize = 256 << 20;
/// A multiple of every page size.
const PIECE_BYTES: usize = 2 << 20;
const SMALLEST_PAGE_BYTES: usize = 4 << 10;

/// # Safety
/// As for memset(3).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn memset(block: *mut c_void, byte: c_int, len: usize) -> *mut c_void {
    // SAFETY: the caller vouches for the block.
    unsafe { if byte == 0 && len >= LEAST_BYTES { clear(block, len) } else { fill(block, byte, len) } }
}

/// # Safety
/// As for memset(3).
unsafe fn fill(block: *mut c_void, byte: c_int, len: usize) -> *mut c_void {
    unsafe extern "C" {
        /// glibc's own `memset`, behind a check that `len` is within `room`.
        fn __memset_chk(block: *mut c_void, byte: c_int, len: usize, room: usize) -> *mut c_void;
    }
    // SAFETY: the caller vouches for the block. If the compiler saw that the check passes, it would
    // call `memset` instead, which is the function above.
    unsafe { __memset_chk(block, byte, len, black_box(usize::MAX)) }
}

/// Not inlined, since zeroing its own stack calls `memset`.
///
/// # Safety
/// As for memset(3).
#[inline(never)]
unsafe fn clear(block: *mut c_void, len: usize) -> *mut c_void {
    // SAFETY: each piece lies in the block, and errno is this thread's.
    unsafe {
        let errno = *libc::__errno_location();
        let mut done = 0;
        while done < len {
            let piece = block.byte_add(done);
            let size = (PIECE_BYTES - piece.addr() % PIECE_BYTES).min(len - done);
            if size < PIECE_BYTES || !leave_to_kernel(piece) {
                fill(piece, 0, size);
            }
            done += size;
        }
        *libc::__errno_location() = errno;
    }
    block
}

/// Whether the piece now reads as zeros, which the kernel supplies on first use.
///
/// # Safety
/// `piece` is `PIECE_BYTES` that the caller means to clear.
unsafe fn leave_to_kernel(piece: *mut c_void) -> bool {
    let mut resident = [0u8; PIECE_BYTES / SMALLEST_PAGE_BYTES];
    // SAFETY: `resident` has a byte for each page, and the piece's contents are not wanted.
    unsafe {
        // A resident page may be pinned for a device, and must stay where it is.
        libc::mincore(piece, PIECE_BYTES, resident.as_mut_ptr()) == 0
            && resident.iter().all(|page| page & 1 == 0)
            // This is refused for files and shared memory, whose contents would come back.
            && libc::madvise(piece, PIECE_BYTES, libc::MADV_FREE) == 0
            && libc::madvise(piece, PIECE_BYTES, libc::MADV_DONTNEED) == 0
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    const LEN: usize = LEAST_BYTES + 3 * PIECE_BYTES;
    /// The part to set starts and ends within a page.
    const SET: std::ops::Range<usize> = 100..LEN - 100;
    const MARKED: [usize; 6] = [SET.start - 1, SET.start, LEN / 3, LEN / 2, SET.end - 1, SET.end];
    const PRIVATE: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;

    fn with_mapping<T>(flags: c_int, fd: c_int, work: impl FnOnce(*mut c_void) -> T) -> T {
        // SAFETY: the mapping is new, and nothing uses it after `work`.
        unsafe {
            let start = libc::mmap(std::ptr::null_mut(), LEN, libc::PROT_READ | libc::PROT_WRITE, flags, fd, 0);
            assert_ne!(start, libc::MAP_FAILED);
            let result = work(start);
            libc::munmap(start, LEN);
            result
        }
    }

    /// What `memset` leaves of some sevens, and the share of the block that is then resident.
    fn after_memset(byte: c_int) -> ([u8; 6], f64) {
        // SAFETY: every access lies in the mapping, and `resident` has a byte for each of its pages.
        with_mapping(PRIVATE, -1, |start| unsafe {
            let marks = MARKED.map(|at| start.cast::<u8>().add(at));
            marks.iter().for_each(|mark| mark.write(7));
            let block = start.byte_add(SET.start);
            assert_eq!(black_box(memset as unsafe extern "C" fn(_, _, _) -> _)(block, byte, SET.len()), block);
            let mut resident = vec![0u8; LEN / libc::sysconf(libc::_SC_PAGESIZE) as usize];
            assert_eq!(libc::mincore(start, LEN, resident.as_mut_ptr()), 0);
            let count = resident.iter().filter(|page| *page & 1 == 1).count();
            (marks.map(|mark| mark.read()), count as f64 / resident.len() as f64)
        })
    }

    #[test]
    fn used_pages_are_cleared_and_the_rest_stay_absent() {
        let (marks, resident) = after_memset(0);
        assert_eq!(marks, [7, 0, 0, 0, 0, 7]);
        assert!(resident < 0.1, "{resident}");
    }

    #[test]
    fn another_byte_is_written_everywhere() {
        assert_eq!(after_memset(1), ([7, 1, 1, 1, 1, 7], 1.0));
    }

    #[test]
    fn only_unused_private_memory_is_left_to_the_kernel() {
        let file = tempfile::tempfile().unwrap();
        file.set_len(LEN as u64).unwrap();
        let is_left = |flags, fd, used: bool| {
            // SAFETY: the mapping is longer than a piece.
            with_mapping(flags, fd, |start| unsafe {
                fill(start, 7, used.into());
                leave_to_kernel(start)
            })
        };
        assert!(is_left(PRIVATE, -1, false));
        assert!(!is_left(PRIVATE, -1, true));
        assert!(!is_left(libc::MAP_SHARED | libc::MAP_ANONYMOUS, -1, false));
        assert!(!is_left(libc::MAP_PRIVATE, file.as_raw_fd(), false));
    }
}
