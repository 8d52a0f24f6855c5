//! Holds hosts against other cases, tests and fabcheck processes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::machine::{Machine, OnWait};
use crate::base::cancel::Cancel;
use crate::base::error::Result;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// For running programs.
    #[default]
    Shared,
    /// For counting traffic or measuring speed.
    Exclusive,
}

/// It starts empty, and dropping it and its clones lets go of its hosts.
#[derive(Default, Clone)]
pub struct Lease {
    access: Access,
    /// By the hosts' identity.
    locks: BTreeMap<String, Arc<Mutex<Box<dyn Send>>>>,
}

impl Lease {
    pub fn access(&self) -> Access {
        self.access
    }

    pub fn holds(&self, machine: &dyn Machine) -> bool {
        self.locks.contains_key(machine.identity())
    }

    /// Makes sure that `machines` are held with at least `access`. To add a host or become exclusive, a shared lease
    /// first releases every lock: two leases that each waited while holding one would deadlock.
    pub fn acquire(
        &mut self,
        machines: &[&dyn Machine],
        access: Access,
        cancel: &Cancel,
        on_wait: OnWait<'_>,
    ) -> Result<()> {
        if access <= self.access && machines.iter().all(|machine| self.holds(*machine)) {
            return Ok(());
        }
        if self.access == Access::Shared {
            self.locks.clear();
            self.access = access;
        }
        // Every process locks in one order, for the same reason.
        let mut machines = machines.to_vec();
        machines.sort_by_key(|machine| machine.identity());
        for machine in machines {
            if !self.holds(machine) {
                let lock = machine.lock(self.access == Access::Exclusive, cancel, on_wait)?;
                self.locks.insert(machine.identity().to_owned(), Arc::new(Mutex::new(lock)));
            }
        }
        Ok(())
    }
}
