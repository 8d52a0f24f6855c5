//! The lab as a place to run and debug one's own programs.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use fabcheck_needs::needs;
use rustix::process::{Pid, Signal, kill_process};

use crate::common::{Said, Sandbox, case, libfabric_prefix, wait_until};

const ONE_MESSAGE: &str = "provider: efa\nworkload: {kind: tagged-bw, size: 64, iterations: 1}";

#[test]
fn exec_passes_on_the_folder_the_streams_and_the_status() {
    let sandbox = Sandbox::new();
    let script = "cat; fi_info -p efa | grep -m1 domain; ls; echo oops >&2; setsid sleep 987 & exit 7";
    let mut command = sandbox.command(&["lab", "exec", "--instance-type", "c5n", "--", "sh", "-c", script]);
    let said =
        Said::from(command.stdin(std::fs::File::open(sandbox.write("input", "given\n")).unwrap()).output().unwrap());
    said.expect(7, &["given\n", "rdmap16s0", "\ninput\n"]);
    assert_eq!(said.stderr, "oops\n");
    wait_until("the daemon has gone", || sandbox.processes().is_empty());
    sandbox.run(&["lab", "exec", "--", "no-such-program"]).expect(2, &["cannot start `no-such-program`"]);
    sandbox.run(&["lab", "exec", "--host", "z", "--", "true"]).expect(2, &["unknown host `z`"]);
    sandbox.run(&["lab", "exec", "--dir", "lab", "--", "true"]).expect(2, &["no lab is up"]);
}

#[test]
fn exec_passes_on_a_signal_and_dies_of_it() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["lab", "exec", "--", "sh", "-c", "touch ready; exec sleep 987"]);
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    wait_until("the command runs", || sandbox.path("ready").exists());
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    sandbox.assert_nothing_left();
}

#[test]
fn exec_tells_the_protocols_of_a_job_across_hosts() {
    let sandbox = Sandbox::new();
    sandbox.lab_up(&[]);
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let pingpong = "fi_pingpong -p efa -e rdm -S 32768 -I 1200";
    let job = format!(
        r#""$0" lab exec --dir lab --host b -- {pingpong} -B {port} & until {pingpong} -P {port} 127.0.0.1; do sleep 0.1; done; wait"#
    );
    let argv = ["lab", "exec", "--dir", "lab", "--protocols", "--", "sh", "-c", &job, env!("CARGO_BIN_EXE_fabcheck")];
    let said = sandbox.run(&argv);
    let medium = said.stderr.lines().find(|line| line.starts_with("medium")).unwrap_or_else(|| panic!("{said:?}"));
    assert_eq!(Vec::from_iter(medium.split_whitespace()), ["medium", "2400", "78643200"]);
}

#[test]
fn a_program_starts_in_the_hosts_home_and_keeps_the_device_beside_its_own_preload() {
    let sandbox = Sandbox::new();
    let keys = "client_command: [sh, -c, 'pwd -P; grep -o -e libm.so -e fabcheck_device /proc/$$/maps | sort -u']\n\
                env: {LD_PRELOAD: libm.so.6}";
    sandbox.run_suite(&case(keys), &[]).expect(0, &[]);
    let log = sandbox.json("out/run.json")["cases"][0]["programs"]["client"]["log"].as_str().unwrap().to_owned();
    assert!(sandbox.read(&format!("out/{log}")).ends_with("/b/home\nfabcheck_device\nlibm.so\n"));
}

#[test]
fn the_preloaded_libraries_export_nothing_of_the_c_librarys() {
    let sandbox = Sandbox::new();
    for payload in [fabcheck::base::payload::DEVICE, fabcheck::base::payload::STACKS] {
        let file = payload.write_into(sandbox.dir()).unwrap();
        let listed = Said::from(sandbox.program("nm").args(["-D", "--defined-only", "-j"]).arg(file).output().unwrap());
        let is_own =
            |name: &&str| ["ibv_", "_ibv_", "efadv_", "__asan_default_options"].iter().any(|own| name.starts_with(own));
        assert_eq!(Vec::from_iter(listed.expect(0, &["__asan"]).stdout.lines().filter(|name| !is_own(name))), [""; 0]);
    }
}

#[needs(libfabrics)]
#[test]
fn the_variable_chooses_the_data_path_unless_the_device_is_the_oldest() {
    let (sandbox, prefix) = (Sandbox::new(), libfabric_prefix("2.6"));
    sandbox.write("suite.yaml", case(ONE_MESSAGE));
    for (instance_type, setting, direct) in
        [("p5en", None, true), ("p5en", Some("0"), false), ("c5n", Some("1"), false)]
    {
        sandbox.write("hosts.yaml", format!("lab: {{instance_types: [{instance_type}]}}"));
        let setting = setting.map(|value| format!("-eFI_EFA_USE_DATA_PATH_DIRECT={value}"));
        let run = ["run", "suite.yaml", "--libfabric", &prefix, "--out", "out"].into_iter().chain(setting.as_deref());
        sandbox.run(&Vec::from_iter(run)).expect(0, &[]);
        let trace: serde_json::Value = serde_json::from_str(&sandbox.run(&["trace", "out", "--json"]).stdout).unwrap();
        let packets = trace["packets"].as_array().unwrap();
        assert!(
            packets.len() > 2 && packets.iter().all(|packet| packet["direct"] == direct),
            "{instance_type} {trace}"
        );
    }
    sandbox.run(&["trace", "out", "--protocols"]).expect(0, &["eager ", ", 0 of them by the direct data path"]);
}

#[needs(libfabrics)]
#[test]
fn a_build_tree_serves_as_a_prefix() {
    let sandbox = Sandbox::new();
    std::fs::create_dir_all(sandbox.path("tree/src")).unwrap();
    std::os::unix::fs::symlink(libfabric_prefix("2.6") + "/lib", sandbox.path("tree/src/.libs")).unwrap();
    sandbox.run_suite(&case(ONE_MESSAGE), &["--libfabric", "tree"]).expect(0, &["libfabric 2.6"]);
}

#[test]
fn only_a_part_that_the_lab_has_can_be_broken() {
    let sandbox = Sandbox::new();
    sandbox.write("suite.yaml", case("provider: efa\nworkload: {kind: tagged-bw, size: 4KiB, iterations: 1}"));
    for (part, status, message) in
        [("b", 1, "byte"), ("z", 2, "unknown broken host"), ("b, device: 1", 2, "no device 1")]
    {
        sandbox.write("hosts.yaml", format!("lab: {{broken: [{{host: {part}, faults: {{corrupt: 1}}}}]}}"));
        sandbox.run(&["run", "suite.yaml", "--out", "out"]).expect(status, &[message]);
    }
}
