//! `fabcheck._native.Site`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fabcheck::base::error::{Error, Result};
use fabcheck::base::process::Ending;
use fabcheck::base::quote::{printable, shell_line};
use fabcheck::base::secrets::masked;
use fabcheck::base::side::Sides;
use fabcheck::engine::lease::{Access, Lease};
use fabcheck::engine::prepare::Needs;
use fabcheck::hosts::{KEEP_BYTES, Spawn};
use fabcheck::judge::verdict::{Judgement, Verdict};
use fabcheck::spec::env::{self, Env};
use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::counters::PySnapshot;
use super::waiting::{raise, wait};
use crate::forced::override_in_argv;
use crate::site::{Site, say_waiting};
use crate::{case, locked};

fn checked(variables: Env) -> Result<Env> {
    variables.iter().map(|(name, value)| env::variable(name, value).map_err(Error::usage)).collect()
}

/// The variant of an enum that has this name.
fn variant<T: DeserializeOwned>(name: &str) -> PyResult<T> {
    serde_json::from_value(name.into()).map_err(|e| raise(Error::usage(e.to_string())))
}

fn skip_and_reason(lack: Judgement) -> (bool, String) {
    (lack.verdict == Verdict::Skip, lack.reason.unwrap_or_default())
}

#[pyclass(frozen, name = "Site", module = "fabcheck._native")]
pub struct PySite(pub Arc<Site>);

#[pymethods]
impl PySite {
    #[new]
    fn new(py: Python<'_>, file: Option<PathBuf>, lab: bool, forced: Env, libfabric: Option<String>) -> PyResult<Self> {
        fabcheck::base::log::start(false).map_err(|e| raise(e.into()))?;
        wait(py, |cancel| Ok(Self(Arc::new(Site::open(file.as_deref(), lab, checked(forced)?, libfabric, cancel)?))))
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.pool.close());
    }

    fn file_for_workers(&self) -> PyResult<Option<OsString>> {
        Ok(self.0.file_for_workers().map_err(raise)?.map(OsString::from))
    }

    fn names(&self) -> Vec<String> {
        self.0.pool.listed.hosts.keys().cloned().collect()
    }

    fn pairs(&self) -> Vec<(String, String)> {
        self.0.pool.listed.pairs.iter().map(|pair| (pair.server.clone(), pair.client.clone())).collect()
    }

    fn resolve(&self, name: &str) -> PyResult<(String, String)> {
        let spec = self.0.spec(name).map_err(raise)?;
        Ok((spec.name.clone(), spec.fabric_address().to_owned()))
    }

    fn address_for(&self, py: Python<'_>, name: &str, peer: &str) -> PyResult<String> {
        wait(py, |cancel| self.0.host(name, cancel)?.address_for(&*self.0.host(peer, cancel)?, cancel))
    }

    fn facts(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Vec<(bool, Option<String>, String)>> {
        let hosts = wait(py, |cancel| self.0.connect(&names, cancel))?.into_iter();
        Ok(hosts
            .map(|host| (host.facts.emulated, host.instance_type().map(str::to_owned), host.facts.identity.clone()))
            .collect())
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
            let host = self.0.host(name, cancel)?;
            let env = host.env(&self.0.variables(&host, checked(env)?), None);
            self.0.hold(&[name], Access::Shared, cancel)?;
            let argv = override_in_argv(argv, &self.0.forced)?;
            let line = shell_line(&argv);
            let ran = host.run(
                Spawn { argv, env, keep_bytes: Some(KEEP_BYTES), ..Spawn::default() },
                stdin,
                timeout,
                cancel,
            )?;
            let mut journal = locked(&self.0.journal);
            let log = journal.open_log(format!("command log, on {}", host.name()), line);
            journal.append(log, ran.output.bytes());
            let status = match &ran.ending {
                Ending::Status(status) => Some(*status),
                Ending::Signal(signal) => Some(-signal),
                Ending::TimedOut => None,
                ending => return Err(host.fault(format!("{program} {ending}"))),
            };
            Ok((status, ran.stdout.text().into_owned(), ran.stderr.text().into_owned(), ran.time.as_secs_f64()))
        })
    }

    fn counters(&self, py: Python<'_>, name: &str, still: Vec<String>) -> PyResult<PySnapshot> {
        let still: Vec<_> = still.iter().map(String::as_str).collect();
        let reading = wait(py, |cancel| self.0.counters(name, &still, cancel))?;
        Ok(PySnapshot { site: self.0.clone(), reading, device: None })
    }

    fn case(&self, py: Python<'_>, keys: &str, server: &str, client: &str) -> PyResult<String> {
        let outcome = wait(py, |cancel| case::run(&self.0, keys, Sides { server, client }, cancel))?;
        let record = &outcome.record;
        let details = fabcheck::tools::report::details(record, "".as_ref()).join("\n  ");
        let summary = format!("{} {}  {}\n  {details}", record.verdict, record.name, record.setting());
        let logs = outcome.logs.map(|_, log| String::from_utf8_lossy(log.as_deref().unwrap_or_default()));
        let sequence = outcome.trace.as_ref().map(|trace| trace.sequence());
        let summary = printable(summary.trim_end());
        Ok(json!({ "record": record, "summary": summary, "logs": logs, "sequence": sequence }).to_string())
    }

    fn enter(&self, py: Python<'_>, names: Vec<String>, keeps_baselines: bool) {
        py.detach(|| self.0.enter(names, keeps_baselines));
    }

    fn leave(&self, py: Python<'_>) {
        py.detach(|| self.0.leave());
    }

    fn hold_alone(&self, py: Python<'_>) -> PyResult<()> {
        wait(py, |cancel| self.0.hold(&[], Access::Exclusive, cancel))
    }

    fn set_suite(
        &self,
        py: Python<'_>,
        name: &str,
        program: String,
        provider: Option<String>,
        env: Env,
    ) -> PyResult<Vec<String>> {
        wait(py, |cancel| {
            let host = self.0.host(name, cancel)?;
            let env = self.0.variables(&host, env);
            self.0.suite.set(&host, Needs { provider, fabtests: Some(program), env, ..Needs::default() });
            let mut lease = Lease::default();
            lease.acquire(&[&*host], Access::Shared, cancel, &say_waiting)?;
            let ignored = self.0.suite.prepare(&host, &[], cancel)?.notes;
            let login = masked(&host.facts.env).into_iter().filter(|(name, _)| name.starts_with("FI_"));
            let login = login.map(|(variable, value)| format!("the login on {name} sets {variable}={value}"));
            Ok(login.chain(ignored).collect())
        })
    }

    fn suite_lack(&self, py: Python<'_>, name: &str, requires: Vec<String>) -> PyResult<Option<(bool, String)>> {
        let requires = requires.iter().map(|name| variant(name)).collect::<PyResult<Vec<_>>>()?;
        let prepared = wait(py, |cancel| {
            self.0.hold(&[name], Access::Shared, cancel)?;
            self.0.suite.prepare(&*self.0.host(name, cancel)?, &requires, cancel)
        })?;
        Ok(prepared.lack.map(skip_and_reason))
    }

    fn forget_reads(&self) {
        locked(&self.0.journal).reads.rerun_changed();
    }

    fn assertion_evaluated(&self) {
        locked(&self.0.journal).reads.unchecked = false;
    }

    fn judge_reads(&self) -> bool {
        self.0.judge_reads();
        locked(&self.0.journal).reads.unchecked
    }

    fn why_counters_cannot_move(&self, py: Python<'_>) -> PyResult<Option<(bool, String)>> {
        let named = locked(&self.0.journal).reads.named.clone();
        wait(py, |cancel| {
            let lack = |(host, counter): &(String, String)| {
                self.0.suite.why_counter_cannot_move(&*self.0.host(host, cancel).ok()?, counter, cancel).ok()?
            };
            Ok(named.iter().filter_map(lack).map(skip_and_reason).min())
        })
    }

    fn take_findings(&self, kind: &str) -> PyResult<Vec<String>> {
        Ok(locked(&self.0.journal).take(variant(kind)?))
    }

    fn take_notes(&self) -> Vec<(&'static str, String)> {
        Vec::from_iter(std::mem::take(&mut locked(&self.0.journal).notes))
    }

    fn failure_sections(&self, py: Python<'_>) -> PyResult<Vec<(String, String)>> {
        wait(py, |cancel| Ok(self.0.failure_sections(cancel)))
    }

    fn scrub(&self, mut text: String) -> String {
        locked(&self.0.secrets).scrub(&mut text);
        text
    }
}
