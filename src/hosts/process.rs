//! Runs a program on a host, and gathers what the agent tells of it.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use fabcheck_agent::wire::Reply;

use super::{Event, Exit, Host, Spawn, Stream};
use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::base::process::{Ending, Finished, STOP_LIMIT};

/// How much of the start, and of the end, of each stream is kept.
pub const KEEP_BYTES: usize = 1 << 20;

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
            Event::Reply(Reply::Loaded(paths), _) => {
                self.libfabrics = paths;
                return None;
            }
            Event::Reply(Reply::Stacks(stacks), _) => {
                self.stacks = stacks;
                return None;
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
            capture.append(&bytes, omitted);
        }
        None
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
            ticket.time_out();
            follow(Some(Instant::now() + STOP_LIMIT))?;
        }
        Ok(Finished { ending: ending.unwrap_or(Ending::TimedOut), time: began.elapsed(), ..finished })
    }
}
