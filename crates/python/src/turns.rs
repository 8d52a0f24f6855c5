//! How the workers of one run take turns on the fixed ports.
//!
//! A test with a turn may go on to read counters, and one that reads counters to need a turn. So
//! the turn always comes before an exclusive hold on the hosts, and nobody waits for it with a hold.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use fabcheck::base::cancel::Cancel;
use fabcheck::base::error::{Error, Result};
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use crate::locked;

/// It lasts until its last clone is dropped.
pub type Turn = Arc<File>;

pub struct Turns {
    /// The file that the workers lock.
    path: PathBuf,
    own: Mutex<Weak<File>>,
}

impl Turns {
    pub fn new(path: PathBuf) -> Self {
        Self { path, own: Mutex::default() }
    }

    /// A test may need its turn several times over, and must not wait for itself.
    pub fn take(&self, mut while_waiting: impl FnMut(), cancel: &Cancel) -> Result<Turn> {
        let mut own = locked(&self.own);
        if let Some(turn) = own.upgrade() {
            return Ok(turn);
        }
        let turn = Arc::new(File::create(&self.path).map_err(Error::writing(&self.path))?);
        while flock(&turn, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK) {
            while_waiting();
            cancel.sleep(Duration::from_millis(2))?;
        }
        *own = Arc::downgrade(&turn);
        Ok(turn)
    }
}
