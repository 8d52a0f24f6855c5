//! Requests and responses, under the engine's contract and by themselves.

use crate::harness::{Running, run, run_pair, run_unlike, start};

const BACKENDS: [&str; 2] = ["--backend tcp", "--backend rdma --provider tcp"];

#[test]
fn echoes_and_patterns_of_any_size() {
    for backend in BACKENDS {
        for (req, resp, segs, verified) in
            [(0, 0, 1, 0), (20_000, 0, 2, 20_000), (100, 7, 1, 107), (64, 2_200_001, 3, 2_200_065)]
        {
            let arguments =
                format!("pingpong {backend} --req {req} --resp {resp} --segs {segs} --iterations 3 --warmup 1");
            let [server, client] = run_pair(&arguments, &[]);
            assert_eq!(server.status, Some(0), "{server:#?}");
            let (result, resp) = (&client.results()[0], if resp == 0 { req } else { resp });
            assert_eq!(result["bytes"], resp);
            assert_eq!(result["verified_bytes"], 3 * verified);
            assert!(result["min_us"].as_f64().unwrap() > 0.0);
        }
    }
}

#[test]
fn a_corrupted_request_or_response_is_caught() {
    for backend in BACKENDS {
        for (fault, cause) in [("2:63", "message 2, offset 63"), ("3:1048580", "message 3, offset 1048580")] {
            let arguments = format!("pingpong {backend} --resp 1100000 --iterations 2 --warmup 0");
            for side in run_pair(&arguments, &[("FABCHECK_CORRUPT", fault)]) {
                side.assert_failed(3, cause);
            }
        }
    }
}

/// A server, and the start of a client's arguments.
fn serve(options: &str) -> (Running, String) {
    let mut server = start(&format!("pingpong server --bind 127.0.0.1 --port 0 --provider tcp {options}"), &[]);
    let port = server.address().replace("127.0.0.1:", "");
    (server, format!("pingpong client --server 127.0.0.1 --local 127.0.0.1 --port {port}"))
}

#[test]
fn a_standalone_server_outlives_its_clients() {
    let (server, client) = serve("--max-resp 50000 --spin-us 0");
    let client = format!("{client} --iters 4 --warmup 1 --check");
    for backend in BACKENDS {
        let good = run(&format!("{client} {backend} --resp 50000 --segs 2 --label a\"b"), &[]);
        assert_eq!(good.status, Some(0), "{good:#?}");
        let line = good.json();
        let keys = |value: &serde_json::Value| value.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ");
        assert_eq!(
            keys(&line),
            "label backend desc req resp segs iters check bad_bytes lat_us server_us_mean resp_MBps"
        );
        assert_eq!(keys(&line["lat_us"]), "mean p50 p90 p99 max min");
        assert_eq!((&line["label"], &line["bad_bytes"]), (&"a\"b".into(), &0.into()));
    }
    let bad = run(&format!("{client} --backend tcp"), &[("FABCHECK_CORRUPT", "4:9")]);
    bad.assert_failed(3, "message 4, offset 9");
    assert_eq!(bad.json()["bad_bytes"], 1);
    run(&format!("{client} --backend tcp --resp 50001"), &[]).assert_failed(1, "--max-resp of 50000");
    server.signal("TERM");
    server.end().assert_failed(0, "conns 4 requests 15 bytes 500320 errors 2");
}

#[test]
fn an_unanswered_call_is_status_2() {
    let (server, client) = serve("");
    let mut client = start(&format!("{client} --backend tcp --iters 100000000"), &[]);
    client.said("connected: ");
    server.signal("STOP");
    client.end().assert_failed(2, "no response came in time");
}

#[test]
fn a_server_that_is_stopped_from_the_start_is_status_2() {
    let (server, client) = serve("");
    server.signal("STOP");
    let client = run(&client, &[]);
    client.assert_failed(2, "lost the server: it was silent for 10s");
    assert!(client.stderr.contains("pending: the server's out-of-band `options`"), "{client:#?}");
}

#[test]
fn unlike_completions_are_named() {
    for side in run_unlike(("pingpong", &[]), ("pingpong --completion delivery", &[])) {
        side.assert_failed(1, "disagree on --completion");
    }
}
