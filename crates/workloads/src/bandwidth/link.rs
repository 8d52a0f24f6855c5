//! The test of one link: each side in turn sends, writes and reads with every byte verified, and is then timed.

use super::stream::{Kind, Stream};
use crate::connection::{Connection, Needs};
use crate::failure::Result;
use crate::options::LatencyOptions;
use crate::query::Operations;
use crate::report;
use serde_json::json;
use std::time::Duration;

const VERIFIED_WINDOW: u64 = 16;
const TIMED_WINDOW: u64 = 64;
/// A batch grows until it takes this long, so that a fast device and a slow one cost the same.
const BATCH_TIME: Duration = Duration::from_millis(20);
const BATCHES: usize = 3;

pub fn run(options: &LatencyOptions) -> Result<()> {
    let LatencyOptions { peer, sweep, .. } = options;
    let mut oob = peer.open_oob()?;
    oob.run(|oob| oob.agree(&sweep.shared_options("link", &peer.fabric)))?;
    let (size, iterations) = (sweep.sizes()[0], sweep.iterations());
    let verified =
        [Kind::Message, Kind::Write, Kind::Read].map(|kind| Stream::plain(kind, size, VERIFIED_WINDOW, true));
    let needs = Needs {
        operations: Operations::OrderedMessagesAndRma,
        data_bytes: verified[0].buffer_bytes(),
        largest_message_bytes: size,
        depth: 2 * TIMED_WINDOW as usize,
    };
    Connection::run(&mut oob, peer.is_server(), &peer.fabric, needs, |connection| {
        eprintln!("{}", connection.description);
        // No two transfers have the same bytes, so what an earlier one left cannot pass for a later one's.
        let (mut first, mut verified_bytes) = (0, 0);
        for _ in ["client", "server"] {
            for stream in &verified {
                verified_bytes += stream.transfer(connection, first..first + iterations)?.verified_bytes;
                first += iterations;
            }
            connection.is_server ^= true;
        }
        let timed = Stream::plain(Kind::Write, size, TIMED_WINDOW, false);
        let forth = speeds(&timed, connection)?;
        connection.is_server ^= true;
        let back = speeds(&timed, connection)?;
        connection.is_server ^= true;
        let spread = |speeds: [f64; BATCHES]| 1.0 - speeds[0] / speeds[BATCHES - 1];
        report::line(json!({"result": {
            "bytes": size,
            "iterations": iterations,
            "verified_bytes": verified_bytes,
            "mb_per_sec": forth[BATCHES - 1],
            "reverse_mb_per_sec": back[BATCHES - 1],
            "spread": spread(forth).max(spread(back)),
        }}))
    })
}

/// The MB/s of each batch, slowest first, as the side that writes has timed them.
fn speeds(stream: &Stream, connection: &mut Connection) -> Result<[f64; BATCHES]> {
    let (mut speeds, mut done, mut messages) = ([0.0; BATCHES], 0, 2);
    while done < BATCHES {
        let row = stream.transfer(connection, 0..messages)?;
        let ours = (row.elapsed, row.mb_per_sec());
        let theirs = connection.exchange("batch", &ours)?;
        let (time, speed) = if connection.is_server { theirs } else { ours };
        if done == 0 && time < BATCH_TIME {
            messages *= if time < BATCH_TIME / 8 { 8 } else { 2 };
        } else {
            speeds[done] = speed;
            done += 1;
        }
    }
    speeds.sort_by(f64::total_cmp);
    Ok(speeds)
}
