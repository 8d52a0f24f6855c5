//! The sysfs tree, its counters and the trace.

use super::endpoint::{Options, open, pair};
use super::{MODEL, counter, eventually, fork, in_lab, in_lab_then, kill, root, sysfs, wait};
use crate::model::discover;
use crate::status::Status;
use crate::verbs::domain::ibv_alloc_pd;
use crate::verbs::qp::{efadv_create_driver_qp, efadv_create_qp_ex, ibv_create_qp};
use crate::wire::Op;
use std::fs;

pub fn send_once(bytes: u32) {
    let (a, b) = pair(Options::default());
    b.receive(bytes);
    assert_eq!(a.request(Op::SEND, &b, bytes).run(), Status::OK);
}

/// Puts the next periodic publication out of reach.
fn lengthen_lifespan() {
    fs::write(root().join("class/infiniband/rdmap16s0/ports/1/hw_counters/lifespan"), "60000").unwrap();
}

#[test]
fn counts_lag_and_are_complete_on_close() {
    in_lab("", || {
        lengthen_lifespan();
        let (a, b) = pair(Options::default());
        b.receive(100);
        for (op, bytes) in [(Op::SEND, 100), (Op::READ, 200_000), (Op::WRITE, 10_000)] {
            assert_eq!(a.request(op, &b, bytes).run(), Status::OK);
        }
        assert_eq!(counter(&root(), 0, "send_wrs"), 0);
        a.close();
        let expected = [
            ("send_wrs", 1, 0),
            ("send_bytes", 100, 0),
            ("recv_wrs", 0, 1),
            ("recv_bytes", 0, 100),
            ("rdma_read_wrs", 1, 0),
            ("rdma_read_bytes", 200_000, 0),
            ("rdma_read_resp_bytes", 0, 200_000),
            ("rdma_write_wrs", 1, 0),
            ("rdma_write_bytes", 10_000, 0),
            ("rdma_write_recv_bytes", 0, 10_000),
            ("tx_bytes", 10_100, 200_000),
            ("rx_bytes", 200_000, 10_100),
            ("tx_pkts", 5, 23),
            ("rx_pkts", 23, 5),
        ];
        let found = expected.map(|(name, ..)| (name, counter(&root(), 0, name), counter(&root(), 1, name)));
        assert_eq!(found, expected);
    });
}

#[test]
fn each_refused_queue_pair_is_a_failed_command() {
    let body = || {
        let context = open(0);
        // SAFETY: the context is open, and the attributes are valid, though they name no queue.
        let made = unsafe {
            let pd = ibv_alloc_pd(context);
            [
                ibv_create_qp(pd, &mut Default::default()),
                efadv_create_driver_qp(pd, &mut Default::default(), 9),
                efadv_create_qp_ex(context, &mut Default::default(), &mut Default::default(), 1),
                efadv_create_qp_ex(context, &mut Default::default(), &mut Default::default(), 16),
            ]
        };
        assert!(made.iter().all(|qp| qp.is_null()));
    };
    in_lab_then("", body, |root, _| {
        let read = |name| fs::read_to_string(root.join("class/infiniband/rdmap16s0/hw_counters").join(name)).unwrap();
        assert_eq!(["submitted_cmds", "cmds_err", "create_qp_err"].map(read), ["5\n", "4\n", "4\n"]);
    });
}

#[test]
fn processes_add_up_while_a_reader_sees_only_whole_values() {
    let body = || {
        send_once(1);
        let children = [(); 8].map(|()| fork(|| (0..5).for_each(|_| send_once(10))));
        let mut last = 0;
        eventually(|| {
            let before = std::mem::replace(&mut last, counter(&root(), 0, "send_bytes"));
            assert!(last >= before);
            last == 401
        });
        assert_eq!(children.map(wait), [0; 8]);
    };
    in_lab_then("", body, |root, _| {
        assert_eq!([counter(root, 0, "send_wrs"), counter(root, 1, "recv_bytes")], [41, 401])
    });
}

#[test]
fn a_killed_process_keeps_its_counts_and_its_trace() {
    let body = || {
        lengthen_lifespan();
        let killed = fork(|| {
            send_once(1000);
            kill(std::process::id() as libc::pid_t);
        });
        assert_eq!(wait(killed), libc::SIGKILL);
        send_once(7);
    };
    in_lab_then("", body, |root, _| {
        assert_eq!(counter(root, 0, "send_bytes"), 1007);
        assert_eq!(fs::read_to_string(root.join("trace")).unwrap().lines().count(), 2);
    });
}

#[test]
fn the_trace_is_cut_once_at_its_limit() {
    let body = || {
        (0..6).for_each(|_| send_once(3));
    };
    in_lab_then("", body, |root, _| {
        let trace = fs::read_to_string(root.join("trace")).unwrap();
        let lines: Vec<_> = trace.lines().map(|line| line.split_once(',').unwrap().1).collect();
        let first = concat!(
            r#""op":"send","src_gid":"fe80::ef:a0ff:fe00:0","src_qpn":0,"#,
            r#""dst_gid":"fe80::ef:a0ff:fe01:0","dst_qpn":0,"qkey":7,"bytes":3,"head":"000102"}"#,
        );
        assert_eq!((lines.len(), lines[0], lines[3]), (4, first, r#""op":"cut"}"#));
    });
}

#[test]
fn trees_give_each_device_its_own_gid() {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path();
    let mut gids = std::collections::BTreeSet::new();
    for host in [0, 1, u16::MAX] {
        let root = root.join(host.to_string());
        sysfs::write_tree(&root, host, &sysfs::DeviceModel { devices: 32, ..MODEL }).unwrap();
        gids.extend(discover(&root).unwrap().iter().map(|model| model.gid));
    }
    assert_eq!(gids.len(), 96);
    assert!(sysfs::write_tree(root, 0, &sysfs::DeviceModel { devices: 33, ..MODEL }).is_err());

    sysfs::write_tree(root, 0, &sysfs::DeviceModel { devices: 1, rdma_write: false, ..MODEL }).unwrap();
    let [model] = &discover(root).unwrap()[..] else { panic!("expected one device") };
    assert_eq!((model.pci_device, model.rdma_read, model.rdma_write), (0xefa2, true, false));
    assert_eq!(counter(root, 0, "rdma_write_wrs"), 0);
    assert!(model.dir.join("device/driver").canonicalize().unwrap().ends_with("drivers/efa"));
}
