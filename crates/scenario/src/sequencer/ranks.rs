//! The processes that make the calls.

use std::time::Duration;

use crate::language::Step;
use crate::wire::{Call, Reply};

/// Up to [`RANKS`](crate::language::RANKS) processes. An error is no fault of libfabric's: a lost host, say.
pub trait Ranks {
    /// Starts the rank's process, unless it is running.
    fn start(&mut self, rank: usize) -> Result<(), String>;

    /// Ends the rank's process, if it is running. Nothing more is heard of it.
    fn stop(&mut self, rank: usize);

    /// Tells for which step the next calls are made.
    fn will_take(&mut self, _: &Step) {}

    /// Does not wait for the rank.
    fn send(&mut self, rank: usize, line: &[Call]) -> Result<(), String>;

    /// The next answer of any rank, or `None` if there is none within `timeout`.
    fn receive(&mut self, timeout: Duration) -> Result<Option<(usize, Answer)>, String>;
}

pub enum Answer {
    Replies(Vec<Reply>),
    /// The process has ended. The text goes on from "rank a", as in "died of SIGSEGV".
    Ended(String),
}
