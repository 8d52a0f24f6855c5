//! Talks to a long-lived program on a host, a line at a time.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Instant;

use fabcheck_agent::wire::{Reply, Spawn, Stream};

use super::Host;
use super::connection::{Event, Ticket};
use crate::base::cancel::{Cancel, Interrupted};
use crate::base::process::{Ending, Finished, STOP_LIMIT};

/// A longer line is handed over in pieces.
const MAX_LINE_BYTES: usize = 256 << 20;

/// A running program. Dropping it ends the program.
pub struct InteractiveProcess {
    ticket: Ticket,
    events: Receiver<Event>,
    lines: VecDeque<Vec<u8>>,
    /// The start of a line whose end has not come.
    partial: Vec<u8>,
    /// All but stdout, which is handed out as lines.
    so_far: Finished,
    ended: bool,
}

#[derive(Debug)]
pub enum ReadLine {
    /// A line of stdout, without its newline.
    Line(String),
    /// The deadline has passed, and the program still runs.
    TimedOut,
    /// The program has ended or its host was lost, and all of its lines have been read.
    Ended(Ending),
}

impl Host {
    /// Starts a program with its stdin open. A failure to start is read as its ending.
    ///
    /// `wake` gets a message whenever there may be something to read, so that several programs can be waited for at once.
    pub fn spawn_interactive(&self, spawn: Spawn, wake: Sender<()>) -> InteractiveProcess {
        let (sink, events) = mpsc::channel();
        let pass_on = move |event| _ = sink.send(event).map(|()| wake.send(()));
        let ticket = self.spawn(Spawn { interactive: true, ..spawn }, &[], pass_on);
        let (lines, partial, so_far) = Default::default();
        InteractiveProcess { ticket, events, lines, partial, so_far, ended: false }
    }
}

impl InteractiveProcess {
    /// Writes `line` and a newline to the program's stdin. It never blocks.
    pub fn write_line(&self, line: &str) {
        self.ticket.write(&[line.as_bytes(), b"\n"].concat());
    }

    /// Waits for the next line. With a deadline that has passed, it gives what has come already.
    pub fn read_line(&mut self, deadline: Option<Instant>, cancel: &Cancel) -> Result<ReadLine, Interrupted> {
        loop {
            if let Some(line) = self.lines.pop_front() {
                return Ok(ReadLine::Line(String::from_utf8_lossy(&line).into_owned()));
            }
            if self.ended {
                return Ok(ReadLine::Ended(self.so_far.ending.clone()));
            }
            cancel.check()?;
            match self
                .events
                .try_recv()
                .map_or_else(|_| cancel.recv(&self.events, deadline), |event| Ok(Some(event)))?
            {
                Some(event) => self.absorb(event),
                None => return Ok(ReadLine::TimedOut),
            }
        }
    }

    /// What has come of the program but its stdout, as far as that has been read.
    pub fn so_far(&self) -> &Finished {
        &self.so_far
    }

    /// The same, which is then forgotten.
    pub fn take_so_far(&mut self) -> Finished {
        std::mem::take(&mut self.so_far)
    }

    /// Ends a program that does not answer, and waits for its stacks.
    pub fn time_out(&mut self, cancel: &Cancel) {
        self.ticket.time_out();
        let deadline = Some(Instant::now() + STOP_LIMIT);
        while let Ok(ReadLine::Line(_)) = self.read_line(deadline, cancel) {}
    }

    fn absorb(&mut self, event: Event) {
        if let Event::Reply(Reply::Output(Stream::Stdout), bytes) = &event {
            for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                self.partial.extend(piece);
                if self.partial.pop_if(|last| *last == b'\n').is_some() || self.partial.len() > MAX_LINE_BYTES {
                    self.lines.push_back(std::mem::take(&mut self.partial));
                }
            }
        } else if let Some(ending) = self.so_far.absorb(event) {
            (self.so_far.ending, self.ended) = (ending, true);
            self.lines.extend(Some(std::mem::take(&mut self.partial)).filter(|rest| !rest.is_empty()));
        }
    }
}
