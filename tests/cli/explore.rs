//! `fabcheck explore`. A device that corrupts data stands for a faulty build.

use fabcheck_needs::needs;

use crate::common::{Said, Sandbox, libfabric_prefix};

fn counted(sandbox: &Sandbox, out: &str, what: &str) -> u64 {
    let run = sandbox.json(&format!("{out}/run.json"));
    run["cases"].as_array().unwrap().iter().filter_map(|case| case["results"][0][what].as_u64()).sum()
}

#[needs(libfabrics)]
#[test]
fn the_shards_of_a_seeded_search_merge_into_one_run() {
    let (sandbox, prefix) = (Sandbox::new(), libfabric_prefix("2.6"));
    let search =
        ["explore", "--lab", "--libfabric", &prefix, "--provider", "efa", "--seed", "1", "--scenarios", "24", "-j1"];
    for (shard, out) in [("1/2", "one"), ("2/2", "two")] {
        sandbox.run(&[&search[..], &["--shard", shard, "--out", out]].concat()).expect(0, &["emulated"]);
    }
    sandbox.run(&["merge", "one", "two", "--out", "whole"]).expect(0, &[]);
    assert_eq!(counted(&sandbox, "whole", "scenarios"), 48);
    assert!(counted(&sandbox, "whole", "passed") >= 24);
    sandbox.assert_nothing_left();
}

#[test]
fn a_finding_is_shrunk_and_its_suite_and_its_c_program_fail_only_where_the_fault_is() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts.yaml", "lab: {faults: {corrupt: 1}}");
    let search = "explore --provider efa-dgram --seed 1 --scenarios 200 --fail-fast -j 1 --out out";
    sandbox.run(&Vec::from_iter(search.split(' '))).expect(1, &["rule `bytes`", "5 of 5 runs"]);
    let mut folders = std::fs::read_dir(sandbox.path("out/cases")).unwrap().map(|entry| entry.unwrap().path());
    let folder = folders.find(|folder| folder.join("finding.c").exists()).unwrap();
    let [suite, source] = ["finding.yaml", "finding.c"].map(|file| folder.join(file).display().to_string());
    let steps = sandbox.read(&suite).lines().skip_while(|line| !line.contains("steps:")).count() - 1;
    assert!(steps <= 3, "{}", sandbox.read(&suite));

    sandbox.run(&["run", &suite]).expect(1, &["rule `bytes`"]);
    sandbox.run(&["run", &suite, "--lab"]).expect(0, &["1 passed"]);
    Said::from(sandbox.program("cc").args([&source, "-o", "finding", "-lfabric", "-pthread"]).output().unwrap())
        .expect(0, &[]);
    sandbox.run(&["lab", "exec", "--faults", "corrupt=1", "--", "./finding"]).expect(1, &["FAIL"]);
    sandbox.run(&["lab", "exec", "--", "./finding"]).expect(0, &[]);
    sandbox.assert_nothing_left();
}

#[test]
fn a_search_of_nothing_is_not_green() {
    let sandbox = Sandbox::new();
    sandbox.run(&["explore", "--lab", "--provider", "efq"]).expect(2, &["efq", "efa"]);
    sandbox.write("hosts.yaml", "hosts: {here: {transport: local, sysfs: sys}}");
    sandbox.write("sys/class/dmi/id/product_name", "t3.large");
    sandbox.run(&["explore", "--provider", "efa", "--scenarios", "1"]).expect(4, &["0 passed"]);
}
