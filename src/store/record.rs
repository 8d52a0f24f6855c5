//! What a run stores: the contents of `run.json`.
//!
//! Stored runs must open in every later release. So a field that is added needs a default, and
//! none is renamed or removed without a migration in `folder`.

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::cluster::Cluster;
use crate::base::process::Ending;
use crate::base::quote::shell_line;
use crate::base::role::{Role, Roles};
use crate::base::secrets;
use crate::base::side::{Side, Sides};
use crate::base::units::Version;
use crate::judge::results::Row;
pub use crate::judge::verdict::Verdict;
use crate::judge::verdict::{Cause, Judgement};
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
    /// The hosts of those tries, on which it is to run again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub earlier_hosts: BTreeMap<String, Roles<String>>,
    /// What each pair of hosts cannot run that a pair like it can. Any such pair fails the run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unfit: Vec<UnfitPair>,
    /// What `fabcheck cluster` has found. Such a run has a case for each host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Cluster>,
    /// Last, so that a case can be appended to the file.
    pub cases: Vec<CaseRecord>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnfitPair {
    pub hosts: Roles<String>,
    /// The first case that showed it.
    pub case: String,
    pub reason: String,
    /// Whether the case's program showed it. No probe can tell that such a fault is mended.
    pub by_program: bool,
}

/// A libfabric that a program loaded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Library {
    /// What the case asked for: a prefix, or the host's own. The path of one that a script chose by itself.
    pub build: String,
    pub path: String,
    pub sha256: String,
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
    /// A digest of its `env` and `libfabric` in the hosts file, and of `login_env`.
    pub setup: String,
    /// The `FI_*` variables that its login sets.
    #[serde(skip_serializing_if = "Env::is_empty")]
    pub login_env: Env,
    pub emulated: bool,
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
    /// Why a program did not end well, if that decided the verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// What differed from what was asked for, such as a variable that was ignored.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    pub suite: String,
    /// For a case of scenarios, the name of its suite's file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    pub tags: Vec<String>,
    /// The case's place in its matrix.
    pub axes: IndexMap<String, String>,
    pub provider: Option<String>,
    pub emulated: bool,
    /// The hosts' names. Empty if no pair took the case.
    pub hosts: Roles<String>,
    /// The version that each role loaded.
    pub libfabric: Roles<Option<String>>,
    pub libraries: Roles<Option<Library>>,
    pub seconds: f64,
    /// Each counter's change, summed over devices. Empty if the case asserts on none. A side with
    /// several roles also has their sum.
    pub counters: Roles<BTreeMap<String, u128>>,
    pub assertions: Vec<Check>,
    /// The protocol that the counters show, or those that they cannot tell apart.
    pub protocol: Vec<String>,
    pub results: Vec<Row>,
    pub programs: Roles<Option<ProgramRecord>>,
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
    /// Its other files, likewise.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<String>,
    /// A finding, which a search has added to the planned cases.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unplanned: bool,
    /// Its place in the whole plan, from 0.
    pub position: usize,
    /// A digest of what it ran and asserted.
    pub fingerprint: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProgramRecord {
    pub argv: Vec<String>,
    /// What was laid over the login environment, with secrets masked.
    pub env: Env,
    /// Both, as a line for a shell on the host.
    pub command: String,
    pub ending: Option<Ending>,
    /// The file of its output, relative to the run folder.
    pub log: Option<String>,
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
            earlier_hosts: BTreeMap::new(),
            unfit: Vec::new(),
            cluster: None,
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
            case.hosts = case.hosts.map(|_, name| names.get(name).unwrap_or(name).clone());
        }
        other.unfit.iter().for_each(|pair| self.add_unfit(pair.clone()));
    }

    /// How many of the planned cases never finished.
    pub fn not_run(&self) -> usize {
        self.planned.saturating_sub(self.cases.iter().filter(|case| !case.unplanned).count())
    }

    /// Each pair is named once for each reason.
    pub fn add_unfit(&mut self, pair: UnfitPair) {
        if !self.unfit.iter().any(|known| (&known.hosts, &known.reason) == (&pair.hosts, &pair.reason)) {
            self.unfit.push(pair);
        }
    }
}

impl fmt::Display for UnfitPair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} cannot run {}, which another pair can: {}", self.hosts.arrow(), self.case, self.reason)
    }
}

impl CaseRecord {
    pub fn conclude(&mut self, judgement: Judgement) {
        let Judgement { verdict, reason, hint, cause, assertions, protocol, results, .. } = judgement;
        (self.verdict, self.reason, self.hint, self.cause) = (verdict, reason, hint, cause);
        (self.assertions, self.protocol, self.results) = (assertions, protocol, results);
        self.expected_failure = judgement.expected_failure;
        self.emulated |= judgement.emulated;
    }

    pub fn is_plain_skip(&self) -> bool {
        self.verdict == Verdict::Skip && !self.expected_failure
    }

    /// Whether data was corrupted or a program crashed.
    pub fn is_corruption_or_crash(&self) -> bool {
        self.cause.is_some_and(Cause::is_corruption_or_crash)
    }

    /// The version of libfabric on a side, or on its first role.
    pub fn version(&self, side: Side) -> Option<&String> {
        self.libfabric.first(side)?.as_ref()
    }

    /// That of each role whose libfabric is known.
    pub fn versions(&self) -> Vec<Version> {
        self.libfabric.values().filter_map(|version| version.as_ref()?.parse().ok()).collect()
    }

    /// The programs that were made ready to start.
    pub fn started(&self) -> impl Iterator<Item = (Role, &ProgramRecord)> {
        self.programs.iter().filter_map(|(role, program)| Some((role, program.as_ref()?)))
    }

    /// Whether it got as far as its programs.
    pub fn has_started(&self) -> bool {
        self.started().next().is_some()
    }

    /// Puts the reasons of earlier tries before its own. Only a pass can undo their failure, and
    /// makes the case flaky.
    pub fn prepend_tries(&mut self, earlier: &[String]) {
        self.retried.splice(0..0, earlier.iter().cloned());
        self.flaky = self.verdict == Verdict::Pass && !self.retried.is_empty();
        if self.is_plain_skip() && !self.retried.is_empty() {
            let reason =
                format!("it did not pass, and then was skipped: {}", self.reason.as_deref().unwrap_or_default());
            (self.verdict, self.reason) = (Verdict::Fail, Some(reason));
        }
    }

    /// Where it ran, as in `a <- b  efa, libfabric 1.17.0 (emulated device)`.
    pub fn setting(&self) -> String {
        let hosts = self.hosts.values().any(|name| !name.is_empty()).then(|| self.hosts.arrow());
        let libfabric = match Sides::from_fn(|side| self.version(side)) {
            Sides { server: Some(server), client: Some(client) } if server != client => {
                Some(format!("libfabric {server} <- {client}"))
            }
            versions => versions.client.or(versions.server).map(|version| format!("libfabric {version}")),
        };
        let software = [self.provider.clone(), libfabric].into_iter().flatten().collect::<Vec<_>>().join(", ");
        let setting = format!("{}  {software}", hosts.unwrap_or_default());
        format!("{}{}", setting.trim(), if self.emulated { " (emulated device)" } else { "" })
    }
}

impl ProgramRecord {
    pub fn new(argv: Vec<String>, env: &Env) -> Self {
        let assignments = env.iter().map(|(name, value)| secrets::assignment(name, value));
        let prefix = (!env.is_empty()).then(|| "env".to_owned());
        let command = prefix.into_iter().chain(assignments).chain([shell_line(&argv)]).collect::<Vec<_>>().join(" ");
        Self { argv, env: secrets::masked(env), command, ending: None, log: None }
    }
}
