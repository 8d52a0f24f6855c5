//! The processes of a scenario's ranks, which are read from at once and can be kept for the next case.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use super::interactive::{InteractiveProcess, ReadLine};
use crate::base::cancel::{Cancel, Interrupted};

/// The most sets of ranks that wait for a case, on one host. Each rank keeps its heap.
const MAX_IDLE: usize = 4;

/// Dropping it ends its programs.
pub struct RankProcesses {
    /// By rank.
    pub members: BTreeMap<usize, InteractiveProcess>,
    /// Each member must be started with this.
    pub wake: Sender<()>,
    woken: Receiver<()>,
}

impl Default for RankProcesses {
    fn default() -> Self {
        let (wake, woken) = mpsc::channel();
        Self { members: BTreeMap::new(), wake, woken }
    }
}

impl RankProcesses {
    /// The next line or ending of any member, or `None` at the deadline.
    pub fn read_line(&mut self, deadline: Instant, cancel: &Cancel) -> Result<Option<(usize, ReadLine)>, Interrupted> {
        loop {
            self.woken.try_iter().for_each(drop);
            for (&number, member) in &mut self.members {
                match member.read_line(Some(Instant::now()), cancel)? {
                    ReadLine::TimedOut => {}
                    read => return Ok(Some((number, read))),
                }
            }
            if cancel.recv(&self.woken, Some(deadline))?.is_none() {
                return Ok(None);
            }
        }
    }
}

/// Idle sets of ranks, each under a key that says how its programs were started.
#[derive(Default)]
pub struct IdleRanks(Mutex<Vec<(String, RankProcesses)>>);

impl IdleRanks {
    /// A set that was kept under `key` and has been silent since, or else an empty one.
    pub fn take(&self, key: &str, cancel: &Cancel) -> Result<RankProcesses, Interrupted> {
        let mut idle = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut ranks = idle.iter().rposition(|(own, _)| own == key).map(|at| idle.remove(at).1).unwrap_or_default();
        Ok(if ranks.read_line(Instant::now(), cancel)?.is_none() { ranks } else { RankProcesses::default() })
    }

    pub fn keep(&self, key: String, ranks: RankProcesses) {
        let mut idle = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        idle.push((key, ranks));
        if idle.len() > MAX_IDLE {
            idle.remove(0);
        }
    }
}
