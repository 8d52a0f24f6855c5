//! `fabcheck report`, as far as it can be judged without a browser. The rest is in `browser/`.

use crate::common::{Sandbox, project};
use serde_json::{Value, json};

const ALL: [&str; 8] = ["report", "out", "--html", "r.html", "--markdown", "r.md", "--junit", "r.xml"];

fn stored(cases: Vec<Value>, planned: usize, complete: bool) -> Sandbox {
    let sandbox = Sandbox::new();
    let run = json!({"format": 1, "fabcheck": "0.1.0", "started": "2026-01-01T00:00:00Z", "emulated": false,
                     "complete": complete, "planned": planned, "hosts": {}, "cases": cases});
    sandbox.write("out/run.json", run.to_string());
    sandbox
}

fn reported(cases: Vec<Value>, files: &[(&str, &str)]) -> Sandbox {
    let planned = cases.len();
    let sandbox = stored(cases, planned, true);
    for (name, text) in files {
        sandbox.write(name, text);
    }
    sandbox.run(&ALL).expect(0, &[]);
    sandbox
}

fn case(name: &str, verdict: &str) -> Value {
    json!({"name": name, "verdict": verdict})
}

fn logged(name: &str, verdict: &str, log: &str) -> Value {
    json!({"name": name, "verdict": verdict, "programs": {"client": {"argv": [], "env": {}, "command": "x", "log": log}}})
}

/// What the page's scripts are given.
fn page_data(sandbox: &Sandbox) -> Value {
    let page = sandbox.read("r.html");
    let (_, rest) = page.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

fn junit_faults(sandbox: &Sandbox) -> usize {
    let text = sandbox.read("r.xml");
    let xml = roxmltree::Document::parse(&text).unwrap();
    xml.descendants().filter(|node| node.has_tag_name("error") || node.has_tag_name("failure")).count()
}

#[test]
fn a_real_run_is_marked_as_emulated_in_every_format() {
    let sandbox = Sandbox::new();
    sandbox.run(&["run", &project("suites/efa-runt.yaml"), "--lab", "--out", "out"]).expect(0, &[]);
    sandbox.run(&ALL).expect(0, &["r.html", "r.md", "r.xml"]);
    assert!(sandbox.read("r.html").contains("<title>fabcheck: Passed (emulated device)"));
    assert!(sandbox.read("r.md").contains("> Emulated device."));
    assert!(sandbox.read("r.xml").contains("emulated device"));
    let arrows = page_data(&sandbox)["cases"][0]["trace"]["arrows"].to_string();
    assert!(arrows.contains("RUNTREAD") && arrows.contains("RDMA_READ"), "{arrows}");
}

#[test]
fn only_a_whole_run_in_which_something_passed_is_green() {
    for (verdicts, planned, complete, word) in [
        (&["pass", "skip"][..], 2, true, "Passed"),
        (&["pass", "fail"], 2, true, "Failed"),
        (&["fail"], 2, false, "Failed"),
        (&["pass", "error"], 2, true, "Could not tell"),
        (&["pass"], 2, false, "Incomplete"),
        (&["pass"], 2, true, "Incomplete"),
        (&["pass"], 1, false, "Incomplete"),
        (&["skip"], 1, true, "Nothing ran"),
        (&[], 0, true, "Nothing ran"),
    ] {
        let sandbox = stored(verdicts.iter().map(|verdict| case(verdict, verdict)).collect(), planned, complete);
        sandbox.run(&ALL).expect(0, &[]);
        let (page, summary) = (sandbox.read("r.html"), sandbox.read("r.md"));
        assert!(page.contains(&format!("<h1>{word}</h1>")) && summary.contains(&format!("fabcheck: {word}\n")));
        let green =
            [page.contains(r#"id="banner" class="pass""#), summary.starts_with("## ✅"), junit_faults(&sandbox) == 0];
        assert_eq!(green, [word == "Passed"; 3], "{verdicts:?} of {planned}");
    }
}

#[test]
fn a_shard_says_that_it_is_one_and_may_be_empty() {
    let sandbox = stored(Vec::new(), 0, true);
    let mut run = sandbox.json("out/run.json");
    run["shard"] = json!({"number": 3, "count": 3, "plan": "", "total": 2});
    sandbox.write("out/run.json", run.to_string());
    sandbox.run(&ALL).expect(0, &[]);
    assert!(["r.html", "r.md"].iter().all(|file| sandbox.read(file).contains("only shard 3 of 3")));
    assert_eq!(junit_faults(&sandbox), 0);
}

#[test]
fn the_grid_follows_the_matrix() {
    let at = |name, verdict, instance_type, client| {
        json!({"name": name, "verdict": verdict, "provider": "efa",
               "axes": {"instance_type": instance_type, "server_libfabric": "1.17", "client_libfabric": client, "size": name}})
    };
    let cases = vec![
        at("a", "pass", "p5", "1.17"),
        at("b", "fail", "p5", "2.6"),
        at("c", "pass", "p5", "2.6"),
        at("d", "skip", "c5n", "2.6"),
    ];
    let grid = "| Instance type | Provider | libfabric `1.17` | libfabric `1.17 ← 2.6` |\n|---|---|---|---|\n\
                | `p5` | `efa` | ✅ 1 pass | ❌ 1 fail, 1 pass |\n| `c5n` | `efa` |  | ➖ 1 skip |\n";
    let summary = reported(cases, &[]).read("r.md");
    assert!(summary.contains(grid), "{summary}");
}

#[test]
fn a_cell_with_an_expected_failure_is_not_clean() {
    let known = json!({"name": "b", "verdict": "skip", "expected_failure": true});
    assert!(reported(vec![case("a", "pass"), known], &[]).read("r.md").contains("| 🔶 1 xfail, 1 pass |"));
}

#[test]
fn a_grid_that_is_too_large_keeps_its_failures() {
    let at = |n| json!({"name": format!("c{n}"), "verdict": if n == 149 { "fail" } else { "pass" }, "provider": format!("p{n}")});
    let summary = reported((0..150).map(at).collect(), &[]).read("r.md");
    assert!(summary.contains("| `p149` | ❌ 1 fail |") && summary.contains("50 cases are outside it"), "{summary}");
}

#[test]
fn markdown_in_a_run_stays_text() {
    let mut failed = logged("`a` <b>\n# c", "fail", "log");
    failed["provider"] = "x|y".into();
    let summary = reported(vec![failed], &[("out/log", "````\n</details>\x1b[31m\n")]).read("r.md");
    for part in ["### FAIL `` `a` <b> # c ``\n", "| `x\\|y` |", "`````text\n````\n</details>\n`````\n"] {
        assert!(summary.contains(part), "{part:?} is not in:\n{summary}");
    }
}

#[test]
fn a_summary_fits_githubs_limit_and_says_what_it_left_out() {
    let long = "𝄞".repeat(4000);
    let wordy = |n: usize| json!({"name": format!("{n}{}", &long[..1200]), "verdict": "fail", "reason": long});
    let summary = reported((0..240).map(wordy).collect(), &[]).read("r.md");
    assert!(summary.len() < 1 << 20 && summary.ends_with("limit for a summary.\n"));
    assert!(summary.contains("0 passed, 240 failed"));
}

#[test]
fn logs_keep_to_their_budget_and_failures_come_first() {
    let mut cases: Vec<_> = (0..60).map(|n| logged(&format!("good{n}"), "pass", "log")).collect();
    cases.push(logged("bad", "fail", "log"));
    // Each `<` takes six bytes in the page.
    let sandbox = reported(cases, &[("out/log", &format!("first{}last", "<".repeat(100_000)))]);
    assert!(sandbox.read("r.html").len() < 17 << 20);
    let data = page_data(&sandbox);
    let log = |index: usize| &data["cases"][index]["programs"][0]["log"];
    let text = log(60)["text"].as_str().unwrap();
    assert!(text.starts_with("first") && text.contains("[34473 bytes left out]") && text.ends_with("last"));
    assert_eq!(log(59), &json!({"file": "log", "missing": "The page has no room for it."}));
}

#[test]
fn a_log_that_is_gone_or_outside_the_run_is_named_and_not_shown() {
    let cases = vec![logged("a", "fail", "gone"), logged("b", "fail", "../other")];
    let sandbox = reported(cases, &[("other", "not part of the run")]);
    assert_eq!(sandbox.read("r.html").matches("It cannot be read").count(), 2);
    assert!(["r.html", "r.md", "r.xml"].iter().all(|file| !sandbox.read(file).contains("not part of the run")));
}

#[test]
fn a_run_can_be_named_by_its_file() {
    let sandbox = stored(vec![logged("a", "fail", "log")], 1, true);
    sandbox.write("out/log", "last words");
    let mut command = sandbox.command(&["report", "run.json", "--html", "new/r.html"]);
    assert!(command.current_dir(sandbox.path("out")).output().unwrap().status.success());
    assert!(sandbox.read("out/new/r.html").contains("last words"));
}

#[test]
fn bad_usage_is_refused_and_costs_nothing() {
    let sandbox = stored(vec![case("a", "pass")], 1, true);
    let before = sandbox.read("out/run.json");
    sandbox.write("other.json", "{\"a\": 1}");
    sandbox.run(&["report", "out"]).expect(2, &["--html", "--markdown", "--junit"]);
    sandbox.run(&["report", "nowhere", "--html", "r.html"]).expect(2, &["nowhere", "cannot read"]);
    sandbox.run(&["report", "other.json", "--html", "r.html"]).expect(2, &["other.json:1", "not a fabcheck run"]);
    sandbox.run(&["report", "out", "--html", "r.html", "--junit", "r.html"]).expect(2, &["two reports"]);
    sandbox.run(&["report", "out", "--html", "./out/run.json"]).expect(2, &["the run itself"]);
    sandbox.run(&["report", "out", "--html", "out"]).expect(3, &["cannot write out"]);
    assert_eq!((sandbox.read("out/run.json"), sandbox.path("r.html").exists()), (before, false));
}

#[test]
fn no_output_replaces_a_run_or_an_input() {
    let sandbox = stored(vec![case("a", "pass")], 1, true);
    let before = sandbox.read("out/run.json");
    sandbox.write("input", "kept");
    for (line, said) in [
        ("run input --out new --junit ./new/x/../run.json", "the run itself"),
        ("run input --resume out --html out/run.json", "the run itself"),
        ("run input --html r --markdown ./r", "two reports"),
        ("run input --junit input", "another use"),
        ("merge out --junit out/run.json", "the run itself"),
        ("merge out --out out", "not a shard"),
        ("bench gate input --out new --save new/run.json", "the run itself"),
        ("bench model --fit input --plot input", "another use"),
        ("bench model --fit out --plot out/run.json", "the run itself"),
    ] {
        sandbox.run(&Vec::from_iter(line.split(' '))).expect(2, &[said]);
        assert_eq!([sandbox.read("out/run.json"), sandbox.read("input")], [&before, "kept"], "{line}");
    }
}
