//! What `counters check`, `diff` and `watch` do, apart from printing.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use super::check::{Assertions, CheckReport};
use super::sample::Sample;
use super::sheet::Sheet;
use super::source::{self, Measured, Readers};
use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::engine::machine::OnWait;
use crate::tools::relay::Relay;

/// Runs `command`, and judges the counters' changes over it.
pub fn check(
    readers: &Readers,
    assertions: Assertions,
    command: &[OsString],
    exclusive: bool,
    relay: &Relay,
    on_wait: OnWait<'_>,
) -> Result<(Vec<Sheet>, CheckReport)> {
    let cancel = &relay.cancel;
    let present: Vec<_> = readers.read(cancel)?.iter().map(Sheet::values).collect();
    assertions.vet(&present)?;

    // Not the default: the lock would never be granted to a command that runs cases, to the other
    // ranks of a job that each wrap themselves, or to a check that a case has started.
    let lease = exclusive.then(|| readers.lease(cancel, on_wait)).transpose()?;
    let run = || relay.run(std::process::Command::new(&command[0]).args(&command[1..]));
    let Measured { before, result: ending, after, doubt } =
        readers.around(|host| assertions.watched(host, &present), run, cancel)?;
    drop(lease);

    let sheets = Sheet::changes(&before, &after);
    let report = assertions.judge(&sheets, ending, relay.interrupted(), doubt);
    Ok((sheets, report))
}

/// The changes of `devices`, or of all devices if that is empty.
pub fn diff(mut before: Vec<Sample>, mut after: Vec<Sample>, devices: &[String]) -> Result<Vec<Sheet>> {
    source::check_devices(&[&before[..], &after].concat(), devices)?;
    before.iter_mut().chain(&mut after).for_each(|sample| source::keep_devices(&mut sample.snapshot, devices));
    Ok(Sheet::changes(&before, &after))
}

/// The counters' changes, one interval after the other.
pub struct Rates<'a> {
    readers: &'a Readers,
    interval: Duration,
    /// Reads are at least this far apart, so that none comes from the kernel's cache.
    pub cache_time: Duration,
    latest: Vec<Sample>,
    latest_at: Instant,
}

impl<'a> Rates<'a> {
    pub fn start(readers: &'a Readers, interval: Duration, cancel: &Cancel) -> Result<Self> {
        let latest = readers.fresh(cancel)?;
        Ok(Self { readers, interval, cache_time: readers.cache_time(&latest), latest, latest_at: Instant::now() })
    }

    /// Waits for the interval to end, and gives its changes.
    pub fn read(&mut self, cancel: &Cancel) -> Result<Vec<Sheet>> {
        cancel.sleep(self.interval.saturating_sub(self.latest_at.elapsed()).max(self.cache_time))?;
        self.latest_at = Instant::now();
        let before = std::mem::replace(&mut self.latest, self.readers.read(cancel)?);
        Ok(Sheet::changes(&before, &self.latest))
    }

    pub fn has_lost_all_hosts(&self) -> bool {
        self.latest.iter().all(|sample| sample.problem.is_some())
    }
}
