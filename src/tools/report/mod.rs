//! Shows runs: on a terminal, and as files for other tools. Start at [`terminal::Terminal`] for a
//! live run, and at [`files::ReportFiles`] for JUnit, HTML and Markdown.

pub mod files;
pub mod html;
pub mod junit;
pub mod markdown;
mod overview;
pub mod plot;
pub mod state;
pub mod terminal;

use std::fs;
use std::path::Path;

use crate::base::error::{Error, Result};
use crate::judge::counters;
use crate::spec::expr::Check;
use crate::store::folder;
use crate::store::record::{CaseRecord, ProgramRecord, Verdict};

/// Everything about a case below its headline, as plain lines. Logs are named within `dir`.
pub fn details(case: &CaseRecord, dir: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    let unheld: Vec<_> = case.assertions.iter().filter(|check| check.held != Some(true)).collect();
    let reason = case.reason.iter().flat_map(|reason| reason.lines()).map(str::to_owned);
    if case.verdict == Verdict::Pass {
        lines.extend(case.assertions.iter().map(held));
    } else if case.verdict == Verdict::Skip {
        lines.extend(reason);
    } else {
        // Leave out a reason that only repeats a false assertion.
        let repeats = |check: &&Check| case.reason.as_ref().is_some_and(|reason| reason.starts_with(&check.expr));
        lines.extend(reason.filter(|_| !unheld.iter().any(repeats)));
        lines.extend(unheld.iter().flat_map(|check| [check.expr.clone(), format!("  {}", check.sides())]));
    }
    lines.extend(case.retried.iter().zip(1..).map(|(reason, number)| format!("try {number} did not pass: {reason}")));
    lines.extend(case.notes.iter().cloned());
    for (side, changes) in case.counters.iter().filter(|(role, _)| case.hosts.get(*role).is_some()) {
        let errors = counters::errors_that_moved(&changes.clone().into_iter().collect());
        lines.extend(
            (!errors.is_empty()).then(|| format!("error counters moved on the {side}: {}", counters::list(&errors))),
        );
    }
    if went_wrong(case) {
        lines.extend(case.hint.iter().flat_map(|hint| hint.lines()).map(str::to_owned));
        let log = case.started().find_map(|(_, program)| program.log.as_ref());
        lines.extend(log.and_then(|log| Some(format!("logs: {}", dir.join(log).parent()?.display()))));
        lines.extend(case.attachments.iter().map(|file| format!("file: {}", dir.join(file).display())));
        lines.extend((!case.again.is_empty()).then(|| format!("again: {}", case.again)));
    }
    lines
}

pub fn went_wrong(case: &CaseRecord) -> bool {
    matches!(case.verdict, Verdict::Fail | Verdict::Error)
}

/// The last `bytes` of a program's log, or nothing if it has none.
fn log_tail(program: &ProgramRecord, dir: &Path, bytes: usize) -> String {
    let log = program.log.as_ref().and_then(|log| folder::read_file(dir, log).ok()).unwrap_or_default();
    String::from_utf8_lossy(&log[log.len().saturating_sub(bytes)..]).into_owned()
}

/// Writes a report, and makes its folder first.
pub fn save(file: &Path, text: &str) -> Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(file, text)).map_err(Error::writing(file))
}

/// An assertion that held, with the numbers that it read.
fn held(check: &Check) -> String {
    let mut values: Vec<_> = check.values.iter().map(|(name, value)| format!("{name} {value}")).collect();
    values.extend(check.nearest());
    if values.is_empty() { check.expr.clone() } else { format!("{:<40}  {}", check.expr, values.join(", ")) }
}
