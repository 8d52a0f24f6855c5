//! `protocol:`, `map` and `trace`, against the real provider.

use crate::common::{Said, Sandbox, libfabrics, project};
use fabcheck::judge::trace::Trace;

fn run(sandbox: &Sandbox, args: &[&str], libfabric: &[String]) -> Said {
    sandbox.command(args).args(libfabric).output().unwrap().into()
}

test_on_each_libfabric!(the_shipped_protocol_suites_hold);
fn the_shipped_protocol_suites_hold(libfabric: &[String]) {
    let suites = ["protocols", "runt-edges", "write", "shm"].map(|name| project(&format!("suites/efa-{name}.yaml")));
    let sandbox = Sandbox::new();
    let args = [&["run", "--lab", "--out", "out"], &suites.each_ref().map(String::as_str)[..]].concat();
    run(&sandbox, &args, libfabric).expect(0, &[" 0 failed"]);
    for case in
        sandbox.json("out/run.json")["cases"].as_array().unwrap().iter().filter(|case| case["verdict"] != "pass")
    {
        assert!(case["reason"].as_str().unwrap().starts_with("it needs libfabric 1.18"), "{case}");
    }
}

#[test]
fn each_protocol_fails_by_naming_the_one_that_was_used() {
    let suite = "defaults:
  provider: efa
  workload: {kind: tagged-bw, iterations: 4, warmup: 0, window: 1}
  env: {FI_EFA_USE_DEVICE_RDMA: 1}
cases:
  - {name: medium, protocol: eager, workload: {size: 20000}}
  - {name: longcts, protocol: medium, workload: {size: 100000}}
  - {name: longread, protocol: longcts, workload: {size: 2M}}
  - {name: runtread, protocol: longread, workload: {size: 2M}, env: {FI_EFA_RUNT_SIZE: 64K}}
  - {name: eager, protocol: runtread, workload: {size: 64}}
  - {name: longcts 2, protocol: rdma-write, workload: {kind: write-bw, size: 1M}, env: {FI_EFA_USE_DEVICE_RDMA: 0}}
  - {name: longread 2, protocol: shm, workload: {size: 2M}, env: {FI_EFA_ENABLE_SHM_TRANSFER: 0}}
  - {name: shm, protocol: eager, workload: {size: 64}, same_host: true}";
    let sandbox = Sandbox::new();
    sandbox.run_suite(suite, &[]).expect(1, &["0 passed, 8 failed", "Is FI_EFA_USE_DEVICE_RDMA on"]);
    for case in sandbox.json("out/run.json")["cases"].as_array().unwrap() {
        let used = case["name"].as_str().unwrap().split(' ').next().unwrap();
        assert_eq!(case["assertions"][0]["left"], used);
        assert!(case["hint"].as_str().unwrap().starts_with(&format!("The counters show {used}:")));
    }
    sandbox.run(&["trace", "out", "-k", "runtread"]).expect(0, &["emulated", "RUNTREAD_TAGRTM", "RDMA_READ", "EOR"]);
    sandbox.run(&["trace", "out", "-k", "shm"]).expect(4, &["no packet passed the device"]);
}

#[test]
fn what_counters_cannot_tell_apart_is_not_guessed() {
    let suite = "cases:
  - name: looped-back
    provider: efa
    workload: {kind: tagged-bw, size: 32K, iterations: 1, warmup: 0}
    env: {FI_EFA_ENABLE_SHM_TRANSFER: 0}
    same_host: true
    protocol: medium";
    Sandbox::new().run_suite(suite, &[]).expect(3, &["the counters fit medium or longcts, and cannot tell them apart"]);
}

/// A case with random sizes and thresholds, often right at an edge.
fn random_case(random: &mut fastrand::Rng, number: usize) -> serde_json::Value {
    let mut size = || (random.f64() * 10.0 + 11.0).exp2() as u64;
    let (runt, medium, read, anywhere) = (size(), size(), size(), size());
    let edge = random.choice([runt, medium, read, 8900, anywhere, anywhere, 64]).unwrap();
    serde_json::json!({
        "name": number,
        "provider": "efa",
        "protocol": "any",
        "workload": {
            "kind": random.choice(["tagged-bw", "tagged-bw", "tagged-bw", "msg-bw", "write-bw"]),
            "size": edge + random.u64(..3) - 1,
            "iterations": random.choice([1, 1, 2, 4]),
            "warmup": 0,
            "window": random.choice([1, 1, 1, 8]),
            "completion": random.choice(["transmit", "transmit", "transmit", "delivery"]),
        },
        "env": {
            "FI_EFA_RUNT_SIZE": random.choice([0, runt, runt]),
            "FI_EFA_INTER_MAX_MEDIUM_MESSAGE_SIZE": medium,
            "FI_EFA_INTER_MIN_READ_MESSAGE_SIZE": read,
            "FI_EFA_USE_DEVICE_RDMA": random.choice([0, 1, 1, 1]),
        },
    })
}

#[test]
fn inference_never_contradicts_the_trace() {
    const CASES: usize = 210;
    let (libfabrics, mut random) = (libfabrics(), fastrand::Rng::with_seed(4));
    let sandbox = Sandbox::new();
    sandbox.write("hosts.yaml", "lab: {pairs: 3}");
    let (mut decided, mut undecided) = (std::collections::BTreeMap::new(), 0);
    for libfabric in &libfabrics {
        let cases: Vec<_> = (0..CASES / libfabrics.len()).map(|number| random_case(&mut random, number)).collect();
        sandbox.write("suite.yaml", serde_json::json!({"cases": cases}).to_string());
        run(&sandbox, &["run", "suite.yaml", "--out", "out", "-q"], libfabric).expect(0, &[]);
        for (case, record) in cases.iter().zip(sandbox.json("out/run.json")["cases"].as_array().unwrap()) {
            let trace: Trace =
                serde_json::from_str(&sandbox.read(&format!("out/{}", record["trace"].as_str().unwrap()))).unwrap();
            let ours = trace.protocols().into_iter().filter(|(_, size)| case["workload"]["size"] == *size);
            // An emulated write goes by the protocol of the same name.
            let mut traced: Vec<_> =
                ours.map(|(name, _)| if name == "rdma-write" { name } else { name.replace("-write", "") }).collect();
            assert_eq!(case["workload"]["iterations"], traced.len());
            traced.sort_by(|a, b| b.cmp(a));
            traced.dedup();
            let (traced, inferred) = (traced.join("+"), record["protocol"].as_array().unwrap());
            assert!(
                inferred.contains(&traced.as_str().into()),
                "traced {traced}, inferred {inferred:?} on {libfabric:?}: {case}"
            );
            *if inferred.len() == 1 { decided.entry(traced).or_insert(0) } else { &mut undecided } += 1;
        }
    }
    println!("decided {decided:?}, undecided {undecided}");
    assert!(
        ["eager", "medium", "longcts", "longread", "runtread"].iter().all(|protocol| decided.contains_key(*protocol))
    );
    assert!(undecided < CASES / 5);
}

test_on_each_libfabric!(map_finds_switches_to_the_byte_and_they_move_with_their_variables);
fn map_finds_switches_to_the_byte_and_they_move_with_their_variables(libfabric: &[String]) {
    let sandbox = Sandbox::new();
    let map = |file: &str, more: &[&str]| {
        run(&sandbox, &[&["map", "--lab", "-e", "FI_EFA_USE_DEVICE_RDMA=1", "--out", file], more].concat(), libfabric)
            .expect(0, &["emulated"]);
        let map = sandbox.json(file);
        map["spans"]
            .as_array()
            .unwrap()
            .iter()
            .map(|span| format!("{} {}", span["from"], span["protocol"].as_str().unwrap()))
            .collect::<Vec<_>>()
    };
    // A packet of 8928 bytes, less the tagged eager header of 20.
    assert_eq!(
        map("usual.json", &["--min", "8900"]),
        ["8900 eager", "8909 medium", "65537 longcts", "1048576 longread"]
    );
    let moved = [
        "--min",
        "16K",
        "-e",
        "FI_EFA_INTER_MAX_MEDIUM_MESSAGE_SIZE=30000",
        "-e",
        "FI_EFA_INTER_MIN_READ_MESSAGE_SIZE=200001",
        "-e",
        "FI_EFA_RUNT_SIZE=8K",
    ];
    assert_eq!(map("moved.json", &moved), ["16384 medium", "30001 longcts", "200001 runtread"]);
    sandbox
        .run(&["map", "compare", "usual.json", "moved.json"])
        .expect(1, &["30001 to 65536       medium -> longcts", "longread -> runtread"]);
    sandbox.run(&["map", "compare", "usual.json", "usual.json"]).expect(0, &["They agree from 8900"]);
}
