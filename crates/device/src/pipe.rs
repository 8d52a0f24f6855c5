//! A stream of bytes in each direction between two processes, in memory that they share.
//!
//! Moving bytes takes no system call. An end that is about to sleep asks to be woken, which is the caller's job.

use crate::os::Mapping;
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

const CAPACITY: usize = 256 << 10;

/// Alone in its cache line.
#[repr(C, align(64))]
struct Line<T>(T);

#[repr(C)]
struct Direction {
    written: Line<AtomicUsize>,
    read: Line<AtomicUsize>,
    /// Set by the end that reads this direction, and cleared by the other when it wakes that one.
    wants_waking: Line<AtomicBool>,
}

const DATA_OFFSET: usize = 4096;
const FILE_BYTES: usize = DATA_OFFSET + 2 * CAPACITY;

pub struct Pipe {
    memory: Mapping,
    /// The direction that this end writes: 0 for the one that made the pipe.
    end: usize,
}

impl Pipe {
    /// Also gives the file by which the other end joins.
    pub fn create() -> io::Result<(Self, File)> {
        let file = File::from(rustix::fs::memfd_create("fabcheck-link", rustix::fs::MemfdFlags::CLOEXEC)?);
        file.set_len(FILE_BYTES as u64)?;
        Ok((Self { memory: Mapping::of_file(&file, 0, FILE_BYTES)?, end: 0 }, file))
    }

    pub fn join(file: &File) -> io::Result<Self> {
        Ok(Self { memory: Mapping::of_file(file, 0, FILE_BYTES)?, end: 1 })
    }

    fn direction(&self, index: usize) -> &Direction {
        // SAFETY: the mapping starts with the two directions, for which zeroes and all that this file stores are valid.
        unsafe { &*(self.memory.address as *const Direction).add(index) }
    }

    /// Visits the one or two pieces of a direction's buffer that hold `bytes` from `position` on, each with its offset.
    fn pieces(&self, index: usize, position: usize, bytes: usize, mut visit: impl FnMut(*mut u8, usize, usize)) {
        let (buffer, start) = (self.memory.address + DATA_OFFSET + index * CAPACITY, position % CAPACITY);
        let first = bytes.min(CAPACITY - start);
        visit((buffer + start) as _, 0, first);
        visit(buffer as _, first, bytes - first);
    }

    pub fn room(&self) -> usize {
        let own = self.direction(self.end);
        CAPACITY.saturating_sub(own.written.0.load(SeqCst) - own.read.0.load(SeqCst))
    }

    pub fn unread(&self) -> usize {
        let other = self.direction(self.end ^ 1);
        (other.written.0.load(SeqCst) - other.read.0.load(SeqCst)).min(CAPACITY)
    }

    /// Writes as much as there is room for.
    pub fn write(&self, data: &[u8]) -> usize {
        let (written, bytes) = (&self.direction(self.end).written.0, data.len().min(self.room()));
        // SAFETY: the other end does not read these bytes before `written` has passed them.
        let copy = |to: *mut u8, offset, bytes| unsafe { to.copy_from_nonoverlapping(data[offset..].as_ptr(), bytes) };
        self.pieces(self.end, written.load(SeqCst), bytes, copy);
        written.fetch_add(bytes, SeqCst);
        bytes
    }

    /// Also says whether the other end may have been waiting for room.
    pub fn read(&self, out: &mut [u8]) -> (usize, bool) {
        let (other, bytes) = (self.direction(self.end ^ 1), out.len().min(self.unread()));
        // SAFETY: the other end does not write these bytes again before `read` has passed them.
        let copy =
            |from: *mut u8, offset, bytes| unsafe { from.copy_to_nonoverlapping(out[offset..].as_mut_ptr(), bytes) };
        self.pieces(self.end ^ 1, other.read.0.load(SeqCst), bytes, copy);
        let before = other.read.0.fetch_add(bytes, SeqCst);
        (bytes, other.written.0.load(SeqCst) - before >= CAPACITY)
    }

    /// The caller must look at `unread` and `room` after this, and before it sleeps.
    pub fn ask_for_waking(&self) {
        self.direction(self.end ^ 1).wants_waking.0.store(true, SeqCst);
    }

    /// Whether the other end has asked to be woken. It is true once for each time that it has.
    pub fn take_wish(&self) -> bool {
        let wish = &self.direction(self.end).wants_waking.0;
        wish.load(SeqCst) && wish.swap(false, SeqCst)
    }
}
