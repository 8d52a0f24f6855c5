//! Evaluates a case's assertions on its evidence.

use std::collections::BTreeSet;

use super::Evidence;
use crate::base::error::InputError;
use crate::base::process::{Capture, Finished};
use crate::base::role::Role;
use crate::base::units::Number;
use crate::judge::results::{self, Row};
use crate::spec::expr::{Assertion, Check, Value};
use crate::spec::plan::{Case, Name};

/// An assertion on `result` must hold for every row. It shows the first row for which it does not, or else the one for
/// which it came nearest to failing.
pub(super) fn check(assertion: &Assertion, case: &Case, evidence: &Evidence, rows: &[Row]) -> Check {
    let on = |row| assertion.evaluate_with_margin(&|name| value(name, case, evidence, row));
    if !assertion.names().iter().any(|name| matches!(Name::of(name), Name::Result(_) | Name::Model(_))) {
        return on(None).0;
    }
    let all = rows_about(assertion, rows).into_iter().map(|row| (row, on(Some(row))));
    let urgency = |(_, (check, margin)): &(_, (Check, f64))| if check.held == Some(true) { *margin } else { -1.0 };
    let Some((row, (mut check, margin))) = all.min_by(|a, b| urgency(a).total_cmp(&urgency(b))) else {
        return on(None).0;
    };
    let is_whole = evidence.ran.programs.iter().all(|process| process.finished.stdout.is_whole());
    let holds = check.held == Some(true);
    if holds && (rows.len() >= results::MAX_ROWS || !is_whole) {
        let problem = "the output was too long to keep whole, so not every result was seen";
        return Check { held: None, problem: Some(problem.into()), ..check };
    }
    if let Some(bytes) = results::bytes(row).filter(|_| rows.len() > 1 && (!holds || margin.is_finite())) {
        let table = row.get(results::TABLE).map(|table| format!(" of table {table}")).unwrap_or_default();
        let part = if holds { Some(Check::NEAREST.to_owned()) } else { check.part };
        check.part = Some(format!("{}at {bytes} bytes{table}", part.map(|part| part + " ").unwrap_or_default()));
    }
    check
}

/// The rows of the tables that have the columns which the assertion names. If none has them, all rows.
fn rows_about<'a>(assertion: &Assertion, rows: &'a [Row]) -> Vec<&'a Row> {
    let has = |row: &&Row| {
        assertion
            .names()
            .iter()
            .all(|name| !matches!(Name::of(name), Name::Result(column) if !row.contains_key(column)))
    };
    let table = |row: &Row| row.get(results::TABLE).and_then(serde_json::Number::as_u64);
    let tables = BTreeSet::from_iter(rows.iter().filter(has).map(table));
    rows.iter().filter(|row| tables.is_empty() || tables.contains(&table(row))).collect()
}

fn value(name: &str, case: &Case, evidence: &Evidence, row: Option<&Row>) -> Result<Value, String> {
    let text = |role: Role, stream: fn(&Finished) -> &Capture| {
        let captures: Vec<_> = evidence.ran.of(role).map(|process| stream(&process.finished)).collect();
        if captures.is_empty() {
            return Err(format!("the {role} did not run"));
        }
        let text: String = captures.iter().map(|capture| capture.text()).collect();
        Ok(Value::Text { text: text.into(), whole: captures.iter().all(|capture| capture.is_whole()) })
    };
    match Name::of(name) {
        Name::Counter(role, counter) => match evidence.counters[role].get(counter) {
            Ok(change) => Ok(Value::Number(Number::from(change as i128))),
            Err(problem) => Err(format!("{counter} of {} {problem}", evidence.host(role))),
        },
        Name::Stdout(role) => text(role, |program| &program.stdout),
        Name::Stderr(role) => text(role, |program| &program.stderr),
        Name::Output(role) => text(role, |program| &program.output),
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
