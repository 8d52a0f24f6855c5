//! What becomes of a posted work request: whether it is overtaken, delayed, damaged or lost.

use super::Nic;
use super::queues::RNR_RETRY_FOREVER;
use crate::model::MTU_BYTES;
use crate::os;
use crate::status::Status;
use crate::wire::{Header, Op};
use std::time::Duration;

/// `corrupt` spares this much of a send, which is more than any of the provider's headers.
const SPARED_BYTES: u32 = 256;
/// How long a silent peer is waited for.
const RESPONSE_TIMEOUT: Duration = Duration::from_millis(50);
/// SRD keeps no order. So by default one work request in this many waits for the device's next turn, and those that
/// are posted before then overtake it.
const OVERTAKEN_ONE_IN: u32 = 8;

pub(super) enum Fate {
    Launch,
    Fail(Status),
}

/// Draws are made as requests are posted, so that timing has no say in which are hit.
pub(super) struct Dice {
    faults: fastrand::Rng,
    order: fastrand::Rng,
}

impl Dice {
    pub(super) fn new(seed: u64) -> Self {
        Self { faults: fastrand::Rng::with_seed(seed), order: fastrand::Rng::with_seed(!seed) }
    }

    fn chance(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.faults.f64() < probability
    }
}

impl Nic {
    /// The fate of a valid request, and for how long it is held back.
    pub(super) fn draw_fate(&mut self, header: &Header) -> (Option<Duration>, Fate) {
        let Some(device) = self.devices.get_mut(&header.source.gid) else {
            return (None, Fate::Launch);
        };
        let (faults, dice) = (device.faults, &mut self.dice);
        let answered = if device.model.port_down { Some(0) } else { faults.unresponsive_after };
        if let Some(answered) = answered.filter(|n| self.posted > *n) {
            let status = if answered == 0 { Status::UNREACHABLE } else { Status::UNRESPONSIVE };
            return (Some(RESPONSE_TIMEOUT), Fate::Fail(status));
        }
        if header.op == Op::READ && dice.chance(faults.read_error) {
            return (None, Fate::Fail(Status::REMOTE_BAD_ADDRESS));
        }
        if dice.chance(faults.retransmit) {
            device.counts.retrans_pkts.add(1);
            device.counts.retrans_bytes.add(header.total_bytes.min(MTU_BYTES).into());
        }
        let not_ready = header.op == Op::SEND && dice.chance(faults.rnr);
        if not_ready && header.rnr_retry != RNR_RETRY_FOREVER {
            return (None, Fate::Fail(Status::RNR));
        }
        let late = not_ready || dice.chance(faults.reorder.unwrap_or(0.0));
        let late = late.then(|| Duration::from_micros(dice.faults.u64(200..2000)));
        let overtaken = (faults.reorder.is_none() && dice.order.u32(..OVERTAKEN_ONE_IN) == 0).then_some(Duration::ZERO);
        let paced = faults.rate.map(|rate| {
            let now = os::now();
            device.idle_at = device.idle_at.max(now) + Duration::from_secs_f64(header.total_bytes as f64 / rate as f64);
            device.idle_at - now
        });
        (late.max(overtaken).max(paced), Fate::Launch)
    }

    /// The offset of the byte to damage, if any.
    pub(super) fn draw_damage(&mut self, header: &Header) -> Option<u32> {
        let spared = if matches!(header.op, Op::READ | Op::WRITE) { 0 } else { SPARED_BYTES };
        let damaged = header.total_bytes > spared && self.dice.chance(self.faults(header.source.gid).corrupt);
        damaged.then(|| self.dice.faults.u32(spared..header.total_bytes))
    }
}
