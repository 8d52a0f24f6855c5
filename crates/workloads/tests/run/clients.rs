//! One server, several clients.

use crate::harness::{Ended, Running, Variables, run, start};

const SWEEP: &str = "--provider tcp --sizes 70001 --iterations 5 --warmup 0";

/// The server, then each client. A client is its further options and its variables.
fn serve(kind: &str, clients: &[(&str, Variables)]) -> (Ended, Vec<Ended>) {
    let mut server = start(&format!("{kind} {SWEEP} --listen 127.0.0.1:0 --clients {}", clients.len()), &[]);
    let address = server.address();
    let start_client =
        |&(more, variables): &(&str, _)| start(&format!("{kind} {SWEEP} {more} --connect {address}"), variables);
    let clients: Vec<_> = clients.iter().map(start_client).collect();
    (server.end(), clients.into_iter().map(Running::end).collect())
}

#[test]
fn every_client_is_served_and_verified() {
    for kind in ["tagged-bw", "msg-bw", "write-bw", "writedata-bw", "read-bw"] {
        let (server, clients) = serve(kind, &[("", &[][..]); 3]);
        let mut served: Vec<_> = server.results().iter().map(|result| result["client"].as_u64().unwrap()).collect();
        served.sort_unstable();
        assert_eq!(served, [0, 1, 2]);
        for client in clients {
            assert_eq!(client.results()[0]["verified_bytes"], 5 * 70001);
        }
    }
}

#[test]
fn one_clients_corruption_fails_the_server_even_beside_one_that_cannot_run() {
    let spoilt = ("", &[("FABCHECK_CORRUPT", "4:9")][..]);
    let (server, clients) = serve("tagged-bw", &[("", &[("FI_PROVIDER", "^tcp")]), spoilt]);
    server.assert_failed(3, "message 4, offset 9");
    clients[0].assert_failed(61, "no usable provider tcp");
    clients[1].assert_failed(3, "message 4, offset 9");
}

#[test]
fn only_a_server_has_clients() {
    run("tagged-bw --connect 127.0.0.1:1 --clients 2", &[]).assert_failed(1, "--clients");
}
