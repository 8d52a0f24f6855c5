use super::*;
use crate::base::side::Sides;
use crate::spec::de::from_node;
use crate::spec::env::Env;
use crate::spec::yaml;

/// `counts` are the client's sends and their bytes, the server's sends, and the bytes that it read.
fn outcome(expected: Protocol, workload: &str, runt: &str, counts: [u128; 4]) -> String {
    let workload = yaml::parse(&format!("{{kind: tagged-bw, warmup: 0, {workload}}}")).and_then(from_node).unwrap();
    let traffic = Traffic::of_workload(&workload).unwrap();
    let delta = |counts: [(&str, u128); 2]| counts.into_iter().map(|(name, count)| (name.to_owned(), count)).collect();
    let counters = Sides {
        client: delta([("send_wrs", counts[0]), ("send_bytes", counts[1])]),
        server: delta([("send_wrs", counts[2]), ("rdma_read_bytes", counts[3])]),
    };
    let env = Env::from([("FI_EFA_RUNT_SIZE".to_owned(), runt.to_owned())]);
    let shown = infer(&traffic, &counters, &env, false);
    let held: Vec<_> =
        checks(expected, &shown, &traffic, &counters, &env, false).iter().map(|check| check.held).collect();
    format!("{shown} {held:?}")
}

#[test]
fn counters_name_one_protocol_or_say_that_they_cannot() {
    use Protocol::*;
    for (expected, workload, runt, counts, shown) in [
        (Eager, "size: 8000, iterations: 1", "0", [4, 8125, 3, 0], "eager [Some(true)]"),
        (Eager, "size: 20000, iterations: 1", "0", [6, 20213, 3, 0], "medium [Some(false)]"),
        (Longcts, "size: 20000, iterations: 1", "0", [6, 20205, 4, 0], "longcts [Some(true)]"),
        (Runtread, "size: 2M, iterations: 1", "0", [4, 165, 4, 2 << 20], "longread [Some(false)]"),
        (Runtread, "size: 100000, iterations: 1", "30001", [7, 30417, 4, 70000], "runtread [Some(true), Some(true)]"),
        // The provider runted, but not by the size that it was told.
        (Runtread, "size: 100000, iterations: 1", "8192", [7, 30417, 4, 70000], "runtread [Some(true), Some(false)]"),
        // All runt, and medium, differ only in their headers.
        (Runtread, "size: 20000, iterations: 1", "30001", [6, 20333, 3, 0], "runtread [Some(true), Some(true)]"),
        (Runtread, "size: 20000, iterations: 1", "30001", [6, 20213, 3, 0], "medium [Some(false)]"),
        // The server's extra send may be a clear-to-send, or a request for the handshake.
        (Medium, "size: 20000, iterations: 1, completion: delivery", "0", [8, 20293, 7, 0], "medium or longcts [None]"),
        (Runtread, "size: 100000, iterations: 2", "32768", [8, 33300, 5, 167_232], "runtread+longread [Some(false)]"),
        // Bytes that are missing, and bytes of someone else's.
        (Eager, "size: 8000, iterations: 1", "0", [4, 125, 3, 0], "no known protocol [None]"),
        (Longread, "size: 2M, iterations: 1", "0", [4, 90000, 4, 2 << 20], "no known protocol [None]"),
    ] {
        assert_eq!(outcome(expected, workload, runt, counts), shown, "{workload}, runt {runt}, {counts:?}");
    }
}
