//! What a run stores: the contents of `run.json`.
//!
//! Stored runs must open in every later release. So a field that is added needs a default, and
//! none is renamed or removed without a migration in [`folder`].

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::base::error::Status;
use crate::base::quote::shell_line;
use crate::base::side::Sides;
use crate::hosts::Ending;
use crate::judge::results::Row;
use crate::spec::env::Env;
use crate::spec::expr::Check;

pub const FORMAT: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    pub format: u32,
    /// The version of fabcheck that made it.
    pub fabcheck: String,
    /// In RFC 3339.
    pub started: String,
    /// Whether any host's device is the software one.
    pub emulated: bool,
    /// False if the run was cut short.
    pub complete: bool,
    /// How many cases it set out to run.
    pub planned: usize,
    /// Set if it is one part of a larger plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<ShardRecord>,
    pub hosts: IndexMap<String, HostRecord>,
    /// The tries that did not pass, of each case that is to run again and has not yet.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub earlier_tries: BTreeMap<String, Vec<String>>,
    /// Last, so that a case can be appended to the file.
    pub cases: Vec<CaseRecord>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardRecord {
    /// From 1 to `count`.
    pub number: usize,
    pub count: usize,
    /// A digest of the whole plan, which all its shards have in common.
    pub plan: String,
    /// How many cases the whole plan has.
    pub total: usize,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostRecord {
    pub address: String,
    pub hostname: String,
    pub arch: String,
    pub kernel: String,
    pub instance_type: Option<String>,
    /// A digest of its `env` and `libfabric` in the hosts file.
    pub setup: String,
    pub emulated: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    /// A capability is missing.
    Skip,
    /// The harness could not tell.
    #[default]
    Error,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CaseRecord {
    pub name: String,
    pub verdict: Verdict,
    /// Why, for any verdict but a plain pass.
    pub reason: Option<String>,
    /// What the evidence suggests about a failure.
    pub hint: Option<String>,
    pub suite: String,
    pub tags: Vec<String>,
    /// The case's place in its matrix.
    pub axes: IndexMap<String, String>,
    pub provider: Option<String>,
    pub emulated: bool,
    /// The hosts' names. Empty if no pair took the case.
    pub hosts: Sides<String>,
    /// The version that each side loaded.
    pub libfabric: Sides<Option<String>>,
    pub seconds: f64,
    /// Each counter's change, summed over devices. Empty if the case asserts on none.
    pub counters: Sides<BTreeMap<String, u128>>,
    pub assertions: Vec<Check>,
    /// The protocol that the counters show, or those that they cannot tell apart.
    pub protocol: Vec<String>,
    pub results: Vec<Row>,
    pub programs: Sides<Option<ProgramRecord>>,
    /// The fabcheck command that runs just this case.
    pub again: String,
    /// The reason of each earlier try that did not pass.
    pub retried: Vec<String>,
    /// It passed, but only when tried again.
    pub flaky: bool,
    /// It failed as its `xfail` said it would.
    pub expected_failure: bool,
    /// The file of its packets, relative to the run folder.
    pub trace: Option<String>,
    /// Its place in the whole plan, from 0.
    pub position: usize,
    /// A digest of what it ran and asserted.
    pub fingerprint: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProgramRecord {
    pub argv: Vec<String>,
    /// What was laid over the login environment.
    pub env: Env,
    /// Both, as a line for a shell on the host.
    pub command: String,
    pub ending: Option<Ending>,
    /// The file of its output, relative to the run folder.
    pub log: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    pub errors: usize,
    /// Among those that passed.
    pub flaky: usize,
    /// Among those that were skipped.
    pub expected_failures: usize,
    /// Planned, but never finished.
    pub not_run: usize,
}

impl Run {
    pub fn new(hosts: IndexMap<String, HostRecord>, planned: usize) -> Self {
        Self {
            format: FORMAT,
            fabcheck: env!("CARGO_PKG_VERSION").to_owned(),
            started: format!("{:.0}", jiff::Timestamp::now()),
            emulated: hosts.values().any(|host| host.emulated),
            complete: false,
            planned,
            shard: None,
            hosts,
            earlier_tries: BTreeMap::new(),
            cases: Vec::new(),
        }
    }

    /// Takes over the hosts of `other`, for its `cases`. A host whose name is taken here by a
    /// different one is renamed, as `a#2`.
    pub fn adopt_hosts(&mut self, other: &Run, cases: &mut [CaseRecord]) {
        let mut names = BTreeMap::new();
        for (name, host) in &other.hosts {
            let mut candidates = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}#{number}")));
            let free = candidates.find(|name| self.hosts.get(name).is_none_or(|own| own == host)).unwrap_or_default();
            self.hosts.insert(free.clone(), host.clone());
            names.insert(name, free);
        }
        self.emulated |= other.emulated;
        for case in cases {
            case.hosts = Sides::from_fn(|side| names.get(&case.hosts[side]).unwrap_or(&case.hosts[side]).clone());
        }
    }

    pub fn tally(&self) -> Tally {
        let mut tally = Tally { not_run: self.planned.saturating_sub(self.cases.len()), ..Tally::default() };
        self.cases.iter().for_each(|case| tally.add(case));
        tally
    }
}

impl CaseRecord {
    /// Whether it got as far as its programs.
    pub fn has_started(&self) -> bool {
        self.programs.client.is_some()
    }

    /// Puts the reasons of earlier tries before its own. Only a pass can undo their failure, and
    /// makes the case flaky.
    pub fn follow(&mut self, earlier: &[String]) {
        self.retried.splice(0..0, earlier.iter().cloned());
        self.flaky = self.verdict == Verdict::Pass && !self.retried.is_empty();
        if self.verdict == Verdict::Skip && !self.expected_failure && !self.retried.is_empty() {
            let reason =
                format!("it did not pass, and then was skipped: {}", self.reason.as_deref().unwrap_or_default());
            (self.verdict, self.reason) = (Verdict::Fail, Some(reason));
        }
    }

    /// Where it ran, as in `a <- b  efa, libfabric 1.17.0 (emulated device)`.
    pub fn setting(&self) -> String {
        let hosts = (!self.hosts.server.is_empty()).then(|| format!("{} <- {}", self.hosts.server, self.hosts.client));
        let libfabric = match &self.libfabric {
            Sides { server: Some(server), client: Some(client) } if server != client => {
                Some(format!("libfabric {server} <- {client}"))
            }
            versions => versions.client.as_ref().map(|version| format!("libfabric {version}")),
        };
        let software = [self.provider.clone(), libfabric].into_iter().flatten().collect::<Vec<_>>().join(", ");
        let setting = format!("{}  {software}", hosts.unwrap_or_default());
        format!("{}{}", setting.trim(), if self.emulated { " (emulated device)" } else { "" })
    }
}

impl ProgramRecord {
    pub fn new(argv: Vec<String>, env: Env) -> Self {
        let assignments = env.iter().map(|(name, value)| shell_line([format!("{name}={value}")]));
        let prefix = (!env.is_empty()).then(|| "env".to_owned());
        let command = prefix.into_iter().chain(assignments).chain([shell_line(&argv)]).collect::<Vec<_>>().join(" ");
        Self { argv, env, command, ending: None, log: None }
    }
}

impl Tally {
    pub fn add(&mut self, case: &CaseRecord) {
        *match case.verdict {
            Verdict::Pass => &mut self.passed,
            Verdict::Fail => &mut self.failed,
            Verdict::Skip => &mut self.skipped,
            Verdict::Error => &mut self.errors,
        } += 1;
        self.flaky += usize::from(case.flaky);
        self.expected_failures += usize::from(case.expected_failure);
    }

    pub fn status(&self) -> Status {
        match self {
            Self { failed: 1.., .. } => Status::Failed,
            Self { errors: 1.., .. } | Self { not_run: 1.., .. } => Status::CouldNotTell,
            Self { passed: 0, .. } => Status::NothingRan,
            _ => Status::Held,
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let among = |count: usize, what: &str| if count > 0 { format!(" ({count} {what})") } else { String::new() };
        write!(f, "{} passed{}, {} failed", self.passed, among(self.flaky, "flaky"), self.failed)?;
        let skipped = format!("skipped{}", among(self.expected_failures, "expected to fail"));
        let rest = [(self.skipped, skipped.as_str()), (self.errors, "could not tell"), (self.not_run, "not run")];
        rest.into_iter().filter(|(count, _)| *count > 0).try_for_each(|(count, what)| write!(f, ", {count} {what}"))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "PASS",
            Self::Fail => "FAIL",
            Self::Skip => "SKIP",
            Self::Error => "ERROR",
        })
    }
}
