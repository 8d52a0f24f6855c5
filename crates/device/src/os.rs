//! Safe wrappers for the system calls that the standard library lacks.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::time::Duration;

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// `CLOCK_MONOTONIC`, which all processes of a machine share.
pub fn now() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub struct Epoll(OwnedFd);

impl Epoll {
    pub fn new() -> io::Result<Self> {
        // SAFETY: a successful call returns a descriptor that nothing else owns.
        unsafe { Ok(Self(OwnedFd::from_raw_fd(checked(libc::epoll_create1(libc::EPOLL_CLOEXEC))?))) }
    }

    pub fn control(&self, op: i32, fd: RawFd, events: i32, token: u64) -> io::Result<()> {
        let mut event = libc::epoll_event { events: events as u32, u64: token };
        // SAFETY: `event` outlives the call.
        checked(unsafe { libc::epoll_ctl(self.fd(), op, fd, &mut event) }).map(drop)
    }

    /// The tokens of what is ready now.
    pub fn ready(&self) -> impl Iterator<Item = u64> + use<> {
        let mut events = [libc::epoll_event { events: 0, u64: 0 }; 32];
        // SAFETY: the kernel writes at most the 32 events that there is room for.
        let count = unsafe { libc::epoll_wait(self.fd(), events.as_mut_ptr(), 32, 0) };
        events.into_iter().take(count.max(0) as usize).map(|event| event.u64)
    }

    pub fn fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

pub fn eventfd(flags: i32) -> io::Result<File> {
    // SAFETY: a successful call returns a descriptor that nothing else owns.
    unsafe { Ok(File::from_raw_fd(checked(libc::eventfd(0, flags | libc::EFD_CLOEXEC))?)) }
}

/// Sleeps until one of `fds` is readable or `timeout` has passed.
pub fn wait_readable<const N: usize>(fds: [RawFd; N], timeout: Duration) {
    let mut fds = fds.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
    let timeout = libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos().into() };
    // SAFETY: `fds` holds N entries, and both outlive the call.
    unsafe { libc::ppoll(fds.as_mut_ptr(), N as _, &timeout, ptr::null()) };
}

/// Writes to a socket without risking `SIGPIPE`, whose handling belongs to the host program.
pub fn send(fd: RawFd, bytes: &[u8]) -> io::Result<usize> {
    // SAFETY: the pointer and length are those of a live slice.
    let sent = unsafe { libc::send(fd, bytes.as_ptr().cast(), bytes.len(), libc::MSG_NOSIGNAL) };
    usize::try_from(sent).map_err(|_| io::Error::last_os_error())
}

/// Takes or releases one byte's record lock. It ends with the process and no child inherits it.
pub fn set_byte_lock(file: &File, byte: u32, held: bool) -> bool {
    // SAFETY: all zeroes is a valid `flock`, which outlives the call.
    unsafe {
        let mut lock: libc::flock = std::mem::zeroed();
        lock.l_type = if held { libc::F_WRLCK } else { libc::F_UNLCK } as _;
        lock.l_start = byte.into();
        lock.l_len = 1;
        libc::fcntl(file.as_raw_fd(), libc::F_SETLK, &lock) == 0
    }
}

/// Waits for an exclusive lock that lasts until `file` is closed.
pub fn lock(file: &File) -> io::Result<()> {
    loop {
        // SAFETY: the call takes no pointer.
        match checked(unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX) }) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result.map(drop),
        }
    }
}

/// Puts `new` in the place of `old` in one step.
pub fn replace(new: &Path, old: &Path) -> io::Result<()> {
    let from = CString::new(new.as_os_str().as_bytes())?;
    let to = CString::new(old.as_os_str().as_bytes())?;
    let (cwd, exchange) = (libc::AT_FDCWD, libc::RENAME_EXCHANGE);
    // ext4 starts disk I/O for a rename over a file, but not for an exchange.
    // SAFETY: both strings outlive the call.
    match unsafe { libc::renameat2(cwd, from.as_ptr(), cwd, to.as_ptr(), exchange) } {
        0 => std::fs::remove_file(new),
        _ => std::fs::rename(new, old),
    }
}

/// Whether the kernel could pin the range: all of it is mapped, and its ends allow the access.
///
/// Only the ends are tried, because trying a page makes it resident.
pub fn is_pinnable(address: usize, bytes: usize, writable: bool) -> bool {
    let advice = if writable { libc::MADV_POPULATE_WRITE } else { libc::MADV_POPULATE_READ };
    let Some(end) = address.checked_add(bytes).filter(|end| *end > address) else {
        return false;
    };
    // SAFETY: these calls look pages up or fault them in, and change no byte.
    unsafe {
        let page_bytes = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let [first, last] = [address, end - 1].map(|byte| byte - byte % page_bytes);
        let populate = |page: usize, bytes| libc::madvise(page as *mut _, bytes, advice) == 0;
        // Before Linux 5.14 the advice is unknown, and fails for an empty range too.
        libc::msync(first as *mut _, end - first, libc::MS_ASYNC) == 0
            && ((populate(first, 1) && populate(last, 1)) || !populate(first, 0))
    }
}

/// Starts a thread that takes none of the host program's signals.
pub fn spawn_quiet(body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    // SAFETY: all zeroes is a valid signal set, and both sets outlive the calls.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let thread = std::thread::Builder::new().name("fabcheck-device".into()).spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        thread.map(drop)
    }
}

/// Runs `body` in a process that has its own session and none of this one's descriptors.
pub fn detach(body: impl FnOnce()) {
    // SAFETY: the children end with `_exit`, so they never return into the host program, and
    // glibc keeps `malloc` usable after `fork`.
    unsafe {
        match libc::fork() {
            0 => {
                libc::setsid();
                if libc::fork() == 0 {
                    if libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0) != 0 {
                        (0..1024).for_each(|fd| _ = libc::close(fd));
                    }
                    libc::signal(libc::SIGTERM, libc::SIG_DFL);
                    body();
                }
                libc::_exit(0)
            }
            -1 => {}
            child => _ = libc::waitpid(child, ptr::null_mut(), 0),
        }
    }
}
