//! How many messages and bytes each protocol has carried, over a record of any length.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufRead};

use super::{Operations, Packet, Record};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Messages and bytes, by protocol.
    pub protocols: BTreeMap<String, (u64, u128)>,
    /// Work requests, and how many of them took the direct data path.
    pub posted: u64,
    pub direct: u64,
}

impl Usage {
    pub fn add(&mut self, packet: &Packet) {
        self.posted += 1;
        self.direct += u64::from(packet.direct);
        if let Some((protocol, bytes)) = packet.begins() {
            let total = self.protocols.entry(protocol.to_owned()).or_default();
            *total = (total.0 + 1, total.1 + u128::from(bytes));
        }
    }
}

/// Reads one file to which all of a job's processes have appended.
pub fn usage(record: impl BufRead) -> io::Result<Usage> {
    let (mut usage, mut operations) = (Usage::default(), Operations::default());
    for line in record.split(b'\n') {
        usage.add(&operations.packet("", &serde_json::from_slice::<Record>(&line?)?, 0));
    }
    Ok(usage)
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.posted == 0 {
            return f.write_str("Nothing went through the emulated device. Within one host, efa uses shared memory.");
        }
        writeln!(f, "{:<16} {:>10} {:>16}", "protocol", "messages", "bytes")?;
        for (protocol, (messages, bytes)) in &self.protocols {
            writeln!(f, "{protocol:<16} {messages:>10} {bytes:>16}")?;
        }
        write!(
            f,
            "{} work requests on the emulated device, {} of them by the direct data path",
            self.posted, self.direct
        )
    }
}
