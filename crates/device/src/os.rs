//! Safe wrappers for the system calls that the standard library lacks.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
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

pub fn eventfd() -> io::Result<File> {
    // SAFETY: a successful call returns a descriptor that nothing else owns.
    unsafe { Ok(File::from_raw_fd(checked(libc::eventfd(0, libc::EFD_NONBLOCK | libc::EFD_CLOEXEC))?)) }
}

/// Sleeps until one of `fds` is readable or `timeout` has passed, and says which are.
pub fn wait_readable<const N: usize>(fds: [RawFd; N], timeout: Duration) -> [bool; N] {
    let mut fds = fds.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
    let timeout = libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos().into() };
    // SAFETY: `fds` holds N entries, and both outlive the call.
    unsafe { libc::ppoll(fds.as_mut_ptr(), N as _, &timeout, ptr::null()) };
    fds.map(|fd| fd.revents != 0)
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

pub fn page_bytes() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// The soft limit on locked memory.
pub fn memlock_bytes() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit) };
    limit.rlim_cur
}

pub fn set_nonblocking(fd: RawFd) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    checked(unsafe { libc::fcntl(fd, libc::F_SETFL, libc::O_NONBLOCK) }).map(drop)
}

/// Shared pages that can be read and written. libfabric hooks the C library's `mmap` and `munmap` to take a lock of
/// its own, so the system calls are made directly.
pub struct Mapping {
    /// Of the first byte that was asked for.
    pub address: usize,
    pages: (usize, usize),
}

impl Mapping {
    fn made(start: libc::c_long, lead: usize, bytes: usize) -> io::Result<Self> {
        let start = usize::try_from(start).map_err(|_| io::Error::last_os_error())?;
        Ok(Self { address: start + lead, pages: (start, lead + bytes) })
    }

    pub fn of_file(file: &File, offset: u64, bytes: usize) -> io::Result<Self> {
        let (lead, access) = (offset as usize % page_bytes(), libc::PROT_READ | libc::PROT_WRITE);
        let (fd, offset) = (file.as_raw_fd(), offset - lead as u64);
        // SAFETY: the kernel picks an unused range.
        let start =
            unsafe { libc::syscall(libc::SYS_mmap, 0usize, lead + bytes, access, libc::MAP_SHARED, fd, offset) };
        Self::made(start, lead, bytes)
    }

    /// Maps the pages of a shared mapping a second time.
    pub fn again(address: usize, bytes: usize) -> io::Result<Self> {
        let lead = address % page_bytes();
        // SAFETY: with an old size of 0 the first mapping stays, and only the new one's access changes.
        unsafe {
            let start = libc::syscall(libc::SYS_mremap, address - lead, 0usize, lead + bytes, libc::MREMAP_MAYMOVE);
            let mapping = Self::made(start, lead, bytes)?;
            checked(libc::mprotect(start as _, lead + bytes, libc::PROT_READ | libc::PROT_WRITE))?;
            Ok(mapping)
        }
    }

    pub fn leak(self) -> usize {
        std::mem::ManuallyDrop::new(self).address
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping's own.
        unsafe { libc::syscall(libc::SYS_munmap, self.pages.0, self.pages.1) };
    }
}

/// Has the kernel wake this thread on time, and ahead of a program that spins. Both are only requests.
pub fn ask_for_prompt_wakeups() {
    // SAFETY: all zeroes is a valid `sched_attr`, which outlives the calls.
    unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, 1usize);
        let mut attr: libc::sched_attr = std::mem::zeroed();
        libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attr, size_of_val(&attr), 0);
        // From Linux 6.12, a thread with a shorter time slice preempts the others.
        attr.sched_runtime = 100_000;
        libc::syscall(libc::SYS_sched_setattr, 0, &raw const attr, 0);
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
