use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::spec::plan::fingerprint;
use crate::spec::yaml;
use crate::store::shard::Shard;

const SUITE: &str = "
cases:
  - {name: any, workload: {kind: msg-bw}, env: {A: suite, B: suite}}
  - {name: pinned, provider: efa, workload: {kind: read-bw, memory: host}}
";

fn expand_with(file: &str, suite: &str, flags: impl FnOnce(&mut Matrix)) -> Result<Expansion, InputError> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("suite.yaml"), suite).unwrap();
    let text = format!("suites: suite.yaml\nbuilds: {{old: system, new: /opt/new}}\n{file}");
    let mut matrix = Matrix { file: MatrixFile::from_tree(yaml::parse(&text)?, dir.path())?, ..Matrix::default() };
    flags(&mut matrix);
    matrix.expand()
}

fn cases(file: &str) -> Vec<Case> {
    expand_with(file, SUITE, |_| ()).unwrap().cases
}

fn names(cases: &[Case]) -> String {
    cases.iter().map(|case| case.name.as_str()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_cell_sets_each_side_and_names_its_coordinates() {
    let cases = cases(
        "environments: {e: {A: axis}}
axes: {instance_type: p5, provider: efa, server_libfabric: old, client_libfabric: new, memory: cuda, env: e}",
    );
    let [case] = &cases[..] else { panic!("{}", names(&cases)) };
    assert_eq!(case.name, "any@p5.48xlarge/efa/old<-new/cuda/e");
    assert_eq!((case.libfabric.server.as_deref(), case.libfabric.client.as_deref()), (None, Some("/opt/new")));
    assert_eq!([&case.env.server["A"], &case.env.client["B"]], ["axis", "suite"]);
    assert!(case.requires.contains(&crate::spec::suite::Capability::Cuda));
    let keys: Vec<_> = case.axes.keys().collect();
    assert_eq!(keys, ["instance_type", "provider", "server_libfabric", "client_libfabric", "memory", "env"]);
}

#[test]
fn files_and_flags_choose_cells() {
    const FILE: &str = "axes: {instance_type: [c5n], provider: [efa, tcp]}
exclude: [{provider: tcp}, {case: pin*}]
include: [{instance_type: x1, provider: tcp}, {provider: efa, case: any}]";
    for (file, axes, exclude, expected) in [
        ("axes: {provider: [efa, shm]}", "", "", "any@efa pinned@efa any@shm"),
        ("axes: {provider: tcp, libfabric: [old, new], pairing: mixed}", "", "", "any@tcp/old<-new any@tcp/new<-old"),
        ("axes: {provider: tcp, libfabric: [old, new]}", "", "libfabric=old", "any@tcp/new<-new"),
        ("axes: {provider: tcp}", "client-libfabric=pr=/opt/pr", "", "any@tcp/system<-pr"),
        (FILE, "", "", "any@c5n.18xlarge/efa any@x1/tcp"),
        (FILE, "instance_type=c5n", "", "any@c5n.18xlarge/efa"),
        (FILE, "provider=shm", "", "any@c5n.18xlarge/shm"),
        (FILE, "", "instance_type=x1", "any@c5n.18xlarge/efa"),
    ] {
        let flags = |matrix: &mut Matrix| {
            matrix.axes = if axes.is_empty() { Cells::default() } else { axes.parse().unwrap() };
            matrix.exclude.extend((!exclude.is_empty()).then(|| exclude.parse().unwrap()));
        };
        assert_eq!(names(&expand_with(file, SUITE, flags).unwrap().cases), expected, "{file} {axes} {exclude}");
    }
}

#[test]
fn a_suite_that_spreads_itself_over_providers_takes_any() {
    let suite =
        "defaults: {matrix: {provider: [efa, shm]}}\ncases: [{name: a, workload: {kind: msg-bw}, matrix: {size: 1}}]";
    let run = |file| expand_with(file, suite, |_| ()).unwrap().cases;
    assert_eq!(names(&run("axes: {provider: verbs}")), "a[size=1]@verbs");
    let all = run("include: [{provider: verbs, instance_type: x1, case: a}]");
    assert_eq!(names(&all), "a[size=1]@efa a[size=1]@shm a[size=1]@x1/verbs");
    assert_eq!(all.iter().map(|case| case.same_host).collect::<Vec<_>>(), [false, true, false]);
}

#[test]
fn what_runs_nowhere_is_named() {
    let gaps = |file, suite| expand_with(file, suite, |_| ()).unwrap().gaps.join("; ");
    assert!(gaps("axes: {provider: tcp}", SUITE).contains("such as pinned"));
    assert!(
        gaps("axes: {provider: [efa, tcp]}", "cases: [{name: a, command: [fi_rdm, -p, efa]}]").contains("with tcp")
    );
    assert_eq!(gaps("axes: {provider: [efa, tcp]}", SUITE), "");
}

#[test]
fn an_expected_failure_covers_only_its_cells() {
    let cases = cases(
        "axes: {provider: efa, libfabric: [old, new]}
expected_failures: [{case: a*y, server_libfabric: old, pairing: mixed, reason: known, fails_with: timed out}]",
    );
    let expected: Vec<_> = cases.iter().filter_map(|case| Some((&*case.name, case.xfail.as_ref()?))).collect();
    let [(name, xfail)] = expected[..] else { panic!("{expected:?}") };
    assert_eq!((name, &*xfail.why, &*xfail.fails_with[0]), ("any@efa/old<-new", "known", "timed out"));
}

#[test]
fn faults_name_their_line_and_cure() {
    for (rest, cure) in [
        ("exclude: [{provider: tpc}]", "Did you mean `tcp`"),
        ("exclude: [{instance_type: c5m}]", "unknown instance type"),
        ("exclude: [{case: anny}]", "Did you mean `any`"),
        ("exclude: [{provider: []}]", "no value"),
        ("exclude: [{provider: tcp, fails_with: x}]", "is for `expected_failures`"),
        ("exclude: [{}]", "names no axis"),
        ("include: [{libfabric: nwe}]", "Did you mean `new`"),
        ("include: [{env: fast}]", "default"),
        ("include: [{memory: gpu}]", "cuda"),
        ("expected_failures: [{provider: tcp}]", "`reason`"),
        ("expected_failures: [{reason: all}]", "names no axis"),
    ] {
        let error = expand_with(&format!("axes: {{provider: tcp}}\n{rest}"), SUITE, |_| ()).err().expect(rest);
        assert!(error.to_string().contains(cure) && error.line == Some(4), "{error:?}");
    }
    let many = (0..400).map(|number| format!("x{number}")).collect::<Vec<_>>().join(",");
    let error = expand_with(&format!("axes: {{provider: [{many}], instance_type: [{many}]}}"), SUITE, |_| ());
    assert!(error.err().unwrap().cause.contains("over the limit"));
}

#[test]
fn a_fingerprint_follows_the_definition_and_not_its_place() {
    let of = |file, suite: &str| fingerprint(&expand_with(file, suite, |_| ()).unwrap().cases[0]);
    let (file, base) = ("axes: {provider: tcp}", "cases: [{name: a, workload: {kind: msg-bw}, #\n}]");
    assert_eq!(of(file, base), of(file, &format!("\n\n{}", base.replace('#', "timeout: 9s"))));
    for change in ["env: {A: 1}", "assert: [result.bytes > 1]", "xfail: why", "requires: [cuda]", "same_host: true"] {
        assert_ne!(of(file, base), of(file, &base.replace('#', change)), "{change}");
    }
    assert_ne!(of(file, base), of(file, &base.replace("msg", "read")));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Default::default() })]

    #[test]
    fn shards_hold_each_case_once_and_few_instance_types(types in prop::collection::vec(0..5u8, 1..40), count in 1..12usize) {
        let model = cases("axes: {provider: tcp}").remove(0);
        let plan: Vec<_> = types.iter().map(|kind| Case { instance_type: Some(kind.to_string()), ..model.clone() }).collect();
        let kinds = types.iter().collect::<HashSet<_>>().len();
        let mut taken = Vec::new();
        for number in 1..=count {
            let own = Shard { number, count }.take(&plan);
            let own_kinds = own.iter().map(|(_, case)| &case.instance_type).collect::<HashSet<_>>().len();
            prop_assert!(own_kinds <= 1 || count < kinds);
            prop_assert!(!own.is_empty() || count > plan.len());
            taken.extend(own.into_iter().map(|(position, _)| position));
        }
        taken.sort_unstable();
        prop_assert_eq!(taken, (0..plan.len()).collect::<Vec<_>>());
    }
}
