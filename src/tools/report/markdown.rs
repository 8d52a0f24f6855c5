//! A run as a Markdown summary, for `$GITHUB_STEP_SUMMARY` or a pull request.
//!
//! Text from a run goes only into code spans and blocks. A backslash would stop Markdown, but not
//! the links, mentions and emoji that GitHub makes afterwards.

use std::path::Path;

use super::overview::{EMULATED, Grid, Headline};
use super::{details, log_tail, save};
use crate::base::error::{Result, Status};
use crate::base::quote::printable;
use crate::store::record::{CaseRecord, Run, Verdict};
use crate::store::tally::Tally;

/// GitHub drops a step's summary above 1 MiB. Half is left for what the step appends.
const MOST_BYTES: usize = 500 << 10;
const MOST_SPAN_CHARS: usize = 300;
const MOST_BLOCK_CHARS: usize = 4000;
const LOG_BYTES: usize = 2 << 10;
/// Cases that went wrong are shown whole up to this many, and then by a line each.
const MOST_DETAILED: usize = 30;
const MOST_LISTED: usize = 200;

/// `dir` is the run's folder.
pub fn write(run: &Run, dir: &Path, file: &Path) -> Result<()> {
    let headline = Headline::of(run);
    let mut page = Document::default();
    page.add(&format!("## {} fabcheck: {}\n\n**{}**\n", mark(headline.status), headline.word, run.tally()));
    for warning in [headline.caveat.as_str(), if run.emulated { EMULATED } else { "" }] {
        if !warning.is_empty() {
            page.add(&format!("\n> {warning}\n"));
        }
    }
    if !run.cases.is_empty() {
        grid(&mut page, &Grid::of(run));
    }

    let unfit = run.unfit.iter().map(|pair| vec![code(&pair.hosts.arrow()), code(&pair.case), code(&pair.reason)]);
    page.section("Pairs that cannot run what others can", &["Hosts", "Case", "Reason"], unfit.collect());
    let with = |verdict| run.cases.iter().filter(move |case| case.verdict == verdict);
    let wrong: Vec<_> = with(Verdict::Fail).chain(with(Verdict::Error)).collect();
    let (detailed, rest) = wrong.split_at(wrong.len().min(MOST_DETAILED));
    detailed.iter().for_each(|case| page.add(&failure(case, dir)));
    let line = |case: &CaseRecord, why: Option<&String>| vec![code(&case.name), code(why.map_or("", |why| why))];
    let rest = rest.iter().map(|case| line(case, case.reason.as_ref()));
    page.section("More cases that went wrong", &["Case", "Reason"], rest.collect());
    let flaky = run.cases.iter().filter(|case| case.flaky).map(|case| line(case, case.retried.first()));
    page.section("Flaky", &["Case", "First try"], flaky.collect());
    let expected = run.cases.iter().filter(|case| case.expected_failure).map(|case| line(case, case.reason.as_ref()));
    page.section("Expected failures (xfail)", &["Case", "Reason"], expected.collect());

    let skips = run.skip_reasons().into_iter().map(|(reason, count)| vec![count.to_string(), code(reason)]);
    page.section("Skipped", &["Cases", "Reason"], skips.collect());
    save(file, &page.finish())
}

pub fn mark(status: Status) -> &'static str {
    match status {
        Status::Success => "✅",
        Status::Failed => "❌",
        _ => "⚠️",
    }
}

fn grid(page: &mut Document, grid: &Grid) {
    let version = |column: &String| if column.is_empty() { "not known".to_owned() } else { code(column) };
    let columns = grid.columns.iter().map(|column| format!("libfabric {}", version(column)));
    let headings: Vec<_> = grid.headings.iter().map(|heading| (*heading).to_owned()).chain(columns).collect();
    let rows = grid.rows.iter().enumerate().map(|(row, labels)| {
        let cells = (0..grid.columns.len()).map(|column| grid.cells.get(&(row, column)).map(cell).unwrap_or_default());
        labels.iter().map(|label| code(label)).chain(cells).collect()
    });
    page.table(&headings, rows.collect());
    if grid.columns.iter().any(|column| column.contains('←')) {
        page.add("\nUnlike versions read server ← client.\n");
    }
    grid.caveat().iter().for_each(|caveat| page.add(&format!("\n{caveat}\n")));
}

fn cell(tally: &Tally) -> String {
    let counts = [
        (tally.failed, "fail"),
        (tally.errors, "error"),
        (tally.expected_failures, "xfail"),
        (tally.passed, "pass"),
        (tally.skipped.saturating_sub(tally.expected_failures), "skip"),
    ];
    let counts: Vec<_> = counts.iter().filter(|(count, _)| *count > 0).map(|(n, word)| format!("{n} {word}")).collect();
    let mark = match tally.status() {
        // A known incompatibility must not look like a clean cell.
        Status::Success | Status::NothingRan if tally.expected_failures > 0 => "🔶",
        Status::NothingRan => "➖",
        status => mark(status),
    };
    format!("{mark} {}", counts.join(", "))
}

fn failure(case: &CaseRecord, dir: &Path) -> String {
    let account = format!("{}\n{}", case.setting(), details(case, dir).join("\n"));
    let mut text = format!("\n### {} {}\n\n{}", case.verdict, code(&case.name), block(account.trim()));
    for (side, program) in case.started() {
        let log = log_tail(program, dir, LOG_BYTES);
        if !log.trim().is_empty() {
            text += &format!("\n<details><summary>End of the {side}'s log</summary>\n\n{}\n</details>\n", block(&log));
        }
    }
    text
}

/// Markdown that stays under the limit, and says so if parts were left out for it.
#[derive(Default)]
pub struct Document {
    text: String,
    full: bool,
}

impl Document {
    /// Adds `part` whole or not at all, so that no block is left open.
    pub fn add(&mut self, part: &str) {
        self.full |= self.text.len() + part.len() > MOST_BYTES;
        if !self.full {
            self.text += part;
        }
    }

    /// A table under a heading, or nothing if it has no rows. Cells are Markdown already.
    pub fn section(&mut self, title: &str, headings: &[&str], rows: Vec<Vec<String>>) {
        if !rows.is_empty() {
            self.add(&format!("\n### {title}\n"));
            self.table(headings, rows);
        }
    }

    fn table(&mut self, headings: &[impl AsRef<str>], rows: Vec<Vec<String>>) {
        self.add(&format!("\n{}{}|\n", table_row(headings), "|---".repeat(headings.len())));
        rows.iter().take(MOST_LISTED).for_each(|row| self.add(&table_row(row)));
        if rows.len() > MOST_LISTED {
            self.add(&format!("\nAnd {} more.\n", rows.len() - MOST_LISTED));
        }
    }

    pub fn finish(self) -> String {
        self.text
            + if self.full { "\nThe rest is left out, to keep within GitHub's limit for a summary.\n" } else { "" }
    }
}

/// A table is split at its bars before code spans are read, so these need escapes even there.
fn table_row(cells: &[impl AsRef<str>]) -> String {
    cells.iter().map(|cell| format!("| {} ", cell.as_ref().replace('|', "\\|"))).collect::<String>() + "|\n"
}

/// `text` as a code span on one line.
pub fn code(text: &str) -> String {
    let text = clip(text, MOST_SPAN_CHARS).replace('\n', " ");
    let (text, fence) = (text.trim(), fence(&text, 1));
    let pad = if text.contains('`') { " " } else { "" };
    if text.is_empty() { String::new() } else { format!("{fence}{pad}{text}{pad}{fence}") }
}

fn block(text: &str) -> String {
    let text = clip(text, MOST_BLOCK_CHARS);
    format!("{fence}text\n{}\n{fence}\n", text.trim_end(), fence = fence(&text, 3))
}

fn clip(text: &str, most_chars: usize) -> String {
    let text = printable(&text.replace("\r\n", "\n"));
    match text.char_indices().nth(most_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// More backticks than `text` has in a row, and at least `least`.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}
