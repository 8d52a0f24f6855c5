//! Several long-lived programs that are listened to at once, and that can be kept for the next case.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use super::dialogue::{Dialogue, Heard};
use crate::base::cancel::{Cancel, Interrupted};

/// The most crews that wait for a case, on one host.
const MAX_SPARE: usize = 8;

/// Dropping it ends its programs.
pub struct Crew {
    /// By the caller's own numbers.
    pub members: BTreeMap<usize, Dialogue>,
    /// Each member must be started with this.
    pub bell: Sender<()>,
    rung: Receiver<()>,
}

impl Default for Crew {
    fn default() -> Self {
        let (bell, rung) = mpsc::channel();
        Self { members: BTreeMap::new(), bell, rung }
    }
}

impl Crew {
    /// The next line or ending of any member, or `None` at the deadline.
    pub fn hear(&mut self, deadline: Instant, cancel: &Cancel) -> Result<Option<(usize, Heard)>, Interrupted> {
        loop {
            self.rung.try_iter().for_each(drop);
            for (&number, member) in &mut self.members {
                match member.hear(Some(Instant::now()), cancel)? {
                    Heard::Nothing => {}
                    heard => return Ok(Some((number, heard))),
                }
            }
            if cancel.recv(&self.rung, Some(deadline))?.is_none() {
                return Ok(None);
            }
        }
    }
}

/// Idle crews, each under a key that says how its programs were started.
#[derive(Default)]
pub struct SpareCrews(Mutex<Vec<(String, Crew)>>);

impl SpareCrews {
    /// A crew that was kept under `key` and has been silent since, or else an empty one.
    pub fn take(&self, key: &str, cancel: &Cancel) -> Result<Crew, Interrupted> {
        let mut spare = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut crew = spare.iter().rposition(|(own, _)| own == key).map(|at| spare.remove(at).1).unwrap_or_default();
        Ok(if crew.hear(Instant::now(), cancel)?.is_none() { crew } else { Crew::default() })
    }

    pub fn keep(&self, key: String, crew: Crew) {
        let mut spare = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        spare.push((key, crew));
        if spare.len() > MAX_SPARE {
            spare.remove(0);
        }
    }
}
