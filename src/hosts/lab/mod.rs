//! The lab: real sshd processes on loopback, each a host with its own software EFA device.
//!
//! Start at [`Lab`]. The engine knows nothing of it. All that the lab gives the engine is a hosts file.

pub mod accelerators;
mod files;
mod host;
mod model;
mod sshd;
pub mod standing;
pub mod sysfs;

use std::fs;
use std::io;
use std::path::Path;

use self::host::LabHost;
use crate::base::cancel::Cancel;
use crate::base::error::{Error, InputError, Result};
use crate::base::payload;
use crate::base::temp::SweptDir;
use crate::hosts;
use crate::spec::env::Env;
use crate::spec::hosts::{HostSource, Hosts};
use crate::spec::lab::LabOptions;

pub const MAX_HOSTS: usize = 250;

/// Dropping it removes it, and so does the death of this process.
pub struct Lab {
    hosts: Vec<LabHost>,
    state: SweptDir,
}

impl Lab {
    pub fn start(options: &LabOptions, cancel: &Cancel) -> Result<Self> {
        let models = model::models(options)?;
        if !(2..=MAX_HOSTS).contains(&models.len()) {
            return Err(Error::usage(format!("a lab has from 1 to {} pairs, not {}", MAX_HOSTS / 2, models.len() / 2)));
        }
        let names = Vec::from_iter((0..models.len() as u8).map(host::name));
        for broken in &options.broken {
            let at = names.iter().position(|name| *name == broken.host);
            let devices =
                models[at.ok_or_else(|| InputError::unknown("broken host", &broken.host, &names))?].device.devices;
            if let Some(device) = broken.device.filter(|device| *device >= devices) {
                let cause =
                    format!("{} has no device {device} to break: it has {devices}, counted from 0", broken.host);
                return Err(Error::usage(cause));
            }
        }
        let failed = |e: io::Error| Error::Harness(format!("the lab did not start: {e}"));
        let mut lab = Self { hosts: Vec::new(), state: SweptDir::new("fabcheck-lab-").map_err(failed)? };
        let state = lab.state.path().to_owned();
        let mut shared = [payload::AGENT, payload::DEVICE, payload::HMEM].into_iter();
        shared.try_for_each(|payload| payload.write_into(&state).map(drop)).map_err(failed)?;
        fs::create_dir(state.join("fabric")).and_then(|()| sshd::prepare(&state)).map_err(failed)?;

        let numbered: Vec<_> = (0u8..).zip(models).collect();
        let started =
            hosts::fan_out(&numbered, |(index, model)| LabHost::start(&lab.state, *index, model, options, cancel));
        cancel.check()?;
        lab.hosts = started.into_iter().collect::<io::Result<_>>().map_err(failed)?;
        files::write_known_hosts(&lab.hosts, &state).map_err(failed)?;
        files::write(&lab.hosts, &state, &state).map_err(failed)?;
        Ok(lab)
    }

    /// Holds `hosts.yaml`, `ssh_config` and `bin/ssh`.
    pub fn dir(&self) -> &Path {
        self.state.path()
    }

    pub fn hosts(&self) -> Result<Hosts> {
        match HostSource::load(&self.dir().join(files::HOSTS))? {
            HostSource::Hosts(hosts) => Ok(hosts),
            _ => Err(Error::Harness("the lab's hosts file names no host".into())),
        }
    }
}

/// What to lay over this process's variables for a command that is to run here as on `host`. `state` is the lab's folder.
pub fn variables_of(state: &Path, host: &str) -> Result<Env> {
    let known = (0..MAX_HOSTS as u8).map(host::name).take_while(|name| state.join(name).is_dir());
    if !known.clone().any(|name| name == host) {
        return Err(InputError::unknown("host", host, known).into());
    }
    let read =
        fs::read(state.join(host).join(host::VARIABLES)).and_then(|text| Ok(serde_json::from_slice::<Env>(&text)?));
    let mut env = read.map_err(|e| Error::Harness(format!("cannot read the lab's variables: {e}")))?;
    for (name, lab_first) in [("PATH", true), ("LD_LIBRARY_PATH", false), ("LD_PRELOAD", false)] {
        if let Some((labs, own)) = env.get_mut(name).zip(std::env::var(name).ok().filter(|own| !own.is_empty())) {
            *labs = if lab_first { format!("{labs}:{own}") } else { format!("{own}:{labs}") };
        }
    }
    // So MPI's launchers reach the lab's hosts by their names.
    let ssh = state.join(files::SSH).display().to_string();
    let launchers = ["HYDRA_LAUNCHER_EXEC", "OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent"];
    env.extend(launchers.map(|name| (name.to_owned(), ssh.clone())));
    env.insert("FABCHECK_LAB".into(), state.display().to_string());
    Ok(env)
}

impl Drop for Lab {
    /// The hosts end side by side, and before their files go.
    fn drop(&mut self) {
        self.hosts.iter_mut().for_each(|host| host.sshd.ask_to_end());
    }
}
