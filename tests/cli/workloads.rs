//! The built-in workloads on the efa provider, whose completions and formats differ from tcp's and shm's.

use crate::common::{Sandbox, libfabric_prefix};
use fabcheck_needs::needs;

test_on_each_libfabric!(every_kind_accepts_efas_completions);
fn every_kind_accepts_efas_completions(libfabric: &[String]) {
    let suite = "cases:
  - name: bw
    provider: efa
    workload: {sizes: [0, 5000, 70000], iterations: 2, warmup: 0}
    env: {FI_EFA_USE_DEVICE_RDMA: 0}
    matrix: {kind: [tagged-bw, msg-bw, writedata-bw, read-bw]}";
    let flags: Vec<_> = libfabric.iter().map(String::as_str).collect();
    Sandbox::new().run_suite(suite, &flags).expect(0, &["4 passed"]);
}

#[needs(libfabrics)]
#[test]
fn efa_direct_runs_what_it_advertises() {
    let suite = "cases:
  - name: bw
    provider: efa
    workload: {fabric: efa-direct, size: 4K, iterations: 2}
    matrix: {kind: [writedata-bw, read-bw, tagged-bw]}";
    let said = Sandbox::new().run_suite(suite, &["--libfabric", &libfabric_prefix("2.6")]);
    said.expect(0, &["2 passed", "1 skipped", "offers no tagged messages"]);
}

#[test]
fn a_device_without_its_provider_is_a_failure() {
    let suite = "cases: [{name: bw, provider: efa, workload: {kind: tagged-bw}, client_env: {FI_PROVIDER: ^efa}}]";
    Sandbox::new().run_suite(suite, &[]).expect(1, &["exited with status 1", "no usable provider efa"]);
}
