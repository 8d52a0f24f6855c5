//! One process's hosts: connections that are made on first use, and the hold that it has on them.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use fabcheck::base::cancel::Cancel;
use fabcheck::base::error::{Error, InputError, Result};
use fabcheck::base::print::note;
use fabcheck::engine::settle;
use fabcheck::hosts::{self, Host, Ticket};
use fabcheck::judge::counters::{Delta, Snapshot};
use fabcheck::spec::counters as known;
use fabcheck::spec::env::Env;
use fabcheck::spec::hosts::{HostSpec, Hosts, Site as Selected};

use crate::evidence::{self, Evidence};
use crate::locked;
use crate::turns::{Turn, Turns};

/// The device counts this by itself, traffic or none.
const NEVER_STILL: &str = "keep_alive_rcvd";

pub struct Site {
    pub hosts: Hosts,
    /// The file by which another process reaches the same hosts.
    file: Option<PathBuf>,
    /// Variables for every program, which win over a test's own.
    pub forced: Env,
    pub evidence: Mutex<Evidence>,
    /// Set in a worker.
    pub turns: OnceLock<Turns>,
    hold: Mutex<Hold>,
    connections: Mutex<HashMap<String, Arc<Host>>>,
    /// What was started for the hosts. `None` once the site is closed.
    open: Mutex<Option<fabcheck::hosts::site::Open>>,
}

/// A hold lasts until the outermost scope ends: a test, or a block that counts.
#[derive(Default)]
struct Hold {
    scopes: usize,
    /// The hosts that the test is about, which are locked together.
    names: Vec<String>,
    /// Whether to note the counters on locking, for a failure to show their change.
    baseline: bool,
    exclusive: bool,
    identities: BTreeSet<String>,
    tickets: Vec<Ticket>,
    /// Comes with an exclusive hold.
    turn: Option<Turn>,
}

impl Hold {
    fn let_go(&mut self) {
        self.tickets.clear();
        self.identities.clear();
    }
}

pub fn say_waiting(host: &str) {
    note(format_args!("fabcheck: waiting for {host}, which another test or run holds"));
}

impl Site {
    /// With neither a file nor the lab, a host is reached by its name.
    pub fn open(file: Option<&Path>, lab: bool, forced: Env, cancel: &Cancel) -> Result<Self> {
        let selected = match (file, lab) {
            (Some(_), true) => return Err(Error::usage("both a hosts file and the lab were asked for. Keep one")),
            (Some(file), false) => Selected::load(file)?,
            (None, true) => Selected::Lab(Default::default()),
            (None, false) => Selected::Hosts(Hosts::default()),
        };
        let open = fabcheck::hosts::site::open(selected, cancel)?;
        let file = open.lab.as_ref().map(|lab| lab.dir().join("hosts.yaml")).or(file.map(Path::to_owned));
        Ok(Self {
            hosts: open.hosts.clone(),
            file: file.and_then(|file| std::path::absolute(file).ok()),
            forced,
            evidence: Mutex::default(),
            turns: OnceLock::new(),
            hold: Mutex::default(),
            connections: Mutex::default(),
            open: Mutex::new(Some(open)),
        })
    }

    pub fn close(&self) {
        let open = locked(&self.open).take();
        let connections = std::mem::take(&mut *locked(&self.connections));
        std::thread::scope(|scope| connections.into_values().for_each(|host| drop(scope.spawn(|| drop(host)))));
        drop(open);
    }

    pub fn file_for_workers(&self) -> Result<Option<&Path>> {
        if self.hosts.hosts.values().any(|host| host.job.is_some()) && !fabcheck::hosts::slurm::is_within_job() {
            let error = InputError::new("each worker would ask Slurm for nodes of its own");
            return Err(error.cure("Run within salloc or sbatch, or without workers.").into());
        }
        Ok(self.file.as_deref())
    }

    /// The ssh that knows the hosts, if they are a lab's.
    pub fn lab_ssh(&self) -> Option<PathBuf> {
        let file = self.file.as_ref().filter(|file| file.with_file_name("ssh_config").exists())?;
        Some(file.with_file_name("bin/ssh")).filter(|ssh| ssh.exists())
    }

    /// The host of this name, address or fabric address, which may follow a `USER@`.
    pub fn spec(&self, name: &str) -> Result<HostSpec> {
        let listed = |name| {
            self.hosts.find(name).or_else(|| self.hosts.hosts.values().find(|host| host.fabric_address() == name))
        };
        let as_user = || {
            let (user, host) = name.rsplit_once('@')?;
            let spec = listed(host)?.clone();
            let address = Some(spec.address().to_owned());
            let is_usual = spec.user.as_deref() == Some(user);
            Some(if is_usual { spec } else { HostSpec { name: name.into(), address, user: Some(user.into()), ..spec } })
        };
        match listed(name).cloned().or_else(as_user) {
            Some(spec) => Ok(spec),
            // Who asks for emulated hosts does not mean to reach a real one.
            None if self.lab_ssh().is_some() => {
                Err(InputError::unknown("lab host", name, self.hosts.hosts.keys()).into())
            }
            None => Ok(HostSpec::named(name)),
        }
    }

    /// A host that was lost is connected to again.
    pub fn connect<S: AsRef<str>>(&self, names: &[S], cancel: &Cancel) -> Result<Vec<Arc<Host>>> {
        if locked(&self.open).is_none() {
            return Err(Error::usage("the site is closed"));
        }
        let specs = names.iter().map(|name| self.spec(name.as_ref())).collect::<Result<Vec<_>>>()?;
        let mut connections = locked(&self.connections);
        connections.retain(|_, host| host.lost().is_none());
        let mut missing: Vec<_> = specs.iter().filter(|spec| !connections.contains_key(&spec.name)).collect();
        missing.sort_by_key(|spec| &spec.name);
        missing.dedup_by_key(|spec| &spec.name);
        connections.extend(
            hosts::connect_all(&missing, cancel)?.into_iter().map(|host| (host.name().to_owned(), Arc::new(host))),
        );
        Ok(specs.iter().map(|spec| connections[&spec.name].clone()).collect())
    }

    pub fn host(&self, name: &str, cancel: &Cancel) -> Result<Arc<Host>> {
        Ok(self.connect(&[name], cancel)?.remove(0))
    }

    /// Opens a scope about these hosts. Nothing is locked until it is needed.
    pub fn enter(&self, names: Vec<String>, baseline: bool) {
        let mut hold = locked(&self.hold);
        if hold.scopes == 0 {
            *hold = Hold { baseline, ..Hold::default() };
            locked(&self.evidence).start_over();
        }
        hold.scopes += 1;
        hold.names.extend(names);
    }

    pub fn leave(&self) {
        let mut hold = locked(&self.hold);
        hold.scopes = hold.scopes.saturating_sub(1);
        if hold.scopes == 0 {
            *hold = Hold::default();
        }
    }

    /// Holds the scope's hosts, and `more`, until the scope ends. Outside a scope it does nothing.
    pub fn hold(&self, more: &[&str], exclusive: bool, cancel: &Cancel) -> Result<()> {
        let mut hold = locked(&self.hold);
        if hold.scopes == 0 {
            return Ok(());
        }
        // Two holders that both kept a shared lock while they waited would wait for ever.
        if exclusive && !hold.exclusive {
            hold.let_go();
            hold.turn = self.turns.get().map(|turns| turns.take(|| (), cancel)).transpose()?;
            hold.exclusive = true;
        }
        let names: Vec<_> = hold.names.iter().map(String::as_str).chain(more.iter().copied()).collect();
        let hosts = self.connect(&names, cancel)?;
        let new: Vec<&Host> =
            hosts.iter().map(|host| &**host).filter(|host| !hold.identities.contains(&host.facts.identity)).collect();
        let tickets = hosts::lock(&new, hold.exclusive, cancel, &say_waiting)?;
        hold.tickets.extend(tickets);
        hold.identities.extend(new.iter().map(|host| host.facts.identity.clone()));
        for host in new {
            let snapshot = hold.baseline.then(|| host.snapshot(cancel)).transpose()?;
            let baselines = &mut locked(&self.evidence).baselines;
            // One from under a shared hold would count other tests' traffic.
            baselines.remove(host.name());
            baselines.extend(snapshot.map(|snapshot| (host.name().to_owned(), snapshot)));
        }
        Ok(())
    }

    /// The turn on the fixed ports, among workers. Whoever must wait for it has only a shared hold.
    pub fn take_turn(&self, cancel: &Cancel) -> Result<Option<Turn>> {
        let mut hold = locked(&self.hold);
        let turn = self.turns.get().map(|turns| turns.take(|| hold.let_go(), cancel)).transpose()?;
        drop(hold);
        self.hold(&[], false, cancel).map(|()| turn)
    }

    /// Makes way for a case, which locks its hosts itself, unless this process holds them
    /// exclusively. Says whether it does.
    pub fn lend(&self, names: &[&str], cancel: &Cancel) -> Result<bool> {
        let mut hold = locked(&self.hold);
        if !hold.exclusive {
            hold.let_go();
            return Ok(false);
        }
        drop(hold);
        self.hold(names, true, cancel).map(|()| true)
    }

    /// A snapshot that is fresh and still in the `named` counters, or else in all known ones.
    pub fn counters(&self, name: &str, named: &[&str], cancel: &Cancel) -> Result<Snapshot> {
        self.hold(&[name], true, cancel)?;
        let host = self.host(name, cancel)?;
        let known: Vec<_> = known::names().filter(|name| *name != NEVER_STILL).collect();
        let settled = settle::snapshot(&*host, if named.is_empty() { &known } else { named }, cancel)?;
        // Outside a scope nothing ties one read to the next but a subtraction, which sees a reset itself.
        let in_scope = locked(&self.hold).scopes > 0;
        let reset = in_scope.then(|| locked(&self.evidence).read_counters(host.name(), &settled.snapshot)).flatten();
        match (settled.restless, reset) {
            (Some(restless), _) => Err(Error::Harness(restless)),
            (None, Some(reset)) => Err(host.fault(reset)),
            (None, None) => Ok(settled.snapshot),
        }
    }

    /// The titles and texts to attach to a failure: counters, then logs.
    pub fn sections(&self, cancel: &Cancel) -> Vec<(String, String)> {
        let shared = if locked(&self.hold).exclusive { "" } else { ", with other tests' traffic" };
        let baselines = locked(&self.evidence).baselines.clone();
        let section = |(name, before): (&String, &Snapshot)| {
            let host = locked(&self.connections).get(name).cloned().filter(|_| !before.devices.is_empty())?;
            let after = settle::snapshot(&*host, &[], cancel).ok()?.snapshot;
            let emulated = if host.facts.emulated { " (emulated device)" } else { "" };
            Some((format!("counters of {name}{emulated}{shared}"), evidence::changes(&Delta::between(before, &after))))
        };
        let mut sections: Vec<_> = baselines.iter().filter_map(section).collect();
        sections.extend(locked(&self.evidence).logs());
        sections
    }
}
