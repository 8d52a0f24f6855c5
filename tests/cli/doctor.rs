//! `fabcheck doctor`, on the lab and on hand-made hosts.

use std::os::unix::fs::PermissionsExt;

use crate::common::Sandbox;
use serde_json::{Value, json};

#[test]
fn the_lab_is_fit_and_marked_as_emulated() {
    let sandbox = Sandbox::new();
    let said = sandbox.run(&["doctor", "--lab", "--provider", "efa"]);
    said.expect(
        0,
        &[
            "a,b (emulated device)",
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
    sandbox
        .run(&["doctor", "--sysfs", "sys", "--provider", "tcp;nonsense", "--provider", "tcp;ofi_rxm"])
        .expect(1, &["no usable tcp;nonsense provider", "1 fault,"]);
}

#[test]
fn a_vendor_s_tool_that_fails_is_not_taken_for_no_accelerator() {
    let sandbox = Sandbox::new();
    sandbox.write("sys/class/dmi/id/product_name", "p5.48xlarge\n");
    let dir = sandbox.dir().display();
    let host = format!("transport: local, sysfs: {dir}/sys, env: {{PATH: '{dir}/bin:/usr/bin:/bin'}}");
    sandbox.write("hosts.yaml", format!("hosts: {{a: {{{host}}}}}"));
    let doctor = |nvidia: &str, neuron: &str| {
        for (tool, body) in [("bin/nvidia-smi", nvidia), ("bin/neuron-ls", neuron)] {
            let file = sandbox.write(tool, format!("#!/bin/sh\n{body}\n"));
            std::fs::set_permissions(file, std::fs::Permissions::from_mode(0o755)).unwrap();
        }
        sandbox.run(&["doctor"])
    };
    doctor("echo 'No devices were found'; exit 6", "echo 'no neuron device found' >&2; exit 1")
        .expect(0, &["accelerators   none", "1 warning"]);
    doctor("echo 'GPU 0: H100 (UUID: 1)'; echo 'fell off the bus' >&2; exit 15", "exit 124")
        .expect(0, &["1 x H100", "nvidia-smi exited with 15 (fell off the bus)", "neuron-ls did not answer"]);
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
    sandbox.run(&["doctor", "--host", "c"]).expect(3, &["1 not examined"]);
    let report: Value = serde_json::from_str(&sandbox.run(&["doctor", "--json"]).expect(1, &[]).stdout).unwrap();
    assert_eq!(report["hosts"][1]["devices"]["mlx5_0"]["firmware"], "28.39.1002");
    assert_eq!(report["hosts"][1]["providers"], json!(["tcp"]));
    assert!(report["hosts"][2]["problem"].is_string());
    let difference = json!({"what": "instance type", "server": "p4d.24xlarge", "client": "unknown"});
    assert_eq!(report["pairs"][0]["differences"][0], difference);
}

#[test]
fn like_hosts_are_shown_once_and_the_odd_ones_are_named() {
    let sandbox = Sandbox::new();
    sandbox.lab_up(&["--pairs", "3", "--instance-type", "hpc7a"]);
    let doctor = || sandbox.run(&["doctor", "--hosts", "lab/hosts.yaml"]);
    assert_eq!(doctor().expect(0, &["a,b,c,d,e,f (emulated device)"]).stdout.matches("libfabric.so").count(), 1);
    let spoil = |host: &str, script: &str| {
        let script = format!("cd $SYSFS_PATH/class/infiniband; set -- *; {script}");
        assert!(sandbox.program("lab/bin/ssh").args([host, &script]).status().unwrap().success());
    };
    spoil("b", "rm $2");
    spoil("c", "echo 9.9 | tee $1/fw_ver >$2/fw_ver");
    spoil("d", "echo '1: DOWN' >$2/ports/1/state");
    doctor().expect(
        1,
        &[
            "FAULT its number of devices is 1, and that of 5 like hosts is 2",
            "its firmware is 9.9",
            "/1 is DOWN",
            "2 faults",
        ],
    );
}

#[test]
fn devices_that_a_container_was_not_given_are_no_fault() {
    let sandbox = Sandbox::new();
    sandbox.lab_up(&[]);
    let add = "cd $SYSFS_PATH/class/infiniband; mkdir -p ibp9/device/infiniband_verbs/uverbs99 ibp9/ports/1";
    assert!(sandbox.program("lab/bin/ssh").args(["a", add]).status().unwrap().success());
    let said = sandbox.run(&["doctor", "--hosts", "lab/hosts.yaml", "--host", "a"]);
    said.expect(0, &["WARNING this user cannot open /dev/infiniband/uverbs99"]);
}
