//! `check`: its verdicts, and the command's streams and signals.

use std::fs::File;
use std::io::Write;
use std::process::{Child, Stdio};

use fabcheck_needs::needs;
use rustix::process::{Pid, Signal, kill_process};

use super::tree::{NO_PMA, hw, with_efa};
use crate::common::{Said, Sandbox, wait_until};

const FABCHECK: &str = env!("CARGO_BIN_EXE_fabcheck");

fn words<'a>(assertion: &'a str, more: &[&'a str], script: &'a str) -> Vec<&'a str> {
    [&["counters", "check", "--sysfs", "sys", "--assert", assertion], more, &["--", "sh", "-c", script]].concat()
}

fn check(sandbox: &Sandbox, assertion: &str, script: &str) -> Said {
    sandbox.run(&words(assertion, &[], script))
}

fn count(name: &str, value: u64) -> String {
    format!("echo {value} > next; mv next {}", hw("efa_0", name))
}

fn start(sandbox: &Sandbox, more: &[&str], script: &str) -> Child {
    let mut command = sandbox.command(&words("tx_bytes == 0", more, script));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn wait_for(sandbox: &Sandbox, file: &str) {
    wait_until(file, || sandbox.path(file).exists());
}

#[test]
fn a_change_is_judged_and_a_failure_says_what_did_move() {
    let sandbox = with_efa();
    sandbox.set(hw("efa_0", "rdma_read_wrs"), 41);
    let script = [count("rdma_read_wrs", 42), count("rx_drops", 1)].join(";");
    check(&sandbox, "rdma_read_wrs == 1", &script).expect(0, &["PASS", "Error counters moved: rx_drops +1"]);
    check(&sandbox, "rdma_write_bytes > 0", &count("send_bytes", 8192))
        .expect(1, &["FAIL", "left 0, right 0", "send_bytes", "8192"]);
    check(&sandbox, "tx_bytes == 0", &count("send_bytes", 1)).expect(3, &["was reset"]);
    check(&sandbox, "tx_bytes == 0", "rm sys/class/infiniband/efa_0").expect(3, &["came or went"]);
}

#[test]
fn the_command_does_not_outlive_a_check_that_is_killed() {
    let sandbox = with_efa();
    let mut check = start(&sandbox, &[], "touch began; exec sleep 600");
    wait_for(&sandbox, "began");
    check.kill().and_then(|()| check.wait()).unwrap();
    wait_until("the command has ended", || sandbox.processes().is_empty());
}

#[test]
fn a_command_that_failed_never_passes() {
    let sandbox = with_efa();
    check(&sandbox, "tx_bytes == 0", "exit 7").expect(1, &["FAIL the command exited with status 7"]);
    check(&sandbox, "tx_bytes == 0", "kill -KILL $$").expect(1, &["killed by SIGKILL"]);
    sandbox.run(&words("tx_bytes == 0", &["--json", "--out", "report"], "true")).expect(0, &[]);
    assert_eq!(sandbox.json("report")["verdict"], "pass");
    assert_eq!(sandbox.json("report")["totals"]["tx_bytes"], 0);
    sandbox
        .counters("check", &["--assert", "tx_bytes == 0", "--out", "report", "--", "./missing"])
        .expect(2, &["cannot start"]);
    assert_eq!(sandbox.read("report"), "");
}

#[test]
fn what_cannot_be_judged_is_refused_before_the_command_runs() {
    let sandbox = with_efa();
    sandbox.set(hw("efa_0", "rx_pkts"), NO_PMA);
    for (assertion, status, words) in [
        ("rdma_raed_wrs == 0", 2, "Did you mean `rdma_read_wrs`"),
        ("server.tx_bytes == 0", 2, "unknown counter"),
        ("1 == 1", 2, "checks nothing"),
        ("tx_bytes = 0", 2, "`==`"),
        ("retrans_pkts == 0", 3, "does not exist"),
        ("rx_pkts == 0", 3, "cannot be read"),
    ] {
        check(&sandbox, assertion, "touch ran").expect(status, &[words]);
    }
    std::fs::remove_dir_all(sandbox.path("sys/class")).unwrap();
    check(&sandbox, "tx_bytes == 0", "touch ran").expect(3, &["No RDMA device"]);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn the_cache_is_waited_out() {
    let sandbox = with_efa();
    sandbox.set(hw("efa_0", "lifespan"), 2000);
    let late = format!("(sleep 0.2; {}) >/dev/null 2>&1 &", count("rdma_read_wrs", 1));
    check(&sandbox, "rdma_read_wrs == 1", &late).expect(0, &[]);
}

#[test]
fn streams_pass_through_untouched() {
    let sandbox = with_efa();
    let bytes: Vec<u8> = (0..=255).cycle().take(1 << 20).collect();
    let mut command = sandbox.command(&words("tx_bytes == 0", &[], "cat; printf 'own\\377' >&2"));
    let output = command.stdin(File::open(sandbox.write("input", &bytes)).unwrap()).output().unwrap();
    assert!(output.status.success() && output.stdout == bytes && output.stderr.starts_with(b"own\xff"));
}

#[test]
fn signals_are_passed_on() {
    for (signal, name, status) in [(Signal::TERM, "TERM", 130), (Signal::USR1, "USR1", 0)] {
        let sandbox = with_efa();
        let child =
            start(&sandbox, &[], &format!("trap 'echo got; exit 0' {name}; touch ready; while sleep 0.05; do :; done"));
        wait_for(&sandbox, "ready");
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(Said::from(child.wait_with_output().unwrap()).expect(status, &[]).stdout, "got\n");
        sandbox.assert_nothing_left();
    }
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let sandbox = with_efa();
    let output =
        sandbox.program("nohup").arg(FABCHECK).args(words("tx_bytes == 0", &[], "kill -HUP $$ $PPID")).output();
    Said::from(output.unwrap()).expect(0, &["PASS"]);
}

#[needs(terminal)]
#[test]
fn a_terminals_ctrl_c_arrives_once() {
    let sandbox = with_efa();
    // fabcheck is stopped until the first has been handled, so that a second could not merge with it.
    // Signals are relayed in order, so a second would come before USR1 does.
    let script =
        "trap 'echo INT >> got' INT; trap 'exit 0' USR1; echo $PPID > pid; mv pid ready; while :; do sleep 0.05; done";
    let line = fabcheck::base::quote::shell_line([FABCHECK].into_iter().chain(words("tx_bytes == 0", &[], script)));
    let mut terminal = sandbox.program("env");
    terminal.args(["--default-signal=INT", "script", "-qec", &format!("trap : INT; {line}; exit $?"), "/dev/null"]);
    let mut terminal = terminal.env("SHELL", "/bin/sh").stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    wait_for(&sandbox, "ready");
    let fabcheck = Pid::from_raw(sandbox.read("ready").trim().parse().unwrap()).unwrap();
    kill_process(fabcheck, Signal::STOP).unwrap();
    let mut keys = terminal.stdin.take().unwrap();
    keys.write_all(b"\x03").unwrap();
    wait_for(&sandbox, "got");
    kill_process(fabcheck, Signal::CONT).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(300));
    kill_process(fabcheck, Signal::USR1).unwrap();
    assert_eq!((terminal.wait().unwrap().code(), sandbox.read("got")), (Some(130), "INT\n".into()));
}

#[test]
fn only_an_exclusive_check_holds_the_host() {
    let sandbox = with_efa();
    let nested =
        [&["--assert", "tx_bytes == 0", "--", FABCHECK], &words("tx_bytes == 0", &["--exclusive"], "true")[..]]
            .concat();
    sandbox.counters("check", &nested).expect(0, &[]);

    let mut child = start(&sandbox, &["--exclusive"], "touch ready; cat");
    wait_for(&sandbox, "ready");
    assert!(fabcheck_agent::lock::acquire(&sandbox.path("sys"), false, || false).is_err());
    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
}

#[test]
fn names_that_are_not_plain_can_be_asserted_on_and_stay_apart_in_prometheus() {
    let sandbox = Sandbox::new();
    sandbox.device("hfi1_0", "hfi1");
    ["Up,32", "Up 32"].iter().for_each(|name| sandbox.set(hw("hfi1_0", name), 1));
    let bump = format!("echo 3 > '{}'", hw("hfi1_0", "Up,32"));
    let check = |assertion| sandbox.counters("check", &["--assert", assertion, "--", "sh", "-c", &bump]);
    check("`Up,32` == 2 and `Up 32` == 0").expect(0, &[]);
    check("Up_32 == 0").expect(2, &["Up_32"]);
    sandbox.counters("show", &["--format", "prometheus"]).expect(0, &["counter=\"Up,32\"} 3", "counter=\"Up 32\"} 1"]);
}
