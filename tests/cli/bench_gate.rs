//! `fabcheck bench gate`, on a program whose times are scripted, and on a real workload.

use std::process::Stdio;

use crate::common::{Said, Sandbox};

/// Its time at 8 bytes wavers by NOISE percent around 100, and at 64 bytes around TIME.
const PROGRAM: &str = r#"printf %s "${BUILD:-b}" >> "$1/order"
[ -z "$STATUS" ] || exit "$STATUS"
step=$(( $(wc -c < "$1/order") * 37 % 11 * ${NOISE:-1} / 10 ))
printf '# Size Latency (us)\n8 %s\n64 %s\n' $((100 + step)) $((${TIME:-100} + step))
"#;

fn scripted() -> Sandbox {
    let sandbox = Sandbox::new();
    let (program, dir) = (sandbox.write("program", PROGRAM), sandbox.dir());
    sandbox.write("hosts.yaml", "hosts: {here: {transport: local}}");
    sandbox.write("suite.yaml", format!("cases: [{{name: c, client_command: [sh, {program:?}, {dir:?}]}}]"));
    sandbox
}

fn gate(sandbox: &Sandbox, flags: &str) -> Said {
    sandbox.write("order", "");
    sandbox.run(&Vec::from_iter(format!("bench gate suite.yaml --out out --seed 1 {flags}").split_whitespace()))
}

#[test]
fn it_has_three_answers() {
    let sandbox = scripted();
    gate(&sandbox, "--new-env BUILD=n").expect(0, &["no regression", "1 passed"]);
    // A warm-up and ten rounds, each of both builds, in both orders.
    let order = sandbox.read("order");
    let rounds = Vec::from_iter(order.as_bytes().chunks(2));
    assert_eq!(rounds.len(), 11);
    assert_eq!(std::collections::BTreeSet::from_iter(rounds), [&b"bn"[..], b"nb"].into());

    gate(&sandbox, "--new-env TIME=120 --junit j.xml").expect(1, &["regression: at 64 bytes"]);
    let rows = &sandbox.json("out/run.json")["cases"][0]["results"];
    assert!(
        (rows[1]["ratio"].as_f64().unwrap() - 1.2).abs() < 0.01 && rows[0]["ratio_high"].as_f64() < Some(1.05),
        "{rows}"
    );
    assert!(sandbox.read("j.xml").contains("<failure"));
    gate(&sandbox, "--new-env TIME=120 --tolerance 25%").expect(0, &[]);
    gate(&sandbox, "--base-env TIME=120").expect(0, &[]);
    gate(&sandbox, "-e NOISE=900 --rounds 6").expect(3, &["too noisy to tell: at"]);
}

#[test]
fn a_build_that_does_not_run_is_no_pass() {
    let sandbox = scripted();
    gate(&sandbox, "--new-env STATUS=1").expect(1, &["the new build did not pass"]);
    gate(&sandbox, "--base-env STATUS=1").expect(3, &["the base build did not pass"]);
    gate(&sandbox, "--new-env STATUS=61").expect(3, &["the new build did not pass"]);
    gate(&sandbox, "-e STATUS=1 --retries 1").expect(3, &["neither build passed", "--retries has no effect"]);
    gate(&sandbox, "-e STATUS=61").expect(4, &["SKIP"]);
    gate(&sandbox, "-e STATUS=0").expect(3, &["no results to compare"]);
    sandbox.write(
        "suite.yaml",
        sandbox.read("suite.yaml").replace("name: c,", "name: c, assert: result.latency_us < 150,"),
    );
    gate(&sandbox, "--base-env TIME=200").expect(3, &["the base build did not pass"]);
    gate(&sandbox, "--new-env TIME=200").expect(1, &["the new build did not pass"]);
}

#[test]
fn a_baseline_stands_for_the_base_build_only_where_it_applies() {
    let sandbox = scripted();
    gate(&sandbox, "--save base.json --rounds 10").expect(0, &["Saved base.json"]);
    let saved = sandbox.read("base.json");
    gate(&sandbox, "--baseline base.json").expect(0, &["no regression"]);
    gate(&sandbox, "--baseline base.json -e TIME=120").expect(1, &["regression: at 64 bytes"]);
    gate(&sandbox, "--baseline base.json -e STATUS=61").expect(3, &["is now skipped"]);
    gate(&sandbox, "--baseline base.json --lab").expect(2, &["these hosts are emulated"]);
    gate(&sandbox, "--save base.json -e STATUS=1").expect(1, &["was not saved"]);
    gate(&sandbox, "--save suite.yaml").expect(2, &["is not a baseline"]);
    assert_eq!(sandbox.read("base.json"), saved);
    for (from, to, status, said) in [
        ("\"baseline_format\": 1", "\"baseline_format\": 2", 2, "newer fabcheck"),
        ("\"command\": \"sh", "\"command\": \"bash", 2, "and is now `sh"),
        ("\"c\":", "\"d\":", 2, "it has `d`, which none of the suites has"),
        ("\"64\":", "\"65\":", 3, "different sizes"),
        ("\"64\": [", "\"64\": [0,", 2, "positive times"),
        ("{", "", 2, "it is not a baseline"),
    ] {
        sandbox.write("other.json", saved.replacen(from, to, 1));
        gate(&sandbox, "--baseline other.json").expect(status, &[said]);
    }

    let mut without_keys = sandbox.json("base.json");
    without_keys["cases"]["c"]
        .as_object_mut()
        .unwrap()
        .retain(|key, _| ["command", "libfabric", "times_us"].contains(&&**key));
    sandbox.write("other.json", without_keys.to_string());
    gate(&sandbox, "--baseline other.json").expect(0, &["no regression"]);
    gate(&sandbox, "--baseline base.json --junit base.json").expect(2, &["another use"]);
    let suite = sandbox.read("suite.yaml");
    sandbox.write(
        "suite.yaml",
        suite.replace("]}]", "]}, {name: new, client_command: [echo, \"# Size Latency (us)\\n8 1\"]}]"),
    );
    gate(&sandbox, "--baseline base.json -k new").expect(3, &["the baseline has no such case"]);
    for (key, said) in [
        ("server_command: [sleep, '0']", "the server's command was absent, and is now `sleep 0`"),
        ("client_env: {LANG: C}", "the client's LANG was unset, and is now `C`"),
        ("client_env: {TIME: 50}", "the client's TIME was unset, and is now `***"),
        ("same_host: true", "same_host was false"),
    ] {
        sandbox.write("suite.yaml", suite.replace("name: c,", &format!("name: c, {key},")));
        gate(&sandbox, "--baseline base.json").expect(2, &[said]);
    }
}

#[test]
fn a_gate_that_is_cut_short_keeps_what_was_settled() {
    let sandbox = scripted();
    let suite = sandbox.read("suite.yaml").replace("cases: [", "cases: [{name: bad, client_command: ['false']}, ");
    sandbox.write("suite.yaml", suite);
    gate(&sandbox, "--save base.json").expect(1, &["1 failed, 1 not run", "was not saved"]);
    assert_eq!(sandbox.read("order"), "b");

    // The third run of `c` is the first after the warm-up.
    sandbox.write("order", "");
    sandbox.write("program", format!("{PROGRAM}[ $(wc -c < \"$1/order\") -lt 3 ] || sleep 100"));
    let mut command = sandbox.command(&["bench", "gate", "suite.yaml", "--out", "out", "--junit", "j.xml"]);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    crate::common::wait_until("the first round", || sandbox.read("order").len() >= 3);
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::INT).unwrap();
    Said::from(child.wait_with_output().unwrap()).expect(130, &["Round 1: 1 of 2 cases are still open", "1 not run"]);
    assert_eq!(sandbox.json("out/run.json")["cases"][0]["name"], "bad");
    assert!(sandbox.read("j.xml").contains("cut short"));
    sandbox.assert_nothing_left();
}

/// Whether 20% is flagged depends on the machine, so `benches/workloads_gate.py` shows that.
#[test]
fn real_workloads_go_through_the_gate_with_the_slowdown() {
    let sandbox = scripted();
    sandbox
        .write("suite.yaml", "cases: [{name: c, workload: {kind: pingpong, backend: tcp, iterations: 3, warmup: 0}}]");
    gate(&sandbox, "--new-env FABCHECK_SLOWDOWN=20 --rounds 5");
    let row = &sandbox.json("out/run.json")["cases"][0]["results"][0];
    assert!(row["ratio"].is_f64() && row["mean_us"].is_f64() && row["req"] == 64, "{row}");
    gate(&sandbox, "--new-env FABCHECK_SLOWDOWN=much").expect(1, &["it takes a percentage"]);
    gate(&sandbox, "--tolerance NaN").expect(2, &["percentage"]);
    sandbox.assert_nothing_left();
}
