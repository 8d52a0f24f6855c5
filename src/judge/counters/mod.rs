//! What counters mean: their names, and their change between two snapshots. It is pure.
//!
//! Start at [`Delta::between`]. [`layout`] maps sysfs files to names, and [`doubt`] says when a change cannot be trusted.

mod delta;
pub mod doubt;
pub mod layout;

use std::collections::BTreeMap;
use std::time::Duration;

pub use fabcheck_agent::sysfs::{Device, Reading, Snapshot};

pub use self::delta::{Delta, Problem, Row};

/// Each counter's value, summed over devices and ports. One that some device cannot read is absent.
pub fn totals(snapshot: &Snapshot) -> BTreeMap<String, u128> {
    Delta::since_start(snapshot).totals()
}

/// The counters of errors, drops and retransmissions that moved, with their change.
///
/// A device that can be read is heard even if another spoils the sum.
pub fn errors_that_moved(delta: &Delta) -> BTreeMap<String, u128> {
    let mut errors = delta.moved();
    errors.retain(|name, _| crate::spec::counters::is_error(name));
    errors
}

/// `NAME +CHANGE` for each, on one line.
pub fn list(changes: &BTreeMap<String, u128>) -> String {
    changes.iter().map(|(name, change)| format!("{name} +{change}")).collect::<Vec<_>>().join(", ")
}

/// How long after a read the next one is sure to be fresh.
///
/// The kernel serves its cache up to and including the tick on which `lifespan` ends.
pub fn cache_time(snapshot: &Snapshot, tick: Duration) -> Duration {
    /// The most that the kernel accepts.
    const MAX_LIFESPAN_MS: u64 = 10_000;
    let lifespan_ms = snapshot.devices.values().map(|device| device.lifespan_ms).max().unwrap_or(0);
    Duration::from_millis(lifespan_ms.min(MAX_LIFESPAN_MS)) + tick
}
