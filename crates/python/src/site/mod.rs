//! One process's hosts. This file finds and connects them, [`scope`] leases them for the length of a test or a block
//! that counts, and [`counters`] reads them.

mod counters;
mod scope;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use fabcheck::base::cancel::Cancel;
use fabcheck::base::error::{Error, InputError, Result};
use fabcheck::base::print::note;
use fabcheck::base::secrets::Secrets;
use fabcheck::engine::lease::Lease;
use fabcheck::engine::pool::Pool;
use fabcheck::hosts::{Host, slurm};
use fabcheck::spec::env::Env;
use fabcheck::spec::hosts::{self, HostSpec};

use crate::counters::Meters;
use crate::journal::Journal;
use crate::locked;
use crate::suite::Suite;

pub struct Site {
    pub pool: Pool,
    /// Variables for every program, which win over a test's own.
    pub forced: Env,
    /// The prefix of the build for every host, in place of their own.
    libfabric: Option<String>,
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
    pub fn open(
        file: Option<&Path>,
        lab: bool,
        forced: Env,
        libfabric: Option<String>,
        cancel: &Cancel,
    ) -> Result<Self> {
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
            libfabric,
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
        let spec = match listed(name).cloned().or_else(as_user) {
            Some(spec) => spec,
            // Who asks for emulated hosts does not mean to reach a real one.
            None if self.lab_ssh().is_some() => {
                return Err(InputError::unknown("lab host", name, self.pool.listed.hosts.keys()).into());
            }
            None => HostSpec::named(name),
        };
        Ok(HostSpec { libfabric: self.libfabric.clone().or(spec.libfabric.clone()), ..spec })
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
}
