//! The change between two snapshots. What is not a true count is a [`Problem`], never a number.

use std::collections::{BTreeMap, BTreeSet};

use super::layout::{self, File};
use super::{Device, Reading, Snapshot};
use crate::spec::counters as known;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("does not exist")]
    Absent,
    #[error("was reset: on {device}, {witness} fell from {before} to {after}")]
    Reset { device: String, witness: String, before: u64, after: u64 },
    #[error("wrapped at 32 bits or was reset: on {device} it fell from {before} to {after}")]
    Wrapped { device: String, before: u64, after: u64 },
    #[error("is saturated on {device}: it has stopped at {ceiling}, and stays there until it is cleared")]
    Saturated { device: String, ceiling: u64 },
    #[error("cannot be read on {device}: {cause}")]
    Unreadable { device: String, cause: String },
    #[error("is in only one snapshot: {device} came or went")]
    Vanished { device: String },
}

/// One counter of one port, or of a whole device.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row {
    pub device: String,
    pub port: Option<String>,
    pub name: String,
    pub value: Result<u128, Problem>,
    /// The port says that it does not keep this counter, so the others' sum is whole without it.
    pub not_kept: bool,
}

/// Each counter's change: by device and port, and summed over them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Delta {
    sums: BTreeMap<String, Result<u128, Problem>>,
    rows: Vec<Row>,
}

impl Delta {
    pub fn between(before: &Snapshot, after: &Snapshot) -> Self {
        let names: BTreeSet<_> = before.devices.keys().chain(after.devices.keys()).collect();
        let none = Device::default();
        let mut rows = Vec::new();
        for device in names {
            let views = [before, after].map(|snapshot| snapshot.devices.get(device).unwrap_or(&none));
            let mut files = layout::files(&views);
            files.retain(|file| !known::is_level(&file.name));
            let readings = |file: &File| views.map(|view| view.files.get(file.path));
            // A counter can climb past its old value after a reset, so one fall taints them all.
            let reset = files.iter().find_map(|file| {
                change(device, file, readings(file)).err().filter(|problem| matches!(problem, Problem::Reset { .. }))
            });
            rows.extend(files.iter().map(|file| {
                let value = change(device, file, readings(file)).and_then(|value| reset.clone().map_or(Ok(value), Err));
                Row::new(device, file, &readings(file), value)
            }));
        }
        Self::of(rows, &[before, after])
    }

    /// The counters' values: their change since the devices started.
    pub fn since_start(snapshot: &Snapshot) -> Self {
        let rows = snapshot.devices.iter().flat_map(|(name, device)| {
            layout::files(&[device]).into_iter().map(|file| {
                let reading = device.files.get(file.path);
                Row::new(name, &file, &[reading], change(name, &file, [Some(&Reading::Value(0)), reading]))
            })
        });
        Self::of(rows.collect(), &[snapshot])
    }

    fn of(rows: Vec<Row>, snapshots: &[&Snapshot]) -> Self {
        let mut sums = BTreeMap::new();
        for row in rows.iter().filter(|row| !row.not_kept) {
            let sum = sums.entry(row.name.clone()).or_insert(Ok(0));
            *sum = sum.clone().and_then(|sum| Ok(sum + row.value.clone()?));
        }
        for row in rows.iter().filter(|row| row.not_kept) {
            sums.entry(row.name.clone()).or_insert_with(|| row.value.clone());
        }
        // A folder that could not be listed may hold any counter that its device seems to lack.
        for (device, view) in snapshots.iter().flat_map(|snapshot| &snapshot.devices) {
            let Some(cause) = &view.unlisted else { continue };
            let seen: BTreeSet<_> = rows.iter().filter(|row| row.device == *device).map(|row| &row.name).collect();
            for (_, sum) in sums.iter_mut().filter(|(name, _)| !seen.contains(name)) {
                *sum = Err(Problem::Unreadable { device: device.clone(), cause: cause.clone() });
            }
        }
        Self { sums, rows }
    }

    /// The change on several hosts together. A counter that one of them lacks is absent.
    pub fn sum(deltas: &[Self]) -> Self {
        let total = |name: &str| deltas.iter().map(|delta| delta.get(name)).sum();
        let names = deltas.iter().flat_map(|delta| delta.names());
        Self { sums: names.map(|name| (name.to_owned(), total(name))).collect(), rows: Vec::new() }
    }

    pub fn get(&self, name: &str) -> Result<u128, Problem> {
        let by_spelling = || self.sums.get(known::meant(name, self.sums.keys().map(String::as_str))?);
        self.sums.get(name).or_else(by_spelling).cloned().unwrap_or(Err(Problem::Absent))
    }

    /// Every counter's name, with a problem or without.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.sums.keys().map(String::as_str)
    }

    /// The counters that have no problem.
    pub fn totals(&self) -> BTreeMap<String, u128> {
        self.sums.iter().filter_map(|(name, change)| Some((name.clone(), *change.as_ref().ok()?))).collect()
    }

    /// The counters that moved, by at least this much: a device with a problem adds nothing.
    pub fn moved(&self) -> BTreeMap<String, u128> {
        let mut moved = self.totals();
        for row in self.rows.iter().filter(|row| self.get(&row.name).is_err()) {
            *moved.entry(row.name.clone()).or_default() += row.value.as_ref().unwrap_or(&0);
        }
        moved.retain(|_, change| *change > 0);
        moved
    }

    /// By device, then name. A delta that a run stored has none.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }
}

/// A delta as a run stored it.
impl FromIterator<(String, u128)> for Delta {
    fn from_iter<I: IntoIterator<Item = (String, u128)>>(totals: I) -> Self {
        Self { sums: totals.into_iter().map(|(name, total)| (name, Ok(total))).collect(), rows: Vec::new() }
    }
}

impl Row {
    fn new(device: &str, file: &File, readings: &[Option<&Reading>], value: Result<u128, Problem>) -> Self {
        let not_applicable = readings.iter().all(|reading| *reading == Some(&Reading::NotApplicable));
        Self {
            device: device.to_owned(),
            port: file.port.map(str::to_owned),
            name: file.name.clone(),
            value,
            not_kept: file.is_standard() && not_applicable,
        }
    }
}

fn change(device: &str, file: &File, readings: [Option<&Reading>; 2]) -> Result<u128, Problem> {
    let device = device.to_owned();
    match readings {
        [None, _] | [_, None] => Err(Problem::Vanished { device }),
        [Some(Reading::Unreadable(cause)), _] | [_, Some(Reading::Unreadable(cause))] => {
            Err(Problem::Unreadable { device, cause: cause.clone() })
        }
        [Some(Reading::NotApplicable), _] | [_, Some(Reading::NotApplicable)] => {
            Err(Problem::Unreadable { device, cause: r#"holds "N/A (no PMA)""#.into() })
        }
        [Some(&Reading::Value(before)), Some(&Reading::Value(after))] => match after.checked_sub(before) {
            None if known::wraps_at_32_bits(&file.name) && before >> 31 == 1 => {
                Err(Problem::Wrapped { device, before, after })
            }
            None => Err(Problem::Reset { device, witness: file.name.clone(), before, after }),
            Some(_) if file.ceiling == Some(after) => Err(Problem::Saturated { device, ceiling: after }),
            Some(steps) => Ok(u128::from(steps) * file.scale),
        },
    }
}
