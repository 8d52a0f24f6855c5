//! Queue pairs, completion queues and completion channels.

use super::Nic;
use super::responder::Parked;
use crate::memory::{Pd, Span};
use crate::model::Address;
use crate::status::{Errno, INVALID, Status};
use crate::sys;
use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Mutex};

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
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Completion {
    pub wr_id: u64,
    pub status: Status,
    pub opcode: sys::ibv_wc_opcode,
    pub qp: Address,
    pub source: Address,
    pub source_ahn: u16,
    pub bytes: u32,
    pub immediate: Option<u32>,
    pub unsolicited: bool,
}

/// A descriptor that counts events, and the caller's handle for the queue behind each.
pub struct Channel {
    pub signal: File,
    pub events: Mutex<VecDeque<usize>>,
}

pub(super) struct Cq {
    entries: VecDeque<Completion>,
    channel: Option<(Arc<Channel>, usize)>,
    armed: bool,
}

impl Cq {
    pub(super) fn forget(&mut self, qp: Address) {
        self.entries.retain(|completion| completion.qp != qp);
    }
}

impl Nic {
    pub fn create_cq(&mut self, id: CqId, channel: Option<(Arc<Channel>, usize)>) {
        self.cqs.insert(id, Cq { entries: VecDeque::new(), channel, armed: false });
    }

    pub fn destroy_cq(&mut self, id: CqId) -> Result<(), Errno> {
        if self.qps.values().any(|qp| qp.config.send_cq == id || qp.config.recv_cq == id) {
            return Err(Errno(libc::EBUSY));
        }
        if let Some((channel, handle)) = self.cqs.remove(&id).and_then(|cq| cq.channel)
            && let Ok(mut events) = channel.events.lock()
        {
            events.retain(|event| *event != handle);
        }
        Ok(())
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

    pub fn poll(&mut self, id: CqId) -> Option<Completion> {
        let completion = self.cqs.get_mut(&id)?.entries.pop_front()?;
        if let Some(qp) = self.qps.get_mut(&completion.qp) {
            if completion.opcode & sys::IBV_WC_RECV == 0 {
                qp.sends_unpolled -= 1;
            } else if !completion.unsolicited {
                qp.receives_unpolled -= 1;
            }
        }
        Some(completion)
    }

    pub(super) fn complete(&mut self, id: CqId, completion: Completion) {
        let Some(cq) = self.cqs.get_mut(&id) else {
            return;
        };
        cq.entries.push_back(completion);
        if std::mem::take(&mut cq.armed)
            && let Some((channel, handle)) = &cq.channel
            && let Ok(mut events) = channel.events.lock()
        {
            events.push_back(*handle);
            let _ = (&channel.signal).write(&1u64.to_ne_bytes());
        }
    }
}
