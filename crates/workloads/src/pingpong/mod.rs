//! The pingpong workload: one request at a time, answered by an echo or by a pattern of any size.
//!
//! The client states the `Calls`, so a server needs no options of its own. `rdma` and `tcp` carry
//! them, `client` times and checks them, and `standalone` is the form that runs without the engine.

mod client;
mod rdma;
mod standalone;
mod tcp;

use crate::cli::{FabricOptions, MAX_MESSAGE_BYTES, PeerOptions, parse_bytes};
use crate::failure::{Failure, Result};
use crate::link::Link;
use crate::pattern::{self, Mismatch};
use crate::report::microseconds;
use clap::value_parser;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::time::Duration;

/// A response is made and sent in pieces of this size, so making one overlaps sending another.
const PIECE_BYTES: usize = 1 << 20;
const MAX_SEGMENTS: usize = 64;
/// Every call's time is kept, for exact percentiles.
const MAX_CALLS: u64 = 100_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Backend {
    /// Plain TCP
    Tcp,
    /// A libfabric provider
    Rdma,
}

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Options {
    #[command(subcommand)]
    standalone: Option<standalone::Command>,
    #[command(flatten)]
    peer: PeerOptions,
    #[command(flatten)]
    calls: CallOptions,
    /// Do not check the bytes
    #[arg(long)]
    no_verify: bool,
}

#[derive(clap::Args)]
struct CallOptions {
    #[arg(long, value_enum, default_value_t = Backend::Rdma)]
    backend: Backend,
    /// Bytes in a request
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = parse_bytes)]
    req: usize,
    /// Bytes in a response; 0, or as many as the request, asks for an echo
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = parse_bytes)]
    resp: usize,
    /// Ranges into which the response's destination is split; held between 1 and 64
    #[arg(long, value_name = "N", default_value_t = 1)]
    segs: usize,
    /// Measured calls
    #[arg(long, visible_alias = "iters", value_name = "N", default_value_t = 1000, value_parser = value_parser!(u64).range(1..=MAX_CALLS))]
    iterations: u64,
    /// Unmeasured calls before them
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u64).range(..=MAX_CALLS))]
    warmup: u64,
}

/// What a client is about to ask.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Calls {
    backend: Backend,
    request_bytes: usize,
    response_bytes: usize,
    segments: usize,
    warmup: u64,
    iterations: u64,
    verify: bool,
}

impl CallOptions {
    fn calls(&self, verify: bool) -> Calls {
        Calls {
            backend: self.backend,
            request_bytes: self.req,
            response_bytes: if self.resp == 0 { self.req } else { self.resp },
            segments: self.segs.clamp(1, MAX_SEGMENTS),
            warmup: self.warmup,
            iterations: self.iterations,
            verify,
        }
    }
}

impl Calls {
    fn count(&self) -> u64 {
        self.warmup.saturating_add(self.iterations)
    }

    fn is_echo(&self) -> bool {
        self.request_bytes == self.response_bytes
    }

    fn request_message(call: u64) -> u64 {
        2 * call
    }

    fn response_message(&self, call: u64) -> u64 {
        Self::request_message(call) + u64::from(!self.is_echo())
    }

    fn pieces(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let len = self.response_bytes;
        (0..len).step_by(PIECE_BYTES).map(move |start| start..len.min(start + PIECE_BYTES))
    }

    /// The parts of `piece` that fall into each segment. The last segment takes the remainder.
    fn split(&self, piece: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let (len, segments) = (self.response_bytes, self.segments);
        let edge = move |segment| {
            if segment == segments { len } else { len / segments * segment }
        };
        (0..segments)
            .map(move |segment| edge(segment).max(piece.start)..edge(segment + 1).min(piece.end))
            .filter(|part| !part.is_empty())
    }

    fn verified_bytes_per_call(&self) -> usize {
        match (self.verify, self.is_echo()) {
            (false, _) => 0,
            (true, true) => self.response_bytes,
            (true, false) => self.request_bytes + self.response_bytes,
        }
    }

    /// The server's check. An echo needs none: the client sees the request again.
    fn check_request(&self, request: &[u8], call: u64, damage: &mut Damage) {
        if self.verify && !self.is_echo() {
            damage.note(pattern::check(request, Self::request_message(call)));
        }
    }
}

/// Wrong bytes do not stop the calls: they are counted, and the first is named at the end.
#[derive(Default, Serialize, Deserialize)]
struct Damage {
    bad_bytes: u64,
    first: Option<String>,
}

impl Damage {
    fn note(&mut self, checked: std::result::Result<(), Mismatch>) {
        if let Err(mismatch) = checked {
            self.bad_bytes += mismatch.bad_bytes() as u64;
            self.first.get_or_insert_with(|| mismatch.to_string());
        }
    }

    /// Adds what the peer saw.
    fn add(&mut self, other: Self) {
        self.bad_bytes += other.bad_bytes;
        self.first = self.first.take().or(other.first);
    }

    fn verdict(self) -> Result<()> {
        self.first.map_or(Ok(()), |cause| Err(Failure::corrupt(cause)))
    }
}

/// Each response comes with the nanoseconds that the server spent on it.
const TRAILER_BYTES: usize = 8;

/// What a server will do for a client.
struct Service {
    backends: Vec<Backend>,
    max_request_bytes: usize,
    max_response_bytes: usize,
    spin: Duration,
    fabric: FabricOptions,
}

const DEFAULT_SPIN: Duration = Duration::from_secs(2);

fn terms(fabric: &FabricOptions) -> [(&'static str, String); 2] {
    [("the workload", "pingpong".into()), fabric.term()]
}

impl Service {
    fn admit(&self, link: &mut Link) -> Result<Calls> {
        link.agree(&terms(&self.fabric))?;
        let calls: Calls = link.receive("calls")?;
        let refuse = |what: String| Err(Failure::setup(what));
        if !self.backends.contains(&calls.backend) {
            return refuse("this backend is not among its --backends".into());
        }
        if !(1..=MAX_SEGMENTS).contains(&calls.segments) {
            return refuse(format!("a response has 1 to {MAX_SEGMENTS} segments"));
        }
        for (bytes, most, option) in [
            (calls.request_bytes, self.max_request_bytes, "--max-req"),
            (calls.response_bytes, self.max_response_bytes, "--max-resp"),
        ] {
            if bytes > most {
                return refuse(format!("{bytes} bytes is more than its {option} of {most}"));
            }
        }
        calls.backend.require(&self.fabric)?;
        link.send("admitted", &())?;
        Ok(calls)
    }

    fn serve(&self, link: &mut Link) -> Result<(Calls, Damage)> {
        let calls = link.run(|link| self.admit(link))?;
        let damage = match calls.backend {
            Backend::Tcp => tcp::serve(link, &calls, self.spin)?,
            Backend::Rdma => rdma::serve(link, &calls, &self.fabric, self.spin)?,
        };
        Ok((calls, damage))
    }
}

impl Backend {
    fn require(self, fabric: &FabricOptions) -> Result<()> {
        match self {
            Self::Tcp if fabric.memory != Default::default() => {
                Err(Failure::unsupported(format!("plain TCP cannot carry {} memory", fabric.memory)))
            }
            _ => Ok(()),
        }
    }
}

pub fn run(options: &Options) -> Result<()> {
    if let Some(command) = &options.standalone {
        return standalone::run(command);
    }
    let mut link = options.peer.link()?;
    if options.peer.is_server() {
        let service = Service {
            backends: vec![Backend::Tcp, Backend::Rdma],
            max_request_bytes: MAX_MESSAGE_BYTES,
            max_response_bytes: MAX_MESSAGE_BYTES,
            spin: DEFAULT_SPIN,
            fabric: options.peer.fabric.clone(),
        };
        return service.serve(&mut link)?.1.verdict();
    }
    let calls = options.calls.calls(!options.no_verify);
    let outcome = client::run(&mut link, &calls, &options.peer.fabric, None)?;
    outcome.damage.verdict()?;
    let mut more = outcome.latency.flat();
    more["req"] = calls.request_bytes.into();
    more["resp"] = calls.response_bytes.into();
    more["segs"] = calls.segments.into();
    more["server_us_mean"] = microseconds(outcome.server_time).into();
    outcome.row.print(more)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_cover_the_response_and_stay_within_pieces_and_segments() {
        let calls = Calls {
            backend: Backend::Rdma,
            request_bytes: 1,
            response_bytes: 2 * PIECE_BYTES + 5,
            segments: 2,
            warmup: 0,
            iterations: 1,
            verify: true,
        };
        let writes: Vec<_> = calls.pieces().flat_map(|piece| calls.split(piece)).collect();
        let mib = PIECE_BYTES;
        assert_eq!(writes, [0..mib, mib..mib + 2, mib + 2..2 * mib, 2 * mib..2 * mib + 5]);
    }
}
