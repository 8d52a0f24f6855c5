//! Runs through a real Slurm, with four nodes on this machine.

mod cluster;

use std::fs::File;
use std::process::Child;

use cluster::Cluster;
use fabcheck_needs::needs;

use crate::common::{Said, Sandbox, project, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

const FABCHECK: &str = env!("CARGO_BIN_EXE_fabcheck");
const TRIVIAL: &str = "cases: [{name: trivial, client_command: ['true']}]";
/// Leaves out the two cases that find real faults in libfabric 1.17.
const SOUND: &str = "not empty-delivery and not device-write";
const ENDLESS: &str = "cases: [{name: endless, client_command: [sh, -c, 'setsid sleep 987 & sleep 986']}]";

/// The settings that give a node the software device of a lab host.
fn device_of(sandbox: &Sandbox, host: &str) -> Value {
    let said = Said::from(sandbox.program("lab/bin/ssh").args([host, "env"]).output().unwrap());
    let is_devices = |name: &str| name.starts_with("LD_") || name.starts_with("FABCHECK_") || name == "SYSFS_PATH";
    let variables = said.expect(0, &[]).stdout.lines().filter_map(|line| line.split_once('='));
    let env: Value = variables.filter(|(name, _)| is_devices(name)).collect();
    json!({"sysfs": env["SYSFS_PATH"], "env": env})
}

fn run(cluster: &Cluster, args: &[&str]) -> Said {
    cluster.program(FABCHECK).args(args).output().unwrap().into()
}

/// A run in the background, whose words go to the file `said`.
fn begin(cluster: &Cluster, suite: &str, flags: &[&str]) -> Child {
    cluster.sandbox.write("suite.yaml", suite);
    let said = File::create(cluster.sandbox.path("said")).unwrap();
    let mut command = cluster.program(FABCHECK);
    command.args(["run", "suite.yaml"]).args(flags).stdout(said.try_clone().unwrap()).stderr(said).spawn().unwrap()
}

fn end(cluster: &Cluster, mut run: Child) -> Said {
    Said { status: run.wait().unwrap().code(), stdout: cluster.sandbox.read("said"), stderr: String::new() }
}

fn begin_endless(cluster: &Cluster) -> Child {
    let run = begin(cluster, ENDLESS, &["--slurm"]);
    wait_until("the case runs", || cluster.extra_processes().iter().any(|(_, line)| line.starts_with("sleep 987")));
    run
}

fn instance_types(cluster: &Cluster, out: &str) -> Value {
    let run = cluster.sandbox.json(&format!("{out}/run.json"));
    run["hosts"].as_object().unwrap().iter().map(|(name, host)| (name, host["instance_type"].clone())).collect()
}

#[needs(slurm)]
#[test]
fn the_shipped_suites_pass_on_nodes_that_fabcheck_asks_for() {
    let cluster = Cluster::start(|sandbox| sandbox.lab_up(&[]));
    let sandbox = &cluster.sandbox;
    let hosts =
        json!({"slurm": {"time": "10m"}, "hosts": {"n1": device_of(sandbox, "a"), "n2": device_of(sandbox, "b")}});
    sandbox.write("hosts.yaml", hosts.to_string());
    let suites = ["suites/efa-runt.yaml", "suites/compat.yaml"].map(project);
    run(&cluster, &["run", &suites[0], &suites[1], "-k", SOUND, "--out", "out"])
        .expect(0, &["job 1 has n[1-2]", "emulated"]);
    let run = sandbox.json("out/run.json");
    assert_eq!(run["cases"][0]["counters"]["server"]["rdma_read_bytes"], 196_608);
    assert!(run["cases"].as_array().unwrap().iter().all(|case| case["verdict"] == "pass"), "{run}");
    cluster.wait_until_empty();
    assert_eq!(cluster.ask("squeue -h -t all -o %l,%h,%T"), ["10:00,NO,COMPLETED"]);
}

#[needs(slurm)]
#[test]
fn cluster_names_the_corrupting_node_in_a_list_that_slurm_takes() {
    let cluster = Cluster::start(|sandbox| sandbox.lab_up(&["--pairs", "2", "--instance-type", "hpc7a"]));
    let sandbox = &cluster.sandbox;
    let nodes = [("n1", "a"), ("n2", "b"), ("n3", "c"), ("n4", "d")];
    let mut hosts: Value = nodes.into_iter().map(|(node, host)| (node, device_of(sandbox, host))).collect();
    hosts["n2"]["env"]["FABCHECK_DEVICE_FAULTS"] = "corrupt=1".into();
    let slurm = json!({"instance_types": {"hpc7a": {"partition": "main"}, "hpc7a.48xlarge": {"partition": "gpu"}}});
    sandbox.write("hosts.yaml", json!({"slurm": slurm, "hosts": hosts}).to_string());
    run(&cluster, &["cluster", "--out", "out"]).expect(1, &["on 4 hosts"]);
    assert_eq!(crate::cluster::blamed(sandbox), ["n2 corrupting"]);
    let exclude = sandbox.json("out/run.json")["cluster"]["exclude"].as_str().unwrap().to_owned();
    assert!(cluster.ask(&format!("scontrol show hostnames {exclude}")).contains(&"n2".to_owned()));
    cluster.wait_until_empty();
}

#[needs(slurm)]
#[test]
fn instance_types_are_found_by_partition_and_by_feature() {
    let cluster = Cluster::start(|_| ());
    cluster.sandbox.write("suite.yaml", TRIVIAL);
    cluster.sandbox.write("types.yaml", "slurm:\n  instance_types:\n    c5n.18xlarge:\n    p5: {partition: gpu}\n");
    run(&cluster, &["run", "suite.yaml", "--hosts", "types.yaml", "--out", "asked"]).expect(0, &[]);
    let (small, big) = ("c5n.18xlarge", "p5.48xlarge");
    assert_eq!(instance_types(&cluster, "asked"), json!({"n1": small, "n2": small, "n3": big, "n4": big}));

    let mut salloc = cluster.program("salloc");
    salloc.args(["-N2", "-pgpu", FABCHECK, "run", "suite.yaml", "--hosts", "types.yaml", "--out", "within"]);
    Said::from(salloc.output().unwrap()).expect(0, &[]);
    assert_eq!(instance_types(&cluster, "within"), json!({"n3": big, "n4": big}));
    assert_eq!(cluster.ask("squeue -h -t all").len(), 3, "a job was asked for within a job");

    cluster.sandbox.write("hosts.yaml", "slurm: {instance_types: {c5n.18xlarge: , p5: {partition: nowhere}}}");
    run(&cluster, &["run", "suite.yaml"])
        .expect(3, &["Slurm gave no nodes", "nvalid partition", "--partition=nowhere"]);
    cluster.wait_until_empty();
}

#[needs(slurm)]
#[test]
fn a_wanted_type_is_asked_for_only_where_it_can_be() {
    let cluster = Cluster::start(|_| ());
    cluster.sandbox.write("suite.yaml", TRIVIAL);
    let matrix = |hosts: &str| {
        cluster.sandbox.write("hosts.yaml", hosts);
        run(&cluster, &["matrix", "suite.yaml", "--instance-type", "c5n.18xlarge"])
    };
    matrix("slurm: {instance_types: {p5: {partition: gpu}}}").expect(2, &["does not list the instance type c5n"]);
    assert_eq!(cluster.ask("squeue -h -t all"), [""; 0]);
    // Only the other partition has the type as a feature.
    matrix("slurm: {partition: gpu}\ndefaults: {instance_type: c5n}").expect(0, &["has n[3-4]"]);
    matrix("slurm: {partition: main}").expect(0, &["has n[1-2] of type c5n.18xlarge"]);
    cluster.wait_until_empty();
}

#[needs(slurm)]
#[test]
fn ssh_goes_by_a_nodes_name_and_its_client_by_its_address() {
    let cluster = Cluster::start(|sandbox| sandbox.lab_up(&[]));
    let sandbox = &cluster.sandbox;
    let aliases = sandbox.read("lab/ssh_config").replace("Host a ", "Host n1 ").replace("Host b ", "Host n2 ");
    sandbox.write(".ssh/config", aliases);
    sandbox.write("hosts.yaml", "slurm: true\ndefaults: {transport: ssh2}");
    sandbox.write("suite.yaml", "cases: [{name: told, client_command: [echo, $server]}]");
    run(&cluster, &["run", "suite.yaml", "--out", "out"]).expect(0, &[]);
    let log = sandbox.json("out/run.json")["cases"][0]["programs"]["client"]["log"].clone();
    let told = sandbox.read(&format!("out/{}", log.as_str().unwrap()));
    assert_eq!(cluster.ask("sinfo -hN -n n1 -o %o"), [told.trim()]);
    cluster.wait_until_empty();
}

/// The step that fabcheck is in holds a node's only CPU, and leaves options of its own behind.
#[needs(slurm)]
#[test]
fn within_a_step_no_hosts_file_is_needed_and_every_byte_gets_through() {
    let cluster = Cluster::start(|_| ());
    let text: String = (0..200_000u32).map(|n| char::from((n % 128) as u8)).collect();
    cluster.sandbox.write("bytes", &text);
    cluster.sandbox.write("suite.yaml", "cases: [{name: bytes, client_command: [cat, bytes]}]");
    let mut salloc = cluster.program("salloc");
    salloc.args([
        "-N2",
        "srun",
        "-N1",
        "-n1",
        "--label",
        "--unbuffered",
        FABCHECK,
        "run",
        "suite.yaml",
        "--out",
        "out",
    ]);
    Said::from(salloc.output().unwrap()).expect(0, &[]);
    assert_eq!(instance_types(&cluster, "out").as_object().unwrap().len(), 2);
    let log = cluster.sandbox.json("out/run.json")["cases"][0]["programs"]["client"]["log"].clone();
    assert!(cluster.sandbox.read(&format!("out/{}", log.as_str().unwrap())) == text, "the output was changed");
    cluster.wait_until_empty();
}

#[needs(slurm)]
#[test]
fn however_a_run_is_ended_the_job_is_released_and_nothing_is_left() {
    let cluster = Cluster::start(|_| ());
    let run = begin_endless(&cluster);
    cluster.ask("scancel 1");
    end(&cluster, run).expect(3, &["its Slurm job 1 was cancelled"]);
    cluster.wait_until_empty();

    for (signal, status) in [(Signal::INT, Some(130)), (Signal::KILL, None)] {
        let run = begin_endless(&cluster);
        kill_process(Pid::from_child(&run), signal).unwrap();
        assert_eq!(end(&cluster, run).status, status);
        cluster.wait_until_empty();
    }
}

#[needs(slurm)]
#[test]
fn the_nodes_are_given_back_when_the_submitting_machine_falls_silent() {
    let cluster = Cluster::start(|_| ());
    cluster.sandbox.write("hosts.yaml", "slurm: true\ndefaults: {heartbeat: 2s}");
    let mut run = begin(&cluster, ENDLESS, &[]);
    let runs = |command| cluster.extra_processes().iter().any(|(_, line)| line.starts_with(command));
    wait_until("the watchdog and the case run", || runs("timeout 8 head") && runs("sleep 987"));
    let mut machine = fabcheck_agent::process::descendants(Pid::from_child(&run));
    machine.push(Pid::from_child(&run));
    machine.iter().for_each(|pid| _ = kill_process(*pid, Signal::STOP));
    wait_until("the job is cancelled", || cluster.ask("squeue -h -t running").is_empty());
    machine.iter().for_each(|pid| _ = kill_process(*pid, Signal::CONT));
    assert_eq!(run.wait().unwrap().code(), Some(3));
    cluster.wait_until_empty();
}

#[needs(slurm)]
#[test]
fn a_wait_in_the_queue_is_shown_and_can_be_ended() {
    let cluster = Cluster::start(|_| ());
    let queued = || {
        let run = begin(&cluster, TRIVIAL, &["--slurm"]);
        wait_until("the wait is shown", || cluster.sandbox.read("said").contains("waits in the queue"));
        run
    };
    cluster.ask("scontrol update PartitionName=main State=DOWN");
    let waiting = queued();
    wait_until("the reason is shown", || cluster.sandbox.read("said").contains("job 1 is waiting (PartitionDown)"));
    cluster.ask("scancel 1");
    end(&cluster, waiting).expect(3, &["Slurm job 1 was cancelled before it started"]);

    for (signal, status) in [(Signal::INT, Some(130)), (Signal::KILL, None)] {
        let waiting = queued();
        kill_process(Pid::from_child(&waiting), signal).unwrap();
        assert_eq!(end(&cluster, waiting).status, status);
        cluster.wait_until_empty();
    }

    // The shorter ones end while salloc is still submitting.
    for limit in ["1ms", "20ms", "500ms"] {
        cluster.sandbox.write("hosts.yaml", format!("slurm: {{queue_timeout: {limit}}}"));
        run(&cluster, &["run", "suite.yaml"]).expect(3, &[&format!("no nodes within {limit} (`queue_timeout`)")]);
        assert_eq!(cluster.ask("squeue -h"), [""; 0]);
    }

    let waiting = queued();
    cluster.ask("scontrol update PartitionName=main State=UP");
    end(&cluster, waiting).expect(0, &["has n[1-2]"]);
    cluster.wait_until_empty();
}

#[test]
fn without_slurm_the_cause_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("suite.yaml", TRIVIAL);
    sandbox.write("hosts.yaml", "hosts: {n1: {transport: slurm}}");
    for (flags, cause) in [(&["--slurm"][..], "salloc was not found"), (&[], "not within a Slurm job")] {
        let mut command = sandbox.command(&[&["run", "suite.yaml"], flags].concat());
        command.env("PATH", sandbox.dir()).env_remove("SLURM_JOB_ID");
        Said::from(command.output().unwrap()).expect(3, &[cause]);
    }
    sandbox.assert_nothing_left();
}
