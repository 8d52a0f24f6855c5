//! The C structures of libibverbs and libefa.
//!
//! libefa's are written out because they grow at the end: a caller may have been built against
//! newer headers than this crate, and says with `inlen` how much of each it knows.

#![allow(non_camel_case_types)]

#[allow(warnings, unsafe_op_in_unsafe_fn, clippy::all, clippy::undocumented_unsafe_blocks)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/verbs.rs"));
}
pub use generated::*;

pub const EFADV_CAPS_RDMA_READ: u32 = 1 << 0;
pub const EFADV_CAPS_RNR_RETRY: u32 = 1 << 1;
pub const EFADV_CAPS_CQ_WITH_SGID: u32 = 1 << 2;
pub const EFADV_CAPS_RDMA_WRITE: u32 = 1 << 3;
pub const EFADV_CAPS_UNSOLICITED_WRITE_RECV: u32 = 1 << 4;
pub const EFADV_CAPS_COMP_CNTR: u32 = 1 << 6;
pub const EFADV_QP_UNSOLICITED_WRITE_RECV: u16 = 1 << 0;
pub const EFADV_QP_INLINE_WRITE: u16 = 1 << 1;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct efadv_device_attr {
    pub comp_mask: u64,
    pub max_sq_wr: u32,
    pub max_rq_wr: u32,
    pub max_sq_sge: u16,
    pub max_rq_sge: u16,
    pub inline_buf_size: u16,
    pub inline_buf_size_ex: u16,
    pub device_caps: u32,
    pub max_rdma_size: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct efadv_ah_attr {
    pub comp_mask: u64,
    pub ahn: u16,
    pub reserved: [u8; 6],
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct efadv_mr_attr {
    pub comp_mask: u64,
    pub ic_id_validity: u16,
    pub ic_ids: [u16; 3],
}

/// The part that every version has; `flags` was reserved, and zero, in the first.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct efadv_qp_init_attr {
    pub comp_mask: u64,
    pub driver_qp_type: u32,
    pub flags: u16,
    pub sl: u8,
    pub reserved: u8,
}

#[repr(C)]
pub struct efadv_cq {
    pub comp_mask: u64,
    pub wc_read_sgid: unsafe extern "C" fn(*mut efadv_cq, *mut ibv_gid) -> i32,
    pub wc_is_unsolicited: unsafe extern "C" fn(*mut efadv_cq) -> bool,
}

#[repr(C)]
pub struct efadv_qp {
    pub comp_mask: u64,
    pub wr_set_processing_hints: extern "C" fn(*mut efadv_qp, u32),
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct efadv_wq_attr {
    pub comp_mask: u64,
    pub buffer: *mut u8,
    pub entry_size: u32,
    pub num_entries: u32,
    pub doorbell: *mut u32,
    pub max_batch: u32,
    pub caps: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct efadv_cq_attr {
    pub comp_mask: u64,
    pub buffer: *mut u8,
    pub entry_size: u32,
    pub num_entries: u32,
    pub doorbell: *mut u32,
}

#[repr(C)]
pub struct efadv_sq_depth_attr {
    pub comp_mask: u64,
    pub flags: u32,
    pub max_send_sge: u32,
    pub max_rdma_sge: u32,
    pub max_inline_data: u32,
}

/// The start of it.
#[repr(C)]
#[derive(Default)]
pub struct efadv_comp_cntr_init_attr {
    pub comp_mask: u64,
    pub flags: u32,
}

// These four are libibverbs', and newer than the headers that this may be built against.

#[repr(C)]
pub struct ibv_comp_cntr {
    pub context: *mut ibv_context,
    pub handle: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct ibv_comp_cntr_caps {
    pub max_value: u64,
    pub max_counters: u32,
    pub supported_qp_attach_ops: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct ibv_comp_cntr_init_attr {
    pub comp_mask: u32,
    pub kind: u32,
    pub flags: u32,
}

#[repr(C)]
pub struct ibv_qp_attach_comp_cntr_attr {
    pub comp_mask: u32,
    pub op_mask: u32,
}
