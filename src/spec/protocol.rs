//! The protocols that a case can name.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::workload::word;
use crate::base::side::Side;

/// A protocol of the EFA provider.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    /// One packet.
    Eager,
    /// Several packets, without asking the receiver.
    Medium,
    /// Many packets, each batch once the receiver says "clear to send".
    Longcts,
    /// The receiver reads the whole message.
    Longread,
    /// The first part is sent, and the receiver reads the rest.
    Runtread,
    /// The device writes into the peer's memory.
    RdmaWrite,
    /// Shared memory, which bypasses the device.
    Shm,
    /// Record the protocol, and require none.
    Any,
}

impl Protocol {
    /// The counters without which it cannot be told from the others.
    pub fn counters(self) -> impl Iterator<Item = (Side, &'static str)> {
        let always = [
            (Side::Client, "send_wrs"),
            (Side::Client, "send_bytes"),
            (Side::Server, "send_wrs"),
            (Side::Server, "rdma_read_bytes"),
        ];
        let writes = [(Side::Client, "rdma_write_wrs"), (Side::Client, "rdma_write_bytes")];
        always.into_iter().chain(writes.into_iter().filter(move |_| self == Self::RdmaWrite))
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&word(self))
    }
}
