//! One process's hosts: the engine's pool, and its lease on them for the length of a test or a block that counts.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use fabcheck::base::cancel::Cancel;
use fabcheck::base::error::{Error, InputError, Result};
use fabcheck::base::print::note;
use fabcheck::base::secrets::Secrets;
use fabcheck::engine::lease::{Access, Lease};
use fabcheck::engine::machine::Machine;
use fabcheck::engine::measure::{self, TrafficOwner};
use fabcheck::engine::pool::Pool;
use fabcheck::hosts::{Host, slurm};
use fabcheck::judge::counters::{Delta, Problem, Snapshot};
use fabcheck::spec::counters as known;
use fabcheck::spec::env::Env;
use fabcheck::spec::hosts::{self, HostSpec};

use crate::counters::{self, Meters, Reading};
use crate::journal::{self, Finding, Journal};
use crate::locked;
use crate::suite::Suite;

pub struct Site {
    pub pool: Pool,
    /// Variables for every program, which win over a test's own.
    pub forced: Env,
    pub journal: Mutex<Journal>,
    pub secrets: Mutex<Secrets>,
    pub suite: Suite,
    /// Whether the real ssh has run a command, whose programs are then not below the agent.
    pub used_real_ssh: AtomicBool,
    /// The file by which another process reaches the same hosts.
    file: Option<PathBuf>,
    meters: Meters,
    scope: Mutex<Scope>,
}

/// A test, or a block that counts. They nest, and the lease lasts until the outermost ends.
#[derive(Default)]
struct Scope {
    depth: usize,
    /// The hosts that it is about, which are leased together.
    names: BTreeSet<String>,
    keeps_baselines: bool,
    lease: Lease,
}

pub fn say_waiting(host: &str) {
    note(format_args!("fabcheck: waiting for {host}, which another test or run holds"));
}

impl Site {
    /// With neither a file nor the lab, a host is reached by its name.
    pub fn open(file: Option<&Path>, lab: bool, forced: Env, cancel: &Cancel) -> Result<Self> {
        let selected = match (file, lab) {
            (Some(_), true) => return Err(Error::usage("both a hosts file and the lab were asked for. Keep one")),
            (Some(file), false) => hosts::HostSource::load(file)?,
            (None, true) => hosts::HostSource::Lab(Default::default()),
            (None, false) => hosts::HostSource::Hosts(Default::default()),
        };
        let pool = Pool::open(selected, cancel)?;
        let file = pool.lab_dir().map(|lab| lab.join("hosts.yaml")).or(file.map(Path::to_owned));
        let mut secrets = Secrets::default();
        secrets.add(&forced, &Env::new());
        Ok(Self {
            pool,
            forced,
            journal: Mutex::default(),
            secrets: secrets.into(),
            suite: Suite::default(),
            used_real_ssh: false.into(),
            file: file.and_then(|file| std::path::absolute(file).ok()),
            meters: Meters::default(),
            scope: Mutex::default(),
        })
    }

    pub fn file_for_workers(&self) -> Result<Option<&Path>> {
        if self.pool.listed.hosts.values().any(|host| host.job.is_some()) && !slurm::is_within_job() {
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
            self.pool
                .listed
                .find(name)
                .or_else(|| self.pool.listed.hosts.values().find(|host| host.fabric_address() == name))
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
                Err(InputError::unknown("lab host", name, self.pool.listed.hosts.keys()).into())
            }
            None => Ok(HostSpec::named(name)),
        }
    }

    pub fn connect<S: AsRef<str>>(
        &self,
        names: impl IntoIterator<Item = S>,
        cancel: &Cancel,
    ) -> Result<Vec<Arc<Host>>> {
        let specs = names.into_iter().map(|name| self.spec(name.as_ref())).collect::<Result<Vec<_>>>()?;
        self.pool.get_all(&Vec::from_iter(&specs), cancel)
    }

    pub fn host(&self, name: &str, cancel: &Cancel) -> Result<Arc<Host>> {
        self.pool.get(&self.spec(name)?, cancel)
    }

    /// A program's `own` variables under the forced ones. Secrets among them, and the host's, are noted.
    pub fn variables(&self, host: &Host, mut own: Env) -> Env {
        locked(&self.secrets).add(&host.env(&own, None), &host.facts.env);
        own.extend(self.forced.clone());
        own
    }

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

    /// Reads once the `named` counters, or else all known ones, stand still. Within a scope, a doubt about the change
    /// since its first read is an error.
    pub fn counters(&self, name: &str, named: &[&str], cancel: &Cancel) -> Result<Reading> {
        self.hold(&[name], Access::Exclusive, cancel)?;
        let host = self.host(name, cancel)?;
        let watched = if named.is_empty() { known::names().collect() } else { named.to_vec() };
        let watched: Vec<_> = watched.into_iter().map(str::to_owned).collect();
        let own = if self.used_real_ssh.load(Ordering::Relaxed) {
            TrafficOwner::NewSessions
        } else {
            TrafficOwner::Descendants
        };
        let reading = self.meters.read(&host, &watched, own, cancel)?;
        let mut doubt = reading.moving().map(|doubt| doubt.to_string());
        if locked(&self.scope).depth > 0 {
            let journal = &mut *locked(&self.journal);
            journal.reads.read(host.name(), named);
            let readings = journal.readings.entry(host.name().to_owned());
            let (first, latest) = readings.or_insert_with(|| (reading.clone(), reading.clone()));
            *latest = reading.clone();
            journal.baselines.insert(host.name().to_owned(), first.snapshot.clone());
            let change = latest.since(first);
            let reset = change.delta.names().find_map(|name| match change.delta.get(name) {
                Err(problem @ Problem::Reset { .. }) => Some(format!("host {}: {name} {problem}", host.name())),
                _ => None,
            });
            doubt = change.doubt.map(|doubt| doubt.to_string()).or(doubt).or(reset);
        }
        doubt.map_or(Ok(reading), |doubt| Err(Error::Harness(doubt)))
    }

    /// Applies the rule for stale counters to all that a test has read.
    pub fn judge_reads(&self) {
        let journal = &mut *locked(&self.journal);
        let changes: Vec<_> = journal.readings.values().map(|(first, latest)| latest.since(first)).collect();
        let watched: Vec<_> = journal.reads.named.iter().map(|(_, counter)| counter.clone()).collect();
        counters::stale(&changes, &watched).into_iter().for_each(|stale| journal.find(Finding::Doubt, stale));
    }

    /// The titles and texts to attach to a failure: counters, then logs.
    pub fn sections(&self, cancel: &Cancel) -> Vec<(String, String)> {
        let is_shared = locked(&self.scope).lease.access() == Access::Shared;
        let shared = if is_shared { ", with other tests' traffic" } else { "" };
        let baselines = locked(&self.journal).baselines.clone();
        let section = |(name, before): (&String, &Snapshot)| {
            let host = self.host(name, cancel).ok().filter(|_| !before.devices.is_empty())?;
            let after = measure::fresh(&*host, cancel).ok()?;
            let emulated = if host.facts.emulated { " (emulated device)" } else { "" };
            Some((format!("counters of {name}{emulated}{shared}"), journal::changes(&Delta::between(before, &after))))
        };
        let mut sections: Vec<_> = baselines.iter().filter_map(section).collect();
        sections.extend(locked(&self.journal).logs());
        sections
    }
}
