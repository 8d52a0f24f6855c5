//! `fabcheck compare`.

use crate::common::{Said, Sandbox, project};
use serde_json::{Value, json};

/// A whole run on one real host, in which the case `steady` passes beside `cases`.
fn run(cases: impl IntoIterator<Item = Value>) -> Value {
    let cases: Vec<_> = cases.into_iter().chain([json!({"name": "steady", "verdict": "pass"})]).collect();
    json!({"format": 1, "fabcheck": "0.1.0", "started": "2026-01-01T00:00:00Z", "emulated": false, "complete": true,
           "planned": cases.len(), "hosts": {"a": {"kernel": "6.1"}}, "cases": cases})
}

/// The case `c`, which passes unless `keys` say otherwise.
fn case(keys: Value) -> Value {
    let mut case = json!({"name": "c", "verdict": "pass"});
    case.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    case
}

fn in_state(state: &str) -> Value {
    run(match state {
        "absent" => None,
        "flaky" => Some(case(json!({"flaky": true}))),
        "xfail" => Some(case(json!({"verdict": "skip", "expected_failure": true}))),
        verdict => Some(case(json!({"verdict": verdict}))),
    })
}

fn compare(old: &Value, new: &Value, flags: &[&str]) -> Said {
    let sandbox = Sandbox::new();
    sandbox.write("old/run.json", old.to_string());
    sandbox.write("new/run.json", new.to_string());
    sandbox.run(&[&["compare", "old", "new"], flags].concat())
}

#[track_caller]
fn changes(old: &Value, new: &Value, status: i32) -> Value {
    serde_json::from_str(&compare(old, new, &["--json"]).expect(status, &[]).stdout).unwrap()
}

#[test]
fn each_change_of_verdict_has_its_name_and_exit_status() {
    for (old, new, change, status) in [
        ("pass", "pass", None, 0),
        ("skip", "skip", None, 0),
        ("xfail", "xfail", None, 0),
        ("pass", "fail", Some("new_failure"), 1),
        ("skip", "fail", Some("new_failure"), 1),
        ("error", "fail", Some("new_failure"), 1),
        ("absent", "fail", Some("new_failure"), 1),
        ("pass", "skip", Some("lost_coverage"), 1),
        ("pass", "xfail", Some("lost_coverage"), 1),
        ("pass", "absent", Some("lost_coverage"), 1),
        ("fail", "skip", Some("lost_coverage"), 1),
        ("fail", "absent", Some("lost_coverage"), 1),
        ("pass", "error", Some("could_not_tell"), 3),
        ("error", "error", Some("could_not_tell"), 3),
        ("fail", "fail", Some("still_failing"), 0),
        ("fail", "xfail", Some("now_expected"), 0),
        ("pass", "flaky", Some("newly_flaky"), 0),
        ("fail", "pass", Some("mended"), 0),
        ("xfail", "pass", Some("mended"), 0),
        ("skip", "pass", Some("newly_run"), 0),
        ("absent", "pass", Some("added"), 0),
        ("skip", "absent", Some("removed"), 0),
    ] {
        println!("{old} -> {new}");
        assert_eq!(changes(&in_state(old), &in_state(new), status)["verdicts"][0]["change"].as_str(), change);
    }
}

#[test]
fn lost_coverage_can_be_allowed_but_is_still_listed() {
    let allowed = |new| compare(&in_state("pass"), &in_state(new), &["--allow-lost-coverage"]);
    allowed("absent").expect(0, &["Lost coverage (1)", "pass -> absent", "1 no longer checked"]);
    allowed("fail").expect(1, &["Regression"]);
}

#[test]
fn half_a_run_or_nothing_in_common_is_not_green() {
    let mut half = in_state("absent");
    half["planned"] = 2.into();
    compare(&in_state("pass"), &half, &[]).expect(3, &["Not run (1)", "The new run did not finish"]);
    compare(&half, &in_state("pass"), &[]).expect(0, &["The old run did not finish"]);
    let mut skipped = in_state("absent");
    skipped["cases"][0]["verdict"] = "skip".into();
    compare(&skipped, &skipped, &[]).expect(4, &["Nothing to compare"]);
}

#[test]
fn a_protocol_has_changed_only_if_none_fits_both_runs() {
    let with = |protocol: &[&str]| run([case(json!({"protocol": protocol}))]);
    compare(&with(&["runtread"]), &with(&["longread"]), &[]).expect(0, &["c  runtread -> longread"]);
    for new in [&["medium", "longcts"][..], &[]] {
        assert_eq!(changes(&with(&["medium"]), &with(new), 0)["protocols"], json!([]));
    }
}

#[test]
fn counters_are_listed_where_the_change_means_something() {
    for (counter, old, new, listed) in [
        ("rx_drops", 0u64, 1u64, true),
        ("rdma_read_bytes", u64::MAX - 1, u64::MAX, true),
        ("send_wrs", 4, 11, true),
        ("send_wrs", 3, 4, false),
        ("send_bytes", 165, 197, false),
        ("send_bytes", 65929, 68000, false),
        ("send_bytes", 66257, 165, true),
        ("keep_alive_rcvd", 0, 9, false),
    ] {
        let with = |change| run([case(json!({"counters": {"server": {}, "client": {counter: change}}}))]);
        let expected =
            listed.then(|| json!({"case": "c", "side": "client", "counter": counter, "old": old, "new": new}));
        assert_eq!(changes(&with(old), &with(new), 0)["counters"].get(0), expected.as_ref(), "{counter}");
    }
}

#[test]
fn results_are_ratios_and_never_set_emulated_against_real() {
    let with = |emulated, rate, latency| {
        let rows =
            json!([{"bytes": 1024, "mb_per_sec": rate}, {"bytes": 8, "latency_us": latency, "mb_per_sec": rate}]);
        run([case(json!({"emulated": emulated, "results": rows}))])
    };
    let said =
        ["mb_per_sec at 1KiB: 100.00 -> 50.00, x0.50, slower\n", "latency_us at 8: 20.00 -> 15.00, x0.75, faster\n"];
    compare(&with(false, 100, 20), &with(false, 50, 15), &[]).expect(0, &said).expect(0, &["no confidence interval"]);
    compare(&with(true, 100, 20), &with(true, 50, 20), &[]).expect(0, &["slower (emulated device)"]);
    for new in [with(false, 105, 21), with(false, 0, 0), with(true, 50, 15)] {
        assert_eq!(changes(&with(false, 100, 20), &new, 0)["results"], json!([]));
    }
    compare(&with(false, 100, 20), &with(true, 50, 15), &[]).expect(0, &["Speeds are not compared"]);
}

#[test]
fn changes_of_libfabric_and_hosts_are_named() {
    let on = |client| run([case(json!({"libfabric": {"server": "1.17.0", "client": client}}))]);
    let mut new = on("2.6.0");
    new["hosts"] = json!({"a": {"kernel": "6.8"}, "b": {}});
    let said = [
        "Changed setting (3)",
        "client libfabric  1.17.0 -> 2.6.0 in 1 case",
        "kernel of host a  6.1 -> 6.8",
        "host b  absent -> present",
    ];
    compare(&on("1.17.0"), &new, &[]).expect(0, &said);
}

#[test]
fn bad_input_is_refused() {
    compare(&json!({}), &in_state("pass"), &[]).expect(2, &["old/run.json", "not a fabcheck run"]);
    let twins = run([case(json!({"verdict": "fail"})), case(json!({}))]);
    compare(&twins, &twins, &[]).expect(2, &["two cases named `c`"]);
    compare(&in_state("pass"), &in_state("pass"), &["--markdown", "new/run.json"]).expect(2, &["the run itself"]);
}

#[test]
fn turning_the_runt_off_is_a_regression_between_real_runs() {
    let sandbox = Sandbox::new();
    let suite = project("suites/efa-runt.yaml");
    let run = ["run", &suite, "-k", "runt-read", "--lab", "--out"];
    sandbox.run(&[&run[..], &["old"]].concat()).expect(0, &[]);
    sandbox.run(&[&run[..], &["new", "--env", "FI_EFA_RUNT_SIZE=0"]].concat()).expect(1, &[]);
    let said = ["New failures", "server.rdma_read_bytes 196608 -> 262144", "on an emulated device"];
    sandbox.run(&["compare", "old", "new", "--markdown", "c.md"]).expect(1, &said);
    assert!(sandbox.read("c.md").contains("| `runt-read` | `pass -> fail` |"));
    sandbox.run(&["compare", "new", "old"]).expect(0, &["Mended"]);
}
