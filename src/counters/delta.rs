//! The change between two snapshots. What is not a true count is a [`Problem`], never a number.

use std::collections::BTreeMap;

use super::{Reading, Snapshot};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("does not exist")]
    Absent,
    #[error("was reset: on {device}, {witness} fell from {before} to {after}")]
    Reset { device: String, witness: String, before: u64, after: u64 },
    #[error("cannot be read on {device}: {cause}")]
    Unreadable { device: String, cause: String },
    #[error("is in only one snapshot: {device} came or went")]
    Vanished { device: String },
}

/// Each counter's change, summed over devices and ports.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Delta(BTreeMap<String, Result<u128, Problem>>);

impl Delta {
    pub fn between(before: &Snapshot, after: &Snapshot) -> Self {
        let mut delta = Self::default();
        let devices: std::collections::BTreeSet<_> = before.devices.keys().chain(after.devices.keys()).collect();
        for device in devices {
            let none = BTreeMap::new();
            let [old, new] =
                [before, after].map(|snapshot| snapshot.devices.get(device).map_or(&none, |device| &device.files));
            // A counter can climb past its old value after a reset, so one fall taints them all.
            let reset = old.iter().find_map(|(path, old)| match (old, new.get(path)?) {
                (&Reading::Value(before), &Reading::Value(after)) if after < before => {
                    Some(Problem::Reset { device: device.clone(), witness: name(path).to_owned(), before, after })
                }
                _ => None,
            });
            for path in old.keys().chain(new.keys().filter(|path| !old.contains_key(*path))) {
                let change = match (old.get(path), new.get(path)) {
                    (Some(Reading::Value(old)), Some(Reading::Value(new))) => {
                        reset.clone().map_or_else(|| Ok(u128::from(new - old)), Err)
                    }
                    (Some(Reading::Unreadable(cause)), _) | (_, Some(Reading::Unreadable(cause))) => {
                        Err(Problem::Unreadable { device: device.clone(), cause: cause.clone() })
                    }
                    _ => Err(Problem::Vanished { device: device.clone() }),
                };
                let total = delta.0.entry(name(path).to_owned()).or_insert(Ok(0));
                *total = total.clone().and_then(|total| Ok(total + change?));
            }
        }
        delta
    }

    pub fn get(&self, name: &str) -> Result<u128, Problem> {
        self.0.get(name).cloned().unwrap_or(Err(Problem::Absent))
    }

    /// Every counter's name, with a problem or without.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The counters that have no problem.
    pub fn totals(&self) -> BTreeMap<String, u128> {
        self.0.iter().filter_map(|(name, change)| Some((name.clone(), *change.as_ref().ok()?))).collect()
    }
}

/// A delta as a run stored it.
impl FromIterator<(String, u128)> for Delta {
    fn from_iter<I: IntoIterator<Item = (String, u128)>>(totals: I) -> Self {
        Self(totals.into_iter().map(|(name, total)| (name, Ok(total))).collect())
    }
}

fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
