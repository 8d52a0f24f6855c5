//! Changes: `snapshot`, `diff` and `watch`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use super::tree::{MAX, hw, json, path, with_efa};
use crate::common::{Said, Sandbox};

/// As the first release wrote it. It must never be edited.
const FORMAT_1: &str = include_str!("fixtures/format-1.json");

fn diff(before: impl AsRef<[u8]>, after: impl AsRef<[u8]>) -> Said {
    let sandbox = Sandbox::new();
    sandbox.write("before", before);
    sandbox.write("after", after);
    sandbox.run(&["counters", "diff", "before", "after", "--json"])
}

#[test]
fn a_change_near_the_top_is_exact_and_errors_are_pointed_out() {
    let sandbox = with_efa();
    sandbox.set(hw("efa_0", "tx_bytes"), MAX - 7);
    sandbox.counters("snapshot", &["--out", "before"]).expect(0, &[]);
    sandbox.counters("diff", &["before"]).expect(0, &["No counter moved"]);
    sandbox.set(hw("efa_0", "tx_bytes"), MAX);
    sandbox.set(hw("efa_0", "rx_drops"), 2);
    sandbox.write("after", sandbox.counters("snapshot", &[]).stdout);
    assert_eq!(json(&sandbox.run(&["counters", "diff", "before", "after", "--json"]))["totals"]["tx_bytes"], 7);
    let said = sandbox.run(&["counters", "diff", "before", "after"]);
    assert!(!said.expect(0, &["Error counters moved: rx_drops +2"]).stdout.contains("send_wrs"));
}

#[test]
fn a_reset_a_wrap_and_a_vanished_device_give_no_number() {
    let sandbox = with_efa();
    sandbox.mlx5("mlx5_0");
    sandbox.device("bnxt_re0", "bnxt_en");
    sandbox.fill("bnxt_re0", "ports/1/hw_counters", "active_qps to_retransmits", 9);
    sandbox.set(hw("efa_0", "tx_bytes"), 100);
    sandbox.set(hw("mlx5_0", "rx_write_requests"), u32::MAX - 1);
    sandbox.counters("snapshot", &["-o", "before"]).expect(0, &[]);
    sandbox.set(hw("bnxt_re0", "active_qps"), 1);
    sandbox.set(hw("mlx5_0", "rx_write_requests"), 5);
    sandbox.set(path("mlx5_0", "ports/1/counters/port_rcv_data"), 5);
    sandbox.counters("diff", &["before"]).expect(0, &["rx_write_requests wrapped"]);

    sandbox.set(hw("efa_0", "tx_bytes"), 40);
    sandbox.set(hw("efa_0", "rx_bytes"), 40);
    let said = sandbox.counters("diff", &["before", "--json"]);
    let totals = &json(said.expect(3, &["tx_bytes fell from 100 to 40"]))["totals"];
    assert_eq!(
        json!([totals["rx_bytes"], totals["rx_write_requests"], totals["port_rcv_data"], totals["to_retransmits"]]),
        json!([null, null, 20, 0])
    );

    std::fs::remove_dir_all(sandbox.path("sys/devices/pci0000:00/efa_0")).unwrap();
    sandbox.counters("diff", &["before"]).expect(3, &["efa_0 came or went"]);
}

#[test]
fn a_stored_snapshot_opens_and_another_boot_host_or_format_is_named() {
    let later = FORMAT_1.replace("1000", "5000").replace("10:00:00", "10:00:02");
    let from_windows = format!("\u{feff}{}", later.replace('\n', "\r\n"));
    let report = json(diff(FORMAT_1, from_windows).expect(0, &["\"per_second\": 2000.0"]));
    assert_eq!(report["totals"], json!({"keep_alive_rcvd": 0, "rx_drops": 0, "tx_bytes": 4000}));

    let rebooted = later.replace("5f1c", "0000");
    assert_eq!(json(diff(FORMAT_1, &rebooted).expect(3, &["different boots"]))["totals"], json!({}));
    diff(FORMAT_1, rebooted.replace("node-a", "node-b")).expect(3, &["different hosts", "node-b"]);
    diff(FORMAT_1, later.replace("\"format\": 1", "\"format\": 2")).expect(2, &["after: it has format 2"]);
    diff(FORMAT_1, &later[..200]).expect(2, &["after:", "not a snapshot"]);
}

#[test]
fn each_form_of_rdma_statistic_is_read() {
    let before = "link efa_0/1 tx_bytes 1000 rx_drops 0 \nlink efa_1/1 tx_bytes 1 rx_drops 0 \n";
    for after in [
        "link efa_0/1 tx_bytes 1500 rx_drops 0 \nlink efa_1/1 tx_bytes 2 rx_drops 3 \n",
        "link efa_0/1 \n    tx_bytes 1500 \n    rx_drops 0 \nlink efa_1/1 \n    tx_bytes 2 \n    rx_drops 3 \n",
        r#"[{"ifname":"efa_0","port":1,"tx_bytes":1500,"rx_drops":0},{"ifname":"efa_1","port":1,"tx_bytes":2,"rx_drops":3}]"#,
    ] {
        assert_eq!(json(diff(before, after).expect(0, &[]))["totals"], json!({"rx_drops": 3, "tx_bytes": 501}));
    }
    let mixed = diff(FORMAT_1, "link efa_0/1 tx_bytes 1001 rx_drops 0");
    assert_eq!(json(mixed.expect(0, &[]))["totals"], json!({"rx_drops": 0, "tx_bytes": 1}));
    for (after, words) in [
        ("", "holds no counter"),
        ("link efa_0/1\n tx_bytes -5", "after:2: tx_bytes has `-5`"),
        ("link efa_0/1 tx_bytes", "ends after `tx_bytes`"),
        ("link efa_0/1 cntn 4 tx_bytes 1", "queue pairs"),
        (&before.repeat(2), "after:3: tx_bytes of efa_0/1 is there twice"),
    ] {
        diff(before, after).expect(2, &[words]);
    }
}

#[test]
fn watch_streams_rates_and_ends_with_its_reader() {
    let sandbox = with_efa();
    let args = ["counters", "watch", "--sysfs", "sys", "--interval", "30ms", "--json"];
    let mut watch = sandbox.command(&args).stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut rounds = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["hosts"][0].take());
    assert_eq!(rounds.next().unwrap()["totals"]["tx_bytes"], 0);
    std::fs::rename(sandbox.write("next", "4096"), sandbox.path(&hw("efa_0", "tx_bytes"))).unwrap();
    let round = rounds.by_ref().take(500).find(|round| round["totals"]["tx_bytes"] == 4096).unwrap();
    let counter = round["counters"].as_array().unwrap().iter().find(|counter| counter["name"] == "tx_bytes").unwrap();
    assert_eq!(counter["per_second"], 4096.0 / round["seconds"].as_f64().unwrap());
    drop(rounds);
    assert!(watch.wait().unwrap().success());

    let said = sandbox.counters("watch", &["--interval", "1ms", "--count", "2", "--format", "csv"]);
    said.expect(0, &["The kernel caches"]);
    assert_eq!((said.stdout.matches("time,host").count(), said.stdout.matches(",tx_bytes,0,").count()), (1, 2));
}
