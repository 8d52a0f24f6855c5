//! Asks a host's libfabric what it can do. Answers are kept for the connection's life.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Host, KEEP_BYTES, LIBRARY_FOLDERS, Spawn};
use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::base::process::{Ending, Finished};
use crate::judge::{diagnosis, variables};
use crate::spec::env::Env;

const LIMIT: Duration = Duration::from_secs(60);

/// The output of `fabcheck-workload probe`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Probe {
    pub libfabric: Option<Libfabric>,
    pub problem: Option<String>,
    /// There is a libfabric, and the loader refuses it.
    #[serde(default)]
    pub unloadable: bool,
    pub providers: Vec<String>,
    #[serde(default)]
    pub fabrics: Vec<String>,
    #[serde(default)]
    pub domains: Vec<String>,
    /// The `FI_*` variables that it defines.
    #[serde(default)]
    pub variables: BTreeMap<String, variables::Kind>,
    pub capabilities: BTreeMap<String, Presence>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Libfabric {
    pub version: String,
    pub path: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Presence {
    pub present: bool,
    pub lack: Option<Lack>,
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Lack {
    /// It was left out of libfabric, which is not the host's fault.
    NotBuilt,
    Absent,
}

impl Probe {
    pub fn has_provider(&self, core: &str) -> bool {
        self.providers.iter().any(|found| found.eq_ignore_ascii_case(core))
    }
}

/// Whether a variable can change what a host has. The rest, a case's tuning and faults among it,
/// is left out of the probe: a capability that a case switches off must fail it, not skip it.
fn selects_software(name: &str) -> bool {
    name.starts_with("LD_") || matches!(name, "PATH" | "FI_PROVIDER_PATH" | "CUDA_VISIBLE_DEVICES")
}

impl Host {
    /// The host's own variables, and those of `env` that select software.
    fn software_env(&self, env: &Env) -> Env {
        let selecting = env.clone().into_iter().filter(|(name, _)| selects_software(name));
        self.spec.env.clone().into_iter().chain(selecting).collect()
    }

    /// Runs a program that only tells about the host, unless it has answered before.
    fn answer(&self, argv: Vec<String>, env: Env, cancel: &Cancel) -> Result<Arc<Finished>> {
        let key = (env, argv);
        let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(answer) = answers.get(&key) {
            return Ok(answer.clone());
        }
        let spawn = Spawn { argv: key.1.clone(), env: key.0.clone(), keep_bytes: Some(KEEP_BYTES), ..Spawn::default() };
        let answer = Arc::new(self.run(spawn, &[], Some(LIMIT), cancel)?);
        if answer.ending == Ending::Status(0) {
            answers.insert(key, answer.clone());
        }
        Ok(answer)
    }

    fn script(&self, script: &str, args: &[&str], env: &Env, cancel: &Cancel) -> Result<String> {
        let argv = ["/bin/sh", "-c", script, "sh"].iter().chain(args).map(|arg| (*arg).to_owned()).collect();
        Ok(self.answer(argv, self.software_env(env), cancel)?.stdout.text().into_owned())
    }

    /// `env` is from [`Host::env`]. With a `provider`, only that one is looked for.
    pub fn probe(&self, env: &Env, provider: Option<&str>, cancel: &Cancel) -> Result<Probe> {
        self.probe_under(self.software_env(env), provider, cancel)
    }

    /// Like [`Host::probe`], but under every variable of `env`, those that switch something off too.
    pub fn probe_under(&self, env: Env, provider: Option<&str>, cancel: &Cancel) -> Result<Probe> {
        let mut argv = vec![self.workload(cancel)?, "probe".into()];
        argv.extend(provider.into_iter().flat_map(|provider| ["--provider".into(), provider.into()]));
        let ran = self.answer(argv, self.with_sanitizer(env, cancel)?, cancel)?;
        let probe = ran.stdout.text().lines().find_map(|line| serde_json::from_str(line).ok());
        probe.filter(|_| ran.ending == Ending::Status(0)).ok_or_else(|| {
            self.fault(format!(
                "the probe of its libfabric {}: {}",
                ran.ending,
                diagnosis::explanation(&ran).unwrap_or_default()
            ))
        })
    }

    /// `env`, changed so that a probe loads the libfabric that `program` does. fabtests usually
    /// finds its own through a path that was set when it was linked.
    pub fn env_as_for(&self, program: &str, env: &Env, cancel: &Cancel) -> Result<Env> {
        let libraries = self.script(r#"ldd "$(command -v "$1")"; true"#, &[program], env, cancel)?;
        let folder = libraries
            .lines()
            .find_map(|line| line.trim().strip_prefix("libfabric.so.1 => ")?.rsplit_once("/libfabric.so.1"));
        let mut env = env.clone();
        folder.into_iter().for_each(|(folder, _)| self.search_first(&mut env, "LD_LIBRARY_PATH", folder));
        Ok(env)
    }

    /// Whether `library` is the libfabric of the build at `prefix`, through whatever links.
    pub fn is_of_build(&self, library: &str, prefix: &str, cancel: &Cancel) -> Result<bool> {
        let script = r#"found=$1; shift; for own; do [ "$found" -ef "$own" ] && echo yes; done; true"#;
        let own = LIBRARY_FOLDERS.map(|folder| format!("{prefix}/{folder}/libfabric.so.1"));
        let args: Vec<_> = [library].into_iter().chain(own.iter().map(String::as_str)).collect();
        Ok(self.script(script, &args, &Env::new(), cancel)?.contains("yes"))
    }

    /// `env`, changed so that a program which was built without a sanitizer can load a libfabric that was built with
    /// one. The sanitizer's runtime must then be the first library in the process.
    pub fn with_sanitizer(&self, mut env: Env, cancel: &Cancel) -> Result<Env> {
        let script = "LD_TRACE_LOADED_OBJECTS=1 LD_PRELOAD=libfabric.so.1 /bin/sh; true";
        let libraries = self.script(script, &[], &env, cancel)?;
        let is_runtime = |name: &str| ["libasan.", "libtsan.", "libclang_rt."].iter().any(|own| name.starts_with(own));
        let runtime =
            libraries.lines().filter_map(|line| line.trim().split_once(" => ")).find(|(name, _)| is_runtime(name));
        if let Some((path, _)) = runtime.and_then(|(_, found)| found.rsplit_once(" (")) {
            self.search_first(&mut env, "LD_PRELOAD", path);
        }
        Ok(env)
    }
}
