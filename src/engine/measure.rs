//! Reads counters so that their change can be trusted. Start at [`Measurement`], which has a [`Meter`] for each host.
//!
//! A read is fresh despite the kernel's cache, and is taken once the watched counters stand still. It is in doubt if
//! they never do, or if someone else has had a queue pair on the host. [`Delta`] reports counters that were reset, and
//! [`doubt::stale`] those that are stuck.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::machine::{EndWatch, Machine};
use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::hosts::{self, Owner};
use crate::judge::counters::doubt::{self, Doubt, Observed};
use crate::judge::counters::{self, Delta, Problem, Snapshot};
use crate::spec::counters as known;

/// For how long counters may go on moving, as when a program's last packets are still in flight.
const PATIENCE: Duration = Duration::from_secs(1);

/// Whose traffic a measurement is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TrafficOwner {
    /// Programs that were started through the same connection, or below this process.
    Descendants,
    /// Those, and any that the same user has logged in for since, as mpirun or ssh does for a command.
    NewSessions,
    /// Anyone's: it only asks whether the device was used.
    Anyone,
}

/// A host, the counters that a verdict needs of it, and whose traffic they should hold.
pub type Subject = (Arc<dyn Machine>, Vec<String>, TrafficOwner);

/// The counters of several hosts, before and after some programs run. Results are in the order of the subjects.
pub struct Measurement(Vec<(Meter, Vec<String>)>);

impl Measurement {
    /// On a host of which no counter is needed, anyone's traffic will do.
    pub fn start(subjects: &[Subject], cancel: &Cancel) -> Result<Self> {
        let meters = hosts::fan_out(subjects, |(machine, watched, own)| {
            let own = if watched.is_empty() { TrafficOwner::Anyone } else { *own };
            Ok((Meter::start(machine.clone(), watched, own, cancel)?, watched.clone()))
        });
        meters.into_iter().collect::<Result<_>>().map(Self)
    }

    pub fn meters(&self) -> impl Iterator<Item = &Meter> {
        self.0.iter().map(|(meter, _)| meter)
    }

    /// Reads every host again.
    pub fn read(&self, cancel: &Cancel) -> Vec<Result<Snapshot>> {
        hosts::fan_out(&self.0, |(meter, watched)| meter.read(watched, cancel))
    }

    /// Whether someone else's traffic may be in the counters.
    pub fn doubt(&self) -> Option<Doubt> {
        self.meters().find_map(Meter::doubt)
    }

    pub fn stale(&self) -> Option<Doubt> {
        doubt::stale(&Vec::from_iter(self.0.iter().map(|(meter, watched)| meter.observed(watched))))
    }
}

/// One host's counters, from a first read on.
pub struct Meter {
    machine: Arc<dyn Machine>,
    own: TrafficOwner,
    first: Snapshot,
    state: Mutex<State>,
}

struct State {
    watch: Option<EndWatch>,
    latest: Snapshot,
    /// Processes counted as ours at the last read. The next watch no longer sees their login as new.
    own_pids: Vec<u32>,
    used_device: bool,
    doubt: Option<Doubt>,
}

impl Meter {
    /// Takes the first read. The host should be leased exclusively, unless `own` is `Anyone`.
    pub fn start(machine: Arc<dyn Machine>, watched: &[String], own: TrafficOwner, cancel: &Cancel) -> Result<Self> {
        let watch = (own != TrafficOwner::Anyone).then(|| machine.watch(cancel)).transpose()?;
        let (first, doubt) = settled(&*machine, watched, cancel)?;
        let state = Mutex::new(State { watch, latest: first.clone(), own_pids: Vec::new(), used_device: false, doubt });
        Ok(Self { machine, own, first, state })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes another read, which holds all that happened before this call.
    pub fn read(&self, watched: &[String], cancel: &Cancel) -> Result<Snapshot> {
        let mut state = self.state();
        let (latest, moving) = settled(&*self.machine, watched, cancel)?;
        // The next watch starts before this one ends, so that no owner falls between them.
        let next = state.watch.is_some().then(|| self.machine.watch(cancel)).transpose()?;
        let owners = std::mem::replace(&mut state.watch, next).map(|end| end(cancel)).transpose()?;
        let is_own = |owner: &Owner| {
            let is_new = owner.new_session || state.own_pids.contains(&owner.pid);
            owner.ours || self.own == TrafficOwner::NewSessions && owner.same_user && is_new
        };
        let counted = owners.into_iter().flatten().filter(|owner| latest.devices.contains_key(&owner.device));
        let (own, foreign): (Vec<_>, Vec<_>) = counted.partition(is_own);
        tracing::debug!(host = self.machine.name(), ?own, ?foreign, "owners of queue pairs");
        let host = self.machine.name().to_owned();
        let foreign = foreign.into_iter().next();
        let foreign = foreign.map(|Owner { pid, command, device, .. }| Doubt::Foreign { host, pid, command, device });
        state.own_pids = own.iter().map(|owner| owner.pid).collect();
        state.used_device |= !own.is_empty();
        state.doubt = state.doubt.take().or(foreign).or(moving);
        state.latest = latest.clone();
        Ok(latest)
    }

    pub fn identity(&self) -> &str {
        self.machine.identity()
    }

    pub fn latest(&self) -> Snapshot {
        self.state().latest.clone()
    }

    /// From the first read to the latest.
    pub fn delta(&self) -> Delta {
        Delta::between(&self.first, &self.state().latest)
    }

    /// The same for one device, if one is named.
    pub fn delta_of(&self, device: Option<&str>) -> Delta {
        let Some(device) = device else { return self.delta() };
        let only = |all: &Snapshot| Snapshot {
            devices: all.devices.get(device).map(|own| (device.to_owned(), own.clone())).into_iter().collect(),
        };
        Delta::between(&only(&self.first), &only(&self.state().latest))
    }

    /// What the guard against stale counters needs.
    fn observed<'a>(&'a self, watched: &'a [String]) -> Observed<'a> {
        let used_device = self.state().used_device;
        Observed { host: self.machine.name(), delta: self.delta(), used_device, watched }
    }

    /// Whether the device was used, and the first doubt, since the last call. For a caller that subtracts any two reads.
    pub fn take_findings(&self) -> (bool, Option<Doubt>) {
        let mut state = self.state();
        (std::mem::take(&mut state.used_device), state.doubt.take())
    }

    /// The first reason, from any read so far, not to trust the change.
    pub fn doubt(&self) -> Option<Doubt> {
        self.state().doubt.clone()
    }
}

/// The counters with all that happened before this call, whether or not they stand still.
pub fn fresh(machine: &dyn Machine, cancel: &Cancel) -> Result<Snapshot> {
    Ok(settled(machine, &[], cancel)?.0)
}

/// Reads until two snapshots, a cache's life apart, agree on the `watched` counters. The first may be from the cache,
/// but no later one. Administrative counters are not waited for: reading the others moves them.
pub fn settled(machine: &dyn Machine, watched: &[String], cancel: &Cancel) -> Result<(Snapshot, Option<Doubt>)> {
    let mut last = machine.snapshot(cancel)?;
    let (began, mut round) = (Instant::now(), 0);
    loop {
        round += 1;
        cancel.sleep(counters::cache_time(&last, machine.tick()))?;
        let next = machine.snapshot(cancel)?;
        let delta = Delta::between(&last, &next);
        last = next;
        let moving =
            watched.iter().filter(|name| !known::is_administrative(name)).find_map(|name| match delta.get(name) {
                Ok(0) | Err(Problem::Absent | Problem::Unreadable { .. } | Problem::Saturated { .. }) => None,
                Ok(change) => Some(format!("{name} keeps moving (by {change} between two reads)")),
                Err(problem) => Some(format!("{name} {problem}")),
            });
        tracing::debug!(host = machine.name(), round, moving, "read the counters");
        // With a long cache, the first rounds only shed the cached read.
        if moving.is_none() || round >= 3 && began.elapsed() >= PATIENCE {
            return Ok((last, moving.map(|how| Doubt::Moving { host: machine.name().to_owned(), how })));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering};

    use super::*;
    use crate::engine::machine::OnWait;
    use crate::judge::counters::{Device, Reading};

    /// Each read moves one of its counters, as reading an EFA device moves `submitted_cmds`.
    struct Moving(&'static str, AtomicU64);

    impl Machine for Moving {
        fn name(&self) -> &str {
            "a"
        }

        fn identity(&self) -> &str {
            "a"
        }

        fn tick(&self) -> Duration {
            Duration::from_millis(1)
        }

        fn snapshot(&self, _: &Cancel) -> Result<Snapshot> {
            let files = [(format!("hw_counters/{}", self.0), Reading::Value(self.1.fetch_add(1, Ordering::Relaxed)))];
            Ok(Snapshot { devices: [("efa_0".into(), Device { files: files.into(), ..Device::default() })].into() })
        }

        fn lock(&self, _: bool, _: &Cancel, _: OnWait<'_>) -> Result<Box<dyn Send>> {
            unreachable!()
        }

        fn watch(&self, _: &Cancel) -> Result<EndWatch> {
            unreachable!()
        }
    }

    #[test]
    fn traffic_must_stand_still_and_admin_counters_need_not() {
        let doubt = |name| settled(&Moving(name, 0.into()), &[name.to_owned()], &Cancel::default()).unwrap().1;
        assert_eq!(doubt("submitted_cmds"), None);
        assert!(matches!(doubt("tx_pkts"), Some(Doubt::Moving { .. })));
    }
}
