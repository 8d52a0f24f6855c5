//! `fabcheck cluster` on broken labs. Speeds depend on the machine's load, so `benches/cluster.py` has the slow parts.

use serde_json::{Value, json};

use crate::common::{Said, Sandbox, case};

fn cluster(sandbox: &Sandbox, lab: Value, flags: &[&str]) -> Said {
    sandbox.write("hosts.yaml", json!({"lab": lab}).to_string());
    sandbox.run(&[&["cluster", "--out", "out"], flags].concat())
}

/// Each suspect's host, device and fault.
pub fn blamed(sandbox: &Sandbox) -> Vec<String> {
    let suspects = sandbox.json("out/run.json")["cluster"]["suspects"].take();
    let words =
        |own: &Value| Vec::from_iter(["host", "device", "fault"].iter().filter_map(|key| own[key].as_str())).join(" ");
    suspects.as_array().unwrap().iter().filter(|own| own["fault"] != "slow").map(words).collect()
}

#[test]
fn a_sound_pair_is_green_and_marked_as_emulated() {
    let sandbox = Sandbox::new();
    let said = cluster(&sandbox, json!({"instance_types": ["hpc7a"]}), &["--prometheus", "out.prom"]);
    said.expect(0, &["4 of 4 devices on 2 hosts are sound (emulated devices): 0 suspects"]);
    assert!(sandbox.read("out.prom").contains("fabcheck_cluster_suspects{emulated=\"true\"} 0\n"));
    sandbox.assert_nothing_left();
}

#[test]
fn a_corrupting_device_is_named_in_every_output_and_its_command_repeats_it() {
    let sandbox = Sandbox::new();
    let broken = json!([{"host": "c", "device": 1, "faults": {"corrupt": 1}}]);
    let flags = ["--junit", "out.xml", "--prometheus", "out.prom"];
    let said = cluster(&sandbox, json!({"pairs": 2, "instance_types": ["hpc7a"], "broken": broken}), &flags);
    let device = sandbox.json("out/run.json")["cluster"]["devices"]["c"][1]["name"].as_str().unwrap().to_owned();
    said.expect(1, &[&format!("SUSPECT c {device} corrupts data"), "Exclude: "]);
    assert_eq!(blamed(&sandbox), [format!("c {device} corrupting")]);
    assert!(sandbox.read("out.xml").contains(&format!("<failure message=\"c {device} corrupts data")));
    assert!(
        sandbox.read("out.prom").contains(&format!("host=\"c\",device=\"{device}\",peer=\"\",fault=\"corrupting\""))
    );

    let mut lines = said.stdout.lines().skip_while(|line| !line.contains("corrupts data"));
    let again = lines.find_map(|line| line.strip_prefix("  again: fabcheck ")).unwrap();
    sandbox.run(&Vec::from_iter(again.split(' '))).expect(1, &["SUSPECT c ", "corrupts data"]);
    sandbox.assert_nothing_left();
}

#[test]
fn the_broken_hosts_of_seeded_labs_are_named_exactly() {
    let kinds = [
        (json!({"corrupt": 1}), "corrupting"),
        (json!({"unresponsive": 0}), "dead"),
        (json!({"port-down": true}), "dead"),
        (json!({"retransmit": 0.5}), "errors"),
    ];
    for (seed, kinds) in kinds.chunks(2).enumerate() {
        let (sandbox, mut hosts) = (Sandbox::new(), ["a", "b", "c", "d", "e", "f"]);
        fastrand::Rng::with_seed(seed as u64).shuffle(&mut hosts);
        let broken = hosts.iter().zip(kinds).map(|(host, (faults, _))| json!({"host": host, "faults": faults}));
        cluster(&sandbox, json!({"pairs": 3, "broken": Vec::from_iter(broken)}), &[]).expect(1, &["after 2 rounds"]);
        let mut expected = Vec::from_iter(hosts.iter().zip(kinds).map(|(host, (_, fault))| format!("{host} {fault}")));
        expected.sort();
        assert_eq!(blamed(&sandbox), expected);
        sandbox.assert_nothing_left();
    }
}

#[test]
fn a_host_that_cannot_be_reached_is_a_suspect_and_the_rest_are_tested() {
    let sandbox = Sandbox::new();
    sandbox.lab_up(&[]);
    let lost = "hosts:\n  lost: {address: 127.0.0.1, port: 1}\n";
    sandbox.write("lab/hosts.yaml", sandbox.read("lab/hosts.yaml").replace("\nhosts:\n", &format!("\n{lost}")));
    sandbox.run(&["cluster", "--hosts", "lab/hosts.yaml", "--all-pairs"]).expect(
        1,
        &["SUSPECT lost cannot be reached", "UNTESTED lost", "Exclude: lost", "2 of 2 devices on 3 hosts are sound"],
    );
}

#[test]
fn counters_that_prove_nothing_leave_their_device_untested() {
    let sandbox = Sandbox::new();
    let lab = json!({"broken": [{"host": "b", "faults": {"counter-stale": true}}]});
    cluster(&sandbox, lab, &[]).expect(3, &["UNTESTED b ", "stale", "0 suspects"]);
    // With no good partner, each is tested with itself.
    let broken = ["a", "b"].map(|host| json!({"host": host, "faults": {"counter-stale": true}}));
    cluster(&sandbox, json!({"broken": broken}), &[]).expect(3, &["UNTESTED a ", "UNTESTED b ", "0 suspects"]);
}

#[test]
fn a_case_on_each_device_names_the_one_on_which_it_fails() {
    let sandbox = Sandbox::new();
    let keys = "provider: efa\ndevice: each\nworkload: {kind: tagged-bw, size: 4KiB, iterations: 2, warmup: 0}\n\
                assert: [8KiB < client.send_bytes < 12KiB]";
    sandbox.write("suite.yaml", case(keys));
    let run = |broken: Value| {
        sandbox.write(
            "hosts.yaml",
            json!({"lab": {"pairs": 2, "instance_types": ["hpc7a"], "broken": broken}}).to_string(),
        );
        sandbox.run(&["run", "suite.yaml"])
    };
    run(json!([])).expect(0, &["each of 2 devices", "2 of 4 hosts were left unused"]);
    let broken = ["b", "d"].map(|host| json!({"host": host, "device": 1, "faults": {"corrupt": 1}}));
    run(json!(broken)).expect(1, &["after 1 of 2 devices had passed"]);
}
