//! Many pairs, within one pair of processes and across several.

use crate::harness::{Running, run_pair, start, start_unlike};

#[test]
fn the_default_sweep_is_osus() {
    let [server, client] = run_pair("multi-lat --provider shm --iterations 1 --warmup 0", &[]);
    assert!(server.results().is_empty());
    let sizes: Vec<_> = client.results().iter().map(|result| result["bytes"].as_u64().unwrap()).collect();
    assert_eq!((sizes.len(), &sizes[..3], sizes[23]), (24, &[0, 1, 2][..], 4 << 20));
    let table: Vec<_> = client.stdout.lines().filter(|line| !line.starts_with('{')).collect();
    assert_eq!(table[1], "# Size [B]        Latency [us]");
    assert!(table[25].starts_with("   4194304 ") && table[25].len() == 30);
}

/// Two servers, and their clients joined: the leader's two pairs, then the other's one.
fn run_joined(follower_variables: &[(&str, &str)]) -> [crate::harness::Ended; 4] {
    let common = "multi-lat --provider tcp --sizes 8,20000 --iterations 5 --warmup 1";
    let two = format!("{common} --pairs 2");
    let [server, mut leader] = start_unlike((&two, &[]), (&format!("{two} --coordinate 127.0.0.1:0 --clients 2"), &[]));
    let mut other_server = start(&format!("{common} --listen 127.0.0.1:0"), &[]);
    let follower = format!("{common} --connect {} --coordinator {} --rank 1", other_server.address(), leader.address());
    [start(&follower, follower_variables), leader, server, other_server].map(Running::end)
}

#[test]
fn clients_join_one_measurement() {
    let [follower, leader, server, other_server] = run_joined(&[]);
    assert_eq!((server.status, other_server.status), (Some(0), Some(0)));
    assert_eq!(leader.results(), follower.results());
    assert_eq!(leader.results().len(), 2);
    for (result, size) in leader.results().iter().zip([8, 20000]) {
        assert_eq!(result["pairs"], 3);
        assert_eq!(result["verified_bytes"], size * 5 * 2 * 3);
        assert!(result["slowest_pair"].as_u64().unwrap() < 3);
        assert!(result["slowest_us"].as_f64().unwrap() >= result["latency_us"].as_f64().unwrap());
    }
}

#[test]
fn one_bad_pair_ends_them_all() {
    for side in run_joined(&[("FABCHECK_CORRUPT", "2:3")]) {
        side.assert_failed(3, "message 2, offset 3");
    }
}
