//! Values, each oddity of real hosts, and the formats.

use serde_json::{Value, json};

use super::tree::{MAX, NO_PMA, hw, json, path, with_efa};
use crate::common::Sandbox;

#[test]
fn thirty_two_devices_near_the_top_sum_exactly_in_every_format() {
    let sandbox = Sandbox::new();
    for index in 0..32 {
        let name = format!("rdmap{index}s0");
        sandbox.efa(&name);
        sandbox.set(hw(&name, "tx_bytes"), MAX - index);
    }
    let sum = (32 * u128::from(MAX) - 496).to_string();
    sandbox.counters("show", &[]).expect(0, &["32 devices", &sum, "Sent on the wire"]);
    sandbox.counters("show", &["--json"]).expect(0, &[&format!("\"tx_bytes\": {sum},")]);
    sandbox.counters("show", &["--format", "csv"]).expect(0, &[&format!(",,,tx_bytes,{sum},bytes,,false,\n")]);
    let one = format!("device=\"rdmap1s0\",port=\"1\",emulated=\"false\"}} {}\n", MAX - 1);
    let said = sandbox.counters("show", &["--format", "prometheus"]);
    said.expect(0, &[&one]);
    assert_eq!(said.stdout.matches("# TYPE fabcheck_rdma_tx_bytes_total counter").count(), 1);
    assert!(!said.stdout.contains("lifespan"));
    let said = sandbox.counters("show", &["--device", "rdmap2s0", "--per-device"]);
    assert!(!said.expect(0, &["rdmap2s0/1", &(MAX - 2).to_string()]).stdout.contains("rdmap1s0"));
    sandbox.counters("show", &["--device", "rdmap2s"]).expect(2, &["Did you mean `rdmap2s0`"]);
}

#[test]
fn a_port_without_a_pma_or_without_the_folder_leaves_the_others_whole() {
    let sandbox = with_efa();
    sandbox.standard("efa_0", NO_PMA);
    sandbox.device("irdma0", "ice");
    sandbox.set(hw("irdma0", "ip4InDiscards"), 3);
    let host = sandbox.shown();
    assert_eq!((&host["totals"]["port_xmit_data"], &host["totals"]["tx_bytes"]), (&Value::Null, &json!(0)));
    assert_eq!(host["errors"], json!({"ip4InDiscards": 3}));

    sandbox.mlx5("mlx5_0");
    sandbox.set(path("mlx5_0", "ports/1/counters/port_xmit_data"), 1000);
    sandbox.set(path("mlx5_0", "ports/2/counters/port_xmit_data"), 1);
    sandbox.set(path("mlx5_0", "ports/1/counters/port_rcv_data"), MAX - 1);
    assert_eq!(sandbox.shown()["totals"]["port_xmit_data"], 4004);
    sandbox
        .counters("show", &[])
        .expect(0, &[&(4 * u128::from(MAX - 1)).to_string(), "12 counters cannot be read on efa_0", NO_PMA]);
}

#[test]
fn what_cannot_be_read_spoils_its_sum_and_no_other() {
    let sandbox = with_efa();
    sandbox.efa("efa_1");
    sandbox.set(hw("efa_0", "rx_drops"), 5);
    sandbox.set(hw("efa_1", "rx_drops"), NO_PMA);
    sandbox.set(hw("efa_1", "tx_pkts"), "18446744073709551616");
    std::fs::remove_file(sandbox.path(&hw("efa_1", "rx_pkts"))).unwrap();
    std::fs::create_dir(sandbox.path(&hw("efa_1", "rx_pkts"))).unwrap();
    let host = sandbox.shown();
    let spoilt: Vec<_> = host["problems"].as_object().unwrap().keys().collect();
    assert_eq!(spoilt, ["rx_drops", "rx_pkts", "tx_pkts"]);
    assert!(spoilt.iter().all(|name| host["totals"][name].is_null()));
    assert_eq!((&host["totals"]["tx_bytes"], &host["errors"]), (&json!(0), &json!({"rx_drops": 5})));

    // A link to itself cannot be listed even by root.
    let folder = sandbox.path(&path("efa_1", "hw_counters"));
    std::fs::remove_dir_all(&folder).unwrap();
    std::os::unix::fs::symlink("hw_counters", folder).unwrap();
    assert!(sandbox.shown()["totals"]["reg_mr_err"].is_null());
    sandbox.counters("show", &[]).expect(0, &["efa_1: cannot list hw_counters"]);
}

#[test]
fn extended_counters_are_preferred_and_narrow_ones_saturate() {
    let sandbox = Sandbox::new();
    sandbox.device("mlx4_0", "mlx4_core");
    sandbox.standard("mlx4_0", 0);
    sandbox.fill("mlx4_0", "ports/1/counters", "port_xmit_data port_rcv_data port_xmit_wait", u32::MAX);
    sandbox.fill("mlx4_0", "ports/1/counters", "link_downed symbol_error", 255);
    sandbox.fill("mlx4_0", "ports/1/counters", "local_link_integrity_errors port_rcv_packets", 15);
    sandbox.fill("mlx4_0", "ports/1/counters_ext", "port_xmit_data_64 port_unicast_rcv_packets", 1u64 << 40);
    sandbox.fill("mlx4_0", "ports/1/counters_ext", "port_rcv_packets_64", NO_PMA);
    let host = sandbox.shown();
    for (name, value) in [
        ("port_xmit_data", 4u64 << 40),
        ("unicast_rcv_packets", 1 << 40),
        ("symbol_error", 255),
        ("port_rcv_packets", 15),
    ] {
        assert_eq!(host["totals"][name], value, "{name}");
    }
    let saturated: Vec<_> = host["problems"].as_object().unwrap().keys().collect();
    assert_eq!(saturated, ["link_downed", "local_link_integrity_errors", "port_rcv_data", "port_xmit_wait"]);

    sandbox.mlx5("mlx5_0");
    sandbox.set(path("mlx5_0", "ports/1/counters/port_xmit_packets"), u32::MAX);
    assert_eq!(sandbox.shown()["totals"]["port_xmit_packets"], u32::MAX);
}

#[test]
fn a_name_in_two_places_is_not_counted_twice() {
    let sandbox = Sandbox::new();
    sandbox.mlx5("mlx5_0");
    sandbox.set(hw("mlx5_0", "out_of_buffer"), 1);
    sandbox.set(path("mlx5_0", "hw_counters/out_of_buffer"), 20);
    sandbox.set(path("mlx5_0", "ports/1/counters/link_downed"), 3);
    sandbox.set(hw("mlx5_0", "link_downed"), 40);
    let errors =
        json!({"device.out_of_buffer": 20, "hw_counters.link_downed": 40, "link_downed": 3, "out_of_buffer": 1});
    assert_eq!(sandbox.shown()["errors"], errors);
}

#[test]
fn no_device_is_an_answer_but_a_wrong_root_is_not() {
    let sandbox = Sandbox::new();
    sandbox.counters("show", &[]).expect(2, &["cannot read the sysfs root sys"]);
    std::fs::create_dir(sandbox.path("sys")).unwrap();
    sandbox.counters("show", &[]).expect(0, &["No RDMA device"]);
    sandbox.efa("efa_0");
    sandbox.run(&["counters", "show", "--sysfs", "sys/class/infiniband"]).expect(2, &["below the sysfs root"]);
}

#[test]
fn every_format_marks_an_emulated_device_and_keeps_names_as_text() {
    let sandbox = Sandbox::new();
    sandbox.efa("=a\"b,c");
    sandbox.set(path("=a\"b,c", "emulated"), "");
    for (format, parts) in [
        ("table", ["(emulated)", "=a\"b,c/1"]),
        ("json", ["\"emulated\": true", r#""=a\"b,c""#]),
        ("csv", [",true,", r#","'=a""b,c",1,"#]),
        ("prometheus", ["emulated=\"true\"", r#"device="=a\"b,c""#]),
    ] {
        sandbox.counters("show", &["--per-device", "--format", format]).expect(0, &parts);
    }
    assert_eq!(json(&sandbox.counters("snapshot", &[]))["emulated"], true);
}
