//! A comparison for people: the same tables on a terminal and in Markdown.

use console::{Style, style};

use super::{Comparison, Conclusion, Kind, State, Summary, cases};
use crate::base::quote::printable;
use crate::base::units::Bytes;
use crate::tools::report::markdown::{Document, code, mark};

const MOST_TERMINAL_ROWS: usize = 20;
const NO_INTERVAL: &str = "Ratios are new over old. A single run has no confidence interval, so these may be noise \
and are never a regression. `fabcheck bench` is the statistical gate.";

/// Each row is a name, how it changed, and a remark. All three may hold text from a run.
struct Table {
    title: &'static str,
    /// Three, or two if no row has a remark.
    headings: &'static [&'static str],
    rows: Vec<[String; 3]>,
    note: Option<&'static str>,
}

impl Comparison {
    pub fn terminal(&self) -> String {
        let one_line = |text: &str| printable(text).replace('\n', " ");
        let mut lines =
            vec![one_line(&format!("old: {}", self.old.line())), one_line(&format!("new: {}", self.new.line()))];
        for table in self.tables() {
            lines.push(format!("\n{}", style(format!("{} ({})", table.title, table.rows.len())).bold()));
            for [name, change, remark] in table.rows.iter().take(MOST_TERMINAL_ROWS) {
                lines.push(one_line(&format!("  {name}  {change}")));
                lines.extend((!remark.is_empty()).then(|| one_line(&format!("    {remark}"))));
            }
            if table.rows.len() > MOST_TERMINAL_ROWS {
                lines.push(format!("  and {} more, which --json lists", table.rows.len() - MOST_TERMINAL_ROWS));
            }
            lines.extend(table.note.map(|note| format!("  {note}")));
        }
        lines.push(String::new());
        lines.extend(self.caveats.iter().cloned());
        let colour =
            if self.conclusion == Conclusion::NoRegression { Style::new().green() } else { Style::new().red() };
        lines.push(colour.bold().apply_to(self.headline()).to_string());
        lines.join("\n")
    }

    pub fn markdown(&self) -> String {
        let mut page = Document::default();
        page.add(&format!("## {} {}\n\n", mark(self.status()), self.headline()));
        page.add(&format!("- Old: {}\n- New: {}\n", code(&self.old.line()), code(&self.new.line())));
        self.caveats.iter().for_each(|caveat| page.add(&format!("\n> {caveat}\n")));
        for table in self.tables() {
            let width = table.headings.len();
            let rows = table.rows.iter().map(|row| row[..width].iter().map(|cell| code(cell)).collect()).collect();
            page.section(&format!("{} ({})", table.title, table.rows.len()), table.headings, rows);
            table.note.iter().for_each(|note| page.add(&format!("\n{note}\n")));
        }
        page.finish()
    }

    fn headline(&self) -> String {
        let word = match self.conclusion {
            Conclusion::Regression => "Regression",
            Conclusion::CouldNotTell => "Could not tell",
            Conclusion::NothingCompared => "Nothing to compare",
            Conclusion::NoRegression => "No regression",
        };
        let kinds = [
            (Kind::NewFailure, "newly failing"),
            (Kind::LostCoverage, "no longer checked"),
            (Kind::CouldNotTell, "in error"),
            (Kind::NotRun, "not run"),
            (Kind::StillFailing, "still failing"),
            (Kind::Mended, "mended"),
        ];
        let counts = kinds.into_iter().filter_map(|(kind, words)| {
            let count = self.verdicts.iter().filter(|verdict| verdict.change == kind).count();
            (count > 0).then(|| format!(", {count} {words}"))
        });
        format!("{word}: {} ran in both{}", cases(self.compared), counts.collect::<String>())
    }

    fn tables(&self) -> Vec<Table> {
        let table = |title, headings: &'static [&'static str], rows| Table { title, headings, rows, note: None };
        let verdicts = self.verdicts.chunk_by(|a, b| a.change == b.change).map(|group| {
            let rows = group.iter().map(|verdict| {
                let change = format!("{} -> {}", word(verdict.old), word(verdict.new));
                [verdict.case.clone(), change, verdict.reason.clone().unwrap_or_default()]
            });
            table(title(group[0].change), &["Case", "Verdict", "Reason"], rows.collect())
        });
        let setting = self.setting.iter().map(|change| {
            let [old, new] = [&change.old, &change.new].map(|value| value.as_deref().unwrap_or("absent"));
            let scope = change.cases.map(|count| format!(" in {}", cases(count))).unwrap_or_default();
            [change.what.clone(), format!("{old} -> {new}{scope}"), String::new()]
        });
        let protocols = self.protocols.iter().map(|change| {
            [change.case.clone(), format!("{} -> {}", change.old.join(" or "), change.new.join(" or ")), String::new()]
        });
        let counters = self.counters.iter().map(|change| {
            let text = format!("{}.{} {} -> {}", change.side, change.counter, change.old, change.new);
            [change.case.clone(), text, String::new()]
        });
        let results = self.results.iter().map(|change| {
            let size = change.bytes.map(|bytes| format!(" at {}", Bytes(bytes))).unwrap_or_default();
            let speed = if change.slower { "slower" } else { "faster" };
            let device = if change.emulated { " (emulated device)" } else { "" };
            let figures = format!("{}{size}: {:.2} -> {:.2}", change.result, change.old, change.new);
            [change.case.clone(), format!("{figures}, x{:.2}, {speed}{device}", change.ratio), String::new()]
        });
        let plain = &["Case", "Change"];
        let others = [
            table("Changed setting", &["What", "Change"], setting.collect()),
            table("Changed protocol", plain, protocols.collect()),
            table("Changed counters", plain, counters.collect()),
            Table { note: Some(NO_INTERVAL), ..table("Changed results", plain, results.collect()) },
        ];
        verdicts.chain(others).filter(|table| !table.rows.is_empty()).collect()
    }
}

impl Summary {
    fn line(&self) -> String {
        format!("{}  {}{}", self.started, self.counts, if self.emulated { ", on an emulated device" } else { "" })
    }
}

fn title(kind: Kind) -> &'static str {
    match kind {
        Kind::NewFailure => "New failures",
        Kind::LostCoverage => "Lost coverage",
        Kind::CouldNotTell => "Could not tell",
        Kind::NotRun => "Not run",
        Kind::StillFailing => "Still failing",
        Kind::NewlyFlaky => "Newly flaky",
        Kind::NowExpected => "Now expected to fail",
        Kind::Mended => "Mended",
        Kind::NewlyRun => "Newly run",
        Kind::Added => "Added",
        Kind::Removed => "Removed",
    }
}

fn word(state: Option<State>) -> &'static str {
    match state {
        None => "absent",
        Some(State::Pass) => "pass",
        Some(State::Flaky) => "flaky",
        Some(State::Fail) => "fail",
        Some(State::ExpectedFailure) => "expected failure",
        Some(State::Skip) => "skip",
        Some(State::Error) => "error",
    }
}
