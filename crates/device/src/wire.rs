//! The frames that processes exchange: a header, then `payload_bytes` of payload.
//!
//! Both ends are the same library on one machine, so the header goes as it lies in memory.

use crate::model::{Address, MTU_BYTES};
use crate::status::Status;

/// The most that one frame of a read or write carries: whole packets, so they count exactly.
pub const FRAGMENT_BYTES: u32 = 14 * MTU_BYTES;
pub const HEADER_BYTES: usize = size_of::<Header>();

#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Op(u8);

impl Op {
    pub const SEND: Self = Self(0);
    pub const READ: Self = Self(1);
    pub const WRITE: Self = Self(2);
    /// A send between UD queue pairs, which gets no reply.
    pub const DATAGRAM: Self = Self(3);

    /// As the hardware's descriptors number it.
    pub fn descriptor_type(self) -> u8 {
        if self == Self::DATAGRAM { Self::SEND.0 } else { self.0 }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::READ => "read",
            Self::WRITE => "write",
            _ => "send",
        }
    }
}

/// A reply repeats its request's header, with `is_reply`, `status` and its own payload.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Header {
    /// The requester's number for the work request.
    pub flight: u64,
    pub remote_iova: u64,
    pub source: Address,
    pub destination: Address,
    pub qkey: u32,
    pub rkey: u32,
    pub immediate: u32,
    pub total_bytes: u32,
    pub fragment_offset: u32,
    pub fragment_bytes: u32,
    pub payload_bytes: u32,
    pub status: Status,
    pub op: Op,
    pub is_reply: u8,
    pub has_immediate: u8,
    pub rnr_retry: u8,
    /// Whether the requester's queue pair was made with unsolicited write receive.
    pub unsolicited: u32,
}

const _: () = assert!(HEADER_BYTES == 16 + 40 + 32 + 8, "the header must have no padding");

impl Header {
    pub fn to_bytes(self) -> [u8; HEADER_BYTES] {
        // SAFETY: the header is integers without padding.
        unsafe { std::mem::transmute(self) }
    }

    pub fn from_bytes(bytes: [u8; HEADER_BYTES]) -> Self {
        // SAFETY: the header is integers, for which any bytes are valid.
        unsafe { std::mem::transmute(bytes) }
    }

    pub fn reply(self, status: Status) -> Self {
        Self { is_reply: 1, status, ..self }
    }

    pub fn is_last_fragment(&self) -> bool {
        self.fragment_offset.saturating_add(self.fragment_bytes) >= self.total_bytes
    }
}
