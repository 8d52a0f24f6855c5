//! Creating, modifying and destroying queue pairs: SRD, and UD for the datagram endpoint.

use super::admin::{self, command, destroy};
use super::device::model_of;
use super::post::{self, Batch};
use super::{Turn, code, write_sized};
use crate::model::{self, Address, Model};
use crate::nic::{QpConfig, Ring};
use crate::runtime;
use crate::status::{Errno, INVALID, UNSUPPORTED};
use crate::sys::{self, ibv_context, ibv_pd, ibv_qp, ibv_qp_ex, ibv_qp_init_attr, ibv_qp_init_attr_ex};
use std::ffi::{c_int, c_void};
use std::mem::offset_of;

const SRD: u32 = 0;
/// The most work requests that one ring of the doorbell may stand for.
const MAX_BATCH: u32 = 16;

#[repr(C)]
pub(super) struct Qp {
    pub verbs: ibv_qp_ex,
    efa: sys::efadv_qp,
    pub address: Address,
    pub rules: Rules,
    /// The work requests since `wr_start`; `turn` guards them.
    pub batch: Batch,
    pub turn: Turn,
}

/// What may be posted to a queue pair.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub cap: sys::ibv_qp_cap,
    pub send_ops: u64,
    pub signals_all: bool,
    pub inline_write: bool,
}

fn offered_ops(model: &Model, datagram: bool) -> u64 {
    let mut ops = sys::IBV_QP_EX_WITH_SEND | sys::IBV_QP_EX_WITH_SEND_WITH_IMM;
    if model.rdma_read && !datagram {
        ops |= sys::IBV_QP_EX_WITH_RDMA_READ;
    }
    if model.rdma_write && !datagram {
        ops |= sys::IBV_QP_EX_WITH_RDMA_WRITE | sys::IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
    }
    ops.into()
}

/// A send queue has a fixed number of bytes, and so half as many wide descriptors.
fn max_send_wrs(wide: bool) -> u32 {
    model::MAX_SEND_WRS >> u32::from(wide)
}

/// The queues as they are made: like libefa, this rounds their depths up to powers of two.
fn granted(mut cap: sys::ibv_qp_cap, model: &Model, wide: bool) -> Result<sys::ibv_qp_cap, Errno> {
    let fits = cap.max_send_wr <= max_send_wrs(wide)
        && cap.max_recv_wr <= model::MAX_RECV_WRS
        && cap.max_send_sge <= model::MAX_SEND_SGES
        && cap.max_recv_sge <= model::MAX_RECV_SGES
        && cap.max_inline_data <= model.max_inline_bytes();
    if !fits {
        return Err(INVALID);
    }
    cap.max_send_wr = cap.max_send_wr.next_power_of_two();
    cap.max_recv_wr = cap.max_recv_wr.next_power_of_two();
    Ok(cap)
}

extern "C" fn ignore_hints(_: *mut sys::efadv_qp, _hints: u32) {}

/// `efa_flags` is `Some` for SRD, which only libefa's own verbs may ask for.
unsafe fn build(
    pd: *mut ibv_pd,
    attr: &mut ibv_qp_init_attr,
    send_ops: Option<u64>,
    efa_flags: Option<u16>,
) -> Result<Box<Qp>, Errno> {
    // SAFETY: the domain is live, and each completion queue is null or live.
    let (context, domain, send_cq, recv_cq) = unsafe {
        ((*pd).context, (*pd).handle, attr.send_cq.as_ref().ok_or(INVALID)?, attr.recv_cq.as_ref().ok_or(INVALID)?)
    };
    // SAFETY: a live domain's context is open.
    let model = unsafe { model_of(context) };
    let datagram = efa_flags.is_none();
    let qp_type = if datagram { sys::IBV_QPT_UD } else { sys::IBV_QPT_DRIVER };
    let (flags, write_flags) =
        (efa_flags.unwrap_or(0), sys::EFADV_QP_UNSOLICITED_WRITE_RECV | sys::EFADV_QP_INLINE_WRITE);
    let offered_flags = if model.rdma_write { write_flags } else { 0 };
    let send_ops = send_ops.unwrap_or(offered_ops(model, true));
    if attr.qp_type != qp_type || send_ops & !offered_ops(model, datagram) != 0 || flags & !offered_flags != 0 {
        return Err(UNSUPPORTED);
    }
    let wide = attr.cap.max_inline_data > model::MAX_INLINE_BYTES || flags & sys::EFADV_QP_INLINE_WRITE != 0;
    attr.cap = granted(attr.cap, model, wide)?;
    let config = QpConfig {
        pd: domain,
        send_cq: send_cq.handle,
        recv_cq: recv_cq.handle,
        cap: attr.cap,
        datagram,
        wide,
        unsolicited_write_recv: flags & sys::EFADV_QP_UNSOLICITED_WRITE_RECV != 0,
    };
    let address = runtime::create_qp(model, config)?;
    let base = ibv_qp {
        context,
        qp_context: attr.qp_context,
        pd,
        send_cq: attr.send_cq,
        recv_cq: attr.recv_cq,
        qp_num: address.qpn,
        state: sys::IBV_QPS_RESET,
        qp_type,
        ..Default::default()
    };
    Ok(Box::new(Qp {
        verbs: post::extend(base),
        efa: sys::efadv_qp { comp_mask: 0, wr_set_processing_hints: ignore_hints },
        address,
        rules: Rules {
            cap: attr.cap,
            send_ops,
            signals_all: attr.sq_sig_all != 0,
            inline_write: flags & sys::EFADV_QP_INLINE_WRITE != 0,
        },
        batch: Batch::default(),
        turn: Turn::default(),
    }))
}

unsafe fn build_extended(attr: *mut ibv_qp_init_attr_ex, efa_flags: Option<u16>) -> Result<Box<Qp>, Errno> {
    // SAFETY: `attr` is valid, has the fields that its mask names, and starts as the plain form.
    unsafe {
        let send_ops = match (*attr).comp_mask ^ sys::IBV_QP_INIT_ATTR_PD {
            0 => None,
            sys::IBV_QP_INIT_ATTR_SEND_OPS_FLAGS => Some((*attr).send_ops_flags),
            _ => return Err(UNSUPPORTED),
        };
        build((*attr).pd, &mut *attr.cast(), send_ops, efa_flags)
    }
}

unsafe fn create(context: *mut ibv_context, make: impl FnOnce() -> Result<Box<Qp>, Errno>) -> *mut ibv_qp {
    // SAFETY: the context is open.
    unsafe { admin::create(context, |counts| Some(&counts.create_qp_err), make) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_create_qp(pd: *mut ibv_pd, attr: *mut ibv_qp_init_attr) -> *mut ibv_qp {
    // SAFETY: the domain is live and `attr` is valid.
    unsafe { create((*pd).context, || build(pd, &mut *attr, None, None)) }
}

pub(super) unsafe extern "C" fn create_qp_ex(context: *mut ibv_context, attr: *mut ibv_qp_init_attr_ex) -> *mut ibv_qp {
    // SAFETY: the context is open and `attr` is valid.
    unsafe { create(context, || build_extended(attr, None)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn efadv_create_driver_qp(
    pd: *mut ibv_pd,
    attr: *mut ibv_qp_init_attr,
    driver_qp_type: u32,
) -> *mut ibv_qp {
    // SAFETY: the domain is live and `attr` is valid.
    unsafe {
        create((*pd).context, || match driver_qp_type {
            SRD => build(pd, &mut *attr, None, Some(0)),
            _ => Err(UNSUPPORTED),
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn efadv_create_qp_ex(
    context: *mut ibv_context,
    attr: *mut ibv_qp_init_attr_ex,
    efa_attr: *mut sys::efadv_qp_init_attr,
    inlen: u32,
) -> *mut ibv_qp {
    // SAFETY: the context is open, `attr` is valid, and `efa_attr` has `inlen` bytes.
    unsafe {
        create(context, || {
            if (inlen as usize) < size_of::<sys::efadv_qp_init_attr>() {
                return Err(INVALID);
            }
            match (*efa_attr).driver_qp_type {
                SRD => build_extended(attr, Some((*efa_attr).flags)),
                _ => Err(UNSUPPORTED),
            }
        })
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn ibv_qp_to_qp_ex(qp: *mut ibv_qp) -> *mut ibv_qp_ex {
    qp.cast()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn efadv_qp_from_ibv_qp_ex(qp: *mut ibv_qp_ex) -> *mut sys::efadv_qp {
    // SAFETY: the queue pair is live.
    unsafe { &raw mut (*qp.cast::<Qp>()).efa }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn efadv_query_qp_wqs(
    qp: *mut ibv_qp,
    send: *mut sys::efadv_wq_attr,
    receive: *mut sys::efadv_wq_attr,
    inlen: u32,
) -> c_int {
    let describe = |ring: &Ring, max_batch| sys::efadv_wq_attr {
        comp_mask: 0,
        buffer: ring.buffer(),
        entry_size: ring.entry_bytes as u32,
        num_entries: ring.entries,
        doorbell: ring.doorbell(),
        max_batch,
        caps: 0,
    };
    // SAFETY: the queue pair is live, and both results have `inlen` bytes.
    unsafe {
        let found = runtime::with(|nic| {
            let rings = nic.qp((*qp.cast::<Qp>()).address)?.rings();
            Ok([(send, describe(&rings.send, MAX_BATCH)), (receive, describe(&rings.receive, rings.receive.entries))])
        });
        let write = |(out, value)| write_sized(out, inlen, offset_of!(sys::efadv_wq_attr, caps), value);
        found.map_or_else(|errno| code(Err(errno)), |both| both.map(write)[0])
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn efadv_get_max_sq_depth(
    context: *mut ibv_context,
    attr: *mut sys::efadv_sq_depth_attr,
    _inlen: u32,
) -> c_int {
    // SAFETY: the context is open and `attr` is valid.
    let (model, attr) = unsafe { (model_of(context), &*attr) };
    if attr.max_inline_data > model.max_inline_bytes() || attr.max_send_sge > model::MAX_SEND_SGES {
        return -INVALID.0;
    }
    max_send_wrs(attr.max_inline_data > model::MAX_INLINE_BYTES || attr.flags != 0) as c_int
}

#[unsafe(no_mangle)]
pub extern "C" fn efadv_get_max_rq_depth(_: *mut ibv_context, _attr: *mut c_void, _inlen: u32) -> c_int {
    model::MAX_RECV_WRS as c_int
}

/// As on EFA, the promise is for each aligned 128 bytes and never for a whole message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_query_qp_data_in_order(qp: *mut ibv_qp, _op: u32, flags: u32) -> c_int {
    const RETURN_CAPS: u32 = 1 << 0;
    const ALIGNED_128_BYTES: c_int = 1 << 1;
    // SAFETY: the queue pair is live, and so its context is open.
    if flags & RETURN_CAPS != 0 && unsafe { model_of((*qp).context) }.rdma_write { ALIGNED_128_BYTES } else { 0 }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_modify_qp(qp: *mut ibv_qp, attr: *mut sys::ibv_qp_attr, mask: c_int) -> c_int {
    use sys::{IBV_QPS_ERR, IBV_QPS_INIT, IBV_QPS_RESET, IBV_QPS_RTR, IBV_QPS_RTS};
    let given = |field: u32| mask as u32 & field != 0;
    // SAFETY: the queue pair is live and `attr` is valid.
    unsafe {
        command((*qp).context, |nic| {
            let state = nic.qp((*qp.cast::<Qp>()).address)?;
            let next = if given(sys::IBV_QP_STATE) { (*attr).qp_state } else { state.state };
            let allowed = matches!(
                (state.state, next),
                (_, IBV_QPS_RESET | IBV_QPS_ERR)
                    | (IBV_QPS_RESET | IBV_QPS_INIT, IBV_QPS_INIT)
                    | (IBV_QPS_INIT, IBV_QPS_RTR)
                    | (IBV_QPS_RTR | IBV_QPS_RTS, IBV_QPS_RTS)
            );
            if !allowed || (given(sys::IBV_QP_RNR_RETRY) && (*attr).rnr_retry > 7) {
                return Err(INVALID);
            }
            if given(sys::IBV_QP_QKEY) {
                state.qkey = (*attr).qkey;
            }
            if given(sys::IBV_QP_RNR_RETRY) {
                state.rnr_retry = (*attr).rnr_retry;
            }
            (state.state, (*qp).state) = (next, next);
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_query_qp(
    qp: *mut ibv_qp,
    attr: *mut sys::ibv_qp_attr,
    _mask: c_int,
    init: *mut ibv_qp_init_attr,
) -> c_int {
    // SAFETY: the queue pair is live, and both results are valid places.
    unsafe {
        command((*qp).context, |nic| {
            let (address, rules) = ((*qp.cast::<Qp>()).address, (*qp.cast::<Qp>()).rules);
            let state = nic.qp(address)?;
            attr.write(sys::ibv_qp_attr {
                qp_state: state.state,
                cur_qp_state: state.state,
                qkey: state.qkey,
                rnr_retry: state.rnr_retry,
                cap: rules.cap,
                port_num: 1,
                ..Default::default()
            });
            let ibv_qp { qp_context, send_cq, recv_cq, srq, qp_type, .. } = *qp;
            let (cap, sq_sig_all) = (rules.cap, rules.signals_all.into());
            init.write(ibv_qp_init_attr { qp_context, send_cq, recv_cq, srq, cap, qp_type, sq_sig_all });
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_destroy_qp(qp: *mut ibv_qp) -> c_int {
    // SAFETY: the queue pair came from `build`.
    unsafe {
        destroy((*qp).context, qp.cast::<Qp>(), |nic| {
            nic.destroy_qp((*qp.cast::<Qp>()).address);
            Ok(())
        })
    }
}
