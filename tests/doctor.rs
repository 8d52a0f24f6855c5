//! `fabcheck doctor`, on the lab and on hand-made hosts.

mod common;

use common::Sandbox;
use serde_json::{Value, json};

#[test]
fn the_lab_is_fit_and_marked_as_emulated() {
    let sandbox = Sandbox::new();
    let said = sandbox.run(&["doctor", "--lab", "--provider", "efa"]);
    said.expect(
        0,
        &[
            "a (emulated device)",
            "libfabric.so",
            "1 x efa (emulated;",
            "port 1 ACTIVE",
            "a and b are alike",
            "0 faults",
        ],
    );
    assert!(!said.stdout.contains("Gb/sec"));
    sandbox.assert_nothing_left();
}

#[test]
fn without_a_hosts_file_it_examines_this_machine() {
    let sandbox = Sandbox::new();
    sandbox.write("sys/class/dmi/id/product_name", "c5n.18xlarge\n");
    sandbox.run(&["doctor", "--sysfs", "sys"]).expect(0, &["c5n.18xlarge", "tcp", "WARNING No RDMA device"]);
    sandbox.run(&["doctor", "--sysfs", "sys", "--provider", "nonesuch"]).expect(1, &["no usable nonesuch provider"]);
}

#[test]
fn faults_come_with_cures_and_a_pair_with_its_differences() {
    let sandbox = Sandbox::new();
    for (file, text) in [
        ("a/class/dmi/id/product_name", "p4d.24xlarge"),
        ("a/bus/pci/devices/0000:10:1b.0/vendor", "0x1d0f"),
        ("a/bus/pci/devices/0000:10:1b.0/device", "0xefa0"),
        ("b/class/infiniband/mlx5_0/fw_ver", "28.39.1002"),
        ("b/class/infiniband/mlx5_0/ports/1/state", "2: INIT"),
        ("b/class/infiniband/mlx5_0/ports/1/counters/link_downed", "255"),
        ("b/class/infiniband/mlx5_0/ports/1/counters/symbol_error", "4"),
    ] {
        sandbox.write(file, format!("{text}\n"));
    }
    let hosts = format!(
        "defaults: {{transport: local}}\nhosts:\n  a: {{sysfs: {0}/a, instance_type: p5, libfabric: {0}}}\n  \
         b: {{sysfs: {0}/b, env: {{FI_PROVIDER: tcp}}}}\n  c: {{sysfs: {0}/gone}}\npairs: {{server: a, client: b}}\n",
        sandbox.dir().display()
    );
    sandbox.write("hosts.yaml", hosts);
    sandbox.run(&["doctor", "--host", "a,b"]).expect(
        1,
        &[
            "FAULT the EFA adapter at 0000:10:1b.0",
            "modprobe efa",
            "was asked for, but",
            "says p5, but DMI says p4d.24xlarge",
            "FAULT port mlx5_0/1 is INIT",
            "subnet manager",
            "link_downed of mlx5_0 saturated",
            "symbol_error +4",
            "a and b differ",
        ],
    );
    let report: Value = serde_json::from_str(&sandbox.run(&["doctor", "--json"]).expect(3, &[]).stdout).unwrap();
    assert_eq!(report["hosts"][1]["devices"]["mlx5_0"]["firmware"], "28.39.1002");
    assert_eq!(report["hosts"][1]["providers"], json!(["tcp"]));
    assert!(report["hosts"][2]["problem"].is_string());
    let difference = json!({"what": "instance type", "server": "p4d.24xlarge", "client": "unknown"});
    assert_eq!(report["pairs"][0]["differences"][0], difference);
}
