//! Where hardware is strict, so is the device.

#![allow(clippy::undocumented_unsafe_blocks, reason = "every block is a verb on live objects")]

use super::endpoint::{DEPTH, Endpoint, Options, pair};
use super::{counter, in_lab, in_lab_then, root};
use crate::status::Status;
use crate::sys::*;
use crate::verbs::{counter::*, domain::*};
use crate::wire::Op;
use std::io::Seek;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

fn errno() -> i32 {
    std::io::Error::last_os_error().raw_os_error().unwrap()
}

fn arrive_in_order() -> bool {
    let (a, b) = pair(Options::default());
    (0..20).all(|_| {
        (0..DEPTH).for_each(|_| b.receive(DEPTH));
        (0..DEPTH).for_each(|bytes| a.request(Op::SEND, &b, bytes).post());
        (0..DEPTH).for_each(|_| _ = a.completion());
        Vec::from_iter((0..DEPTH).map(|_| b.completion().byte_len)).is_sorted()
    })
}

#[test]
fn messages_overtake_each_other_by_default() {
    in_lab("", || assert!(!arrive_in_order()));
}

#[test]
fn order_can_be_asked_for() {
    in_lab("reorder=0", || assert!(arrive_in_order()));
}

#[test]
fn a_full_completion_queue_loses_completions_and_says_so() {
    let body = || {
        let (a, b) = pair(Options { cq_depth: Some(3), ..Options::default() });
        for _ in 0..6 {
            b.receive(8);
            assert_eq!(a.request(Op::SEND, &b, 8).run(), Status::OK);
        }
        assert_eq!(std::iter::from_fn(|| b.poll()).count(), 4);
    };
    in_lab_then("", body, |_, output| assert!(String::from_utf8_lossy(&output.stderr).contains("has overflowed")));
}

#[test]
fn registered_pages_count_against_a_lowered_memlock() {
    in_lab("", || unsafe {
        let a = Endpoint::new(0, Options::default());
        std::env::set_var("FABCHECK_DEVICE_MEMLOCK", u64::MAX.to_string());
        let limit = libc::rlimit { rlim_cur: 1 << 16, rlim_max: 1 << 16 };
        assert_eq!(libc::setrlimit(libc::RLIMIT_MEMLOCK, &limit), 0);
        let ibv_mr { pd, addr, .. } = *a.mr;
        assert_eq!((ibv_reg_mr(pd, addr, 8, 0), errno()), (null_mut(), libc::ENOMEM));
        ibv_dereg_mr(a.mr);
        assert!(!ibv_reg_mr(pd, addr, 8, 0).is_null());
    });
}

#[test]
fn a_region_above_the_largest_is_refused() {
    in_lab("largest-region=16777216", || unsafe {
        let a = Endpoint::new(0, Options::default());
        let mut memory = vec![0u8; (16 << 20) + 1];
        let mut register = |bytes| ibv_reg_mr((*a.mr).pd, memory.as_mut_ptr().cast(), bytes, 0);
        assert!(!register(16 << 20).is_null());
        assert_eq!((register((16 << 20) + 1).is_null(), errno()), (true, libc::ENOMEM));
    });
}

#[test]
fn unmapped_memory_does_not_crash_the_device() {
    in_lab("", || unsafe {
        let (a, b) = pair(Options::default());
        let page = libc::mmap(null_mut(), 4096, 3, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
        let lkey = (*ibv_reg_mr((*a.mr).pd, page, 4096, IBV_ACCESS_LOCAL_WRITE)).lkey;
        libc::mprotect(page, 4096, libc::PROT_NONE);
        let run = |op| a.request(op, &b, 8).with(|r| r.local = ibv_sge { addr: page as u64, length: 8, lkey }).run();
        assert_eq!([run(Op::READ), run(Op::WRITE)], [Status::OK, Status::INVALID_LKEY]);
    });
}

#[test]
fn device_memory_is_reached_by_its_address_and_as_a_dma_buf() {
    in_lab("", || unsafe {
        let (a, b) = pair(Options::default());
        let mut file =
            std::fs::File::from(rustix::fs::memfd_create("fabcheck-hmem", rustix::fs::MemfdFlags::empty()).unwrap());
        file.set_len(2 << 16).unwrap();
        file.seek(std::io::SeekFrom::Start(1 << 16)).unwrap();
        let hidden = libc::mmap(null_mut(), 1 << 16, libc::PROT_NONE, libc::MAP_SHARED, file.as_raw_fd(), 1 << 16);
        let (pd, addr) = ((*a.mr).pd, hidden as u64 + 100);
        let by_address = ibv_reg_mr(pd, addr as _, 50, IBV_ACCESS_LOCAL_WRITE);
        let by_fd = ibv_reg_dmabuf_mr(pd, 100, 50, addr, file.as_raw_fd(), 0);
        let expected = b.bytes(50);
        let sge = |mr: *mut ibv_mr| ibv_sge { addr, length: 50, lkey: (*mr).lkey };
        assert_eq!(a.request(Op::READ, &b, 50).with(|r| r.local = sge(by_address)).run(), Status::OK);
        let write = a.request(Op::WRITE, &b, 50).with(|r| (r.local, r.remote.addr) = (sge(by_fd), r.remote.addr + 7));
        assert_eq!((write.run(), &b.bytes(57)[7..]), (Status::OK, &expected[..]));
        assert_eq!((ibv_reg_dmabuf_mr(pd, 0, 50, 0, 1, 0), errno()), (null_mut(), libc::EINVAL));
    });
}

#[test]
fn both_sides_must_agree_on_unsolicited_writes() {
    in_lab("", || {
        let a = Endpoint::new(0, Options { efa_flags: EFADV_QP_UNSOLICITED_WRITE_RECV, ..Options::default() });
        let b = Endpoint::new(1, Options::default());
        b.handle_for(a.gid);
        assert_eq!(a.request(Op::WRITE, &b, 8).run(), Status::OK);
        assert_eq!(a.request(Op::WRITE, &b, 8).with(|r| r.immediate = Some(1)).run(), Status::FEATURE_MISMATCH);
    });
}

#[test]
fn a_wide_queue_pair_sends_80_bytes_inline() {
    in_lab("", || {
        let (a, b) = pair(Options { inline_bytes: Some(80), ..Options::default() });
        b.receive(80);
        assert_eq!(a.request(Op::SEND, &b, 81).with(|r| r.inline = true).try_post(), libc::EINVAL);
        assert_eq!(a.request(Op::SEND, &b, 80).with(|r| r.inline = true).run(), Status::OK);
        assert_eq!(a.bytes(80), b.bytes(80));
    });
}

#[test]
fn a_completion_counter_counts_what_it_is_attached_for() {
    in_lab("", || unsafe {
        let (a, b) = pair(Options::default());
        let counter = ibv_create_comp_cntr(a.context, &mut Default::default());
        let attach = || {
            ibv_qp_attach_comp_cntr(a.qp, counter, &mut ibv_qp_attach_comp_cntr_attr { comp_mask: 0, op_mask: 1 << 4 })
        };
        assert_eq!(attach(), libc::EINVAL);
        a.enter(&[IBV_QPS_RESET]);
        assert_eq!((attach(), attach(), ibv_destroy_comp_cntr(counter)), (0, libc::EBUSY, libc::EBUSY));
        a.enter(&[IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS]);
        ibv_set_comp_cntr(counter, 10);
        a.request(Op::READ, &b, 8).run();
        a.request(Op::WRITE, &b, 8).run();
        a.request(Op::WRITE, &b, 8).with(|r| r.remote.lkey += 1).run();
        let (mut successes, mut errors) = (0, 0);
        assert_eq!((ibv_read_comp_cntr(counter, &mut successes), ibv_read_err_comp_cntr(counter, &mut errors)), (0, 0));
        assert_eq!((successes, errors), (11, 1));
    });
}

#[test]
fn reading_the_counters_moves_the_admin_ones() {
    in_lab("", || {
        let commands = || {
            std::thread::sleep(std::time::Duration::from_millis(15));
            fabcheck_agent::sysfs::snapshot(&root()).unwrap().devices["rdmap16s0"].files["hw_counters/submitted_cmds"]
                .clone()
        };
        assert_ne!(commands(), commands());
    });
}

#[test]
fn a_refused_send_can_be_counted() {
    let body = || {
        let (a, b) = pair(Options { rnr_retry: Some(0), ..Options::default() });
        assert_eq!(a.request(Op::SEND, &b, 8).run(), Status::RNR);
    };
    in_lab_then("count-refused-sends=1", body, |root, _| assert_eq!(counter(root, 0, "send_bytes"), 8));
}

#[test]
fn a_port_that_is_down_carries_nothing_either_way() {
    in_lab("", || {
        super::sysfs::break_device(&root(), 1, "port-down=1", true).unwrap();
        let (a, b) = pair(Options::default());
        assert_eq!([a.request(Op::READ, &b, 8).run(), b.request(Op::READ, &a, 8).run()], [Status::UNREACHABLE; 2]);
    });
}
