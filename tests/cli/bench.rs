//! The benchmarks that move data, as suites' cases and as subcommands. Nothing here is timed.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::common::Sandbox;
use serde_json::Value;

const LOCAL: &str = "hosts: {here: {transport: local}}";

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

fn cases(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.json("out/run.json")["cases"].as_array().unwrap().clone()
}

#[test]
fn each_workload_passes_and_catches_a_corrupted_byte() {
    let sandbox = Sandbox::new();
    let suite = "defaults: {provider: tcp, workload: {iterations: 2, warmup: 0}, assert: [result.verified_bytes > 0]}
cases:
  - {name: stream, workload: {size: 100}, matrix: {kind: [tagged-bw, msg-bw, write-bw, writedata-bw, read-bw, latency]}}
  - name: pingpong
    workload: {kind: pingpong, segs: 2}
    matrix: {backend: [tcp, rdma], resp: [0, 2049K]}
    assert: [result.bytes == size, result.req == req, result.segs == 2, result.p50_us <= result.max_us]
  - {name: multi-lat, workload: {kind: multi-lat, pairs: 2, sizes: [100, 16K]}, assert: [result.pairs == pairs]}
  - name: copy
    workload: {kind: copy, pages: 3}
    matrix: {direction: [to, from, peer]}
    assert: [result.bytes == 12K, result.emulated == 1]
";
    sandbox.run_suite(suite, &[]).expect(0, &["14 passed"]);
    let without_provider = cases(&sandbox).iter().filter(|case| case["provider"].is_null()).count();
    assert_eq!(without_provider, 5);
    // Message 0 is the client's, and 1 is a response where there is one.
    for (fault, chosen) in [("0:17", "not nothing"), ("1:2097153", "resp=2049K")] {
        sandbox.run_suite(suite, &["-e", &format!("FABCHECK_CORRUPT={fault}"), "-k", chosen]).expect(1, &["0 passed"]);
        let (message, offset) = fault.split_once(':').unwrap();
        for case in cases(&sandbox) {
            let found = format!("data corrupted: message {message}, offset {offset}");
            assert!(case["verdict"] == "fail" && case["reason"].as_str().unwrap().contains(&found), "{case}");
        }
    }
    sandbox.assert_nothing_left();
}

#[test]
fn a_kind_has_its_own_keys_and_defaults() {
    let sandbox = Sandbox::new();
    let dry = |workload: &str| {
        sandbox.run_suite(&format!("cases:\n- name: c\n  provider: tcp\n  workload: {{{workload}}}"), &["--dry-run"])
    };
    dry("kind: pingpong")
        .expect(0, &["pingpong --iterations 1000 --warmup 100 --req 64 --resp 64 --segs 1 --provider"]);
    dry("kind: multi-lat").expect(0, &["multi-lat --pairs 1 --provider"]);
    dry("kind: multi-lat, size: 8K").expect(0, &["--iterations 10000 --warmup 100 "]);
    dry("kind: multi-lat, size: 8193").expect(0, &["--iterations 1000 --warmup 10 "]);
    assert!(
        !dry("kind: copy").expect(0, &["copy --iterations 100 --warmup 2 --pages 256\n"]).stdout.contains("server")
    );
    for (workload, cause) in [
        ("kind: pingpong, size: 1", "`pingpong` has no `size`"),
        ("kind: copy, memory: cuda", "`copy` has no `memory`"),
        ("kind: tagged-bw, pairs: 2", "`tagged-bw` has no `pairs`"),
        ("kind: multi-lat, pairs: 257", "at most 256"),
        ("kind: copy, pages: 18446744073709551615", "at most 1048576"),
        ("kind: pingpong, backend: tcp, memory: cuda", "plain TCP cannot"),
    ] {
        dry(workload).expect(2, &["suite.yaml:4", cause]);
    }
}

#[test]
fn subcommands_print_tables_and_store_runs() {
    let sandbox = Sandbox::new();
    let bench = |line: &str| sandbox.run(&words(&format!("bench {line} --lab --out out")));
    bench("pingpong --resp 64K --iters 3 --warmup 0").expect(0, &["PASS pingpong", "p99_us", "nothing about EFA"]);
    assert_eq!(cases(&sandbox)[0]["results"][0]["resp"], 65536);
    bench("pingpong --backend tcp --iters 3 --assert result.bytes==1").expect(
        1,
        &[
            "left 64, right 1",
            "again: fabcheck bench pingpong --backend tcp --iters 3 --assert result.bytes==1 --lab\n",
        ],
    );
    bench("copy 2 3 peer").expect(0, &["peer/3: ", "(emulated device)"]);
    bench("multi-lat -p tcp --iterations 1 --warmup 0").expect(
        0,
        &["# Size [B]        Latency [us]\n         0 ", "\n   4194304 ", "pair 0 (a <- b), at 24 of 24 sizes"],
    );
    bench("bandwidth -p tcp --iterations 4 --sizes 8,1K,64K,1M").expect(0, &["Bandwidth [MB/s]"]);
    sandbox.run(&words("bench model --fit out")).expect(0, &["tagged-bw", "(emulated device)", "1048576"]);
    bench("pingpong --shard 1/2").expect(2, &["a benchmark is one case"]);
    bench("pingpong --assert server.sned_bytes>1").expect(2, &["error: unknown counter"]);
    bench("pingpong --segs 0").expect(2, &["error: the workload's `segs` is 0"]);
    sandbox.assert_nothing_left();
}

#[test]
fn an_earlier_result_does_not_outlive_a_command_that_never_starts() {
    let sandbox = Sandbox::new();
    for line in [
        "bench pingpong --segs 0 --junit j.xml",
        "bench multi-lat --all-hosts --hosts nope.yaml --junit j.xml",
        "bench bandwidth --hosts nope.yaml --junit j.xml",
        "bench copy --hosts nope.yaml --junit j.xml",
        "bench gate nope.yaml --junit j.xml",
        "bench model --fit nope.csv",
        "merge nope --junit j.xml",
    ] {
        let (run, _) = (sandbox.write("out/run.json", "green"), sandbox.write("j.xml", "green"));
        sandbox.run(&words(&format!("{line} --out out"))).expect(2, &[]);
        assert!(!run.exists() && sandbox.read("j.xml").is_empty() == line.ends_with("j.xml"), "{line}");
    }
}

#[test]
fn copy_needs_no_hosts_file_and_says_when_it_has_no_real_gpu() {
    let sandbox = Sandbox::new();
    let copy = || sandbox.command(&words("bench copy 1 2 to --out out"));
    crate::common::Said::from(copy().env("CUDA_VISIBLE_DEVICES", "").output().unwrap())
        .expect(4, &["SKIP copy", "not supported on here"]);

    // The stand-in, loaded on a host that is not the lab's.
    sandbox.lab_up(&[]);
    let hosts = sandbox.read("lab/hosts.yaml");
    let sysfs = hosts.split([' ', '"', ',', '}', '\n']).find(|word| word.ends_with("/a/sys")).unwrap();
    let folder = std::path::Path::new(sysfs).with_file_name("lib");
    let ran = copy().env("LD_LIBRARY_PATH", folder).env("FABCHECK_CUDA_DEVICES", "1").output().unwrap();
    crate::common::Said::from(ran).expect(0, &["to/2: ", "(emulated device)"]);
}

#[test]
fn multi_lat_spans_all_hosts_and_one_pair_cannot_hang_it() {
    let sandbox = Sandbox::new();
    let run = |env: &str| {
        let hosts =
            format!("defaults: {{transport: local}}\nhosts: {{a: {{}}, b: {{}}, c: {{}}, d: {{env: {{{env}}}}}}}");
        sandbox.write("hosts.yaml", hosts);
        sandbox.run(&words(
            "bench multi-lat --all-hosts -p tcp --pairs 2 --sizes 8,64 --iterations 3 --warmup 0 --verify --out out",
        ))
    };
    run("").expect(0, &["PASS multi-lat  a, c <- b, d", "Slowest of 4 pairs"]);
    assert_eq!(cases(&sandbox)[0]["results"][1]["verified_bytes"], 4 * 3 * 2 * 64);
    run("FABCHECK_CORRUPT: '0:1'").expect(1, &["data corrupted"]);
    run("FI_PROVIDER: shm").expect(4, &["d has no usable tcp provider"]);
    sandbox.assert_nothing_left();
}

#[test]
fn pingpong_by_itself_keeps_its_line_and_its_statuses() {
    let sandbox = Sandbox::new();
    let mut server =
        sandbox.command(&words("bench pingpong server --bind 127.0.0.1 --port 0 --max-resp 100000 --seconds 100"));
    let mut server = server.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(server.stderr.take().unwrap()).lines();
    let listening = lines.next().unwrap().unwrap();
    let port = listening.split(|c: char| !c.is_ascii_digit()).rfind(|digits| digits.len() >= 4).unwrap();
    let client = |more: &str, fault: &str| {
        let line =
            format!("bench pingpong client --server 127.0.0.1 --port {port} --backend tcp --iters 3 --warmup 0 {more}");
        crate::common::Said::from(sandbox.command(&words(&line)).env("FABCHECK_CORRUPT", fault).output().unwrap())
    };
    let (good, spoilt) = (client("--resp 5000 --check --label a\"b --gid 1", ""), client("--check", "0:3"));
    let helped = sandbox.run(&words("bench pingpong client --help"));
    let refused = client("--resp 200000", "");
    rustix::process::kill_process(rustix::process::Pid::from_child(&server), rustix::process::Signal::TERM).unwrap();
    assert!(server.wait().unwrap().success());

    let line: Value = serde_json::from_str(&good.expect(0, &[]).stdout).unwrap();
    assert!(
        line["label"] == "a\"b" && line["resp"] == 5000 && line["bad_bytes"] == 0 && line["lat_us"]["p99"].is_f64(),
        "{line}"
    );
    spoilt.expect(3, &["\"bad_bytes\""]);
    assert_ne!(refused.status, Some(0));
    helped.expect(0, &["fabcheck bench pingpong client", "--check"]);
    assert_eq!(std::fs::read_dir(sandbox.dir()).unwrap().count(), 0);
}

#[test]
fn a_command_s_osu_table_is_held_against_the_model() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts.yaml", LOCAL);
    let run = |keys: &str, site: &[&str]| {
        let table = r##"client_command: [printf, "# Size  Avg Latency(us)\n0 0.80\n25000 1.80\n"]"##;
        sandbox.write("suite.yaml", format!("cases:\n- name: osu\n  {table}\n  {}", keys.replace("; ", "\n  ")));
        sandbox.run(&[&["run", "suite.yaml"], site].concat())
    };
    let close = "assert: ['abs(result.latency_us / model.latency_us - 1) < 0.001']";
    for (keys, status, said) in [
        (format!("model: rdma; {close}"), 0, "model.latency_us 0.8"),
        (format!("model: {{fixed_us: 0.8, ns_per_byte: 0.04}}; {close}"), 0, "1 passed"),
        (format!("model: tcp; {close}"), 1, "FAIL"),
        (format!("model: {{rdma: {{hca_us: 9}}}}; {close}"), 1, "FAIL"),
        ("model: {line_gbit_per_sec: 100}; assert: result.latency_us > model.line_mb_per_sec".into(), 1, "right 12500"),
        ("model: rdma; assert: model.round_trip_us == 2 * result.latency_us".into(), 0, "1 passed"),
        (close.into(), 2, "has no `model`"),
        ("model: rdma; assert: model.latency_us > 0".into(), 2, "checks nothing"),
        ("model: rdma; assert: result.latency_us < model.latncy_us".into(), 2, "`latency_us`?"),
        (format!("model: {{fixed_us: 1}}; {close}"), 2, "suite.yaml:4: the model is neither"),
    ] {
        run(&keys, &[]).expect(status, &[said]);
    }
    run(&format!("model: rdma; {close}"), &["--lab"]).expect(4, &["SKIP", "emulated"]);
}

#[test]
fn an_emulated_device_s_speed_never_passes_as_efa_s() {
    let sandbox = Sandbox::new();
    let suite = "defaults: {workload: {kind: tagged-bw, size: 64, iterations: 2}, model: rdma}
cases:
  - {name: speed, matrix: {provider: [efa, tcp]}, assert: [result.mb_per_sec > 0 * model.line_mb_per_sec]}
  - {name: also-wrong, provider: efa, assert: [result.mb_per_sec > model.line_mb_per_sec, result.bytes == 1]}
";
    sandbox
        .run_suite(suite, &[])
        .expect(1, &["SKIP speed[provider=efa]", "PASS speed[provider=tcp]", "FAIL also-wrong"]);
    assert_eq!(cases(&sandbox)[2]["reason"], "result.bytes == 1: left 64, right 1");
}

#[test]
fn a_benchmark_says_so_if_it_compared_no_byte() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts.yaml", LOCAL);
    for (flag, is_said) in [("", true), (" --verify", false)] {
        let said = sandbox.run(&words(&format!("bench bandwidth --provider tcp --sizes 64 --iterations 4{flag}")));
        assert_eq!(said.expect(0, &[]).stdout.contains("No byte was compared"), is_said, "{said:?}");
    }
}
