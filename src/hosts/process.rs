//! A program that ran on a host: how it ended, and what it wrote.

use std::fmt;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use fabcheck_agent::wire::Reply;
use serde::{Deserialize, Serialize};

use super::{Event, Exit, Host, Spawn, Stream};
use crate::base::cancel::Cancel;
use crate::base::error::Result;

/// How much of the start, and of the end, of each stream is kept.
pub const KEEP_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Status(i32),
    Signal(i32),
    /// fabcheck ended it, because the other side failed.
    Stopped,
    TimedOut,
    /// The program is not on the host.
    Missing,
    NotStarted(String),
    /// The host was lost.
    Lost(String),
}

#[derive(Debug, Clone, Default)]
pub struct Capture {
    bytes: Vec<u8>,
    omitted: bool,
}

#[derive(Debug, Clone)]
pub struct Finished {
    pub ending: Ending,
    pub stdout: Capture,
    pub stderr: Capture,
    /// Both streams, in the order in which they arrived.
    pub output: Capture,
    pub trace: Vec<u8>,
    pub time: Duration,
}

impl Capture {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }

    pub fn is_whole(&self) -> bool {
        !self.omitted
    }

    pub fn last_line(&self) -> Option<String> {
        let line = self.bytes.rsplit(|&byte| byte == b'\n').find(|line| !line.trim_ascii().is_empty())?;
        Some(String::from_utf8_lossy(line.trim_ascii()).chars().take(400).collect())
    }
}

impl From<&str> for Capture {
    fn from(text: &str) -> Self {
        Self { bytes: text.into(), omitted: false }
    }
}

impl Default for Finished {
    /// What stands until the program's own ending arrives.
    fn default() -> Self {
        let empty = Capture::default;
        Self {
            ending: Ending::Stopped,
            stdout: empty(),
            stderr: empty(),
            output: empty(),
            trace: Vec::new(),
            time: Duration::ZERO,
        }
    }
}

impl Finished {
    /// Takes in one event of the program. Returns its ending, if that is what the event was.
    pub fn absorb(&mut self, event: Event) -> Option<Ending> {
        let (stream, bytes, omitted) = match event {
            Event::Reply(Reply::Output(stream), bytes) => (stream, bytes, false),
            Event::Reply(Reply::Omitted(stream, count), _) => {
                (stream, format!("\n[fabcheck left out {count} bytes]\n").into_bytes(), true)
            }
            Event::Reply(Reply::Exited(Exit::Status(status)), _) => return Some(Ending::Status(status)),
            Event::Reply(Reply::Exited(Exit::Signal(signal)), _) => return Some(Ending::Signal(signal)),
            Event::Reply(Reply::NotStarted { missing: true, .. }, _) => return Some(Ending::Missing),
            Event::Reply(Reply::NotStarted { cause, .. } | Reply::Failed(cause), _) => {
                return Some(Ending::NotStarted(cause));
            }
            Event::Lost(cause) => return Some(Ending::Lost(cause)),
            Event::Reply(..) => return None,
        };
        let own = match stream {
            Stream::Stdout => &mut self.stdout,
            Stream::Stderr => &mut self.stderr,
            Stream::Trace => {
                self.trace = bytes;
                return None;
            }
        };
        for capture in [own, &mut self.output] {
            capture.bytes.extend(&bytes);
            capture.omitted |= omitted;
        }
        None
    }

    /// What the program said last, which is usually why it failed.
    pub fn last_words(&self) -> Option<String> {
        self.stderr.last_line().or_else(|| self.stdout.last_line())
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(f, "exited with status {status}"),
            Self::Signal(signal) => match signal_hook::low_level::signal_name(*signal) {
                Some(name) => write!(f, "was killed by {name}"),
                None => write!(f, "was killed by signal {signal}"),
            },
            Self::Stopped => f.write_str("was stopped"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Missing => f.write_str("was not found"),
            Self::NotStarted(cause) => write!(f, "could not be started: {cause}"),
            Self::Lost(cause) => f.write_str(cause),
        }
    }
}

impl Host {
    /// Runs one program to its end. Losing the host is an error; any other ending is a result.
    pub fn run(&self, spawn: Spawn, stdin: &[u8], timeout: Option<Duration>, cancel: &Cancel) -> Result<Finished> {
        let began = Instant::now();
        let (sink, events) = mpsc::channel();
        let ticket = self.spawn(spawn, stdin, move |event| drop(sink.send(event)));
        let mut finished = Finished::default();
        let mut follow = |deadline| -> Result<Option<Ending>> {
            while let Some(event) = cancel.recv(&events, deadline)? {
                match finished.absorb(event) {
                    Some(Ending::Lost(cause)) => return Err(self.fault(cause)),
                    Some(ending) => return Ok(Some(ending)),
                    None => {}
                }
            }
            Ok(None)
        };
        let ending = follow(timeout.and_then(|timeout| began.checked_add(timeout)))?;
        if ending.is_none() {
            ticket.stop();
            follow(Some(Instant::now() + Duration::from_secs(10)))?;
        }
        Ok(Finished { ending: ending.unwrap_or(Ending::TimedOut), time: began.elapsed(), ..finished })
    }
}
