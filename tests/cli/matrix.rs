//! The matrix, instance profiles, shards, resuming and merging, through the real command.

use std::collections::BTreeSet;
use std::process::Stdio;

use fabcheck_needs::needs;

use crate::common::{Said, Sandbox, libfabric_prefix, project, wait_until};
use serde_json::Value;

const LOCAL: &str = "hosts: {here: {transport: local}}";

fn fabcheck(sandbox: &Sandbox, line: &str) -> Said {
    sandbox.run(&line.split_whitespace().collect::<Vec<_>>())
}

fn cases(sandbox: &Sandbox, dir: &str) -> Vec<Value> {
    sandbox.json(&format!("{dir}/run.json"))["cases"].as_array().unwrap().clone()
}

fn text<'a>(case: &'a Value, key: &str) -> &'a str {
    case[key].as_str().unwrap_or_default()
}

/// Six cases on this machine. Each notes that it ran, waits while `hold-N` exists, and fails if
/// `fail-N` does.
fn scripted() -> Sandbox {
    let sandbox = Sandbox::new();
    let script = r#"cd "$0"; echo $1 >> ran; while [ -e hold-$1 ]; do sleep 0.05; done; echo log $1; [ ! -e fail-$1 ]"#;
    let dir = sandbox.dir().display();
    let case =
        format!("{{name: c$n, matrix: {{n: [1, 2, 3, 4, 5, 6]}}, client_command: [sh, -c, '{script}', {dir}, $n]}}");
    sandbox.write("suite.yaml", format!("cases: [{case}]"));
    sandbox.write("hosts.yaml", LOCAL);
    sandbox
}

/// The scripted cases that have started since the last call.
fn ran(sandbox: &Sandbox) -> String {
    let ran = sandbox.read("ran").replace('\n', "");
    sandbox.write("ran", "");
    ran
}

#[needs(libfabrics)]
#[test]
fn a_slice_of_the_shipped_matrix_gives_the_documented_verdicts() {
    let [middle, new] = ["1.22", "2.6"].map(libfabric_prefix);
    let sandbox = Sandbox::new();
    let expected = [
        ("tagged@c5n.18xlarge/efa/1.17<-2.6", "pass"),
        ("read@c5n.18xlarge/efa/2.6<-1.17", "pass"),
        ("device-read@c5n.18xlarge/efa/2.6<-2.6", "lacks rdma-read"),
        ("device-read@p4d.24xlarge/efa/1.22<-1.17", "pass"),
        ("device-read@p4d.24xlarge/efa/1.17<-2.6", "names no device version"),
        ("device-read@c7gn.16xlarge/efa/1.17<-2.6", "pass"),
        ("empty-delivery@hpc6a.48xlarge/shm/1.17<-1.17", "expected to fail"),
        ("empty-delivery@c7gn.16xlarge/shm/1.22<-1.22", "pass"),
        ("tagged-unexpected@p4d.24xlarge/efa/2.6<-1.22", "pass"),
        ("device-write@c7gn.16xlarge/efa/2.6<-2.6", "lacks rdma-write"),
        ("untagged-delivery@c7gn.16xlarge/efa/1.17<-1.22", "pass"),
        ("device-write@hpc6a.48xlarge/efa/1.22<-2.6", "pass"),
        ("device-write@hpc6a.48xlarge/efa/1.17<-2.6", "expected to fail"),
        ("writedata@hpc6a.48xlarge/efa/2.6<-1.17", "pass"),
        ("device-write@trn1.32xlarge/efa/2.6<-2.6", "pass"),
        ("tagged@c5n.18xlarge/tcp/1.17<-2.6", "frames tagged messages"),
        ("tagged@c5n.18xlarge/tcp/1.17<-2.6/static-rbuf", "pass"),
        ("untagged-unexpected@p4d.24xlarge/tcp/1.22<-1.17", "pass"),
        ("write-delivery@c7gn.16xlarge/tcp/2.6<-1.22", "pass"),
        ("tagged@hpc6a.48xlarge/shm/1.22<-2.6", "shared memory"),
        ("untagged-inject@hpc6a.48xlarge/shm/1.17<-1.17", "pass"),
        ("write@c5n.18xlarge/shm/2.6<-2.6", "pass"),
    ];
    let (file, builds) = (project("matrix.yaml"), format!("1.17,1.22={middle},2.6={new}"));
    let mut args = vec!["matrix", &file, "--lab", "--libfabric", &builds, "--out", "out", "--markdown", "summary.md"];
    args.extend(expected.iter().flat_map(|(name, _)| ["-k", name]));
    sandbox.run(&args).expect(0, &["emulated"]);

    let (run, cases) = (sandbox.json("out/run.json"), cases(&sandbox, "out"));
    for (name, outcome) in expected {
        let case = cases.iter().find(|case| case["name"] == name).expect(name);
        assert!(
            case["verdict"] == outcome || case["verdict"] == "skip" && text(case, "reason").contains(outcome),
            "{case}"
        );
        for side in ["server", "client"] {
            assert!(
                text(&case["libfabric"], side).starts_with(text(&case["axes"], &format!("{side}_libfabric"))),
                "{case}"
            );
            assert_eq!(run["hosts"][text(&case["hosts"], side)]["instance_type"], case["axes"]["instance_type"]);
        }
    }
    assert!(sandbox.read("summary.md").contains("c7gn"));
    sandbox.assert_nothing_left();
}

#[test]
fn a_host_fails_for_what_its_type_promises_and_skips_the_rest() {
    let sandbox = Sandbox::new();
    sandbox.lab_up(&["--instance-type", "c5n"]);
    sandbox.write(
        "suite.yaml",
        "defaults: {provider: efa, workload: {kind: read-bw}}
cases: [{name: read, requires: rdma-read}, {name: gpu, workload: {memory: cuda}}]",
    );
    let hosts = sandbox.read("lab/hosts.yaml");
    let claiming = |hosts: String, case: &str| {
        sandbox.write("hosts.yaml", hosts);
        fabcheck(&sandbox, &format!("run suite.yaml -k {case}"))
    };
    claiming(hosts.clone(), "read").expect(4, &["SKIP", "lacks rdma-read"]);
    claiming(hosts.replace("c5n.18xlarge", "z9.large"), "read").expect(4, &["SKIP"]);
    claiming(hosts.replace("c5n.18xlarge", "p5"), "read").expect(1, &["lacks rdma-read", "p5.48xlarge, promises"]);
    claiming(hosts.replace("c5n.18xlarge", "p5"), "gpu").expect(4, &["SKIP", "built without"]);
    // The server's rightful skip does not hide the client's fault.
    let only_client = hosts.replace("c5n.18xlarge", "p5").replacen("\"p5\"", "c5n", 1);
    claiming(only_client, "read").expect(1, &["b lacks rdma-read"]);
}

#[needs(no_rdma)]
#[test]
fn a_host_without_the_device_that_its_type_promises_fails() {
    let sandbox = Sandbox::new();
    sandbox.write("suite.yaml", "cases: [{name: read, provider: efa, workload: {kind: read-bw}, requires: rdma-read}]");
    let bare = format!("hosts: {{here: {{transport: local, instance_type: p5, sysfs: {}}}}}", sandbox.dir().display());
    sandbox.write("hosts.yaml", bare);
    fabcheck(&sandbox, "run suite.yaml").expect(1, &["no usable efa provider", "promises"]);
}

#[test]
fn what_cannot_be_as_asked_is_loud() {
    let sandbox = scripted();
    sandbox.write("hosts.yaml", "hosts: {here: {transport: local, instance_type: c5n}}");
    fabcheck(&sandbox, "matrix suite.yaml --instance-type c5n,p5")
        .expect(2, &["no pair", "p5.48xlarge", "--instance-type c5n"]);
    assert!(!sandbox.path("ran").exists());
    fabcheck(&sandbox, "matrix suite.yaml --instance-type c5n.18xlarge").expect(0, &["6 passed"]);
    fabcheck(&sandbox, "lab up --dir lab --instance-type z9").expect(2, &["no profile", "c5n"]);
    fabcheck(&sandbox, "matrix suite.yaml --lab --instance-type z9").expect(2, &["no pair", "z9"]);
    sandbox.write("matrix.yaml", "suites: suite.yaml\nbuilds: {1.1: system}\naxes: {provider: tcp, libfabric: 1.1}");
    fabcheck(&sandbox, "matrix -k c1").expect(3, &["the build named 1.1 is libfabric"]);
}

#[test]
fn an_expected_failure_is_green_until_it_passes_and_again_runs_one_cell() {
    let sandbox = scripted();
    sandbox.write("matrix.yaml", "suites: suite.yaml\nexpected_failures: [{case: c2, reason: a known fault}]");
    sandbox.write("fail-2", "");
    fabcheck(&sandbox, "matrix").expect(0, &["a known fault", "1 expected to fail"]);
    fabcheck(&sandbox, "matrix --junit matrix.yaml").expect(2, &["matrix.yaml"]);
    std::fs::remove_file(sandbox.path("fail-2")).unwrap();
    let flags = ["matrix", "--out", "out", "--environment", "LANG='x y' LC_B=2", "--environment", "default"];
    sandbox.run(&flags).expect(1, &["it passed, but was expected to fail", "10 passed, 2 failed"]);
    ran(&sandbox);
    let case = &cases(&sandbox, "out")[1];
    assert_eq!(case["programs"]["client"]["env"]["LANG"], "x y");
    let again = shlex::split(text(case, "again")).unwrap();
    sandbox.run(&again[1..].iter().map(String::as_str).collect::<Vec<_>>()).expect(1, &["0 passed, 1 failed"]);
    assert_eq!(ran(&sandbox), "2");
}

#[test]
fn shards_merged_equal_the_unsharded_run() {
    let sandbox = scripted();
    sandbox.write("fail-4", "");
    let matrix = "matrix suite.yaml --lab --instance-type c5n,hpc6a";
    fabcheck(&sandbox, &format!("{matrix} --out whole")).expect(1, &["10 passed, 2 failed"]);
    let jobs: Value = serde_json::from_str(&fabcheck(&sandbox, &format!("{matrix} --github-matrix=3")).stdout).unwrap();
    for job in jobs["include"].as_array().unwrap() {
        let dir = format!("s{}", job["number"]);
        fabcheck(&sandbox, &format!("{matrix} --shard {} --out {dir}", text(job, "shard")));
        let run = sandbox.json(&format!("{dir}/run.json"));
        let types: BTreeSet<_> =
            run["hosts"].as_object().unwrap().values().map(|host| text(host, "instance_type")).collect();
        assert_eq!((types, &run["planned"]), ([text(job, "instance_type")].into(), &job["cases"]));
    }
    fabcheck(&sandbox, "merge s3 s1 s2/run.json --out merged --junit j.xml").expect(1, &["10 passed, 2 failed"]);

    // Only times and the hosts' names may differ.
    let comparable = |dir: &str| {
        let mut run = sandbox.json(&format!("{dir}/run.json"));
        let hosts = run["hosts"].take();
        run["started"].take();
        for case in run["cases"].as_array_mut().unwrap() {
            let host = text(&case["hosts"], "client").to_owned();
            case["hosts"] = hosts[&host]["instance_type"].clone();
            case["seconds"] = sandbox.read(&format!("{dir}/{}", text(&case["programs"]["client"], "log"))).into();
            case["reason"] =
                case["reason"].as_str().map(|reason| reason.split_once("status").unwrap().1.to_owned()).into();
        }
        run
    };
    assert_eq!(comparable("merged"), comparable("whole"));
    assert_eq!(sandbox.read("j.xml").matches("<testcase ").count(), 12);
}

#[test]
fn a_merge_is_never_green_by_omission() {
    let sandbox = scripted();
    let shard = |flags: &str| fabcheck(&sandbox, &format!("run suite.yaml {flags}"));
    for flags in [
        "--shard 1/2 --out s1",
        "--shard 2/2 --out s2",
        "--shard 2/3 --out third",
        "--shard 2/2 -e A=1 --out other",
        "--out whole",
    ] {
        shard(flags).expect(0, &[]);
    }
    fabcheck(&sandbox, "merge s1 s2 --junit j.xml").expect(0, &["6 passed"]);
    for (inputs, status, said) in [
        ("s1 s2 s2", 2, "and so is s2"),
        ("s1 third", 2, "another plan"),
        ("s1 other", 2, "another plan"),
        ("s1 whole", 2, "not a shard"),
        ("s1 s2 --out s2", 2, "one of the shards"),
        ("s1", 3, "shard 2/2 is missing"),
    ] {
        fabcheck(&sandbox, &format!("merge {inputs} --junit j.xml")).expect(status, &[said]);
        assert!(sandbox.read("j.xml").is_empty() || sandbox.read("j.xml").contains("<error"), "{inputs}");
    }
    let mut cut = sandbox.json("s2/run.json");
    cut["cases"].as_array_mut().unwrap().pop();
    sandbox.write("cut/run.json", cut.to_string());
    fabcheck(&sandbox, "merge s1 cut").expect(3, &["shard 2/2 was cut short", "1 not run", "cannot copy"]);

    // A shard that cannot start does not leave its last result to be merged.
    sandbox.write("broken.yaml", "hosts: {here: {address: 127.0.0.1, port: 1}}");
    shard("--shard 2/2 --out s2 --hosts broken.yaml").expect(3, &[]);
    fabcheck(&sandbox, "merge s1 s2").expect(2, &["run.json"]);

    shard("-k c1 --shard 1/2 --out one").expect(0, &["1 passed"]);
    shard("-k c1 --shard 2/2 --out empty --hosts broken.yaml").expect(0, &["no case"]);
    fabcheck(&sandbox, "merge one empty").expect(0, &["1 passed"]);
    fabcheck(&sandbox, "merge empty").expect(3, &["shard 1/2 is missing"]);
}

#[test]
fn a_killed_run_resumes_without_repeating_a_finished_case() {
    let sandbox = scripted();
    for name in ["ran", "hold-4", "fail-2"] {
        sandbox.write(name, "");
    }
    let mut first = sandbox
        .command(&["matrix", "suite.yaml", "--resume", "out"])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let stored = || std::fs::read_to_string(sandbox.path("out/run.json")).unwrap_or_default();
    wait_until("the fourth case runs", || sandbox.read("ran").contains('4') && stored().contains("\"c3\""));
    first.kill().unwrap();
    first.wait().unwrap();
    wait_until("the agent has cleaned up", || sandbox.processes().is_empty());
    assert_eq!(ran(&sandbox), "1234");
    std::fs::remove_file(sandbox.path("hold-4")).unwrap();

    let resume = |flags: &str| fabcheck(&sandbox, &format!("matrix suite.yaml {flags}"));
    resume("--resume out -k c1").expect(2, &["`c2`, which this command would not run"]);
    resume("--resume out --shard 1/2").expect(2, &["a whole run"]);
    resume("--resume out --lab").expect(2, &["hosts of another kind"]);
    resume("--resume out").expect(1, &["3 of 6 cases keep their verdicts", "5 passed, 1 failed"]);
    assert_eq!(ran(&sandbox), "456");
    assert_eq!(
        sandbox.read(&format!("out/{}", text(&cases(&sandbox, "out")[0]["programs"]["client"], "log"))),
        "log 1\n"
    );
    resume("--resume out").expect(1, &["5 passed, 1 failed"]);

    std::fs::remove_file(sandbox.path("fail-2")).unwrap();
    resume("--rerun-failed out").expect(0, &["FLAKY c2", "6 passed (1 flaky)"]);
    assert_eq!(ran(&sandbox), "2");
    resume("--resume out -e A=1")
        .expect(0, &["6 of them because they or their libfabric changed", "6 passed, 0 failed"]);
    assert_eq!(ran(&sandbox), "123456");
    resume("--rerun-failed nowhere").expect(2, &["nowhere"]);
}

#[test]
fn cases_spread_over_every_pair_of_their_type_and_a_retry_is_flaky() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts.yaml", "lab: {pairs: 2, instance_types: [hpc6a, c5n]}");
    // Each waits for the other, so they pass only on two pairs at once; and only at the second try.
    let script = r#"cd "$0"; [ -e tried-$1 ] || { touch tried-$1; exit 1; }; until [ -e tried-1 -a -e tried-2 ]; do sleep 0.05; done"#;
    let dir = sandbox.dir().display();
    sandbox.write(
        "suite.yaml",
        format!("cases: [{{name: c$n, matrix: {{n: [1, 2]}}, client_command: [sh, -c, '{script}', {dir}, $n]}}]"),
    );
    fabcheck(&sandbox, "matrix suite.yaml --instance-type c5n --retries 1 --out out")
        .expect(0, &["2 passed (2 flaky)"]);
    let clients: BTreeSet<_> =
        cases(&sandbox, "out").iter().map(|case| text(&case["hosts"], "client").to_owned()).collect();
    assert_eq!(clients, ["f".to_owned(), "h".to_owned()].into());
}
