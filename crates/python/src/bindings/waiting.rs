//! Calls into the engine that may wait, and its errors as exceptions.

use std::sync::mpsc;

use fabcheck::base::cancel::{Cancel, LATENCY};
use fabcheck::base::error::{Error, Result};
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

pyo3::create_exception!(fabcheck, InputError, PyValueError, "A fault in what was given: a file, a case or a name.");
pyo3::create_exception!(fabcheck, HarnessError, PyRuntimeError, "fabcheck could not tell, as when a host is lost.");

pub fn raise(error: Error) -> PyErr {
    match error {
        Error::Input(_) => InputError::new_err(error.to_string()),
        Error::Interrupted(_) => PyKeyboardInterrupt::new_err(()),
        Error::Host { .. } | Error::Harness(_) => HarnessError::new_err(error.to_string()),
    }
}

/// Does `work` without the GIL. If a signal's handler raises, as Ctrl-C's does, the work is
/// cancelled and has cleaned up before the exception goes on.
pub fn wait<T: Send>(py: Python<'_>, work: impl FnOnce(&Cancel) -> Result<T> + Send) -> PyResult<T> {
    let cancel = &Cancel::default();
    py.detach(|| {
        std::thread::scope(|scope| {
            let (done, result) = mpsc::channel();
            scope.spawn(move || drop(done.send(work(cancel))));
            loop {
                match result.recv_timeout(LATENCY) {
                    Ok(result) => return result.map_err(raise),
                    Err(mpsc::RecvTimeoutError::Timeout) => {
                        Python::attach(|py| py.check_signals()).inspect_err(|_| cancel.cancel())?;
                    }
                    Err(mpsc::RecvTimeoutError::Disconnected) => {
                        return Err(HarnessError::new_err("fabcheck panicked"));
                    }
                }
            }
        })
    })
}
