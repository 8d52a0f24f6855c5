//! `fabcheck._native.Broker`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use fabcheck::base::side::Side;
use pyo3::prelude::*;

use super::site::PySite;
use super::waiting::{HarnessError, raise, wait};
use crate::broker::{Broker, ServerState};
use crate::locked;

#[pyclass(frozen, name = "Broker", module = "fabcheck._native")]
pub struct PyBroker(Mutex<Option<Arc<Broker>>>);

impl PyBroker {
    fn running(&self) -> PyResult<Arc<Broker>> {
        locked(&self.0).clone().ok_or_else(|| HarnessError::new_err("the pytest session has ended"))
    }
}

#[pymethods]
impl PyBroker {
    #[new]
    fn new(site: &PySite, real_ssh: Option<PathBuf>, among_workers: bool) -> PyResult<Self> {
        Ok(Self(Mutex::new(Some(Arc::new(Broker::start(site.0.clone(), real_ssh, among_workers).map_err(raise)?)))))
    }

    fn dir(&self) -> PyResult<OsString> {
        Ok(self.running()?.dir().into())
    }

    fn lease_for(&self, py: Python<'_>, line: &str) -> PyResult<()> {
        let broker = self.running()?;
        wait(py, |cancel| broker.lease_for(line, cancel))
    }

    fn announce(
        &self,
        py: Python<'_>,
        line: &str,
        is_server: bool,
        group: u64,
        fails_as_one: bool,
    ) -> PyResult<Option<usize>> {
        let (broker, side) = (self.running()?, if is_server { Side::Server } else { Side::Client });
        wait(py, |cancel| broker.announce(line, side, group, fails_as_one, cancel))
    }

    fn await_server(&self, py: Python<'_>, call: usize) -> PyResult<&'static str> {
        let broker = self.running()?;
        Ok(match wait(py, |cancel| broker.await_server(call, cancel))? {
            ServerState::Ready => "ready",
            ServerState::Assumed => "assumed",
            ServerState::Ended => "ended",
        })
    }

    fn judge(&self, py: Python<'_>, test_has_ended: bool) -> PyResult<()> {
        let broker = self.running()?;
        wait(py, |cancel| broker.judge(test_has_ended, cancel))
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| drop(locked(&self.0).take()));
    }
}
