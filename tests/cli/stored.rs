//! What is stored is kept. The files in `fixtures/format-1` were written by the first release, and never change.

use serde_json::Value;

use crate::common::{Sandbox, case, local_host, project};

fn stored(name: &str) -> String {
    project(&format!("tests/cli/fixtures/format-1/{name}"))
}

/// Whether `now` has every value of `then`.
fn holds(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| holds(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| holds(now, then))
        }
        _ => now == then,
    }
}

#[test]
fn a_run_keeps_every_value_and_its_logs_and_packets() {
    let then: Value = serde_json::from_str(&std::fs::read_to_string(stored("run/run.json")).unwrap()).unwrap();
    let now = serde_json::to_value(fabcheck::store::folder::load(stored("run").as_ref()).unwrap()).unwrap();
    assert!(holds(&now, &then), "{now}");

    let sandbox = Sandbox::new();
    sandbox.run(&["report", &stored("run"), "--html", "r.html", "--junit", "r.xml", "--markdown", "r.md"]);
    let page = sandbox.read("r.html");
    assert!(
        page.contains("1 passed, 1 failed, 1 skipped")
            && page.contains("verified_bytes")
            && !page.contains("It cannot be read")
    );
    sandbox.run(&["trace", &stored("run"), "-k", "holds"]).expect(0, &["RUNTREAD"]);
    sandbox.run(&["compare", &stored("run"), &stored("run")]).expect(0, &[]);
}

#[test]
fn snapshots_a_map_and_a_baseline_are_still_used() {
    let sandbox = Sandbox::new();
    sandbox.run(&["counters", "diff", &stored("before.json"), &stored("after.json")]).expect(0, &["rdma_read_bytes"]);
    sandbox.run(&["map", "compare", &stored("map.json"), &stored("map.json")]).expect(0, &["They agree from"]);
    let gate = [
        "bench",
        "gate",
        &stored("gate.yaml"),
        "--lab",
        "--baseline",
        &stored("baseline.json"),
        "--rounds",
        "6",
        "--out",
        "out",
    ];
    // The verdict depends on this machine's speed. That there are figures to compare does not.
    let said = sandbox.run(&gate);
    assert!(
        said.stderr.contains("Comparing with the baseline of 2026-12-29T06:01:15Z (libfabric 1.17.0)"),
        "{}",
        said.stderr
    );
    assert!(said.stdout.contains("base us"), "{}", said.stdout);
}

#[test]
fn a_case_and_its_log_are_flushed_to_disk_before_the_run_goes_on() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 0);
    let spy = r#"#include <stdio.h>
        #include <unistd.h>
        int fdatasync(int fd) {
            char link[64], path[4096] = "";
            sprintf(link, "/proc/self/fd/%d", fd);
            return readlink(link, path, sizeof path - 1) < 0 || dprintf(1, "flushed %s\n", path) < 0;
        }"#;
    sandbox.write("spy.c", spy);
    assert!(sandbox.program("cc").args(["-shared", "-fPIC", "spy.c", "-o", "spy.so"]).status().unwrap().success());
    sandbox.write("s.yaml", case("client_command: ['true']"));
    let said =
        sandbox.command(&["run", "s.yaml", "--out", "out"]).env("LD_PRELOAD", sandbox.path("spy.so")).output().unwrap();
    let stdout = String::from_utf8(said.stdout).unwrap();
    let before_the_verdict = stdout.split_once("PASS c").unwrap().0;
    assert!(
        before_the_verdict.contains("/client.log\n") && before_the_verdict.ends_with("/out/run.json\n"),
        "{stdout}"
    );
}
