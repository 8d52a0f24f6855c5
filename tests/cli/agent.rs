//! The agent on a host that misbehaves, and the programs that it must end.

use std::process::Stdio;

use crate::common::{Said, Sandbox, case, local_host, wait_until};
use rustix::process::{Pid, Signal, kill_process};

#[test]
fn what_left_a_programs_group_ends_with_its_case() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 12);
    let lives = "sh -c 'echo $$ >> pids; exec sleep 600'";
    sandbox.write("ends", format!("timeout 700 {lives} & until test -s pids; do sleep 0.01; done"));
    sandbox.write("hangs", format!("setsid {lives} & timeout 700 {lives}; true"));
    sandbox.write("looks", "for pid in $(cat pids); do tail -s 0.01 --pid=$pid -f /dev/null; done");
    let suite = "cases:
- {name: ends, client_command: [sh, ends]}
- {name: hangs, client_command: [sh, hangs], timeout: 1s, xfail: it hangs}
- {name: looks, client_command: [sh, looks], timeout: 30s}";
    sandbox.write("s.yaml", suite);
    sandbox.run(&["run", "s.yaml"]).expect(0, &["2 passed"]);
}

#[test]
fn a_program_that_the_agent_ended_for_want_of_heartbeats_has_not_passed() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts.yaml", "hosts: {here: {transport: local, heartbeat: 1s}}");
    sandbox.write("s.yaml", case("client_command: [sh, -c, 'trap \"exit 0\" TERM; sleep 603 & wait; exit 1']"));
    let child = sandbox.command(&["run", "s.yaml"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let runs = || sandbox.processes().iter().any(|(_, line)| line.starts_with("sleep 603"));
    wait_until("the program runs", runs);
    kill_process(Pid::from_child(&child), Signal::STOP).unwrap();
    wait_until("the agent has ended it", || !runs());
    kill_process(Pid::from_child(&child), Signal::CONT).unwrap();
    Said::from(child.wait_with_output().unwrap()).expect(3, &["it was lost"]);
}

#[test]
fn a_login_shell_that_fails_is_quoted() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts.yaml", "hosts: {here: {transport: local, login: true}}");
    sandbox.write(".profile", "echo no such module >&2; exit 9");
    sandbox.write("s.yaml", case("client_command: ['true']"));
    let said = sandbox.command(&["run", "s.yaml"]).env("SHELL", "/bin/sh").output().unwrap();
    Said::from(said).expect(3, &["(exit status: 9): no such module", "login: false"]);
}

#[test]
fn a_cached_workload_that_was_cut_short_is_replaced() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 12);
    sandbox.write("s.yaml", case("provider: tcp\nworkload: {kind: msg-bw, iterations: 1, warmup: 0}"));
    sandbox.run(&["run", "s.yaml", "--out", "out"]).expect(0, &[]);
    let run = sandbox.json("out/run.json");
    std::fs::write(run["cases"][0]["programs"]["client"]["argv"][0].as_str().unwrap(), "").unwrap();
    sandbox.run(&["run", "s.yaml"]).expect(0, &[]);
}

#[test]
fn a_low_limit_on_open_files_is_raised() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts.yaml", "hosts: {'n[1-16]': {transport: local}}");
    sandbox.write("s.yaml", case("client_command: ['true']"));
    let script = ["-c", "ulimit -Sn 24; exec \"$0\" run s.yaml", env!("CARGO_BIN_EXE_fabcheck")];
    Said::from(sandbox.program("sh").args(script).output().unwrap()).expect(0, &["1 passed"]);
}
