//! `fabcheck._native.Snapshot` and `Delta`.

use std::collections::BTreeMap;
use std::sync::Arc;

use fabcheck::base::side::Sides;
use fabcheck::judge::counters::{Delta, Problem};
use pyo3::prelude::*;

use super::waiting::{HarnessError, raise};
use crate::counters::{self, Change, HostRead};
use crate::site::Site;
use crate::{case, journal, locked};

#[pyclass(frozen, name = "Snapshot", module = "fabcheck._native")]
pub struct PySnapshot {
    pub site: Arc<Site>,
    pub reading: HostRead,
    /// The device that it is narrowed to.
    pub device: Option<String>,
}

impl PySnapshot {
    fn narrowed(&self) -> HostRead {
        let mut reading = self.reading.clone();
        reading.snapshot.devices.retain(|name, _| self.device.as_ref().is_none_or(|only| only == name));
        reading
    }

    fn delta(&self, delta: Delta, changes: Vec<Change>) -> PyDelta {
        PyDelta { site: self.site.clone(), host: self.reading.host.clone(), delta, changes }
    }
}

#[pymethods]
impl PySnapshot {
    fn values(&self) -> PyDelta {
        self.delta(Delta::since_start(&self.narrowed().snapshot), Vec::new())
    }

    fn device(&self, name: String) -> Self {
        Self { site: self.site.clone(), reading: self.reading.clone(), device: Some(name) }
    }

    fn since(&self, before: &Self) -> PyResult<PyDelta> {
        let whole = self.reading.since(&before.reading);
        match &whole.doubt {
            Some(doubt) => Err(HarnessError::new_err(doubt.to_string())),
            None => Ok(self.delta(self.narrowed().since(&before.narrowed()).delta, vec![whole])),
        }
    }
}

#[pyclass(frozen, name = "Delta", module = "fabcheck._native")]
pub struct PyDelta {
    site: Arc<Site>,
    host: String,
    delta: Delta,
    /// What was seen meanwhile of all devices, on this host and on its peer.
    changes: Vec<Change>,
}

impl PyDelta {
    /// Whether counters are stale depends on which ones a test looks at.
    fn look_at(&self, names: &[String]) -> PyResult<()> {
        locked(&self.site.journal).reads.named.extend(names.iter().map(|name| (self.host.clone(), name.clone())));
        counters::stale(&self.changes, names).map_or(Ok(()), |stale| Err(HarnessError::new_err(stale.to_string())))
    }
}

#[pymethods]
impl PyDelta {
    fn names(&self) -> Vec<&str> {
        self.delta.names().collect()
    }

    fn totals(&self) -> BTreeMap<String, u128> {
        self.delta.totals()
    }

    fn get(&self, name: &str) -> PyResult<Option<u128>> {
        self.look_at(&[name.to_owned()])?;
        match self.delta.get(name) {
            Ok(change) => Ok(Some(change)),
            Err(Problem::Absent) => Ok(None),
            Err(problem) => Err(HarnessError::new_err(format!("{name} {problem}"))),
        }
    }

    fn with_peer(&self, peer: &Self) -> Self {
        let changes = [&self.changes[..], &peer.changes].concat();
        Self { site: self.site.clone(), host: self.host.clone(), delta: self.delta.clone(), changes }
    }

    fn describe(&self) -> String {
        journal::changes(&self.delta)
    }
}

/// Whether the assertion held, `None` if that cannot be told, and the values that decided it.
#[pyfunction]
pub fn check(assertion: &str, server: &PyDelta, client: &PyDelta) -> PyResult<(Option<bool>, String)> {
    let (check, counters) =
        case::check(assertion, Sides { server: &server.delta, client: &client.delta }).map_err(raise)?;
    server.look_at(&counters)?;
    Ok((check.held, check.sides()))
}
