//! The latency workload: a tagged message there, and one back.

use crate::cli::LatencyOptions;
use crate::failure::Result;
use crate::ffi::buffer::Span;
use crate::ffi::info::Operations;
use crate::report::Row;
use crate::session::{DATA_OFFSET, Needs, Session, data_tag};
use crate::slowdown::Brake;
use serde_json::json;
use std::time::Instant;

pub fn run(options: &LatencyOptions) -> Result<()> {
    let (sweep, fabric) = (&options.sweep, &options.peer.fabric);
    let sizes = sweep.sizes();
    let mut link = options.peer.link()?;
    link.run(|link| link.agree(&sweep.terms("latency", fabric)))?;
    Session::run(&mut link, options.peer.is_server(), fabric, needs(&sizes), |session| {
        eprintln!("{}", session.description);
        let mut rally = Rally::new(!sweep.no_verify);
        for &size in &sizes {
            let row = rally.measure(session, size, sweep.warmup(), sweep.iterations())?;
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

/// Round trips on one session. The client's messages have even numbers, the server's odd ones.
pub struct Rally {
    verify: bool,
    next_message: u64,
}

impl Rally {
    pub fn new(verify: bool) -> Self {
        Self { verify, next_message: 0 }
    }

    pub fn measure(&mut self, session: &mut Session, size: usize, warmup: u64, iterations: u64) -> Result<Row> {
        let outgoing = Span { offset: DATA_OFFSET, len: size };
        let incoming = Span { offset: DATA_OFFSET + size.next_multiple_of(4096), len: size };
        let rounds = warmup + iterations;
        let expect =
            |session: &mut Session, message| session.post(|endpoint| endpoint.receive(incoming, data_tag(message)));
        if session.is_server {
            expect(session, self.next_message)?;
        }
        session.barrier()?;

        let mut start = Instant::now();
        let mut brake = Brake::since(start);
        let mut verified_bytes = 0;
        for round in 0..rounds {
            if round == warmup {
                (start, verified_bytes) = (Instant::now(), 0);
                brake = Brake::since(start);
            }
            let (ping, pong) = (self.next_message, self.next_message + 1);
            self.next_message += 2;
            // Each side posts its receive just after its send, while it would be waiting anyway.
            if session.is_server {
                verified_bytes += self.take(session, incoming, ping)?;
                self.give(session, outgoing, pong)?;
                if round + 1 < rounds {
                    expect(session, self.next_message)?;
                }
            } else {
                self.give(session, outgoing, ping)?;
                expect(session, pong)?;
                verified_bytes += self.take(session, incoming, pong)?;
                brake.hold();
            }
        }
        session.finish_transmits()?;
        let elapsed = start.elapsed();
        Ok(Row {
            bytes: size,
            iterations,
            transfers_per_iteration: 2,
            elapsed,
            verified_bytes: verified_bytes + session.exchange("verified", &verified_bytes)?,
        })
    }

    #[inline]
    fn give(&self, session: &mut Session, span: Span, message: u64) -> Result<()> {
        session.finish_transmits()?;
        if self.verify {
            session.fill(span, message)?;
        }
        session.post(|endpoint| endpoint.send(span, data_tag(message)))
    }

    /// Returns the bytes verified.
    #[inline]
    fn take(&self, session: &mut Session, span: Span, message: u64) -> Result<u64> {
        session.finish_receives()?;
        if !self.verify {
            return Ok(0);
        }
        session.check(span, message)?;
        Ok(span.len as u64)
    }
}
