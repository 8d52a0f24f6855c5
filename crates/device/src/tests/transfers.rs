//! Data arrives, and each misuse completes with EFA's status for it.

use super::endpoint::{BUFFER_BYTES, DEPTH, Endpoint, Options, pair};
use super::{counter, fork, in_lab, in_lab_then, kill, wait};
use crate::model::MTU_BYTES;
use crate::nic::UNKNOWN_AHN;
use crate::status::Status;
use crate::sys::*;
use crate::wire::Op;
use std::io::{Read, Write};

#[test]
fn a_send_is_scattered_and_names_its_sender() {
    in_lab("", || {
        let (a, b) = pair(Options::default());
        let second = ibv_sge { addr: b.sge(0).addr + 200, ..b.sge(100) };
        assert_eq!(b.receive_into(&mut [b.sge(10), second]), 0);
        assert_eq!(a.request(Op::SEND, &b, 50).run(), Status::OK);
        let wc = b.completion();
        assert_eq!((wc.wr_id, wc.opcode, wc.byte_len, wc.src_qp), (99, IBV_WC_RECV, 50, a.qpn()));
        assert_ne!(wc.slid, UNKNOWN_AHN);
        assert_eq!([&b.bytes(10), &b.bytes(240)[200..]].concat(), a.bytes(50));
    });
}

#[test]
fn reads_and_writes_move_all_their_fragments() {
    in_lab("", || {
        for op in [Op::READ, Op::WRITE] {
            let (a, b) = pair(Options::default());
            let source = if op == Op::READ { b } else { a }.bytes(BUFFER_BYTES);
            assert_eq!(a.request(op, &b, 0).run(), Status::OK);
            assert_eq!(a.request(op, &b, BUFFER_BYTES).run(), Status::OK);
            assert!(a.bytes(BUFFER_BYTES) == source && b.bytes(BUFFER_BYTES) == source);
        }
    });
}

#[test]
fn bad_keys_bounds_and_access_fail_and_touch_nothing() {
    let body = || {
        let (a, b) = pair(Options::default());
        let before = (a.bytes(BUFFER_BYTES), b.bytes(BUFFER_BYTES));
        let (local, remote) = (Status::INVALID_LKEY, Status::REMOTE_BAD_ADDRESS);
        for op in [Op::READ, Op::WRITE] {
            let good = a.request(op, &b, BUFFER_BYTES);
            assert_eq!(good.with(|r| r.local.lkey += 1).run(), local);
            assert_eq!(good.with(|r| r.local.lkey = r.remote.lkey).run(), local);
            assert_eq!(good.with(|r| r.local.addr += 1).run(), local);
            assert_eq!(good.with(|r| r.remote.lkey += 1).run(), remote);
            assert_eq!(good.with(|r| r.remote.addr += 1).run(), remote);
            assert_eq!(good.with(|r| r.remote.addr -= 1).run(), remote);
            assert_eq!(good.with(|r| r.remote.addr = u64::MAX).run(), remote);
            assert_eq!(good.with(|r| r.remote.lkey = b.key_with(IBV_ACCESS_LOCAL_WRITE)).run(), remote);
        }
        a.request(Op::READ, &b, 8).with(|r| r.local.lkey = a.key_with(0)).post();
        assert_eq!(a.completion().status, IBV_WC_LOC_PROT_ERR);
        assert!(before == (a.bytes(BUFFER_BYTES), b.bytes(BUFFER_BYTES)));
    };
    in_lab_then("", body, |root, _| {
        let counts = ["rdma_read_wr_err", "rdma_write_wr_err", "rdma_read_wrs", "rdma_write_bytes"];
        assert_eq!(counts.map(|name| counter(root, 0, name)), [9, 8, 0, 0]);
    });
}

#[test]
fn wrong_lengths_and_destinations_fail() {
    in_lab("", || {
        let (a, b) = pair(Options::default());
        let send = a.request(Op::SEND, &b, 100);
        assert_eq!(a.request(Op::SEND, &b, MTU_BYTES + 1).run(), Status::LOCAL_BAD_LENGTH);
        assert_eq!(send.with(|r| r.qpn += 1).run(), Status::BAD_DEST_QPN);
        assert_eq!(send.with(|r| r.qkey += 1).run(), Status::BAD_DEST_QPN);
        assert_eq!(send.with(|r| r.inline = true).try_post(), libc::EINVAL);
        b.receive(99);
        assert_eq!((send.run(), b.status()), (Status::REMOTE_BAD_LENGTH, Status::LOCAL_BAD_LENGTH));
        b.close();
        assert_eq!(send.run(), Status::BAD_DEST_QPN);
    });
}

#[test]
fn a_stranger_may_send_inline_but_not_read() {
    in_lab("", || {
        let [a, b] = [0, 1].map(|device| Endpoint::new(device, Options::default()));
        assert_eq!(a.request(Op::READ, &b, 8).run(), Status::UNKNOWN_PEER);
        b.receive(32);
        assert_eq!(a.request(Op::SEND, &b, 32).with(|r| (r.inline, r.local.lkey) = (true, 0)).run(), Status::OK);
        assert_eq!((b.completion().slid, b.bytes(32)), (UNKNOWN_AHN, a.bytes(32)));
    });
}

#[test]
fn a_receiver_that_is_not_ready_is_retried_as_asked() {
    in_lab("", || {
        let (patient, b) = pair(Options::default());
        patient.request(Op::SEND, &b, 8).post();
        for retries in [0, 2] {
            let a = Endpoint::new(0, Options { rnr_retry: Some(retries), ..Options::default() });
            a.request(Op::SEND, &b, 8).post();
            let wc = a.completion();
            assert_eq!((wc.status, Status(wc.vendor_err)), (IBV_WC_RNR_RETRY_EXC_ERR, Status::RNR));
        }
        assert!(patient.poll().is_none());
        b.receive(8);
        assert_eq!((patient.status(), b.completion().src_qp), (Status::OK, patient.qpn()));
    });
}

#[test]
fn a_send_queue_is_full_until_it_is_polled() {
    in_lab("", || {
        let (a, b) = pair(Options::default());
        let write = a.request(Op::WRITE, &b, 8);
        (0..DEPTH).for_each(|_| write.post());
        assert_eq!(write.try_post(), libc::ENOMEM);
        assert_eq!((a.status(), write.try_post()), (Status::OK, 0));
    });
}

#[test]
fn immediate_data_consumes_a_receive_unless_unsolicited() {
    in_lab("", || {
        for (efa_flags, wr_id) in [(0, 99), (EFADV_QP_UNSOLICITED_WRITE_RECV, 0)] {
            let (a, b) = pair(Options { efa_flags, rnr_retry: Some(0), ..Options::default() });
            let write = a.request(Op::WRITE, &b, BUFFER_BYTES).with(|r| r.immediate = Some(42));
            if efa_flags == 0 {
                assert_eq!(write.run(), Status::RNR);
                b.receive(0);
            }
            assert_eq!(write.run(), Status::OK);
            let wc = b.completion();
            assert_eq!((wc.wr_id, wc.opcode, wc.byte_len), (wr_id, IBV_WC_RECV_RDMA_WITH_IMM, BUFFER_BYTES));
            // SAFETY: both members of the union are integers.
            let immediate = unsafe { wc.__bindgen_anon_1.imm_data };
            assert_eq!((wc.wc_flags, immediate), (IBV_WC_WITH_IMM, 42));
        }
    });
}

#[test]
fn a_datagram_is_dropped_or_lands_after_the_routing_header() {
    in_lab("", || {
        let (a, b) = pair(Options { datagram: true, ..Options::default() });
        assert_eq!(a.request(Op::SEND, &b, 20).run(), Status::OK);
        super::eventually(|| counter(&super::root(), 1, "rx_drops") == 1);
        b.receive(50);
        assert_eq!(a.request(Op::SEND, &b, 10).run(), Status::OK);
        assert_eq!((b.completion().byte_len, &b.bytes(50)[40..]), (50, &a.bytes(10)[..]));
    });
}

#[test]
fn an_armed_queue_wakes_a_program_that_does_not_poll() {
    in_lab("", || {
        let (a, b) = pair(Options::default());
        b.receive(8);
        b.arm();
        a.request(Op::SEND, &b, 8).post();
        assert_eq!((b.event(), b.status()), (b.cq, Status::OK));
    });
}

#[test]
fn a_busy_process_is_read_and_a_killed_one_is_replaced() {
    in_lab("", || {
        let a = Endpoint::new(0, Options::default());
        let (mut ours, mut theirs) = std::os::unix::net::UnixStream::pair().unwrap();
        let child = fork(|| {
            let b = Endpoint::new(1, Options::default());
            b.handle_for(a.gid);
            let sge = b.sge(0);
            theirs.write_all(&[sge.addr, sge.lkey.into()].map(u64::to_ne_bytes).concat()).unwrap();
            std::thread::sleep(std::time::Duration::from_secs(30));
        });
        let [addr, key] = [(); 2].map(|()| {
            let mut word = [0; 8];
            ours.read_exact(&mut word).unwrap();
            u64::from_ne_bytes(word)
        });
        let twin = Endpoint::new(1, Options::default());
        let read = a.request(Op::READ, &twin, BUFFER_BYTES);
        let read = read.with(|r| (r.qpn, r.remote.addr, r.remote.lkey) = (0, addr, key as u32));
        assert_eq!((twin.qpn(), read.run()), (1, Status::OK));
        assert!(a.bytes(BUFFER_BYTES) == twin.bytes(BUFFER_BYTES));

        a.request(Op::SEND, &twin, 8).with(|r| r.qpn = 0).post();
        kill(child);
        wait(child);
        assert_eq!((a.status(), read.run()), (Status::BAD_DEST_QPN, Status::BAD_DEST_QPN));
        let heir = Endpoint::new(1, Options::default());
        heir.receive(8);
        assert_eq!((heir.qpn(), a.request(Op::SEND, &heir, 8).run()), (0, Status::OK));
    });
}

#[test]
fn only_memory_that_could_be_pinned_is_registered() {
    in_lab("", || {
        static READ_ONLY: [u8; 64] = [1; 64];
        let a = Endpoint::new(0, Options::default());
        // SAFETY: the domain is live, and no work request names these regions.
        let registers = |address: *const u8, bytes, access| unsafe {
            !crate::verbs::domain::ibv_reg_mr((*a.mr).pd, address as _, bytes, access).is_null()
        };
        assert!(registers(READ_ONLY.as_ptr(), 64, IBV_ACCESS_REMOTE_READ));
        assert!(!registers(READ_ONLY.as_ptr(), 64, IBV_ACCESS_LOCAL_WRITE));
        assert!(!registers(READ_ONLY.as_ptr(), 0, 0));
        assert!(!registers(READ_ONLY.as_ptr(), usize::MAX, 0));
        assert!(!registers(std::ptr::null(), 64, 0));
    });
}
