//! Reads counters for a test, and writes them into its journal.

use std::sync::atomic::Ordering;

use fabcheck::base::cancel::Cancel;
use fabcheck::base::error::{Error, Result};
use fabcheck::engine::lease::Access;
use fabcheck::engine::measure::{self, TrafficOwner};
use fabcheck::judge::counters::{Delta, Problem, Snapshot};
use fabcheck::spec::counters as known;

use super::Site;
use crate::counters::{self, HostRead};
use crate::journal::{self, Finding};
use crate::locked;

impl Site {
    /// Reads once the `named` counters, or else all known ones, stand still. Within a scope, a doubt about the change
    /// since its first read is an error.
    pub fn counters(&self, name: &str, named: &[&str], cancel: &Cancel) -> Result<HostRead> {
        self.hold(&[name], Access::Exclusive, cancel)?;
        let host = self.host(name, cancel)?;
        let watched = if named.is_empty() { known::names().collect() } else { named.to_vec() };
        let watched: Vec<_> = watched.into_iter().map(str::to_owned).collect();
        let own = if self.used_real_ssh.load(Ordering::Relaxed) {
            TrafficOwner::NewSessions
        } else {
            TrafficOwner::Descendants
        };
        let reading = self.meters.read(&host, &watched, own, cancel)?;
        let mut doubt = reading.moving().map(|doubt| doubt.to_string());
        if locked(&self.scope).depth > 0 {
            let journal = &mut *locked(&self.journal);
            journal.reads.read(host.name(), named);
            let readings = journal.readings.entry(host.name().to_owned());
            let (first, latest) = readings.or_insert_with(|| (reading.clone(), reading.clone()));
            *latest = reading.clone();
            journal.baselines.insert(host.name().to_owned(), first.snapshot.clone());
            let change = latest.since(first);
            let reset = change.delta.names().find_map(|name| match change.delta.get(name) {
                Err(problem @ Problem::Reset { .. }) => Some(format!("host {}: {name} {problem}", host.name())),
                _ => None,
            });
            doubt = change.doubt.map(|doubt| doubt.to_string()).or(doubt).or(reset);
        }
        doubt.map_or(Ok(reading), |doubt| Err(Error::Harness(doubt)))
    }

    /// Applies the rule for stale counters to all that a test has read.
    pub fn judge_reads(&self) {
        let journal = &mut *locked(&self.journal);
        let changes: Vec<_> = journal.readings.values().map(|(first, latest)| latest.since(first)).collect();
        let watched: Vec<_> = journal.reads.named.iter().map(|(_, counter)| counter.clone()).collect();
        counters::stale(&changes, &watched)
            .into_iter()
            .for_each(|stale| journal.add_finding(Finding::CouldNotTell, stale));
    }

    /// The titles and texts to attach to a failure: counters, then logs.
    pub fn failure_sections(&self, cancel: &Cancel) -> Vec<(String, String)> {
        let is_shared = locked(&self.scope).lease.access() == Access::Shared;
        let shared = if is_shared { ", with other tests' traffic" } else { "" };
        let baselines = locked(&self.journal).baselines.clone();
        let section = |(name, before): (&String, &Snapshot)| {
            let host = self.host(name, cancel).ok().filter(|_| !before.devices.is_empty())?;
            let after = measure::fresh(&*host, cancel).ok()?;
            let emulated = if host.facts.emulated { " (emulated device)" } else { "" };
            Some((format!("counters of {name}{emulated}{shared}"), journal::changes(&Delta::between(before, &after))))
        };
        let mut sections: Vec<_> = baselines.iter().filter_map(section).collect();
        sections.extend(locked(&self.journal).logs());
        sections
    }
}
