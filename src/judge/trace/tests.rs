//! The decoder against a recorded run and against headers built from the specification.

use super::{Trace, decode};

/// `fi_rdm_tagged_bw -I 1 -w 0 -S 262144` with a runt of 65536 bytes, on libfabric 2.6.0.
const SERVER: &[u8] = include_bytes!("fixtures/runt-server.jsonl");
const CLIENT: &[u8] = include_bytes!("fixtures/runt-client.jsonl");

fn record(at_ns: u64, op: &str, [from, to]: [&str; 2], bytes: u64, head: &[u8]) -> String {
    let head: String = head.iter().map(|byte| format!("{byte:02x}")).collect();
    let [from, to] = [from, to].map(|name| format!("fe80::{:x}", name.as_bytes()[0]));
    let line = serde_json::json!({
        "at_ns": at_ns, "op": op, "src_gid": from, "src_qpn": 0, "dst_gid": to, "dst_qpn": 0,
        "qkey": 1, "bytes": bytes, "head": head,
    });
    format!("{line}\n")
}

/// A base header, the 4-byte field after it, and then 8-byte fields.
fn head(packet_type: u8, flags: u16, first: u32, rest: &[u64]) -> Vec<u8> {
    let base = [packet_type, 4].into_iter().chain(flags.to_le_bytes()).chain(first.to_le_bytes());
    base.chain(rest.iter().flat_map(|field| field.to_le_bytes())).collect()
}

fn listed(trace: &Trace) -> String {
    let each = trace.protocols().into_iter().map(|(name, bytes)| format!("{name} {bytes}"));
    each.collect::<Vec<_>>().join(", ")
}

#[test]
fn a_recorded_runt_read_is_one_message_with_its_read() {
    let trace = decode(SERVER, CLIENT);
    let large: Vec<_> = trace.protocols().into_iter().filter(|(_, bytes)| *bytes > 4).collect();
    assert_eq!(large, [("runtread".to_owned(), 262144)]);
    assert!(!trace.truncated && trace.packets[0].at_ns == 0);
    assert!(trace.packets.iter().all(|packet| packet.kind != "SEND"));
    let diagram = trace.sequence();
    for row in [
        "|------ RUNTREAD_TAGRTM x8 ------->|  66144 B, message of 262144 B",
        "|<----------- RDMA_READ -----------|  196608 B",
    ] {
        assert!(diagram.contains(row), "{diagram}");
    }
    let stored = serde_json::to_string(&trace).unwrap();
    assert_eq!(serde_json::from_str::<Trace>(&stored).unwrap(), trace);
}

#[test]
fn each_header_gives_its_protocol_and_size() {
    let cases = [
        (head(64, 0, 0, &[]), 108, "EAGER_MSGRTM", "eager 100"),
        (head(65, 0x8003, 0, &[9, 36]), 168, "EAGER_TAGRTM", "eager 100"),
        (head(134, 0x8000, 0, &[0, 9]), 28, "DC_EAGER_TAGRTM", "eager 0"),
        (head(67, 0, 0, &[20000, 0, 9]), 8928, "MEDIUM_TAGRTM", "medium 20000"),
        (head(135, 0, 0, &[7, 20000, 0]), 8928, "DC_MEDIUM_MSGRTM", "medium 20000"),
        (head(68, 0, 0, &[70000, 0]), 8928, "LONGCTS_MSGRTM", "longcts 70000"),
        (head(129, 0, 0, &[1 << 33, 0, 9]), 56, "LONGREAD_TAGRTM", "longread 8589934592"),
        (head(70, 0, 1, &[0, 4, 0]), 36, "EAGER_RTW", "eager-write 4"),
        (head(73, 0, 1, &[70000, 0]), 48, "LONGCTS_RTR", "longcts-read 70000"),
        (head(76, 0, 0, &[1, 0, 0, 8, 0]), 64, "COMPARE_RTA", "compare-atomic 8"),
        (head(70, 0, 0, &[]), 8, "EAGER_RTW", ""),
        (head(3, 0, 0, &[0, 4096]), 24, "CTS", ""),
        (head(65, 0, 0, &[]), 8, "SEND", "send 8"),
        (b"abcdefgh".to_vec(), 64, "SEND", "send 64"),
    ];
    for (head, bytes, kind, protocols) in cases {
        let trace = decode(b"", record(5, "send", ["c", "s"], bytes, &head).as_bytes());
        assert_eq!((trace.packets[0].kind.as_str(), listed(&trace).as_str()), (kind, protocols));
    }
}

#[test]
fn only_reads_that_no_message_asked_for_are_operations() {
    let request = head(128, 0, 0, &[3000, 0]);
    let client = [1, 2].map(|at_ns| record(at_ns, "send", ["c", "s"], 48, &request)).concat();
    let server = [
        record(3, "read", ["s", "c"], 1000, &[]),
        record(4, "read", ["s", "s"], 5, &[]),
        record(5, "read", ["s", "c"], 2000, &[]),
        record(6, "read", ["s", "c"], 64, &[]),
        record(7, "write", ["s", "c"], 32, &[]),
    ];
    let trace = decode(server.concat().as_bytes(), client.as_bytes());
    assert_eq!(listed(&trace), "longread 3000, rdma-read 64, rdma-write 32");
    assert_eq!(trace.packets.iter().position(|packet| packet.local), Some(3));
}

#[test]
fn the_trace_ends_where_one_side_was_cut() {
    let client = record(1, "write", ["c", "s"], 8, &[]) + "{\"at_ns\":2,\"op\":\"cut\"}\n";
    let trace = decode(record(3, "read", ["s", "c"], 9, &[]).as_bytes(), client.as_bytes());
    assert_eq!((listed(&trace).as_str(), trace.truncated), ("rdma-write 8", true));
    assert!(trace.sequence().contains("incomplete"));
}

#[test]
fn garbage_is_marked_and_never_panics() {
    for garbage in [&b"\xff\x00"[..], b"{}", b"[1]", b"{\"op\":\"send\",\"at_ns\":-1}", &CLIENT[..40]] {
        assert_eq!(decode(garbage, b""), Trace { packets: vec![], truncated: true });
    }
    for (fill, bytes) in [(0, 0), (1, 50), (0xff, 0), (0xff, u64::MAX)] {
        let mut text = String::new();
        for packet_type in 0..=u8::MAX {
            for length in [0, 3, 7, 15, 23, 39, 128] {
                let head = [&[packet_type, 4][..], &[fill; 126]].concat();
                text += &record(bytes, "send", ["c", "s"], bytes, &head[..length]);
            }
        }
        let trace = decode(b"", text.as_bytes());
        assert_eq!(trace.packets.len(), 256 * 7);
        assert!(trace.sequence().lines().count() > 1 && !trace.protocols().is_empty());
    }
}
