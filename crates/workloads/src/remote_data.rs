//! Checking the remote completion data of writes, which is the number of their message or call.

use crate::failure::{Failure, Result};
use std::iter;
use std::ops::Range;

/// `arrived` must hold each of `numbers` just `times` times, in any order, and nothing else.
pub fn check(arrived: &mut [u32], numbers: Range<u64>, times: usize) -> Result<()> {
    arrived.sort_unstable_by_key(|data| data.wrapping_sub(numbers.start as u32));
    let mut expected = numbers.flat_map(|number| iter::repeat_n(number as u32, times));
    let mut found = arrived.iter().copied();
    loop {
        match (expected.next(), found.next()) {
            (None, None) => return Ok(()),
            (expected, found) if expected == found => {}
            (expected, found) => return Err(mismatch(expected, found)),
        }
    }
}

/// Every write has been accounted for, so anything in `arrived` is one too many.
pub fn check_none_left(arrived: &[u32]) -> Result<()> {
    arrived.first().map_or(Ok(()), |&extra| Err(mismatch(None, Some(extra))))
}

#[cold]
fn mismatch(expected: Option<u32>, found: Option<u32>) -> Failure {
    let [expected, found] = [expected, found].map(|data| data.map_or("no more".into(), |data| data.to_string()));
    Failure::corrupt(format!("data corrupted: remote completion data: expected {expected}, found {found}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_may_be_reordered() {
        assert!(check(&mut [7, 5, 6], 5..8, 1).is_ok());
        assert!(check(&mut [0, u32::MAX], (1 << 32) - 1..(1 << 32) + 1, 1).is_ok());
        assert!(check(&mut [4, 4, 4], 4..5, 3).is_ok());
        assert!(check(&mut [], 4..5, 0).is_ok());
    }

    #[test]
    fn wrong_missing_and_extra_data_are_named() {
        for (outcome, cause) in [
            (check(&mut [5, 5, 7], 5..8, 1), "expected 6, found 5"),
            (check(&mut [5, 6, 7, 7], 5..8, 1), "expected no more, found 7"),
            (check(&mut [5, 6], 5..8, 1), "expected 7, found no more"),
            (check(&mut [3, 4], 4..5, 2), "expected 4, found 3"),
            (check_none_left(&[9]), "expected no more, found 9"),
        ] {
            assert_eq!(outcome.unwrap_err().cause, format!("data corrupted: remote completion data: {cause}"));
        }
    }
}
