use super::*;
use crate::base::side::Side;
use crate::spec::env::Env;
use crate::spec::{suite, yaml};

fn plan(text: &str) -> Result<Vec<Case>, InputError> {
    let variants = suite::from_tree(yaml::parse(text)?)?;
    let cases: Vec<_> = variants
        .into_iter()
        .map(|variant| Case::new(variant, "s.yaml".as_ref(), &Overrides::default()))
        .collect::<Result<_, _>>()?;
    check_names(&cases)?;
    check_counters(&cases, &BTreeSet::new())?;
    Ok(cases)
}

fn command(case: &Case, side: Side) -> String {
    case.program.argv(side.into(), case.provider.as_deref(), &Wiring::UNKNOWN).unwrap_or_default().join(" ")
}

#[test]
fn a_matrix_sets_keys_variables_and_placeholders() {
    let cases = plan(
        "defaults: {workload: {kind: tagged-bw, iterations: 1}}
cases:
  - name: m
    matrix: {provider: [tcp, shm], size: [1K, 2K], FI_A: [64K], row: [{row: small, runt: 8K}]}
    client_env: {FI_EFA_RUNT_SIZE: $runt}
    assert: server.rdma_read_bytes == size - runt",
    )
    .unwrap();
    assert_eq!(cases.len(), 4);
    let last = &cases[3];
    assert_eq!(last.name, "m[provider=shm,size=2K,FI_A=64K,row=small]");
    assert!(last.same_host && !cases[0].same_host);
    assert_eq!(last.env.server, Env::from([("FI_A".into(), "65536".into())]));
    assert_eq!(last.env.client["FI_EFA_RUNT_SIZE"], "8192");
    assert!(command(last, Side::Client).contains("tagged-bw --sizes 2048 --iterations 1 "));
}

#[test]
fn a_mention_in_the_name_does_not_keep_a_value_from_the_program() {
    let case = &plan("cases: [{name: v-$FI_A, matrix: {FI_A: [1]}, command: [x]}]").unwrap()[0];
    assert_eq!((&*case.name, &*case.env.client["FI_A"]), ("v-1", "1"));
    let case = &plan("cases: [{name: v, matrix: {A: [1]}, timeout: $A, command: [x]}]").unwrap()[0];
    assert!(case.env.server.is_empty());
    for keys in
        ["provider: tcp, matrix: {provider: [efa]}, tags: $provider", "matrix: {size: [1M]}, description: $size"]
    {
        let error = plan(&format!("defaults: {{workload: {{kind: msg-bw, size: 64}}}}\ncases: [{{name: c, {keys}}}]"));
        assert!(error.unwrap_err().cause.contains("is set here and in the matrix"), "{keys}");
    }
}

#[test]
fn an_xfail_that_says_no_expects_no_failure() {
    let cases = plan("cases: [{name: c, command: [x], xfail: $why, matrix: {why: [False, '', no, true, a bug]}}]");
    let expected: Vec<_> = cases.unwrap().iter().map(|case| case.xfail.is_some()).collect();
    assert_eq!(expected, [false, false, false, true, true]);
}

#[test]
fn commands_are_completed_only_for_fabtests() {
    for (keys, server, client) in [
        ("provider: efa, command: [fi_rdm, -v]", "fi_rdm -v -p efa -E=PORT", "fi_rdm -v -p efa -E=PORT SERVER"),
        ("command: [/opt/fi_rdm, -p, efa, -b]", "/opt/fi_rdm -p efa -b=PORT", "/opt/fi_rdm -p efa -b=PORT SERVER"),
        (
            "provider: tcp, command: [nice, -n, 1, fi_rdm]",
            "nice -n 1 fi_rdm -p tcp -E=PORT -B 0",
            "nice -n 1 fi_rdm -p tcp -E=PORT -B 0 SERVER",
        ),
        ("command: [fi_pingpong]", "fi_pingpong -B PORT", "fi_pingpong -P PORT SERVER"),
        ("provider: tcp, client_command: [fi_av_test]", "", "fi_av_test -p tcp"),
        ("command: [echo, $role, $x], matrix: {x: [$port]}", "echo server $port", "echo client $port"),
    ] {
        let case = &plan(&format!("cases: [{{name: c, {keys}}}]")).unwrap()[0];
        assert_eq!((command(case, Side::Server).as_str(), command(case, Side::Client).as_str()), (server, client));
    }
}

#[test]
fn faults_name_their_line_and_cure() {
    let hundred = format!("{:?}", (0..100).collect::<Vec<_>>());
    for (key, cure) in [
        ("asert: []", "Did you mean `assert`?"),
        ("assert: [server.rdma_read_wr == 1]", "Did you mean `rdma_read_wrs`?"),
        ("assert: [sever.send_wrs == 1]", "Did you mean `server.send_wrs`?"),
        ("assert: [send_wrs == 1]", "needs a side"),
        ("assert: [size > 0]", "checks nothing"),
        ("requires: [rdma_read]", "Did you mean `rdma-read`?"),
        ("protocol: rdma-write", "only sends"),
        ("protocol: runt-read", "Did you mean `runtread`?"),
        ("timeout: soon", "not a time"),
        ("matrix: {sise: [1]}", "nothing uses"),
        ("matrix: {A: [1], mode: [{mode: x, A: 2}]}", "two axes"),
        ("matrix: {size: []}", "never run"),
        ("env: {FI_X: 64KB}", "1000s"),
        ("faults: {corupt: 1}", "Did you mean `corrupt`?"),
    ] {
        let error =
            plan(&format!("cases:\n- name: c\n  provider: efa\n  workload: {{kind: tagged-bw}}\n  {key}")).unwrap_err();
        assert!(error.to_string().contains(cure) && error.line == Some(5), "{key}: {error:?}");
    }
    for (text, cause) in [
        ("", "no case"),
        ("cases: [{name: a, command: [x]}, {name: a, command: [y]}]", "its own name"),
        ("cases: [{name: a, command: fi_rdm -v}]", "list of words"),
        ("cases: [{name: a, provider: tcp, workload: {kind: tagged-bw, iterations: 0}}]", "at least 1"),
        (
            &format!("cases: [{{name: a, matrix: {{A: {hundred}, B: {hundred}, C: {hundred}}}}}]"),
            "limit of 100000 cases",
        ),
        (
            &format!(
                "cases: [{{name: a, description: {}, matrix: {{A: {hundred}, B: {hundred}}}}}]",
                "x".repeat(30_000)
            ),
            "limit of 256 MiB",
        ),
    ] {
        assert!(plan(text).unwrap_err().to_string().contains(cause), "{text}");
    }
}

#[test]
fn selection_is_exact_for_a_whole_name() {
    let cases =
        plan("defaults: {command: [x]}\ncases: [{name: runt}, {name: runt-big, tags: slow}, {name: eager}]").unwrap();
    for (keyword, expected) in
        [("runt", "runt"), ("RUN", "runt runt-big"), ("run and not slow or eag", "runt eager"), ("nothing", "")]
    {
        let chosen = Selection { keywords: vec![keyword.into()], tags: Vec::new() }.apply(cases.clone());
        assert_eq!(chosen.iter().map(|case| case.name.as_str()).collect::<Vec<_>>().join(" "), expected);
    }
}
