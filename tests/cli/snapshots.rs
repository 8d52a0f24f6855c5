//! What users read, whole. After a change that is meant, run these with `INSTA_UPDATE=always`, and
//! read the diff of `snapshots/`.

use crate::common::{Sandbox, local_host};

/// What differs from run to run, or from machine to machine.
const VARIABLE: [(&str, &str); 7] = [
    (
        r"\(pid \d+\)( at [^\n]+:\n)(?:  +[^\n]*\+0x[0-9a-f]+\n|  +[^\n]* at [^\n]+:\d+\n)+",
        "(pid [PID])$1    [FRAMES]\n",
    ),
    (r"\b[12]\.\d+\.\d+(amzn[\d.]+)?", "[VERSION]"),
    (r" in \d+(\.\d+)? m?s", " in [TIME]"),
    (r"send_bytes \d{5}", "send_bytes [BYTES]"),
    (r"left \d{3}, right 65536", "left [HEADERS], right 65536"),
    (r"\d{4}-\d\d-\d\dT[\d:]+Z", "[DATE]"),
    (r"(cases/\S+)-[0-9a-f]{12}", "$1-[HASH]"),
];

/// Runs each command line, and compares the transcript with the snapshot of that name.
fn assert_transcript(name: &str, sandbox: &Sandbox, lines: &[&str]) {
    let transcript = lines.iter().map(|line| {
        let said = sandbox.run(&Vec::from_iter(line.split(' ')));
        let stderr: String = said.stderr.lines().map(|line| format!("[stderr] {line}\n")).collect();
        format!("$ fabcheck {line}\n{}{stderr}[status {}]\n\n", said.stdout, said.status.unwrap())
    });
    let transcript = transcript.collect::<String>().replace(sandbox.dir().to_str().unwrap(), "[SANDBOX]");
    insta::with_settings!({filters => VARIABLE, prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, transcript);
    });
}

#[test]
fn a_pass() {
    assert_transcript("pass", &Sandbox::new(), &["run suites/efa-runt.yaml --lab --out out"]);
}

#[test]
fn a_false_assertion() {
    let lines = ["run suites/efa-runt.yaml --lab --out out -e FI_EFA_RUNT_SIZE=0"];
    assert_transcript("false_assertion", &Sandbox::new(), &lines);
}

#[test]
fn programs_that_go_wrong() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 0);
    let suite = "cases:
  - {name: exits, client_command: [sh, -c, 'echo no route to peer >&2; exit 5']}
  - {name: crashes, client_command: [sh, -c, 'ulimit -c 0; kill -SEGV $$']}
  - {name: hangs, client_command: [sleep, 100], timeout: 200ms}
  - {name: is-missing, client_command: [no-such-program]}";
    sandbox.write("suite.yaml", suite);
    assert_transcript("programs", &sandbox, &["run suite.yaml --out out", "report out --markdown /dev/stdout"]);
}

#[test]
fn skips() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts.yaml", "lab: {instance_types: [c5n]}");
    let suite = "defaults: {provider: efa, workload: {kind: tagged-bw, size: 64, iterations: 1}}
cases:
  - {name: sends}
  - {name: reads, requires: rdma-read}
  - {name: too-new, min_libfabric: 99.0}";
    sandbox.write("suite.yaml", suite);
    let lines = ["run suite.yaml --out out", "run suite.yaml --out out -q", "run suite.yaml --out out -k reads"];
    assert_transcript("skips", &sandbox, &lines);
}

#[test]
fn bad_input() {
    let sandbox = Sandbox::new();
    sandbox.write("key.yaml", "cases:\n  - name: c\n    provder: efa\n");
    sandbox.write("size.yaml", "cases:\n  - name: c\n    workload: {kind: tagged-bw, size: 64KB}\n");
    sandbox.write("assert.yaml", "cases:\n  - name: c\n    command: [true]\n    assert: [server.send_wrs = 1]\n");
    sandbox.write("latin.yaml", b"cases:\n  - name: caf\xe9\n");
    let lines = ["list key.yaml", "list size.yaml", "list assert.yaml", "list latin.yaml", "run suites/efa-runt.yaml"];
    assert_transcript("bad_input", &sandbox, &lines);
}
