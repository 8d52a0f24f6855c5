//! What a case puts on the fabric: its messages, and the control traffic around them.

use std::ops::RangeInclusive;

use crate::base::side::Sides;
use crate::fabtests::{self, OneWay};
use crate::spec::env::Env;
use crate::spec::workload::{Completion, Kind, Memory, Workload};

/// The provider's largest default runt size, which is for CUDA memory. For host memory it is 0.
const DEVICE_RUNT_BYTES: u128 = 307_200;
/// The provider rounds a runt down to the memory's alignment, which is at most this.
const ALIGNMENT_BYTES: u128 = 128;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Traffic {
    pub size: u128,
    /// With the warm-up.
    pub messages: u128,
    /// Whether a message can be posted while another is in flight.
    pub overlapping: bool,
    /// RMA writes in place of sends.
    pub writes: bool,
    pub tagged: bool,
    pub delivery: bool,
    pub device_memory: bool,
    /// The sends of each side that belong to no message.
    pub control_sends: Sides<RangeInclusive<u128>>,
    /// Their bytes, on the client.
    pub control_bytes: RangeInclusive<u128>,
}

impl Traffic {
    /// The error says why counters cannot name this workload's protocol.
    pub fn of_workload(workload: &Workload) -> Result<Self, &'static str> {
        let writes = match workload.kind {
            Kind::TaggedBw | Kind::MsgBw => false,
            Kind::WriteBw | Kind::WritedataBw => true,
            _ => return Err("it needs a workload of the kind tagged-bw, msg-bw, write-bw or writedata-bw"),
        };
        if workload.verify == Some(false) {
            return Err("with `verify: false` the workload's own acknowledgements cross the fabric");
        }
        let messages = u128::from(workload.iterations()) + u128::from(workload.warmup());
        let delivery = workload.completion == Some(Completion::Delivery);
        let device_memory = workload.memory.is_some_and(|memory| memory != Memory::Host);
        // Each side sends two messages and a handshake, and for delivery-complete two receipts.
        // Some versions send one more to ask for the handshake, when they must have it first.
        let (fixed, asks) = (if delivery { 5 } else { 3 }, u128::from(delivery || device_memory));
        Ok(Self {
            size: workload.only_size().ok_or("it needs one `size`. Put several in the case's `matrix`")?.into(),
            messages,
            overlapping: messages > 1 && workload.window() > 1,
            writes,
            tagged: workload.kind == Kind::TaggedBw,
            delivery,
            device_memory,
            control_sends: Sides::from_fn(|_| fixed..=fixed + asks),
            control_bytes: 80..=140 + 100 * asks,
        })
    }

    /// The same for fabtests' one-way bandwidth programs, whose control traffic differs by version
    /// and so is known less exactly.
    pub fn of_fabtests(argv: &[String]) -> Result<Self, &'static str> {
        let OneWay { tagged, size, messages, window, delivery, device_memory } =
            fabtests::Command::find(argv).ok_or(fabtests::NOT_ONE_WAY)?.one_way()?;
        let (acks, slack) = (messages / window + 2, 8);
        Ok(Self {
            size,
            messages,
            overlapping: messages > 1 && window > 1,
            writes: false,
            tagged,
            delivery,
            device_memory,
            control_sends: Sides { server: 1..=slack + acks, client: 1..=slack + if delivery { acks } else { 0 } },
            control_bytes: 0..=100 * (slack + acks),
        })
    }

    pub fn bytes(&self) -> u128 {
        self.size * self.messages
    }

    /// How many bytes of one message a runt read would send, under the sender's `env`.
    pub fn runt_bytes(&self, env: &Env) -> RangeInclusive<u128> {
        match env.get("FI_EFA_RUNT_SIZE").map(|text| text.trim().parse::<u128>()) {
            Some(Ok(runt)) => {
                let runt = runt.min(self.size);
                runt - runt % ALIGNMENT_BYTES..=runt
            }
            Some(Err(_)) => 0..=self.size,
            None if self.device_memory => 0..=DEVICE_RUNT_BYTES.min(self.size),
            None => 0..=0,
        }
    }
}
