//! A queue pair with all that it needs, driven through the C interface alone.

#![allow(clippy::undocumented_unsafe_blocks, reason = "every block is a verb on live objects")]

use crate::status::Status;
use crate::sys::*;
use crate::verbs::{cq::*, device::*, domain::*, qp::*};
use crate::wire::Op;
use std::ptr::null_mut;

pub const BUFFER_BYTES: u32 = 1 << 20;
pub const DEPTH: u32 = 64;
pub const QKEY: u32 = 7;

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub rnr_retry: Option<u8>,
    pub datagram: bool,
    pub efa_flags: u16,
    pub cq_depth: Option<i32>,
    pub inline_bytes: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Endpoint {
    pub context: *mut ibv_context,
    pub channel: *mut ibv_comp_channel,
    pub cq: *mut ibv_cq,
    pub qp: *mut ibv_qp,
    pub mr: *mut ibv_mr,
    pub gid: ibv_gid,
}

/// A work request, for a test to spoil before it posts it.
#[derive(Clone, Copy)]
pub struct Request {
    pub wr_id: u64,
    pub op: Op,
    pub local: ibv_sge,
    pub remote: ibv_sge,
    pub immediate: Option<u32>,
    pub inline: bool,
    pub qpn: u32,
    pub qkey: u32,
    from: Endpoint,
    gid: ibv_gid,
}

pub fn open(device: usize) -> *mut ibv_context {
    unsafe { ibv_open_device(*ibv_get_device_list(null_mut()).add(device)) }
}

pub fn caps(context: *mut ibv_context) -> u32 {
    let mut attr = efadv_device_attr::default();
    assert_eq!(unsafe { efadv_query_device(context, &mut attr, size_of_val(&attr) as u32) }, 0);
    attr.device_caps
}

/// Two endpoints on different devices that know each other's address.
pub fn pair(options: Options) -> (Endpoint, Endpoint) {
    let (a, b) = (Endpoint::new(0, options), Endpoint::new(1, options));
    a.handle_for(b.gid);
    b.handle_for(a.gid);
    (a, b)
}

impl Endpoint {
    /// Its buffer holds a pattern that differs between devices.
    pub fn new(device: usize, options: Options) -> Self {
        let context = open(device);
        let buffer = Vec::from_iter((0..BUFFER_BYTES).map(|i| (i % 251) as u8 + device as u8)).leak();
        let access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
        let rdma_ops = IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
        unsafe {
            let (pd, channel) = (ibv_alloc_pd(context), ibv_create_comp_channel(context));
            let cq = ibv_create_cq(context, options.cq_depth.unwrap_or(256), null_mut(), channel, 0);
            let mut attr = ibv_qp_init_attr_ex {
                send_cq: cq,
                recv_cq: cq,
                cap: ibv_qp_cap {
                    max_send_wr: DEPTH,
                    max_recv_wr: DEPTH,
                    max_send_sge: 2,
                    max_recv_sge: 2,
                    max_inline_data: options.inline_bytes.unwrap_or(32),
                },
                qp_type: if options.datagram { IBV_QPT_UD } else { IBV_QPT_DRIVER },
                sq_sig_all: 1,
                comp_mask: IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                pd,
                send_ops_flags: (IBV_QP_EX_WITH_SEND | rdma_ops).into(),
                ..Default::default()
            };
            let mut efa = efadv_qp_init_attr { flags: options.efa_flags, ..Default::default() };
            let qp = match options.datagram {
                true => ibv_create_qp(pd, (&raw mut attr).cast()),
                false => efadv_create_qp_ex(context, &mut attr, &mut efa, 16),
            };
            for qp_state in [IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS] {
                let rnr_retry = options.rnr_retry.unwrap_or(7);
                let mut attr = ibv_qp_attr { qp_state, qkey: QKEY, rnr_retry, ..Default::default() };
                let mask = IBV_QP_STATE | IBV_QP_QKEY | IBV_QP_RNR_RETRY;
                assert_eq!(ibv_modify_qp(qp, &mut attr, mask as i32), 0);
            }
            let mr = ibv_reg_mr(pd, buffer.as_mut_ptr().cast(), buffer.len(), access);
            let mut gid = ibv_gid::default();
            assert_eq!(ibv_query_gid(context, 1, 0, &mut gid), 0);
            Self { context, channel, cq, qp, mr, gid }
        }
    }

    pub fn enter(&self, states: &[ibv_qp_state]) {
        for &qp_state in states {
            let mut attr = ibv_qp_attr { qp_state, ..Default::default() };
            assert_eq!(unsafe { ibv_modify_qp(self.qp, &mut attr, IBV_QP_STATE as i32) }, 0);
        }
    }

    pub fn handle_for(&self, gid: ibv_gid) -> *mut ibv_ah {
        let mut attr = ibv_ah_attr::default();
        attr.grh.dgid = gid;
        unsafe { ibv_create_ah((*self.qp).pd, &mut attr) }
    }

    pub fn qpn(&self) -> u32 {
        unsafe { (*self.qp).qp_num }
    }

    pub fn bytes(&self, count: u32) -> Vec<u8> {
        unsafe { std::slice::from_raw_parts((*self.mr).addr.cast(), count as usize).to_vec() }
    }

    pub fn sge(&self, length: u32) -> ibv_sge {
        unsafe { ibv_sge { addr: (*self.mr).addr as u64, length, lkey: (*self.mr).lkey } }
    }

    /// Registers the buffer again, and returns the key.
    pub fn key_with(&self, access: u32) -> u32 {
        unsafe { (*ibv_reg_mr((*self.mr).pd, (*self.mr).addr, (*self.mr).length, access)).lkey }
    }

    pub fn receive_into(&self, sges: &mut [ibv_sge]) -> i32 {
        let (sg_list, num_sge) = (sges.as_mut_ptr(), sges.len() as i32);
        let mut wr = ibv_recv_wr { wr_id: 99, next: null_mut(), sg_list, num_sge };
        unsafe { (*self.context).ops.post_recv.unwrap()(self.qp, &mut wr, &mut null_mut()) }
    }

    pub fn receive(&self, bytes: u32) {
        assert_eq!(self.receive_into(&mut [self.sge(bytes)]), 0);
    }

    pub fn request(&self, op: Op, peer: &Self, bytes: u32) -> Request {
        Request {
            wr_id: 1,
            op,
            local: self.sge(bytes),
            remote: peer.sge(bytes),
            immediate: None,
            inline: false,
            qpn: peer.qpn(),
            qkey: QKEY,
            from: *self,
            gid: peer.gid,
        }
    }

    pub fn poll(&self) -> Option<ibv_wc> {
        let mut wc = ibv_wc::default();
        (unsafe { (*self.context).ops.poll_cq.unwrap()(self.cq, 1, &mut wc) } == 1).then_some(wc)
    }

    pub fn completion(&self) -> ibv_wc {
        let mut wc = None;
        super::eventually(|| {
            wc = self.poll();
            wc.is_some()
        });
        wc.unwrap()
    }

    pub fn status(&self) -> Status {
        Status(self.completion().vendor_err)
    }

    pub fn arm(&self) {
        assert_eq!(unsafe { (*self.context).ops.req_notify_cq.unwrap()(self.cq, 0) }, 0);
    }

    pub fn event(&self) -> *mut ibv_cq {
        let mut cq = null_mut();
        assert_eq!(unsafe { ibv_get_cq_event(self.channel, &mut cq, &mut null_mut()) }, 0);
        cq
    }

    pub fn close(self) {
        unsafe { assert_eq!((ibv_destroy_qp(self.qp), ibv_close_device(self.context)), (0, 0)) }
    }
}

impl Request {
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn try_post(&self) -> i32 {
        let (qp, local, remote) = (ibv_qp_to_qp_ex(self.from.qp), self.local, self.remote);
        unsafe {
            (*qp).wr_start.unwrap()(qp);
            (*qp).wr_id = self.wr_id;
            match (self.op, self.immediate) {
                (Op::READ, _) => (*qp).wr_rdma_read.unwrap()(qp, remote.lkey, remote.addr),
                (Op::WRITE, None) => (*qp).wr_rdma_write.unwrap()(qp, remote.lkey, remote.addr),
                (Op::WRITE, Some(data)) => (*qp).wr_rdma_write_imm.unwrap()(qp, remote.lkey, remote.addr, data),
                _ => (*qp).wr_send.unwrap()(qp),
            }
            match self.inline {
                true => (*qp).wr_set_inline_data.unwrap()(qp, local.addr as _, local.length as _),
                false => (*qp).wr_set_sge.unwrap()(qp, local.lkey, local.addr, local.length),
            }
            (*qp).wr_set_ud_addr.unwrap()(qp, self.from.handle_for(self.gid), self.qpn, self.qkey);
            (*qp).wr_complete.unwrap()(qp)
        }
    }

    pub fn post(&self) {
        assert_eq!(self.try_post(), 0);
    }

    pub fn run(&self) -> Status {
        self.post();
        self.from.status()
    }
}
