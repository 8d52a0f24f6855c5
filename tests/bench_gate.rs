//! `fabcheck bench gate`, on a program whose times are scripted, and on a real workload.

mod common;

use common::{Said, Sandbox};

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
    gate(&sandbox, "-e STATUS=61").expect(4, &["SKIP"]);
    gate(&sandbox, "-e STATUS=0").expect(3, &["no results to compare"]);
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
        ("\"c\":", "\"d\":", 3, "no such case"),
        ("\"64\":", "\"65\":", 3, "different sizes"),
        ("\"64\": [", "\"64\": [0,", 2, "positive times"),
        ("{", "", 2, "it is not a baseline"),
    ] {
        sandbox.write("other.json", saved.replacen(from, to, 1));
        gate(&sandbox, "--baseline other.json").expect(status, &[said]);
    }
}

/// Whether 20% is flagged depends on the machine, so `benches/workloads_gate.py` shows that.
#[test]
fn real_workloads_go_through_the_gate_with_the_slowdown() {
    let sandbox = scripted();
    sandbox
        .write("suite.yaml", "cases: [{name: c, workload: {kind: pingpong, backend: tcp, iterations: 3, warmup: 0}}]");
    gate(&sandbox, "--new-env FABCHECK_SLOWDOWN=20 --rounds 5");
    assert!(sandbox.json("out/run.json")["cases"][0]["results"][0]["ratio"].is_f64());
    gate(&sandbox, "--new-env FABCHECK_SLOWDOWN=much").expect(1, &["it takes a percentage"]);
    gate(&sandbox, "--tolerance NaN").expect(2, &["percentage"]);
    sandbox.assert_nothing_left();
}
