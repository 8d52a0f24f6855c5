//! The side that posts: a send, read or write from its posting to its completion.

use super::completion_counters::Counted;
use super::fates::Fate;
use super::{Completion, Nic};
use crate::link::LinkId;
use crate::memory::{Denied, Pd, Regions, Span, total_bytes};
use crate::model::{Address, MAX_RDMA_BYTES, MTU_BYTES};
use crate::status::{EXHAUSTED, Errno, INVALID, Status};
use crate::wire::{FRAGMENT_BYTES, Header, Op};
use crate::{counters, os, sys, trace};

/// The most that reads may have asked of one peer, and so the most it buffers for them.
const READ_WINDOW_BYTES: u32 = 4 * FRAGMENT_BYTES;

pub enum Payload {
    Inline(Vec<u8>),
    Registered(Vec<Span>),
}

impl Payload {
    fn bytes(&self) -> u64 {
        match self {
            Self::Inline(data) => data.len() as u64,
            Self::Registered(spans) => total_bytes(spans),
        }
    }

    fn spans(&self) -> &[Span] {
        match self {
            Self::Inline(_) => &[],
            Self::Registered(spans) => spans,
        }
    }

    fn gather(&self, regions: &Regions, pd: Pd, range: (u32, u32), out: &mut Vec<u8>) -> Result<(), Denied> {
        match self {
            Self::Inline(data) => out.extend_from_slice(&data[range.0 as usize..][..range.1 as usize]),
            Self::Registered(spans) => regions.gather((pd, 0), spans, range, out)?,
        }
        Ok(())
    }
}

pub struct WorkRequest {
    pub wr_id: u64,
    pub op: Op,
    pub immediate: Option<u32>,
    pub rkey: u32,
    pub remote_iova: u64,
    /// The protection domain of the address handle, if one was given.
    pub handle_pd: Option<Pd>,
    pub destination: Address,
    pub qkey: u32,
    pub payload: Payload,
    /// The status of a descriptor that made no sense.
    pub malformed: Option<Status>,
}

/// A posted work request that has not completed.
pub(super) struct Flight {
    wr_id: u64,
    pd: Pd,
    payload: Payload,
    /// The next fragment's header.
    header: Header,
    link: Option<LinkId>,
    corrupt_offset: Option<u32>,
}

impl Flight {
    pub(super) fn source(&self) -> Address {
        self.header.source
    }
}

fn corrupt(fragment: &mut [u8], fragment_offset: u32, at: Option<u32>) {
    let index = at.and_then(|at| at.checked_sub(fragment_offset));
    if let Some(byte) = index.and_then(|index| fragment.get_mut(index as usize)) {
        *byte ^= 0xff;
    }
}

impl Nic {
    /// Posts all of `requests` or none.
    pub fn post_sends(&mut self, source: Address, requests: Vec<WorkRequest>) -> Result<(), Errno> {
        let qp = self.qp(source)?;
        if qp.state != sys::IBV_QPS_RTS {
            return Err(INVALID);
        }
        if requests.len() > (qp.config.cap.max_send_wr - qp.sends_unpolled) as usize {
            return Err(EXHAUSTED);
        }
        qp.sends_unpolled += requests.len() as u32;
        qp.uses_verbs = true;
        requests.into_iter().for_each(|request| self.admit(source, request));
        self.pump_loaded();
        Ok(())
    }

    /// The caller must then call `pump_loaded`.
    pub(super) fn admit(&mut self, source: Address, request: WorkRequest) {
        let Some(qp) = self.qps.get(&source) else { return };
        let (pd, direct) = (qp.config.pd, qp.is_direct());
        self.posted += 1;
        let header = Header {
            flight: self.posted,
            op: if qp.config.datagram { Op::DATAGRAM } else { request.op },
            source,
            destination: request.destination,
            qkey: request.qkey,
            rkey: request.rkey,
            remote_iova: request.remote_iova,
            has_immediate: request.immediate.is_some().into(),
            immediate: request.immediate.unwrap_or(0),
            total_bytes: request.payload.bytes().try_into().unwrap_or(u32::MAX),
            rnr_retry: qp.rnr_retry,
            unsolicited: qp.config.unsolicited_write_recv.into(),
            ..Header::default()
        };
        let WorkRequest { wr_id, payload, handle_pd, .. } = request;
        if let Some(trace) = self.trace.take() {
            let mut head = Vec::new();
            if request.op == Op::SEND {
                let range = (0, header.total_bytes.min(trace::HEAD_BYTES));
                let _ = payload.gather(&self.regions, pd, range, &mut head);
            }
            self.trace = trace.record(&header, &head, direct);
        }
        let model = self.devices.get(&source.gid).map(|device| &device.model);
        let (offered, max_bytes, access) = match request.op {
            Op::READ => (model.is_some_and(|model| model.rdma_read), MAX_RDMA_BYTES, sys::IBV_ACCESS_LOCAL_WRITE),
            Op::WRITE => (model.is_some_and(|model| model.rdma_write), MAX_RDMA_BYTES, 0),
            _ => (true, MTU_BYTES, 0),
        };
        let (delay, fate) = if let Some(status) = request.malformed {
            (None, Fate::Fail(status))
        } else if !offered || header.op == Op::DATAGRAM && request.op != Op::SEND {
            (None, Fate::Fail(Status::UNSUPPORTED_OP))
        } else if handle_pd != Some(pd) {
            (None, Fate::Fail(Status::INVALID_AH))
        } else if header.total_bytes > max_bytes {
            (None, Fate::Fail(Status::LOCAL_BAD_LENGTH))
        } else if self.regions.check(pd, payload.spans(), access).is_err() {
            (None, Fate::Fail(Status::INVALID_LKEY))
        } else {
            self.draw_fate(&header)
        };
        let corrupt_offset = self.draw_damage(&header);
        self.flights.insert(header.flight, Flight { wr_id, pd, payload, header, link: None, corrupt_offset });
        match delay {
            Some(delay) => _ = self.held.insert((os::now() + delay, header.flight), fate),
            None => self.meet(header.flight, fate),
        }
    }

    pub(super) fn release_held(&mut self) {
        let now = os::now();
        while let Some(entry) = self.held.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((_, number), fate) = entry.remove_entry();
            self.meet(number, fate);
        }
        self.pump_loaded();
    }

    fn meet(&mut self, number: u64, fate: Fate) {
        let (Some(flight), Some(fabric)) = (self.flights.get_mut(&number), &mut self.fabric) else {
            return;
        };
        let route = match fate {
            // A datagram gets no reply, by which a stale route would show.
            Fate::Launch if flight.header.op == Op::DATAGRAM => fabric.look_up(flight.header.destination),
            Fate::Launch => fabric.route(flight.header.destination),
            Fate::Fail(Status::UNRESPONSIVE | Status::UNREACHABLE) if flight.header.op == Op::DATAGRAM => {
                return self.finish(number, Status::OK);
            }
            Fate::Fail(status) => return self.finish(number, status),
        };
        match route {
            Ok(id) => {
                flight.link = Some(id);
                fabric.links.entry(id).and_modify(|link| link.waiting.push_back(number));
                self.loaded.extend(Some(id).filter(|id| self.loaded.last() != Some(id)));
            }
            // Nothing tells a datagram's sender that it was lost.
            Err(_) if flight.header.op == Op::DATAGRAM => self.finish(number, Status::OK),
            Err(status) => self.finish(number, status),
        }
    }

    pub(super) fn pump_loaded(&mut self) {
        while let Some(id) = self.loaded.pop() {
            self.pump(id);
        }
    }

    /// Issues fragments on a link and sends them, for as long as it takes them.
    pub(super) fn pump(&mut self, id: LinkId) {
        loop {
            self.issue(id);
            let Some(link) = self.fabric.as_mut().and_then(|fabric| fabric.link(id)) else { return };
            link.flush();
            if link.unsent_bytes() > 0 || link.asked_bytes >= READ_WINDOW_BYTES || link.waiting.is_empty() {
                return;
            }
        }
    }

    /// Queues about a fragment's worth of frames, so that small ones go together.
    fn issue(&mut self, id: LinkId) {
        while let Some(link) = self.fabric.as_mut().and_then(|fabric| fabric.link(id))
            && link.unsent_bytes() < FRAGMENT_BYTES as usize
            && link.asked_bytes < READ_WINDOW_BYTES
            && let Some(number) = link.waiting.pop_front()
        {
            let Some(flight) = self.flights.get_mut(&number).filter(|flight| flight.link == Some(id)) else {
                continue;
            };
            let mut header = flight.header;
            header.fragment_bytes = FRAGMENT_BYTES.min(header.total_bytes - header.fragment_offset);
            flight.header.fragment_offset += header.fragment_bytes;
            let carried = if header.op == Op::READ { 0 } else { header.fragment_bytes };
            let range = (header.fragment_offset, carried);
            let fill = |out: &mut _| flight.payload.gather(&self.regions, flight.pd, range, out);
            let Ok(fragment) = link.push(header, fill) else {
                self.finish(number, Status::INVALID_LKEY);
                continue;
            };
            corrupt(fragment, header.fragment_offset, flight.corrupt_offset);
            link.asked_bytes += header.fragment_bytes - carried;
            if !header.is_last_fragment() {
                link.waiting.push_front(number);
            }
            self.count(header.source.gid, |counts| counters::transmitted(counts, carried as usize));
            if header.op == Op::DATAGRAM {
                self.finish(number, Status::OK);
            }
        }
    }

    pub(super) fn on_reply(&mut self, id: LinkId, header: Header, payload: &mut [u8]) {
        let mut status = header.status;
        if header.op == Op::READ {
            if let Some(link) = self.fabric.as_mut().and_then(|fabric| fabric.link(id)) {
                link.asked_bytes = link.asked_bytes.saturating_sub(header.fragment_bytes);
            }
            if status == Status::OK {
                self.count(header.source.gid, |counts| counters::received(counts, payload.len()));
                let Some(flight) = self.flights.get(&header.flight) else {
                    return;
                };
                corrupt(payload, header.fragment_offset, flight.corrupt_offset);
                let (rights, spans) = ((flight.pd, sys::IBV_ACCESS_LOCAL_WRITE), flight.payload.spans());
                if self.regions.scatter(rights, spans, header.fragment_offset, payload).is_err() {
                    status = Status::INVALID_LKEY;
                }
            }
        }
        // A link keeps its frames in order, so the last fragment's reply is the last reply.
        if status == Status::BAD_DEST_QPN {
            self.reroute_or_fail(header.flight, id);
        } else if status != Status::OK || header.is_last_fragment() {
            self.finish(header.flight, status);
        }
    }

    /// The process at the end of `link` does not have the queue pair. Another may have got its number since.
    fn reroute_or_fail(&mut self, number: u64, link: LinkId) {
        let flight = self.flights.get_mut(&number).filter(|flight| flight.link == Some(link));
        let (Some(flight), Some(fabric)) = (flight, &mut self.fabric) else { return };
        if fabric.look_up(flight.header.destination).is_ok_and(|now| now != link) {
            flight.header.fragment_offset = 0;
            self.meet(number, Fate::Launch);
        } else {
            self.finish(number, Status::BAD_DEST_QPN);
        }
    }

    /// The peer's process has ended, and its queue pairs with it.
    pub(super) fn fail_flights_on(&mut self, id: LinkId) {
        let lost = self.flights.values().filter(|flight| flight.link == Some(id));
        for header in lost.map(|flight| flight.header).collect::<Vec<_>>() {
            match header.op {
                Op::DATAGRAM => self.finish(header.flight, Status::OK),
                _ => self.reroute_or_fail(header.flight, id),
            }
        }
    }

    fn finish(&mut self, number: u64, status: Status) {
        let Some(Flight { wr_id, header, .. }) = self.flights.remove(&number) else {
            return;
        };
        let counted =
            status == Status::OK || status == Status::RNR && self.faults(header.source.gid).count_refused_sends;
        self.count(header.source.gid, |counts| {
            counts.unresponsive_remote_events.add((status == Status::UNRESPONSIVE).into());
            let (wrs, total) = match (header.op, status) {
                (Op::READ, Status::OK) => (&counts.rdma_read_wrs, &counts.rdma_read_bytes),
                (Op::WRITE, Status::OK) => (&counts.rdma_write_wrs, &counts.rdma_write_bytes),
                (Op::READ, _) => return counts.rdma_read_wr_err.add(1),
                (Op::WRITE, _) => return counts.rdma_write_wr_err.add(1),
                _ if counted => (&counts.send_wrs, &counts.send_bytes),
                _ => return,
            };
            wrs.add(1);
            total.add(header.total_bytes.into());
        });
        let what = match header.op {
            Op::READ => Counted::Read,
            Op::WRITE => Counted::Write,
            _ => Counted::Send,
        };
        self.count_completion(header.source, what, status);
        // libefa reports a read as a send, and the provider has come to rely on that.
        let opcode = if header.op == Op::WRITE { sys::IBV_WC_RDMA_WRITE } else { sys::IBV_WC_SEND };
        if let Some(qp) = self.qps.get(&header.source) {
            let completion =
                Completion { wr_id, status, op: header.op, opcode, qp: header.source, ..Completion::default() };
            self.complete(qp.config.send_cq, completion);
        }
    }
}
