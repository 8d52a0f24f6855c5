//! Moving the messages of one size, a window at a time. Start at `Stream::transfer`.
//!
//! The server acknowledges each window when it is ready for another, which bounds memory on both
//! sides and keeps messages from arriving unexpected unless that is asked for.

use crate::connection::{Connection, DATA_OFFSET, data_tag};
use crate::failure::Result;
use crate::options::BandwidthOptions;
use crate::query::Completion;
use crate::report::Row;
use crate::slowdown::Slowdown;
use crate::{pattern, remote_data};
use fabcheck_ofi::Span;
use std::ops::Range;
use std::time::{Duration, Instant};

/// The window shrinks so that its messages fit in this, down to one message.
const WINDOW_BYTES: usize = 64 << 20;
/// How long posted messages are given to arrive before their receives are posted.
const ARRIVAL_TIME: Duration = Duration::from_millis(10);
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
    pub fn name(self) -> &'static str {
        match self {
            Self::Tagged => "tagged-bw",
            Self::Message => "msg-bw",
            Self::Write => "write-bw",
            Self::WriteData => "writedata-bw",
            Self::Read => "read-bw",
        }
    }

    pub fn sends(self) -> bool {
        matches!(self, Self::Tagged | Self::Message)
    }
}

/// How the server paces the client.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pacing {
    /// Each window is acknowledged out of band, so that the device's counters count only the data.
    OutOfBand,
    /// At full speed: the server is ready for two windows, so the client need not pause.
    Fabric,
    /// The server has no part in the transfers.
    None,
}

/// How the messages of one size are moved.
pub struct Stream {
    kind: Kind,
    size: usize,
    pub window: u64,
    /// The distance between messages in the buffer. It is 0 when they are not verified.
    stride: usize,
    verify: bool,
    unexpected: bool,
    delivery_complete: bool,
    pacing: Pacing,
}

impl Stream {
    pub fn new(kind: Kind, size: usize, window: u64, options: &BandwidthOptions) -> Self {
        let stream = Self::of(kind, size, window, !options.sweep.no_verify, options.unexpected);
        Self { delivery_complete: options.peer.fabric.completion == Completion::Delivery, ..stream }
    }

    /// With receives posted in time, and the provider's usual completion.
    pub fn plain(kind: Kind, size: usize, window: u64, verify: bool) -> Self {
        Self::of(kind, size, window, verify, false)
    }

    fn of(kind: Kind, size: usize, window: u64, verify: bool, unexpected: bool) -> Self {
        let stride = size.next_multiple_of(64);
        // Unexpected messages take room too, inside the provider.
        let bounded = verify || unexpected;
        let fitting = (WINDOW_BYTES / stride.max(1)).max(1) as u64;
        Self {
            kind,
            size,
            window: if bounded { window.min(fitting) } else { window },
            stride: if verify { stride } else { 0 },
            verify,
            unexpected,
            delivery_complete: false,
            pacing: match kind {
                _ if bounded => Pacing::OutOfBand,
                Kind::Write | Kind::Read => Pacing::None,
                _ => Pacing::Fabric,
            },
        }
    }

    pub fn buffer_bytes(&self) -> usize {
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

    pub fn transfer(&self, connection: &mut Connection, messages: Range<u64>) -> Result<Row> {
        if connection.is_server {
            self.prepare(connection, &self.window_at(messages.start, &messages))?;
            if self.pacing == Pacing::Fabric {
                self.prepare(connection, &self.window_at(messages.start + self.window, &messages))?;
            }
        }
        connection.barrier()?;
        let start = Instant::now();
        let mut verified_bytes = 0;
        for window in self.windows(&messages) {
            verified_bytes += match connection.is_server {
                true => self.serve(connection, &window, &messages)?,
                false => self.drive(connection, &window, &messages)?,
            };
        }
        match (self.pacing, connection.is_server) {
            (Pacing::OutOfBand, false) => connection.receive_oob("ack")?,
            (Pacing::Fabric, false) => connection.finish_receives()?,
            (Pacing::None, false) => connection.oob.send("moved", &())?,
            (Pacing::None, true) => connection.receive_oob("moved")?,
            (_, true) => {}
        }
        // Between windows, a pause would overlap the transfers still in flight.
        if !connection.is_server {
            Slowdown::since(start).hold();
        }
        let elapsed = start.elapsed();
        Ok(Row {
            bytes: self.size,
            iterations: messages.end - messages.start,
            transfers_per_iteration: 1,
            elapsed,
            verified_bytes: verified_bytes + connection.exchange("verified", &verified_bytes)?,
        })
    }

    /// The client's part in one window. Returns the bytes that it verified.
    fn drive(&self, connection: &mut Connection, window: &Range<u64>, all: &Range<u64>) -> Result<u64> {
        if self.kind != Kind::Read {
            self.fill(connection, window)?;
        }
        match self.pacing {
            Pacing::OutOfBand if window.start > all.start => connection.receive_oob("ack")?,
            Pacing::Fabric => {
                connection.wait(|endpoint| endpoint.receives_pending < 2)?;
                connection.post_ack_receive()?;
            }
            _ => {}
        }
        for (message, span) in self.slots(window) {
            connection.post(|endpoint| match self.kind {
                Kind::Tagged | Kind::Message => endpoint.send(span, data_tag(message)),
                Kind::Write => endpoint.write(span, span.offset, None),
                Kind::WriteData => endpoint.write(span, span.offset, Some(message as u32)),
                Kind::Read => endpoint.read(span, span.offset),
            })?;
        }
        // Before waiting for completions: a rendezvous has none until its receive is posted.
        if self.unexpected {
            connection.oob.send("sent", &())?;
        }
        connection.finish_transmits()?;
        if self.verify && matches!(self.kind, Kind::Write | Kind::Read) {
            connection.oob.send("moved", &())?;
        }
        if self.kind == Kind::Read { self.check(connection, window) } else { Ok(0) }
    }

    /// Makes the server ready for `window`.
    fn prepare(&self, connection: &mut Connection, window: &Range<u64>) -> Result<()> {
        match self.kind {
            Kind::Tagged | Kind::Message if !self.unexpected => self.post_receives(connection, window),
            Kind::Read => self.fill(connection, window),
            _ => Ok(()),
        }
    }

    /// The server's part in one window. Returns the bytes that it verified.
    fn serve(&self, connection: &mut Connection, window: &Range<u64>, all: &Range<u64>) -> Result<u64> {
        let next = self.window_at(window.end, all);
        let count = |window: &Range<u64>| (window.end - window.start) as usize;
        match (self.kind, self.pacing) {
            (_, Pacing::None) => return Ok(0),
            (Kind::Tagged | Kind::Message, Pacing::Fabric) => {
                connection.wait(|endpoint| endpoint.receives_pending <= count(&next))?;
            }
            (Kind::Tagged | Kind::Message, _) => {
                if self.unexpected {
                    connection.receive_oob::<()>("sent")?;
                    connection.progress_for(ARRIVAL_TIME)?;
                    self.post_receives(connection, window)?;
                }
                connection.finish_receives()?;
            }
            (Kind::WriteData, _) => {
                connection.wait(|endpoint| endpoint.remote_data.len() >= count(window))?;
                if self.verify {
                    remote_data::check(&mut connection.endpoint.remote_data, window.clone(), 1)?;
                }
                connection.endpoint.remote_data.drain(..count(window));
            }
            (Kind::Write | Kind::Read, _) => connection.receive_oob("moved")?,
        }
        let verified_bytes = match self.kind {
            Kind::Read => 0,
            Kind::Write if !self.delivery_complete => self.await_landing(connection, window)?,
            _ => self.check(connection, window)?,
        };
        if self.pacing == Pacing::Fabric {
            self.prepare(connection, &self.window_at(next.end, all))?;
            connection.send_ack()?;
        } else {
            self.prepare(connection, &next)?;
            connection.oob.send("ack", &())?;
        }
        Ok(verified_bytes)
    }

    /// Only delivery-complete promises that a write is at its target, and asking for it by default
    /// would change the protocol under test. So wrong bytes get time to become right.
    /// Returns the bytes verified.
    fn await_landing(&self, connection: &mut Connection, window: &Range<u64>) -> Result<u64> {
        for (message, span) in self.slots(window) {
            let (mut last, mut since) = (None, Instant::now());
            while let Err(mismatch) = pattern::check(connection.endpoint.buffer().snapshot(span)?, message) {
                if last.replace(mismatch) != Some(mismatch) {
                    since = Instant::now();
                } else if since.elapsed() > LANDING_TIME {
                    return Err(mismatch.into());
                }
                connection.progress_for(Duration::ZERO)?;
            }
        }
        Ok((window.end - window.start) * self.size as u64)
    }

    fn post_receives(&self, connection: &mut Connection, window: &Range<u64>) -> Result<()> {
        self.slots(window)
            .try_for_each(|(message, span)| connection.post(|endpoint| endpoint.receive(span, data_tag(message))))
    }

    fn fill(&self, connection: &mut Connection, window: &Range<u64>) -> Result<()> {
        if !self.verify {
            return Ok(());
        }
        self.slots(window).try_for_each(|(message, span)| connection.fill(span, message))
    }

    fn check(&self, connection: &mut Connection, window: &Range<u64>) -> Result<u64> {
        if !self.verify {
            return Ok(0);
        }
        self.slots(window).try_fold(0, |bytes, (message, span)| {
            connection.check(span, message)?;
            Ok(bytes + span.len as u64)
        })
    }
}
