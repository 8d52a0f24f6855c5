//! Reads counters: this machine's in this process, and other hosts' through their agents.

use std::any::Any;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fabcheck_agent::{lock, sysfs};

use super::sample::{Origin, Sample};
use crate::base::cancel::{self, Cancel};
use crate::base::error::{Error, InputError, Result};
use crate::engine::settle::{self, Source};
use crate::hosts::{self, Host};
use crate::judge::counters::Snapshot;
use crate::spec::hosts::HostSpec;

/// The hosts that a command reads. One that fails gives samples with a `problem`.
pub struct Readers(Vec<Reader>);

struct Reader {
    origin: Origin,
    place: Result<Place>,
    /// The devices to keep, or empty for all.
    devices: Vec<String>,
}

enum Place {
    Local(PathBuf),
    Remote(Box<Host>),
}

impl Source for Reader {
    fn name(&self) -> &str {
        &self.origin.name
    }

    fn tick(&self) -> Duration {
        match &self.place {
            Ok(Place::Remote(host)) => host.tick(),
            _ => sysfs::tick(),
        }
    }

    fn snapshot(&self, cancel: &Cancel) -> Result<Snapshot> {
        let mut snapshot = match self.place.as_ref().map_err(Clone::clone)? {
            Place::Local(root) => sysfs::snapshot(root).map_err(|e| Error::Harness(format!("cannot read {e}")))?,
            Place::Remote(host) => host.snapshot(cancel)?,
        };
        keep_devices(&mut snapshot, &self.devices);
        Ok(snapshot)
    }
}

impl Reader {
    fn sample(&self, read: Result<Snapshot>) -> Sample {
        let problem = read.as_ref().err().map(|e| match e {
            Error::Host { cause, .. } => cause.clone(),
            e => e.to_string(),
        });
        Sample {
            origin: self.origin.clone(),
            time: Some(jiff::Timestamp::now()),
            snapshot: read.unwrap_or_default(),
            problem,
        }
    }
}

impl Readers {
    pub fn local(root: &Path) -> Result<Self> {
        let fault = |cause: String| {
            InputError::new(cause).cure("--sysfs takes the folder that holds class/infiniband, such as /sys.")
        };
        let identity = std::fs::read_dir(root).and_then(|_| sysfs::identity(root));
        let identity = identity.map_err(|e| fault(format!("cannot read the sysfs root {}: {e}", root.display())))?;
        if !root.join("class").exists() && (root.ends_with("class/infiniband") || root.join("infiniband").exists()) {
            return Err(fault(format!("{} is below the sysfs root", root.display())).into());
        }
        let origin = Origin { name: sysfs::hostname(), hostname: sysfs::hostname(), identity };
        Ok(Self(vec![Reader { origin, place: Ok(Place::Local(root.to_owned())), devices: Vec::new() }]))
    }

    pub fn connect(specs: &[HostSpec], cancel: &Cancel) -> Result<Self> {
        let readers = hosts::fan_out(specs, |spec| {
            let host = Host::connect(spec, cancel);
            let facts = host.as_ref().map(|host| host.facts.clone()).unwrap_or_default();
            let origin = Origin { name: spec.name.clone(), hostname: facts.hostname, identity: facts.identity };
            Reader { origin, place: host.map(|host| Place::Remote(Box::new(host))), devices: Vec::new() }
        });
        cancel.check()?;
        Ok(Self(readers))
    }

    /// From now on reads only these devices, unless there are none.
    pub fn only(mut self, devices: &[String], cancel: &Cancel) -> Result<Self> {
        if !devices.is_empty() {
            check_devices(&self.read(cancel)?, devices)?;
            self.0.iter_mut().for_each(|reader| reader.devices = devices.to_vec());
        }
        Ok(self)
    }

    /// The counters as they read now, which may be from the kernel's cache.
    pub fn read(&self, cancel: &Cancel) -> Result<Vec<Sample>> {
        let samples = hosts::fan_out(&self.0, |reader| reader.sample(reader.snapshot(cancel)));
        cancel.check()?;
        Ok(samples)
    }

    /// The counters with all that happened before this call.
    pub fn fresh(&self, cancel: &Cancel) -> Result<Vec<Sample>> {
        Ok(self.settled(&|_| Vec::new(), cancel)?.0)
    }

    /// Fresh counters once each host's `watched` ones stand still, and a word on any that would not.
    pub fn settled<'a>(
        &self,
        watched: &(dyn Fn(&str) -> Vec<&'a str> + Sync),
        cancel: &Cancel,
    ) -> Result<(Vec<Sample>, Option<String>)> {
        let reads = hosts::fan_out(&self.0, |reader| {
            let settled = settle::snapshot(reader, &watched(reader.name()), cancel);
            let restless = settled.as_ref().ok().and_then(|settled| settled.restless.clone());
            (reader.sample(settled.map(|settled| settled.snapshot)), restless)
        });
        cancel.check()?;
        let (samples, restless): (_, Vec<_>) = reads.into_iter().unzip();
        Ok((samples, restless.into_iter().flatten().next()))
    }

    /// The shortest time between two reads that keeps both fresh on every host.
    pub fn cache_time(&self, samples: &[Sample]) -> Duration {
        let times = self
            .0
            .iter()
            .zip(samples)
            .map(|(reader, sample)| crate::judge::counters::cache_time(&sample.snapshot, reader.tick()));
        times.max().unwrap_or_default()
    }

    /// Holds the hosts, as a case that counts does, until the result is dropped.
    pub fn hold(&self, cancel: &Cancel, on_wait: &dyn Fn(&str)) -> Result<Box<dyn Any>> {
        let mut hosts = Vec::new();
        for reader in &self.0 {
            match reader.place.as_ref().map_err(Clone::clone)? {
                Place::Local(root) => return Ok(Box::new(hold_here(root, cancel, &|| on_wait(reader.name()))?)),
                Place::Remote(host) => hosts.push(&**host),
            }
        }
        Ok(Box::new(hosts::lock(&hosts, true, cancel, on_wait)?))
    }
}

fn hold_here(root: &Path, cancel: &Cancel, on_wait: &dyn Fn()) -> Result<File> {
    let told = std::sync::Once::new();
    let held = lock::acquire(root, true, || {
        told.call_once(on_wait);
        cancel.sleep(cancel::LATENCY).is_ok()
    });
    cancel.check()?;
    held.map_err(|e| Error::Harness(format!("cannot lock {}: {e}", root.display())))
}

/// An empty `names` keeps all.
pub fn keep_devices(snapshot: &mut Snapshot, names: &[String]) {
    snapshot.devices.retain(|name, _| names.is_empty() || names.contains(name));
}

/// Refuses a name that no host has, unless a host that was not read may have it.
pub fn check_devices(samples: &[Sample], names: &[String]) -> Result<(), InputError> {
    let known: std::collections::BTreeSet<_> =
        samples.iter().flat_map(|sample| sample.snapshot.devices.keys()).collect();
    match names.iter().find(|name| !known.contains(name)) {
        Some(name) if samples.iter().all(|sample| sample.problem.is_none()) => {
            Err(InputError::unknown("device", name, known))
        }
        _ => Ok(()),
    }
}
