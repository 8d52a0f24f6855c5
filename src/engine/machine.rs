//! What can be leased and measured: a host through its agent, or this machine from within this process.

use std::path::PathBuf;
use std::sync::Once;
use std::time::Duration;

use fabcheck_agent::{lock, sysfs};

use crate::base::cancel::{self, Cancel};
use crate::base::error::{Error, Result};
use crate::hosts::{Host, LocalWatch, Owner};
use crate::judge::counters::Snapshot;

/// Is told the name of a host that stays taken for a while.
pub type OnWait<'a> = &'a (dyn Fn(&str) + Sync);
/// Ends a watch, and gives the processes that had a queue pair during it.
pub type EndWatch = Box<dyn FnOnce(&Cancel) -> Result<Vec<Owner>> + Send>;

pub trait Machine: Send + Sync {
    fn name(&self) -> &str;
    /// Equal for two that have the same counters.
    fn identity(&self) -> &str;
    /// The length of its kernel's tick.
    fn tick(&self) -> Duration;
    /// The counters as they read now, which may be from the kernel's cache.
    fn snapshot(&self, cancel: &Cancel) -> Result<Snapshot>;
    /// Holds its lock until the result is dropped.
    fn lock(&self, exclusive: bool, cancel: &Cancel, on_wait: OnWait<'_>) -> Result<Box<dyn Send>>;
    fn watch(&self, cancel: &Cancel) -> Result<EndWatch>;
}

impl Machine for Host {
    fn name(&self) -> &str {
        self.name()
    }

    fn identity(&self) -> &str {
        &self.facts.identity
    }

    fn tick(&self) -> Duration {
        self.tick()
    }

    fn snapshot(&self, cancel: &Cancel) -> Result<Snapshot> {
        self.snapshot(cancel)
    }

    fn lock(&self, exclusive: bool, cancel: &Cancel, on_wait: OnWait<'_>) -> Result<Box<dyn Send>> {
        Ok(Box::new(self.lock(exclusive, cancel, on_wait)?))
    }

    fn watch(&self, cancel: &Cancel) -> Result<EndWatch> {
        let watch = self.watch(cancel)?;
        Ok(Box::new(|cancel| watch.finish(cancel)))
    }
}

pub struct ThisMachine {
    pub name: String,
    pub identity: String,
    pub sysfs: PathBuf,
}

impl Machine for ThisMachine {
    fn name(&self) -> &str {
        &self.name
    }

    fn identity(&self) -> &str {
        &self.identity
    }

    fn tick(&self) -> Duration {
        sysfs::tick()
    }

    fn snapshot(&self, _: &Cancel) -> Result<Snapshot> {
        sysfs::snapshot(&self.sysfs).map_err(|e| Error::Harness(format!("cannot read {e}")))
    }

    fn lock(&self, exclusive: bool, cancel: &Cancel, on_wait: OnWait<'_>) -> Result<Box<dyn Send>> {
        let told = Once::new();
        let held = lock::acquire(&self.sysfs, exclusive, || {
            told.call_once(|| on_wait(&self.name));
            cancel.sleep(cancel::LATENCY).is_ok()
        });
        cancel.check()?;
        Ok(Box::new(held.map_err(|e| Error::Harness(format!("cannot lock {}: {e}", self.sysfs.display())))?))
    }

    fn watch(&self, _: &Cancel) -> Result<EndWatch> {
        let fault = |e| Error::Harness(format!("cannot list the owners of queue pairs: {e}"));
        let watch = LocalWatch::start(&self.sysfs).map_err(fault)?;
        Ok(Box::new(move |_| watch.finish().map_err(fault)))
    }
}
