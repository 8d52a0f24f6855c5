//! What `fi_cq(3)` requires of each field of a completion, for the operations that the workloads post.

use crate::failure::{Failure, Result};
use fabcheck_ofi::{Entry, Verb, sys};

/// The flags that `fi_cq(3)` gives a meaning in a completion.
const FLAG_NAMES: [(u64, &str); 14] = [
    (sys::FI_SEND, "FI_SEND"),
    (sys::FI_RECV, "FI_RECV"),
    (sys::FI_MSG, "FI_MSG"),
    (sys::FI_TAGGED, "FI_TAGGED"),
    (sys::FI_RMA, "FI_RMA"),
    (sys::FI_ATOMIC, "FI_ATOMIC"),
    (sys::FI_MULTICAST, "FI_MULTICAST"),
    (sys::FI_READ, "FI_READ"),
    (sys::FI_WRITE, "FI_WRITE"),
    (sys::FI_REMOTE_READ, "FI_REMOTE_READ"),
    (sys::FI_REMOTE_WRITE, "FI_REMOTE_WRITE"),
    (sys::FI_REMOTE_CQ_DATA, "FI_REMOTE_CQ_DATA"),
    (sys::FI_MULTI_RECV, "FI_MULTI_RECV"),
    (sys::FI_CLAIM, "FI_CLAIM"),
];

pub const CONTEXT_BYTES: usize = size_of::<sys::fi_context2>();

/// An operation in flight.
#[derive(Clone, Copy)]
pub struct Posted {
    pub verb: Verb,
    pub len: usize,
    pub tag: u64,
}

impl Posted {
    #[inline]
    pub fn is_receive(&self) -> bool {
        matches!(self.verb, Verb::Recv | Verb::Trecv)
    }

    #[inline]
    pub fn check(&self, entry: &Entry) -> Result<()> {
        // "A message-based operation" fits a tagged one too, and efa says so.
        let (name, flags, optional) = match self.verb {
            Verb::Send => ("send", sys::FI_MSG | sys::FI_SEND, 0),
            Verb::Tsend => ("send", sys::FI_TAGGED | sys::FI_SEND, sys::FI_MSG),
            Verb::Recv => ("receive", sys::FI_MSG | sys::FI_RECV, 0),
            Verb::Trecv => ("receive", sys::FI_TAGGED | sys::FI_RECV, sys::FI_MSG),
            Verb::Read => ("read", sys::FI_RMA | sys::FI_READ, 0),
            _ => ("write", sys::FI_RMA | sys::FI_WRITE, 0),
        };
        check_flags(name, entry, flags, optional)?;
        // The other fields apply only to receives, and `buf` only to multi-receive buffers.
        if !self.is_receive() {
            return Ok(());
        }
        let (len, tag) = (entry.len.unwrap_or(0), entry.tag.unwrap_or(0));
        if len != self.len as u64 {
            return Err(Failure::corrupt(format!("a message of {} bytes arrived with {len} bytes", self.len)));
        }
        if self.verb == Verb::Trecv && tag != self.tag {
            return Err(wrong(name, format!("tag {tag:#x}, not {:#x}", self.tag)));
        }
        Ok(())
    }
}

/// Removes the operation whose context is at `offset` in the array of contexts, and returns it with its index.
#[inline]
pub fn take_posted(in_flight: &mut [Option<Posted>], offset: usize) -> Result<(usize, Posted)> {
    let slot = offset / CONTEXT_BYTES;
    match in_flight.get_mut(slot).filter(|_| offset.is_multiple_of(CONTEXT_BYTES)).map(Option::take) {
        Some(Some(posted)) => Ok((slot, posted)),
        Some(None) => Err(Failure::transfer("the provider completed an operation twice")),
        None => Err(Failure::transfer("a completion has a context that was never posted")),
    }
}

/// Checks the completion of a peer's `fi_writedata`, which is the only kind without a context. Returns its data.
///
/// When efa emulates the write, 1.17 adds `FI_WRITE` to the entry, and later releases leave an earlier operation's
/// context in it. Failing for those would leave a device without RDMA write no release to run on, so they pass `on_efa`.
/// The conformance suite reports both.
pub fn remote_write_data(entry: &Entry, on_efa: bool) -> Result<u32> {
    // FI_RMA "may be combined with" FI_REMOTE_WRITE, and tcp leaves it out.
    let optional = sys::FI_RMA | if on_efa { sys::FI_WRITE } else { 0 };
    check_flags("peer's write, or an operation without a context,", entry, REMOTE_WRITE, optional)?;
    if entry.context != 0 && !on_efa {
        return Err(wrong("peer's write", format!("the context {:#x}, not NULL", entry.context)));
    }
    let data = entry.data.unwrap_or(0);
    data.try_into().map_err(|_| {
        Failure::corrupt(format!("data corrupted: remote completion data: 32 bits were sent, and {data:#x} came"))
    })
}

const REMOTE_WRITE: u64 = sys::FI_REMOTE_WRITE | sys::FI_REMOTE_CQ_DATA;

#[inline]
fn check_flags(name: &str, entry: &Entry, expected: u64, optional: u64) -> Result<()> {
    let found = entry.flags.unwrap_or(0) & FLAG_NAMES.iter().fold(0, |all, (flag, _)| all | flag);
    if found & !optional == expected {
        Ok(())
    } else {
        Err(wrong(name, format!("flags {}, not {}", names(found), names(expected))))
    }
}

fn names(flags: u64) -> String {
    let names: Vec<_> = FLAG_NAMES.iter().filter(|(flag, _)| flags & flag != 0).map(|(_, name)| *name).collect();
    if names.is_empty() { "0".into() } else { names.join("|") }
}

#[cold]
fn wrong(name: &str, what: String) -> Failure {
    Failure::transfer(format!("a {name} completed with {what}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_wrong_field_of_a_receive_is_named() {
        let posted = Posted { verb: Verb::Trecv, len: 64, tag: 7 };
        let flags = sys::FI_TAGGED | sys::FI_RECV;
        let right = Entry { flags: Some(flags), len: Some(64), tag: Some(7), ..Entry::default() };
        posted.check(&right).unwrap();
        posted.check(&Entry { flags: Some(flags | sys::FI_MSG), ..right }).unwrap();
        for (entry, cause) in [
            (Entry { flags: Some(sys::FI_RECV), ..right }, "with flags FI_RECV, not FI_RECV|FI_TAGGED"),
            (Entry { flags: Some(flags | sys::FI_REMOTE_CQ_DATA), ..right }, "FI_REMOTE_CQ_DATA, not"),
            (Entry { len: Some(63), ..right }, "of 64 bytes arrived with 63"),
            (Entry { tag: Some(7 | 1 << 63), ..right }, "with tag 0x8000000000000007, not 0x7"),
        ] {
            let failure = posted.check(&entry).unwrap_err();
            assert!(failure.cause.contains(cause), "{}", failure.cause);
        }
    }

    #[test]
    fn a_context_completes_once_and_no_other_does() {
        let mut in_flight = [None, Some(Posted { verb: Verb::Send, len: 1, tag: 0 })];
        let mut take =
            |offset| take_posted(&mut in_flight, offset).map(|(slot, _)| slot).map_err(|failure| failure.cause);
        for stray in [CONTEXT_BYTES + 8, 2 * CONTEXT_BYTES] {
            assert!(take(stray).unwrap_err().contains("never posted"));
        }
        assert_eq!(take(CONTEXT_BYTES), Ok(1));
        assert!(take(CONTEXT_BYTES).unwrap_err().contains("twice"));
    }

    #[test]
    fn a_write_does_not_complete_as_a_read() {
        let posted = Posted { verb: Verb::Write, len: 64, tag: 0 };
        let entry = |flag| Entry { flags: Some(sys::FI_RMA | flag), ..Entry::default() };
        posted.check(&entry(sys::FI_WRITE)).unwrap();
        assert!(posted.check(&entry(sys::FI_READ)).unwrap_err().cause.starts_with("a write completed with flags"));
    }

    #[test]
    fn only_a_peers_write_has_no_context_and_all_bits_of_its_data_count() {
        let check = |entry: &Entry| remote_write_data(entry, false);
        let entry = |flags, data| Entry { flags: Some(flags), data: Some(data), ..Entry::default() };
        assert_eq!(check(&entry(REMOTE_WRITE, 5)).unwrap(), 5);
        assert!(check(&entry(REMOTE_WRITE, 5 | 1 << 32)).unwrap_err().cause.contains("0x100000005"));
        assert!(check(&Entry { context: 8, ..entry(REMOTE_WRITE, 5) }).unwrap_err().cause.contains("0x8"));
        // As an injected message must not.
        assert!(check(&entry(sys::FI_MSG | sys::FI_SEND, 0)).unwrap_err().cause.contains("FI_SEND"));
    }
}
