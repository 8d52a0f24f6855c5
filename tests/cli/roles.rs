//! Cases with several clients.

use crate::common::{Sandbox, case, project};

#[test]
fn three_clients_meet_one_server_and_each_host_is_judged() {
    let sandbox = Sandbox::new();
    let suite = std::fs::read_to_string(project("suites/efa-incast.yaml")).unwrap();
    sandbox.run_suite(&suite, &["--html", "r.html"]).expect(0, &["a <- b, c, d"]);
    let record = &sandbox.json("out/run.json")["cases"][0];
    let served = |role: &str| record["counters"][role]["rdma_read_resp_bytes"].as_u64().unwrap();
    assert_eq!(
        ["server", "client", "client1", "client2", "client3"].map(served),
        [0, 12, 4, 4, 4].map(|mib| mib << 20)
    );
    assert!(sandbox.path("out").join(record["programs"]["client3"]["log"].as_str().unwrap()).exists());

    // One client that cannot be read from shows in its own assertion, and in no other client's.
    sandbox.lab_up(&["--pairs", "2"]);
    let hosts =
        sandbox.read("lab/hosts.yaml").replace("  c: {", "  c: {env: {FI_EFA_INTER_MIN_READ_MESSAGE_SIZE: 1G}, ");
    sandbox.write("hosts.yaml", hosts);
    let said = sandbox.run(&["run", "suite.yaml", "--on", "a,b,c,d"]);
    said.expect(1, &["client2.rdma_read_resp_bytes == iterations * size\n    left 0", "--on a,b,c,d"]);
    assert!(
        !said.stdout.contains("client1.rdma_read_resp_bytes ==")
            && !said.stdout.contains("client3.rdma_read_resp_bytes ==")
    );
    sandbox.run(&["run", "suite.yaml", "--on", "a,b,c"]).expect(4, &["it needs 4 hosts of one type, and there are 3"]);
}

#[test]
fn one_client_that_fails_is_named_and_ends_the_rest() {
    let sandbox = Sandbox::new();
    let keys = "clients: 3\ncommand: [sh, -c, '[ $0 != client2 ] && sleep 600', $role]";
    sandbox.run_suite(&case(keys), &[]).expect(1, &["the client2 on c exited with status 1"]);
    sandbox.assert_nothing_left();
}

#[test]
fn roles_that_a_case_cannot_have_are_refused() {
    let sandbox = Sandbox::new();
    for (keys, message) in [
        ("clients: 2\ncommand: ['true']\nassert: client3.tx_pkts > 0", "the case has no client3"),
        ("command: ['true']\nassert: client1.tx_pkts > 0", "the case has no client1"),
        ("clients: 0\ncommand: ['true']", "from 1 to 128"),
        ("clients: 2\nprovider: efa\nworkload: {kind: latency}", "only those of bandwidth"),
        ("clients: 2\nprovider: efa\nworkload: {kind: tagged-bw}\nprotocol: eager", "one sender"),
    ] {
        sandbox.run_suite(&case(keys), &[]).expect(2, &[message]);
    }
}

#[test]
fn verbose_logs_connections_locks_and_reads() {
    let said = Sandbox::new().run(&["run", &project("suites/efa-runt.yaml"), "--lab", "-v"]);
    said.expect(0, &["fabcheck::hosts::ssh", "holding the lock", "read the counters"]);
    assert!(!said.stdout.contains("DEBUG"));
}
