//! The latency workload: a tagged message there, and one back.

use crate::connection::{Connection, DATA_OFFSET, Needs, data_tag};
use crate::failure::Result;
use crate::options::LatencyOptions;
use crate::query::Operations;
use crate::report::Row;
use crate::slowdown::Slowdown;
use fabcheck_ofi::Span;
use serde_json::json;
use std::time::Instant;

pub fn run(options: &LatencyOptions) -> Result<()> {
    let (sweep, fabric) = (&options.sweep, &options.peer.fabric);
    let sizes = sweep.sizes();
    let mut oob = options.peer.open_oob()?;
    oob.run(|oob| oob.agree(&sweep.shared_options("latency", fabric)))?;
    Connection::run(&mut oob, options.peer.is_server(), fabric, needs(&sizes), |connection| {
        eprintln!("{}", connection.description);
        let mut round_trips = RoundTrips::new(!sweep.no_verify);
        for &size in &sizes {
            let row = round_trips.measure(connection, size, sweep.warmup(), sweep.iterations())?;
            row.print(json!({"latency_us": row.usec_per_xfer()}))?;
        }
        Ok(())
    })
}

pub fn needs(sizes: &[usize]) -> Needs {
    let largest = sizes.iter().copied().max().unwrap_or(0);
    Needs {
        operations: Operations::Tagged,
        data_bytes: 2 * largest.next_multiple_of(4096),
        largest_message_bytes: largest,
        depth: 4,
    }
}

/// Round trips on one connection. The client's messages have even numbers, the server's odd ones.
pub struct RoundTrips {
    verify: bool,
    next_message: u64,
}

impl RoundTrips {
    pub fn new(verify: bool) -> Self {
        Self { verify, next_message: 0 }
    }

    pub fn measure(&mut self, connection: &mut Connection, size: usize, warmup: u64, iterations: u64) -> Result<Row> {
        let outgoing = Span { offset: DATA_OFFSET, len: size };
        let incoming = Span { offset: DATA_OFFSET + size.next_multiple_of(4096), len: size };
        let rounds = warmup + iterations;
        let post_receive = |connection: &mut Connection, message| {
            connection.post(|endpoint| endpoint.receive(incoming, data_tag(message)))
        };
        if connection.is_server {
            post_receive(connection, self.next_message)?;
        }
        connection.barrier()?;

        let mut start = Instant::now();
        let mut slowdown = Slowdown::since(start);
        let mut verified_bytes = 0;
        for round in 0..rounds {
            if round == warmup {
                (start, verified_bytes) = (Instant::now(), 0);
                slowdown = Slowdown::since(start);
            }
            let (ping, pong) = (self.next_message, self.next_message + 1);
            self.next_message += 2;
            // Each side posts its receive just after its send, while it would be waiting anyway.
            if connection.is_server {
                verified_bytes += self.receive(connection, incoming, ping)?;
                self.send(connection, outgoing, pong)?;
                if round + 1 < rounds {
                    post_receive(connection, self.next_message)?;
                }
            } else {
                self.send(connection, outgoing, ping)?;
                post_receive(connection, pong)?;
                verified_bytes += self.receive(connection, incoming, pong)?;
                slowdown.hold();
            }
        }
        connection.finish_transmits()?;
        let elapsed = start.elapsed();
        Ok(Row {
            bytes: size,
            iterations,
            transfers_per_iteration: 2,
            elapsed,
            verified_bytes: verified_bytes + connection.exchange("verified", &verified_bytes)?,
        })
    }

    #[inline]
    fn send(&self, connection: &mut Connection, span: Span, message: u64) -> Result<()> {
        connection.finish_transmits()?;
        if self.verify {
            connection.fill(span, message)?;
        }
        connection.post(|endpoint| endpoint.send(span, data_tag(message)))
    }

    /// Returns the bytes verified.
    #[inline]
    fn receive(&self, connection: &mut Connection, span: Span, message: u64) -> Result<u64> {
        connection.finish_receives()?;
        if !self.verify {
            return Ok(0);
        }
        connection.check(span, message)?;
        Ok(span.len as u64)
    }
}
