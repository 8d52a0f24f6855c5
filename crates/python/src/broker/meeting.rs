//! What a server and its clients share: a port or a turn on a fixed one, readiness, and failure.

use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use fabcheck::fabtests::output::UNSUPPORTED;
use fabcheck::hosts::Ticket;

use crate::turns::Turn;
use crate::wiring::{Ports, Wiring};

/// After one side fails, the time that the other has to say why in its own words.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// What came of the wait for a server.
#[derive(Clone, Copy)]
pub enum Start {
    Ready,
    /// It gave no sign in the time that it had.
    Assumed,
    Ended,
}

/// How the test will judge the sides' statuses.
#[derive(Clone, Copy)]
pub struct Judging {
    /// Whether it has failed once either side has, so that the other need not run to its timeout.
    pub fails_as_one: bool,
    /// Whether "not supported" is a failure.
    pub strict: bool,
}

pub struct Meeting {
    pub wiring: Wiring,
    /// Each client adds its own.
    pub ports: Ports,
    pub _reserved: Vec<Ticket>,
    /// Held until the server ends.
    pub turn: Mutex<Option<Turn>>,
    pub tell: Sender<Start>,
    pub told: Mutex<Receiver<Start>>,
    pub judging: Judging,
    /// The status of the first side to fail, and when that was.
    pub failure: OnceLock<(u8, Instant)>,
}

impl Meeting {
    pub fn tell(&self, start: Start) {
        let _ = self.tell.send(start);
    }

    pub fn ended_with(&self, status: u8) {
        let Judging { fails_as_one, strict } = self.judging;
        if fails_as_one && status != 0 && (strict || !UNSUPPORTED.contains(&status.into())) {
            self.failure.get_or_init(|| (status, Instant::now()));
        }
    }

    pub fn is_over(&self) -> bool {
        self.failure.get().is_some_and(|(_, at)| at.elapsed() >= LAST_WORDS)
    }
}
