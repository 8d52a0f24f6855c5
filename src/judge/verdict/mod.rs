//! Judges a case from its evidence. Start at [`judge`].

mod assertions;
mod expected;
mod programs;
#[cfg(test)]
mod tests;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::programs::{Cause, GroupResult, Process};
use crate::base::role::{Role, Roles};
use crate::base::side::Sides;
use crate::fabtests::{self, Command};
use crate::judge::counters::Delta;
use crate::judge::counters::doubt::{self, Doubt};
use crate::judge::protocol::{self, Protocol, Shown};
use crate::judge::results::{self, Row};
use crate::spec::env::{self, Env};
use crate::spec::expr::{Assertion, Check};
use crate::spec::plan::{Case, Name, Topology};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    /// A host lacks something that the case needs, and that neither its devices nor its instance type promise.
    Skip,
    /// The harness could not tell.
    #[default]
    Error,
}

#[derive(Debug, Clone, Default)]
pub struct Evidence {
    pub hosts: Roles<String>,
    /// Whether every role sees the same counters.
    pub one_host: bool,
    /// The client's whole environment, from which the provider takes its thresholds.
    pub env: Env,
    pub ran: GroupResult,
    /// Those of each role, and the sum for a side that has several.
    pub counters: Roles<Delta>,
    pub doubt: Option<Doubt>,
    /// Whether any device is the software one.
    pub emulated: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Judgement {
    pub verdict: Verdict,
    pub reason: Option<String>,
    pub hint: Option<String>,
    /// Set if a program's ending decided it.
    pub cause: Option<Cause>,
    /// How a program crashed, or what it said of wrong data. `fails_with` must name this, not just anything in `reason`.
    pub damage: Option<String>,
    /// Whether the case got as far as its programs.
    pub started: bool,
    pub expected_failure: bool,
    /// Whether a device, or memory that a program used, was a stand-in.
    pub emulated: bool,
    pub assertions: Vec<Check>,
    pub protocol: Vec<String>,
    pub results: Vec<Row>,
}

impl Judgement {
    pub fn of(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self { verdict, reason: Some(reason.into()), ..Self::default() }
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl Evidence {
    /// The name of the role's host, or the names of a whole side's.
    fn host(&self, role: Role) -> String {
        let names = self.hosts.iter().filter(|(own, _)| role.covers(*own)).map(|(_, name)| name.as_str());
        names.collect::<Vec<_>>().join(", ")
    }
}

pub fn judge(case: &Case, evidence: &Evidence) -> Judgement {
    let results = results_of(case, &evidence.ran);
    let stand_in = |row: &Row| row.get("emulated").is_some_and(|flag| flag.as_u64() != Some(0));
    let emulated = evidence.emulated || results.iter().any(stand_in);
    let judgement = (evidence.ran.judge())
        .or_else(|| no_results(case, &results))
        .unwrap_or_else(|| by_counters(case, evidence, &results, emulated));
    Judgement { results, emulated, started: true, ..judgement }
}

/// Holds scenarios that have `passed` to the case's assertions.
pub fn judge_after_scenarios(case: &Case, evidence: &Evidence, passed: Judgement) -> Judgement {
    let Judgement { verdict, reason, hint, assertions, .. } =
        by_counters(case, evidence, &passed.results, evidence.emulated);
    Judgement { verdict, reason, hint, assertions, ..passed }
}

fn by_counters(case: &Case, evidence: &Evidence, results: &[Row], emulated: bool) -> Judgement {
    (evidence.doubt.as_ref().map(in_doubt))
        .or_else(|| bypassed_device(case, evidence, results))
        .unwrap_or_else(|| by_assertions(case, evidence, results, emulated))
}

/// The clients' rows, or the server's if they have none. Where a server has several, a column says whose it is.
fn results_of(case: &Case, ran: &GroupResult) -> Vec<Row> {
    let rows = |process: &Process| {
        let mut rows = results::parse(&process.finished.stdout.text());
        if process.role.number > 0 && case.topology != Topology::EveryPair {
            rows.iter_mut().for_each(|row| _ = row.insert("client".into(), process.role.number.into()));
        }
        rows
    };
    // Of many pairs, the first client has gathered the results of all.
    let reporters = if case.topology == Topology::EveryPair { 1 } else { usize::MAX };
    let of = |role| ran.of(role).take(reporters).flat_map(rows).collect::<Vec<_>>();
    Some(of(Role::CLIENT)).filter(|rows| !rows.is_empty()).unwrap_or_else(|| of(Role::SERVER))
}

fn by_assertions(case: &Case, evidence: &Evidence, results: &[Row], emulated: bool) -> Judgement {
    let Evidence { env, one_host, .. } = evidence;
    let counters = &Sides::from_fn(|side| evidence.counters[side.into()].clone());
    let traffic = case.traffic().filter(|_| !case.counters().is_empty());
    let shown = traffic.map(|traffic| (protocol::infer(&traffic, counters, env, *one_host), traffic));
    let mut checks = Vec::new();
    if let (Some(expected), Some((shown, traffic))) = (case.protocol, &shown) {
        if let (Protocol::Any, Shown::Nothing(why)) = (expected, shown) {
            return Judgement::of(Verdict::Error, format!("the counters fit no protocol: {why}"));
        }
        checks = protocol::checks(expected, shown, traffic, counters, env, *one_host);
    }
    let speed_is_unreal = |assertion: &&Assertion| {
        emulated
            && case.may_be_emulated()
            && assertion.names().iter().any(|name| matches!(Name::of(name), Name::Model(_)))
    };
    let (left_out, judged): (Vec<_>, Vec<_>) = case.assertions.iter().map(|own| &own.value).partition(speed_is_unreal);
    checks.extend(judged.into_iter().map(|assertion| assertions::check(assertion, case, evidence, results)));
    let (verdict, reason) = match deciding(&checks) {
        Some((verdict, check)) => (verdict, Some(explain(check))),
        None if left_out.is_empty() => (Verdict::Pass, None),
        None => (Verdict::Skip, Some("the device is emulated, so its speed cannot be held against the model".into())),
    };
    let explained = || shown.as_ref().and_then(|(shown, traffic)| protocol::hint(case.protocol, shown, traffic, env));
    let hint = (verdict == Verdict::Fail).then(|| explained().or_else(|| moved(case, evidence))).flatten();
    let protocol = shown.map(|(shown, _)| shown.names()).unwrap_or_default();
    Judgement { verdict, reason, hint, assertions: checks, protocol, ..Judgement::default() }
}

/// The assertion that keeps these from passing. One that is false is so whatever became of the others.
pub fn deciding(assertions: &[Check]) -> Option<(Verdict, &Check)> {
    let first = |held, verdict| Some((verdict, assertions.iter().find(|check| check.held == held)?));
    first(Some(false), Verdict::Fail).or_else(|| first(None, Verdict::Error))
}

fn explain(check: &Check) -> String {
    format!("{}: {}", check.expr, check.sides())
}

/// What the programs did exercise, for when it is not what an assertion expected.
fn moved(case: &Case, evidence: &Evidence) -> Option<String> {
    let totals =
        evidence.counters.iter().flat_map(|(role, delta)| delta.totals().into_iter().map(move |sum| (role, sum)));
    let bytes =
        totals.filter(|(_, (name, change))| *change > 0 && (name.ends_with("_bytes") || name.ends_with("_data")));
    let moved: Vec<_> = bytes.map(|(role, (name, change))| format!("{role}.{name} {change}")).collect();
    (!moved.is_empty() && !case.counters().is_empty()).then(|| format!("These moved: {}.", moved.join(", ")))
}

fn in_doubt(doubt: &Doubt) -> Judgement {
    let hint = matches!(doubt, Doubt::Foreign { .. })
        .then(|| "If the case's own command started it through ssh, as mpirun does, set `launches: true`.".into());
    Judgement { hint, ..Judgement::of(Verdict::Error, doubt.to_string()) }
}

/// A built-in workload that exits 0 has printed its figures. One that has not did not run.
fn no_results(case: &Case, results: &[Row]) -> Option<Judgement> {
    (case.program.workload().is_some() && results.is_empty())
        .then(|| Judgement::of(Verdict::Error, "the workload ended well, but printed no result"))
}

/// Data that went over EFA has moved each host's counters. If it has not, it took another way, or the counters are
/// stuck and `== 0` would hold on them.
fn bypassed_device(case: &Case, evidence: &Evidence, results: &[Row]) -> Option<Judgement> {
    let transfers = |process: &Process| {
        let uses_libfabric = Command::find(&process.argv).is_some() || !process.finished.libfabrics.is_empty();
        uses_libfabric && !fabtests::only_queries(&process.argv)
    };
    if !case.crosses_efa() || case.program.workload().is_none() && !evidence.ran.programs.iter().all(transfers) {
        return None;
    }
    let largest = results.iter().filter_map(results::bytes).max().unwrap_or(0);
    let shares_memory = evidence.one_host && !env::is_off(&evidence.env, "FI_EFA_ENABLE_SHM_TRANSFER");
    evidence.hosts.iter().find_map(|(role, host)| {
        let delta = &evidence.counters[role];
        let bytes = doubt::most_bytes(delta);
        let bypassed = format!("the data did not go through the EFA device of {host}, which counted {bytes} bytes");
        match doubt::saw_packets(delta) {
            Some(true) if bytes >= largest.into() => None,
            _ if shares_memory => Some(Judgement::of(Verdict::Fail, bypassed).with_hint(
                "Both sides are on one host, where efa uses shared memory. If that is meant, set `same_host: true`.",
            )),
            Some(true) => Some(Judgement::of(Verdict::Fail, format!("{bypassed} for messages of {largest}"))),
            Some(false) => Some(Judgement::of(Verdict::Error, Doubt::Stale { host: host.clone() }.to_string())),
            None => None,
        }
    })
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
