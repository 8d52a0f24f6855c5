//! The requests that a rank serves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Id, Info, InfoAt, Memory, Place, Post, Span};

/// One request. Its reply is [`Reply::Done`](super::Reply::Done), unless another is named. When a call that opens
/// `id` fails, there is no such object.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    /// Does nothing. Its arrival ends a [`Call::Poll`].
    Nothing,
    /// Replies, and then ends the process by `_exit(0)` with nothing closed.
    Exit,
    /// Forks a child that exits at once by `_exit(0)`, and waits for it. `rc` is 0 if it did.
    Fork,

    /// Maps `len` bytes of new pages, and fills them by [`fill`](crate::bytes::fill). Replies `Value`: the address,
    /// which is a multiple of the page size. Where the host has no such memory, `rc` is `-FI_ENOSYS`.
    Alloc {
        id: Id,
        len: u64,
        seed: u64,
        memory: Memory,
    },
    /// Unmaps a host buffer's pages, maps new ones at the same address, and fills them. A registration cache must
    /// notice, so this goes through the C library's `munmap` and `mmap`.
    Remap {
        buffer: Id,
        seed: u64,
    },
    /// Unmaps buffers.
    Free {
        buffers: Vec<Id>,
    },
    /// Overwrites `span` by [`fill`](crate::bytes::fill).
    Fill {
        span: Span,
        seed: u64,
    },
    Store {
        at: Place,
        bytes: Vec<u8>,
    },
    /// Replies `Bytes`.
    Load {
        span: Span,
    },
    /// Replies `Values`: the [`digest`](crate::bytes::digest) of each span.
    Digest {
        spans: Vec<Span>,
    },

    /// `fi_getinfo`, whose list is kept as `id`. Replies `Infos`, with at most `limit` entries.
    GetInfo {
        id: Id,
        /// As `FI_VERSION` makes it. The default is the newest that both the library and the rank know.
        version: Option<u32>,
        node: Option<String>,
        service: Option<String>,
        flags: u64,
        hints: Option<Info>,
        limit: u32,
    },
    /// `fi_fabric`.
    Fabric {
        id: Id,
        info: InfoAt,
    },
    /// `fi_domain`.
    Domain {
        id: Id,
        fabric: Id,
        info: InfoAt,
    },
    /// `fi_endpoint`, with a copy of `info` in which the numbers in `changes` are set.
    Endpoint {
        id: Id,
        domain: Id,
        info: InfoAt,
        changes: BTreeMap<String, u64>,
    },
    /// `fi_cq_open`. Replies `Value`: `attr.format` after the call. If that is `FI_CQ_FORMAT_UNSPEC`, entries are
    /// read one at a time into room for the largest format, and only their context is reported.
    Cq {
        id: Id,
        domain: Id,
        size: u64,
        format: u32,
        wait_obj: u32,
        wait_cond: u32,
    },
    /// `fi_cntr_open`.
    Counter {
        id: Id,
        domain: Id,
        events: u32,
        wait_obj: u32,
    },
    /// `fi_av_open`. Replies `Value`: `attr.type` after the call.
    Av {
        id: Id,
        domain: Id,
        av_type: u32,
        count: u64,
        flags: u64,
    },
    /// Registers `spans` as one region. Device memory always goes by `fi_mr_regattr`, with its `iface` and `device`.
    /// Replies `Value`: `fi_mr_key`.
    Register {
        id: Id,
        domain: Id,
        form: RegisterForm,
        spans: Vec<Span>,
        access: u64,
        requested_key: u64,
        flags: u64,
    },
    /// `fi_ep_bind` or `fi_mr_bind`.
    Bind {
        object: Id,
        to: Id,
        flags: u64,
    },
    /// `fi_enable` or `fi_mr_enable`.
    Enable {
        object: Id,
    },
    /// `fi_close`, or `fi_freeinfo` for a list. If it fails, the object stays.
    Close {
        object: Id,
    },
    /// `fi_control`, whose argument points to 8 bytes that hold `value`. Replies `Value`: those bytes afterwards.
    Control {
        object: Id,
        command: i32,
        value: u64,
    },
    /// `fi_getopt` into `len` bytes. Replies `Bytes`: all of them, and `*optlen` afterwards.
    GetOpt {
        endpoint: Id,
        level: i32,
        name: i32,
        len: u64,
    },
    /// `fi_setopt`.
    SetOpt {
        endpoint: Id,
        level: i32,
        name: i32,
        value: Vec<u8>,
    },
    /// `fi_getname` into `len` bytes. Replies `Bytes`: all of them, and `*addrlen` afterwards.
    GetName {
        endpoint: Id,
        len: u64,
    },
    /// `fi_setname`.
    SetName {
        endpoint: Id,
        name: Vec<u8>,
    },

    /// One `fi_av_insert` of all `names`: end to end, or as an array of pointers if the domain's format is
    /// `FI_ADDR_STR` and `pointers` is set. `fi_addr` starts as `addresses`, and is NULL if that is absent. With
    /// `FI_SYNC_ERR` the context is an array of `int`. Replies `Inserted`.
    Insert {
        av: Id,
        names: Vec<Vec<u8>>,
        pointers: bool,
        addresses: Option<Vec<u64>>,
        flags: u64,
    },
    /// `fi_av_remove`.
    Remove {
        av: Id,
        addresses: Vec<u64>,
        flags: u64,
    },
    /// `fi_av_lookup` into `len` bytes. Replies `Bytes`: all of them, and `*addrlen` afterwards.
    Lookup {
        av: Id,
        address: u64,
        len: u64,
    },
    /// `fi_av_straddr` into `len` bytes. Replies `Bytes`: all of them, and `*len` afterwards. `rc` is 0 if the call
    /// returned the buffer, and otherwise -1.
    StrAddr {
        av: Id,
        name: Vec<u8>,
        len: u64,
    },

    /// One data transfer call, made once: `-FI_EAGAIN` is the sequencer's to retry.
    Post(Post),
    /// `fi_cancel`.
    Cancel {
        endpoint: Id,
        context: Place,
    },
    /// `fi_atomicvalid`, or its fetch or compare form if `flags` has `FI_FETCH_ATOMIC` or `FI_COMPARE_ATOMIC`. Replies
    /// `Values`: the count. If `object` is a domain it is `fi_query_atomic`, and the values are the count and the size.
    AtomicValid {
        object: Id,
        datatype: u32,
        op: u32,
        flags: u64,
    },

    /// Reads each queue and then each counter, round after round, and at least once. A queue is read again at once,
    /// up to 1024 times, while it gives entries. It ends after the round in which a queue gave anything but
    /// `-FI_EAGAIN` (or 0, for a count of 0), a counter was not as given, `ms` had passed, or another line was waiting
    /// on stdin. The rank gives up the CPU between idle rounds. Replies `Polled`.
    Poll {
        queues: Vec<Read>,
        counters: Vec<Count>,
        ms: u32,
    },
    /// One `fi_cq_sread` or `fi_cq_sreadfrom`, whose `cond` is `threshold`. If `signal_after_ms` is set, a second
    /// thread calls `fi_cq_signal` after that long, and again at that interval until the read returns. Replies `Polled`.
    Sread {
        queue: Read,
        threshold: Option<u64>,
        timeout_ms: i32,
        signal_after_ms: Option<u32>,
    },
    /// Starts a thread that calls `fi_cq_read` with a count of 0, until the rank's next `Bind` or `Close`.
    ProgressThread {
        cq: Id,
    },
    /// `fi_cq_signal`.
    Signal {
        cq: Id,
    },
    /// One `fi_cq_readerr`, whether or not an error is waiting. Replies `Polled`.
    ReadErr {
        queue: Read,
    },
    /// Gets the descriptor of a queue or counter by `FI_GETWAIT`, calls `fi_trywait`, and if that gives 0, waits in
    /// `poll(2)` for `POLLIN`. `rc` is that of the first of those calls to fail. Replies `Waited`.
    WaitFd {
        fabric: Id,
        object: Id,
        timeout_ms: i32,
    },
    /// `fi_cntr_add`, `fi_cntr_adderr`, `fi_cntr_set` or `fi_cntr_seterr`.
    CounterChange {
        counter: Id,
        set: bool,
        errors: bool,
        value: u64,
    },
    /// `fi_cntr_wait`. If `adderr_after_ms` is set, a second thread calls `fi_cntr_adderr(1)` once, after that long.
    /// Replies `Waited`.
    CounterWait {
        counter: Id,
        threshold: u64,
        timeout_ms: i32,
        adderr_after_ms: Option<u32>,
    },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RegisterForm {
    /// `fi_mr_reg`, of the first span.
    #[default]
    Reg,
    Regv,
    Regattr,
}

/// How to read a completion queue. After `-FI_EAVAIL` the rank calls `fi_cq_readerr` once, and then `fi_cq_strerror`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Read {
    pub cq: Id,
    /// The most entries that one call may return.
    pub count: u32,
    /// Use `fi_cq_readfrom`.
    pub from: bool,
    /// The size of the `err_data` buffer. At 0 there is none, and the provider lends its own.
    pub err_data_size: u32,
}

/// What `fi_cntr_read` and `fi_cntr_readerr` give.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    pub counter: Id,
    pub value: u64,
    pub errors: u64,
}
