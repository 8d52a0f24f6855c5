//! The side that is addressed: placing sends, and serving reads and writes.

use super::completion_counters::Counted;
use super::queues::RNR_RETRY_FOREVER;
use super::{Completion, Nic, Qp, QpConfig, Receive, UNKNOWN_AHN};
use crate::link::LinkId;
use crate::memory::{Span, total_bytes};
use crate::model::Address;
use crate::status::{EXHAUSTED, Errno, INVALID, Status};
use crate::wire::{Header, Op};
use crate::{counters, os, sys};
use std::time::Duration;

/// The time between two tries of a message that found no receive.
const RNR_TIMER: Duration = Duration::from_micros(100);
/// The room for a global routing header that starts every UD receive buffer.
const GRH_BYTES: u32 = 40;

/// A message that found no receive. It waits here for as long as its sender would go on retrying,
/// which has the same outcome and costs no processor time.
pub(super) struct Parked {
    pub(super) link: LinkId,
    header: Header,
    payload: Vec<u8>,
    until: Option<Duration>,
}

impl Nic {
    pub fn post_receive(&mut self, address: Address, receive: Receive) -> Result<(), Errno> {
        let qp = self.qp(address)?;
        let usable = !matches!(qp.state, sys::IBV_QPS_RESET | sys::IBV_QPS_ERR);
        if !usable || receive.spans.len() > qp.config.cap.max_recv_sge as usize {
            return Err(INVALID);
        }
        if qp.receives_unpolled == qp.config.cap.max_recv_wr {
            return Err(EXHAUSTED);
        }
        qp.receives_unpolled += 1;
        qp.uses_verbs = true;
        let config = qp.config;
        match qp.parked.pop_front() {
            None => qp.receives.push_back(receive),
            Some(parked) => self.deliver_parked(config, receive, parked),
        }
        Ok(())
    }

    pub(super) fn deliver_parked(&mut self, config: QpConfig, receive: Receive, parked: Parked) {
        let status = self.deliver(config, Some(receive), parked.header, &parked.payload);
        self.answer_parked(parked, status);
    }

    pub(super) fn on_request(&mut self, link: LinkId, header: Header, payload: &[u8]) {
        if self.devices.get(&header.destination.gid).is_some_and(|device| device.model.port_down) {
            return self.answer(link, header, Status::UNREACHABLE);
        }
        self.count(header.destination.gid, |counts| counters::received(counts, payload.len()));
        let qp = self.qps.get(&header.destination).filter(|qp| {
            matches!(qp.state, sys::IBV_QPS_RTR | sys::IBV_QPS_RTS)
                && qp.qkey == header.qkey
                && qp.config.datagram == (header.op == Op::DATAGRAM)
        });
        let status = match (qp.map(|qp| qp.config), header.op) {
            (None, _) => Some(Status::BAD_DEST_QPN),
            (Some(config), Op::READ | Op::WRITE) if self.ahn(config.pd, header.source.gid) == UNKNOWN_AHN => {
                Some(Status::UNKNOWN_PEER)
            }
            (Some(config), Op::READ) => self.serve_read(link, config, header),
            (Some(config), Op::WRITE) => self.serve_write(link, config, header, payload),
            (Some(config), _) => self.consume_receive(link, config, header, payload),
        };
        match status {
            Some(status) if header.op == Op::DATAGRAM => {
                self.count(header.destination.gid, |counts| counts.rx_drops.add((status != Status::OK).into()));
            }
            Some(status) => self.answer(link, header, status),
            None => {}
        }
    }

    /// Like its siblings, returns the status that is still to be answered with, if any.
    fn serve_read(&mut self, link: LinkId, config: QpConfig, header: Header) -> Option<Status> {
        let rights = (config.pd, sys::IBV_ACCESS_REMOTE_READ);
        let range = (header.fragment_offset, header.fragment_bytes);
        let fill = |out: &mut _| self.regions.gather(rights, &[remote_span(&header)], range, out);
        if self.fabric.as_mut()?.link(link)?.push(header.reply(Status::OK), fill).is_err() {
            return Some(Status::REMOTE_BAD_ADDRESS);
        }
        self.count(header.destination.gid, |counts| {
            counters::transmitted(counts, header.fragment_bytes as usize);
            counts.rdma_read_resp_bytes.add(header.fragment_bytes.into());
        });
        if header.is_last_fragment() {
            self.count_completion(header.destination, Counted::RemoteRead, Status::OK);
        }
        None
    }

    fn serve_write(&mut self, link: LinkId, config: QpConfig, header: Header, data: &[u8]) -> Option<Status> {
        if header.has_immediate != 0 && header.unsolicited != u32::from(config.unsolicited_write_recv) {
            return Some(Status::FEATURE_MISMATCH);
        }
        let rights = (config.pd, sys::IBV_ACCESS_REMOTE_WRITE);
        if self.regions.scatter(rights, &[remote_span(&header)], header.fragment_offset, data).is_err() {
            return Some(Status::REMOTE_BAD_ADDRESS);
        }
        self.count(header.destination.gid, |counts| counts.rdma_write_recv_bytes.add(data.len() as u64));
        if !header.is_last_fragment() {
            None
        } else if header.has_immediate == 0 {
            self.count_completion(header.destination, Counted::RemoteWrite, Status::OK);
            Some(Status::OK)
        } else if config.unsolicited_write_recv {
            Some(self.deliver(config, None, header, &[]))
        } else {
            self.consume_receive(link, config, header, &[])
        }
    }

    fn consume_receive(&mut self, link: LinkId, config: QpConfig, header: Header, payload: &[u8]) -> Option<Status> {
        let qp = self.qps.get_mut(&header.destination)?;
        if let Some(receive) = qp.next_receive() {
            return Some(self.deliver(config, Some(receive), header, payload));
        }
        if config.datagram || header.rnr_retry == 0 {
            return Some(Status::RNR);
        }
        let until = (header.rnr_retry != RNR_RETRY_FOREVER).then(|| os::now() + RNR_TIMER * header.rnr_retry.into());
        qp.parked.push_back(Parked { link, header, payload: payload.to_vec(), until });
        self.next_rnr = self.next_rnr.into_iter().chain(until).min();
        None
    }

    /// Completes a receive, or an unsolicited write, and returns the status for the sender.
    fn deliver(&mut self, config: QpConfig, receive: Option<Receive>, header: Header, payload: &[u8]) -> Status {
        let lead = if config.datagram { GRH_BYTES } else { 0 };
        let bytes = header.total_bytes + lead;
        let rights = (config.pd, sys::IBV_ACCESS_LOCAL_WRITE);
        let (status, senders_status) = match receive.as_ref().filter(|_| header.op != Op::WRITE) {
            None => (Status::OK, Status::OK),
            Some(receive) if total_bytes(&receive.spans) < bytes.into() => {
                (Status::LOCAL_BAD_LENGTH, Status::REMOTE_BAD_LENGTH)
            }
            Some(receive) if self.regions.scatter(rights, &receive.spans, lead, payload).is_err() => {
                (Status::INVALID_LKEY, Status::REMOTE_BAD_STATUS)
            }
            Some(_) => {
                self.count(header.destination.gid, |counts| {
                    counts.recv_wrs.add(1);
                    counts.recv_bytes.add(payload.len() as u64);
                });
                (Status::OK, Status::OK)
            }
        };
        let completion = Completion {
            wr_id: receive.as_ref().map_or(0, |receive| receive.wr_id),
            status,
            op: header.op,
            opcode: if header.op == Op::WRITE { sys::IBV_WC_RECV_RDMA_WITH_IMM } else { sys::IBV_WC_RECV },
            qp: header.destination,
            source: header.source,
            source_ahn: self.ahn(config.pd, header.source.gid),
            bytes,
            immediate: (header.has_immediate != 0).then_some(header.immediate),
            unsolicited: receive.is_none(),
        };
        let what = if header.op == Op::WRITE { Counted::RemoteWrite } else { Counted::Receive };
        self.count_completion(header.destination, what, status);
        self.complete(config.recv_cq, completion);
        senders_status
    }

    fn answer(&mut self, link: LinkId, header: Header, status: Status) {
        if let Some(link) = self.fabric.as_mut().and_then(|fabric| fabric.link(link)) {
            let _ = link.push(header.reply(status), |_| Ok(()));
        }
    }

    fn answer_parked(&mut self, parked: Parked, status: Status) {
        self.answer(parked.link, parked.header, status);
        self.pump(parked.link);
    }

    pub(super) fn expire_parked(&mut self) {
        let now = os::now();
        let mut expired = Vec::new();
        for qp in self.qps.values_mut() {
            let (late, waiting): (Vec<_>, _) =
                qp.parked.drain(..).partition(|parked| parked.until.is_some_and(|until| until <= now));
            qp.parked.extend(waiting);
            expired.extend(late);
        }
        self.next_rnr = self.qps.values().flat_map(|qp| &qp.parked).filter_map(|parked| parked.until).min();
        expired.into_iter().for_each(|parked| self.answer_parked(parked, Status::RNR));
    }

    pub(super) fn refuse_parked(&mut self, destroyed: Qp) {
        destroyed.parked.into_iter().for_each(|parked| self.answer_parked(parked, Status::BAD_DEST_QPN));
    }
}

/// The whole of a request's range, so that one that ends out of bounds touches nothing.
fn remote_span(header: &Header) -> Span {
    Span { key: header.rkey, iova: header.remote_iova, bytes: header.total_bytes }
}
