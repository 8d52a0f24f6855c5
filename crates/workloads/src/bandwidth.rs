//! The bandwidth workloads: the client moves messages a window at a time, by send, write or read.
//!
//! The server acknowledges each window when it is ready for another, which bounds memory on both
//! sides and keeps messages from arriving unexpected unless that is asked for.

use crate::cli::BandwidthOptions;
use crate::failure::{Failure, Result};
use crate::ffi::buffer::Span;
use crate::ffi::info::{Completion, Operations};
use crate::report::Row;
use crate::session::{DATA_OFFSET, Idle, Needs, Session, data_tag};
use crate::slowdown::Brake;
use crate::{pattern, remote_data};
use serde_json::json;
use std::ops::Range;
use std::time::{Duration, Instant};

/// The window shrinks so that its messages fit in this, down to one message.
const WINDOW_BYTES: usize = 64 << 20;
/// How long posted messages are given to arrive before their receives are posted.
const ARRIVAL_TIME: Duration = Duration::from_millis(10);
/// A sender refused for this long is taken to be waiting for a receive.
const STALL_TIME: Duration = Duration::from_millis(100);
/// How long a write that completed at its source may stay unchanged and wrong at its target.
const LANDING_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Tagged,
    Message,
    Write,
    WriteData,
    Read,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Tagged => "tagged-bw",
            Self::Message => "msg-bw",
            Self::Write => "write-bw",
            Self::WriteData => "writedata-bw",
            Self::Read => "read-bw",
        }
    }

    fn sends(self) -> bool {
        matches!(self, Self::Tagged | Self::Message)
    }
}

/// How the server paces the client.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pacing {
    /// Window by window, leaving the fabric's counters to the data.
    OutOfBand,
    /// At full speed: the server is ready for two windows, so the client need not pause.
    Fabric,
    /// The server has no part in the transfers.
    None,
}

/// How the messages of one size are moved.
struct Stream {
    kind: Kind,
    size: usize,
    window: u64,
    /// Between messages in the buffer. It is 0 when nobody looks at them.
    stride: usize,
    verify: bool,
    unexpected: bool,
    delivery_complete: bool,
    pacing: Pacing,
}

pub fn run(kind: Kind, options: &BandwidthOptions) -> Result<()> {
    let (sweep, fabric) = (&options.sweep, &options.peer.fabric);
    if options.unexpected && !kind.sends() {
        return Err(Failure::setup(format!(
            "--unexpected is for tagged-bw and msg-bw: {} posts no receives",
            kind.name()
        )));
    }
    let sizes = sweep.sizes();
    let streams = |window| sizes.iter().map(move |&size| Stream::new(kind, size, window, options));
    let needs = Needs {
        operations: match kind {
            Kind::Tagged => Operations::Tagged,
            Kind::Message => Operations::OrderedMessages,
            Kind::Write | Kind::Read => Operations::Rma,
            Kind::WriteData => Operations::RmaWithData,
        },
        data_bytes: streams(options.window).map(|stream| stream.buffer_bytes()).max().unwrap_or(0),
        largest_message_bytes: sizes.iter().copied().max().unwrap_or(0),
        depth: 2 * options.window as usize,
    };

    let mut link = options.peer.link()?;
    let mut terms = sweep.terms(kind.name(), fabric);
    terms.push(("--window", options.window.to_string()));
    terms.push(("--unexpected", options.unexpected.to_string()));
    link.run(|link| link.agree(&terms))?;
    Session::run(&mut link, options.peer.is_server(), fabric, needs, |session| {
        eprintln!("{}", session.description);
        let attributes = &session.endpoint.attributes;
        let room = attributes.transmit_depth.min(attributes.receive_depth / 2).max(1) as u64;
        let window = options.window.min(room).min(session.exchange("room", &room)?).max(1);
        let (warmup, iterations) = (sweep.warmup(), sweep.iterations());
        for (index, stream) in (0..).zip(streams(window)) {
            let first = index * (warmup + iterations);
            if warmup > 0 {
                stream.transfer(session, first..first + warmup)?;
            }
            let row = stream.transfer(session, first + warmup..first + warmup + iterations)?;
            row.print(json!({"window": stream.window}))?;
        }
        Ok(())
    })
}

impl Stream {
    fn new(kind: Kind, size: usize, window: u64, options: &BandwidthOptions) -> Self {
        let (verify, unexpected) = (!options.sweep.no_verify, options.unexpected);
        let stride = size.next_multiple_of(64);
        // Unexpected messages take room too, inside the provider.
        let careful = verify || unexpected;
        let fitting = (WINDOW_BYTES / stride.max(1)).max(1) as u64;
        Self {
            kind,
            size,
            window: if careful { window.min(fitting) } else { window },
            stride: if verify { stride } else { 0 },
            verify,
            unexpected,
            delivery_complete: options.peer.fabric.completion == Completion::Delivery,
            pacing: match kind {
                _ if careful => Pacing::OutOfBand,
                Kind::Write | Kind::Read => Pacing::None,
                _ => Pacing::Fabric,
            },
        }
    }

    fn buffer_bytes(&self) -> usize {
        self.stride * (self.window as usize - 1) + self.size
    }

    /// The messages of the window that begins with `first`, if any are left.
    fn window_at(&self, first: u64, all: &Range<u64>) -> Range<u64> {
        first.min(all.end)..(first + self.window).min(all.end)
    }

    fn windows(&self, all: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
        all.clone().step_by(self.window as usize).map(|first| self.window_at(first, all))
    }

    /// Each message of `window` with its place, which is the same on both sides.
    fn slots(&self, window: &Range<u64>) -> impl Iterator<Item = (u64, Span)> {
        let span = |slot| Span { offset: DATA_OFFSET + slot * self.stride, len: self.size };
        window.clone().zip((0..).map(span))
    }

    fn transfer(&self, session: &mut Session, messages: Range<u64>) -> Result<Row> {
        if session.is_server {
            self.prepare(session, &self.window_at(messages.start, &messages))?;
            if self.pacing == Pacing::Fabric {
                self.prepare(session, &self.window_at(messages.start + self.window, &messages))?;
            }
        }
        session.barrier()?;
        let start = Instant::now();
        let mut verified_bytes = 0;
        for window in self.windows(&messages) {
            verified_bytes += match session.is_server {
                true => self.serve(session, &window, &messages)?,
                false => self.drive(session, &window, &messages)?,
            };
        }
        match (self.pacing, session.is_server) {
            (Pacing::OutOfBand, false) => session.hear("ack")?,
            (Pacing::Fabric, false) => session.finish_receives()?,
            (Pacing::None, false) => session.link.send("moved", &())?,
            (Pacing::None, true) => session.hear("moved")?,
            (_, true) => {}
        }
        // Between windows, a pause would overlap the transfers still in flight.
        if !session.is_server {
            Brake::since(start).hold();
        }
        let elapsed = start.elapsed();
        Ok(Row {
            bytes: self.size,
            iterations: messages.end - messages.start,
            transfers_per_iteration: 1,
            elapsed,
            verified_bytes: verified_bytes + session.exchange("verified", &verified_bytes)?,
        })
    }

    /// The client's part in one window. Returns the bytes that it verified.
    fn drive(&self, session: &mut Session, window: &Range<u64>, all: &Range<u64>) -> Result<u64> {
        if self.kind != Kind::Read {
            self.fill(session, window)?;
        }
        match self.pacing {
            Pacing::OutOfBand if window.start > all.start => session.hear("ack")?,
            Pacing::Fabric => {
                session.wait(|endpoint| endpoint.receives_pending < 2)?;
                session.post_ack_receive()?;
            }
            _ => {}
        }
        if self.unexpected {
            self.send_unexpected(session, window)?;
        } else {
            for (message, span) in self.slots(window) {
                session.post(|endpoint| match self.kind {
                    Kind::Tagged | Kind::Message => endpoint.send(span, data_tag(message)),
                    Kind::Write => endpoint.write(span, span.offset, None),
                    Kind::WriteData => endpoint.write(span, span.offset, Some(message as u32)),
                    Kind::Read => endpoint.read(span, span.offset),
                })?;
            }
        }
        session.finish_transmits()?;
        if self.verify && matches!(self.kind, Kind::Write | Kind::Read) {
            session.link.send("moved", &())?;
        }
        if self.kind == Kind::Read { self.check(session, window) } else { Ok(0) }
    }

    /// Tells the server to post its receives once all is sent, or no more can be. It must not wait
    /// for completions first: a rendezvous has none until its receive is posted.
    fn send_unexpected(&self, session: &mut Session, window: &Range<u64>) -> Result<()> {
        let mut told = false;
        for (message, span) in self.slots(window) {
            let (start, mut idle) = (Instant::now(), Idle::default());
            while !session.endpoint.send(span, data_tag(message))? {
                session.progress(&mut idle)?;
                if !told && message > window.start && start.elapsed() > STALL_TIME {
                    told = true;
                    session.link.send("sent", &())?;
                }
            }
        }
        if told { Ok(()) } else { session.link.send("sent", &()) }
    }

    /// Makes the server ready for `window`.
    fn prepare(&self, session: &mut Session, window: &Range<u64>) -> Result<()> {
        match self.kind {
            Kind::Tagged | Kind::Message if !self.unexpected => self.post_receives(session, window),
            Kind::Read => self.fill(session, window),
            _ => Ok(()),
        }
    }

    /// The server's part in one window. Returns the bytes that it verified.
    fn serve(&self, session: &mut Session, window: &Range<u64>, all: &Range<u64>) -> Result<u64> {
        let next = self.window_at(window.end, all);
        let count = |window: &Range<u64>| (window.end - window.start) as usize;
        match (self.kind, self.pacing) {
            (_, Pacing::None) => return Ok(0),
            (Kind::Tagged | Kind::Message, Pacing::Fabric) => {
                session.wait(|endpoint| endpoint.receives_pending <= count(&next))?;
            }
            (Kind::Tagged | Kind::Message, _) => {
                if self.unexpected {
                    session.hear::<()>("sent")?;
                    session.progress_for(ARRIVAL_TIME)?;
                    self.post_receives(session, window)?;
                }
                session.finish_receives()?;
            }
            (Kind::WriteData, _) => {
                session.wait(|endpoint| endpoint.remote_data.len() >= count(window))?;
                if self.verify {
                    remote_data::check(&mut session.endpoint.remote_data, window.clone(), 1)?;
                }
                session.endpoint.remote_data.drain(..count(window));
            }
            (Kind::Write | Kind::Read, _) => session.hear("moved")?,
        }
        let verified_bytes = match self.kind {
            Kind::Read => 0,
            Kind::Write if !self.delivery_complete => self.await_landing(session, window)?,
            _ => self.check(session, window)?,
        };
        if self.pacing == Pacing::Fabric {
            self.prepare(session, &self.window_at(next.end, all))?;
            session.send_ack()?;
        } else {
            self.prepare(session, &next)?;
            session.link.send("ack", &())?;
        }
        Ok(verified_bytes)
    }

    /// Only delivery-complete promises that a write is at its target, and asking for it unbidden
    /// would change the protocol under test. So wrong bytes get time to become right.
    /// Returns the bytes verified.
    fn await_landing(&self, session: &mut Session, window: &Range<u64>) -> Result<u64> {
        for (message, span) in self.slots(window) {
            let (mut last, mut since) = (None, Instant::now());
            while let Err(mismatch) = pattern::check(session.endpoint.buffer().snapshot(span)?, message) {
                if last.replace(mismatch) != Some(mismatch) {
                    since = Instant::now();
                } else if since.elapsed() > LANDING_TIME {
                    return Err(mismatch.into());
                }
                session.progress_for(Duration::ZERO)?;
            }
        }
        Ok((window.end - window.start) * self.size as u64)
    }

    fn post_receives(&self, session: &mut Session, window: &Range<u64>) -> Result<()> {
        self.slots(window)
            .try_for_each(|(message, span)| session.post(|endpoint| endpoint.receive(span, data_tag(message))))
    }

    fn fill(&self, session: &mut Session, window: &Range<u64>) -> Result<()> {
        if !self.verify {
            return Ok(());
        }
        self.slots(window).try_for_each(|(message, span)| session.fill(span, message))
    }

    fn check(&self, session: &mut Session, window: &Range<u64>) -> Result<u64> {
        if !self.verify {
            return Ok(0);
        }
        self.slots(window).try_fold(0, |bytes, (message, span)| {
            session.check(span, message)?;
            Ok(bytes + span.len as u64)
        })
    }
}
