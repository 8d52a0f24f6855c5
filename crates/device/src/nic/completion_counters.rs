//! Completion counters: the device counts a queue pair's work requests, with no completion queue to read.

use super::Nic;
use crate::model::Address;
use crate::status::{Errno, INVALID, Status};
use crate::sys;

/// A counter goes round to zero after this.
pub const MAX_COUNT: u64 = (1 << 31) - 1;

/// What a counter can be attached for, in the order of the bits of `ibv_qp_attach_comp_cntr_op`.
#[derive(Clone, Copy)]
pub(super) enum Counted {
    Send,
    Receive,
    Read,
    RemoteRead,
    Write,
    RemoteWrite,
}

#[derive(Default)]
pub struct CompletionCounter {
    pub successes: u64,
    pub errors: u64,
}

impl Nic {
    pub fn create_counter(&mut self) -> u32 {
        let id = self.number();
        self.completion_counters.insert(id, CompletionCounter::default());
        id
    }

    pub fn counter(&mut self, id: u32) -> Result<&mut CompletionCounter, Errno> {
        self.completion_counters.get_mut(&id).ok_or(INVALID)
    }

    pub fn destroy_counter(&mut self, id: u32) -> Result<(), Errno> {
        if self.qps.values().any(|qp| qp.counters.contains(&Some(id))) {
            return Err(Errno(libc::EBUSY));
        }
        self.completion_counters.remove(&id).map(drop).ok_or(INVALID)
    }

    pub fn attach_counter(&mut self, address: Address, id: u32, mask: u32) -> Result<(), Errno> {
        let qp = self.qp(address)?;
        if mask == 0 || mask >> qp.counters.len() != 0 || !matches!(qp.state, sys::IBV_QPS_RESET | sys::IBV_QPS_INIT) {
            return Err(INVALID);
        }
        let chosen = (0..qp.counters.len()).filter(|bit| mask >> bit & 1 == 1);
        if chosen.clone().any(|bit| qp.counters[bit].is_some()) {
            return Err(Errno(libc::EBUSY));
        }
        chosen.for_each(|bit| qp.counters[bit] = Some(id));
        Ok(())
    }

    pub(super) fn count_completion(&mut self, address: Address, what: Counted, status: Status) {
        let id = self.qps.get(&address).and_then(|qp| qp.counters[what as usize]);
        if let Some(counter) = id.and_then(|id| self.completion_counters.get_mut(&id)) {
            *if status == Status::OK { &mut counter.successes } else { &mut counter.errors } += 1;
        }
    }
}
