//! The JSON that the page's scripts read.
//!
//! Counters and the values of assertions are strings, since JavaScript rounds integers above 2^53.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::excerpts::{self, Excerpts};
use crate::base::quote::printable;
use crate::base::role::Role;
use crate::fabtests;
use crate::spec::expr::Check;
use crate::store::cluster::Cluster;
use crate::store::record::{CaseRecord, ProgramRecord, Run};
use crate::tools::report::overview::{Grid, Place};
use crate::tools::report::state::State;

const MOST_RESULT_ROWS: usize = 200;

pub fn page(run: &Run, dir: &Path) -> Value {
    let grid = Grid::of(run);
    let cases = run.cases.iter().zip(excerpts::gather(run, dir)).zip(&grid.cell_of_case);
    let mut page = json!({
        "fabcheck": run.fabcheck,
        "started": run.started,
        "hosts": run.hosts.iter().collect::<Vec<_>>(),
        "unfit": run.unfit.iter().map(|pair| printable(&pair.to_string())).collect::<Vec<_>>(),
        "grid": {"headings": grid.headings, "rows": grid.rows, "columns": grid.columns, "caveat": grid.caveat()},
    });
    if let Some(Cluster { emulated, exclude, notes, devices, .. }) = &run.cluster {
        // As a list, since JavaScript would sort names that are numbers.
        let devices = Vec::from_iter(devices);
        page["cluster"] = json!({"emulated": emulated, "exclude": exclude, "notes": notes, "devices": devices});
    }
    page["cases"] = cases.map(|((record, evidence), cell)| case(record, run, &evidence, *cell)).collect();
    page
}

fn case(case: &CaseRecord, run: &Run, evidence: &Excerpts, cell: Option<(usize, usize)>) -> Value {
    let place = Place::of(case, run);
    let program = |(role, program): (Role, &ProgramRecord)| {
        let ending = program.ending.as_ref().map(ToString::to_string);
        json!({"role": role, "host": case.hosts.get(role), "command": program.command, "ending": ending,
               "log": evidence.logs.get(role), "library": case.libraries.get(role)})
    };
    let names: BTreeSet<_> = case.counters.iter().flat_map(|(_, counters)| counters.keys()).collect();
    let changes =
        |name: &String| case.counters.values().map(|counters| counters.get(name).copied()).collect::<Vec<_>>();
    let moved: Vec<_> = names
        .iter()
        .filter(|name| changes(name).iter().any(|change| change.is_some_and(|change| change > 0)))
        .map(|name| (name, Vec::from_iter(changes(name).iter().map(|change| change.map(|change| change.to_string())))))
        .collect();
    json!({
        "name": case.name,
        "state": state(case),
        "reason": case.reason.as_deref().map(printable),
        "hint": case.hint.as_deref().map(printable),
        "retried": case.retried.iter().map(|reason| printable(reason)).collect::<Vec<_>>(),
        "notes": case.notes,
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
        "counter_roles": case.counters.iter().map(|(role, _)| role).collect::<Vec<_>>(),
        "counters": moved,
        "still_counters": names.len() - moved.len(),
        "protocol": case.protocol,
        "results": case.results[..case.results.len().min(MOST_RESULT_ROWS)],
        "fabtests_pingpong": case.started().any(|(_, program)| {
            fabtests::Command::find(&program.argv).is_some_and(|command| command.measures_latency())
        }),
        "later_results": case.results.len().saturating_sub(MOST_RESULT_ROWS),
        "programs": case.started().map(program).collect::<Vec<_>>(),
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

fn assertion(check: &Check) -> Value {
    let mut values: Vec<_> = check.values.iter().map(|(name, value)| format!("{name} = {value}")).collect();
    values.extend(check.nearest());
    json!({"expr": check.expr, "held": check.held, "sides": printable(&check.sides()), "values": values})
}
