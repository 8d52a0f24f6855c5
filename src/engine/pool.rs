//! Connections to hosts: made on first use, and again after a host was lost.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::hosts::{self, Host, site};
use crate::spec::hosts::{HostSource, HostSpec, Hosts};

type Slot = Arc<Mutex<Option<Arc<Host>>>>;

pub struct Pool {
    /// The hosts that the site lists. Others can be connected to as well.
    pub listed: Hosts,
    lab_dir: Option<PathBuf>,
    /// The connections by name, and the lab or Slurm job that they need. `None` once it is closed.
    open: Mutex<Option<(HashMap<String, Slot>, site::OpenSite)>>,
}

impl Pool {
    /// Starts the lab or asks Slurm, if the site says so. It connects to nothing yet.
    pub fn open(site: HostSource, cancel: &Cancel) -> Result<Self> {
        let open = site::open(site, cancel)?;
        let lab_dir = open.lab.as_ref().map(|lab| lab.dir().to_owned());
        Ok(Self { listed: open.hosts.clone(), lab_dir, open: Mutex::new(Some((HashMap::new(), open))) })
    }

    /// The folder of the lab that was started for this pool.
    pub fn lab_dir(&self) -> Option<&Path> {
        self.lab_dir.as_deref()
    }

    pub fn get(&self, spec: &HostSpec, cancel: &Cancel) -> Result<Arc<Host>> {
        cancel.check()?;
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let (slots, _) = open.as_mut().ok_or_else(|| Error::usage("the site is closed"))?;
        let slot = slots.entry(spec.name.clone()).or_default().clone();
        drop(open);
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        match slot.as_ref().filter(|host| host.lost().is_none()) {
            Some(host) => Ok(host.clone()),
            None => Ok(slot.insert(Arc::new(Host::connect(spec, cancel)?)).clone()),
        }
    }

    /// Connects to all at once. The error names each that could not be reached.
    pub fn get_all(&self, specs: &[&HostSpec], cancel: &Cancel) -> Result<Vec<Arc<Host>>> {
        let hosts = hosts::fan_out(specs, |spec| self.get(spec, cancel));
        cancel.check()?;
        let mut faults: Vec<_> = hosts.iter().filter_map(|host| Some(host.as_ref().err()?.to_string())).collect();
        faults.dedup();
        if faults.len() > 1 { Err(Error::Harness(faults.join("\n"))) } else { hosts.into_iter().collect() }
    }

    /// Ends the connections, and then what was started for them.
    pub fn close(&self) {
        let Some((slots, started)) = self.open.lock().unwrap_or_else(PoisonError::into_inner).take() else { return };
        // Closing a host takes a round trip, so all are closed at once.
        std::thread::scope(|scope| slots.into_values().for_each(|slot| drop(scope.spawn(move || drop(slot)))));
        drop(started);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.close();
    }
}
