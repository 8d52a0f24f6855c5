//! libfabric's constants on Linux, without their `FI_`. Its ABI fixes them, so they hold for every release.

/// Names with their values.
pub type Table = &'static [(&'static str, u64)];

macro_rules! constants {
    ($table:ident: $($name:ident = $value:expr),* $(,)?) => {
        $(pub const $name: u64 = $value;)*
        pub const $table: Table = &[$((stringify!($name), $name)),*];
    };
}

constants! { FLAGS:
    MSG = 1 << 1, RMA = 1 << 2, TAGGED = 1 << 3, ATOMIC = 1 << 4, MULTICAST = 1 << 5, COLLECTIVE = 1 << 6,
    READ = 1 << 8, WRITE = 1 << 9, RECV = 1 << 10, SEND = 1 << 11, REMOTE_READ = 1 << 12, REMOTE_WRITE = 1 << 13,
    MULTI_RECV = 1 << 16, REMOTE_CQ_DATA = 1 << 17, MORE = 1 << 18, PEEK = 1 << 19, TRIGGER = 1 << 20, FENCE = 1 << 21,
    COMPLETION = 1 << 24, INJECT = 1 << 25, INJECT_COMPLETE = 1 << 26, TRANSMIT_COMPLETE = 1 << 27,
    DELIVERY_COMPLETE = 1 << 28, COMMIT_COMPLETE = 1 << 30, MATCH_COMPLETE = 1 << 31,
}
constants! { CAPS:
    AV_USER_ID = 1 << 41, TAGGED_DIRECTED_RECV = 1 << 45, TAGGED_MULTI_RECV = 1 << 46, HMEM = 1 << 47,
    RMA_PMEM = 1 << 49, SOURCE_ERR = 1 << 50, LOCAL_COMM = 1 << 51, REMOTE_COMM = 1 << 52, SHARED_AV = 1 << 53,
    RMA_EVENT = 1 << 56, SOURCE = 1 << 57, NAMED_RX_CTX = 1 << 58, DIRECTED_RECV = 1 << 59,
}
constants! { MODES:
    CONTEXT2 = 1 << 52, RX_CQ_DATA = 1 << 56, ASYNC_IOV = 1 << 57, MSG_PREFIX = 1 << 58, CONTEXT = 1 << 59,
}
constants! { MR_MODES:
    MR_BASIC = 1, MR_SCALABLE = 1 << 1, MR_LOCAL = 1 << 2, MR_RAW = 1 << 3, MR_VIRT_ADDR = 1 << 4,
    MR_ALLOCATED = 1 << 5, MR_PROV_KEY = 1 << 6, MR_ENDPOINT = 1 << 9, MR_HMEM = 1 << 10,
}
constants! { ORDERS:
    ORDER_RAR = 1, ORDER_RAW = 1 << 1, ORDER_RAS = 1 << 2, ORDER_WAR = 1 << 3, ORDER_WAW = 1 << 4, ORDER_WAS = 1 << 5,
    ORDER_SAR = 1 << 6, ORDER_SAW = 1 << 7, ORDER_SAS = 1 << 8,
    ORDER_RMA_RAR = 1 << 32, ORDER_RMA_RAW = 1 << 33, ORDER_RMA_WAR = 1 << 34, ORDER_RMA_WAW = 1 << 35,
    ORDER_ATOMIC_RAR = 1 << 36, ORDER_ATOMIC_RAW = 1 << 37, ORDER_ATOMIC_WAR = 1 << 38, ORDER_ATOMIC_WAW = 1 << 39,
}
constants! { DATATYPES:
    INT8 = 0, UINT8 = 1, INT16 = 2, UINT16 = 3, INT32 = 4, UINT32 = 5, INT64 = 6, UINT64 = 7, FLOAT = 8, DOUBLE = 9,
    FLOAT_COMPLEX = 10, DOUBLE_COMPLEX = 11, LONG_DOUBLE = 12, LONG_DOUBLE_COMPLEX = 13, INT128 = 14, UINT128 = 15,
}
constants! { OPS:
    MIN = 0, MAX = 1, SUM = 2, PROD = 3, LOR = 4, LAND = 5, BOR = 6, BAND = 7, LXOR = 8, BXOR = 9, ATOMIC_READ = 10,
    ATOMIC_WRITE = 11, CSWAP = 12, CSWAP_NE = 13, CSWAP_LE = 14, CSWAP_LT = 15, CSWAP_GE = 16, CSWAP_GT = 17,
    MSWAP = 18,
}
constants! { ERRORS:
    EPERM = 1, ENOENT = 2, EINTR = 4, EIO = 5, EAGAIN = 11, ENOMEM = 12, EACCES = 13, EFAULT = 14, EBUSY = 16,
    ENODEV = 19, EINVAL = 22, ENOSPC = 28, ENOSYS = 38, ENOMSG = 42, ENODATA = 61, EPROTO = 71, EOVERFLOW = 75,
    EMSGSIZE = 90, ENOPROTOOPT = 92, EOPNOTSUPP = 95, EADDRINUSE = 98, EADDRNOTAVAIL = 99, ECONNABORTED = 103,
    ECONNRESET = 104, ENOBUFS = 105, ENOTCONN = 107, ESHUTDOWN = 108, ETIMEDOUT = 110, ECONNREFUSED = 111,
    EHOSTUNREACH = 113, EALREADY = 114, EREMOTEIO = 121, ECANCELED = 125, EKEYREJECTED = 129, EOTHER = 256,
    ETOOSMALL = 257, EOPBADSTATE = 258, EAVAIL = 259, EBADFLAGS = 260, ENOEQ = 261, EDOMAIN = 262, ENOCQ = 263,
    ECRC = 264, ETRUNC = 265, ENOKEY = 266, ENOAV = 267, EOVERRUN = 268, ENORX = 269, ENOMR = 270,
}
constants! { OTHERS:
    TRANSMIT = SEND, CLAIM = 1 << 59, DISCARD = 1 << 58, SELECTIVE_COMPLETION = 1 << 59, SYNC_ERR = 1 << 58,
    FETCH_ATOMIC = 1 << 58, COMPARE_ATOMIC = 1 << 59, PROV_ATTR_ONLY = 1 << 54, ADDR_NOTAVAIL = u64::MAX,
    EP_UNSPEC = 0, EP_MSG = 1, EP_DGRAM = 2, EP_RDM = 3, AV_UNSPEC = 0, AV_MAP = 1, AV_TABLE = 2,
    PROGRESS_AUTO = 1, PROGRESS_MANUAL = 2, RM_DISABLED = 1, RM_ENABLED = 2,
    THREAD_SAFE = 1, THREAD_FID = 2, THREAD_DOMAIN = 3, THREAD_COMPLETION = 4, THREAD_ENDPOINT = 5,
    FORMAT_UNSPEC = 0, SOCKADDR = 1, SOCKADDR_IN = 2, SOCKADDR_IN6 = 3, ADDR_STR = 9, ADDR_EFA = 12, PROTO_SHM = 16,
    CQ_FORMAT_UNSPEC = 0, CQ_FORMAT_CONTEXT = 1, CQ_FORMAT_MSG = 2, CQ_FORMAT_DATA = 3, CQ_FORMAT_TAGGED = 4,
    WAIT_NONE = 0, WAIT_UNSPEC = 1, WAIT_FD = 3, WAIT_YIELD = 5, CQ_COND_THRESHOLD = 1,
    GETOPSFLAG = 2, SETOPSFLAG = 3, TC_BEST_EFFORT = 0x200, TC_LOW_LATENCY = 0x201,
    HMEM_P2P_ENABLED = 0, HMEM_P2P_REQUIRED = 1, HMEM_P2P_PREFERRED = 2, HMEM_P2P_DISABLED = 3,
}

/// An option of `fi_getopt` and `fi_setopt`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EndpointOption {
    pub name: &'static str,
    pub number: i32,
    /// The bytes of its C type.
    pub size: u64,
}

const EFA_OPTIONS: i32 = -(0xefa << 16);
const OPTIONS: &[(&str, i32, u64)] = &[
    ("OPT_MIN_MULTI_RECV", 0, 8),
    ("OPT_CM_DATA_SIZE", 1, 8),
    ("OPT_BUFFERED_MIN", 2, 8),
    ("OPT_BUFFERED_LIMIT", 3, 8),
    ("OPT_FI_HMEM_P2P", 8, 4),
    ("OPT_CUDA_API_PERMITTED", 10, 1),
    ("OPT_SHARED_MEMORY_PERMITTED", 11, 1),
    ("OPT_MAX_MSG_SIZE", 12, 8),
    ("OPT_MAX_TAGGED_SIZE", 13, 8),
    ("OPT_MAX_RMA_SIZE", 14, 8),
    ("OPT_MAX_ATOMIC_SIZE", 15, 8),
    ("OPT_INJECT_MSG_SIZE", 16, 8),
    ("OPT_INJECT_TAGGED_SIZE", 17, 8),
    ("OPT_INJECT_RMA_SIZE", 18, 8),
    ("OPT_INJECT_ATOMIC_SIZE", 19, 8),
    ("OPT_EFA_RNR_RETRY", EFA_OPTIONS, 8),
    ("OPT_EFA_EMULATED_READ", EFA_OPTIONS + 1, 1),
    ("OPT_EFA_EMULATED_WRITE", EFA_OPTIONS + 2, 1),
    ("OPT_EFA_EMULATED_ATOMICS", EFA_OPTIONS + 3, 1),
    ("OPT_EFA_USE_DEVICE_RDMA", EFA_OPTIONS + 4, 1),
    ("OPT_EFA_SENDRECV_IN_ORDER_ALIGNED_128_BYTES", EFA_OPTIONS + 5, 1),
    ("OPT_EFA_WRITE_IN_ORDER_ALIGNED_128_BYTES", EFA_OPTIONS + 6, 1),
    ("OPT_EFA_HOMOGENEOUS_PEERS", EFA_OPTIONS + 7, 1),
    ("OPT_EFA_USE_UNSOLICITED_WRITE_RECV", EFA_OPTIONS + 8, 1),
];

pub fn options() -> impl Iterator<Item = EndpointOption> {
    OPTIONS.iter().map(|&(name, number, size)| EndpointOption { name, number, size })
}

/// The option called `name`, with or without its `FI_`.
pub fn option(name: &str) -> Option<EndpointOption> {
    options().find(|option| option.name == bare(name))
}

/// The numbers of a `fi_info` that a scenario can hint and read.
#[rustfmt::skip]
pub const INFO_NUMBERS: &[&str] = &[
    "caps", "mode", "addr_format",
    "tx_attr.caps", "tx_attr.mode", "tx_attr.op_flags", "tx_attr.msg_order", "tx_attr.comp_order",
    "tx_attr.inject_size", "tx_attr.size", "tx_attr.iov_limit", "tx_attr.rma_iov_limit", "tx_attr.tclass",
    "rx_attr.caps", "rx_attr.mode", "rx_attr.op_flags", "rx_attr.msg_order", "rx_attr.comp_order", "rx_attr.size",
    "rx_attr.iov_limit",
    "ep_attr.type", "ep_attr.protocol", "ep_attr.protocol_version", "ep_attr.max_msg_size", "ep_attr.msg_prefix_size",
    "ep_attr.max_order_raw_size", "ep_attr.max_order_war_size", "ep_attr.max_order_waw_size", "ep_attr.mem_tag_format",
    "ep_attr.tx_ctx_cnt", "ep_attr.rx_ctx_cnt",
    "domain_attr.threading", "domain_attr.control_progress", "domain_attr.data_progress", "domain_attr.resource_mgmt",
    "domain_attr.av_type", "domain_attr.mr_mode", "domain_attr.mr_key_size", "domain_attr.cq_data_size",
    "domain_attr.cq_cnt", "domain_attr.ep_cnt", "domain_attr.tx_ctx_cnt", "domain_attr.rx_ctx_cnt",
    "domain_attr.max_ep_tx_ctx", "domain_attr.max_ep_rx_ctx", "domain_attr.max_ep_stx_ctx",
    "domain_attr.max_ep_srx_ctx", "domain_attr.cntr_cnt", "domain_attr.mr_iov_limit", "domain_attr.caps",
    "domain_attr.mode", "domain_attr.max_err_data", "domain_attr.mr_cnt", "domain_attr.tclass",
    "fabric_attr.api_version",
];

pub fn bare(name: &str) -> &str {
    name.strip_prefix("FI_").unwrap_or(name)
}

pub fn constants() -> impl Iterator<Item = &'static (&'static str, u64)> {
    [FLAGS, CAPS, MODES, MR_MODES, ORDERS, DATATYPES, OPS, ERRORS, OTHERS].into_iter().flatten()
}

/// Such as `FI_MSG|FI_SEND`. Bits that no table names are left as a number.
pub fn bits(mut value: u64, tables: &[Table]) -> String {
    let mut names = Vec::new();
    for (name, bit) in tables.iter().copied().flatten() {
        if value & bit != 0 {
            names.push(format!("FI_{name}"));
            value &= !bit;
        }
    }
    if value != 0 || names.is_empty() {
        names.push(format!("{value:#x}"));
    }
    names.join("|")
}

/// What a call returned, such as `-FI_EBUSY`.
pub fn returned(rc: i64) -> String {
    if rc < 0 { format!("-{}", error(rc.unsigned_abs())) } else { rc.to_string() }
}

pub fn error(code: u64) -> String {
    ERRORS.iter().find(|(_, value)| *value == code).map_or_else(|| code.to_string(), |(name, _)| format!("FI_{name}"))
}

/// Whether a call's `rc` is one of the errors `codes`.
pub fn is(rc: i64, codes: &[u64]) -> bool {
    rc < 0 && codes.contains(&rc.unsigned_abs())
}
