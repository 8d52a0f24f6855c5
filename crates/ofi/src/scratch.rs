//! Memory that libfabric is lent for the length of one call.

use crate::error::{Error, Result};
use std::ffi::c_void;

/// The byte that fills an output before libfabric is called.
pub const UNWRITTEN: u8 = 0xa5;
const GUARD: u8 = 0x5a;
/// No output of libfabric's comes near this.
const MAX_OUTPUT_BYTES: usize = 16 << 20;

/// What a call that takes a buffer and its length left in them. Even a failed call may have written both.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    pub rc: i64,
    /// The whole buffer.
    pub bytes: Vec<u8>,
    pub len: usize,
}

/// An output between guard bytes, aligned for any of libfabric's structures.
pub(crate) struct Guarded {
    words: Vec<u64>,
    len: usize,
    guard: usize,
}

impl Guarded {
    /// The guards hold the longest text that a provider writes, so that an overrun harms nothing else.
    pub fn new(len: usize) -> Result<Self> {
        Self::with_guards(len, 4096)
    }

    /// `guard` is a multiple of 8.
    pub fn with_guards(len: usize, guard: usize) -> Result<Self> {
        if len > MAX_OUTPUT_BYTES {
            return Err(Error::Invalid(format!("an output of {len} bytes is over the limit of {MAX_OUTPUT_BYTES}")));
        }
        let mut new = Self { words: vec![u64::from_ne_bytes([GUARD; 8]); (len + 2 * guard).div_ceil(8)], len, guard };
        new.bytes().fill(UNWRITTEN);
        Ok(new)
    }

    fn all(&mut self) -> &mut [u8] {
        // SAFETY: the words are initialised, and any byte is valid in them.
        unsafe { std::slice::from_raw_parts_mut(self.words.as_mut_ptr().cast(), 8 * self.words.len()) }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        let (guard, len) = (self.guard, self.len);
        &mut self.all()[guard..guard + len]
    }

    pub fn pointer<T>(&mut self) -> *mut T {
        self.words.as_mut_ptr().wrapping_byte_add(self.guard).cast()
    }

    /// Fails if a guard has changed. `what` names the call and its parameter.
    pub fn check(&mut self, what: &str) -> Result<()> {
        let (guard, len) = (self.guard, self.len);
        let (before, rest) = self.all().split_at(guard);
        // Without a branch for each byte, this is a few vector instructions.
        let intact = |bytes: &[u8]| bytes.iter().fold(0, |changed, byte| changed | (byte ^ GUARD)) == 0;
        if !intact(before) {
            return Err(Error::Overrun(format!("{what}: bytes before its {len} were overwritten")));
        }
        if !intact(&rest[len..]) {
            let written = rest.iter().rposition(|&byte| byte != GUARD).unwrap_or(0) + 1;
            return Err(Error::Overrun(format!("{what}: {written} bytes were written into room for {len}")));
        }
        Ok(())
    }

    /// Makes a call that takes a buffer of `len` bytes and a pointer to that length.
    pub fn output(what: &str, len: usize, call: impl FnOnce(*mut c_void, &mut usize) -> i64) -> Result<Output> {
        let (mut room, mut len) = (Self::new(len)?, len);
        let rc = call(room.pointer(), &mut len);
        room.check(what)?;
        Ok(Output { rc, bytes: room.bytes().to_vec(), len })
    }
}

/// An input that is overwritten when dropped. An empty one is passed as NULL.
pub(crate) struct PoisonedOnDrop<T: Copy>(Vec<T>);

impl<T: Copy> PoisonedOnDrop<T> {
    pub fn one(item: T) -> Self {
        Self(vec![item])
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn pointer(&mut self) -> *mut T {
        if self.0.is_empty() { std::ptr::null_mut() } else { self.0.as_mut_ptr() }
    }
}

impl<T: Copy> FromIterator<T> for PoisonedOnDrop<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(Vec::from_iter(items))
    }
}

impl<T: Copy> Drop for PoisonedOnDrop<T> {
    fn drop(&mut self) {
        // SAFETY: the items are ours, have no destructor, and are not read again.
        unsafe { self.0.as_mut_ptr().write_bytes(UNWRITTEN, self.0.len()) };
        // Or the compiler would leave out a write to memory that is about to be freed.
        std::hint::black_box(self.0.as_ptr());
    }
}

/// A structure followed by zeros, where a newer library looks for its newer fields.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Padded<T> {
    value: T,
    zeros: [u64; 32],
}

impl<T: Copy> Padded<T> {
    /// Zeros, and then what `fill` sets.
    ///
    /// # Safety
    /// All zeros is a valid `T`.
    pub unsafe fn lend(fill: impl FnOnce(&mut T)) -> PoisonedOnDrop<Self> {
        // SAFETY: the caller's promise.
        let mut padded: Self = unsafe { std::mem::zeroed() };
        fill(&mut padded.value);
        PoisonedOnDrop::one(padded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_on_either_side_of_an_output_is_an_overrun() {
        let write_at = |offset: isize| {
            Guarded::output("call", 5, |room, _| {
                // SAFETY: the guards are part of the allocation.
                unsafe { room.cast::<u8>().offset(offset).write(0) };
                0
            })
        };
        assert_eq!(write_at(4).unwrap().bytes, [UNWRITTEN, UNWRITTEN, UNWRITTEN, UNWRITTEN, 0]);
        assert_eq!(write_at(5), Err(Error::Overrun("call: 6 bytes were written into room for 5".into())));
        assert_eq!(write_at(-1), Err(Error::Overrun("call: bytes before its 5 were overwritten".into())));
    }
}
