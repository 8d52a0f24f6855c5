//! One process's hosts: connections that are made on first use, and the hold that it has on them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use fabcheck::base::cancel::Cancel;
use fabcheck::base::error::{Error, InputError, Result};
use fabcheck::base::print::note;
use fabcheck::engine::lease::{Access, Lease};
use fabcheck::engine::machine::Machine;
use fabcheck::engine::measure;
use fabcheck::engine::pool::Pool;
use fabcheck::hosts::Host;
use fabcheck::judge::counters::{Delta, Snapshot};
use fabcheck::spec::counters as known;
use fabcheck::spec::env::Env;
use fabcheck::spec::hosts::{HostSpec, Hosts, Site as Selected};

use crate::evidence::{self, Evidence};
use crate::locked;
use crate::turns::{Turn, Turns};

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
    pool: Pool,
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
    lease: Lease,
    /// Comes with an exclusive hold.
    turn: Option<Turn>,
}

impl Hold {
    fn let_go(&mut self) {
        self.lease = Lease::default();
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
        let pool = Pool::open(selected, cancel)?;
        let file = pool.lab_dir().map(|dir| dir.join("hosts.yaml")).or(file.map(Path::to_owned));
        Ok(Self {
            hosts: pool.listed.clone(),
            file: file.and_then(|file| std::path::absolute(file).ok()),
            forced,
            evidence: Mutex::default(),
            turns: OnceLock::new(),
            hold: Mutex::default(),
            pool,
        })
    }

    pub fn close(&self) {
        self.pool.close();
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
        let specs = names.iter().map(|name| self.spec(name.as_ref())).collect::<Result<Vec<_>>>()?;
        self.pool.get_all(&Vec::from_iter(&specs), cancel)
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
        let new: Vec<_> = hosts.iter().filter(|host| !hold.lease.holds(&***host)).collect();
        let access = if hold.exclusive { Access::Exclusive } else { Access::Shared };
        hold.lease.cover(
            &Vec::from_iter(hosts.iter().map(|host| &**host as &dyn Machine)),
            access,
            cancel,
            &say_waiting,
        )?;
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

    /// Gives `run` this process's lease if that is exclusive, and else makes way for a lease of its own.
    pub fn lend<T>(&self, run: impl FnOnce(&mut Lease) -> T) -> T {
        let mut hold = locked(&self.hold);
        if hold.exclusive {
            return run(&mut hold.lease);
        }
        hold.let_go();
        drop(hold);
        run(&mut Lease::default())
    }

    /// A snapshot that is fresh and still in the `named` counters, or else in all known ones.
    pub fn counters(&self, name: &str, named: &[&str], cancel: &Cancel) -> Result<Snapshot> {
        self.hold(&[name], true, cancel)?;
        let host = self.host(name, cancel)?;
        let watched: Vec<_> = if named.is_empty() {
            known::names().map(str::to_owned).collect()
        } else {
            named.iter().map(|name| (*name).to_owned()).collect()
        };
        let (snapshot, moving) = measure::settled(&*host, &watched, cancel)?;
        // Outside a scope nothing ties one read to the next but a subtraction, which sees a reset itself.
        let in_scope = locked(&self.hold).scopes > 0;
        let reset = in_scope.then(|| locked(&self.evidence).read_counters(host.name(), &snapshot)).flatten();
        match (moving, reset) {
            (Some(moving), _) => Err(Error::Harness(moving.to_string())),
            (None, Some(reset)) => Err(host.fault(reset)),
            (None, None) => Ok(snapshot),
        }
    }

    /// The titles and texts to attach to a failure: counters, then logs.
    pub fn sections(&self, cancel: &Cancel) -> Vec<(String, String)> {
        let shared = if locked(&self.hold).exclusive { "" } else { ", with other tests' traffic" };
        let baselines = locked(&self.evidence).baselines.clone();
        let section = |(name, before): (&String, &Snapshot)| {
            let host = self.host(name, cancel).ok().filter(|_| !before.devices.is_empty())?;
            let after = measure::fresh(&*host, cancel).ok()?;
            let emulated = if host.facts.emulated { " (emulated device)" } else { "" };
            Some((format!("counters of {name}{emulated}{shared}"), evidence::changes(&Delta::between(before, &after))))
        };
        let mut sections: Vec<_> = baselines.iter().filter_map(section).collect();
        sections.extend(locked(&self.evidence).logs());
        sections
    }
}
