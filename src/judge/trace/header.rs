//! The headers of the EFA provider's packets, version 4. All integers are little-endian.

const VERSION: u8 = 4;
const RAW_ADDRESS_FLAG: u64 = 1 << 0;
const CQ_DATA_FLAG: u64 = 1 << 1;
const CONNID_FLAG: u64 = 1 << 15;
/// An `efa_rma_iov`: address, length and key.
const IOV_BYTES: u64 = 24;

/// What a packet says of itself.
#[derive(Default)]
pub(super) struct Header {
    pub kind: &'static str,
    /// Set on the kinds of packet that can begin an operation.
    pub protocol: Option<&'static str>,
    /// What the packets of one message, and their repeats, have in common.
    pub message_id: Option<u64>,
    pub message_bytes: Option<u64>,
    /// How much of the message the receiver is to fetch by RDMA read.
    pub bytes_to_read: u64,
    pub fields: Vec<String>,
}

impl Header {
    /// A work request that is a whole operation.
    pub fn bare(kind: &'static str, protocol: &'static str, bytes: u64) -> Self {
        Self { kind, protocol: Some(protocol), message_bytes: Some(bytes), ..Self::default() }
    }

    /// A work request that serves an operation begun elsewhere.
    pub fn part(kind: &'static str, role: &str) -> Self {
        Self { kind, fields: vec![role.to_owned()], ..Self::default() }
    }
}

/// Where a packet's mandatory header keeps the length of its operation.
#[derive(Clone, Copy)]
enum Length {
    /// In the field at this offset.
    Field(usize),
    /// Nowhere: it is what follows the headers, of which the mandatory one has this many bytes.
    Payload(u64),
    /// The same, with as many `efa_rma_iov` after those bytes as the field at offset 4 says.
    PayloadAfterIovs(u64),
    /// In the `efa_rma_iov` list of an atomic.
    AtomicIovs,
}

/// A REQ packet's name, protocol and length.
fn request(packet_type: u8) -> Option<(&'static str, &'static str, Length)> {
    use Length::{AtomicIovs, Field, Payload, PayloadAfterIovs};
    Some(match packet_type {
        64 => ("EAGER_MSGRTM", "eager", Payload(8)),
        65 => ("EAGER_TAGRTM", "eager", Payload(16)),
        66 => ("MEDIUM_MSGRTM", "medium", Field(8)),
        67 => ("MEDIUM_TAGRTM", "medium", Field(8)),
        68 => ("LONGCTS_MSGRTM", "longcts", Field(8)),
        69 => ("LONGCTS_TAGRTM", "longcts", Field(8)),
        70 => ("EAGER_RTW", "eager-write", PayloadAfterIovs(8)),
        71 => ("LONGCTS_RTW", "longcts-write", Field(8)),
        72 => ("SHORT_RTR", "short-read", Field(8)),
        73 => ("LONGCTS_RTR", "longcts-read", Field(8)),
        74 => ("WRITE_RTA", "write-atomic", AtomicIovs),
        75 => ("FETCH_RTA", "fetch-atomic", AtomicIovs),
        76 => ("COMPARE_RTA", "compare-atomic", AtomicIovs),
        128 => ("LONGREAD_MSGRTM", "longread", Field(8)),
        129 => ("LONGREAD_TAGRTM", "longread", Field(8)),
        130 => ("LONGREAD_RTW", "longread-write", Field(8)),
        133 => ("DC_EAGER_MSGRTM", "eager", Payload(16)),
        134 => ("DC_EAGER_TAGRTM", "eager", Payload(24)),
        135 => ("DC_MEDIUM_MSGRTM", "medium", Field(16)),
        136 => ("DC_MEDIUM_TAGRTM", "medium", Field(16)),
        137 => ("DC_LONGCTS_MSGRTM", "longcts", Field(8)),
        138 => ("DC_LONGCTS_TAGRTM", "longcts", Field(8)),
        139 => ("DC_EAGER_RTW", "eager-write", PayloadAfterIovs(16)),
        140 => ("DC_LONGCTS_RTW", "longcts-write", Field(8)),
        141 => ("DC_WRITE_RTA", "write-atomic", AtomicIovs),
        145 => ("RUNTREAD_MSGRTM", "runtread", Field(8)),
        146 => ("RUNTREAD_TAGRTM", "runtread", Field(8)),
        _ => return None,
    })
}

struct Bytes<'a>(&'a [u8]);

impl Bytes<'_> {
    fn int(&self, offset: usize, width: usize) -> Option<u64> {
        let bytes = self.0.get(offset..)?.get(..width)?;
        Some(bytes.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte)))
    }

    /// What is left of a packet after its mandatory header and the optional ones that it flags.
    fn payload_bytes(&self, mandatory_bytes: u64, packet_bytes: u64) -> Option<u64> {
        let flags = self.int(2, 2)?;
        let mut header_bytes = mandatory_bytes;
        if flags & RAW_ADDRESS_FLAG != 0 {
            header_bytes += 4 + self.int(usize::try_from(mandatory_bytes).ok()?, 4)?;
        }
        header_bytes += if flags & CQ_DATA_FLAG != 0 { 8 } else { 0 };
        header_bytes += if flags & CONNID_FLAG != 0 { 4 } else { 0 };
        packet_bytes.checked_sub(header_bytes)
    }
}

/// Reads the start of a send of `packet_bytes`; `None` if that is not one of the protocol's headers.
pub(super) fn parse(head: &[u8], packet_bytes: u64) -> Option<Header> {
    let [packet_type, VERSION, _, _, ..] = *head else {
        return None;
    };
    let head = Bytes(head);
    let Some((kind, protocol, length)) = request(packet_type) else {
        return parse_non_request(packet_type, &head);
    };
    let message_bytes = match length {
        Length::Field(offset) => head.int(offset, 8)?,
        Length::Payload(fixed) => head.payload_bytes(fixed, packet_bytes)?,
        Length::PayloadAfterIovs(fixed) => head.payload_bytes(fixed + IOV_BYTES * head.int(4, 4)?, packet_bytes)?,
        Length::AtomicIovs => (0..head.int(8, 4)?)
            .try_fold(0u64, |sum, iov| sum.checked_add(head.int((32 + IOV_BYTES * iov) as usize, 8)?))?,
    };
    if kind == "EAGER_RTW" && head.int(4, 4)? == 0 {
        // A write to nowhere is the provider's own, and no operation of the program's.
        return Some(Header::part(kind, "asks for a handshake"));
    }
    let mut header = Header::bare(kind, protocol, message_bytes);
    if kind.ends_with("RTM") || kind.ends_with("RTA") {
        let id = head.int(4, 4)?;
        header.message_id = Some(id);
        header.fields.push(format!("message {id}"));
    }
    match (protocol, length) {
        ("medium", Length::Field(offset)) => header.fields.push(format!("offset {}", head.int(offset + 8, 8)?)),
        ("runtread", _) => {
            let (offset, runt_bytes) = (head.int(24, 8)?, head.int(32, 8)?);
            header.bytes_to_read = message_bytes.saturating_sub(runt_bytes);
            header.fields.push(format!("offset {offset} of a runt of {runt_bytes}"));
        }
        ("longread" | "longread-write", _) => header.bytes_to_read = message_bytes,
        _ => {}
    }
    Some(header)
}

fn parse_non_request(packet_type: u8, head: &Bytes) -> Option<Header> {
    let (kind, field) = match packet_type {
        3 => ("CTS", Some(format!("room for {} bytes", head.int(16, 8)?))),
        4 => ("CTSDATA", Some(format!("{} bytes at offset {}", head.int(8, 8)?, head.int(16, 8)?))),
        5 => ("READRSP", Some(format!("{} bytes", head.int(16, 8)?))),
        7 => ("EOR", None),
        8 => ("ATOMRSP", Some(format!("{} bytes", head.int(16, 8)?))),
        9 => ("HANDSHAKE", head.int(8, 8).map(|bits| format!("extra features {bits:#x}"))),
        10 => ("RECEIPT", Some(format!("message {}", head.int(8, 4)?))),
        11 => ("READ_NACK", None),
        12 => ("PEER_ERROR", Some(format!("provider error {}", head.int(12, 4)?))),
        _ => return None,
    };
    Some(Header { kind, fields: field.into_iter().collect(), ..Header::default() })
}
