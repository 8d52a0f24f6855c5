//! Scenarios as cases of a suite, and the conformance suite.

use fabcheck_needs::needs;
use fabcheck_scenario::model::Rule;

use crate::common::{Sandbox, case, libfabric_prefix, project};

const MESSAGE: &str = "scenario: {for: {n: [0, 9000, 1M]}, steps: [b trecv size=$n, a tsend size=$n]}";

fn conforms(flags: &[&str], newer_targets: &[&str]) {
    // No such folder is in the sandbox, so this is the suite that ships inside fabcheck.
    let sandbox = Sandbox::new();
    let run = ["run", "suites/conformance", "--lab", "-q", "-j", "2", "--out", "out", "--markdown", "summary.md"];
    sandbox.run(&[&run[..], flags].concat()).expect(0, &[", 0 failed"]);
    let record = sandbox.json("out/run.json");
    for &target in ["efa", "efa-local", "efa-dgram", "rxm", "shm"].iter().chain(newer_targets) {
        let cases = record["cases"].as_array().unwrap().iter().filter(|case| case["axes"]["target"] == target);
        let passed: u64 = cases.filter_map(|case| case["results"][0]["passed"].as_u64()).sum();
        assert!(passed > 30, "only {passed} scenarios passed on {target}");
    }
    assert!(sandbox.read("summary.md").contains("| `tagged` |"));
}

#[needs(system_1_17)]
#[test]
fn the_system_libfabric_conforms() {
    conforms(&[], &[]);
}

#[needs(libfabrics)]
#[test]
fn libfabric_2_6_conforms() {
    conforms(&["--libfabric", &libfabric_prefix("2.6")], &["tcp", "efa-direct"]);
}

#[test]
fn a_device_that_corrupts_fails_a_scenario_unless_that_very_fault_is_known() {
    let sandbox = Sandbox::new();
    let keys = "target: efa\nfaults: {corrupt: 1}\nknown_faults_from: known.yaml\n\
                scenario: {manual: fi_rma(3) fi_read, steps: [a read size=4K]}\nenv: {FI_EFA_USE_DEVICE_RDMA: 1}";
    let fault = |keys: &str| format!("- {{reason: A bit flips, fix: abc123, target: [efa], {keys}}}");
    for other in [
        "shows: {rule: guard, came: byte}",
        "shows: {rule: bytes, came: of the 99}",
        "before: 1.0, shows: {rule: bytes, came: byte}",
    ] {
        sandbox.write("known.yaml", fault(other));
        let said = sandbox.run_suite(&case(keys), &[]);
        said.expect(
            1,
            &["step: a read size=4K", "of the 4096 in the buffer is", "rule `bytes`", "rests on fi_rma(3) fi_read"],
        );
        assert_eq!(sandbox.json("out/run.json")["cases"][0]["cause"], "corruption");
        std::fs::remove_dir_all(sandbox.path("out")).unwrap();
    }
    sandbox.write("known.yaml", fault("shows: {rule: bytes, came: of the 4096}"));
    sandbox.run_suite(&case(keys), &[]);
    let record = &sandbox.json("out/run.json")["cases"][0];
    assert_eq!(record["reason"], "expected to fail: known fault: A bit flips (fixed by abc123)");
    sandbox.assert_nothing_left();
}

#[test]
fn scenarios_that_pass_are_held_to_the_counters() {
    let sandbox = Sandbox::new();
    let run = |keys: &str| {
        // 1.17 emulates a read until the handshake has come.
        let read = "target: efa\nenv: {FI_EFA_USE_DEVICE_RDMA: 1}\n\
                    scenario: {steps: [b recv, a send, wait, a recv, b send, wait, progress ms=200, a read size=4K]}";
        sandbox.run_suite(&case(&format!("{read}\n{keys}")), &[])
    };
    run("assert: client.rdma_read_bytes == 4KiB").expect(0, &["1 passed"]);
    assert_eq!(sandbox.json("out/run.json")["cases"][0]["results"][0]["passed"], 1);
    run("assert: client.rdma_read_bytes == 0").expect(1, &["left 4096, right 0"]);
    run("assert: client.rdma_read_bytes == 0\nfaults: {counter-stale: true}").expect(3, &["are stale"]);
    run("assert: client.rdma_read_bytes == 4KiB\nfaults: {corrupt: 1}").expect(1, &["rule `bytes`"]);
    sandbox.assert_nothing_left();
}

#[test]
fn what_is_not_advertised_is_skipped_and_the_rest_runs() {
    let sandbox = Sandbox::new();
    let inject = "scenario: {for: {n: [8, inject_size+1]}, steps: [b recv size=$n, a inject size=$n]}";
    let suite =
        format!("cases:\n- {{name: some, target: shm, {inject}}}\n- {{name: none, target: efa-dgram, {MESSAGE}}}");
    sandbox.run_suite(&suite, &[]).expect(0, &["PASS some", "SKIP none", "offers nothing for FI_TAGGED"]);
    let row = &sandbox.json("out/run.json")["cases"][0]["results"][0];
    assert_eq!(["scenarios", "passed", "skipped"].map(|key| row[key].as_u64().unwrap()), [2, 1, 1]);
    sandbox.assert_nothing_left();
}

#[needs(libfabrics)]
#[test]
fn a_matrix_runs_scenarios_between_unlike_versions() {
    let sandbox = Sandbox::new();
    sandbox.write("suite.yaml", case(&format!("matrix: {{target: [efa, shm]}}\n{MESSAGE}")));
    let builds = format!("1.22={},2.6={}", libfabric_prefix("1.22"), libfabric_prefix("2.6"));
    let said = sandbox.run(&["matrix", "suite.yaml", "--lab", "--libfabric", &builds, "--markdown", "summary.md"]);
    said.expect(0, &["6 passed", "2 x these releases lay out their shared memory differently"]);
    assert!(sandbox.read("summary.md").contains("libfabric `1.22 ← 2.6 efa`"));
}

#[needs(libfabrics)]
#[test]
fn a_scenario_runs_on_each_device_and_fails_if_it_is_offered_another() {
    let (sandbox, build) = (Sandbox::new(), libfabric_prefix("2.6"));
    let suite = case(&format!("target: efa\ndevice: each\n{MESSAGE}"));
    sandbox.run_suite(&suite, &["--libfabric", &build]).expect(0, &["on each of 2 devices"]);
    let said = sandbox.run_suite(&suite, &["--libfabric", &build, "--wrap", "env -u FI_EFA_IFACE"]);
    said.expect(1, &["-rdm`, and only ", "after 0 of 2 devices"]);
}

#[needs(libfabrics)]
#[test]
fn the_receives_that_remote_data_consumes_never_overfill_their_queue() {
    let steps = "scenario: {setup: rx_attr.size=16, for: {n: [16, 40]}, steps: [a writedata times=$n]}";
    let (sandbox, suite) =
        (Sandbox::new(), format!("target: efa-direct\nenv: {{FI_EFA_USE_DATA_PATH_DIRECT: 0}}\n{steps}"));
    sandbox.run_suite(&case(&suite), &["--libfabric", &libfabric_prefix("2.6")]).expect(0, &["1 passed"]);
    let row = &sandbox.json("out/run.json")["cases"][0]["results"][0];
    assert_eq!(["passed", "skipped"].map(|key| row[key].as_u64().unwrap()), [1, 1]);
}

#[test]
fn a_lab_has_a_second_device_for_a_scenario_that_chooses_one() {
    let steps = "target: efa\nscenario: {setup: promised=yes, steps: [a open device=1, b recv, a send]}";
    Sandbox::new().run_suite(&case(steps), &[]).expect(0, &["1 passed"]);
}

#[test]
fn a_mistake_in_a_scenario_names_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write("known.yaml", "- reason: Any\n  target: [tcp]\n  shows: {rule: crash, came: ''}");
    for (keys, message) in [
        ("provider: tcp\nscenario:\n  steps:\n    - b recv\n    - a sned".into(), "suite.yaml:7: in `a sned`"),
        (MESSAGE.into(), "needs a `provider` or a `target`"),
        (format!("provider: tcp\ntarget: efa\n{MESSAGE}"), "that of the `target` is `efa`"),
        (format!("provider: efa\nprotocol: eager\n{MESSAGE}"), "takes no workload"),
        (format!("provider: tcp\nknown_faults_from: known.yaml\n{MESSAGE}"), "known.yaml:3: an empty pattern"),
    ] {
        sandbox.run_suite(&case(&keys), &[]).expect(2, &[message]);
    }
    let invalid = "provider: tcp\nscenario: {steps: [a av_remove b, a send]}";
    sandbox.run_suite(&case(invalid), &[]).expect(3, &["in `a send`: b is not in the address vector"]);
}

#[test]
fn the_docs_list_every_rule_and_known_fault() {
    let read = |path| std::fs::read_to_string(project(path)).unwrap();
    let row = |rule: &Rule| format!("| `{}` | {} | {} |\n", rule.name(), rule.says(), rule.manual());
    let rules: String = Rule::ALL.iter().map(row).collect();
    assert!(read("docs/scenarios.md").contains(&rules), "docs/scenarios.md must hold:\n{rules}");

    let faults = fabcheck::spec::scenario::known::load(project("suites/conformance/known").as_ref()).unwrap();
    let page = read("docs/compatibility.md");
    let missing: Vec<_> =
        faults.iter().filter(|fault| !page.contains(fault.reason.trim())).map(|fault| &fault.reason).collect();
    assert!(faults.len() > 10 && missing.is_empty(), "docs/compatibility.md lacks {missing:#?}");
}
