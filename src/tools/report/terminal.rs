//! The terminal: results on stdout as they come, and on a terminal a live line on stderr.

use std::cell::RefCell;
use std::path::Path;
use std::time::{Duration, Instant};

use console::{Style, style};
use indexmap::IndexSet;
use indicatif::{ProgressBar, ProgressStyle};

use super::{details, went_wrong};
use crate::base::error::Status;
use crate::base::print::{note, say};
use crate::base::quote::printable;
use crate::engine::session::Progress;
use crate::store::record::{CaseRecord, Run, Verdict};

/// How many lines each list of the summary has at most.
const MOST_REPEATED: usize = 20;

pub struct Terminal {
    bar: ProgressBar,
    running: RefCell<Vec<String>>,
    quiet: bool,
    began: Instant,
}

fn headline(case: &CaseRecord) -> String {
    let (word, colour) = match case.verdict {
        Verdict::Pass if case.flaky => ("FLAKY".to_owned(), Style::new().yellow()),
        Verdict::Pass => (case.verdict.to_string(), Style::new().green()),
        Verdict::Skip => (case.verdict.to_string(), Style::new().yellow()),
        Verdict::Fail | Verdict::Error => (case.verdict.to_string(), Style::new().red()),
    };
    format!("{} {}  {}", colour.bold().apply_to(word), printable(&case.name), printable(&case.setting()))
}

impl Terminal {
    /// With `quiet`, cases that pass or are skipped are only counted.
    pub fn new(cases: usize, quiet: bool) -> Self {
        let template = ProgressStyle::with_template("{spinner} [{elapsed_precise}] {bar:24} {pos}/{len}  {wide_msg}");
        let bar = ProgressBar::new(cases as u64).with_style(template.unwrap_or_else(|_| ProgressStyle::default_bar()));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        Self { bar, running: RefCell::default(), quiet, began: Instant::now() }
    }

    pub fn tell(&self, progress: Progress<'_>) {
        let mut running = self.running.borrow_mut();
        match progress {
            Progress::Started(case) => running.push(case.name.clone()),
            Progress::Waiting(case, host) => {
                self.note(&format!("{} is waiting for {host}, which another case or run holds", case.name));
            }
            Progress::Stored(case, dir) => {
                running.retain(|name| *name != case.name);
                self.finished(case, dir);
            }
        }
        self.bar.set_message(printable(&running.join(", ")).replace('\n', " "));
    }

    /// Shows how far a long case has come: on a terminal in the live line, and elsewhere on a line of its own if `is_due`.
    pub fn status(&self, text: &str, is_due: bool) {
        self.bar.set_message(text.to_owned());
        if is_due && self.bar.is_hidden() {
            note(text);
        }
    }

    pub fn note(&self, text: &str) {
        self.bar.suspend(|| note(printable(text)));
    }

    pub fn finished(&self, case: &CaseRecord, dir: &Path) {
        self.bar.inc(1);
        if !self.quiet || case.flaky || went_wrong(case) {
            let details: String = details(case, dir).iter().map(|line| format!("\n  {}", printable(line))).collect();
            self.bar.suspend(|| say(format_args!("{}{details}", headline(case))));
        }
    }

    pub fn summary(&self, run: &Run, dir: &Path) {
        self.bar.finish_and_clear();
        let wrong: Vec<_> = run.cases.iter().filter(|case| went_wrong(case)).collect();
        say("");
        // A short run's failures are still on the screen, so they are not listed again.
        if run.cases.len() > MOST_REPEATED {
            wrong.iter().take(MOST_REPEATED).for_each(|case| say(headline(case)));
        }
        let known = run.cases.iter().filter(|case| case.expected_failure);
        let why = |case: &CaseRecord| {
            case.reason.as_deref().and_then(|reason| reason.lines().next()).unwrap_or_default().to_owned()
        };
        list(
            "Known to fail",
            known.map(|case| format!("{}: {}", case.name, why(case).trim_start_matches("expected to fail: "))),
        );
        list("Skipped", run.skip_reasons().iter().map(|(reason, count)| format!("{count} x {reason}")));
        let notes: IndexSet<_> = run.cases.iter().flat_map(|case| &case.notes).collect();
        list("Notes", notes.into_iter().cloned());
        run.unfit
            .iter()
            .for_each(|pair| say(format_args!("{} {}", style("UNFIT").red().bold(), printable(&pair.to_string()))));
        let tally = run.tally();
        let status = tally.status();
        let counts = if status == Status::Success { style(tally).green() } else { style(tally).red() };
        let emulated = if run.emulated { ", on an emulated device" } else { "" };
        say(format_args!(
            "{} in {:.1} s{emulated}. Stored in {}",
            counts.bold(),
            self.began.elapsed().as_secs_f64(),
            dir.display()
        ));
        if status == Status::NothingRan {
            say("No case passed or failed, so nothing was checked.");
        }
    }
}

fn list(heading: &str, mut lines: impl Iterator<Item = String>) {
    let shown: String = lines.by_ref().take(MOST_REPEATED).map(|line| format!("\n  {}", printable(&line))).collect();
    let more = Some(lines.count()).filter(|count| *count > 0).map(|count| format!("\n  and {count} more, in run.json"));
    if !shown.is_empty() {
        say(format_args!("{heading}:{shown}{}", more.unwrap_or_default()));
    }
}
