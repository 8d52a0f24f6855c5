//! Turns the outcomes of a case's scenarios into its verdict.

use std::fmt::Write;

use fabcheck_scenario::language::Scenario;
use fabcheck_scenario::model::{Finding, Rule};
use fabcheck_scenario::sequencer::Outcome;
use indexmap::{IndexMap, IndexSet};
use serde_json::Number;

use super::results::Row;
use super::verdict::{Cause, Judgement, Verdict};
use crate::base::units::Version;
use crate::spec::scenario::Scenarios;
use crate::spec::scenario::known::{Fault, Origin};

/// The most findings of one scenario that are shown, and that are logged.
const SHOWN: usize = 2;
const LOGGED: usize = 50;

/// A case's scenarios, on these releases of libfabric.
pub struct Trial<'a> {
    pub name: &'a str,
    pub scenarios: &'a Scenarios,
    pub versions: Vec<Version>,
}

impl Trial<'_> {
    pub fn known(&self, scenario: &Scenario, finding: &Finding) -> Option<&Fault> {
        let name = format!("{} {}", self.name, scenario.label);
        self.scenarios
            .known
            .iter()
            .map(|fault| &**fault)
            .find(|fault| fault.is_in(&self.versions) && fault.explains(Origin::Written(&name), finding))
    }

    pub fn judge(&self, outcomes: &[Outcome]) -> Judgement {
        let all = || self.scenarios.list.iter().zip(outcomes);
        let failed: Vec<_> = all().filter(|(_, outcome)| !outcome.failures.is_empty()).collect();
        let known = all()
            .flat_map(|(scenario, outcome)| outcome.known.iter().filter_map(|finding| self.known(scenario, finding)));
        let known: IndexSet<_> = known.map(Fault::describe).collect();
        let judgement = if !failed.is_empty() {
            self.failure(&failed, outcomes.len())
        } else if !known.is_empty() {
            let reason = format!("expected to fail: known fault: {}", Vec::from_iter(known).join("; "));
            Judgement { expected_failure: true, ..Judgement::of(Verdict::Skip, reason) }
        } else if outcomes.iter().all(|outcome| outcome.skipped.is_some()) {
            Judgement::of(Verdict::Skip, skips(outcomes).into_keys().collect::<Vec<_>>().join("; "))
        } else {
            Judgement { verdict: Verdict::Pass, ..Judgement::default() }
        };
        Judgement { started: true, results: vec![self.tally(outcomes)], ..judgement }
    }

    fn failure(&self, failed: &[(&Scenario, &Outcome)], ran: usize) -> Judgement {
        let (mut reason, mut hint) = (String::new(), Vec::new());
        for (scenario, outcome) in failed {
            let label = if scenario.label.is_empty() { "the scenario" } else { &scenario.label };
            let alone = if outcome.confirmed { "" } else { ", but not when run again by itself in new processes" };
            writeln!(reason, "{label} failed{alone}").ok();
            for line in outcome
                .failures
                .iter()
                .take(SHOWN)
                .flat_map(|finding| finding.to_string().lines().map(str::to_owned).collect::<Vec<_>>())
            {
                writeln!(reason, "  {line}").ok();
            }
        }
        hint.extend(self.scenarios.written.manual.iter().map(|manual| format!("The case rests on {manual}.")));
        let left = self.scenarios.list.len() - ran;
        hint.extend((left > 0).then(|| format!("{left} of its {} scenarios were not run.", self.scenarios.list.len())));
        let cause = failed.iter().flat_map(|(_, outcome)| &outcome.failures).map(cause_of).min();
        Judgement {
            cause,
            hint: (!hint.is_empty()).then(|| hint.join(" ")),
            ..Judgement::of(Verdict::Fail, reason.trim_end())
        }
    }

    fn tally(&self, outcomes: &[Outcome]) -> Row {
        let kind = |outcome: &Outcome| match outcome {
            _ if !outcome.failures.is_empty() => "failed",
            _ if !outcome.known.is_empty() => "known",
            _ if outcome.skipped.is_some() => "skipped",
            _ => "passed",
        };
        let count =
            |name: &str| (name.to_owned(), outcomes.iter().filter(|outcome| kind(outcome) == name).count().into());
        let mut row = Row::from([("scenarios".to_owned(), self.scenarios.list.len().into())]);
        row.extend(["passed", "known", "failed", "skipped"].map(count));
        let mut times: Vec<_> =
            outcomes.iter().filter(|outcome| outcome.skipped.is_none()).map(|outcome| outcome.time).collect();
        times.sort();
        row.extend(
            times
                .get(times.len() / 2)
                .map(|time| ("median_scenario_usec".to_owned(), Number::from(time.as_micros() as u64))),
        );
        row
    }

    /// A line for each scenario, and what it found.
    pub fn log(&self, outcomes: &[Outcome]) -> String {
        let mut log = String::new();
        for (scenario, outcome) in self.scenarios.list.iter().zip(outcomes) {
            let skipped = outcome.skipped.as_ref().map(|why| format!(", skipped: {why}")).unwrap_or_default();
            writeln!(log, "[{}] {:.1} ms{skipped}", scenario.label, outcome.time.as_secs_f64() * 1e3).ok();
            for (word, findings) in [("known", &outcome.known), ("FAILED", &outcome.failures)] {
                for finding @ Finding { rule, step, came, .. } in findings.iter().take(LOGGED) {
                    let fault = self
                        .known(scenario, finding)
                        .map(|fault| format!(" <- {}", fault.describe()))
                        .unwrap_or_default();
                    writeln!(log, "  {word}: {}: `{step}`: {came}{fault}", rule.name()).ok();
                }
            }
        }
        log
    }
}

pub fn cause_of(finding: &Finding) -> Cause {
    match finding.rule {
        Rule::Bytes | Rule::Guard | Rule::Overrun => Cause::Corruption,
        Rule::Crash => Cause::Crash,
        _ => Cause::Failure,
    }
}

/// How many scenarios were skipped, by the reason.
fn skips(outcomes: &[Outcome]) -> IndexMap<&str, usize> {
    let mut counts = IndexMap::new();
    outcomes
        .iter()
        .filter_map(|outcome| outcome.skipped.as_deref())
        .for_each(|why| *counts.entry(why).or_default() += 1);
    counts
}
