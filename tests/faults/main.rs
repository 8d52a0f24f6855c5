//! The fault campaign. Each seed picks a fault and a moment, and every run must keep four rules:
//! no false pass, no hang, no finished result lost, and no process left.
//!
//! `FABCHECK_FAULT_SEEDS=FIRST..END` chooses the seeds. The default meets each fault once.
//! A trial whose fault missed does not count, and is repeated.

#[path = "../common/mod.rs"]
mod common;
mod inject;

use std::collections::BTreeMap;
use std::process::{Child, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use common::{Said, Sandbox, libfabrics, wait_until};
use fabcheck_needs::needs;
use inject::{FAULTS, Fault, Scene};

/// Long enough that a loaded machine is not taken for a lost one.
const HEARTBEAT: Duration = Duration::from_secs(4);
const CLEAN_UP: Duration = Duration::from_secs(5);

/// The cases named `true` hold on a healthy pair. Those named `false` never may: one on the right
/// counters, and one that a stuck or reset counter would satisfy.
fn suite(scene: &Scene, with_false: bool) -> String {
    let runt = "assert: [server.rdma_read_wrs == 1, server.rdma_read_bytes == 196608]";
    let mut cases = vec![format!("{{name: true-1, {runt}}}"), "{name: true-2, protocol: runtread}".to_owned()];
    if with_false {
        cases.insert(1, format!("{{name: false-1, env: {{FI_EFA_RUNT_SIZE: 0}}, {runt}}}"));
        cases.insert(0, "{name: false-2, assert: [server.rdma_read_wrs == 0]}".to_owned());
    }
    let workload = "{workload: {kind: tagged-bw, size: 256K, iterations: 1, warmup: 0}, ";
    cases =
        cases.iter().map(|case| case.replacen('{', workload, 1)).chain(scene.extra_case.map(str::to_owned)).collect();
    format!(
        "defaults:
  provider: efa
  env: {{FI_EFA_RUNT_SIZE: 64K, FI_EFA_USE_DEVICE_RDMA: 1, FI_EFA_INTER_MIN_READ_MESSAGE_SIZE: 64K}}
  # Short queues, since most of a case is otherwise spent touching their memory.
  server_env: &queues {{FI_EFA_RX_SIZE: 256, FI_EFA_TX_SIZE: 256}}
  client_env: *queues
  faults: {{{}}}
  timeout: 30s
cases: [{}]",
        scene.device_faults,
        cases.join(", ")
    )
}

/// Checks one run's word against what it stored. Returns whether its true cases all passed.
fn audit(said: &Said, stored: Option<String>) -> bool {
    assert!(!said.stderr.contains("panicked"), "{said:?}");
    let printed = said
        .stdout
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter(|(word, _)| ["PASS", "FAIL", "SKIP", "ERROR"].contains(word));
    let run: serde_json::Value =
        stored.map_or_else(|| serde_json::json!({"cases": []}), |text| serde_json::from_str(&text).unwrap());
    let cases = run["cases"].as_array().unwrap();
    for (verdict, rest) in printed {
        let same = |case: &serde_json::Value| {
            rest.split(' ').next() == case["name"].as_str() && case["verdict"] == verdict.to_lowercase()
        };
        assert!(cases.iter().any(same), "a finished result was lost: {rest}");
    }
    let passed: Vec<_> = cases.iter().filter(|case| case["verdict"] == "pass").collect();
    for case in &passed {
        let ended_well = ["server", "client"].iter().all(|side| case["programs"][side]["ending"]["status"] == 0);
        let true_counts =
            case["counters"]["server"]["rdma_read_bytes"] == 196_608 && case["results"][0]["verified_bytes"] == 262_144;
        assert!(
            case["name"] == "flood" || case["name"].as_str().unwrap().starts_with("true") && ended_well && true_counts,
            "a false pass: {case}"
        );
    }
    assert!(said.status != Some(0) || run["planned"] == passed.len(), "a false green: {said:?}");
    passed.iter().filter(|case| case["name"] != "flood").count() == 2
}

/// Returns whether the fault kept a true case from passing. Each miss halves the wait before the strike.
fn trial(seed: u64, fault: Fault, libfabric: &[String]) -> bool {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut waits = (0..8).map(|misses| Duration::from_millis(800 >> misses));
    waits.find_map(|latest| attempt(fault, libfabric, latest, &mut random)).expect("the fault was never injected")
}

/// As `trial`, or None if the fault missed. The rules must hold even then.
fn attempt(fault: Fault, libfabric: &[String], latest: Duration, random: &mut fastrand::Rng) -> Option<bool> {
    let sandbox = Sandbox::new();
    let mut scene = Scene::set(&sandbox, fault, HEARTBEAT, random);
    sandbox.write("suite.yaml", suite(&scene, random.bool()));
    let lab = sandbox.processes();

    let outs = if fault == Fault::TwoRuns { &["disk/out", "disk/other"][..] } else { &["disk/out"] };
    let start = |out: &&str| {
        let mut command = scene.fabcheck(&["run", "suite.yaml", "--hosts", "lab/hosts.yaml", "--out", out]);
        command.args(libfabric).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let mut runs: Vec<Child> = outs.iter().map(start).collect();
    let mut injected = scene.strike(&mut runs[0], latest, random);
    wait_until("the run has ended", || runs.iter_mut().all(|run| run.try_wait().unwrap().is_some()));

    let (ended, limit) = (Instant::now(), CLEAN_UP + if fault.silences() { HEARTBEAT } else { Duration::ZERO });
    let left = || {
        sandbox
            .processes()
            .into_iter()
            .filter(|process| !lab.iter().any(|(pid, _)| *pid == process.0))
            .collect::<Vec<_>>()
    };
    while !left().is_empty() {
        assert!(ended.elapsed() < limit, "processes were left: {:?}", left());
        std::thread::sleep(Duration::from_millis(20));
    }
    let mut disturbed = false;
    for (run, out) in runs.into_iter().zip(outs) {
        let said = Said::from(run.wait_with_output().unwrap());
        let held = audit(&said, scene.read(&format!("{out}/run.json")));
        assert!(fault.must_hold().is_none_or(|must| must == held), "{said:?}");
        disturbed |= !held;
        // A disk can be large enough for the whole run.
        injected &= fault != Fault::FullDisk || said.stderr.contains("No space left") || !held;
    }
    injected.then_some(disturbed)
}

#[test]
fn no_fault_of_a_process_a_login_or_the_device_breaks_a_rule() {
    campaign(|fault| !fault.needs_namespaces());
}

#[needs(namespaces)]
#[test]
fn no_fault_of_the_network_or_a_disk_breaks_a_rule() {
    campaign(Fault::needs_namespaces);
}

fn campaign(chosen: fn(Fault) -> bool) {
    let seeds = std::env::var("FABCHECK_FAULT_SEEDS").unwrap_or_else(|_| format!("0..{}", FAULTS.len()));
    let (first, end) = seeds.split_once("..").expect("FIRST..END");
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let seeds = seeds.map(|seed| (seed, FAULTS[seed as usize % FAULTS.len()])).filter(|(_, fault)| chosen(*fault));
    assert!(seeds.clone().next().is_some(), "FABCHECK_FAULT_SEEDS holds no seed for these faults");
    let (seeds, libfabric) = (Mutex::new(seeds), libfabrics().pop().unwrap());
    let (tally, broken) = (Mutex::new(BTreeMap::new()), Mutex::new(Vec::new()));
    let next_seed = || seeds.lock().unwrap().next();
    let work = || {
        while let Some((seed, fault)) = next_seed() {
            match std::panic::catch_unwind(|| trial(seed, fault, &libfabric)) {
                Ok(disturbed) => {
                    let mut tally = tally.lock().unwrap();
                    let (runs, disturbed_runs) = tally.entry(format!("{fault:?}")).or_insert((0, 0));
                    (*runs, *disturbed_runs) = (*runs + 1, *disturbed_runs + u32::from(disturbed));
                }
                Err(_) => broken.lock().unwrap().push((seed, fault)),
            }
        }
    };
    // Most of a run is waiting.
    std::thread::scope(|scope| {
        (0..2 * std::thread::available_parallelism().unwrap().get()).for_each(|_| drop(scope.spawn(work)))
    });
    tally
        .into_inner()
        .unwrap()
        .iter()
        .for_each(|(fault, (runs, disturbed))| println!("{fault:<28} {runs:>4} runs, {disturbed:>4} disturbed"));
    assert_eq!(broken.into_inner().unwrap(), [], "these seeds broke a rule");
}
