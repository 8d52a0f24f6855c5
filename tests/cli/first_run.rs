//! What a first run on real hosts may meet, played on the lab.

use fabcheck_needs::needs;
use serde_json::json;

use crate::common::namespace::Namespace;
use crate::common::{Said, Sandbox, case};

const MESSAGE: &str = "workload: {kind: tagged-bw, size: 64, iterations: 1}";

/// Each host is in a network of its own, with one link to fabcheck and another to its peer.
#[needs(namespaces)]
#[test]
fn hosts_find_each_other_where_their_ssh_addresses_lead_nowhere() {
    let (sandbox, program) = (Sandbox::new(), env!("CARGO_BIN_EXE_fabcheck"));
    let [here, a, b] = [(); 3].map(|()| Namespace::new("--net"));
    let shell = |namespace: &Namespace, script: &str| {
        Said::from(namespace.enter(&sandbox, "sh").args(["-ec", script]).output().unwrap())
    };
    let up = |link: &str, address: &str| {
        format!(
            "echo 1 >/proc/sys/net/ipv4/conf/{link}/route_localnet; ip link set {link} up; ip addr add {address} dev {link}"
        )
    };
    shell(&a, &format!("ip link add fabric type veth peer name fabric netns {}", b.id())).expect(0, &[]);
    let mut hosts = json!({});
    for (number, name, host) in [(2, "a", &a), (3, "b", &b)] {
        let (near, far) = (format!("192.0.2.{}", 4 * number + 1), format!("192.0.2.{}", 4 * number + 2));
        let link = format!("ip link add to-{name} type veth peer name login netns {}", host.id());
        let (near_end, far_end) = (up(&format!("to-{name}"), &format!("{near}/30")), up("login", &format!("{far}/30")));
        shell(&here, &format!("{link}; {near_end}; ip route add 127.0.0.{number} via {far}")).expect(0, &[]);
        let fabric = up("fabric", &format!("203.0.113.{number}/24"));
        shell(host, &format!("ip link set lo up; {far_end}; {fabric}; '{program}' lab up --dir {name}")).expect(0, &[]);
        let Ok(fabcheck::spec::hosts::HostSource::Hosts(lab)) =
            fabcheck::spec::hosts::HostSource::load(&sandbox.path(&format!("{name}/hosts.yaml")))
        else {
            panic!("no lab is up")
        };
        let own = &lab.hosts[name];
        hosts[name] =
            json!({"address": own.address, "port": own.port, "identity": own.identity, "known_hosts": own.known_hosts});
    }
    sandbox.write("suite.yaml", case(&format!("provider: tcp\n{MESSAGE}\ntimeout: 30s")));
    let run = |hosts: &serde_json::Value| {
        sandbox.write("hosts.yaml", json!({"hosts": hosts}).to_string());
        shell(&here, &format!("'{program}' run suite.yaml --out out"))
    };
    run(&hosts).expect(0, &["1 passed"]);
    assert!(sandbox.read("out/run.json").contains("--connect 203.0.113.2:"));
    hosts["a"]["fabric_address"] = hosts["a"]["address"].clone();
    run(&hosts).expect(1, &["cannot reach the server", "`fabric_address`"]);
    for name in ["a", "b"] {
        sandbox.run(&["lab", "down", "--dir", name]).expect(0, &[]);
    }
}

#[test]
fn a_fault_of_set_up_comes_with_its_cure() {
    for (keys, cure) in
        [("faults: {unresponsive: 0}", "security group"), ("faults: {other-zone: true}", "one availability zone")]
    {
        Sandbox::new().run_suite(&case(&format!("provider: efa\n{MESSAGE}\n{keys}")), &[]).expect(1, &[cure]);
    }
    let limited = ["--wrap", "sh -c 'ulimit -S -l 1024; exec \"$@\"' sh"];
    let said = Sandbox::new().run_suite(&case(&format!("provider: efa\n{MESSAGE}")), &limited);
    said.expect(1, &["Cannot allocate memory", "memlock unlimited"]);
}

#[test]
fn the_memlock_limit_of_a_login_profile_holds_for_programs() {
    let sandbox = Sandbox::new();
    sandbox.write(".profile", "ulimit -S -l 60\n");
    sandbox.write("hosts.yaml", "hosts: {here: {transport: local, login: true}}");
    sandbox.write("suite.yaml", case("client_command: [sh, -c, ulimit -l]\nassert: [client.stdout =~ '^60$']"));
    Said::from(sandbox.command(&["run", "suite.yaml"]).env("SHELL", "/bin/sh").output().unwrap()).expect(0, &[]);
}

#[test]
fn a_protocol_is_told_even_if_refused_sends_are_counted() {
    let keys = "provider: efa\nworkload: {kind: tagged-bw, size: 64, iterations: 20, warmup: 0, window: 1}\n\
                faults: {rnr: 0.5, count-refused-sends: true}\nprotocol: eager\n\
                assert: [client.send_wrs > server.recv_wrs + 5]";
    Sandbox::new().run_suite(&case(keys), &[]).expect(0, &["1 passed"]);
}

fn the_lab_is_as_calibration_assumes(flags: &[String]) {
    let flags = Vec::from_iter(flags.iter().map(String::as_str));
    Sandbox::new().run(&[&["run", "suites/calibration.yaml", "--lab"], &flags[..]].concat()).expect(0, &[", 0 failed"]);
}
test_on_each_libfabric!(the_lab_is_as_calibration_assumes);

#[test]
fn calibration_fails_on_a_device_that_counts_refused_sends() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts.yaml", "lab: {faults: {count-refused-sends: true, rnr: 0.01}}");
    let said = sandbox.run(&["run", "suites/calibration.yaml", "-k", "a-refused-send-counts-once"]);
    said.expect(1, &["client.send_wrs == server.recv_wrs"]);
}

#[needs(hmem)]
#[test]
fn a_gpu_case_takes_the_nearest_device_and_skips_without_peer_to_peer() {
    let (sandbox, prefix) = (Sandbox::new(), std::env::var("FABCHECK_HMEM_PREFIX").unwrap());
    let keys = "provider: efa\nworkload: {kind: read-bw, memory: cuda, iterations: 1}\nrequires: [rdma-read]";
    sandbox.write("suite.yaml", case(keys));
    let run = |lab: &str| {
        sandbox.write("hosts.yaml", format!("lab: {{instance_types: [p5], {lab}}}"));
        sandbox.run(&["run", "suite.yaml", "--libfabric", &prefix])
    };
    // The first GPU is beside the fourth device.
    run("broken: [{host: b, device: 0, faults: {read-error: 1}}]").expect(0, &[]);
    run("broken: [{host: b, device: 3, faults: {read-error: 1}}]").expect(1, &[]);
    run("faults: {no-p2p: true}").expect(4, &["efa_nv_peermem"]);
}

#[test]
fn tables_are_kept_apart_and_a_pass_shows_the_nearest_miss() {
    let sandbox = Sandbox::new();
    let table = "# Size Latency (us)\n8 1.5\n64 4.9\n512 2.0\n";
    let file = sandbox.write("osu.txt", format!("{table}# Size Bandwidth (MB/s)\n8 7.0\n"));
    sandbox.write("hosts.yaml", "hosts: {here: {transport: local}}");
    let run = |assertion: &str| {
        sandbox.write("suite.yaml", case(&format!("client_command: [cat, {file:?}]\nassert: [{assertion}]")));
        sandbox.run(&["run", "suite.yaml"])
    };
    run("result.latency_us < 5").expect(0, &["nearest to failing at 64 bytes of table 1"]);
    run("result.mb_per_sec > 8").expect(1, &["at 8 bytes of table 2"]);
    sandbox.run(&["bench", "model", "--fit", "osu.txt"]).expect(2, &["it holds 2 tables"]);
}
