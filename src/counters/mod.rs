//! What counters mean: their names, and their change between two snapshots.

mod delta;
pub mod known;

use std::collections::BTreeMap;
use std::time::Duration;

pub use fabcheck_agent::sysfs::{Reading, Snapshot};

pub use self::delta::{Delta, Problem};

/// Each counter's value, summed over devices and ports. One that some device cannot read is absent.
pub fn totals(snapshot: &Snapshot) -> BTreeMap<String, u128> {
    let mut zero = snapshot.clone();
    zero.devices
        .values_mut()
        .flat_map(|device| device.files.values_mut())
        .for_each(|reading| *reading = Reading::Value(0));
    Delta::between(&zero, snapshot).totals()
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
