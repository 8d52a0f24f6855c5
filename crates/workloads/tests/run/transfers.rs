//! Every workload moves and verifies what it is told to.

use crate::harness::{Ended, Variables, other_libfabrics, run, run_pair, run_unlike, start_unlike};
use fabcheck_needs::needs;

const KINDS: [&str; 6] = ["tagged-bw", "msg-bw", "write-bw", "writedata-bw", "read-bw", "latency"];
/// Empty, inline, eager and rendezvous, with odd tails.
const SIZES: [u64; 5] = [0, 1, 4099, 65536, 300_001];
/// Two windows and a part.
const SWEEP: &str = "--sizes 0,1,4099,65536,300001 --iterations 7 --warmup 2 --window 3";

#[track_caller]
pub fn assert_swept(sides: &[Ended; 2], checks_per_iteration: u64) {
    for side in sides {
        let results = side.results();
        assert_eq!(results.len(), SIZES.len());
        for (result, size) in results.iter().zip(SIZES) {
            assert_eq!(result["bytes"], size);
            assert_eq!(result["iterations"], 7);
            assert_eq!(result["verified_bytes"], size * 7 * checks_per_iteration);
            assert!(result["seconds"].as_f64().unwrap() > 0.0);
        }
    }
}

pub fn sweep_every_kind(options: &str, variables: Variables) {
    for kind in KINDS {
        let sides = run_pair(&format!("{kind} {options} {SWEEP}"), variables);
        assert_swept(&sides, if kind == "latency" { 2 } else { 1 });
    }
}

#[test]
fn every_kind_on_tcp() {
    sweep_every_kind("--provider tcp", &[]);
}

#[test]
fn every_kind_on_shm() {
    sweep_every_kind("--provider shm", &[]);
}

#[needs(libfabrics)]
#[test]
fn every_kind_on_other_versions() {
    for folder in other_libfabrics().iter().map(String::as_str) {
        sweep_every_kind("--provider tcp", &[("LD_LIBRARY_PATH", folder)]);
        sweep_every_kind("--provider shm", &[("LD_LIBRARY_PATH", folder)]);
    }
}

#[needs(libfabrics)]
#[test]
fn mixed_versions_work_or_say_why_not() {
    let version =
        |variables: Variables| run("probe --provider tcp", variables).json()["libfabric"]["version"].to_string();
    for folder in other_libfabrics().iter().map(String::as_str) {
        let other = [("LD_LIBRARY_PATH", folder)];
        let mixed = |options: &str, system: Variables| {
            let arguments = format!("{options} {SWEEP}");
            run_unlike((&arguments, &other), (&arguments, system))
        };
        assert_swept(&mixed("msg-bw --provider tcp", &[]), 1);
        assert_swept(&mixed("tagged-bw --provider tcp", &[("FI_OFI_RXM_ENABLE_DYN_RBUF", "0")]), 1);

        if version(&[]).starts_with("\"1.17.") && !version(&other).starts_with("\"1.17.") {
            for side in mixed("tagged-bw --provider tcp", &[]) {
                side.assert_failed(2, "FI_OFI_RXM_ENABLE_DYN_RBUF=0");
            }
            for side in mixed("tagged-bw --provider shm", &[]) {
                side.assert_failed(61, "shared memory");
            }
        }
    }
}

#[test]
fn unexpected_messages_do_not_deadlock() {
    for options in ["tagged-bw --provider tcp", "msg-bw --provider shm"] {
        assert_swept(&run_pair(&format!("{options} --unexpected {SWEEP}"), &[]), 1);
    }
}

/// Without CMA, shm in 1.17 takes one large unexpected message, and no second until the first is received.
#[needs(system_1_17)]
#[test]
fn a_sender_that_stalls_is_not_helped_along() {
    let side = (
        "tagged-bw --provider shm --sizes 65536 --iterations 4 --warmup 0 --window 4 --unexpected",
        &[("FI_SHM_DISABLE_CMA", "1")][..],
    );
    let [server, mut client] = start_unlike(side, side);
    assert!(client.said("nothing has completed").contains("fi_tsend keeps returning FI_EAGAIN"));
    // shm removes its files on this signal.
    for side in [client, server] {
        side.signal("TERM");
        assert!(!side.end().stdout.contains("result"));
    }
}

#[needs(huge_pages)]
#[test]
fn huge_pages_are_used_only_when_asked_for() {
    let arguments = "tagged-bw --provider tcp --sizes 3000000 --window 1 --iterations 1000000000";
    let mut sides = start_unlike((arguments, &[]), (&format!("{arguments} --huge-pages"), &[]));
    let advised = sides.each_mut().map(|side| {
        side.said("provider ");
        let maps = std::fs::read_to_string(format!("/proc/{}/smaps", side.id())).unwrap();
        maps.lines().any(|line| line.starts_with("VmFlags:") && line.contains(" hg"))
    });
    assert_eq!(advised, [false, true]);
}

#[test]
fn completion_semantics() {
    for options in
        ["tagged-bw --completion inject", "tagged-bw --completion delivery", "write-bw --completion delivery"]
    {
        assert_swept(&run_pair(&format!("{options} --provider tcp {SWEEP}"), &[]), 1);
    }
}

#[test]
fn no_verify_claims_no_verified_bytes() {
    for kind in ["tagged-bw", "writedata-bw", "read-bw", "latency"] {
        assert_swept(&run_pair(&format!("{kind} --provider shm --no-verify {SWEEP}"), &[]), 0);
    }
}

#[test]
fn the_window_shrinks_to_bound_memory() {
    let [_, client] = run_pair("tagged-bw --provider shm --sizes 64,8388608 --iterations 1 --warmup 0", &[]);
    let windows: Vec<_> = client.results().iter().map(|result| result["window"].as_u64().unwrap()).collect();
    assert_eq!(windows, [64, 8]);
}
