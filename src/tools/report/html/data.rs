//! The JSON that the page's scripts read.
//!
//! Counters and the values of assertions are strings, since JavaScript rounds integers above 2^53.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::evidence::{self, Evidence};
use crate::base::quote::printable;
use crate::base::side::Side;
use crate::spec::expr::Check;
use crate::store::record::{CaseRecord, Run};
use crate::tools::report::overview::{Grid, Place};
use crate::tools::report::state::State;

const MOST_RESULT_ROWS: usize = 200;

pub fn page(run: &Run, dir: &Path) -> Value {
    let grid = Grid::of(run);
    let cases = run.cases.iter().zip(evidence::gather(run, dir)).zip(&grid.cell_of_case);
    let mut page = json!({
        "fabcheck": run.fabcheck,
        "started": run.started,
        "hosts": run.hosts.iter().collect::<Vec<_>>(),
        "grid": {"headings": grid.headings, "rows": grid.rows, "columns": grid.columns, "caveat": grid.caveat()},
    });
    page["cases"] = cases.map(|((record, evidence), cell)| case(record, run, &evidence, *cell)).collect();
    page
}

fn case(case: &CaseRecord, run: &Run, evidence: &Evidence, cell: Option<(usize, usize)>) -> Value {
    let place = Place::of(case, run);
    let program = |side: Side| {
        let program = case.programs[side].as_ref()?;
        let ending = program.ending.as_ref().map(ToString::to_string);
        Some(json!({"side": side, "host": case.hosts[side], "command": program.command, "ending": ending,
                    "log": evidence.logs[side]}))
    };
    let names: BTreeSet<_> = case.counters.iter().flat_map(|(_, counters)| counters.keys()).collect();
    let changes = |name: &String| Side::BOTH.map(|side| case.counters[side].get(name).copied());
    let moved: Vec<_> = names
        .iter()
        .filter(|name| changes(name).iter().any(|change| change.is_some_and(|change| change > 0)))
        .map(|name| (name, changes(name).map(|change| change.map(|change| change.to_string()))))
        .collect();
    json!({
        "name": case.name,
        "state": state(case),
        "reason": case.reason.as_deref().map(printable),
        "hint": case.hint.as_deref().map(printable),
        "retried": case.retried.iter().map(|reason| printable(reason)).collect::<Vec<_>>(),
        "suite": case.suite,
        "tags": case.tags,
        "axes": case.axes,
        "cell": cell.map(|(row, column)| format!("{row}.{column}")),
        "instance_type": place.instance_type,
        "provider": place.provider,
        "libfabric": place.libfabric,
        "setting": case.setting(),
        "emulated": case.emulated,
        "seconds": case.seconds,
        "assertions": case.assertions.iter().map(assertion).collect::<Vec<_>>(),
        "counters": moved,
        "still_counters": names.len() - moved.len(),
        "protocol": case.protocol,
        "results": case.results[..case.results.len().min(MOST_RESULT_ROWS)],
        "fabtests_pingpong": is_fabtests_pingpong(case),
        "later_results": case.results.len().saturating_sub(MOST_RESULT_ROWS),
        "programs": Side::BOTH.into_iter().filter_map(program).collect::<Vec<_>>(),
        "again": case.again,
        "trace": evidence.trace,
    })
}

fn state(case: &CaseRecord) -> Value {
    match State::of(case) {
        State::ExpectedFailure => json!("xfail"),
        state => json!(state),
    }
}

/// fabtests prints one table for latency and for bandwidth, so only the program's name tells which it is.
fn is_fabtests_pingpong(case: &CaseRecord) -> bool {
    let mut names =
        case.programs.client.iter().flat_map(|client| &client.argv).filter_map(|word| word.rsplit('/').next());
    names.any(|name| name.starts_with("fi_") && name.contains("pingpong"))
}

fn assertion(check: &Check) -> Value {
    let values: Vec<_> = check.values.iter().map(|(name, value)| format!("{name} = {value}")).collect();
    json!({"expr": check.expr, "held": check.held, "sides": printable(&check.sides()), "values": values})
}
