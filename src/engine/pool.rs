//! The connected hosts of a run, and their pairs.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;

use crate::base::cancel::Cancel;
use crate::base::digest::digest;
use crate::base::error::Result;
use crate::base::side::Sides;
use crate::hosts::{self, Host};
use crate::judge::counters::Delta;
use crate::spec::hosts::{Hosts, Pair};
use crate::store::record::HostRecord;

pub struct Pool {
    hosts: IndexMap<String, Mutex<Arc<Host>>>,
    pairs: Vec<Pair>,
}

impl Pool {
    /// Connects to each host that is in a pair.
    pub fn connect(site: &Hosts, cancel: &Cancel) -> Result<Self> {
        let paired = |name: &String| site.pairs.iter().any(|pair| pair.server == *name || pair.client == *name);
        let specs: Vec<_> = site.hosts.values().filter(|spec| paired(&spec.name)).collect();
        let hosts = hosts::connect_all(&specs, cancel)?;
        // Only now are the types known that the hosts' firmware names.
        let pairs = match site.paired_in_order {
            true => Pair::in_order(hosts.iter().map(|host| (host.name(), host.instance_type()))),
            false => site.pairs.clone(),
        };
        let hosts = hosts.into_iter().map(|host| (host.name().to_owned(), Mutex::new(Arc::new(host))));
        Ok(Self { hosts: hosts.collect(), pairs })
    }

    pub fn pairs(&self) -> &[Pair] {
        &self.pairs
    }

    /// Every host, as it was last connected.
    pub fn hosts(&self) -> Vec<Arc<Host>> {
        self.hosts.keys().map(|name| self.current(name)).collect()
    }

    fn current(&self, name: &str) -> Arc<Host> {
        self.hosts[name].lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// A pair has a type if both of its hosts are of it.
    pub fn instance_type(&self, pair: &Pair) -> Option<String> {
        let [server, client] =
            [&pair.server, &pair.client].map(|name| self.current(name).instance_type().map(str::to_owned));
        server.filter(|server| Some(server) == client.as_ref())
    }

    pub fn is_lost(&self, pair: &Pair) -> bool {
        [&pair.server, &pair.client].iter().any(|name| self.current(name).lost().is_some())
    }

    /// The pair's hosts, connected again if they were lost.
    pub fn hosts_of(&self, pair: &Pair, cancel: &Cancel) -> Result<Sides<Arc<Host>>> {
        cancel.check()?;
        let live = |name: &str| -> Result<_> {
            let mut host = self.hosts[name].lock().unwrap_or_else(PoisonError::into_inner);
            if host.lost().is_some() {
                *host = Arc::new(Host::connect(&host.spec, cancel)?);
            }
            Ok(host.clone())
        };
        Ok(Sides { server: live(&pair.server)?, client: live(&pair.client)? })
    }

    /// The name of every counter that some host has.
    pub fn counter_names(&self, cancel: &Cancel) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for snapshot in hosts::fan_out(&self.hosts(), |host| host.snapshot(cancel)) {
            let snapshot = snapshot?;
            names.extend(Delta::between(&snapshot, &snapshot).names().map(str::to_owned));
        }
        Ok(names)
    }

    pub fn records(&self) -> IndexMap<String, HostRecord> {
        let record = |host: &Host| HostRecord {
            address: host.spec.address().to_owned(),
            hostname: host.facts.hostname.clone(),
            arch: host.facts.arch.clone(),
            kernel: host.facts.kernel.clone(),
            instance_type: host.instance_type().map(str::to_owned),
            setup: digest(format!("{:?}", (&host.spec.env, &host.spec.libfabric)), 6),
            emulated: host.facts.emulated,
        };
        self.hosts().iter().map(|host| (host.name().to_owned(), record(host))).collect()
    }
}

impl Drop for Pool {
    /// Closing a host takes a round trip, so all are closed at once.
    fn drop(&mut self) {
        std::thread::scope(|scope| self.hosts.drain(..).for_each(|host| drop(scope.spawn(move || drop(host)))));
    }
}
