//! Keeps the engine's lease for as long as a scope lasts.

use std::sync::Arc;

use fabcheck::base::cancel::Cancel;
use fabcheck::base::error::Result;
use fabcheck::engine::lease::{Access, Lease};
use fabcheck::engine::machine::Machine;
use fabcheck::hosts::Host;

use super::{Scope, Site, say_waiting};
use crate::locked;

impl Site {
    /// Opens a scope about these hosts. Nothing is leased until it is needed.
    pub fn enter(&self, names: Vec<String>, keeps_baselines: bool) {
        let mut scope = locked(&self.scope);
        if scope.depth == 0 {
            scope.keeps_baselines = keeps_baselines;
            locked(&self.journal).start_over();
        }
        scope.depth += 1;
        scope.names.extend(names);
    }

    pub fn leave(&self) {
        let mut scope = locked(&self.scope);
        scope.depth = scope.depth.saturating_sub(1);
        if scope.depth == 0 {
            *scope = Scope::default();
            locked(&self.journal).start_over();
        }
    }

    /// Leases the scope's hosts, and `more`, until the scope ends. Outside a scope it does nothing.
    pub fn hold(&self, more: &[&str], access: Access, cancel: &Cancel) -> Result<()> {
        let mut scope = locked(&self.scope);
        if scope.depth == 0 {
            return Ok(());
        }
        self.connect(more, cancel)?;
        scope.names.extend(more.iter().map(|name| (*name).to_owned()));
        let hosts = self.connect(&scope.names, cancel)?;
        // A baseline from under a shared lease would count other tests' traffic.
        let is_new = |host: &&Arc<Host>| access > scope.lease.access() || !scope.lease.holds(&***host);
        let need_baseline: Vec<_> = hosts.iter().filter(is_new).filter(|_| scope.keeps_baselines).collect();
        let machines: Vec<_> = hosts.iter().map(|host| &**host as &dyn Machine).collect();
        scope.lease.acquire(&machines, access, cancel, &say_waiting)?;
        for host in need_baseline {
            let snapshot = host.snapshot(cancel)?;
            locked(&self.journal).baselines.insert(host.name().to_owned(), snapshot);
        }
        Ok(())
    }

    /// The lease for a case on these hosts: the scope's, if that is exclusive. A shared one is given up, since the
    /// case may need the hosts alone.
    pub fn lease_for_case(&self, names: &[&str], cancel: &Cancel) -> Result<Lease> {
        let mut scope = locked(&self.scope);
        if scope.lease.access() == Access::Shared {
            scope.lease = Lease::default();
            return Ok(Lease::default());
        }
        drop(scope);
        self.hold(names, Access::Exclusive, cancel)?;
        Ok(locked(&self.scope).lease.clone())
    }
}
