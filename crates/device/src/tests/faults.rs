//! Each fault does what it says.

use super::counters::send_once;
use super::endpoint::{BUFFER_BYTES, Options, caps, open, pair};
use super::{counter, eventually, fork, in_lab, in_lab_then, root, wait};
use crate::faults::Faults;
use crate::status::Status;
use crate::sys::*;
use crate::wire::Op;
use std::time::Duration;

#[test]
fn reorder_changes_the_order_and_loses_nothing() {
    in_lab("seed=1,reorder=0.5", || {
        let (a, b) = pair(Options::default());
        for bytes in 0..60 {
            b.receive(64);
            a.request(Op::SEND, &b, bytes).post();
        }
        let mut arrived: Vec<_> = (0..60).map(|_| b.completion().byte_len).collect();
        assert!(!arrived.is_sorted());
        arrived.sort();
        assert_eq!(arrived, Vec::from_iter(0..60));
    });
}

#[test]
fn rnr_fails_a_send_unless_it_retries_for_ever() {
    in_lab("rnr=1", || {
        let (a, b) = pair(Options { rnr_retry: Some(3), ..Options::default() });
        b.receive(8);
        assert_eq!(a.request(Op::SEND, &b, 8).run(), Status::RNR);
        assert!(b.poll().is_none());
        send_once(8);
    });
}

#[test]
fn read_errors_follow_the_seed() {
    in_lab("seed=5,read-error=0.5", || {
        let outcomes = || {
            let (a, b) = pair(Options::default());
            assert_eq!(a.request(Op::WRITE, &b, 8).run(), Status::OK);
            (0..32).map(|_| a.request(Op::READ, &b, 8).run().0 as u8).collect::<Vec<_>>()
        };
        let file = root().join("outcomes");
        assert_eq!(wait(fork(|| std::fs::write(&file, outcomes()).unwrap())), 0);
        let ours = outcomes();
        assert!(ours.contains(&0) && ours.contains(&(Status::REMOTE_BAD_ADDRESS.0 as u8)));
        assert_eq!(ours, std::fs::read(file).unwrap());
    });
}

#[test]
fn corrupt_flips_one_byte_and_spares_headers() {
    in_lab("corrupt=1", || {
        let cases = [(Op::SEND, 256, 0), (Op::SEND, 257, 1), (Op::READ, BUFFER_BYTES, 1), (Op::WRITE, BUFFER_BYTES, 1)];
        for (op, bytes, flipped) in cases {
            let (a, b) = pair(Options::default());
            b.receive(bytes);
            assert_eq!(a.request(op, &b, bytes).run(), Status::OK);
            assert_eq!(a.bytes(bytes).iter().zip(b.bytes(bytes)).filter(|(x, y)| *x != y).count(), flipped);
            assert!(op != Op::SEND || a.bytes(256) == b.bytes(256));
        }
    });
}

#[test]
fn a_peer_goes_silent() {
    let body = || {
        let (a, b) = pair(Options::default());
        let write = a.request(Op::WRITE, &b, 8);
        assert_eq!([(); 3].map(|()| write.run()), [Status::OK, Status::OK, Status::UNRESPONSIVE]);
    };
    in_lab_then("unresponsive=2", body, |root, _| assert_eq!(counter(root, 0, "unresponsive_remote_events"), 1));
}

#[test]
fn a_reset_takes_counters_backwards() {
    let body = || {
        send_once(8);
        eventually(|| counter(&root(), 0, "send_bytes") == 8);
    };
    in_lab_then("counter-reset=1", body, |root, _| assert_eq!(counter(root, 0, "send_bytes"), 0));
}

#[test]
fn every_reset_shows_even_on_a_port_at_zero() {
    in_lab("counter-reset=1", || {
        let path = root().join("class/infiniband/rdmap16s0/hw_counters/keep_alive_rcvd");
        let witness = || -> u64 {
            let text = std::fs::read_to_string(&path).unwrap();
            text.trim().parse().unwrap()
        };
        for _ in 0..3 {
            let before = witness();
            assert_eq!(counter(&root(), 0, "send_bytes"), 0);
            assert_eq!(wait(fork(|| send_once(8))), 0);
            assert!(witness() < before);
        }
    });
}

#[test]
fn stale_counters_never_move() {
    let body = || {
        send_once(8);
    };
    in_lab_then("counter-stale=1", body, |root, _| assert_eq!(counter(root, 0, "send_bytes"), 0));
}

#[test]
fn foreign_traffic_outlasts_the_process_and_then_ends() {
    let body = || {
        send_once(8);
    };
    in_lab_then("foreign-traffic=3000", body, |root, _| {
        let mut last = counter(root, 0, "send_wrs");
        eventually(|| counter(root, 0, "send_wrs") > last);
        eventually(|| {
            std::thread::sleep(Duration::from_millis(300));
            std::mem::replace(&mut last, counter(root, 0, "send_wrs")) == last
        });
    });
}

const BOTH: u32 = EFADV_CAPS_RDMA_READ | EFADV_CAPS_RDMA_WRITE;

#[test]
fn read_can_be_hidden() {
    in_lab("no-rdma-read=1", || {
        assert_eq!(caps(open(0)) & BOTH, EFADV_CAPS_RDMA_WRITE);
    });
}

#[test]
fn write_can_be_hidden() {
    in_lab("no-rdma-write=1", || {
        assert_eq!(caps(open(0)) & BOTH, EFADV_CAPS_RDMA_READ);
    });
}

#[test]
fn a_malformed_fault_fails_the_open() {
    let body = || {
        assert!(open(0).is_null());
    };
    in_lab_then("seed=1,rnr=lots", body, |_, output| {
        let message = "FABCHECK_DEVICE_FAULTS: \"rnr=lots\": expected a probability from 0 to 1";
        assert!(String::from_utf8_lossy(&output.stderr).contains(message));
    });
}

#[test]
fn only_well_formed_faults_parse() {
    for text in ["rnr", "rnr=", "rnr=1.5", "rnr=NaN", "seed=-1", "counter-stale=2", "x=1", "foreign-traffic=600001"] {
        assert!(Faults::parse(text).unwrap_err().contains(text));
    }
    assert_eq!(Faults::parse(" rnr = 0.25, "), Ok(Faults { rnr: 0.25, ..Faults::default() }));
}
