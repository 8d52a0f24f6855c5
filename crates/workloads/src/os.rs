//! The few system calls that the standard library lacks.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

/// Ends the process without running exit handlers.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Returns standard output, and sends whatever else would be printed there, as by a provider, to standard error.
pub fn take_stdout() -> io::Result<File> {
    let stdout = io::stdout().as_fd().try_clone_to_owned()?;
    // SAFETY: both descriptors stay open.
    match unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(stdout.into()),
    }
}

/// Forks a child that exits at once. Returns whether it did, with status 0.
pub fn fork_and_wait() -> bool {
    let mut status = -1;
    // SAFETY: the child only exits, and the parent waits for its own child.
    unsafe {
        match libc::fork() {
            -1 => false,
            0 => libc::_exit(0),
            child => libc::waitpid(child, &mut status, 0) == child && status == 0,
        }
    }
}

pub fn wait_readable(socket: &impl AsFd, limit: Duration) -> bool {
    wait(socket, libc::POLLIN, limit)
}

pub fn wait_writable(socket: &impl AsFd, limit: Duration) -> bool {
    wait(socket, libc::POLLOUT, limit)
}

fn wait(socket: &impl AsFd, events: i16, limit: Duration) -> bool {
    let mut entry = libc::pollfd { fd: socket.as_fd().as_raw_fd(), events, revents: 0 };
    let milliseconds = limit.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX);
    // SAFETY: one valid entry.
    unsafe { libc::poll(&mut entry, 1, milliseconds) > 0 }
}

/// SIGINT and SIGTERM, held back from this thread and those it starts. Unlike a handler, this
/// survives the handlers that providers install.
pub struct StopSignals(libc::sigset_t);

impl StopSignals {
    pub fn hold() -> Self {
        // SAFETY: the set is initialised by `sigemptyset` before use.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sigemptyset(&mut set);
            libc::sigaddset(&mut set, libc::SIGINT);
            libc::sigaddset(&mut set, libc::SIGTERM);
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
            Self(set)
        }
    }

    pub fn arrived(&self) -> bool {
        let limit = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: both pointers are valid, and the details may be left unasked.
        unsafe { libc::sigtimedwait(&self.0, std::ptr::null_mut(), &limit) > 0 }
    }
}
