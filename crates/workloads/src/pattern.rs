//! The bytes that messages carry: a function of the message's number and the offset, so that a
//! stale, shifted or swapped byte is as visible as a flipped one.

use crate::failure::{Failure, Result};
use std::{env, fmt, sync::OnceLock};

const FAULT_VARIABLE: &str = "FABCHECK_CORRUPT";
/// Words differ by a constant, so filling and checking are vector additions.
const STEP: u64 = 0x9E37_79B9_7F4A_7C15;

/// The message and the offset at which to spoil a byte, to prove that checking works.
static FAULT: OnceLock<(u64, usize)> = OnceLock::new();

pub fn read_fault_variable() -> Result<()> {
    let Some(text) = env::var_os(FAULT_VARIABLE).filter(|text| !text.is_empty()) else {
        return Ok(());
    };
    let parse = || {
        let (message, offset) = text.to_str()?.split_once(':')?;
        Some((message.parse().ok()?, offset.parse().ok()?))
    };
    let fault = parse().ok_or_else(|| {
        Failure::setup(format!("{FAULT_VARIABLE} is {text:?}; it takes MESSAGE:OFFSET, such as 0:17"))
    })?;
    FAULT.get_or_init(|| fault);
    Ok(())
}

/// The word at `offset`, a multiple of 8.
fn word_at(message: u64, offset: usize) -> u64 {
    debug_assert!(offset.is_multiple_of(8));
    let mut seed = message.wrapping_add(1).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    seed = (seed ^ (seed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    (seed ^ (seed >> 31)).wrapping_add(STEP.wrapping_mul(offset as u64 / 8))
}

/// Writes the part of `message` that begins at `start`, a multiple of 8.
pub fn fill(bytes: &mut [u8], message: u64, start: usize) {
    let mut word = word_at(message, start);
    let (words, tail) = bytes.as_chunks_mut::<8>();
    for chunk in words {
        *chunk = word.to_le_bytes();
        word = word.wrapping_add(STEP);
    }
    tail.copy_from_slice(&word.to_le_bytes()[..tail.len()]);

    if let Some(&(spoilt, offset)) = FAULT.get()
        && spoilt == message
        && let Some(byte) = offset.checked_sub(start).and_then(|at| bytes.get_mut(at))
    {
        *byte ^= 0xff;
    }
}

/// How a message differs from its pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// The first wrong byte, and how many there are.
    Wrong { message: u64, offset: usize, expected: u8, found: u8, bad_bytes: usize, message_bytes: usize },
    /// Wrong when compared and right when looked at again: the completion came before the data.
    Late { message: u64 },
}

impl Mismatch {
    /// Of a late message, only that there was one is known.
    pub fn bad_bytes(self) -> usize {
        match self {
            Self::Wrong { bad_bytes, .. } => bad_bytes,
            Self::Late { .. } => 1,
        }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wrong { message, offset, expected, found, bad_bytes, message_bytes } => write!(
                f,
                "data corrupted: message {message}, offset {offset}: expected {expected:#04x}, found {found:#04x} \
                 ({bad_bytes} of {message_bytes} bytes differ)"
            ),
            Self::Late { message } => {
                write!(f, "data corrupted: message {message}: the bytes changed after their completion")
            }
        }
    }
}

impl From<Mismatch> for Failure {
    fn from(mismatch: Mismatch) -> Self {
        Failure::corrupt(mismatch.to_string())
    }
}

/// Compares `bytes` with the whole of `message`.
pub fn check(bytes: &[u8], message: u64) -> std::result::Result<(), Mismatch> {
    let mut word = word_at(message, 0);
    let (words, tail) = bytes.as_chunks::<8>();
    // No early exit, which would keep the loop from being vectorised.
    let mut difference = 0;
    for chunk in words {
        difference |= u64::from_le_bytes(*chunk) ^ word;
        word = word.wrapping_add(STEP);
    }
    if difference == 0 && tail == &word.to_le_bytes()[..tail.len()] {
        return Ok(());
    }
    Err(locate(bytes, message))
}

/// Looks again at `bytes`, which were found to differ.
#[cold]
fn locate(bytes: &[u8], message: u64) -> Mismatch {
    let first_word = word_at(message, 0);
    let expected = (0..).flat_map(|n| first_word.wrapping_add(STEP.wrapping_mul(n)).to_le_bytes());
    let mut wrong = bytes.iter().zip(expected).enumerate().filter(|(_, (found, expected))| *found != expected);
    let Some((offset, (&found, expected))) = wrong.next() else {
        return Mismatch::Late { message };
    };
    Mismatch::Wrong { message, offset, expected, found, bad_bytes: 1 + wrong.count(), message_bytes: bytes.len() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(number: u64, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        fill(&mut bytes, number, 0);
        bytes
    }

    #[test]
    fn every_flipped_bit_is_located() {
        for len in 0..70 {
            let good = message(5, len);
            assert_eq!(check(&good, 5), Ok(()));
            for (offset, bit) in (0..len).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
                let mut bad = good.clone();
                bad[offset] ^= 1 << bit;
                let (expected, found) = (good[offset], bad[offset]);
                let wrong = Mismatch::Wrong { message: 5, offset, expected, found, bad_bytes: 1, message_bytes: len };
                assert_eq!(check(&bad, 5), Err(wrong));
            }
        }
    }

    #[test]
    fn bytes_that_become_right_are_still_a_mismatch() {
        let late = locate(&message(5, 64), 5).to_string();
        assert_eq!(late, "data corrupted: message 5: the bytes changed after their completion");
    }

    #[test]
    fn stale_shifted_and_unwritten_data_differ() {
        assert!(check(&message(4, 64), 5).is_err());
        assert!(check(&message(5, 8192)[4096..], 5).is_err());
        assert!(check(&[0], 0).is_err());
    }

    #[test]
    fn pieces_make_the_whole() {
        let mut bytes = [0; 101];
        fill(&mut bytes[..64], 9, 0);
        fill(&mut bytes[64..], 9, 64);
        assert_eq!(check(&bytes, 9), Ok(()));
    }
}
