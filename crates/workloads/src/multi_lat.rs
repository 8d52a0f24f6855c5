//! The multi-lat workload: the latency of many pairs at once, as in OSU's `osu_multi_lat`.
//!
//! Every pair has a thread, an endpoint and an out-of-band connection on each side. The client's
//! main thread starts each size for all pairs together, and sums up when all have ended it.

use crate::cli::{PeerOptions, SweepOptions};
use crate::coordinator::{self, Coordinator};
use crate::failure::{Failure, Result};
use crate::latency::{self, Rally};
use crate::link::{Link, Listener};
use crate::report::{self, Row};
use crate::session::Session;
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

    fn terms(&self) -> Vec<(&'static str, String)> {
        self.sweep.terms_with("multi-lat", &self.peer.fabric, &self.sizes(), |size| self.rounds(size))
    }
}

/// A pair's time for one size, and the bytes that it verified.
type Lap = (Duration, u64);

/// The client's main thread's hold on one pair.
struct Reins {
    start: mpsc::Sender<Result<()>>,
    laps: mpsc::Receiver<Lap>,
}

pub fn run(options: &Options) -> Result<()> {
    let links = connect(options)?;
    // The first failure is the cause; the other pairs then fail because of it.
    let cause = OnceLock::new();
    thread::scope(|scope| {
        let mut reins = Vec::new();
        for (pair, mut link) in links.into_iter().enumerate() {
            let (start, started) = mpsc::channel();
            let (lap, laps) = mpsc::channel();
            reins.push(Reins { start, laps });
            // The pairs all wait for the slowest, and one line says so.
            link.quiet = pair > 0;
            let cause = &cause;
            scope.spawn(move || {
                if let Err(failure) = run_pair(options, pair, &mut link, &started, &lap) {
                    cause.get_or_init(|| failure);
                }
            });
        }
        if !options.peer.is_server()
            && let Err(failure) = conduct(options, &reins, &cause)
        {
            let failure = cause.get_or_init(|| failure);
            for pair in &reins {
                let _ = pair.start.send(Err(failure.clone()));
            }
        }
    });
    cause.into_inner().map_or(Ok(()), Err)
}

fn connect(options: &Options) -> Result<Vec<Link>> {
    let listener = options.peer.listen.map(Listener::open).transpose()?;
    let mut first = match &listener {
        Some(listener) => listener.accept("client")?,
        None => options.peer.dial()?,
    };
    let mut terms = options.terms();
    terms.push(("--pairs", options.pairs.to_string()));
    let mut links = first.run(|first| {
        first.agree(&terms)?;
        let next = |_| match &listener {
            Some(listener) => listener.accept_beside(first),
            None => options.peer.dial(),
        };
        (1..options.pairs).map(next).collect::<Result<Vec<_>>>()
    })?;
    links.insert(0, first);
    Ok(links)
}

/// A client's pair reports once when it is connected, and then after each size.
fn run_pair(
    options: &Options,
    pair: usize,
    link: &mut Link,
    started: &mpsc::Receiver<Result<()>>,
    laps: &mpsc::Sender<Lap>,
) -> Result<()> {
    let (sizes, is_server) = (options.sizes(), options.peer.is_server());
    Session::run(link, is_server, &options.peer.fabric, latency::needs(&sizes), |session| {
        if pair == 0 {
            eprintln!("{}", session.description);
        }
        let mut rally = Rally::new(!options.sweep.no_verify);
        let mut lap = Lap::default();
        for &size in &sizes {
            // Both threads sleep here, and leave the cores to pairs that are still measuring.
            if is_server {
                session.link.receive::<()>("start")?;
            } else {
                let _ = laps.send(lap);
                started.recv().unwrap_or_else(|_| Err(Failure::setup("the measurement was abandoned")))?;
                session.link.send("start", &())?;
            }
            let (warmup, iterations) = options.rounds(size);
            let row =
                rally.measure(session, size, warmup, iterations).map_err(|failure| match session.link.check() {
                    Ok(()) => failure.at(format_args!("pair {pair}")),
                    Err(_) => failure,
                })?;
            lap = (row.elapsed, row.verified_bytes);
        }
        let _ = laps.send(lap);
        Ok(())
    })
}

fn conduct(options: &Options, reins: &[Reins], cause: &OnceLock<Failure>) -> Result<()> {
    let mut coordinator = Coordinator::join(&options.coordination, &options.terms())?;
    let collect = || {
        let laps = reins.iter().map(|pair| pair.laps.recv());
        laps.collect::<std::result::Result<Vec<_>, _>>().map_err(|_| cause.wait().clone())
    };
    let mut measure = || {
        collect()?;
        report::line("# fabcheck Multi Latency Test")?;
        report::line(format_args!("# {:<8}{:>20}", "Size [B]", "Latency [us]"))?;
        for size in options.sizes() {
            coordinator.barrier()?;
            for pair in reins {
                let _ = pair.start.send(Ok(()));
            }
            print(size, options.rounds(size).1, &coordinator.gather(collect()?)?)?;
        }
        Ok(())
    };
    measure().inspect_err(|failure| coordinator.fail(failure))
}

fn print(bytes: usize, iterations: u64, laps: &[Lap]) -> Result<()> {
    let row = |elapsed| Row {
        bytes,
        iterations,
        transfers_per_iteration: 2,
        elapsed,
        verified_bytes: laps.iter().map(|lap| lap.1).sum(),
    };
    let times = || laps.iter().map(|lap| lap.0);
    let mean = row(times().sum::<Duration>() / laps.len() as u32);
    let (slowest_pair, slowest) = times().enumerate().max_by_key(|&(_, time)| time).unwrap_or_default();
    report::line(format_args!("{bytes:10}{:20.2}", mean.usec_per_xfer()))?;
    mean.print(json!({
        "pairs": laps.len(),
        "latency_us": mean.usec_per_xfer(),
        "slowest_pair": slowest_pair,
        "slowest_us": row(slowest).usec_per_xfer(),
    }))
}
