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
use crate::base::error::{Error, Result};
use crate::base::payload;
use crate::base::temp::SweptDir;
use crate::hosts;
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
        let failed = |e: io::Error| Error::Harness(format!("the lab did not start: {e}"));
        let mut lab = Self { hosts: Vec::new(), state: SweptDir::new("fabcheck-lab-").map_err(failed)? };
        let state = lab.state.path().to_owned();
        let mut shared = [payload::AGENT, payload::DEVICE, payload::HMEM].into_iter();
        shared.try_for_each(|payload| payload.write_into(&state).map(drop)).map_err(failed)?;
        fs::create_dir(state.join("fabric")).and_then(|()| sshd::make_keys(&state)).map_err(failed)?;

        let numbered: Vec<_> = (0u8..).zip(models).collect();
        let started = hosts::fan_out(&numbered, |(index, model)| {
            LabHost::start(&lab.state, *index, model, &options.faults, cancel)
        });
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

impl Drop for Lab {
    /// The hosts end side by side, and before their files go.
    fn drop(&mut self) {
        self.hosts.iter_mut().for_each(|host| host.sshd.ask_to_end());
    }
}
