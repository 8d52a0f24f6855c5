//! The arguments of every data transfer call.

use serde::{Deserialize, Serialize};

use super::{Id, Place};

/// A family of calls, named after its plain form.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    #[default]
    Send,
    Recv,
    Tsend,
    Trecv,
    Read,
    Write,
    Atomic,
    FetchAtomic,
    CompareAtomic,
}

/// A member of a family. For [`Verb::Send`] they are `fi_send`, `fi_sendv`, `fi_sendmsg`, `fi_inject`, `fi_senddata`
/// and `fi_injectdata`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    #[default]
    Plain,
    Vector,
    Msg,
    Inject,
    Data,
    InjectData,
}

/// One element of a local vector.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    /// NULL if absent.
    pub at: Option<Place>,
    /// Bytes, or for an atomic, elements.
    pub len: u64,
    /// The region whose `fi_mr_desc` is the descriptor, which is NULL if absent.
    pub region: Option<Id>,
}

/// One `fi_rma_iov` or `fi_rma_ioc`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remote {
    pub address: u64,
    /// Bytes, or for an atomic, elements.
    pub len: u64,
    pub key: u64,
}

/// A call takes the fields that it has parameters for.
///
/// A form without vectors takes the first segment, or NULL and 0 if there is none. An empty vector is passed as NULL,
/// and so is an array of descriptors in which no segment has a region. Only [`Form::Msg`] takes more than the first
/// of `remote`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Post {
    pub endpoint: Id,
    pub verb: Verb,
    pub form: Form,
    pub local: Vec<Segment>,
    /// The `fi_addr_t` of the destination, or for a receive, of the source.
    pub peer: u64,
    /// NULL if absent.
    pub context: Option<Place>,
    pub flags: u64,
    pub data: u64,
    pub tag: u64,
    pub ignore: u64,
    pub remote: Vec<Remote>,
    pub datatype: u32,
    pub op: u32,
    pub compare: Vec<Segment>,
    pub result: Vec<Segment>,
}
