use super::*;
use crate::base::process::{Ending, Finished};
use crate::base::side::Side;
use crate::spec::{suite, yaml};

fn judged(keys: &str, endings: [Ending; 2], counters: &[(&str, u128)]) -> String {
    let variant = suite::from_tree(
        yaml::parse(&format!("cases: [{{name: c, provider: efa, command: [fi_rdm], {keys}}}]")).unwrap(),
    )
    .unwrap()
    .remove(0);
    let case = Case::new(variant, "s.yaml".as_ref(), &Default::default()).unwrap();
    let stdout = "{\"result\":{\"bytes\":1,\"rate\":0.5}}\n{\"result\":{\"bytes\":2,\"rate\":9}}";
    let first_to_fail = endings.iter().position(|ending| *ending != Ending::Status(0));
    let process = |((side, host), ending): ((Side, &str), Ending)| {
        let finished = Finished { ending, stdout: stdout.into(), stderr: "last words\n".into(), ..Finished::default() };
        Process { role: side.into(), host: host.into(), argv: vec!["fi_rdm".into()], finished, unready: false }
    };
    let programs = Side::BOTH.into_iter().zip(["a", "b"]).zip(endings).map(process).collect();
    let delta: Delta = counters.iter().map(|(name, change)| ((*name).to_owned(), *change)).collect();
    let evidence = Evidence {
        hosts: Roles::pair("a".into(), "b".into()),
        ran: GroupResult { programs, first_to_fail, timeout: case.timeout },
        counters: Roles::pair(delta.clone(), delta),
        ..Evidence::default()
    };
    let judgement = judge(&case, &evidence);
    format!("{} {}", judgement.verdict, judgement.reason.unwrap_or_default())
}

#[test]
fn endings_decide_before_assertions() {
    use Ending::*;
    for (endings, expected) in [
        ([Status(0), Status(0)], "PASS "),
        ([Status(0), Status(5)], "FAIL the client on b exited with status 5: last words"),
        ([Status(61), Status(111)], "SKIP not supported on a (status 61): last words"),
        ([Status(1), Status(61)], "FAIL the server on a exited with status 1"),
        ([Status(61), Status(1)], "FAIL the client on b exited with status 1"),
        ([Status(104), Status(5)], "FAIL the client on b exited with status 5"),
        ([Status(61), Signal(11)], "FAIL the client on b was killed by SIGSEGV"),
        ([Status(124), Stopped], "FAIL the server on a timed out"),
        ([TimedOut, TimedOut], "FAIL timed out after 120s: the server on a and the client on b had not ended"),
        ([Status(1), Lost("it was lost".into())], "ERROR host b: it was lost"),
    ] {
        let found = judged("assert: server.tx_pkts == 1", endings, &[("tx_pkts", 1), ("tx_bytes", 2)]);
        assert!(found.starts_with(expected), "{found}");
    }
}

#[test]
fn only_a_true_count_can_pass() {
    for (assertions, counters, expected) in [
        (
            "server.rx_drops == 0",
            &[("tx_pkts", 1), ("tx_bytes", 2)][..],
            "ERROR server.rx_drops == 0: rx_drops of a does not exist",
        ),
        ("server.rx_drops == 0", &[("tx_pkts", 0), ("rx_drops", 0)], "ERROR the counters of a are stale"),
        (
            "server.rx_drops == 0, client.tx_pkts == 2",
            &[("tx_pkts", 1), ("tx_bytes", 2)],
            "FAIL client.tx_pkts == 2: left 1, right 2",
        ),
        (
            "server.tx_pkts > 0",
            &[("tx_pkts", 1), ("tx_bytes", 1)],
            "FAIL the data did not go through the EFA device of a",
        ),
        ("result.rate > 1", &[], "FAIL result.rate > 1: at 1 bytes: left 0.5, right 1"),
        ("result.bytes == 1 or result.rate > 1", &[], "PASS"),
        ("result.rat > 1", &[], "ERROR result.rat > 1: unknown result `rat`. Did you mean `rate`?"),
    ] {
        let found = judged(&format!("assert: [{assertions}]"), [Ending::Status(0), Ending::Status(0)], counters);
        assert!(found.starts_with(expected), "{found}");
    }
}
