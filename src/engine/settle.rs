//! Snapshots that can be trusted: fresh despite the kernel's cache, and still.

use std::time::{Duration, Instant};

use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::hosts::Host;
use crate::judge::counters::{self, Delta, Problem, Snapshot};

/// For how long counters may go on moving, as when a program's last packets are still in flight.
const PATIENCE: Duration = Duration::from_secs(1);

/// Somewhere to read counters: a host, or this machine.
pub trait Source {
    fn name(&self) -> &str;
    /// The length of its kernel's tick.
    fn tick(&self) -> Duration;
    fn snapshot(&self, cancel: &Cancel) -> Result<Snapshot>;
}

impl Source for Host {
    fn name(&self) -> &str {
        self.name()
    }

    fn tick(&self) -> Duration {
        self.tick()
    }

    fn snapshot(&self, cancel: &Cancel) -> Result<Snapshot> {
        self.snapshot(cancel)
    }
}

pub struct Settled {
    pub snapshot: Snapshot,
    /// Set if a watched counter would not stand still, which means foreign traffic.
    pub restless: Option<String>,
}

/// Reads until two snapshots, a cache's life apart, agree on the `watched` counters.
///
/// The first may be stale, but each later one is fresh: what is returned holds all that happened
/// before this call.
pub fn snapshot(host: &impl Source, watched: &[&str], cancel: &Cancel) -> Result<Settled> {
    let mut last = host.snapshot(cancel)?;
    let began = Instant::now();
    for round in 1.. {
        cancel.sleep(counters::cache_time(&last, host.tick()))?;
        let next = host.snapshot(cancel)?;
        let delta = Delta::between(&last, &next);
        last = next;
        let moving = watched.iter().find_map(|name| match delta.get(name) {
            Ok(0) | Err(Problem::Absent | Problem::Unreadable { .. } | Problem::Saturated { .. }) => None,
            Ok(change) => Some(format!("{name} keeps moving (by {change} between two reads)")),
            Err(problem) => Some(format!("{name} {problem}")),
        });
        match moving {
            None => break,
            // With a long cache, the first rounds only shed the stale read.
            Some(moving) if round >= 3 && began.elapsed() >= PATIENCE => {
                return Ok(Settled {
                    snapshot: last,
                    restless: Some(format!("foreign traffic on {}: {moving}", host.name())),
                });
            }
            Some(_) => {}
        }
    }
    Ok(Settled { snapshot: last, restless: None })
}
