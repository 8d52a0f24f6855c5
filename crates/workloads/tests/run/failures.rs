//! Each way to fail has its status, on both sides, and its cause on the last line.

use crate::harness::{run, run_pair, run_unlike, start, start_unlike};
use std::io::Write;

#[test]
fn every_kind_catches_a_corrupted_byte() {
    for kind in ["tagged-bw", "msg-bw", "write-bw", "writedata-bw", "read-bw", "latency", "multi-lat"] {
        let arguments = format!("{kind} --provider shm --sizes 70001 --iterations 6 --warmup 0");
        for side in run_pair(&arguments, &[("FABCHECK_CORRUPT", "5:70000")]) {
            side.assert_failed(3, "message 5, offset 70000: expected 0x");
            assert!(!side.stdout.contains("result"));
        }
    }
}

#[test]
fn one_iteration_is_one_message() {
    let arguments = "tagged-bw --provider tcp --iterations 1 --warmup 0";
    run_pair(arguments, &[("FABCHECK_CORRUPT", "0:0")])[1].assert_failed(3, "message 0, offset 0");
    assert_eq!(run_pair(arguments, &[("FABCHECK_CORRUPT", "1:0")])[1].results().len(), 1);
}

#[test]
fn what_one_side_lacks_is_unsupported_on_both() {
    let (able, unable) = ("latency --provider tcp", "latency --provider nonesuch");
    let [server, client] = run_unlike((unable, &[]), (able, &[]));
    server.assert_failed(61, "no usable provider nonesuch");
    client.assert_failed(61, "server: libfabric");
}

#[test]
fn a_fabric_or_domain_that_does_not_exist_is_a_failure() {
    for kind in ["fabric", "domain"] {
        let mistaken = format!("latency --provider shm --{kind} nonesuch");
        for side in run_unlike(("latency --provider shm", &[]), (&mistaken, &[])) {
            side.assert_failed(1, &format!("has no {kind} nonesuch: it has shm"));
        }
    }
}

#[test]
fn unlike_providers_are_named() {
    for side in run_unlike(("msg-bw --provider shm", &[]), ("msg-bw --provider tcp", &[])) {
        side.assert_failed(61, "share no wire protocol");
    }
}

#[test]
fn unlike_options_are_named() {
    for side in run_unlike(("msg-bw --iterations 3", &[]), ("msg-bw --iterations 4", &[])) {
        side.assert_failed(1, "disagree on --iterations");
    }
    for side in run_unlike(("msg-bw", &[]), ("pingpong", &[])) {
        side.assert_failed(1, "disagree on the workload");
    }
}

#[test]
fn a_default_agrees_with_its_value() {
    for (terse, rest) in [
        ("msg-bw --provider shm", "--sizes 65536 --iterations 100 --warmup 10"),
        ("multi-lat --provider shm --sizes 8 --iterations 1", "--warmup 100"),
    ] {
        assert_eq!(run_unlike((terse, &[]), (&format!("{terse} {rest}"), &[]))[1].results().len(), 1);
    }
}

#[test]
fn a_killed_peer_is_noticed() {
    let arguments = "tagged-bw --provider tcp --iterations 1000000000";
    for victim in [0, 1] {
        let mut sides = Vec::from(start_unlike((arguments, &[]), (arguments, &[])));
        sides[victim].said("provider ");
        drop(sides.remove(victim));
        sides.remove(0).end().assert_failed(2, ["lost the server", "lost the client"][victim]);
    }
}

#[test]
fn a_stranger_on_the_port_is_refused() {
    let mut server = start("latency --listen 127.0.0.1:0", &[]);
    let mut stranger = std::net::TcpStream::connect(server.address()).unwrap();
    stranger.write_all(b"GET / HTTP/1.0\r\n").unwrap();
    server.end().assert_failed(1, "does not speak");
}

#[test]
fn bad_usage_is_status_1() {
    for (arguments, cause) in [
        ("", "requires a subcommand"),
        ("tagged-bw", "--listen"),
        ("tagged-bw --listen 0 --sizes 64K", "plain bytes"),
        ("tagged-bw --listen 0 --iterations 0", "--iterations"),
        ("read-bw --listen 0 --unexpected", "posts no receives"),
        ("latency --connect 127.0.0.1", "cannot reach the server"),
    ] {
        run(arguments, &[]).assert_failed(1, cause);
    }
    run("probe", &[("FABCHECK_CORRUPT", "yes")]).assert_failed(1, "MESSAGE:OFFSET");
}

#[test]
fn a_host_without_libfabric_says_so() {
    // An auditor of the loader, which lets no search find the library.
    const HIDER: &str = "#include <string.h>
        unsigned la_version(unsigned version) { return version; }
        char *la_objsearch(char *name, void *cookie, unsigned flag) {
            return strstr(name, \"libfabric\") ? \"/absent/libfabric.so.1\" : name;
        }";
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("hider.c"), HIDER).unwrap();
    let mut cc = std::process::Command::new("cc");
    assert!(
        cc.args(["-shared", "-fPIC", "hider.c", "-o", "hider.so"]).current_dir(&folder).status().unwrap().success()
    );
    let hider = folder.path().join("hider.so");
    let variables = [("LD_AUDIT", hider.to_str().unwrap())];
    let probe = run("probe", &variables).json();
    assert!(probe["libfabric"].is_null() && probe["problem"].as_str().unwrap().contains("no libfabric"), "{probe}");
    for side in run_pair("latency --provider tcp", &variables) {
        side.assert_failed(61, "no libfabric");
    }
}

#[test]
fn a_libfabric_that_cannot_be_loaded_is_a_fault() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("libfabric.so.1"), "").unwrap();
    let variables = [("LD_LIBRARY_PATH", folder.path().to_str().unwrap())];
    let probe = run("probe", &variables);
    assert_eq!(probe.status, Some(0));
    assert!(probe.json()["libfabric"].is_null());
    assert_eq!(probe.json()["unloadable"], true);
    for side in run_pair("latency --provider tcp", &variables) {
        side.assert_failed(1, "a broken libfabric");
    }
    // Plain TCP needs none.
    assert_eq!(run_pair("pingpong --backend tcp --iterations 3 --warmup 0", &variables)[1].results().len(), 1);
}

#[test]
fn the_probe_lists_core_providers() {
    let all = run("probe", &[]).json();
    let providers = all["providers"].as_array().unwrap();
    assert!(providers.contains(&"tcp".into()) && providers.contains(&"shm".into()));
    assert_eq!(all["libfabric"]["version"].as_str().unwrap().split('.').count(), 3);
    let shm = run("probe --provider shm", &[]).json();
    for list in ["providers", "fabrics", "domains"] {
        assert_eq!(shm[list], serde_json::json!(["shm"]));
    }
}
