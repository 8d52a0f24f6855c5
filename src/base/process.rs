//! A program that ran: how it ended, and what it wrote.

use std::fmt;
use std::time::Duration;

use fabcheck_agent::wire::Stack;
use serde::{Deserialize, Serialize};

/// A program that has not ended this long after it was stopped is stuck in the kernel, and is not waited for.
pub const STOP_LIMIT: Duration = Duration::from_secs(10);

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
    /// The path of each libfabric that it or a descendant loaded, if that was asked for.
    pub libfabrics: Vec<String>,
    /// Of the threads that crashed, and of all at a timeout, if they were asked for.
    pub stacks: Vec<Stack>,
    pub time: Duration,
}

impl Capture {
    /// `omitted` says that `bytes` only stand for a part that was left out.
    pub fn append(&mut self, bytes: &[u8], omitted: bool) {
        self.bytes.extend(bytes);
        self.omitted |= omitted;
    }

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
            libfabrics: Vec::new(),
            stacks: Vec::new(),
            time: Duration::ZERO,
        }
    }
}

impl Finished {
    /// The signal with which it or a descendant first crashed, and where, unless it went on to end well.
    pub fn crash(&self) -> Option<(i32, &Stack)> {
        let first = self.stacks.iter().find_map(|stack| Some((stack.crash?, stack)));
        first.filter(|_| self.ending != Ending::Status(0))
    }

    /// Its stacks as text, each with at most that many frames.
    pub fn describe_stacks(&self, frames: usize) -> String {
        let describe = |stack: &Stack| {
            let when = stack.crash.map_or("the timeout".into(), signal_name);
            let frames: String = stack.frames.iter().take(frames).map(|frame| format!("  {frame}\n")).collect();
            format!("Stack of {} (pid {}) at {when}:\n{frames}", stack.thread, stack.pid)
        };
        self.stacks.iter().map(describe).collect()
    }

    /// What goes into its log: its output, and then its stacks.
    pub fn log(&self) -> Vec<u8> {
        [self.output.bytes(), self.describe_stacks(usize::MAX).as_bytes()].concat()
    }
}

pub fn signal_name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or_else(|| format!("signal {signal}"), str::to_owned)
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(f, "exited with status {status}"),
            Self::Signal(signal) => write!(f, "was killed by {}", signal_name(*signal)),
            Self::Stopped => f.write_str("was stopped"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Missing => f.write_str("was not found"),
            Self::NotStarted(cause) => write!(f, "could not be started: {cause}"),
            Self::Lost(cause) => f.write_str(cause),
        }
    }
}
