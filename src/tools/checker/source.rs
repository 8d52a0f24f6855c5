//! Reads counters: this machine's in this process, and other hosts' through their agents.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fabcheck_agent::sysfs;

use super::sample::{Origin, Sample};
use crate::base::cancel::Cancel;
use crate::base::error::{Error, InputError, Result};
use crate::engine::lease::{Access, Lease};
use crate::engine::machine::{EndWatch, Machine, OnWait, ThisMachine};
use crate::engine::measure::{self, Measurement, TrafficOwner};
use crate::engine::pool::Pool;
use crate::hosts;
use crate::judge::counters::doubt::Doubt;
use crate::judge::counters::{self, Snapshot};
use crate::spec::hosts::{HostSource, HostSpec, Hosts};

/// The hosts that a command reads. One that fails gives samples with a `problem`.
pub struct Readers {
    readers: Vec<Reader>,
    _pool: Option<Pool>,
}

struct Reader {
    origin: Origin,
    machine: Result<Arc<dyn Machine>>,
}

/// A machine of which only some devices are read.
struct Narrowed(Arc<dyn Machine>, Vec<String>);

/// The counters around a command.
pub struct Measured<T> {
    pub before: Vec<Sample>,
    pub result: T,
    pub after: Vec<Sample>,
    pub doubt: Option<Doubt>,
}

impl Machine for Narrowed {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn identity(&self) -> &str {
        self.0.identity()
    }

    fn tick(&self) -> Duration {
        self.0.tick()
    }

    fn snapshot(&self, cancel: &Cancel) -> Result<Snapshot> {
        let mut snapshot = self.0.snapshot(cancel)?;
        keep_devices(&mut snapshot, &self.1);
        Ok(snapshot)
    }

    fn lock(&self, exclusive: bool, cancel: &Cancel, on_wait: OnWait<'_>) -> Result<Box<dyn Send>> {
        self.0.lock(exclusive, cancel, on_wait)
    }

    fn watch(&self, cancel: &Cancel) -> Result<EndWatch> {
        self.0.watch(cancel)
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
        let origin = Origin { name: sysfs::hostname(), hostname: sysfs::hostname(), identity: identity.clone() };
        let machine = Arc::new(ThisMachine { name: sysfs::hostname(), identity, sysfs: root.to_owned() });
        Ok(Self { readers: vec![Reader { origin, machine: Ok(machine) }], _pool: None })
    }

    pub fn connect(specs: &[HostSpec], cancel: &Cancel) -> Result<Self> {
        let pool = Pool::open(HostSource::Hosts(Hosts::default()), cancel)?;
        let readers = hosts::fan_out(specs, |spec| {
            let host = pool.get(spec, cancel);
            let facts = host.as_ref().map(|host| host.facts.clone()).unwrap_or_default();
            let origin = Origin { name: spec.name.clone(), hostname: facts.hostname, identity: facts.identity };
            Reader { origin, machine: host.map(|host| host as Arc<dyn Machine>) }
        });
        cancel.check()?;
        Ok(Self { readers, _pool: Some(pool) })
    }

    /// From now on reads only these devices, unless there are none.
    pub fn only(mut self, devices: &[String], cancel: &Cancel) -> Result<Self> {
        if !devices.is_empty() {
            check_devices(&self.read(cancel)?, devices)?;
            for machine in self.readers.iter_mut().filter_map(|reader| reader.machine.as_mut().ok()) {
                *machine = Arc::new(Narrowed(machine.clone(), devices.to_vec()));
            }
        }
        Ok(self)
    }

    fn samples(&self, read: impl Fn(&dyn Machine) -> Result<Snapshot> + Sync, cancel: &Cancel) -> Result<Vec<Sample>> {
        let sample = |reader: &Reader| reader.sample(reader.machine.clone().and_then(|machine| read(&*machine)));
        let samples = hosts::fan_out(&self.readers, sample);
        cancel.check()?;
        Ok(samples)
    }

    /// The counters as they read now, which may be from the kernel's cache.
    pub fn read(&self, cancel: &Cancel) -> Result<Vec<Sample>> {
        self.samples(|machine| machine.snapshot(cancel), cancel)
    }

    /// The counters with all that happened before this call.
    pub fn fresh(&self, cancel: &Cancel) -> Result<Vec<Sample>> {
        self.samples(|machine| measure::fresh(machine, cancel), cancel)
    }

    /// Measures `run`, unless the counters are in doubt before it. `watched` gives those of a host that matter.
    pub fn around<T>(
        &self,
        watched: impl Fn(&str) -> Vec<String>,
        run: impl FnOnce() -> Result<T>,
        cancel: &Cancel,
    ) -> Result<Measured<T>> {
        let subject =
            |reader: &Reader| Ok((reader.machine.clone()?, watched(&reader.origin.name), TrafficOwner::NewSessions));
        let measurement = Measurement::start(&self.readers.iter().map(subject).collect::<Result<Vec<_>>>()?, cancel)?;
        if let Some(doubt) = measurement.doubt() {
            return Err(Error::Harness(format!("{doubt}. The command was not run.")));
        }
        let samples =
            |reads: Vec<_>| self.readers.iter().zip(reads).map(|(reader, read)| reader.sample(read)).collect();
        let before = samples(measurement.meters().map(|meter| Ok(meter.latest())).collect());
        let result = run()?;
        let after = samples(measurement.read(cancel));
        cancel.check()?;
        let doubt = measurement.doubt().or_else(|| measurement.stale());
        Ok(Measured { before, result, after, doubt })
    }

    /// The shortest time between two reads that keeps both fresh on every host.
    pub fn cache_time(&self, samples: &[Sample]) -> Duration {
        let machines = self
            .readers
            .iter()
            .zip(samples)
            .filter_map(|(reader, sample)| Some((reader.machine.as_ref().ok()?, sample)));
        machines
            .map(|(machine, sample)| counters::cache_time(&sample.snapshot, machine.tick()))
            .max()
            .unwrap_or_default()
    }

    /// Holds the hosts as a case that counts does.
    pub fn lease(&self, cancel: &Cancel, on_wait: OnWait<'_>) -> Result<Lease> {
        let machines = self.readers.iter().map(|reader| reader.machine.as_deref().map_err(Clone::clone));
        let mut lease = Lease::default();
        lease.acquire(&machines.collect::<Result<Vec<_>>>()?, Access::Exclusive, cancel, on_wait).map(|()| lease)
    }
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
