//! Hosts over ssh, on the lab.

use super::tree::json;
use crate::common::{Sandbox, project};

#[test]
fn hosts_are_read_and_checked_over_ssh() {
    let sandbox = Sandbox::new();
    sandbox.lab_up(&[]);
    let counters =
        |verb, more: &[&str]| sandbox.run(&[&["counters", verb, "--hosts", "lab/hosts.yaml"], more].concat());
    counters("snapshot", &["--out", "before"]).expect(0, &[]);

    // The command is a fabcheck that locks these very hosts.
    let suite = project("suites/efa-runt.yaml");
    let run = ["--", env!("CARGO_BIN_EXE_fabcheck"), "run", &suite, "--hosts", "lab/hosts.yaml", "-k", "runt-read"];
    let assertions = [
        "--assert",
        "a.rdma_read_wrs >= 1 and b.rdma_read_wrs == 0",
        "--assert",
        "rdma_read_bytes == rdma_read_resp_bytes",
    ];
    counters("check", &[&assertions[..], &run].concat())
        .expect(0, &["PASS every assertion holds (emulated device)", "All 2 hosts"]);

    let report = json(counters("diff", &["before", "--json"]).expect(0, &[]));
    assert!(report["totals"]["rdma_read_bytes"].as_u64().unwrap() > 0);
    assert_eq!(report["totals"]["rdma_read_bytes"], report["hosts"][0]["totals"]["rdma_read_bytes"]);
    counters("snapshot", &["--host", "a", "--out", "a"]).expect(0, &[]);
    counters("diff", &["a", "--host", "b"]).expect(3, &["different hosts"]);
}

#[test]
fn a_host_that_fails_does_not_hide_the_others() {
    let sandbox = super::tree::with_efa();
    let host = |name: &str, root: &str| format!("  {name}: {{transport: local, sysfs: {:?}}}\n", sandbox.path(root));
    sandbox.set(super::tree::hw("efa_0", "tx_bytes"), 5);
    sandbox.write("hosts.yaml", format!("hosts:\n{}{}{}", host("n1", "sys"), host("n2", "sys"), host("n3", "gone")));
    let show = |hosts| sandbox.run(&["counters", "show", "--json", "--host", hosts]);
    assert_eq!(json(show("n[1-2]").expect(0, &[]))["totals"]["tx_bytes"], 5, "one host under two names");
    let report = json(show("n[1-3]").expect(3, &["n3: "]));
    assert_eq!(report["hosts"][1]["totals"]["tx_bytes"], 5);
    assert!(report["totals"]["tx_bytes"].is_null());
    sandbox.assert_nothing_left();
}
