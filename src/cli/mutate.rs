//! `fabcheck mutate`.

use indicatif::ProgressBar;
use serde_json::json;

use super::cancel_on_signals;
use super::run::SuiteArgs;
use super::session::say_waiting;
use crate::base::error::{Result, Status};
use crate::base::print::{note, say};
use crate::base::quote::printable;
use crate::tools::mutate::{self, MutatedCheck, Step};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    suites: SuiteArgs,
    /// Try every mutation, even on a check that one has killed
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn execute(args: Args) -> Result<Status> {
    let cases = args.suites.cases()?;
    let progress = ProgressBar::new(0);
    let mut tell = |step: Step<'_>| match step {
        Step::Round { cases } => progress.inc_length(cases as u64),
        Step::Finished => progress.inc(1),
        Step::Note(text) => progress.suspend(|| note(printable(text))),
    };
    let ran = mutate::run(&cases, args.suites.site.load()?, args.all, &cancel_on_signals()?, &say_waiting, &mut tell);
    progress.finish_and_clear();
    let kills = ran?;
    let (checks, alive, emulated) = (kills.checks().count(), kills.survivors(), kills.emulated);
    if args.json {
        let cases: Vec<_> = kills.cases.iter().map(|(name, checks)| json!({"name": name, "checks": checks})).collect();
        say(format_args!("{:#}", json!({"emulated": emulated, "checks": checks, "survivors": alive, "cases": cases})));
    } else {
        kills.cases.iter().for_each(|(name, checks)| show(name, checks));
        let device = if emulated { ", on an emulated device" } else { "" };
        say(format_args!("\n{} of {checks} checks were killed, and {alive} survived{device}.", checks - alive));
    }
    Ok(kills.status())
}

fn show(case: &str, checks: &[MutatedCheck]) {
    let list = |label: &str, names: &[&str]| (!names.is_empty()).then(|| format!("{label} {}", names.join(", ")));
    let line = |check: &MutatedCheck| {
        let fate = if check.killed_by.is_empty() { "SURVIVED" } else { "killed  " };
        let under = [list("by", &check.killed_by), list("still passes under", &check.survived)];
        format!("\n  {fate} {}  ({})", check.check, under.into_iter().flatten().collect::<Vec<_>>().join("; "))
            .replace("  ()", "")
    };
    let none = if checks.is_empty() { "\n  has no check but its programs' exit statuses" } else { "" };
    say(printable(&format!("{case}{none}{}", checks.iter().map(line).collect::<String>())));
}
