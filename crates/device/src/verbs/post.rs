//! Posting work requests, by `ibv_post_*` and by the `ibv_wr_*` builder.

use super::domain::Ah;
use super::qp::{Qp, Rules};
use super::{array, code};
use crate::memory::Span;
use crate::model::Address;
use crate::nic::{Payload, Receive, WorkRequest};
use crate::runtime;
use crate::status::INVALID;
use crate::sys::{self, ibv_qp, ibv_qp_ex, ibv_recv_wr, ibv_send_wr, ibv_sge};
use crate::wire::Op;
use std::ffi::{c_int, c_void};

#[derive(Default)]
pub(super) struct Batch {
    requests: Vec<WorkRequest>,
    /// The builder's steps return nothing, so `wr_complete` reports for them.
    invalid: bool,
}

pub(super) fn extend(qp_base: ibv_qp) -> ibv_qp_ex {
    ibv_qp_ex {
        qp_base,
        wr_start: Some(wr_start),
        wr_complete: Some(wr_complete),
        wr_abort: Some(wr_abort),
        wr_send: Some(wr_send),
        wr_send_imm: Some(wr_send_imm),
        wr_rdma_read: Some(wr_rdma_read),
        wr_rdma_write: Some(wr_rdma_write),
        wr_rdma_write_imm: Some(wr_rdma_write_imm),
        wr_set_ud_addr: Some(wr_set_ud_addr),
        wr_set_sge: Some(wr_set_sge),
        wr_set_sge_list: Some(wr_set_sge_list),
        wr_set_inline_data: Some(wr_set_inline_data),
        wr_set_inline_data_list: Some(wr_set_inline_data_list),
        ..Default::default()
    }
}

fn spans(sges: &[ibv_sge]) -> Vec<Span> {
    sges.iter().map(|sge| Span { key: sge.lkey, iova: sge.addr, bytes: sge.length }).collect()
}

unsafe fn batch<'a>(qp: *mut ibv_qp_ex) -> (&'a mut Batch, Rules) {
    // SAFETY: the queue pair is live, and the caller has its turn.
    unsafe { (&mut (*qp.cast::<Qp>()).batch, (*qp.cast::<Qp>()).rules) }
}

unsafe fn begin(qp: *mut ibv_qp_ex, op: Op, (rkey, remote_iova): (u32, u64), immediate: Option<u32>) {
    // SAFETY: the queue pair is live, and the caller has its turn.
    let ((batch, rules), wr_id, flags) = unsafe { (batch(qp), (*qp).wr_id, (*qp).wr_flags) };
    let needs = match (op, immediate) {
        (Op::READ, _) => sys::IBV_QP_EX_WITH_RDMA_READ,
        (Op::WRITE, None) => sys::IBV_QP_EX_WITH_RDMA_WRITE,
        (Op::WRITE, Some(_)) => sys::IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
        (_, None) => sys::IBV_QP_EX_WITH_SEND,
        (_, Some(_)) => sys::IBV_QP_EX_WITH_SEND_WITH_IMM,
    };
    // EFA completes every work request, and refuses one that asks otherwise.
    batch.invalid |= rules.send_ops & u64::from(needs) == 0
        || (!rules.signals_all && flags & sys::IBV_SEND_SIGNALED == 0)
        || flags & !(sys::IBV_SEND_SIGNALED | sys::IBV_SEND_INLINE) != 0;
    batch.requests.push(WorkRequest {
        wr_id,
        op,
        immediate,
        rkey,
        remote_iova,
        handle_pd: None,
        destination: Address::default(),
        qkey: 0,
        payload: Payload::Registered(Vec::new()),
        malformed: None,
    });
}

/// Changes the latest work request; `change` says whether the result is valid.
unsafe fn amend(qp: *mut ibv_qp_ex, change: impl FnOnce(&mut WorkRequest, Rules) -> bool) {
    // SAFETY: the queue pair is live, and the caller has its turn.
    let (batch, rules) = unsafe { batch(qp) };
    batch.invalid |= !batch.requests.last_mut().is_some_and(|request| change(request, rules));
}

macro_rules! steps {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        unsafe extern "C" fn $name($($argument: $type),*) {
            // SAFETY: the queue pair is live, the caller is between `wr_start` and its end, and
            // the other pointers are valid for the counts that come with them.
            unsafe { $body }
        }
    )*};
}

steps! {
    fn wr_send(qp: *mut ibv_qp_ex) {
        begin(qp, Op::SEND, (0, 0), None)
    }
    fn wr_send_imm(qp: *mut ibv_qp_ex, immediate: u32) {
        begin(qp, Op::SEND, (0, 0), Some(immediate))
    }
    fn wr_rdma_read(qp: *mut ibv_qp_ex, rkey: u32, iova: u64) {
        begin(qp, Op::READ, (rkey, iova), None)
    }
    fn wr_rdma_write(qp: *mut ibv_qp_ex, rkey: u32, iova: u64) {
        begin(qp, Op::WRITE, (rkey, iova), None)
    }
    fn wr_rdma_write_imm(qp: *mut ibv_qp_ex, rkey: u32, iova: u64, immediate: u32) {
        begin(qp, Op::WRITE, (rkey, iova), Some(immediate))
    }
    fn wr_set_ud_addr(qp: *mut ibv_qp_ex, ah: *mut sys::ibv_ah, qpn: u32, qkey: u32) {
        amend(qp, |request, _| {
            let Some(ah) = ah.cast::<Ah>().as_ref() else { return false };
            request.handle_pd = Some(ah.pd);
            (request.destination, request.qkey) = (Address { gid: ah.gid, qpn }, qkey);
            true
        })
    }
    fn wr_set_sge(qp: *mut ibv_qp_ex, lkey: u32, addr: u64, length: u32) {
        wr_set_sge_list(qp, 1, &ibv_sge { addr, length, lkey })
    }
    fn wr_set_sge_list(qp: *mut ibv_qp_ex, count: usize, sges: *const ibv_sge) {
        amend(qp, |request, rules| {
            request.payload = Payload::Registered(spans(array(sges, count)));
            if request.op == Op::SEND { count <= rules.cap.max_send_sge as usize } else { count == 1 }
        })
    }
    fn wr_set_inline_data(qp: *mut ibv_qp_ex, addr: *mut c_void, length: usize) {
        wr_set_inline_data_list(qp, 1, &sys::ibv_data_buf { addr, length })
    }
    fn wr_set_inline_data_list(qp: *mut ibv_qp_ex, count: usize, pieces: *const sys::ibv_data_buf) {
        amend(qp, |request, rules| {
            let pieces = array(pieces, count);
            let bytes = pieces.iter().fold(0, |sum, piece| piece.length.saturating_add(sum));
            let allowed = request.op == Op::SEND || (request.op == Op::WRITE && rules.inline_write);
            if !allowed || bytes > rules.cap.max_inline_data as usize {
                return false;
            }
            let data = pieces.iter().flat_map(|piece| array(piece.addr.cast::<u8>(), piece.length));
            request.payload = Payload::Inline(data.copied().collect());
            true
        })
    }
    fn wr_abort(qp: *mut ibv_qp_ex) {
        *batch(qp).0 = Batch::default();
        (*qp.cast::<Qp>()).turn.release()
    }
}

unsafe extern "C" fn wr_start(qp: *mut ibv_qp_ex) {
    // SAFETY: the queue pair is live.
    unsafe { (*qp.cast::<Qp>()).turn.take() }
}

unsafe extern "C" fn wr_complete(qp: *mut ibv_qp_ex) -> c_int {
    // SAFETY: the queue pair is live, and the caller has its turn until the release.
    unsafe {
        let (batch, address) = (std::mem::take(batch(qp).0), (*qp.cast::<Qp>()).address);
        let result = match batch.invalid {
            true => Err(INVALID),
            false => runtime::with(|nic| nic.post_sends(address, batch.requests)),
        };
        (*qp.cast::<Qp>()).turn.release();
        code(result)
    }
}

/// As in libefa, this older form only sends.
pub(super) unsafe extern "C" fn post_send(
    qp: *mut ibv_qp,
    mut next: *mut ibv_send_wr,
    bad: *mut *mut ibv_send_wr,
) -> c_int {
    let qp = qp.cast::<ibv_qp_ex>();
    // SAFETY: the queue pair is live and the list is valid; EFA's requests use the `ud` variant.
    unsafe {
        while let Some(wr) = next.as_ref() {
            wr_start(qp);
            ((*qp).wr_id, (*qp).wr_flags) = (wr.wr_id, wr.send_flags);
            match wr.opcode {
                sys::IBV_WR_SEND => wr_send(qp),
                sys::IBV_WR_SEND_WITH_IMM => wr_send_imm(qp, wr.__bindgen_anon_1.imm_data),
                _ => batch(qp).0.invalid = true,
            }
            let sges = array(wr.sg_list, wr.num_sge.max(0) as usize);
            if wr.send_flags & sys::IBV_SEND_INLINE == 0 {
                wr_set_sge_list(qp, sges.len(), sges.as_ptr());
            } else {
                let piece = |sge: &ibv_sge| sys::ibv_data_buf { addr: sge.addr as _, length: sge.length as _ };
                let pieces: Vec<_> = sges.iter().map(piece).collect();
                wr_set_inline_data_list(qp, pieces.len(), pieces.as_ptr());
            }
            wr_set_ud_addr(qp, wr.wr.ud.ah, wr.wr.ud.remote_qpn, wr.wr.ud.remote_qkey);
            match wr_complete(qp) {
                0 => next = wr.next,
                error => {
                    *bad = next;
                    return error;
                }
            }
        }
    }
    0
}

pub(super) unsafe extern "C" fn post_recv(
    qp: *mut ibv_qp,
    mut next: *mut ibv_recv_wr,
    bad: *mut *mut ibv_recv_wr,
) -> c_int {
    // SAFETY: the queue pair is live and the list is valid.
    code(runtime::with(|nic| unsafe {
        while let Some(wr) = next.as_ref() {
            let spans = spans(array(wr.sg_list, wr.num_sge.max(0) as usize));
            let receive = Receive { wr_id: wr.wr_id, spans };
            nic.post_receive((*qp.cast::<Qp>()).address, receive).inspect_err(|_| *bad = next)?;
            next = wr.next;
        }
        Ok(())
    }))
}
