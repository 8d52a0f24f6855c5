//! Listing, opening and querying devices.

use super::{code, cq, post, qp, set_errno, write_sized};
use crate::model::{self, Model};
use crate::runtime;
use crate::status::{Errno, INVALID, complain};
use crate::sys::{self, ibv_context, ibv_device};
use std::ffi::{c_char, c_int};
use std::mem::offset_of;
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::OnceLock;

const AMAZON: u32 = 0x1d0f;
const DEFAULT_PKEY: u16 = 0xffff;
const GID_TYPE_SYSFS_IB: u32 = 0;

#[repr(C)]
struct Device {
    verbs: ibv_device,
    model: Model,
}

#[repr(C)]
struct Context {
    verbs: sys::verbs_context,
    model: Model,
}

unsafe fn context_of(context: *mut ibv_context) -> *mut Context {
    // SAFETY: the caller's pointer is to that field of a `Context`.
    unsafe { context.byte_sub(offset_of!(sys::verbs_context, context)).cast() }
}

pub(super) unsafe fn model_of<'a>(context: *mut ibv_context) -> &'a Model {
    // SAFETY: the context is open, and its model never changes.
    unsafe { &(*context_of(context)).model }
}

fn c_text<const N: usize>(text: &[u8]) -> [c_char; N] {
    std::array::from_fn(|i| text.get(i).filter(|_| i < N - 1).map_or(0, |byte| *byte as c_char))
}

fn describe(model: Model) -> Device {
    let mut path = model.dir.as_os_str().as_bytes().to_vec();
    // The provider reads the tree through this field, which a long path would overflow.
    if path.len() >= sys::IBV_SYSFS_PATH_MAX as usize
        && let Ok(dir) = std::fs::File::open(&model.dir)
    {
        path = format!("/proc/self/fd/{}", dir.into_raw_fd()).into_bytes();
    }
    let verbs = ibv_device {
        node_type: sys::IBV_NODE_UNSPECIFIED,
        transport_type: sys::IBV_TRANSPORT_UNSPECIFIED,
        name: c_text(model.name.as_bytes()),
        ibdev_path: c_text(&path),
        ..Default::default()
    };
    Device { verbs, model }
}

fn devices() -> &'static Result<Vec<Device>, Errno> {
    static DEVICES: OnceLock<Result<Vec<Device>, Errno>> = OnceLock::new();
    DEVICES.get_or_init(|| {
        let Some(root) = std::env::var_os("FABCHECK_DEVICE_SYSFS").filter(|root| !root.is_empty()) else {
            return Ok(Vec::new());
        };
        let models = model::discover(root.as_ref()).map_err(complain).or(Err(INVALID))?;
        Ok(models.into_iter().map(describe).collect())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_get_device_list(count: *mut c_int) -> *mut *mut ibv_device {
    let found = devices().as_deref().inspect_err(|errno| set_errno(**errno));
    // SAFETY: `count` is null or valid, and the list has room for each device and a final null.
    unsafe {
        if let Some(count) = count.as_mut() {
            *count = found.map_or(0, <[_]>::len) as c_int;
        }
        let Ok(devices) = found else {
            return ptr::null_mut();
        };
        let list: *mut *mut ibv_device = libc::calloc(devices.len() + 1, size_of::<usize>()).cast();
        for (index, device) in devices.iter().enumerate().filter(|_| !list.is_null()) {
            *list.add(index) = ptr::from_ref(device).cast_mut().cast();
        }
        list
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_free_device_list(list: *mut *mut ibv_device) {
    // SAFETY: the list came from `calloc`; the devices themselves last as long as the process.
    unsafe { libc::free(list.cast()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_get_device_name(device: *mut ibv_device) -> *const c_char {
    // SAFETY: the device came from the list.
    unsafe { (*device).name.as_ptr() }
}

fn guid(model: &Model) -> u64 {
    (u128::from_be_bytes(model.gid) as u64).to_be()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_get_device_guid(device: *mut ibv_device) -> u64 {
    // SAFETY: the device came from the list.
    guid(unsafe { &(*device.cast::<Device>()).model })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_open_device(device: *mut ibv_device) -> *mut ibv_context {
    // SAFETY: the device came from the list.
    let model = unsafe { (*device.cast::<Device>()).model.clone() };
    let Ok(model) = runtime::open(model).map_err(set_errno) else {
        return ptr::null_mut();
    };
    let context = ibv_context {
        device,
        ops: sys::ibv_context_ops {
            poll_cq: Some(cq::poll_cq),
            req_notify_cq: Some(cq::req_notify_cq),
            post_send: Some(post::post_send),
            post_recv: Some(post::post_recv),
            ..Default::default()
        },
        cmd_fd: -1,
        async_fd: -1,
        // The provider takes a single vector to mean that there are no completion interrupts.
        num_comp_vectors: 16,
        // `__VERBS_ABI_IS_EXTENDED`: the inline verbs may look for a `verbs_context` around this.
        abi_compat: usize::MAX as *mut _,
        ..Default::default()
    };
    let verbs = sys::verbs_context {
        create_cq_ex: Some(cq::create_cq_ex),
        create_qp_ex: Some(qp::create_qp_ex),
        sz: size_of::<sys::verbs_context>(),
        context,
        ..Default::default()
    };
    let context = Box::into_raw(Box::new(Context { verbs, model }));
    // SAFETY: it was allocated on the line above.
    unsafe { &raw mut (*context).verbs.context }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_close_device(context: *mut ibv_context) -> c_int {
    runtime::close();
    // SAFETY: the context came from `ibv_open_device`, and the caller is done with it.
    drop(unsafe { Box::from_raw(context_of(context)) });
    0
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_query_device(context: *mut ibv_context, attr: *mut sys::ibv_device_attr) -> c_int {
    // SAFETY: the context is open and `attr` is valid.
    unsafe {
        let model = model_of(context);
        attr.write(sys::ibv_device_attr {
            fw_ver: c_text(b"0.0.0.0"),
            node_guid: guid(model),
            max_mr_size: 96 << 30,
            page_size_cap: 0xffff_f000,
            vendor_id: AMAZON,
            vendor_part_id: model.pci_device,
            max_qp: model::MAX_QPS as c_int,
            max_qp_wr: model::MAX_SEND_WRS as c_int,
            max_sge: model::MAX_SEND_SGES as c_int,
            max_sge_rd: 1,
            max_cq: 2 * model::MAX_QPS as c_int,
            max_cqe: model::MAX_CQES as c_int,
            max_mr: model::MAX_MRS as c_int,
            max_pd: model::MAX_QPS as c_int,
            max_ah: u16::MAX.into(),
            max_pkeys: 1,
            phys_port_cnt: 1,
            ..Default::default()
        });
    }
    0
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn efadv_query_device(
    context: *mut ibv_context,
    attr: *mut sys::efadv_device_attr,
    inlen: u32,
) -> c_int {
    // SAFETY: the context is open.
    let model = unsafe { model_of(context) };
    let mut device_caps = sys::EFADV_CAPS_RNR_RETRY | sys::EFADV_CAPS_CQ_WITH_SGID;
    if model.rdma_read {
        device_caps |= sys::EFADV_CAPS_RDMA_READ;
    }
    if model.rdma_write {
        device_caps |= sys::EFADV_CAPS_RDMA_WRITE | sys::EFADV_CAPS_UNSOLICITED_WRITE_RECV;
    }
    if model.is_recent() {
        device_caps |= sys::EFADV_CAPS_COMP_CNTR;
    }
    let value = sys::efadv_device_attr {
        comp_mask: 0,
        max_sq_wr: model::MAX_SEND_WRS,
        max_rq_wr: model::MAX_RECV_WRS,
        max_sq_sge: model::MAX_SEND_SGES as u16,
        max_rq_sge: model::MAX_RECV_SGES as u16,
        inline_buf_size: model::MAX_INLINE_BYTES as u16,
        inline_buf_size_ex: model.max_inline_bytes() as u16,
        device_caps,
        max_rdma_size: if model.rdma_read || model.rdma_write { model::MAX_RDMA_BYTES } else { 0 },
    };
    // SAFETY: `attr` has `inlen` bytes.
    unsafe { write_sized(attr, inlen, offset_of!(sys::efadv_device_attr, device_caps), value) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_query_port(context: *mut ibv_context, port: u8, attr: *mut sys::ibv_port_attr) -> c_int {
    if port != 1 {
        return code(Err(INVALID));
    }
    // SAFETY: the context is open.
    let down = unsafe { model_of(context).port_down };
    let value = sys::ibv_port_attr {
        state: if down { sys::IBV_PORT_DOWN } else { sys::IBV_PORT_ACTIVE },
        max_mtu: sys::IBV_MTU_4096,
        active_mtu: sys::IBV_MTU_4096,
        gid_tbl_len: 1,
        max_msg_sz: model::MTU_BYTES,
        pkey_tbl_len: 1,
        lmc: 1,
        max_vl_num: 1,
        // 4X EDR and LinkUp, as in the sysfs tree.
        active_width: 2,
        active_speed: 32,
        phys_state: 5,
        ..Default::default()
    };
    // SAFETY: this symbol's callers have the oldest form of the structure, which ends here.
    unsafe { write_sized(attr, offset_of!(sys::ibv_port_attr, port_cap_flags2) as u32, 0, value) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_query_gid(
    context: *mut ibv_context,
    port: u8,
    index: c_int,
    gid: *mut sys::ibv_gid,
) -> c_int {
    if (port, index) != (1, 0) {
        set_errno(INVALID);
        return -1;
    }
    // SAFETY: the context is open and `gid` is valid.
    unsafe { gid.cast::<model::Gid>().write(model_of(context).gid) };
    0
}

/// Private to rdma-core, whose `ibv_devinfo -v` prints no GID without it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_query_gid_type(_: *mut ibv_context, port: u8, index: u32, gid_type: *mut u32) -> c_int {
    if (port, index) != (1, 0) {
        set_errno(INVALID);
        return -1;
    }
    // SAFETY: `gid_type` is valid.
    unsafe { gid_type.write(GID_TYPE_SYSFS_IB) };
    0
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_query_pkey(_: *mut ibv_context, port: u8, index: c_int, pkey: *mut u16) -> c_int {
    if (port, index) != (1, 0) {
        set_errno(INVALID);
        return -1;
    }
    // SAFETY: `pkey` is valid.
    unsafe { pkey.write(DEFAULT_PKEY) };
    0
}

#[unsafe(no_mangle)]
pub extern "C" fn ibv_get_pkey_index(_: *mut ibv_context, port: u8, pkey: u16) -> c_int {
    if (port, pkey) == (1, DEFAULT_PKEY) { 0 } else { -1 }
}

#[unsafe(no_mangle)]
pub extern "C" fn ibv_fork_init() -> c_int {
    0
}

/// The device reaches memory by its address, so `fork` is as safe as on a kernel that copies pinned pages.
#[unsafe(no_mangle)]
pub extern "C" fn ibv_is_fork_initialized() -> sys::ibv_fork_status {
    sys::IBV_FORK_UNNEEDED
}
