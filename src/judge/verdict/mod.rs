//! Judges a case from its evidence. It is pure.

mod programs;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use self::programs::{Ran, SKIP_STATUSES};
use crate::base::error::InputError;
use crate::base::side::{Side, Sides};
use crate::base::units::Number;
use crate::hosts::Capture;
use crate::judge::counters::Delta;
use crate::judge::protocol::{self, Protocol, Shown};
use crate::judge::results::{self, Row};
use crate::spec::env::Env;
use crate::spec::expr::{Assertion, Check, Value};
use crate::spec::plan::{Case, ExpectedFailure, Name};
use crate::store::record::{CaseRecord, Verdict};

#[derive(Debug, Clone, Default)]
pub struct Evidence {
    pub hosts: Sides<String>,
    /// Whether both sides see the same counters.
    pub one_host: bool,
    /// The client's whole environment, from which the provider takes its thresholds.
    pub env: Env,
    pub ran: Ran,
    pub counters: Sides<Delta>,
    /// Why the counters cannot be put down to this case.
    pub doubt: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Judgement {
    pub verdict: Verdict,
    pub reason: Option<String>,
    pub hint: Option<String>,
    pub assertions: Vec<Check>,
    pub protocol: Vec<String>,
    pub results: Vec<Row>,
    /// The assertions, by their text, that hold a device's speed against the model. They count
    /// only if the device is real.
    pub modelled: Vec<String>,
}

impl Judgement {
    pub fn of(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self { verdict, reason: Some(reason.into()), ..Self::default() }
    }

    pub fn write_into(mut self, record: &mut CaseRecord) {
        record.emulated |=
            self.results.iter().any(|row| row.get("emulated").is_some_and(|flag| flag.as_u64() != Some(0)));
        if record.emulated && !self.modelled.is_empty() {
            self.assertions.retain(|check| !self.modelled.contains(&check.expr));
            (self.verdict, self.reason) = conclude(&self.assertions);
            if self.verdict == Verdict::Pass {
                let reason = "the device is emulated, so its speed cannot be held against the model";
                (self.verdict, self.reason, self.hint) = (Verdict::Skip, Some(reason.into()), None);
            }
        }
        (record.verdict, record.reason, record.hint) = (self.verdict, self.reason, self.hint);
        (record.assertions, record.protocol, record.results) = (self.assertions, self.protocol, self.results);
    }
}

pub fn judge(case: &Case, evidence: &Evidence) -> Judgement {
    let rows = |side| {
        evidence.ran.programs[side]
            .as_ref()
            .map(|program| results::parse(&program.stdout.text()))
            .filter(|rows| !rows.is_empty())
    };
    let results = rows(Side::Client).or_else(|| rows(Side::Server)).unwrap_or_default();
    let doubt =
        || evidence.doubt.clone().or_else(|| stale(case, evidence)).map(|doubt| Judgement::of(Verdict::Error, doubt));
    if let Some(judgement) = programs::judge(case, evidence).or_else(|| no_results(case, &results)).or_else(doubt) {
        return Judgement { results, ..judgement };
    }
    let Evidence { counters, env, one_host, .. } = evidence;
    let traffic = case.traffic().filter(|_| !case.counters().is_empty());
    let shown = traffic.map(|traffic| (protocol::infer(&traffic, counters, env, *one_host), traffic));
    let mut assertions = Vec::new();
    if let (Some(expected), Some((shown, traffic))) = (case.protocol, &shown) {
        if let (Protocol::Any, Shown::Nothing(why)) = (expected, shown) {
            return Judgement {
                results,
                ..Judgement::of(Verdict::Error, format!("the counters fit no protocol: {why}"))
            };
        }
        assertions = protocol::checks(expected, shown, traffic, counters, env, *one_host);
    }
    assertions.extend(case.assertions.iter().map(|assertion| check(&assertion.value, case, evidence, &results)));
    let (verdict, reason) = conclude(&assertions);
    let explained = || shown.as_ref().and_then(|(shown, traffic)| protocol::hint(case.protocol, shown, traffic, env));
    let hint = (verdict == Verdict::Fail).then(|| explained().or_else(|| moved(counters))).flatten();
    let protocol = shown.map(|(shown, _)| shown.names()).unwrap_or_default();
    let names_model =
        |assertion: &&Assertion| assertion.names().iter().any(|name| matches!(Name::of(name), Name::Model(_)));
    let modelled = case.assertions.iter().map(|assertion| &assertion.value).filter(names_model);
    let modelled = modelled.filter(|_| case.may_be_emulated()).map(|assertion| assertion.text().to_owned()).collect();
    Judgement { verdict, reason, hint, assertions, protocol, results, modelled }
}

/// The assertion that keeps these from passing. One that is false is so whatever became of the others.
pub fn deciding(assertions: &[Check]) -> Option<(Verdict, &Check)> {
    let first = |held, verdict| Some((verdict, assertions.iter().find(|check| check.held == held)?));
    first(Some(false), Verdict::Fail).or_else(|| first(None, Verdict::Error))
}

fn conclude(assertions: &[Check]) -> (Verdict, Option<String>) {
    deciding(assertions).map_or((Verdict::Pass, None), |(verdict, check)| (verdict, Some(explain(check))))
}

fn explain(check: &Check) -> String {
    format!("{}: {}", check.expr, check.sides())
}

/// What the programs did exercise, for when it is not what an assertion expected.
fn moved(counters: &Sides<Delta>) -> Option<String> {
    let totals = counters.iter().flat_map(|(side, delta)| delta.totals().into_iter().map(move |total| (side, total)));
    let bytes =
        totals.filter(|(_, (name, change))| *change > 0 && (name.ends_with("_bytes") || name.ends_with("_data")));
    let moved: Vec<_> = bytes.map(|(side, (name, change))| format!("{side}.{name} {change}")).collect();
    (!moved.is_empty()).then(|| format!("These moved: {}.", moved.join(", ")))
}

/// A built-in workload that exits 0 has printed its figures. One that has not did not run.
fn no_results(case: &Case, results: &[Row]) -> Option<Judgement> {
    (case.program.workload().is_some() && results.is_empty())
        .then(|| Judgement::of(Verdict::Error, "the workload ended well, but printed no result"))
}

/// Data that went from one host to another over EFA has moved each side's counters. If none moved
/// they are stuck, and `== 0` would pass on them.
fn stale(case: &Case, evidence: &Evidence) -> Option<String> {
    const WITNESSES: [&str; 4] = ["tx_pkts", "rx_pkts", "send_wrs", "recv_wrs"];
    if case.provider.as_deref() != Some("efa") || evidence.one_host || !case.program.moves_data() {
        return None;
    }
    let stuck = |side: &Side| {
        let mut changes = WITNESSES.iter().filter_map(|name| evidence.counters[*side].get(name).ok()).peekable();
        changes.peek().is_some() && changes.all(|change| change == 0)
    };
    let side = case.counters().into_iter().map(|(side, _)| side).find(stuck)?;
    Some(format!(
        "the counters of {} are stale: data crossed the fabric, but none of {} moved",
        evidence.hosts[side],
        WITNESSES.join(", ")
    ))
}

/// An assertion on `result` must hold for every row. The first row for which it does not is shown.
fn check(assertion: &Assertion, case: &Case, evidence: &Evidence, rows: &[Row]) -> Check {
    let on = |row| assertion.evaluate(&|name| value(name, case, evidence, row));
    if !assertion.names().iter().any(|name| matches!(Name::of(name), Name::Result(_) | Name::Model(_))) {
        return on(None);
    }
    let Some((row, mut check)) =
        rows.iter().map(|row| (row, on(Some(row)))).find(|(_, check)| check.held != Some(true))
    else {
        let mut programs = evidence.ran.programs.iter().filter_map(|(_, program)| program.as_ref());
        if rows.len() < results::MAX_ROWS && programs.all(|program| program.stdout.is_whole()) {
            return on(rows.last());
        }
        let problem = "the output was too long to keep whole, so not every result was seen";
        return Check { held: None, problem: Some(problem.into()), ..on(rows.last()) };
    };
    if let Some(bytes) = results::bytes(row).filter(|_| rows.len() > 1) {
        check.part = Some(format!("{}at {bytes} bytes", check.part.map(|part| part + " ").unwrap_or_default()));
    }
    check
}

fn value(name: &str, case: &Case, evidence: &Evidence, row: Option<&Row>) -> Result<Value, String> {
    let text = |side: Side, stream: fn(&crate::hosts::Finished) -> &Capture| {
        let capture = stream(evidence.ran.programs[side].as_ref().ok_or_else(|| format!("the {side} did not run"))?);
        Ok(Value::Text { text: Arc::from(capture.text()), whole: capture.is_whole() })
    };
    match Name::of(name) {
        Name::Counter(side, counter) => match evidence.counters[side].get(counter) {
            Ok(change) => Ok(Value::Number(Number::from(change as i128))),
            Err(problem) => Err(format!("{counter} of {} {problem}", evidence.hosts[side])),
        },
        Name::Stdout(side) => text(side, |program| &program.stdout),
        Name::Stderr(side) => text(side, |program| &program.stderr),
        Name::Output(side) => text(side, |program| &program.output),
        Name::Result(column) => {
            let row = row.ok_or("the program printed no results")?;
            let figure = row
                .get(column)
                .ok_or_else(|| InputError::unknown("result", column, row.keys()).to_string().replace("\n ", "."))?;
            figure
                .as_u64()
                .map(Value::integer)
                .or_else(|| Value::measured(figure.as_f64()?))
                .ok_or_else(|| format!("{name} is too large"))
        }
        Name::Model(figure) => {
            let row = row.ok_or("the program printed no results")?;
            let bytes = results::bytes(row).ok_or("a result has no size")?;
            let request_bytes = row.get("req").and_then(serde_json::Number::as_u64).unwrap_or(bytes);
            let value = case.model.and_then(|model| model.value(figure, bytes, request_bytes));
            value.and_then(Value::measured).ok_or_else(|| format!("{name} is too large"))
        }
        Name::Constant(name) => case.constants.get(name).cloned().ok_or_else(|| format!("{name} has no value")),
    }
}

/// An error, a skip, a faulty host or a failure for another reason is not the one that was expected.
pub fn is_expected(record: &CaseRecord, xfail: &ExpectedFailure) -> bool {
    let is_named = |fault: String| xfail.fails_with.iter().any(|text| fault.contains(text));
    // The reason has only the first of the assertions.
    let unheld = record.assertions.iter().filter(|check| check.held != Some(true)).map(explain);
    record.verdict == Verdict::Fail
        && record.has_started()
        && (xfail.fails_with.is_empty() || record.reason.clone().into_iter().chain(unheld).all(is_named))
}

/// Applies `xfail`.
pub fn expect_failure(record: &mut CaseRecord, xfail: &ExpectedFailure) {
    let why = &xfail.why;
    match record.verdict {
        Verdict::Fail if is_expected(record, xfail) => {
            let reason = format!("expected to fail: {why} ({})", record.reason.as_deref().unwrap_or_default());
            (record.verdict, record.reason, record.expected_failure) = (Verdict::Skip, Some(reason), true);
        }
        Verdict::Pass => {
            (record.verdict, record.reason) =
                (Verdict::Fail, Some(format!("it passed, but was expected to fail: {why}")));
            record.hint = Some("If the fault is mended, remove the `xfail`.".into());
        }
        Verdict::Fail if !xfail.fails_with.is_empty() => {
            let own = record.hint.take().map(|hint| hint + "\n").unwrap_or_default();
            record.hint =
                Some(format!("{own}This is not the expected failure, `{}`: {why}", xfail.fails_with.join("`, `")));
        }
        Verdict::Fail | Verdict::Skip | Verdict::Error => {}
    }
}
