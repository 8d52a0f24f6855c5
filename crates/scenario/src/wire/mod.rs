//! What the sequencer and a rank say to each other. Start at [`Call`].
//!
//! A rank is a process that makes libfabric calls and judges nothing. It reads one line of JSON from stdin, a
//! `Vec<Call>`, makes the calls in order, and writes one line to stdout, a `Vec<Reply>` with one reply for each call
//! made. It leaves out the rest of the line after a reply that [stops](Reply::stops) it. At the end of stdin it closes
//! what is open, newest first, and exits. Between lines it calls nothing, so it makes no progress unless it is told to.
//!
//! - The sequencer chooses every [`Id`], so one line can open an object and use it.
//! - Flags, enums and error codes are libfabric's own numbers, and are passed on unchecked.
//! - Data, contexts and their guard bytes all lie in buffers that the sequencer allocates and checks.
//! - Any other memory that libfabric writes to (entries, `err_data`, addresses, option values, strings) is the rank's.
//!   It is filled with [`UNWRITTEN`] before the call and has guard bytes on both sides: see [`Reply::Overrun`].
//! - Memory that libfabric may read only during the call (vectors, descriptors, `fi_msg`, attributes) is overwritten as
//!   soon as the call returns.

mod call;
mod post;
mod reply;

pub use call::*;
pub use post::*;
pub use reply::*;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Names a buffer, a list of `fi_info` or a libfabric object in one rank.
pub type Id = u32;

/// The byte that fills an output before libfabric is called.
pub const UNWRITTEN: u8 = 0xa5;

/// The numbers of an [`Info`] that name an open object by its [`Id`]. 0 is NULL, and [`NOT_OPEN`] any other pointer.
pub const OPENED: [&str; 2] = ["fabric_attr.fabric", "domain_attr.domain"];
pub const NOT_OPEN: u64 = u64::MAX;

/// An address in a buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub buffer: Id,
    pub offset: u64,
}

/// Bytes of a buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub at: Place,
    pub len: u64,
}

/// Where a buffer lies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Memory {
    #[default]
    Host,
    Cuda,
    Neuron,
}

/// A `fi_info`, by the C path of each field: `caps`, `tx_attr.inject_size`, `domain_attr.mr_mode`, `ep_attr.type`.
///
/// As hints, a field that is absent is zero. As a result, it has every number and string of `fi_info` and its five
/// attribute structs that libfabric 1.17 has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Info {
    pub numbers: BTreeMap<String, u64>,
    /// `fabric_attr.prov_name`, `fabric_attr.name` and `domain_attr.name`.
    pub texts: BTreeMap<String, String>,
    /// `src_addr` and `dest_addr`, unless they are NULL.
    pub addresses: BTreeMap<String, Vec<u8>>,
}

/// One entry of the list that [`Call::GetInfo`] kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct InfoAt {
    pub list: Id,
    pub index: u32,
}
