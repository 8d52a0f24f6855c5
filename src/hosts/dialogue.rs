//! Talks to a long-lived program on a host, a line at a time.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use fabcheck_agent::wire::{Reply, Spawn, Stream};

use super::Host;
use super::connection::{Event, Ticket};
use crate::base::cancel::{Cancel, Interrupted};
use crate::base::process::{Capture, Ending, Finished};

/// A longer line is handed over in pieces.
const MAX_LINE_BYTES: usize = 256 << 20;
/// Longer than the agent takes to kill a program.
const STOP_LIMIT: Duration = Duration::from_secs(10);

/// A running program. Dropping it ends the program.
pub struct Dialogue {
    ticket: Ticket,
    events: Receiver<Event>,
    began: Instant,
    lines: VecDeque<Vec<u8>>,
    /// The start of a line whose end has not come.
    partial: Vec<u8>,
    /// All but stdout, which is handed out as lines.
    so_far: Finished,
    ended: bool,
}

#[derive(Debug)]
pub enum Heard {
    /// A line of stdout, without its newline.
    Line(String),
    /// The deadline has passed, and the program still runs.
    Nothing,
    /// The program has ended or its host was lost, and all of its lines have been read.
    Ended(Ending),
}

impl Host {
    /// Starts a program with its stdin open. A failure to start is heard as its ending.
    pub fn dialogue(&self, spawn: Spawn) -> Dialogue {
        self.dialogue_with_bell(spawn, mpsc::channel().0)
    }

    /// The same, and `bell` is rung whenever there may be something to hear.
    pub fn dialogue_with_bell(&self, spawn: Spawn, bell: Sender<()>) -> Dialogue {
        let (sink, events) = mpsc::channel();
        let pass_on = move |event| _ = sink.send(event).map(|()| bell.send(()));
        let ticket = self.spawn(Spawn { interactive: true, ..spawn }, &[], pass_on);
        let (lines, partial, so_far) = Default::default();
        Dialogue { ticket, events, began: Instant::now(), lines, partial, so_far, ended: false }
    }
}

impl Dialogue {
    /// Writes `line` and a newline to the program's stdin. It never blocks.
    pub fn say(&self, line: &str) {
        self.ticket.write(&[line.as_bytes(), b"\n"].concat());
    }

    /// Waits for the next line. With a deadline that has passed, it gives what has come already.
    pub fn hear(&mut self, deadline: Option<Instant>, cancel: &Cancel) -> Result<Heard, Interrupted> {
        loop {
            if let Some(line) = self.lines.pop_front() {
                return Ok(Heard::Line(String::from_utf8_lossy(&line).into_owned()));
            }
            if self.ended {
                return Ok(Heard::Ended(self.so_far.ending.clone()));
            }
            cancel.check()?;
            match self
                .events
                .try_recv()
                .map_or_else(|_| cancel.recv(&self.events, deadline), |event| Ok(Some(event)))?
            {
                Some(event) => self.absorb(event),
                None => return Ok(Heard::Nothing),
            }
        }
    }

    /// What the program has written to stderr, as far as it has been heard.
    pub fn stderr(&self) -> &Capture {
        &self.so_far.stderr
    }

    /// The same, which is then forgotten.
    pub fn take_stderr(&mut self) -> Capture {
        std::mem::take(&mut self.so_far).stderr
    }

    /// Closes stdin, gives the program `patience` to end, and then stops it. Unread lines become its stdout.
    pub fn finish(mut self, patience: Duration, cancel: &Cancel) -> Result<Finished, Interrupted> {
        self.ticket.close_stdin();
        if !self.ends_within(patience, cancel)? {
            self.ticket.stop();
            self.ends_within(STOP_LIMIT, cancel)?;
            self.so_far.ending = Ending::Stopped;
        }
        self.lines.iter().for_each(|line| self.so_far.stdout.append(&[line, &b"\n"[..]].concat(), false));
        Ok(Finished { time: self.began.elapsed(), ..self.so_far })
    }

    fn ends_within(&mut self, time: Duration, cancel: &Cancel) -> Result<bool, Interrupted> {
        let deadline = Instant::now().checked_add(time);
        while !self.ended
            && let Some(event) = cancel.recv(&self.events, deadline)?
        {
            self.absorb(event);
        }
        Ok(self.ended)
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
