//! The copy workload: back-to-back copies to, from or between GPUs, each of them timed.
//!
//! Two streams take turns. One always has a copy queued behind the other's, so the copy engine never
//! rests, and the time between two endings is the time of one copy.

use crate::failure::Result;
use crate::options::MAX_MESSAGE_BYTES;
use crate::pattern;
use crate::report::{self, Row, Spread, microseconds};
use clap::value_parser;
use fabcheck_ofi::memory::cuda::{self, DeviceMemory, Gpu, PinnedMemory, Transfer};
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
    let gpu = Gpu::open(0)?;
    let gpus = if options.direction == Direction::Peer { cuda::gpu_count()?.min(2) } else { 1 };
    if options.direction == Direction::Peer && gpus == 1 {
        eprintln!("there is one GPU, so these copies stay within it");
    }

    let lane = |message| Lane::new(options.direction, gpu, gpus, len, message);
    let mut lanes = (0..options.iterations.min(2).into()).map(lane).collect::<Result<Vec<_>>>()?;
    time_copies(gpu, &mut lanes, options.warmup as usize)?;
    // Neither the warm-up nor an earlier run may leave the pattern there.
    lanes.iter_mut().try_for_each(Lane::clear_target)?;
    let times = time_copies(gpu, &mut lanes, options.iterations as usize)?;

    let mut verified_bytes = 0;
    for lane in lanes.iter_mut().filter(|_| !options.no_verify) {
        lane.check_target()?;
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

/// A stream's own source and target, so that neither stream can hide the other's fault.
struct Lane {
    message: u64,
    host: PinnedMemory,
    device: DeviceMemory,
    /// The source of a copy between GPUs.
    peer: Option<DeviceMemory>,
    to_host: bool,
}

impl Lane {
    /// Its source holds `message`.
    fn new(direction: Direction, gpu: Gpu, gpus: usize, len: usize, message: u64) -> Result<Self> {
        let (mut host, device, mut peer) = (gpu.allocate_pinned(len)?, gpu.allocate(len)?, None);
        pattern::fill(host.bytes(), message, 0);
        match direction {
            Direction::To => {}
            Direction::From => upload(&device, host.bytes())?,
            Direction::Peer => upload(peer.insert(Gpu::open(gpus as i32 - 1)?.allocate(len)?), host.bytes())?,
        }
        Ok(Self { message, host, device, peer, to_host: direction == Direction::From })
    }

    fn transfer(&mut self) -> Transfer<'_> {
        match &self.peer {
            Some(peer) => Transfer::Peer(peer, &self.device),
            None if self.to_host => Transfer::FromDevice(&self.device, &mut self.host),
            None => Transfer::ToDevice(&self.host, &self.device),
        }
    }

    fn clear_target(&mut self) -> Result<()> {
        if self.to_host {
            self.host.bytes().fill(0);
            return Ok(());
        }
        self.device.clear()?;
        Ok(self.device.synchronize()?)
    }

    fn check_target(&mut self) -> Result<()> {
        if !self.to_host {
            self.host.bytes().fill(0);
            self.device.read(0, self.host.bytes())?;
        }
        Ok(pattern::check(self.host.bytes(), self.message)?)
    }
}

fn upload(device: &DeviceMemory, bytes: &[u8]) -> Result<()> {
    device.write(0, bytes)?;
    Ok(device.synchronize()?)
}

fn time_copies(gpu: Gpu, lanes: &mut [Lane], copies: usize) -> Result<Vec<Duration>> {
    let streams = lanes.iter_mut().map(|lane| gpu.stream(lane.transfer())).collect::<fabcheck_ofi::Result<Vec<_>>>()?;
    let stream = |copy: usize| &streams[copy % streams.len()];
    let mut times = Vec::with_capacity(copies);
    let mut last_end = Instant::now();
    if copies > 0 {
        stream(0).start_copy()?;
    }
    for copy in 0..copies {
        // A driver may copy within the call that starts it, and the next copy's time is not this one's.
        let ended = stream(copy).is_idle()?.then(Instant::now);
        if copy + 1 < copies {
            stream(copy + 1).start_copy()?;
        }
        let end = match ended {
            Some(end) => end,
            None => stream(copy).synchronize().map(|()| Instant::now())?,
        };
        times.push(end - last_end);
        last_end = end;
    }
    Ok(times)
}
