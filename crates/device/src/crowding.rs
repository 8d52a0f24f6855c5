//! Lets busy-polling programs share the few cores on which the lab plays many hosts.
//!
//! Socket providers wait by spinning on `epoll_wait` or `poll`, and fabtests on `recv`.
//! With more spinners than cores, each
//! message then waits out a time slice, and a test of a second takes twenty. So a thread that keeps
//! finding nothing naps, but only while more threads want a core than there are cores.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::io::Read;
use std::ptr::{null, null_mut};
use std::time::Duration;

const POLLS_BETWEEN_NAPS: u32 = 64;
/// Naps grow by this for as long as nothing arrives, up to the longest.
const NAP_STEP: Duration = Duration::from_micros(25);
const LONGEST_NAP: Duration = Duration::from_millis(1);

thread_local! {
    static EMPTY_POLLS: Cell<u32> = const { Cell::new(0) };
}

fn after_poll(ready: c_int, timeout_ms: c_int) -> c_int {
    note(ready == 0 && timeout_ms == 0);
    ready
}

fn note(found_nothing: bool) {
    let empty = if found_nothing { EMPTY_POLLS.get().wrapping_add(1) } else { 0 };
    EMPTY_POLLS.set(empty);
    if empty > 0 && empty.is_multiple_of(POLLS_BETWEEN_NAPS) && is_crowded() == Some(true) {
        std::thread::sleep((NAP_STEP * (empty / POLLS_BETWEEN_NAPS)).min(LONGEST_NAP));
    }
}

fn is_crowded() -> Option<bool> {
    static CORES: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    let mut text = [0; 128];
    let len = std::fs::File::open("/proc/loadavg").ok()?.read(&mut text).ok()?;
    let runnable: usize = str::from_utf8(&text[..len]).ok()?.split([' ', '/']).nth(3)?.parse().ok()?;
    // SAFETY: sysconf takes no pointer.
    Some(runnable > *CORES.get_or_init(|| unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as usize))
}

/// # Safety
/// As for epoll_wait(2).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn epoll_wait(
    fd: c_int,
    events: *mut libc::epoll_event,
    most: c_int,
    timeout_ms: c_int,
) -> c_int {
    // SAFETY: without a signal mask this is the call that the caller made.
    after_poll(unsafe { libc::epoll_pwait(fd, events, most, timeout_ms, null()) }, timeout_ms)
}

/// # Safety
/// As for poll(2).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn poll(fds: *mut libc::pollfd, count: libc::nfds_t, timeout_ms: c_int) -> c_int {
    unsafe extern "C" {
        /// glibc's other name for its own `poll`.
        fn __poll(fds: *mut libc::pollfd, count: libc::nfds_t, timeout_ms: c_int) -> c_int;
    }
    // SAFETY: this is the call that the caller made.
    after_poll(unsafe { __poll(fds, count, timeout_ms) }, timeout_ms)
}

/// # Safety
/// As for recv(2).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recv(fd: c_int, buffer: *mut c_void, len: usize, flags: c_int) -> isize {
    // SAFETY: without an address this is the call that the caller made, and errno is this thread's.
    unsafe {
        let received = libc::recvfrom(fd, buffer, len, flags, null_mut(), null_mut());
        let errno = *libc::__errno_location();
        note(received < 0 && errno == libc::EAGAIN);
        *libc::__errno_location() = errno;
        received
    }
}
