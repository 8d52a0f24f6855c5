//! Completion queues, in every format.

use crate::domain::Domain;
use crate::error::{Error, Result, check};
use crate::object::{Fid, Object, Shared, objects, operation, with_timer};
use crate::scratch::{Guarded, Padded, UNWRITTEN};
use crate::{string, sys};
use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::rc::Rc;
use std::time::Duration;

/// Each format is the first so many of the six words of `fi_cq_tagged_entry`, and so is the start of an error entry.
const MOST_WORDS: usize = 6;
/// Room for a few entries too many, and quick to check.
const GUARD_BYTES: usize = 256;
const MAX_LENT_ERR_DATA_BYTES: usize = 1024;
const ERROR_TEXT_BYTES: usize = 256;

pub struct CompletionQueue {
    fid: Rc<Fid>,
    /// `attr.format` after `fi_cq_open`.
    pub format: u32,
    /// What the last `fi_cq_signal` of the last [`Wait`] returned.
    pub signal_rc: Option<i64>,
    /// Kept from read to read, so that polling allocates nothing.
    room: Option<ReadBuffers>,
}

objects!(CompletionQueue);

struct ReadBuffers {
    count: usize,
    entries: Guarded,
    sources: Guarded,
}

/// A completion. A field is absent if the queue's format lacks it. Pointers are their addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub context: u64,
    pub flags: Option<u64>,
    pub len: Option<u64>,
    pub buf: Option<u64>,
    pub data: Option<u64>,
    pub tag: Option<u64>,
    pub source: Option<u64>,
}

impl Entry {
    #[inline]
    fn new(bytes: &[u8], source: Option<u64>) -> Self {
        let word = |index: usize| bytes.as_chunks().0.get(index).copied().map(u64::from_ne_bytes);
        let context = word(0).unwrap_or_default();
        Self { context, flags: word(1), len: word(2), buf: word(3), data: word(4), tag: word(5), source }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ErrorEntry {
    pub entry: Entry,
    pub olen: usize,
    pub err: c_int,
    pub prov_errno: c_int,
    pub err_data_size: usize,
    /// What `err_data` points to, as far as the buffer goes.
    pub err_data: Vec<u8>,
    /// A buffer was given, and `err_data` points elsewhere.
    pub err_data_moved: bool,
    /// From `fi_cq_strerror`.
    pub text: Option<String>,
}

/// Which of the four calls that read a queue to make.
#[derive(Clone, Copy)]
pub struct Read {
    pub count: usize,
    /// Ask for each entry's source.
    pub from: bool,
    pub wait: Option<Wait>,
}

#[derive(Clone, Copy)]
pub struct Wait {
    pub threshold: Option<usize>,
    pub timeout_ms: c_int,
    /// A second thread calls `fi_cq_signal` at this interval until the read returns.
    pub signal_every: Option<Duration>,
}

impl CompletionQueue {
    pub fn open(domain: &Domain, size: usize, format: u32, wait_obj: u32, wait_cond: u32) -> Result<Self> {
        let raw = domain.fid().raw::<sys::fid_domain>()?;
        // SAFETY: the domain is open, and zeros are valid attributes.
        unsafe {
            let mut attr = Padded::lend(|attr: &mut sys::fi_cq_attr| {
                (attr.size, attr.format, attr.wait_obj, attr.wait_cond) = (size, format, wait_obj, wait_cond);
            });
            let attr = attr.pointer().cast();
            let open = |out: &mut _| operation!((*raw).ops, cq_open(raw, attr, out, null_mut()));
            let fid = Fid::open("fi_cq_open", Some(domain.fid()), open)?;
            Ok(Self { fid, format: (*attr).format, signal_rc: None, room: None })
        }
    }

    /// Reads once, hands each entry to `take`, and returns how many there were. If the provider chose the format and
    /// did not say which, entries are read one at a time, and only their context is known.
    #[inline]
    pub fn read(&mut self, read: Read, mut take: impl FnMut(Entry)) -> Result<usize> {
        let (count, words, known_words) = match self.format {
            sys::FI_CQ_FORMAT_CONTEXT => (read.count, 1, 1),
            sys::FI_CQ_FORMAT_MSG => (read.count, 3, 3),
            sys::FI_CQ_FORMAT_DATA => (read.count, 5, 5),
            sys::FI_CQ_FORMAT_TAGGED => (read.count, MOST_WORDS, MOST_WORDS),
            _ => (read.count.min(1), MOST_WORDS, 1),
        };
        let cq = self.fid.raw::<sys::fid_cq>()?;
        let room = match &mut self.room {
            Some(room) if room.count == count => room,
            stale => stale.insert(ReadBuffers {
                count,
                entries: Guarded::with_guards(count.saturating_mul(8 * words), GUARD_BYTES)?,
                sources: Guarded::with_guards(8 * count, GUARD_BYTES)?,
            }),
        };
        let (entries, sources) = (room.entries.pointer(), room.sources.pointer());
        // SAFETY: the queue is open, and both arrays have room for `count`.
        let rc: isize = unsafe {
            match read.wait {
                None if read.from => operation!((*cq).ops, readfrom(cq, entries, count, sources)),
                None => operation!((*cq).ops, read(cq, entries, count)),
                Some(wait) => {
                    let cond =
                        wait.threshold.as_ref().map_or(null(), |count| std::ptr::from_ref(count).cast::<c_void>());
                    let (shared, signal_rc) = (Shared(cq), &mut self.signal_rc);
                    *signal_rc = None;
                    let signal = || {
                        *signal_rc = Some(i64::from(operation!((*shared.get()).ops, signal(shared.get()))));
                        true
                    };
                    with_timer(wait.signal_every, signal, || match read.from {
                        true => operation!((*cq).ops, sreadfrom(cq, entries, count, sources, cond, wait.timeout_ms)),
                        false => operation!((*cq).ops, sread(cq, entries, count, cond, wait.timeout_ms)),
                    })
                }
            }
        };
        // An idle poll leaves the guards to the next read that has something to say.
        if rc != -(libc::EAGAIN as isize) {
            room.entries.check("fi_cq_read's buf")?;
            room.sources.check("fi_cq_readfrom's src_addr")?;
        }
        let found = usize::try_from(rc).map_err(|_| Error::Returned { call: "fi_cq_read", rc: rc as i64 })?;
        if found > count {
            return Err(Error::Overrun(format!("fi_cq_read returned {found} entries, with room for {count}")));
        }
        let sources = room.sources.bytes().as_chunks_mut().0;
        for (entry, source) in room.entries.bytes().chunks_exact_mut(8 * words).zip(sources).take(found) {
            take(Entry::new(&entry[..8 * known_words], read.from.then_some(u64::from_ne_bytes(*source))));
            entry.fill(UNWRITTEN);
            source.fill(UNWRITTEN);
        }
        Ok(found)
    }

    /// `fi_cq_readerr`, and `fi_cq_strerror` of what it gave. With no room for `err_data`, the provider lends its own.
    pub fn read_error(&self, err_data_bytes: usize) -> Result<ErrorEntry> {
        let cq = self.fid.raw::<sys::fid_cq>()?;
        let (mut err_data, mut text) = (Guarded::new(err_data_bytes)?, Guarded::new(ERROR_TEXT_BYTES)?);
        let given = if err_data_bytes > 0 { err_data.pointer() } else { null_mut() };
        // SAFETY: the queue is open, and what `err_data` points to is valid until the queue is next read.
        unsafe {
            let mut lent = Padded::lend(|entry: &mut sys::fi_cq_err_entry| {
                (entry.err_data, entry.err_data_size) = (given, err_data_bytes);
            });
            let rc: isize = operation!((*cq).ops, readerr(cq, lent.pointer().cast(), 0));
            err_data.check("fi_cq_readerr's err_data")?;
            if rc < 1 {
                return Err(Error::Returned { call: "fi_cq_readerr", rc: rc as i64 });
            }
            let raw = lent.pointer().cast::<sys::fi_cq_err_entry>().read();
            let room = if given.is_null() { MAX_LENT_ERR_DATA_BYTES } else { err_data_bytes };
            let err_data = match raw.err_data.is_null() {
                true => Vec::new(),
                false => std::slice::from_raw_parts(raw.err_data.cast(), raw.err_data_size.min(room)).to_vec(),
            };
            // The manual lets `err_data` be NULL here, and a buffer that was left unwritten holds no text.
            let detail = if err_data.is_empty() { null() } else { raw.err_data.cast_const() };
            let described =
                (*(*cq).ops).strerror.map(|call| call(cq, raw.prov_errno, detail, text.pointer(), ERROR_TEXT_BYTES));
            text.check("fi_cq_strerror's buf")?;
            text.bytes()[ERROR_TEXT_BYTES - 1] = 0;
            Ok(ErrorEntry {
                entry: Entry::new(std::slice::from_raw_parts(lent.pointer().cast(), 8 * MOST_WORDS), None),
                olen: raw.olen,
                err: raw.err,
                prov_errno: raw.prov_errno,
                err_data_size: raw.err_data_size,
                err_data,
                err_data_moved: !given.is_null() && raw.err_data != given,
                text: described.filter(|text| !text.is_null()).map(|text| string(text)),
            })
        }
    }

    pub fn signal(&self) -> Result<()> {
        let cq = self.fid.raw::<sys::fid_cq>()?;
        // SAFETY: the queue is open.
        check("fi_cq_signal", unsafe { operation!((*cq).ops, signal(cq)) })
    }
}
