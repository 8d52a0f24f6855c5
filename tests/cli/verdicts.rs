//! Green means checked: each way in which a run could pass without its check having run and held.

use fabcheck_needs::needs;

use crate::common::{Sandbox, case, libfabric_prefix, local_host, project};

const ON_EFA: &str = "provider: efa\nworkload: {kind: tagged-bw, iterations: 1, warmup: 0}";

/// The standing lab's hosts file, with `keys` added to each of the hosts `names`.
fn hosts_with(sandbox: &Sandbox, names: &[&str], keys: &str) {
    let edit = |line: &str| match line.strip_suffix('}') {
        Some(open) if names.iter().any(|name| line.starts_with(&format!("  {name}: {{"))) => {
            format!("{open}, {keys}}}\n")
        }
        _ => format!("{line}\n"),
    };
    sandbox.write("hosts.yaml", sandbox.read("lab/hosts.yaml").lines().map(edit).collect::<String>());
}

/// A program named like one of fabtests, in the sandbox.
fn script(sandbox: &Sandbox, name: &str, body: &str) -> String {
    let path = sandbox.write(name, format!("#!/bin/sh\n{body}\n"));
    std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    path.display().to_string()
}

#[test]
fn a_pair_with_a_dead_provider_is_named_in_every_report_even_if_it_takes_no_case() {
    let sandbox = Sandbox::new();
    sandbox.lab_up(&["--pairs", "2"]);
    sandbox.write("s.yaml", case(ON_EFA));
    hosts_with(&sandbox, &["d"], "env: {FI_PROVIDER: ^efa}");
    let flags =
        ["run", "s.yaml", "-q", "--resume", "out", "--junit", "r.xml", "--markdown", "r.md", "--html", "r.html"];
    for _first_and_resumed in 0..2 {
        sandbox.run(&flags).expect(1, &["UNFIT c <- d", "d has no usable efa provider", "1 passed, 0 failed"]);
        for report in ["r.xml", "r.md", "r.html"] {
            assert!(sandbox.read(report).contains("d has no usable efa provider"), "{report}");
        }
    }
    sandbox.run(&["run", "s.yaml", "--on", "c,d"]).expect(1, &["It has the EFA device", "--on c,d"]);
    sandbox.run(&["run", "s.yaml", "--on", "a,b"]).expect(0, &["1 passed"]);
    sandbox.run(&["run", "s.yaml", "--on", "a,x"]).expect(2, &["unknown host `x`"]);
}

#[test]
fn a_pair_may_lack_what_its_type_lacks_but_not_what_its_like_has() {
    let sandbox = Sandbox::new();
    let hosts = |instance_type: &str| {
        let hosts = format!(
            "{{'no[1-2]': {{instance_type: {instance_type}, env: {{CAN: 61}}}}, yes: {{instance_type: x, env: {{CAN: 0}}}}}}"
        );
        let pairs = "[{server: no1, client: no1}, {server: no2, client: no2}, {server: yes, client: yes}]";
        sandbox.write("hosts.yaml", format!("defaults: {{transport: local}}\nhosts: {hosts}\npairs: {pairs}"));
    };
    // The pair that can is slow, so that the other takes a case.
    sandbox.write(
        "s.yaml",
        case("matrix: {repeat: [1, 2, 3]}\nclient_command: [sh, -c, '[ $CAN = 61 ] || sleep 1; exit $CAN']"),
    );
    hosts("x");
    for flag in ["--out", "--rerun-failed"] {
        sandbox
            .run(&["run", "s.yaml", flag, "out"])
            .expect(1, &["UNFIT no1 <- no1", "UNFIT no2", "status 61", "3 passed"]);
    }
    sandbox.run(&["mutate", "s.yaml"]).expect(1, &["no1 <- no1 cannot run"]);
    hosts("y");
    assert!(!sandbox.run(&["run", "s.yaml"]).stdout.contains("UNFIT"));
}

#[test]
fn a_case_that_switches_its_provider_off_or_names_no_real_fabric_fails() {
    let sandbox = Sandbox::new();
    sandbox.run_suite(&case(ON_EFA), &["-e", "FI_PROVIDER=^efa"]).expect(1, &["efa"]);
    let unsupported = script(&sandbox, "fi_none", "exit 61");
    for (keys, status, message) in [
        ("]", 4, "not supported on b"),
        ("]\nenv: {FI_PROVIDER: shm}", 1, "the case's variables leave b no tcp provider"),
        (", -d, nodomain]", 1, "b has no tcp domain `nodomain`"),
        (", -f, nofabric]", 1, "b has no tcp fabric `nofabric`"),
    ] {
        sandbox
            .run_suite(&case(&format!("provider: tcp\nclient_command: [{unsupported}{keys}")), &[])
            .expect(status, &[message]);
    }
}

#[test]
fn unsupported_is_a_skip_only_before_set_up_and_if_no_side_fails() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 0);
    let refused = "echo \"transmit(): shared.c:9, ret=-38 (Function not implemented)\"; exit 38";
    for (server, client, status, message) in [
        ("sleep 2; exit 1", "exit 61", 1, "the server on here exited with status 1"),
        ("sleep 1.2; exit 107", "exit 61", 4, "not supported on here"),
        ("sleep 60", refused, 1, "was set up, and then said `not supported`"),
    ] {
        sandbox.write(
            "s.yaml",
            case(&format!("server_command: [sh, -c, '{server}']\nclient_command: [sh, -c, '{client}']")),
        );
        sandbox.run(&["run", "s.yaml"]).expect(status, &[message]);
    }
}

#[test]
fn skips_are_explained_even_when_quiet_and_can_be_forbidden() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 0);
    let cases = "cases: [{name: good, client_command: ['true']}, {name: known, client_command: ['false'], xfail: old},
                         {name: lacks, client_command: ['true'], requires: emulated}]";
    sandbox.write("s.yaml", cases);
    let reason = "it needs the software device, which here does not have";
    sandbox.run(&["run", "s.yaml", "-q", "--out", "out"]).expect(0, &[&format!("1 x {reason}"), "known: old"]);
    sandbox
        .run(&["run", "s.yaml", "--no-skips", "--resume", "out"])
        .expect(1, &["forbids this skip", "1 passed, 1 failed"]);
}

#[test]
fn variables_are_held_against_libfabric_before_anything_runs() {
    let sandbox = Sandbox::new();
    let suite = |keys: &str| {
        format!("cases:\n  - {{name: first, client_command: ['true']}}\n{}", &case(&format!("{ON_EFA}\n{keys}"))[7..])
    };
    for (keys, message) in [
        (
            "env: {FI_EFA_RUNT_SZIE: 0}",
            "suite.yaml:3: unknown libfabric variable `FI_EFA_RUNT_SZIE`\n  Did you mean `FI_EFA_RUNT_SIZE`?",
        ),
        ("client_env: {FI_EFA_RUNT_SIZE: lots}", "FI_EFA_RUNT_SIZE is `lots`"),
        ("env: {FI_EFA_ZCPY_RX_SEED: 1, FI_EFA_USE_SM2: 0}", "does not define FI_EFA_"),
    ] {
        assert!(!sandbox.run_suite(&suite(keys), &[]).expect(2, &[message]).stdout.contains("PASS"));
    }
    sandbox.run(&["matrix", "suite.yaml", "--lab", "-q"]).expect(0, &["was ignored: libfabric"]);
    sandbox
        .run_suite(&suite("env: {FI_EFA_RUNT_SIZE: lots}\nunchecked_env: FI_EFA_RUNT_SIZE"), &[])
        .expect(0, &["2 passed"]);
}

#[test]
fn variables_of_the_login_are_recorded_and_keep_a_run_from_being_resumed() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 0);
    sandbox.write("s.yaml", case("client_command: ['true']"));
    let run = |level| {
        crate::common::Said::from(
            sandbox.command(&["run", "s.yaml", "--resume", "out"]).env("FI_LOG_LEVEL", level).output().unwrap(),
        )
    };
    run("warn").expect(0, &[]);
    assert_eq!(sandbox.json("out/run.json")["hosts"]["here"]["login_env"]["FI_LOG_LEVEL"], "warn");
    run("info").expect(2, &["another `env`"]);
}

#[needs(libfabrics)]
#[test]
fn the_libfabric_that_a_script_loads_is_the_one_recorded() {
    let sandbox = Sandbox::new();
    let suite =
        case(&format!("provider: tcp\nclient_command: [sh, -c, '{}/bin/fi_info -p tcp']", libfabric_prefix("1.22")));
    sandbox.run_suite(&suite, &["--libfabric", &libfabric_prefix("2.6")]).expect(3, &["was asked for, but", "1.22"]);
    sandbox.run_suite(&suite, &[]).expect(0, &["libfabric 1.22"]);
    let library = &sandbox.json("out/run.json")["cases"][0]["libraries"]["client"];
    let summed =
        sandbox.program("sha256sum").arg(format!("{}/lib/libfabric.so.1", libfabric_prefix("1.22"))).output().unwrap();
    assert_eq!(library["sha256"].as_str().unwrap().as_bytes(), &summed.stdout[..64]);
    sandbox.run(&["run", "suite.yaml", "--lab", "--resume", "out"]).expect(0, &["1 of 1 cases keep their verdicts"]);
}

#[needs(libfabrics)]
#[test]
fn resuming_and_merging_go_by_the_contents_of_libfabric() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 0);
    sandbox
        .write("s.yaml", case("provider: tcp\nworkload: {kind: tagged-bw, iterations: 1}\nmatrix: {repeat: [1, 2]}"));
    let with = |release: &str, flags: &[&str]| {
        let _ = std::fs::remove_file(sandbox.path("build"));
        std::os::unix::fs::symlink(libfabric_prefix(release), sandbox.path("build")).unwrap();
        sandbox.run(&[&["run", "s.yaml", "--libfabric", "build"], flags].concat())
    };
    with("1.22", &["--shard", "1/2", "--out", "one"]).expect(0, &[]);
    with("2.6", &["--shard", "2/2", "--out", "two"]).expect(0, &[]);
    sandbox.run(&["merge", "one", "two", "--out", "all"]).expect(2, &["its libfabric (build) has other contents"]);
    with("2.6", &["--shard", "1/2", "--resume", "one"])
        .expect(0, &["0 of 1 cases keep their verdicts", "libfabric 2.6"]);
    sandbox.run(&["merge", "one", "two", "--out", "all"]).expect(0, &["2 passed"]);

    for (release, shard, dir) in [("1.22", "1/2", "one"), ("2.6", "2/2", "two")] {
        sandbox.write(
            "hosts.yaml",
            format!("hosts: {{here: {{transport: local, libfabric: {}}}}}", libfabric_prefix(release)),
        );
        sandbox.run(&["run", "s.yaml", "--shard", shard, "--out", dir]).expect(0, &[]);
    }
    sandbox.run(&["merge", "one", "two", "--out", "all"]).expect(2, &["(the host's own) has other contents"]);
}

#[needs(libfabrics)]
#[test]
fn a_crash_is_kept_on_resuming_also_where_no_probe_names_the_library() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 0);
    let once = sandbox.path("tried").display().to_string();
    sandbox.write(
        "s.yaml",
        case(&format!("client_command: [sh, -c, 'fi_info -l; [ -e {once} ] && exit; touch {once}; exit 139']")),
    );
    for flag in ["--out", "--resume", "--rerun-failed"] {
        sandbox
            .run(&["run", "s.yaml", "--libfabric", &libfabric_prefix("1.22"), flag, "out"])
            .expect(1, &["0 passed, 1 failed"]);
    }
}

#[test]
fn a_pass_on_efa_has_gone_through_the_device() {
    let sandbox = Sandbox::new();
    sandbox
        .run_suite(&case(ON_EFA), &["--on", "a,a"])
        .expect(1, &["did not go through the EFA device of a", "same_host"]);
    sandbox.run_suite(&case(&format!("{ON_EFA}\nsame_host: true")), &[]).expect(0, &[]);
    sandbox.run_suite(&case(ON_EFA), &["--on", "a,a", "-e", "FI_EFA_ENABLE_SHM_TRANSFER=0"]).expect(0, &[]);
    let stale = case(&format!("{ON_EFA}\nfaults: {{counter-stale: true}}"));
    sandbox.run_suite(&stale, &[]).expect(3, &["are stale"]);
    sandbox.run_suite(&stale, &["--on", "a,a", "-e", "FI_EFA_ENABLE_SHM_TRANSFER=0"]).expect(3, &["are stale"]);
}

#[needs(libfabrics)]
#[test]
fn a_fabtests_program_is_kept_on_efa_and_owes_the_size_that_it_was_given() {
    let sandbox = Sandbox::new();
    let program = script(
        &sandbox,
        "fi_rdm_bw",
        "echo 'bytes iters total time MB/sec usec/xfer Mxfers/sec'; echo '1.5m 1 1.5m 0.1s 15.0 9.0 0.1'",
    );
    let run = |size: &str| {
        let suite = case(&format!("provider: efa\nsame_host: true\ncommand: [{program}, -S, '{size}', -B, 1]"));
        sandbox.run_suite(&suite, &["--libfabric", &libfabric_prefix("2.6")])
    };
    run("1600000").expect(0, &[]);
    assert!(
        sandbox.json("out/run.json")["cases"][0]["programs"]["client"]["command"]
            .as_str()
            .unwrap()
            .contains(" -f efa ")
    );
    run("l:1600000,4194304").expect(1, &["fi_rdm_bw ended well, but has no result for 4194304 bytes"]);
}

#[test]
fn corruption_and_crashes_are_never_absorbed() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 0);
    let once = sandbox.path("tried").display().to_string();
    for (damage, named) in
        [("kill -SEGV $$", "SIGSEGV"), ("exit 134", "status 134"), ("echo Data check error; exit 1", "Data check")]
    {
        let run = |keys: &str, flags: &[&str]| {
            let _ = std::fs::remove_file(&once);
            let command = format!("client_command: [sh, -c, '[ -e {once} ] && exit; touch {once}; {damage}']");
            sandbox.write("s.yaml", case(&format!("{command}\n{keys}")));
            sandbox.run(&[&["run", "s.yaml", "--out", "out"], flags].concat())
        };
        run("xfail: slow", &[]).expect(1, &["only if its `fails_with` names it"]);
        run("xfail: slow\nfails_with: timed out", &[]).expect(1, &[named]);
        run(&format!("xfail: known\nfails_with: {named}"), &[]).expect(4, &["expected to fail"]);
        run("", &["--retries", "1"]).expect(1, &[named]);
        sandbox.run(&["run", "s.yaml", "--rerun-failed", "out"]).expect(1, &["Failures that are kept: 1"]);
    }
    for (script, named, status) in [
        ("exit 139", "crash", 4),
        ("exit 139", "corruption", 1),
        ("echo Data check error; sleep 9", "timed out", 1),
        ("echo Data check error | cat", "corruption", 4),
    ] {
        sandbox.write(
            "s.yaml",
            case(&format!("client_command: [sh, -c, '{script}']\ntimeout: 2s\nxfail: known\nfails_with: {named}")),
        );
        sandbox.run(&["run", "s.yaml"]).expect(status, &[]);
    }
    let corrupt =
        "provider: tcp\nworkload: {kind: tagged-bw, iterations: 1}\nenv: {FABCHECK_CORRUPT: '0:0'}\nxfail: slow";
    sandbox.write("s.yaml", case(corrupt));
    sandbox.run(&["run", "s.yaml", "--out", "out"]).expect(1, &["data corrupted"]);
    assert_eq!(sandbox.json("out/run.json")["cases"][0]["cause"], "corruption");
}

#[test]
fn a_failure_is_tried_again_only_on_its_own_hosts() {
    let sandbox = Sandbox::new();
    let hosts = |pairs: &str| {
        let hosts = "hosts: {good: {env: {BAD: 0}}, bad: {env: {BAD: 0}, address: 127.0.0.9}}";
        sandbox.write("hosts.yaml", format!("defaults: {{transport: local}}\n{hosts}\npairs: [{pairs}]"));
    };
    let (good, bad) = ("{server: good, client: good}", "{server: bad, client: bad}");
    sandbox.write("s.yaml", case("client_command: [test, $client, '!=', 127.0.0.9]"));
    hosts(bad);
    sandbox.run(&["run", "s.yaml", "--out", "out"]).expect(1, &[]);
    hosts(good);
    sandbox.run(&["run", "s.yaml", "--rerun-failed", "out"]).expect(1, &["Failures that are kept: 1"]);
    hosts(&format!("{good}, {bad}"));
    sandbox
        .run(&["run", "s.yaml", "--rerun-failed", "out"])
        .expect(1, &["FAIL c  bad <- bad", "try 1", "--on bad,bad"]);
}

#[test]
fn a_known_fault_covers_only_its_releases_and_its_failure() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 0);
    for (bytes, fault, status, message) in [
        (1, "since: 1.0, fails_with: result.bytes", 4, "known fault: it is so"),
        (1, "before: 1.0, fails_with: result.bytes", 1, "left 65536"),
        (1, "provider: efa, fails_with: result.bytes", 1, "left 65536"),
        (1, "fails_with: timed out", 1, "This is not the expected failure"),
        (65536, "fails_with: result.bytes", 0, "1 passed"),
        (1, "fails_with: []", 2, "s.yaml:6: a known fault needs a text"),
    ] {
        let keys = format!("assert: result.bytes == {bytes}\nknown_faults: [{{reason: it is so, {fault}}}]");
        sandbox.write("s.yaml", case(&format!("provider: tcp\nworkload: {{kind: tagged-bw, iterations: 1}}\n{keys}")));
        sandbox.run(&["run", "s.yaml"]).expect(status, &[message]);
    }
}

#[needs(system_1_17)]
#[test]
fn the_known_faults_of_a_stock_release_are_named_and_no_red() {
    let flags = [
        "run",
        &project("suites/compat.yaml"),
        "--lab",
        "-q",
        "--timeout",
        "8s",
        "-k",
        "device-write or empty-delivery",
    ];
    Sandbox::new()
        .run(&flags)
        .expect(0, &["device-write[provider=efa]: known fault", "empty-delivery[provider=shm]: known fault"]);
}

#[test]
fn traffic_of_someone_else_that_ends_within_the_case_satisfies_nothing() {
    let suite = case(&format!("{ON_EFA}\nfaults: {{foreign-traffic: 20ms}}\nassert: client.send_bytes > 1"));
    Sandbox::new().run_suite(&suite, &[]).expect(3, &["foreign traffic on", "had a queue pair"]);
}

#[needs(system_1_17)]
#[test]
fn a_program_that_came_through_ssh_is_the_cases_own_only_if_the_case_says_so() {
    let sandbox = Sandbox::new();
    sandbox.lab_up(&[]);
    let ssh = sandbox.path("lab/bin/ssh").display().to_string();
    let pingpong = "fi_pingpong -p efa -e rdm -S 8 -I 2";
    let script =
        format!("{ssh} a {pingpong} -B $port & until {ssh} b {pingpong} -P $port $server; do sleep 0.1; done; wait");
    for (launches, status, message) in [(false, 3, "(fi_pingpong) had a queue pair"), (true, 0, "PASS")] {
        let keys = format!("client_command: [sh, -c, '{script}']\nassert: server.send_bytes > 0\nlaunches: {launches}");
        sandbox.write("s.yaml", case(&keys));
        sandbox.run(&["run", "s.yaml", "--hosts", "lab/hosts.yaml"]).expect(status, &[message]);
    }
}

#[test]
fn the_checker_doubts_stale_counters_and_those_that_someone_else_moved() {
    let sandbox = Sandbox::new();
    sandbox.lab_up(&[]);
    let check = |faults: &str| {
        sandbox.write("s.yaml", case(&format!("{ON_EFA}\nfaults: {{{faults}}}")));
        let run = format!("{} run s.yaml --hosts lab/hosts.yaml; true", env!("CARGO_BIN_EXE_fabcheck"));
        sandbox.run(&[
            "counters",
            "check",
            "--hosts",
            "lab/hosts.yaml",
            "--assert",
            "rx_drops == 0",
            "--",
            "sh",
            "-c",
            &run,
        ])
    };
    check("").expect(0, &["every assertion holds"]);
    check("counter-stale: true").expect(3, &["ERROR the counters of a are stale"]);
    check("foreign-traffic: 20ms").expect(3, &["ERROR foreign traffic on a"]);
}

#[test]
fn a_secret_reaches_the_program_and_nothing_that_is_stored_or_shown() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 0);
    let secret = "not-a-real-one-4711";
    sandbox
        .write("s.yaml", case("client_command: [sh, -c, 'env; printenv HF_TOKEN >&2; ! env | grep -q HF_TOKEN=not']"));
    let reports = ["--out", "out", "--junit", "out/r.xml", "--html", "out/r.html", "--markdown", "out/r.md"];
    let assignment = format!("HF_TOKEN={secret}");
    let included = format!("env={assignment}");
    sandbox.write("m.yaml", format!("{}    matrix: {{HF_TOKEN: [{secret}]}}", sandbox.read("s.yaml")));
    for command in [
        ["run", "s.yaml", "-e", &assignment],
        ["run", "m.yaml", "-j", "1"],
        ["matrix", "s.yaml", "--environment", &assignment],
        ["matrix", "s.yaml", "--include", &included],
    ] {
        let said = sandbox.run(&[&command[..], &["-e", "FI_LOG_LEVEL=warn"], &reports].concat());
        said.expect(1, &["FI_LOG_LEVEL=warn"]);
        assert!(sandbox.read("out/run.json").contains("${HF_TOKEN:?}"));
        assert!(!said.stdout.contains(secret));
        let found = sandbox.program("grep").args(["-rl", secret, "out"]).output().unwrap();
        assert_eq!((found.status.code(), String::from_utf8_lossy(&found.stdout).as_ref()), (Some(1), ""));
    }
}

#[test]
fn a_report_refuses_an_endless_run_and_leaves_out_an_endless_or_oversized_log() {
    let sandbox = Sandbox::new();
    sandbox.run(&["report", "/dev/zero", "--html", "r.html"]).expect(2, &["/dev/zero"]);
    sandbox
        .run_suite(&case("command: [sh, -c, 'exit $((${#0} - 6))', $role]\nassert: client.stdout =~ 'x'"), &[])
        .expect(1, &[]);
    let programs = &sandbox.json("out/run.json")["cases"][0]["programs"];
    let [server, client] =
        ["server", "client"].map(|role| sandbox.path("out").join(programs[role]["log"].as_str().unwrap()));
    std::fs::File::create(server).unwrap().set_len(1 << 40).unwrap();
    std::fs::remove_file(&client).unwrap();
    assert!(sandbox.program("mkfifo").arg(client).status().unwrap().success());
    sandbox.run(&["report", "out", "--html", "r.html"]);
    assert_eq!(sandbox.read("r.html").matches("It cannot be read").count(), 2);
}
