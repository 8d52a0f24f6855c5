//! `fabcheck mutate`: every shipped protocol check can fail, and one that cannot is found out.

use crate::common::{Said, Sandbox, libfabrics, project};

#[test]
fn every_shipped_protocol_check_is_killed() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts.yaml", "lab: {pairs: 3}");
    let suites = std::fs::read_dir(project("suites")).unwrap().flatten();
    let suites =
        suites.filter(|suite| suite.file_name().to_string_lossy().starts_with("efa-")).map(|suite| suite.path());
    let newest = libfabrics().pop().unwrap();
    let said = Said::from(sandbox.command(&["mutate"]).args(suites).args(newest).output().unwrap());
    said.expect(
        0,
        &["killed   server.rdma_read_bytes == size - 65536  (by no-runt", "(by corrupt-byte)", "and 0 survived"],
    );
}

#[test]
fn a_check_that_cannot_fail_is_listed() {
    let sandbox = Sandbox::new();
    let suite = "cases:
  - name: weak
    provider: efa
    workload: {kind: tagged-bw, size: 2M, iterations: 1, warmup: 0}
    env: {FI_EFA_USE_DEVICE_RDMA: 1}
    assert: [server.rdma_read_wrs >= 0, server.rdma_read_wrs == 1]";
    sandbox.write("suite.yaml", suite);
    let listed = [
        "SURVIVED server.rdma_read_wrs >= 0  (still passes under no-runt, no-device-rdma",
        "2 of 3 checks were killed",
    ];
    sandbox.run(&["mutate", "suite.yaml", "--lab"]).expect(1, &listed);
}
