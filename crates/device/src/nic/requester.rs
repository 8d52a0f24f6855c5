//! The side that posts: a send, read or write from its posting to its completion.

use super::queues::RNR_RETRY_FOREVER;
use super::{Completion, Nic};
use crate::link::LinkId;
use crate::memory::{Denied, Pd, Regions, Span, total_bytes};
use crate::model::{Address, MAX_RDMA_BYTES, MTU_BYTES};
use crate::status::{EXHAUSTED, Errno, INVALID, Status};
use crate::wire::{FRAGMENT_BYTES, Header, Op};
use crate::{os, sys, trace};
use std::time::Duration;

/// The most that reads may have asked of one peer, and so the most it buffers for them.
const READ_WINDOW_BYTES: u32 = 4 * FRAGMENT_BYTES;
/// `corrupt` spares this much of a send, which is more than any of the provider's headers.
const SPARED_BYTES: u32 = 256;
/// How long a silent peer is waited for.
const RESPONSE_TIMEOUT: Duration = Duration::from_millis(50);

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

/// What becomes of a posted work request.
pub(super) enum Fate {
    Launch,
    Fail(Status),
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
        let (config, rnr_retry) = (qp.config, qp.rnr_retry);
        for request in requests {
            self.posted += 1;
            let header = Header {
                flight: self.posted,
                op: if config.datagram { Op::DATAGRAM } else { request.op },
                source,
                destination: request.destination,
                qkey: request.qkey,
                rkey: request.rkey,
                remote_iova: request.remote_iova,
                has_immediate: request.immediate.is_some().into(),
                immediate: request.immediate.unwrap_or(0),
                total_bytes: request.payload.bytes().try_into().unwrap_or(u32::MAX),
                rnr_retry,
                ..Header::default()
            };
            self.admit(config.pd, header, request);
        }
        Ok(())
    }

    fn admit(&mut self, pd: Pd, header: Header, request: WorkRequest) {
        let WorkRequest { wr_id, payload, handle_pd, .. } = request;
        if let Some(trace) = self.trace.take() {
            let mut head = Vec::new();
            if request.op == Op::SEND {
                let range = (0, header.total_bytes.min(trace::HEAD_BYTES));
                let _ = payload.gather(&self.regions, pd, range, &mut head);
            }
            self.trace = trace.record(&header, &head);
        }
        let (max_bytes, access, spared) = match header.op {
            Op::READ => (MAX_RDMA_BYTES, sys::IBV_ACCESS_LOCAL_WRITE, 0),
            Op::WRITE => (MAX_RDMA_BYTES, 0, 0),
            _ => (MTU_BYTES, 0, SPARED_BYTES),
        };
        let (delay, fate) = if handle_pd != Some(pd) {
            (None, Fate::Fail(Status::INVALID_AH))
        } else if header.total_bytes > max_bytes {
            (None, Fate::Fail(Status::LOCAL_BAD_LENGTH))
        } else if self.regions.check(pd, payload.spans(), access).is_err() {
            (None, Fate::Fail(Status::INVALID_LKEY))
        } else {
            self.draw_fate(&header)
        };
        let corrupted = header.total_bytes > spared && self.chance(self.faults.corrupt);
        let corrupt_offset = corrupted.then(|| self.rng.u32(spared..header.total_bytes));
        self.flights.insert(header.flight, Flight { wr_id, pd, payload, header, link: None, corrupt_offset });
        match delay {
            Some(delay) => _ = self.held.insert((os::now() + delay, header.flight), fate),
            None => self.meet(header.flight, fate),
        }
    }

    fn chance(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.rng.f64() < probability
    }

    /// Faults are drawn as requests are posted, so that timing has no say in which are hit.
    fn draw_fate(&mut self, header: &Header) -> (Option<Duration>, Fate) {
        if let Some(answered) = self.faults.unresponsive_after.filter(|n| self.posted > *n) {
            let status = if answered == 0 { Status::UNREACHABLE } else { Status::UNRESPONSIVE };
            return (Some(RESPONSE_TIMEOUT), Fate::Fail(status));
        }
        if header.op == Op::READ && self.chance(self.faults.read_error) {
            return (None, Fate::Fail(Status::REMOTE_BAD_ADDRESS));
        }
        let not_ready = header.op == Op::SEND && self.chance(self.faults.rnr);
        if not_ready && header.rnr_retry != RNR_RETRY_FOREVER {
            return (None, Fate::Fail(Status::RNR));
        }
        let late = not_ready || self.chance(self.faults.reorder);
        (late.then(|| Duration::from_micros(self.rng.u64(200..2000))), Fate::Launch)
    }

    pub(super) fn release_held(&mut self) {
        let now = os::now();
        while let Some(entry) = self.held.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((_, number), fate) = entry.remove_entry();
            self.meet(number, fate);
        }
    }

    fn meet(&mut self, number: u64, fate: Fate) {
        let (Some(flight), Some(fabric)) = (self.flights.get_mut(&number), &mut self.fabric) else {
            return;
        };
        let route = match fate {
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
                self.pump(id);
            }
            // Nothing tells a datagram's sender that it was lost.
            Err(_) if flight.header.op == Op::DATAGRAM => self.finish(number, Status::OK),
            Err(status) => self.finish(number, status),
        }
    }

    /// Sends what is queued on a link, and issues fragments for as long as it takes them.
    pub(super) fn pump(&mut self, id: LinkId) {
        while let Some(fabric) = &mut self.fabric {
            fabric.flush(id);
            let Some(link) = fabric.link(id) else { return };
            if link.unsent_bytes() > 0 || link.asked_bytes >= READ_WINDOW_BYTES {
                return;
            }
            let Some(number) = link.waiting.pop_front() else {
                return;
            };
            let Some(flight) = self.flights.get_mut(&number) else {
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
            self.count(header.source.gid, |counts| counts.transmitted(carried as usize));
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
                self.count(header.source.gid, |counts| counts.received(payload.len()));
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
        if status != Status::OK || header.is_last_fragment() {
            self.finish(header.flight, status);
        }
    }

    /// The peer's process has ended, and its queue pairs with it.
    pub(super) fn fail_flights_on(&mut self, id: LinkId) {
        let lost = self.flights.values().filter(|flight| flight.link == Some(id));
        for header in lost.map(|flight| flight.header).collect::<Vec<_>>() {
            let status = if header.op == Op::DATAGRAM { Status::OK } else { Status::BAD_DEST_QPN };
            self.finish(header.flight, status);
        }
    }

    fn finish(&mut self, number: u64, status: Status) {
        let Some(Flight { wr_id, header, .. }) = self.flights.remove(&number) else {
            return;
        };
        let bytes = u64::from(header.total_bytes);
        self.count(header.source.gid, |counts| {
            counts.unresponsive_remote_events += u64::from(status == Status::UNRESPONSIVE);
            let (wrs, total) = match (header.op, status) {
                (Op::READ, Status::OK) => (&mut counts.rdma_read_wrs, &mut counts.rdma_read_bytes),
                (Op::WRITE, Status::OK) => (&mut counts.rdma_write_wrs, &mut counts.rdma_write_bytes),
                (_, Status::OK) => (&mut counts.send_wrs, &mut counts.send_bytes),
                (Op::READ, _) => return counts.rdma_read_wr_err += 1,
                (Op::WRITE, _) => return counts.rdma_write_wr_err += 1,
                _ => return,
            };
            *wrs += 1;
            *total += bytes;
        });
        // libefa reports a read as a send, and the provider has come to rely on that.
        let opcode = if header.op == Op::WRITE { sys::IBV_WC_RDMA_WRITE } else { sys::IBV_WC_SEND };
        if let Some(qp) = self.qps.get(&header.source) {
            let completion = Completion { wr_id, status, opcode, qp: header.source, ..Completion::default() };
            self.complete(qp.config.send_cq, completion);
        }
    }
}
