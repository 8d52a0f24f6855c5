//! Lets Python subtract any two reads of a host's counters, and keeps the engine's doubts with the difference.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use fabcheck::base::cancel::Cancel;
use fabcheck::base::error::Result;
use fabcheck::engine::measure::{Meter, TrafficOwner};
use fabcheck::hosts::Host;
use fabcheck::judge::counters::doubt::{self, Doubt, Observed};
use fabcheck::judge::counters::{Delta, Snapshot};

use crate::locked;

/// Each host's series, by its name. A series, and its watch on the host, ends with its last [`HostRead`].
#[derive(Default)]
pub struct Meters(Mutex<HashMap<String, Weak<Mutex<Series>>>>);

/// One meter, and what it saw up to each of its reads since the one before.
struct Series {
    host: Weak<Host>,
    meter: Meter,
    /// Whether the site's programs used the device, and any doubt.
    intervals: Vec<(bool, Option<Doubt>)>,
}

#[derive(Clone)]
pub struct HostRead {
    pub host: String,
    pub snapshot: Snapshot,
    identity: String,
    series: Arc<Mutex<Series>>,
    index: usize,
}

/// From one reading of a host to a later one.
#[derive(Clone)]
pub struct Change {
    pub host: String,
    pub delta: Delta,
    pub doubt: Option<Doubt>,
    identity: String,
    used_device: bool,
}

impl Meters {
    pub fn read(&self, host: &Arc<Host>, watched: &[String], own: TrafficOwner, cancel: &Cancel) -> Result<HostRead> {
        let known = locked(&self.0).get(host.name()).and_then(Weak::upgrade);
        let series = known.filter(|series| locked(series).host.ptr_eq(&Arc::downgrade(host)));
        let is_first = series.is_none();
        let start = || -> Result<_> {
            let meter = Meter::start(host.clone(), watched, own, cancel)?;
            Ok(Arc::new(Mutex::new(Series { host: Arc::downgrade(host), meter, intervals: Vec::new() })))
        };
        let series = series.map_or_else(start, Ok)?;
        locked(&self.0).insert(host.name().to_owned(), Arc::downgrade(&series));
        let Series { meter, intervals, .. } = &mut *locked(&series);
        if !is_first {
            meter.read(watched, cancel)?;
        }
        intervals.push(meter.take_findings());
        Ok(HostRead {
            host: host.name().to_owned(),
            snapshot: meter.latest(),
            identity: host.facts.identity.clone(),
            series: series.clone(),
            index: intervals.len() - 1,
        })
    }
}

impl HostRead {
    /// Set if the counters would not stand still for this read.
    pub fn moving(&self) -> Option<Doubt> {
        locked(&self.series).intervals[self.index].1.clone().filter(|doubt| matches!(doubt, Doubt::Moving { .. }))
    }

    pub fn since(&self, before: &Self) -> Change {
        let series = locked(&self.series);
        let is_same = Arc::ptr_eq(&self.series, &before.series);
        let intervals = series.intervals.get(before.index + 1..=self.index).filter(|_| is_same).unwrap_or_default();
        let unwatched = || Doubt::Unread(format!("the reads of {} are not of one connection to one host", self.host));
        Change {
            host: self.host.clone(),
            delta: Delta::between(&before.snapshot, &self.snapshot),
            doubt: intervals.iter().find_map(|(_, doubt)| doubt.clone()).or((!is_same).then(unwatched)),
            identity: self.identity.clone(),
            used_device: intervals.iter().any(|(used, _)| *used),
        }
    }
}

/// The engine's rule for stale counters, for changes over the same programs of which `watched` are looked at.
pub fn stale<'a>(changes: impl IntoIterator<Item = &'a Change>, watched: &[String]) -> Option<Doubt> {
    let mut changes = Vec::from_iter(changes);
    changes.sort_by_key(|change| &change.identity);
    changes.dedup_by_key(|change| &change.identity);
    let observed = |Change { host, delta, used_device, .. }: &'a Change| Observed {
        host,
        delta: delta.clone(),
        used_device: *used_device,
        watched,
    };
    doubt::stale(&Vec::from_iter(changes.into_iter().map(observed)))
}
