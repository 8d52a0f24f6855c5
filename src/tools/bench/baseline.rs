//! A build's times, stored for later gates.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::Write;
use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::ratio::MIN_ROUNDS;
use crate::base::error::{Error, InputError, Result};
use crate::base::quote::shell_line;
use crate::base::secrets;
use crate::base::side::{Side, Sides};
use crate::base::text;
use crate::spec::env::Env;
use crate::spec::plan::{Case, Wiring};
use crate::store::record::{CaseRecord, HostRecord, Run};

const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 64 << 20;
const SAVE_AGAIN: &str = "Make a new baseline with --save.";

/// By size in bytes, the microseconds of a transfer in each round.
pub type Times = BTreeMap<u64, Vec<f64>>;

#[derive(Debug, Serialize, Deserialize)]
pub struct Baseline {
    baseline_format: u32,
    fabcheck: String,
    started: String,
    hosts: IndexMap<String, HostRecord>,
    pub cases: IndexMap<String, Entry>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The client's command. This and the next three fields show whether the case has changed since.
    command: String,
    /// Empty if the case has no server. A baseline may lack this and the next two.
    server_command: Option<String>,
    env: Option<Sides<Env>>,
    same_host: Option<bool>,
    libfabric: Sides<Option<String>>,
    /// The hash of each side's libfabric.
    #[serde(default)]
    sha256: Sides<Option<String>>,
    pub times_us: Times,
}

impl Entry {
    /// What has changed in the case since it was measured.
    fn change(&self, case: &Case) -> Option<String> {
        let of_command = |side: Side, then: &String| {
            let [then, now] = [then, &command(case, side)]
                .map(|line| if line.is_empty() { "absent".into() } else { format!("`{line}`") });
            (then != now).then(|| format!("the {side}'s command was {then}, and is now {now}"))
        };
        let of_env = |(side, then): (Side, &Env)| {
            let (plain, now) = (&case.env[side], &secrets::labelled(&case.env[side]));
            let differs = |name: &&String| [plain, now].iter().all(|now| then.get(*name) != now.get(*name));
            let name = then.keys().chain(now.keys()).find(differs)?;
            let [then, now] = [then, now].map(|env| env.get(name).map_or("unset".into(), |value| format!("`{value}`")));
            Some(format!("the {side}'s {name} was {then}, and is now {now}"))
        };
        let of_hosts =
            |then: bool| (then != case.same_host).then(|| format!("same_host was {then}, and is now {}", !then));
        of_command(Side::Client, &self.command)
            .or_else(|| of_command(Side::Server, self.server_command.as_ref()?))
            .or_else(|| self.env.as_ref()?.iter().find_map(of_env))
            .or_else(|| of_hosts(self.same_host?))
    }
}

/// The folder of a program is left out, since it may be what differs between builds.
fn command(case: &Case, side: Side) -> String {
    let mut argv = case.program.argv(side.into(), case.provider.as_deref(), &Wiring::UNKNOWN).unwrap_or_default();
    if let Some(program) = argv.first_mut() {
        *program = program.rsplit('/').next().unwrap_or_default().to_owned();
    }
    shell_line(argv)
}

impl Baseline {
    pub fn new(run: &Run) -> Self {
        let (fabcheck, started, hosts) = (run.fabcheck.clone(), run.started.clone(), run.hosts.clone());
        Self { baseline_format: FORMAT, fabcheck, started, hosts, cases: IndexMap::new() }
    }

    /// `case` is as the suite has it, without the command line's variables.
    pub fn add(&mut self, case: &Case, record: &CaseRecord, times_us: Times) {
        let entry = Entry {
            command: command(case, Side::Client),
            server_command: Some(command(case, Side::Server)),
            env: Some(Sides::from_fn(|side| secrets::labelled(&case.env[side]))),
            same_host: Some(case.same_host),
            libfabric: Sides::from_fn(|side| record.version(side).cloned()),
            sha256: Sides::from_fn(|side| Some(record.libraries.first(side)?.as_ref()?.sha256.clone())),
            times_us,
        };
        self.cases.insert(case.name.clone(), entry);
    }

    pub fn load(path: &Path) -> Result<Self, InputError> {
        Self::parse(&text::read(path, MAX_BYTES)?).map_err(|e| e.in_file(path))
    }

    fn parse(text: &str) -> Result<Self, InputError> {
        #[derive(Deserialize)]
        struct Version {
            baseline_format: u32,
        }
        let wrong =
            |e: serde_json::Error| InputError::new(format!("it is not a baseline: {e}")).at(e.line()).cure(SAVE_AGAIN);
        let format = serde_json::from_str::<Version>(text).map_err(wrong)?.baseline_format;
        if format > FORMAT {
            let cause = format!("it has format {format}, and this fabcheck reads up to {FORMAT}");
            return Err(InputError::new(cause).cure("Use a newer fabcheck."));
        }
        let baseline: Self = serde_json::from_str(text).map_err(wrong)?;
        let usable = |times: &Vec<f64>| times.len() >= MIN_ROUNDS && times.iter().all(|time| *time > 0.0);
        match baseline.cases.iter().find(|(_, entry)| entry.times_us.is_empty() || !entry.times_us.values().all(usable))
        {
            Some((name, _)) => {
                Err(InputError::new(format!("`{name}` needs {MIN_ROUNDS} positive times of each size"))
                    .cure(SAVE_AGAIN))
            }
            None => Ok(baseline),
        }
    }

    /// Refuses a case that has changed since it was measured, or that is no longer `in_suites`: the
    /// gate would pass without it.
    pub fn check_cases(&self, cases: &[Case], in_suites: &[String]) -> Result<(), InputError> {
        if let Some(name) = self.cases.keys().find(|name| !in_suites.contains(name)) {
            let cure = "Give its suite too, with -k if it is not to run. Or make a new baseline with --save.";
            return Err(InputError::new(format!("it has `{name}`, which none of the suites has")).cure(cure));
        }
        for case in cases {
            if let Some(change) = self.cases.get(&case.name).and_then(|entry| entry.change(case)) {
                let cause = format!("`{}` has changed: {change}", case.name);
                return Err(InputError::new(cause).cure(SAVE_AGAIN));
            }
        }
        Ok(())
    }

    /// Refuses hosts of another kind, whose times would say nothing about a build.
    pub fn check_hosts(&self, hosts: &IndexMap<String, HostRecord>) -> Result<(), InputError> {
        let kind = |host: &HostRecord| {
            let words = [host.emulated.then_some("emulated"), host.instance_type.as_deref(), Some(&host.arch)];
            words.into_iter().flatten().collect::<Vec<_>>().join(" ")
        };
        let [then, now] = [&self.hosts, hosts]
            .map(|hosts| Vec::from_iter(hosts.values().map(kind).collect::<BTreeSet<_>>()).join(" and "));
        if then == now {
            return Ok(());
        }
        Err(InputError::new(format!("it was measured on {then}, and these hosts are {now}")).cure(SAVE_AGAIN))
    }

    /// Replaces the file atomically.
    pub fn save(&self, path: &Path) -> Result<()> {
        let write = || {
            let mut file = partial(path)?;
            writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
            file.persist(path).map(drop).map_err(|e| e.error)
        };
        write().map_err(Error::writing(path))
    }

    /// Checks before measuring that `path` can be written, and that it holds nothing but a baseline.
    pub fn check_target(path: &Path) -> Result<()> {
        if path.metadata().is_ok_and(|file| file.len() > 0)
            && !text::read(path, MAX_BYTES)?.contains("\"baseline_format\"")
        {
            return Err(InputError::new("it exists, and is not a baseline")
                .in_file(path)
                .cure("Give --save another file.")
                .into());
        }
        partial(path).map(drop).map_err(Error::writing(path))
    }
}

impl fmt::Display for Baseline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let build = |entry: &Entry, side: Side| {
            let hash = entry.sha256[side].as_ref().map(|hash| format!(" {hash:.12}")).unwrap_or_default();
            Some(format!("{}{hash}", entry.libfabric[side].as_ref()?))
        };
        let builds = self.cases.values().flat_map(|entry| Side::BOTH.map(|side| build(entry, side))).flatten();
        let versions = Vec::from_iter(builds.collect::<BTreeSet<_>>());
        write!(f, "the baseline of {}", self.started)?;
        if versions.is_empty() { Ok(()) } else { write!(f, " (libfabric {})", versions.join(", ")) }
    }
}

fn partial(path: &Path) -> std::io::Result<tempfile::NamedTempFile> {
    let dir = path.parent().unwrap_or(path);
    std::fs::create_dir_all(dir)?;
    tempfile::Builder::new().permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666)).tempfile_in(dir)
}
