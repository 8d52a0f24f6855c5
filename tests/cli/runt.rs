//! The runt read, end to end: real sshd, libfabric's real EFA provider, the software device.

use std::os::unix::process::CommandExt;

use fabcheck_needs::needs;

use crate::common::{Sandbox, project};

fn runt_suite(sandbox: &Sandbox, libfabric: &[String], more: &[&str]) -> crate::common::Said {
    let suite = project("suites/efa-runt.yaml");
    sandbox
        .command(&[&["run", &suite, "--lab", "--out", "out"], more].concat())
        .args(libfabric)
        .output()
        .unwrap()
        .into()
}

test_on_each_libfabric!(the_runt_suite_holds_and_is_marked_emulated_everywhere);
fn the_runt_suite_holds_and_is_marked_emulated_everywhere(libfabric: &[String]) {
    let sandbox = Sandbox::new();
    let shown = ["PASS runt-read", "(emulated device)", "server.rdma_read_wrs 1", "server.rdma_read_bytes 196608"];
    runt_suite(&sandbox, libfabric, &["--junit", "junit.xml"]).expect(0, &shown);
    sandbox.assert_nothing_left();

    let run = sandbox.json("out/run.json");
    let case = &run["cases"][0];
    assert_eq!((&run["format"], &run["emulated"], &run["complete"]), (&1.into(), &true.into(), &true.into()));
    assert_eq!(case["counters"]["server"]["rdma_read_bytes"], 196_608);
    assert!((65_537..70_000).contains(&case["counters"]["client"]["send_bytes"].as_u64().unwrap()));
    assert_eq!(case["results"][0]["verified_bytes"], 262_144);
    assert!(sandbox.read(&format!("out/{}", case["programs"]["client"]["log"].as_str().unwrap())).contains("262144"));
    assert!(sandbox.read("junit.xml").contains("emulated device"));
    // The prefixes are named after their versions, so this shows that each was really loaded.
    if let Some(prefix) = libfabric.last() {
        let (release, _) = case["libfabric"]["server"].as_str().unwrap().rsplit_once('.').unwrap();
        assert!(prefix.ends_with(release), "{prefix} gave {release}");
    }
}

test_on_each_libfabric!(the_same_assertions_fail_without_a_runt_and_without_reads);
fn the_same_assertions_fail_without_a_runt_and_without_reads(libfabric: &[String]) {
    let sandbox = Sandbox::new();
    let whole = [
        "server.rdma_read_bytes == size - 65536\n    left 262144, right 196608",
        "nothing was runted",
        "again: fabcheck run",
    ];
    runt_suite(&sandbox, libfabric, &["-e", "FI_EFA_RUNT_SIZE=0"]).expect(1, &whole);
    let unread =
        ["server.rdma_read_wrs == 1\n    left 0, right 1", "left 0, right 196608", "FI_EFA_USE_DEVICE_RDMA is off"];
    runt_suite(&sandbox, libfabric, &["-e", "FI_EFA_USE_DEVICE_RDMA=0"]).expect(1, &unread);
}

test_on_each_libfabric!(other_sizes_give_their_own_counts);
fn other_sizes_give_their_own_counts(libfabric: &[String]) {
    let suite = "cases:
  - name: runt
    provider: efa
    workload: {kind: tagged-bw, iterations: 3, warmup: 0, window: 1}
    matrix: {size: [200000, 3M], runt: [8K, 100K]}
    env: {FI_EFA_RUNT_SIZE: $runt, FI_EFA_USE_DEVICE_RDMA: 1, FI_EFA_INTER_MIN_READ_MESSAGE_SIZE: 64K}
    assert:
      - server.rdma_read_wrs == 3
      - server.rdma_read_bytes == 3 * (size - runt)
      - 3 * runt < client.send_bytes < 3 * runt + 4K";
    let flags: Vec<_> = libfabric.iter().map(String::as_str).collect();
    Sandbox::new().run_suite(suite, &flags).expect(0, &["4 passed", "server.rdma_read_bytes 575424"]);
}

#[test]
fn tagged_bandwidth_runs_on_each_provider() {
    let suite = "cases:
  - name: bw
    matrix: {provider: [efa, tcp, shm], completion: [transmit, delivery]}
    workload: {kind: tagged-bw, sizes: [1, 64K, 1M], iterations: 20, warmup: 2, window: 8}
    assert: [result.verified_bytes == result.bytes * iterations, result.mb_per_sec > 0]";
    Sandbox::new().run_suite(suite, &["-j", "3"]).expect(0, &["6 passed", "a <- a  shm"]);
}

#[test]
fn a_libfabric_program_runs_through_command() {
    let suite = "cases:
  - name: pingpong
    provider: tcp
    command: [fi_pingpong, -e, rdm, -I, 10, -S, 1024]
    assert: [result.bytes == 1K and result.iterations == 10, client.stdout =~ 'usec/xfer']";
    Sandbox::new().run_suite(suite, &[]).expect(0, &["result.bytes 1024"]);
}

#[test]
fn a_libfabric_that_is_not_where_it_was_said_to_be_is_not_replaced_by_the_systems() {
    let sandbox = Sandbox::new();
    runt_suite(&sandbox, &["--libfabric".into(), "nowhere".into()], &[]).expect(3, &["nowhere was asked for"]);
}

#[test]
fn the_shipped_suites_are_there_without_the_source() {
    Sandbox::new().run(&["list", "suites/efa-runt.yaml"]).expect(0, &["runt-read"]);
}

#[needs(root, other_account)]
#[test]
fn the_lab_needs_no_root() {
    let passwd = std::fs::read_to_string("/etc/passwd").unwrap();
    let accounts = passwd.lines().map(|line| line.split(':').collect::<Vec<_>>());
    let user = accounts.into_iter().find(|fields| fields[2] != "0" && fields[6].ends_with("sh")).unwrap();
    let (uid, gid) = (user[2].parse().unwrap(), user[3].parse().unwrap());
    let sandbox = Sandbox::new();
    std::fs::copy(env!("CARGO_BIN_EXE_fabcheck"), sandbox.path("fabcheck")).unwrap();
    std::os::unix::fs::chown(sandbox.dir(), Some(uid), Some(gid)).unwrap();
    let mut command = sandbox.program("/bin/sh");
    // A copy just written is busy until every process forked meanwhile has run its own program.
    let script = "until ./fabcheck --version; do :; done; exec ./fabcheck run suites/efa-runt.yaml --lab";
    command.args(["-c", script]).env("PATH", "/usr/bin:/bin").uid(uid).gid(gid);
    crate::common::Said::from(command.output().unwrap()).expect(0, &["server.rdma_read_bytes 196608"]);
    sandbox.assert_nothing_left();
}
