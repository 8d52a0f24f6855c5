//! Shows runs: on a terminal, and as files for other tools.

pub mod html;
pub mod junit;
pub mod markdown;
pub mod plot;
pub mod terminal;

use std::path::Path;

use crate::expr::Check;
use crate::record::{CaseRecord, Verdict};

/// Everything about a case below its headline, as plain lines. Logs are named within `dir`.
pub fn details(case: &CaseRecord, dir: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    let unheld: Vec<_> = case.assertions.iter().filter(|check| check.held != Some(true)).collect();
    if case.verdict == Verdict::Pass {
        lines.extend(case.assertions.iter().map(held));
    } else if unheld.is_empty() || case.verdict == Verdict::Skip {
        lines.extend(case.reason.iter().flat_map(|reason| reason.lines()).map(str::to_owned));
    } else {
        lines.extend(unheld.iter().flat_map(|check| [check.expr.clone(), format!("  {}", check.sides())]));
    }
    lines.extend(case.retried.iter().zip(1..).map(|(reason, number)| format!("try {number} did not pass: {reason}")));
    if matches!(case.verdict, Verdict::Fail | Verdict::Error) {
        lines.extend(case.hint.iter().flat_map(|hint| hint.lines()).map(str::to_owned));
        let log = case.programs.iter().find_map(|(_, program)| program.as_ref()?.log.as_ref());
        lines.extend(log.and_then(|log| Some(format!("logs: {}", dir.join(log).parent()?.display()))));
        lines.extend((!case.again.is_empty()).then(|| format!("again: {}", case.again)));
    }
    lines
}

/// An assertion that held, with the numbers that it read.
fn held(check: &Check) -> String {
    let values: Vec<_> = check.values.iter().map(|(name, value)| format!("{name} {value}")).collect();
    if values.is_empty() { check.expr.clone() } else { format!("{:<40}  {}", check.expr, values.join(", ")) }
}

/// Text from a host or a file, with nothing in it that a terminal would obey.
pub fn printable(text: &str) -> String {
    console::strip_ansi_codes(text)
        .chars()
        .map(|c| if c.is_control() && c != '\n' && c != '\t' { '\u{fffd}' } else { c })
        .collect()
}
