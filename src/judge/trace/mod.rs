//! Turns the software device's records of work requests into the EFA provider's packets.
//!
//! The device knows no protocol, so all knowledge of `efa_rdm_protocol_v4.md` is here. Decoding is
//! pure, and takes any bytes.

mod header;
mod sequence;
#[cfg(test)]
mod tests;
mod usage;

use header::Header;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::net::Ipv6Addr;
pub use usage::{Usage, usage};

/// How the detail of an operation's first packet starts; the protocol's name follows.
const BEGINS: &str = "begins ";

/// What both sides posted, in the order of time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    /// The packets, oldest first.
    pub packets: Vec<Packet>,
    /// Whether records are missing: a side reached its limit, or a line was unreadable.
    pub truncated: bool,
}

/// One posted work request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Packet {
    /// Nanoseconds since the first packet.
    pub at_ns: u64,
    /// Who posted it: `server` or `client`.
    pub from: String,
    /// The specification's packet name, `RDMA_READ`, `RDMA_WRITE`, or `SEND` if it has no header.
    pub kind: String,
    /// The work request's length, headers included.
    pub bytes: u64,
    /// Whether it went to the queue pair that posted it, as copies to device memory do.
    pub local: bool,
    /// Whether the provider put it in the device's ring itself, and did not call a verb.
    #[serde(default)]
    pub direct: bool,
    /// The length of the whole message or RMA operation, where the packet tells.
    pub message_bytes: Option<u64>,
    /// The header's telling fields, after `begins PROTOCOL` on an operation's first packet.
    pub detail: String,
}

/// One line of the device's trace.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    at_ns: u64,
    op: Option<Op>,
    src_gid: Option<Ipv6Addr>,
    src_qpn: u32,
    dst_gid: Option<Ipv6Addr>,
    dst_qpn: u32,
    qkey: u32,
    bytes: u64,
    head: String,
    direct: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Op {
    Send,
    Read,
    Write,
    Cut,
}

type Endpoint = (Option<Ipv6Addr>, u32);

/// Decodes the two sides' trace files.
///
/// The trace ends where the first side was cut, since one side alone would mislead.
pub fn decode(server: &[u8], client: &[u8]) -> Trace {
    let mut truncated = false;
    let mut records = Vec::new();
    for (from, text) in [("server", server), ("client", client)] {
        let lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
        for line in lines.filter(|line| !line.is_empty()) {
            match serde_json::from_slice::<Record>(line) {
                Ok(record) if record.op.is_some() => records.push((from, record)),
                _ => truncated = true,
            }
        }
    }
    records.sort_by_key(|(_, record)| record.at_ns);
    if let Some(cut) = records.iter().position(|(_, record)| record.op == Some(Op::Cut)) {
        records.truncate(cut);
        truncated = true;
    }
    let start_ns = records.first().map_or(0, |(_, record)| record.at_ns);
    let mut operations = Operations::default();
    let packets = records.iter().map(|(from, record)| operations.packet(from, record, start_ns));
    Trace { packets: packets.collect(), truncated }
}

/// What is needed to tell an operation's first packet from its others.
#[derive(Default)]
struct Operations {
    /// The queue key tells apart the endpoints that have had one queue pair number in turn.
    begun: HashSet<([Endpoint; 2], u32, &'static str, u64)>,
    /// Bytes that a reader has been asked to fetch from a sender, by reader and sender.
    to_read: HashMap<[Endpoint; 2], u64>,
}

impl Operations {
    fn packet(&mut self, from: &str, record: &Record, start_ns: u64) -> Packet {
        let source = (record.src_gid, record.src_qpn);
        let destination = (record.dst_gid, record.dst_qpn);
        let (ends, local) = ([source, destination], source == destination);
        let bare = |kind, protocol| Header::bare(kind, protocol, record.bytes);
        let header = match record.op {
            Some(Op::Read) if local => Header::part("RDMA_READ", "local copy"),
            Some(Op::Read) => match self.to_read.get_mut(&ends).filter(|bytes| **bytes > 0) {
                Some(bytes) => {
                    *bytes = bytes.saturating_sub(record.bytes);
                    Header::part("RDMA_READ", "fetches the sender's data")
                }
                None => bare("RDMA_READ", "rdma-read"),
            },
            Some(Op::Write) => bare("RDMA_WRITE", "rdma-write"),
            _ => header::parse(&from_hex(&record.head), record.bytes).unwrap_or_else(|| bare("SEND", "send")),
        };
        if header.kind == "READ_NACK" {
            self.to_read.remove(&ends);
        }
        let begins = header
            .protocol
            .filter(|protocol| header.message_id.is_none_or(|id| self.begun.insert((ends, record.qkey, protocol, id))));
        let mut detail = header.fields;
        if let Some(protocol) = begins {
            let bytes = self.to_read.entry([destination, source]).or_default();
            *bytes = bytes.saturating_add(header.bytes_to_read);
            detail.insert(0, format!("{BEGINS}{protocol}"));
        }
        Packet {
            at_ns: record.at_ns - start_ns,
            from: from.to_owned(),
            kind: header.kind.to_owned(),
            bytes: record.bytes,
            local,
            direct: record.direct,
            message_bytes: header.message_bytes,
            detail: detail.join(", "),
        }
    }
}

/// The bytes up to the first that is not two hexadecimal digits.
fn from_hex(text: &str) -> Vec<u8> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let pairs = text.as_bytes().chunks_exact(2);
    pairs.map_while(|pair| Some((digit(pair[0])? << 4 | digit(pair[1])?) as u8)).collect()
}

impl Trace {
    /// The protocol and size of each message or RMA operation begun, in order.
    ///
    /// The names are `eager`, `medium`, `longcts`, `longread` and `runtread` for messages;
    /// `rdma-read` and `rdma-write` for RMA by the device; `eager-write`, `longcts-write`,
    /// `longread-write`, `short-read` and `longcts-read` for emulated RMA; `write-atomic`,
    /// `fetch-atomic` and `compare-atomic`; and `send` for a message without a header. The reads
    /// that fetch a `longread` or `runtread` message belong to it and are not listed.
    pub fn protocols(&self) -> Vec<(String, u64)> {
        self.packets.iter().filter_map(Packet::begins).map(|(protocol, bytes)| (protocol.to_owned(), bytes)).collect()
    }
}

impl Packet {
    /// The protocol and the size of the operation whose first packet it is.
    fn begins(&self) -> Option<(&str, u64)> {
        Some((self.detail.strip_prefix(BEGINS)?.split(',').next()?, self.message_bytes?))
    }
}
