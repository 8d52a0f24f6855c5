//! What a server and its clients share: a port or a turn on a fixed one, readiness, and failure.

use std::fs::File;
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use fabcheck::cancel::Cancel;
use fabcheck::error::{Error, Result};
use fabcheck::host::Ticket;
use fabcheck::verdict::SKIP_STATUSES;
use rustix::fs::{FlockOperation, flock};

use crate::wiring::Wiring;

/// After one side fails, the time that the other has to say why in its own words.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub struct Meeting {
    pub wiring: Wiring,
    /// Unused if the wiring is fixed.
    pub port: u16,
    pub _reserved: Option<Ticket>,
    /// Held until the server ends.
    pub turn: Mutex<Option<File>>,
    /// Carries true when the server is ready, and false when it has ended.
    pub tell: Sender<bool>,
    pub told: Mutex<Receiver<bool>>,
    /// Whether the test has failed once either side has, so that the other need not run to its timeout.
    pub fails_as_one: bool,
    /// The status of the first side to fail, and when that was.
    pub failure: OnceLock<(u8, Instant)>,
}

impl Meeting {
    pub fn tell(&self, ready: bool) {
        let _ = self.tell.send(ready);
    }

    pub fn ended_with(&self, status: u8) {
        if self.fails_as_one && status != 0 && !SKIP_STATUSES.contains(&status.into()) {
            self.failure.get_or_init(|| (status, Instant::now()));
        }
    }

    pub fn is_over(&self) -> bool {
        self.failure.get().is_some_and(|(_, at)| at.elapsed() >= LAST_WORDS)
    }
}

pub fn take_turn(path: &Path, cancel: &Cancel) -> Result<File> {
    let file = File::create(path).map_err(Error::writing(path))?;
    while flock(&file, FlockOperation::NonBlockingLockExclusive) == Err(rustix::io::Errno::WOULDBLOCK) {
        cancel.sleep(Duration::from_millis(2))?;
    }
    Ok(file)
}
