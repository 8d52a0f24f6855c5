//! What a rank observed.

use serde::{Deserialize, Serialize};

use super::{Count, Id, Info};

/// `rc` is what libfabric returned.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Done {
        rc: i64,
    },
    Value {
        rc: i64,
        value: u64,
    },
    Values {
        rc: i64,
        values: Vec<u64>,
    },
    Bytes {
        rc: i64,
        bytes: Vec<u8>,
        len: u64,
    },
    /// `library` is `fi_version()`.
    Infos {
        rc: i64,
        library: u32,
        infos: Vec<Info>,
    },
    /// The `fi_addr` array and the array of `FI_SYNC_ERR` after the call. Each is empty if it was not passed.
    Inserted {
        rc: i64,
        addresses: Vec<u64>,
        errors: Vec<i32>,
    },
    /// `events` are in the order in which they were read. `counters` are as they were read last. `us` is how long the
    /// request took.
    Polled {
        events: Vec<Event>,
        counters: Vec<Count>,
        us: u64,
    },
    /// `ready` says that `poll(2)` found the descriptor ready. `us` is how long the request took.
    Waited {
        rc: i64,
        ready: bool,
        us: u64,
    },
    /// libfabric wrote outside the rank's own memory that it was given, such as `err_data`. This takes the place of the
    /// call's reply. A read that returns more entries than were asked for counts too.
    Overrun {
        what: String,
    },
    /// The rank cannot make this call, such as one with an unknown id or field. The fault is not libfabric's.
    Invalid {
        why: String,
    },
}

impl Reply {
    /// What libfabric returned, or 0 for a reply that has no such number.
    pub fn rc(&self) -> i64 {
        match *self {
            Self::Done { rc }
            | Self::Value { rc, .. }
            | Self::Values { rc, .. }
            | Self::Bytes { rc, .. }
            | Self::Infos { rc, .. }
            | Self::Inserted { rc, .. }
            | Self::Waited { rc, .. } => rc,
            Self::Polled { .. } | Self::Overrun { .. } | Self::Invalid { .. } => 0,
        }
    }

    /// Whether the rank leaves out the rest of the line.
    pub fn stops(&self) -> bool {
        self.rc() < 0 || matches!(self, Self::Overrun { .. } | Self::Invalid { .. })
    }
}

/// Something that reading a completion queue gave.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Entry {
        cq: Id,
        entry: Entry,
    },
    Error {
        cq: Id,
        entry: Entry,
        error: ErrorEntry,
    },
    /// A read gave no entry and returned `rc`. `readerr` says that it was `fi_cq_readerr`. In a
    /// [`Call::Poll`](super::Call::Poll), an empty queue is no event. `signal_rc` is the last result of `fi_cq_signal`.
    Returned {
        cq: Id,
        rc: i64,
        readerr: bool,
        signal_rc: Option<i64>,
    },
}

/// A completion. A field is absent if the queue's format lacks it. Pointers are their addresses.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub context: u64,
    pub flags: Option<u64>,
    pub len: Option<u64>,
    pub buf: Option<u64>,
    pub data: Option<u64>,
    pub tag: Option<u64>,
    /// From `fi_cq_readfrom`. Absent in an error.
    pub source: Option<u64>,
}

/// The rest of a `fi_cq_err_entry`, which is zeroed before the call but for `err_data` and its size.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErrorEntry {
    pub olen: u64,
    pub err: i32,
    pub prov_errno: i32,
    /// `err_data_size` after the call.
    pub err_data_size: u64,
    /// What `err_data` then points to: that many bytes, but no more than the rank's buffer or, without one, 1024.
    pub err_data: Vec<u8>,
    /// The rank gave a buffer, and `err_data` points elsewhere.
    pub err_data_moved: bool,
    /// What `fi_cq_strerror` returned, given 256 bytes of room. Absent for NULL.
    pub text: Option<String>,
}
