//! The multi-lat workload: the latency of many pairs at once, as in OSU's `osu_multi_lat`.
//!
//! Every pair has a thread, an endpoint and an out-of-band connection on each side. The client's
//! main thread starts each size for all pairs together, and sums up when all have ended it.

use crate::connection::Connection;
use crate::coordinator::{self, Coordinator};
use crate::failure::{Failure, Result};
use crate::latency::{self, RoundTrips};
use crate::oob::{Listener, OobSocket};
use crate::options::{PeerOptions, SweepOptions};
use crate::report::{self, Row};
use serde_json::json;
use std::sync::{OnceLock, mpsc};
use std::{thread, time::Duration};

const LARGEST_SMALL_BYTES: usize = 8192;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    peer: PeerOptions,
    #[command(flatten)]
    sweep: SweepOptions,
    /// Pairs of endpoints between this server and client
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    pairs: u16,
    #[command(flatten)]
    coordination: coordinator::Options,
}

impl Options {
    fn sizes(&self) -> Vec<usize> {
        match self.sweep.sizes.as_slice() {
            [] => [0].into_iter().chain((0..=22).map(|power| 1 << power)).collect(),
            sizes => sizes.to_vec(),
        }
    }

    /// Warm-up and measured round trips.
    fn rounds(&self, size: usize) -> (u64, u64) {
        let (warmup, iterations) = if size > LARGEST_SMALL_BYTES { (10, 1000) } else { (100, 10_000) };
        (self.sweep.warmup.unwrap_or(warmup), self.sweep.iterations.unwrap_or(iterations))
    }

    fn shared_options(&self) -> Vec<(&'static str, String)> {
        self.sweep.shared_options_with("multi-lat", &self.peer.fabric, &self.sizes(), |size| self.rounds(size))
    }
}

/// A pair's time for one size, and the bytes that it verified.
type Timing = (Duration, u64);

/// How the client's main thread starts a pair's thread, and gets its timings.
struct PairThread {
    start: mpsc::Sender<Result<()>>,
    timings: mpsc::Receiver<Timing>,
}

pub fn run(options: &Options) -> Result<()> {
    let sockets = connect(options)?;
    // The first failure is the cause; the other pairs then fail because of it.
    let cause = OnceLock::new();
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for (pair, mut oob) in sockets.into_iter().enumerate() {
            let (start, started) = mpsc::channel();
            let (timing, timings) = mpsc::channel();
            threads.push(PairThread { start, timings });
            // The pairs all wait for the slowest, and one line says so.
            oob.quiet = pair > 0;
            let cause = &cause;
            scope.spawn(move || {
                if let Err(failure) = run_pair(options, pair, &mut oob, &started, &timing) {
                    cause.get_or_init(|| failure);
                }
            });
        }
        if !options.peer.is_server()
            && let Err(failure) = measure_all(options, &threads, &cause)
        {
            let failure = cause.get_or_init(|| failure);
            for pair in &threads {
                let _ = pair.start.send(Err(failure.clone()));
            }
        }
    });
    cause.into_inner().map_or(Ok(()), Err)
}

fn connect(options: &Options) -> Result<Vec<OobSocket>> {
    let listener = options.peer.listen.map(Listener::open).transpose()?;
    let mut first = match &listener {
        Some(listener) => listener.accept("client")?,
        None => options.peer.dial()?,
    };
    let mut shared_options = options.shared_options();
    shared_options.push(("--pairs", options.pairs.to_string()));
    let mut sockets = first.run(|first| {
        first.agree(&shared_options)?;
        let next = |_| match &listener {
            Some(listener) => listener.accept_beside("client", std::slice::from_mut(first)),
            None => options.peer.dial(),
        };
        (1..options.pairs).map(next).collect::<Result<Vec<_>>>()
    })?;
    sockets.insert(0, first);
    Ok(sockets)
}

/// A client's pair reports once when it is connected, and then after each size.
fn run_pair(
    options: &Options,
    pair: usize,
    oob: &mut OobSocket,
    started: &mpsc::Receiver<Result<()>>,
    timings: &mpsc::Sender<Timing>,
) -> Result<()> {
    let (sizes, is_server) = (options.sizes(), options.peer.is_server());
    Connection::run(oob, is_server, &options.peer.fabric, latency::needs(&sizes), |connection| {
        if pair == 0 {
            eprintln!("{}", connection.description);
        }
        let mut round_trips = RoundTrips::new(!options.sweep.no_verify);
        let mut timing = Timing::default();
        for &size in &sizes {
            // Both threads sleep here, and leave the cores to pairs that are still measuring.
            if is_server {
                connection.oob.receive::<()>("start")?;
            } else {
                let _ = timings.send(timing);
                started.recv().unwrap_or_else(|_| Err(Failure::setup("the measurement was abandoned")))?;
                connection.oob.send("start", &())?;
            }
            let (warmup, iterations) = options.rounds(size);
            let row = round_trips.measure(connection, size, warmup, iterations).map_err(|failure| match connection
                .oob
                .check()
            {
                Ok(()) => failure.at(format_args!("pair {pair}")),
                Err(_) => failure,
            })?;
            timing = (row.elapsed, row.verified_bytes);
        }
        let _ = timings.send(timing);
        Ok(())
    })
}

fn measure_all(options: &Options, threads: &[PairThread], cause: &OnceLock<Failure>) -> Result<()> {
    let mut coordinator = Coordinator::join(&options.coordination, &options.shared_options())?;
    let collect = || {
        let timings = threads.iter().map(|pair| pair.timings.recv());
        timings.collect::<std::result::Result<Vec<_>, _>>().map_err(|_| cause.wait().clone())
    };
    let mut measure = || {
        collect()?;
        report::line("# fabcheck Multi Latency Test")?;
        report::line(format_args!("# {:<8}{:>20}", "Size [B]", "Latency [us]"))?;
        for size in options.sizes() {
            coordinator.barrier()?;
            for pair in threads {
                let _ = pair.start.send(Ok(()));
            }
            print(size, options.rounds(size).1, &coordinator.gather(collect()?)?)?;
        }
        Ok(())
    };
    measure().inspect_err(|failure| coordinator.fail(failure))
}

fn print(bytes: usize, iterations: u64, timings: &[Timing]) -> Result<()> {
    let row = |elapsed| Row {
        bytes,
        iterations,
        transfers_per_iteration: 2,
        elapsed,
        verified_bytes: timings.iter().map(|timing| timing.1).sum(),
    };
    let times = || timings.iter().map(|timing| timing.0);
    let mean = row(times().sum::<Duration>() / timings.len() as u32);
    let (slowest_pair, slowest) = times().enumerate().max_by_key(|&(_, time)| time).unwrap_or_default();
    report::line(format_args!("{bytes:10}{:20.2}", mean.usec_per_xfer()))?;
    mean.print(json!({
        "pairs": timings.len(),
        "latency_us": mean.usec_per_xfer(),
        "slowest_pair": slowest_pair,
        "slowest_us": row(slowest).usec_per_xfer(),
    }))
}
