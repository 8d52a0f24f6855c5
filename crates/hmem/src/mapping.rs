//! The pages behind an allocation, and how another process comes to map them too.
//!
//! A process keeps all its allocations in one sparse memory file, so that thousands of buffers
//! cost one descriptor. A peer opens that file through `/proc`, which Yama does not restrict.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;
use std::{fs, io, process, ptr};

use crate::lock;

/// gdrcopy pins whole GPU pages, so every allocation starts on one and is padded to one.
pub const GPU_PAGE_BYTES: usize = 64 << 10;

/// Where some pages live, in terms that hold for any process of the same user.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Location {
    pub pid: u32,
    pub fd: i32,
    /// Tells the memory file from whatever a later process with the same pid has open.
    pub inode: u64,
    pub offset: u64,
}

struct MemoryFile {
    file: File,
    pid: u32,
    inode: u64,
    length: u64,
}

impl MemoryFile {
    fn create() -> io::Result<Self> {
        // SAFETY: the name is a C string. glibc has a function for this call only from 2.27.
        let fd =
            unsafe { libc::syscall(libc::SYS_memfd_create, c"fabcheck-hmem".as_ptr(), libc::MFD_CLOEXEC) } as RawFd;
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        let file = unsafe { File::from_raw_fd(fd) };
        Ok(Self { inode: file.metadata()?.ino(), file, pid: process::id(), length: 0 })
    }
}

/// Takes `bytes` more of the memory file. Offsets are never reused: a peer's stale mapping must
/// not alias a newer buffer.
fn extend_memory_file(bytes: usize) -> io::Result<Location> {
    static FILE: Mutex<Option<MemoryFile>> = Mutex::new(None);
    let mut slot = lock(&FILE);
    // A forked child would otherwise take the same offsets as its parent.
    let own = match slot.take().filter(|file| file.pid == process::id()) {
        Some(file) => slot.insert(file),
        None => slot.insert(MemoryFile::create()?),
    };
    let offset = own.length;
    own.file.set_len(offset + bytes as u64)?;
    own.length += bytes as u64;
    Ok(Location { pid: own.pid, fd: own.file.as_raw_fd(), inode: own.inode, offset })
}

/// Pages, followed by an inaccessible one. Unmapped when dropped.
pub struct Mapping {
    /// Where the program is told that they are.
    pub base: usize,
    /// Where they can be read and written. For a device's memory, that is not `base`.
    pub window: usize,
    pub location: Location,
    bytes: usize,
    reservation: usize,
}

impl Mapping {
    pub fn new(bytes: usize, on_device: bool) -> io::Result<Self> {
        let bytes = bytes.next_multiple_of(GPU_PAGE_BYTES);
        let location = extend_memory_file(bytes)?;
        Self::map(location.fd, location, bytes, on_device)
    }

    /// Maps pages that another process allocated.
    pub fn of_peer(location: Location, bytes: usize) -> io::Result<Self> {
        let bytes = bytes.next_multiple_of(GPU_PAGE_BYTES);
        let path = format!("/proc/{}/fd/{}", location.pid, location.fd);
        let found = fs::metadata(&path)?;
        if found.ino() != location.inode || found.len() < location.offset.saturating_add(bytes as u64) {
            return Err(io::ErrorKind::NotFound.into());
        }
        let file = File::options().read(true).write(true).open(path)?;
        Self::map(file.as_raw_fd(), location, bytes, true)
    }

    /// A stand-in for the dma-buf of the pages from `address` on: the memory file, positioned there.
    pub fn export(&self, address: usize) -> io::Result<RawFd> {
        let Location { pid, fd, offset, .. } = self.location;
        let mut file = File::options().read(true).write(true).open(format!("/proc/{pid}/fd/{fd}"))?;
        file.seek(SeekFrom::Start(offset + (address - self.base) as u64))?;
        Ok(file.into_raw_fd())
    }

    /// Room for the pages at `base` and at `window`, each with its guard, and to align the start.
    fn reserved_bytes(bytes: usize) -> usize {
        2 * bytes + 3 * GPU_PAGE_BYTES
    }

    fn map(fd: i32, location: Location, bytes: usize, on_device: bool) -> io::Result<Self> {
        let checked = |address| match address {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            address => Ok(address as usize),
        };
        // SAFETY: the kernel picks an unused range.
        let reservation = checked(unsafe {
            libc::mmap(
                ptr::null_mut(),
                Self::reserved_bytes(bytes),
                libc::PROT_NONE,
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
                -1,
                0,
            )
        })?;
        let base = reservation.next_multiple_of(GPU_PAGE_BYTES);
        let window = if on_device { base + bytes + GPU_PAGE_BYTES } else { base };
        let mapping = Self { base, window, location, bytes, reservation };
        for (address, access) in [(base, libc::PROT_NONE), (window, libc::PROT_READ | libc::PROT_WRITE)] {
            let (flags, offset) = (libc::MAP_SHARED | libc::MAP_FIXED, location.offset as libc::off_t);
            // SAFETY: the range lies within the reservation just made.
            checked(unsafe { libc::mmap(address as *mut _, bytes, access, flags, fd, offset) })?;
        }
        Ok(mapping)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: both ranges are this mapping's own. Only the process that allocated the pages
        // gives them back to the kernel; a peer or a forked child merely unmaps them.
        unsafe {
            if self.location.pid == process::id() {
                libc::madvise(self.window as *mut _, self.bytes, libc::MADV_REMOVE);
            }
            libc::munmap(self.reservation as *mut _, Self::reserved_bytes(self.bytes));
        }
    }
}
