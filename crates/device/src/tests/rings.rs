//! The direct data path, driven as the provider drives it: by stores and loads alone.

#![allow(clippy::undocumented_unsafe_blocks, reason = "every block is a verb on live objects, or within a ring")]

use super::endpoint::{DEPTH, Endpoint, Options, QKEY, pair};
use super::{counter, eventually, in_lab, in_lab_then};
use crate::status::Status;
use crate::sys::*;
use crate::verbs::{cq::efadv_query_cq, qp::efadv_query_qp_wqs};
use std::io::Read;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

const SEND: u8 = 0x80;
const WRITE_WITH_IMMEDIATE: u8 = 0x92;

struct Direct {
    own: Endpoint,
    send: efadv_wq_attr,
    receive: efadv_wq_attr,
    cq: efadv_cq_attr,
    sent: u32,
    received: u32,
    polled: u32,
}

fn ring(doorbell: *mut u32, value: u32) {
    unsafe { AtomicU32::from_ptr(doorbell) }.store(value, SeqCst);
}

fn put(attr: &efadv_wq_attr, position: u32, fields: &[&[u8]]) {
    let bytes = fields.concat();
    let at = (position % attr.num_entries * attr.entry_size) as usize;
    unsafe { attr.buffer.add(at).copy_from(bytes.as_ptr(), bytes.len()) };
    ring(attr.doorbell, position + 1);
}

fn buffer(sge: ibv_sge) -> Vec<u8> {
    [&sge.length.to_le_bytes()[..], &sge.lkey.to_le_bytes(), &sge.addr.to_le_bytes()].concat()
}

impl Direct {
    fn pair(options: Options) -> [Self; 2] {
        <[_; 2]>::from(pair(options)).map(|own| unsafe {
            let (mut send, mut receive, mut cq) = std::mem::zeroed();
            assert_eq!(efadv_query_qp_wqs(own.qp, &mut send, &mut receive, size_of::<efadv_wq_attr>() as u32), 0);
            assert_eq!(efadv_query_cq(own.cq, &mut cq, size_of::<efadv_cq_attr>() as u32), 0);
            Self { own, send, receive, cq, sent: 0, received: 0, polled: 0 }
        })
    }

    fn post(&mut self, control: u8, peer: &Self, buffers: &[ibv_sge]) {
        let ahn = unsafe { (*self.own.handle_for(peer.own.gid)).handle as u16 };
        let phase = (self.sent / self.send.num_entries % 2) as u8;
        let halves = [self.sent as u16, u16::from_le_bytes([control, 0x1c | phase]), peer.own.qpn() as u16, 1];
        let words = [0x0102_0304, ahn.into(), QKEY, 0, 0, 0].map(u32::to_le_bytes).concat();
        let buffers = Vec::from_iter(buffers.iter().flat_map(|sge| buffer(*sge)));
        put(&self.send, self.sent, &[&halves.map(u16::to_le_bytes).concat(), &words, &buffers]);
        self.sent += 1;
    }

    fn post_receive(&mut self, bytes: u16) {
        let sge = self.own.sge(0);
        let (id, key) = ((self.received as u16).to_le_bytes(), (sge.lkey | 3 << 30).to_le_bytes());
        put(&self.receive, self.received, &[&sge.addr.to_le_bytes(), &id, &bytes.to_le_bytes(), &key]);
        self.received += 1;
    }

    /// The next entry as 16-bit halves: id, status and flags, queue pair, length, handle, source, immediate, more.
    fn completion(&mut self) -> [u16; 9] {
        let entry = unsafe { self.cq.buffer.add((self.polled % self.cq.num_entries * self.cq.entry_size) as usize) };
        let phase = u64::from(1 - self.polled / self.cq.num_entries % 2);
        eventually(|| unsafe { AtomicU64::from_ptr(entry.cast()) }.load(SeqCst) >> 24 & 1 == phase);
        self.polled += 1;
        unsafe { entry.cast::<[u16; 9]>().read() }
    }
}

#[test]
fn sends_go_round_the_rings_and_are_counted_and_traced() {
    let body = || {
        let [mut a, mut b] = Direct::pair(Options::default());
        // A program need not say again how far it has read.
        ring(b.cq.doorbell, 0);
        for round in 0..5 * DEPTH as u16 {
            // Either may come first.
            a.post(SEND, &b, &[a.own.sge(round.into())]);
            b.post_receive(1000);
            let [id, status, _, length, ..] = b.completion();
            assert_eq!((id, status as u8, length, a.completion()[0]), (round, 0, round, round));
        }
        assert_eq!(a.own.bytes(300), b.own.bytes(300));
    };
    in_lab_then("", body, |root, output| {
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        assert_eq!([counter(root, 0, "send_wrs"), counter(root, 1, "recv_wrs")], [320, 320]);
        assert!(std::fs::read_to_string(root.join("trace")).unwrap().contains(r#""direct":true"#));
    });
}

#[test]
fn an_unsolicited_write_tells_its_data_and_its_whole_length() {
    in_lab("", || {
        let [mut a, mut b] = Direct::pair(Options { efa_flags: EFADV_QP_UNSOLICITED_WRITE_RECV, ..Options::default() });
        a.post(WRITE_WITH_IMMEDIATE, &b, &[b.own.sge(0x3_0005), a.own.sge(0x3_0005)]);
        let [_, status, _, low, _, _, data_low, data_high, high] = b.completion();
        assert_eq!((status, high, low, data_high, data_low), (0xad00, 3, 5, 0x0102, 0x0304));
    });
}

#[test]
fn a_malformed_descriptor_completes_with_an_error() {
    in_lab("", || {
        let [mut a, b] = Direct::pair(Options::default());
        for (control, status) in [(0, Status::QP_INTERNAL_ERROR), (SEND | 7, Status::UNSUPPORTED_OP)] {
            a.post(control, &b, &[a.own.sge(8)]);
            assert_eq!(Status((a.completion()[1] & 0xff).into()), status);
        }
    });
}

#[test]
fn a_doorbell_arms_the_queue_for_one_event() {
    in_lab("", || {
        let [mut a, mut b] = Direct::pair(Options::default());
        let fd = unsafe { (*b.own.channel).fd };
        let mut events =
            std::mem::ManuallyDrop::new(unsafe { <std::fs::File as std::os::fd::FromRawFd>::from_raw_fd(fd) });
        crate::os::set_nonblocking(fd).unwrap();
        for (doorbell, expected) in [(None, 0), (Some(1 << 31 | 1), 8), (None, 0), (Some(1 << 31 | 1 << 29 | 3), 8)] {
            doorbell.into_iter().for_each(|value| ring(b.cq.doorbell, value));
            b.post_receive(8);
            a.post(SEND, &b, &[a.own.sge(8)]);
            a.completion();
            assert_eq!(events.read(&mut [0; 64]).unwrap_or(0), expected);
        }
    });
}
