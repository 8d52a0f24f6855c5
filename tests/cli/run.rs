//! What `fabcheck run` says, returns and leaves when things go wrong.

use std::process::Stdio;

use crate::common::{Said, Sandbox, case, local_host, wait_until};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

#[test]
fn each_fault_has_one_message_and_its_status_and_leaves_nothing() {
    let workload = "provider: efa\nworkload: {kind: tagged-bw, iterations: 1}";
    for (keys, status, message) in [
        (format!("{workload}\nasert: []"), 2, "suite.yaml:5: unknown key `asert`\n  Did you mean `assert`?"),
        (
            format!("{workload}\nassert: [server.rdma_read_wr == 1]"),
            2,
            "suite.yaml:5: unknown counter `rdma_read_wr`\n  Did you mean `rdma_read_wrs`?",
        ),
        ("command: [fi_no_such_test]".into(), 3, "the program `fi_no_such_test` was not found on a"),
        (
            "server_command: [sleep, 600]\nclient_command: [no-such-client]".into(),
            3,
            "`no-such-client` was not found on b",
        ),
        (
            "command: [sh, -c, 'echo no memory >&2; exit 12', $port]".into(),
            1,
            "the server on a exited with status 12 before it was ready: no memory",
        ),
        ("command: ['true', $port]".into(), 1, "exited with status 0 before it was ready"),
        ("command: [sh, -c, 'kill -SEGV $$']".into(), 1, "the server on a was killed by SIGSEGV"),
        (
            "command: [sh, -c, 'sleep 600', $port]\ntimeout: 300ms".into(),
            1,
            "timed out after 300ms: the server on a never became ready",
        ),
        (
            "client_command: [sh, -c, 'trap \"\" TERM; setsid sleep 600 & sleep 600']\ntimeout: 300ms".into(),
            1,
            "the client on b had not ended",
        ),
        ("command: [sh, -c, 'echo no data; exit 61']".into(), 4, "not supported on a (status 61): no data"),
        ("provider: nonesuch\nworkload: {kind: tagged-bw}".into(), 4, "a has no usable nonesuch provider"),
    ] {
        let sandbox = Sandbox::new();
        let said = sandbox.run_suite(&case(&keys), &[]);
        said.expect(status, &[message]);
        let before_summary = said.stdout.split("\nSkipped:").next().unwrap();
        assert_eq!(format!("{before_summary}{}", said.stderr).matches(message).count(), 1);
        sandbox.assert_nothing_left();
    }
}

/// Starts a run whose second case never ends, and returns once that case's programs are running.
fn stuck_run(sandbox: &Sandbox) -> std::process::Child {
    use std::os::unix::process::CommandExt;
    sandbox.write("suite.yaml", "cases:\n- {name: quick, client_command: ['true']}\n- {name: stuck, command: [sh, -c, 'setsid sleep 601 & sleep 602']}");
    let mut command = sandbox.command(&["run", "suite.yaml", "--lab", "--out", "out", "--junit", "junit.xml"]);
    let child = command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("both sides run", || {
        sandbox.processes().iter().filter(|(_, line)| line.starts_with("sleep 60")).count() == 4
    });
    child
}

#[test]
fn ctrl_c_keeps_finished_cases_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let child = stuck_run(&sandbox);
    kill_process_group(Pid::from_child(&child), Signal::INT).unwrap();
    Said::from(child.wait_with_output().unwrap()).expect(130, &["1 passed, 0 failed, 1 not run", "interrupted"]);
    sandbox.assert_nothing_left();
    assert_eq!(sandbox.json("out/run.json")["complete"], false);
    assert!(sandbox.read("junit.xml").contains("1 of 2 cases did not run"));
}

#[test]
fn a_killed_run_keeps_finished_cases_and_its_lab_removes_itself() {
    let sandbox = Sandbox::new();
    let mut child = stuck_run(&sandbox);
    kill_process(Pid::from_child(&child), Signal::KILL).unwrap();
    child.wait().unwrap();
    wait_until("every process has ended", || sandbox.processes().is_empty());
    assert_eq!(sandbox.json("out/run.json")["cases"][0]["verdict"], "pass");
    assert!(
        sandbox
            .dir()
            .read_dir()
            .unwrap()
            .flatten()
            .all(|entry| !entry.file_name().to_string_lossy().starts_with("fabcheck-lab"))
    );
}

#[test]
fn users_text_stays_text() {
    let sandbox = Sandbox::new();
    let text = "a  b'; touch ~/owned; \"$(id)\" `id` <x> & ]]> \\n";
    let quoted = serde_json::to_string(text).unwrap();
    let suite = format!(
        r#"cases:
  - name: {quoted}
    env: {{FABCHECK_X: {quoted}}}
    client_command: [sh, -c, 'printf "%s|%s|\033[31m\001" "$FABCHECK_X" "$0"; exit 1', {quoted}]"#
    );
    let said = sandbox.run_suite(&suite, &["--junit", "junit.xml"]);
    said.expect(1, &[&format!("{text}|{text}|")]);
    assert!(!said.stdout.contains(['\x1b', '\x01']));
    let junit = sandbox.read("junit.xml");
    let document = roxmltree::Document::parse(&junit).unwrap();
    assert_eq!(
        document.descendants().find(|node| node.has_tag_name("testcase")).unwrap().attribute("name"),
        Some(text)
    );

    // The commands that a failure offers must survive a shell too.
    let case = &sandbox.json("out/run.json")["cases"][0];
    let again = case["again"].as_str().unwrap().replacen("fabcheck", env!("CARGO_BIN_EXE_fabcheck"), 1);
    for command in [&again, case["programs"]["client"]["command"].as_str().unwrap()] {
        Said::from(sandbox.program("sh").args(["-c", command]).output().unwrap())
            .expect(1, &[&format!("{text}|{text}|")]);
    }
}

#[test]
fn list_and_dry_run_connect_to_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts.yaml", "hosts: {a: {address: 127.0.0.1, port: 1}}");
    sandbox.write(
        "s.yaml",
        "cases: [{name: m, command: [fi_rdm, -S, $size], matrix: {size: [1, 2]}, server_env: {LANG: b c}, tags: quick}]",
    );
    assert_eq!(sandbox.run(&["list", "s.yaml", "--tag", "quick"]).expect(0, &[]).stdout, "m[size=1]\nm[size=2]\n");
    sandbox
        .run(&["run", "s.yaml", "--dry-run", "-k", "size=2"])
        .expect(0, &["server: env 'LANG=b c' fi_rdm -S 2 -E=PORT\n  client: fi_rdm -S 2 -E=PORT SERVER"]);
    sandbox.run(&["run", "s.yaml", "-k", "nothing"]).expect(4, &["None of the 2 cases"]);
    sandbox.run(&["run", "s.yaml"]).expect(3, &["cannot connect to 127.0.0.1 port 1"]);
}

#[test]
fn a_flood_of_output_keeps_its_head_and_tail_and_proves_no_absence() {
    let sandbox = Sandbox::new();
    let keys = "client_command: [sh, -c, 'echo first; yes | head -c 50000000; echo last']
assert: [client.stdout =~ '^first$' and client.stdout =~ '^last$', client.stdout !~ 'error']";
    sandbox.run_suite(&case(keys), &[]).expect(3, &["too long to keep whole"]);
    let case = &sandbox.json("out/run.json")["cases"][0];
    assert_eq!(case["assertions"][0]["held"], true);
    let log = sandbox.read(&format!("out/{}", case["programs"]["client"]["log"].as_str().unwrap()));
    assert!(log.len() < 3 << 20 && log.contains("[fabcheck left out 47902859 bytes]"));
}

#[test]
fn a_count_that_appears_only_when_the_cache_expires_is_seen() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 2000);
    sandbox.write("s.yaml", case("client_command: [touch, ended]\nassert: [client.send_wrs == 5]"));
    let child = sandbox.command(&["run", "s.yaml"]).stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the program has ended", || sandbox.path("ended").exists());
    std::thread::sleep(std::time::Duration::from_millis(200));
    sandbox.write("sys/class/infiniband/efa_0/ports/1/hw_counters/send_wrs", "15\n");
    let said = Said::from(child.wait_with_output().unwrap());
    assert!(!said.expect(0, &["client.send_wrs 5"]).stdout.contains("emulated"));
}

#[test]
fn an_absent_or_reset_counter_is_not_zero() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 12);
    sandbox.write("s.yaml", case("client_command: ['true']\nassert: [client.rdma_read_wrs == 0]"));
    sandbox.run(&["run", "s.yaml"]).expect(4, &["here has no counter rdma_read_wrs"]);
    sandbox.write("s.yaml", case("client_command: [sh, -c, 'echo 0 > \"$COUNTER\"']\nassert: [client.send_wrs <= 0]"));
    sandbox.run(&["run", "s.yaml"]).expect(3, &["was reset"]);
}

#[test]
fn a_case_that_counts_holds_its_hosts_against_another_run() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 12);
    let script = "n=$(cat \"$COUNTER\"); sleep 0.05; echo $((n + 1)) > \"$COUNTER\"";
    sandbox.write(
        "s.yaml",
        case(&format!(
            "matrix: {{repeat: [1, 2, 3, 4]}}\nclient_command: [sh, -c, '{script}']\nassert: [client.send_wrs == 1]"
        )),
    );
    let runs = [(); 3].map(|()| sandbox.command(&["run", "s.yaml", "-j", "2"]).stdout(Stdio::piped()).spawn().unwrap());
    for run in runs {
        Said::from(run.wait_with_output().unwrap()).expect(0, &["4 passed"]);
    }
    assert_eq!(sandbox.read("sys/class/infiniband/efa_0/ports/1/hw_counters/send_wrs"), "22\n");
}

#[test]
fn a_standing_lab_serves_fabcheck_and_ssh_until_it_is_taken_down() {
    let sandbox = Sandbox::new();
    sandbox.lab_up(&[]);
    sandbox.run(&["lab", "up", "--dir", "lab"]).expect(2, &["already up"]);
    sandbox
        .run(&["run", "suites/efa-runt.yaml", "--hosts", "lab/hosts.yaml", "--out", "lab/mine"])
        .expect(0, &["emulated"]);
    let ssh = sandbox
        .program("ssh")
        .args(["-F", "lab/ssh_config", "b", "setsid sleep 600 >/dev/null 2>&1 & fi_info -p efa"])
        .output();
    Said::from(ssh.unwrap()).expect(0, &["provider: efa"]);
    sandbox.run(&["lab", "down", "--dir", "lab"]).expect(0, &["down"]);
    sandbox.assert_nothing_left();
    assert!(sandbox.path("lab/mine/run.json").exists() && !sandbox.path("lab/hosts.yaml").exists());
}

#[test]
fn a_pair_that_lacks_something_does_not_take_cases_from_one_that_has_it() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 12);
    sandbox.write("bare/.keep", "");
    let hosts = "defaults: {transport: local}\nhosts: {bare: {sysfs: bare}, fit: {sysfs: sys}}
pairs: [{server: bare, client: bare}, {server: fit, client: fit}]";
    sandbox.write("hosts.yaml", hosts);
    sandbox.write(
        "s.yaml",
        case("matrix: {repeat: [1, 2, 3, 4]}\nclient_command: ['true']\nassert: [client.send_wrs == 1]"),
    );
    sandbox.run(&["run", "s.yaml"]).expect(1, &["0 passed, 4 failed", "UNFIT bare <- bare"]);
}

#[test]
fn nothing_but_a_pass_undoes_a_failure() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 12);
    sandbox
        .write("s.yaml", case("client_command: [sh, -c, 'test -e tried && exit 61; touch tried; exit 1']\nretries: 1"));
    sandbox.run(&["run", "s.yaml"]).expect(1, &["it did not pass, and then was skipped"]);

    // Nor does a second run that is killed.
    sandbox.write("s.yaml", case("client_command: [sh, step]"));
    sandbox.write("step", "exit 1");
    sandbox.run(&["run", "s.yaml", "--out", "out"]).expect(1, &[]);
    sandbox.write("step", "touch begun; sleep 600");
    let mut rerun = sandbox.command(&["run", "s.yaml", "--rerun-failed", "out"]).stderr(Stdio::null()).spawn().unwrap();
    wait_until("it runs again", || sandbox.path("begun").exists());
    rerun.kill().unwrap();
    rerun.wait().unwrap();
    sandbox.write("step", "true");
    sandbox.run(&["run", "s.yaml", "--resume", "out"]).expect(0, &["1 passed (1 flaky)"]);
}

#[test]
fn another_failure_does_not_pass_for_the_expected_one() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 12);
    let known =
        "assert: [client.stdout =~ 'good', client.stderr !~ 'worse']\nxfail: a known fault\nfails_with: client.stdout";
    for (script, status, message) in [
        ("echo bad", 4, "expected to fail: a known fault"),
        ("echo worse >&2", 1, "This is not the expected failure"),
        ("kill -SEGV $$", 1, "This is not the expected failure, `client.stdout`: a known fault"),
    ] {
        sandbox.write("s.yaml", case(&format!("client_command: [sh, -c, '{script}']\n{known}")));
        sandbox.run(&["run", "s.yaml"]).expect(status, &[message]);
    }
    sandbox.write("s.yaml", case("client_command: ['true']\nfails_with: timed out"));
    sandbox.run(&["run", "s.yaml"]).expect(2, &["s.yaml:2: `fails_with` needs an `xfail`"]);
}

#[test]
fn an_earlier_green_does_not_stand_for_another_run() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 12);
    sandbox.write("s.yaml", case("client_command: ['true']"));
    let flags = ["run", "s.yaml", "--out", "out", "--junit", "junit.xml"];
    sandbox.run(&flags).expect(0, &[]);
    sandbox.write("hosts.yaml", sandbox.read("hosts.yaml").replace("env: {", "env: {FI_LOG_LEVEL: warn, "));
    sandbox.run(&["run", "s.yaml", "--resume", "out"]).expect(2, &["another `env`"]);
    sandbox.run(&["list", "s.yaml", "-k", "c", "-k", "typo"]).expect(2, &["`-k typo` selects no case"]);
    sandbox.write("s.yaml", "cases: [");
    sandbox.run(&flags).expect(2, &[]);
    assert!(sandbox.read("junit.xml").is_empty() && !sandbox.path("out/run.json").exists());
    assert!(sandbox.path("out/earlier/1/run.json").exists());
}

#[test]
fn a_result_that_was_not_seen_does_not_pass() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 12);
    let row = |cell: &str| format!("echo '{{\"result\":{{\"us\":{cell}}}}}'\n");
    sandbox.write("s.yaml", case("client_command: [sh, rows]\nassert: [result.us < 2]"));
    sandbox.write("rows", row("null") + &row("1"));
    sandbox.run(&["run", "s.yaml"]).expect(3, &["unknown result `us`"]);
    let noise = "yes | head -c 1500000\n";
    sandbox.write("rows", row("1") + noise + &row("9") + noise);
    sandbox.run(&["run", "s.yaml"]).expect(3, &["not every result was seen"]);
}
