//! Queue pairs, completion queues and completion channels.

use super::Nic;
use super::responder::Parked;
use super::rings::{CompletionRing, Ring, WorkRings};
use crate::memory::{Pd, Span};
use crate::model::Address;
use crate::status::{Errno, INVALID, Status, complain};
use crate::sys;
use crate::wire::Op;
use std::collections::VecDeque;
use std::io::{PipeWriter, Write};
use std::sync::Arc;

pub type CqId = u32;

/// The `rnr_retry` that means for ever.
pub const RNR_RETRY_FOREVER: u8 = 7;

#[derive(Clone, Copy)]
pub struct QpConfig {
    pub pd: Pd,
    pub send_cq: CqId,
    pub recv_cq: CqId,
    pub cap: sys::ibv_qp_cap,
    pub datagram: bool,
    /// A write with immediate data consumes no receive.
    pub unsolicited_write_recv: bool,
    /// Its send descriptors have 128 bytes, not 64.
    pub wide: bool,
}

pub struct Receive {
    pub wr_id: u64,
    pub spans: Vec<Span>,
}

pub struct Qp {
    pub config: QpConfig,
    pub state: sys::ibv_qp_state,
    pub qkey: u32,
    pub rnr_retry: u8,
    /// A work request keeps its place in its queue until its completion has been polled.
    pub(super) sends_unpolled: u32,
    pub(super) receives_unpolled: u32,
    pub(super) receives: VecDeque<Receive>,
    pub(super) parked: VecDeque<Parked>,
    /// Made once the program asks for them.
    pub(super) rings: Option<WorkRings>,
    /// Whether the program has posted by a verb, and so will poll by one, whatever rings it has asked for.
    pub(super) uses_verbs: bool,
    /// The completion counter for each `Counted`.
    pub(super) counters: [Option<u32>; 6],
}

impl Qp {
    pub(super) fn new(config: QpConfig) -> Self {
        Self {
            config,
            state: sys::IBV_QPS_RESET,
            qkey: 0,
            rnr_retry: RNR_RETRY_FOREVER,
            sends_unpolled: 0,
            receives_unpolled: 0,
            receives: VecDeque::new(),
            parked: VecDeque::new(),
            rings: None,
            uses_verbs: false,
            counters: [None; 6],
        }
    }

    pub fn rings(&mut self) -> &WorkRings {
        self.rings.get_or_insert_with(|| WorkRings::new(self.config.cap, self.config.wide))
    }

    pub(super) fn is_direct(&self) -> bool {
        self.rings.is_some() && !self.uses_verbs
    }

    pub(super) fn next_receive(&mut self) -> Option<Receive> {
        self.receives.pop_front().or_else(|| self.rings.as_mut()?.next_receive())
    }
}

#[derive(Clone, Copy, Default)]
pub struct Completion {
    pub wr_id: u64,
    pub status: Status,
    pub op: Op,
    pub opcode: sys::ibv_wc_opcode,
    pub qp: Address,
    pub source: Address,
    pub source_ahn: u16,
    pub bytes: u32,
    pub immediate: Option<u32>,
    pub unsolicited: bool,
}

/// Where a completion queue's events go. As from the kernel, each is the address of the caller's queue.
pub struct Channel {
    pub events: Arc<PipeWriter>,
    pub handle: usize,
}

pub(super) struct Cq {
    entries: VecDeque<Completion>,
    depth: u32,
    /// Made once the program asks for it.
    ring: Option<CompletionRing>,
    channel: Option<Channel>,
    armed: bool,
    overflowed: bool,
}

impl Cq {
    pub(super) fn forget(&mut self, qp: Address) {
        self.entries.retain(|completion| completion.qp != qp);
    }
}

impl Nic {
    /// `depth` is a power of two.
    pub fn create_cq(&mut self, id: CqId, depth: u32, channel: Option<Channel>) {
        self.cqs
            .insert(id, Cq { entries: VecDeque::new(), depth, ring: None, channel, armed: false, overflowed: false });
    }

    pub fn destroy_cq(&mut self, id: CqId) -> Result<(), Errno> {
        if self.qps.values().any(|qp| qp.config.send_cq == id || qp.config.recv_cq == id) {
            return Err(Errno(libc::EBUSY));
        }
        self.cqs.remove(&id);
        Ok(())
    }

    pub fn completion_ring(&mut self, id: CqId) -> Result<&Ring, Errno> {
        let cq = self.cqs.get_mut(&id).ok_or(INVALID)?;
        Ok(&cq.ring.get_or_insert_with(|| CompletionRing::new(cq.depth)).ring)
    }

    pub fn has_cq_at(&self, handle: usize) -> bool {
        self.cqs.values().any(|cq| cq.channel.as_ref().is_some_and(|channel| channel.handle == handle))
    }

    /// Asks for one event, at the next completion.
    pub fn arm(&mut self, id: CqId) -> Result<(), Errno> {
        let cq = self.cqs.get_mut(&id).ok_or(INVALID)?;
        cq.armed = cq.channel.is_some();
        Ok(())
    }

    pub fn any_armed(&self) -> bool {
        self.cqs.values().any(|cq| cq.armed)
    }

    pub fn any_direct(&self) -> bool {
        self.qps.values().any(Qp::is_direct)
    }

    pub fn poll(&mut self, id: CqId) -> Option<Completion> {
        let completion = self.cqs.get_mut(&id)?.entries.pop_front()?;
        if let Some(qp) = self.qps.get_mut(&completion.qp) {
            if completion.opcode & sys::IBV_WC_RECV == 0 {
                qp.sends_unpolled = qp.sends_unpolled.saturating_sub(1);
            } else if !completion.unsolicited {
                qp.receives_unpolled = qp.receives_unpolled.saturating_sub(1);
            }
        }
        Some(completion)
    }

    pub(super) fn complete(&mut self, id: CqId, completion: Completion) {
        let Some(cq) = self.cqs.get_mut(&id) else {
            return;
        };
        let is_direct = self.qps.get(&completion.qp).is_some_and(Qp::is_direct);
        let mut event = false;
        if let Some(ring) = cq.ring.as_mut().filter(|_| is_direct) {
            ring.push(&completion);
            event = cq.channel.is_some() && ring.take_event();
        } else if cq.entries.len() < cq.depth as usize {
            cq.entries.push_back(completion);
        } else if !std::mem::replace(&mut cq.overflowed, true) {
            complain(format_args!("a completion queue of {} entries has overflowed, and loses completions", cq.depth));
        }
        if let Some(channel) = cq.channel.as_ref().filter(|_| std::mem::take(&mut cq.armed) || event) {
            let _ = (&*channel.events).write(&channel.handle.to_ne_bytes());
        }
    }
}
