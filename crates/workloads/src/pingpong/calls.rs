//! What the client and the server of pingpong agree on, whichever backend carries the calls.

use crate::failure::{Failure, Result};
use crate::options::{FabricOptions, parse_bytes};
use crate::pattern::{self, Mismatch};
use clap::value_parser;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::time::{Duration, Instant};

/// A response is made and sent in pieces of this size, so making one overlaps sending another.
pub const PIECE_BYTES: usize = 1 << 20;
pub const MAX_SEGMENTS: usize = 64;
/// Every call's time is kept, for exact percentiles.
pub const MAX_CALLS: u64 = 100_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    /// Plain TCP
    Tcp,
    /// A libfabric provider
    Rdma,
}

#[derive(clap::Args)]
pub struct CallOptions {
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
pub struct Calls {
    pub backend: Backend,
    pub request_bytes: usize,
    pub response_bytes: usize,
    pub segments: usize,
    pub warmup: u64,
    pub iterations: u64,
    pub verify: bool,
}

impl CallOptions {
    pub fn calls(&self, verify: bool) -> Calls {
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
    pub fn count(&self) -> u64 {
        self.warmup.saturating_add(self.iterations)
    }

    pub fn is_echo(&self) -> bool {
        self.request_bytes == self.response_bytes
    }

    pub fn request_message(call: u64) -> u64 {
        2 * call
    }

    pub fn response_message(&self, call: u64) -> u64 {
        Self::request_message(call) + u64::from(!self.is_echo())
    }

    pub fn pieces(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let len = self.response_bytes;
        (0..len).step_by(PIECE_BYTES).map(move |start| start..len.min(start + PIECE_BYTES))
    }

    /// The parts of `piece` that fall into each segment. The last segment takes the remainder.
    pub fn split(&self, piece: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let (len, segments) = (self.response_bytes, self.segments);
        let edge = move |segment| {
            if segment == segments { len } else { len / segments * segment }
        };
        (0..segments)
            .map(move |segment| edge(segment).max(piece.start)..edge(segment + 1).min(piece.end))
            .filter(|part| !part.is_empty())
    }

    pub fn verified_bytes_per_call(&self) -> usize {
        match (self.verify, self.is_echo()) {
            (false, _) => 0,
            (true, true) => self.response_bytes,
            (true, false) => self.request_bytes + self.response_bytes,
        }
    }

    /// The server's check. An echo needs none: the client sees the request again.
    pub fn check_request(&self, request: &[u8], call: u64, corruption: &mut Corruption) {
        if self.verify && !self.is_echo() {
            corruption.note(pattern::check(request, Self::request_message(call)));
        }
    }
}

/// Wrong bytes do not stop the calls: they are counted, and the first is named at the end.
#[derive(Default, Serialize, Deserialize)]
pub struct Corruption {
    pub bad_bytes: u64,
    pub first: Option<String>,
}

impl Corruption {
    pub fn note(&mut self, checked: std::result::Result<(), Mismatch>) {
        if let Err(mismatch) = checked {
            self.bad_bytes += mismatch.bad_bytes() as u64;
            self.first.get_or_insert_with(|| mismatch.to_string());
        }
    }

    /// Adds what the peer saw.
    pub fn add(&mut self, other: Self) {
        self.bad_bytes += other.bad_bytes;
        self.first = self.first.take().or(other.first);
    }

    pub fn verdict(self) -> Result<()> {
        self.first.map_or(Ok(()), |cause| Err(Failure::corrupt(cause)))
    }
}

/// Each response comes with the nanoseconds that the server spent on it.
pub const TRAILER_BYTES: usize = 8;

pub const DEFAULT_SPIN: Duration = Duration::from_secs(2);

pub fn shared_options(fabric: &FabricOptions) -> [(&'static str, String); 2] {
    [("the workload", "pingpong".into()), fabric.shared_option()]
}

impl Backend {
    pub fn require(self, fabric: &FabricOptions) -> Result<()> {
        match self {
            Self::Tcp if fabric.memory != Default::default() => {
                Err(Failure::unsupported(format!("plain TCP cannot carry {} memory", fabric.memory)))
            }
            Self::Tcp if fabric.huge_pages => Err(Failure::setup("--huge-pages is for the rdma backend")),
            _ => Ok(()),
        }
    }
}

/// A backend's client side.
pub trait Transport {
    fn describe(&self) -> String;
    fn fill_request(&mut self, message: u64) -> Result<()>;
    /// Sends the request and waits for all of the response. Returns the server's time.
    fn call(&mut self, call: u64, deadline: Option<Instant>) -> Result<Duration>;
    fn response(&mut self) -> Result<&[u8]>;
    /// Ends the calls, and exchanges with the server what each found corrupted.
    fn finish(&mut self, ours: &Corruption) -> Result<Corruption>;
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
