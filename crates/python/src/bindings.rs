//! The module `fabcheck._native`. `_native.pyi` describes it; records cross as JSON.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use fabcheck::base::cancel::{Cancel, LATENCY};
use fabcheck::base::error::{Error, Result};
use fabcheck::base::side::{Side, Sides};
use fabcheck::hosts::{Ending, KEEP_BYTES, Spawn};
use fabcheck::judge::counters::{self, Problem};
use fabcheck::spec::env::{self, Env};
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use serde_json::json;

use crate::broker::{self, Judging, Start};
use crate::{case, evidence, locked, site};

pyo3::create_exception!(fabcheck, InputError, PyValueError, "A fault in what was given: a file, a case or a name.");
pyo3::create_exception!(fabcheck, HarnessError, PyRuntimeError, "fabcheck could not tell, as when a host is lost.");

fn raise(error: Error) -> PyErr {
    match error {
        Error::Input(_) => InputError::new_err(error.to_string()),
        Error::Interrupted(_) => PyKeyboardInterrupt::new_err(()),
        Error::Host { .. } | Error::Harness(_) => HarnessError::new_err(error.to_string()),
    }
}

/// Does `work` without the GIL. If a signal's handler raises, as Ctrl-C's does, the work is
/// cancelled and has cleaned up before the exception goes on.
fn wait<T: Send>(py: Python<'_>, work: impl FnOnce(&Cancel) -> Result<T> + Send) -> PyResult<T> {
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

fn checked(variables: Env) -> Result<Env> {
    variables.iter().map(|(name, value)| env::variable(name, value).map_err(Error::usage)).collect()
}

#[pyclass(frozen, module = "fabcheck._native")]
struct Site(Arc<site::Site>);

#[pymethods]
impl Site {
    #[new]
    fn new(py: Python<'_>, file: Option<PathBuf>, lab: bool, forced: Env) -> PyResult<Self> {
        wait(py, |cancel| Ok(Self(Arc::new(site::Site::open(file.as_deref(), lab, checked(forced)?, cancel)?))))
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }

    fn file(&self) -> PyResult<Option<OsString>> {
        Ok(self.0.file_for_workers().map_err(raise)?.map(OsString::from))
    }

    fn names(&self) -> Vec<String> {
        self.0.hosts.hosts.keys().cloned().collect()
    }

    fn pairs(&self) -> Vec<(String, String)> {
        self.0.hosts.pairs.iter().map(|pair| (pair.server.clone(), pair.client.clone())).collect()
    }

    fn resolve(&self, name: &str) -> PyResult<(String, String)> {
        let spec = self.0.spec(name).map_err(raise)?;
        Ok((spec.name.clone(), spec.fabric_address().to_owned()))
    }

    fn facts(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Vec<(bool, Option<String>)>> {
        let hosts = wait(py, |cancel| self.0.connect(&names, cancel))?;
        Ok(hosts.iter().map(|host| (host.facts.emulated, host.instance_type().map(str::to_owned))).collect())
    }

    fn run(
        &self,
        py: Python<'_>,
        name: &str,
        argv: Vec<String>,
        env: Env,
        stdin: &[u8],
        timeout_s: Option<f64>,
    ) -> PyResult<(Option<i32>, String, String, f64)> {
        wait(py, |cancel| {
            let timeout = timeout_s.map(Duration::try_from_secs_f64).transpose();
            let timeout = timeout.map_err(|_| Error::usage("a timeout is a number of seconds, from 0 up"))?;
            let program = argv.first().cloned().ok_or_else(|| Error::usage("the command is empty"))?;
            let mut env = checked(env)?;
            env.extend(self.0.forced.clone());
            self.0.hold(&[name], false, cancel)?;
            let host = self.0.host(name, cancel)?;
            let line = fabcheck::base::quote::shell_line(&argv);
            let spawn = Spawn { argv, env: host.env(&env, None), keep_bytes: Some(KEEP_BYTES), ..Spawn::default() };
            let ran = host.run(spawn, stdin, timeout, cancel)?;
            let mut evidence = locked(&self.0.evidence);
            evidence.ran_command();
            let log = evidence.open_log(format!("command log, on {}", host.name()), line);
            evidence.append(log, ran.output.bytes());
            let status = match &ran.ending {
                Ending::Status(status) => Some(*status),
                Ending::Signal(signal) => Some(-signal),
                Ending::TimedOut => None,
                ending => return Err(host.fault(format!("{program} {ending}"))),
            };
            Ok((status, ran.stdout.text().into_owned(), ran.stderr.text().into_owned(), ran.time.as_secs_f64()))
        })
    }

    fn counters(&self, py: Python<'_>, name: &str, still: Vec<String>) -> PyResult<Snapshot> {
        let still: Vec<_> = still.iter().map(String::as_str).collect();
        wait(py, |cancel| self.0.counters(name, &still, cancel).map(Snapshot))
    }

    fn case(&self, py: Python<'_>, keys: &str, server: &str, client: &str) -> PyResult<String> {
        let outcome = wait(py, |cancel| case::run(&self.0, keys, Sides { server, client }, cancel))?;
        let record = &outcome.record;
        let details = fabcheck::tools::report::details(record, "".as_ref()).join("\n  ");
        let summary = format!("{} {}  {}\n  {details}", record.verdict, record.name, record.setting());
        let logs =
            Sides::from_fn(|side| String::from_utf8_lossy(outcome.logs[side.into()].as_deref().unwrap_or_default()));
        let sequence = outcome.trace.as_ref().map(|trace| trace.sequence());
        let summary = fabcheck::base::quote::printable(summary.trim_end());
        Ok(json!({ "record": record, "summary": summary, "logs": logs, "sequence": sequence }).to_string())
    }

    fn enter(&self, py: Python<'_>, names: Vec<String>, baseline: bool) {
        py.detach(|| self.0.enter(names, baseline));
    }

    fn leave(&self, py: Python<'_>) {
        py.detach(|| self.0.leave());
    }

    fn hold_alone(&self, py: Python<'_>) -> PyResult<()> {
        wait(py, |cancel| self.0.hold(&[], true, cancel))
    }

    fn round(&self) -> u32 {
        locked(&self.0.evidence).round
    }

    fn take_faults(&self) -> Vec<String> {
        std::mem::take(&mut locked(&self.0.evidence).faults)
    }

    fn sections(&self, py: Python<'_>) -> PyResult<Vec<(String, String)>> {
        wait(py, |cancel| Ok(self.0.sections(cancel)))
    }
}

#[pyclass(frozen, module = "fabcheck._native")]
struct Snapshot(counters::Snapshot);

#[pymethods]
impl Snapshot {
    fn values(&self) -> Delta {
        Delta(counters::Delta::since_start(&self.0))
    }

    fn device(&self, name: &str) -> Self {
        let mut only = self.0.clone();
        only.devices.retain(|device, _| device == name);
        Self(only)
    }

    fn since(&self, before: &Self) -> Delta {
        Delta(counters::Delta::between(&before.0, &self.0))
    }
}

#[pyclass(frozen, module = "fabcheck._native")]
struct Delta(counters::Delta);

#[pymethods]
impl Delta {
    fn names(&self) -> Vec<&str> {
        self.0.names().collect()
    }

    fn totals(&self) -> BTreeMap<String, u128> {
        self.0.totals()
    }

    fn get(&self, name: &str) -> PyResult<Option<u128>> {
        match self.0.get(name) {
            Ok(change) => Ok(Some(change)),
            Err(Problem::Absent) => Ok(None),
            Err(problem) => Err(HarnessError::new_err(format!("{name} {problem}"))),
        }
    }

    fn describe(&self) -> String {
        evidence::changes(&self.0)
    }
}

#[pyclass(frozen, module = "fabcheck._native")]
struct Broker(Mutex<Option<Arc<broker::Broker>>>);

impl Broker {
    fn running(&self) -> PyResult<Arc<broker::Broker>> {
        locked(&self.0).clone().ok_or_else(|| HarnessError::new_err("the pytest session has ended"))
    }
}

#[pymethods]
impl Broker {
    #[new]
    fn new(site: &Site, real_ssh: Option<PathBuf>, turns: Option<PathBuf>) -> PyResult<Self> {
        Ok(Self(Mutex::new(Some(Arc::new(broker::Broker::start(site.0.clone(), real_ssh, turns).map_err(raise)?)))))
    }

    fn dir(&self) -> PyResult<OsString> {
        Ok(self.running()?.dir().into())
    }

    fn admit(&self, py: Python<'_>, line: &str) -> PyResult<bool> {
        let broker = self.running()?;
        wait(py, |cancel| broker.admit(line, cancel))
    }

    fn announce(
        &self,
        py: Python<'_>,
        line: &str,
        is_server: bool,
        meeting: u64,
        fails_as_one: bool,
        strict: bool,
    ) -> PyResult<Option<usize>> {
        let (broker, side) = (self.running()?, if is_server { Side::Server } else { Side::Client });
        wait(py, |cancel| broker.announce(line, side, meeting, Judging { fails_as_one, strict }, cancel))
    }

    fn await_server(&self, py: Python<'_>, call: usize) -> PyResult<&'static str> {
        let broker = self.running()?;
        Ok(match wait(py, |cancel| broker.await_server(call, cancel))? {
            Start::Ready => "ready",
            Start::Assumed => "assumed",
            Start::Ended => "ended",
        })
    }

    fn end_test(&self, py: Python<'_>) -> PyResult<()> {
        let broker = self.running()?;
        py.detach(|| broker.end_test());
        Ok(())
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| drop(locked(&self.0).take()));
    }
}

/// Whether the assertion held, `None` if that cannot be told, and the values that decided it.
#[pyfunction]
fn check(assertion: &str, server: &Delta, client: &Delta) -> PyResult<(Option<bool>, String)> {
    let check = case::check(assertion, Sides { server: &server.0, client: &client.0 }).map_err(raise)?;
    Ok((check.held, check.sides()))
}

#[pyfunction]
#[pyo3(name = "main")]
fn command_line(py: Python<'_>, argv: Vec<OsString>) -> u8 {
    py.detach(|| fabcheck::cli::main(argv))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("CALL_VARIABLE", crate::frame::CALL_VARIABLE)?;
    module.add("InputError", module.py().get_type::<InputError>())?;
    module.add("HarnessError", module.py().get_type::<HarnessError>())?;
    module.add_class::<Site>()?;
    module.add_class::<Snapshot>()?;
    module.add_class::<Delta>()?;
    module.add_class::<Broker>()?;
    module.add_function(wrap_pyfunction!(check, module)?)?;
    module.add_function(wrap_pyfunction!(command_line, module)?)
}
