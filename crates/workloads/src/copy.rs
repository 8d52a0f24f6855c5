//! The copy workload: back-to-back copies to, from or between GPUs, each of them timed.
//!
//! Two streams take turns. One always has a copy queued behind the other's, so the copy engine never
//! rests, and the time between two endings is the time of one copy.

use crate::cli::MAX_MESSAGE_BYTES;
use crate::failure::Result;
use crate::ffi::cuda::{self, DeviceMemory, Gpu, Transfer};
use crate::pattern;
use crate::report::{self, Row, Spread, microseconds};
use clap::value_parser;
use std::time::{Duration, Instant};

const PAGE_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Direction {
    /// From pinned host memory to the GPU
    To,
    /// From the GPU to pinned host memory
    From,
    /// From the second GPU to the first, or within the only one
    Peer,
}

#[derive(clap::Args)]
pub struct Options {
    /// The size of a copy, in pages of 4 KiB
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = value_parser!(u32).range(1..=(MAX_MESSAGE_BYTES / PAGE_BYTES) as i64))]
    pages: u32,
    /// Measured copies
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(1..=10_000_000))]
    iterations: u32,
    /// Unmeasured copies before them
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u32).range(..=10_000_000))]
    warmup: u32,
    #[arg(long, value_enum, default_value_t = Direction::To)]
    direction: Direction,
    /// Do not check the bytes
    #[arg(long)]
    no_verify: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let len = options.pages as usize * PAGE_BYTES;
    let copies = (options.warmup + options.iterations) as usize;
    let gpu = Gpu::open(0)?;
    let gpus = if options.direction == Direction::Peer { cuda::gpu_count()?.min(2) } else { 1 };
    if options.direction == Direction::Peer && gpus == 1 {
        eprintln!("there is one GPU, so these copies stay within it");
    }

    // Each stream has its own source and target, so neither can hide the other's fault.
    let mut lanes = Vec::new();
    for message in 0..copies.min(2) as u64 {
        let (mut host, device) = (gpu.allocate_pinned(len)?, gpu.allocate(len)?);
        // The target starts as zeros, lest it hold the pattern from an earlier run.
        upload(&device, host.bytes())?;
        pattern::fill(host.bytes(), message, 0);
        let mut peer = None;
        match options.direction {
            Direction::To => {}
            Direction::From => {
                upload(&device, host.bytes())?;
                host.bytes().fill(0);
            }
            Direction::Peer => upload(peer.insert(Gpu::open(gpus as i32 - 1)?.allocate(len)?), host.bytes())?,
        }
        lanes.push((host, device, peer));
    }

    let streams = lanes.iter_mut().map(|(host, device, peer)| {
        gpu.stream(match peer {
            Some(peer) => Transfer::Peer(peer, device),
            None if options.direction == Direction::To => Transfer::ToDevice(host, device),
            None => Transfer::FromDevice(device, host),
        })
    });
    let mut times = time_copies(&streams.collect::<Result<Vec<_>>>()?, copies)?;
    times.drain(..options.warmup as usize);

    let mut verified_bytes = 0;
    for (message, (host, device, _)) in (0..).zip(&mut lanes).filter(|_| !options.no_verify) {
        if options.direction != Direction::From {
            host.bytes().fill(0);
            device.read(0, host.bytes())?;
        }
        pattern::check(host.bytes(), message)?;
        verified_bytes += len as u64;
    }

    let name = match options.direction {
        Direction::To => "to",
        Direction::From => "from",
        Direction::Peer => "peer",
    };
    for (number, &time) in (1..).zip(&times) {
        report::line(format_args!("{name}/{number}: {:.2} us", microseconds(time)))?;
    }
    let row = Row {
        bytes: len,
        iterations: options.iterations.into(),
        transfers_per_iteration: 1,
        elapsed: times.iter().sum(),
        verified_bytes,
    };
    let mut more = Spread::of(times).flat();
    more["gpus"] = gpus.into();
    more["emulated"] = u8::from(cuda::is_emulated()?).into();
    row.print(more)
}

fn upload(device: &DeviceMemory, bytes: &[u8]) -> Result<()> {
    device.write(0, bytes)?;
    device.synchronize()
}

fn time_copies(streams: &[cuda::Stream], copies: usize) -> Result<Vec<Duration>> {
    let mut times = Vec::with_capacity(copies);
    let mut last_end = Instant::now();
    streams[0].start_copy()?;
    for copy in 0..copies {
        if copy + 1 < copies {
            streams[(copy + 1) % 2].start_copy()?;
        }
        streams[copy % 2].synchronize()?;
        let end = Instant::now();
        times.push(end - last_end);
        last_end = end;
    }
    Ok(times)
}
