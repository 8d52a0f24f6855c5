//! The direct data path: rings and doorbells that the program writes and reads without a call.
//!
//! The layout is the hardware's, as rdma-core's `efa_io_defs.h` gives it. Its fields are little-endian.

use super::requester::{Payload, WorkRequest};
use super::{Completion, Receive};
use crate::memory::{Pd, Span};
use crate::model::{Address, Gid};
use crate::status::Status;
use crate::sys;
use crate::wire::Op;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};

const KEY_MASK: u32 = 0xff_ffff;
/// Producer counts have 16 bits, so a longer ring could not tell full from empty.
const MAX_RECEIVE_ENTRIES: u32 = 1 << 15;
const RECEIVE_ENTRY_BYTES: usize = 16;
const COMPLETION_ENTRY_BYTES: usize = 32;
/// In a send's descriptor, the data or the buffers' descriptors follow this much metadata.
const META_BYTES: usize = 32;
/// No program writes this to a completion queue's doorbell, whose middle bits are unused.
const NEVER_RUNG: u32 = 0x1fff_0000;

/// A doorbell, and entries whose number is a power of two.
pub struct Ring {
    words: Box<[AtomicU64]>,
    doorbell: Box<AtomicU32>,
    pub entry_bytes: usize,
    pub entries: u32,
    /// How many entries the device has taken, or for a completion queue written.
    position: u32,
}

impl Ring {
    fn new(entries: u32, entry_bytes: usize) -> Self {
        let zeroes = vec![0u64; entries as usize * entry_bytes / 8].into_boxed_slice();
        // SAFETY: the two have one layout. This way the pages stay untouched until they are used.
        let words = unsafe { Box::from_raw(Box::into_raw(zeroes) as *mut [AtomicU64]) };
        Self { words, doorbell: Box::default(), entry_bytes, entries, position: 0 }
    }

    pub fn buffer(&self) -> *mut u8 {
        self.words.as_ptr().cast_mut().cast()
    }

    pub fn doorbell(&self) -> *mut u32 {
        self.doorbell.as_ptr()
    }

    fn current(&self) -> &[AtomicU64] {
        let words = self.entry_bytes / 8;
        &self.words[(self.position & (self.entries - 1)) as usize * words..][..words]
    }

    /// Flips each time that the ring has gone round.
    fn lap(&self) -> u8 {
        u8::from(self.position & self.entries != 0)
    }

    /// The next entry that the program has rung for.
    fn take(&mut self) -> Option<Entry> {
        if self.doorbell.load(Ordering::Acquire) as u16 == self.position as u16 {
            return None;
        }
        let mut entry = Entry([0; 128]);
        for (bytes, word) in entry.0.as_chunks_mut().0.iter_mut().zip(self.current()) {
            *bytes = word.load(Ordering::Relaxed).to_ne_bytes();
        }
        self.position = self.position.wrapping_add(1);
        Some(entry)
    }
}

struct Entry([u8; 128]);

impl Entry {
    fn field<const N: usize>(&self, at: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[at + index])
    }

    fn u16(&self, at: usize) -> u16 {
        u16::from_le_bytes(self.field(at))
    }

    fn u32(&self, at: usize) -> u32 {
        u32::from_le_bytes(self.field(at))
    }

    fn u64(&self, at: usize) -> u64 {
        u64::from_le_bytes(self.field(at))
    }

    fn span(&self, at: usize) -> Span {
        Span { bytes: self.u32(at), key: self.u32(at + 4) & KEY_MASK, iova: self.u64(at + 8) }
    }
}

/// A queue pair's two rings.
pub struct WorkRings {
    pub send: Ring,
    pub receive: Ring,
}

impl WorkRings {
    pub(super) fn new(cap: sys::ibv_qp_cap, wide: bool) -> Self {
        let receives = (cap.max_recv_wr * cap.max_recv_sge).next_power_of_two().min(MAX_RECEIVE_ENTRIES);
        Self {
            send: Ring::new(cap.max_send_wr, if wide { 128 } else { 64 }),
            receive: Ring::new(receives, RECEIVE_ENTRY_BYTES),
        }
    }

    /// `handle` looks up an address handle by its number. A descriptor that is malformed comes with its status.
    pub(super) fn next_send(&mut self, handle: impl Fn(u16) -> Option<(Pd, Gid)>) -> Option<WorkRequest> {
        let (lap, entry_bytes) = (self.send.lap(), self.send.entry_bytes);
        let entry = self.send.take()?;
        let [control1, control2] = entry.field(2);
        let op = [Op::SEND, Op::READ, Op::WRITE].get(usize::from(control1 & 0xf)).copied();
        // For RDMA, the remote memory comes first.
        let data = if op == Some(Op::SEND) { META_BYTES } else { META_BYTES + 16 };
        let (length, inline) = (usize::from(entry.u16(6)), control1 & 1 << 5 != 0);
        let payload = match (inline, op) {
            (true, Some(Op::SEND | Op::WRITE)) => {
                entry.0[..entry_bytes].get(data..data + length).map(|bytes| Payload::Inline(bytes.to_vec()))
            }
            (false, Some(_)) if data + 16 * length <= 64 => {
                Some(Payload::Registered((0..length).map(|index| entry.span(data + 16 * index)).collect()))
            }
            _ => None,
        };
        // It must be marked as metadata, as first and as last, and carry the ring's phase.
        let is_well_formed = control1 & 1 << 7 != 0 && control2 & 0b1101 == 0b1100 | lap;
        let handle = handle(entry.u16(12));
        Some(WorkRequest {
            wr_id: entry.u16(0).into(),
            op: op.unwrap_or(Op::SEND),
            immediate: (control1 & 1 << 4 != 0).then(|| entry.u32(8).to_be()),
            rkey: entry.u32(META_BYTES + 4),
            remote_iova: entry.u64(META_BYTES + 8),
            handle_pd: handle.map(|handle| handle.0),
            destination: Address { gid: handle.unwrap_or_default().1, qpn: entry.u16(4).into() },
            qkey: entry.u32(16),
            malformed: match &payload {
                _ if !is_well_formed => Some(Status::QP_INTERNAL_ERROR),
                None => Some(Status::UNSUPPORTED_OP),
                Some(_) => None,
            },
            payload: payload.unwrap_or(Payload::Inline(Vec::new())),
        })
    }

    pub(super) fn next_receive(&mut self) -> Option<Receive> {
        let mut spans = Vec::new();
        loop {
            let entry = self.receive.take()?;
            spans.push(Span { iova: entry.u64(0), bytes: entry.u16(10).into(), key: entry.u32(12) & KEY_MASK });
            if entry.u32(12) & 1 << 31 != 0 {
                return Some(Receive { wr_id: entry.u16(8).into(), spans });
            }
        }
    }
}

pub struct CompletionRing {
    pub ring: Ring,
    /// The doorbell's sequence number at the last event. The program raises it once it has read that event.
    signalled: Option<u32>,
}

impl CompletionRing {
    pub(super) fn new(entries: u32) -> Self {
        let ring = Ring::new(entries, COMPLETION_ENTRY_BYTES);
        ring.doorbell.store(NEVER_RUNG, Ordering::Relaxed);
        Self { ring, signalled: None }
    }

    /// Like hardware, it goes round whether or not the program has kept up. The doorbell cannot tell: libfabric leaves
    /// it alone after a poll that has emptied the queue.
    pub(super) fn push(&mut self, completion: &Completion) {
        let is_receive = completion.opcode & sys::IBV_WC_RECV != 0;
        let flags = (self.ring.lap() ^ 1)
            | if is_receive { 2 << 1 } else { 1 << 1 }
            | u8::from(completion.immediate.is_some()) << 3
            | completion.op.descriptor_type() << 4
            | u8::from(completion.unsolicited) << 7;
        let mut entry = [0; COMPLETION_ENTRY_BYTES];
        let mut put = |at: usize, bytes: &[u8]| entry[at..at + bytes.len()].copy_from_slice(bytes);
        put(0, &(completion.wr_id as u16).to_le_bytes());
        put(2, &[completion.status.0 as u8, flags]);
        put(4, &(completion.qp.qpn as u16).to_le_bytes());
        if is_receive {
            put(6, &(completion.bytes as u16).to_le_bytes());
            put(8, &completion.source_ahn.to_le_bytes());
            put(10, &(completion.source.qpn as u16).to_le_bytes());
            put(12, &u32::from_be(completion.immediate.unwrap_or(0)).to_le_bytes());
            match completion.op {
                Op::WRITE => put(16, &((completion.bytes >> 16) as u16).to_le_bytes()),
                _ => put(16, &completion.source.gid),
            }
        }
        // The first word has the phase, which tells the program that the entry is whole.
        for (word, bytes) in self.ring.current().iter().zip(entry.as_chunks().0).rev() {
            word.store(u64::from_ne_bytes(*bytes), Ordering::Release);
        }
        self.ring.position = self.ring.position.wrapping_add(1);
    }

    /// Whether the entry just written is to raise an event.
    ///
    /// A store that arms the queue may be overwritten by one that only tells of reading, before the device has looked.
    /// So any store since the last event was read counts as arming.
    pub(super) fn take_event(&mut self) -> bool {
        // A program arms and then polls, so it either sees the entry or is seen here.
        fence(Ordering::SeqCst);
        let doorbell = self.ring.doorbell.load(Ordering::Relaxed);
        let sequence = doorbell >> 29 & 0b11;
        doorbell != NEVER_RUNG && self.signalled.replace(sequence) != Some(sequence)
    }
}
