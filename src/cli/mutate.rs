//! `fabcheck mutate`.

use indexmap::IndexMap;
use indicatif::ProgressBar;
use serde_json::json;

use super::cancel_on_signals;
use super::run::SuiteArgs;
use crate::base::cancel::Cancel;
use crate::base::error::{Result, Status};
use crate::base::print::{note, say};
use crate::base::quote::printable;
use crate::engine::schedule::{self, Event};
use crate::engine::survey::Survey;
use crate::engine::testbed::{Pick, Testbed};
use crate::spec::plan::Case;
use crate::store::record::{CaseRecord, Tally, Verdict};
use crate::tools::mutate::{self, MUTATIONS, Trial};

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
    let cancel = cancel_on_signals()?;
    let all = Vec::from_iter(&cases);
    let testbed = Testbed::open(args.suites.site.load()?, &all, &Pick::AllPairs, &cancel)?;
    let survey = Survey::take(&testbed, &all, &cancel, &super::session::say_waiting)?;
    survey.unfit.iter().for_each(|pair| note(printable(&pair.to_string())));

    let mut unbroken = Tally { unfit_pairs: survey.unfit.len(), ..Tally::default() };
    let mut trials: IndexMap<&str, (&Case, Vec<Trial>)> = IndexMap::new();
    let records = run_round(&cases, &testbed, &survey, &cancel)?;
    for case in &cases {
        let record = &records[&case.name];
        unbroken.add(record);
        if record.verdict == Verdict::Pass {
            trials.insert(&case.name, (case, mutate::trials(case, record)));
        } else {
            note(printable(&format!(
                "{} {} is not mutated: {}",
                record.verdict,
                case.name,
                record.reason.as_deref().unwrap_or_default()
            )));
        }
    }
    for mutation in &MUTATIONS {
        let wanted = |trial: &Trial| mutation.bears_on(trial) && (args.all || trial.killed_by.is_empty());
        let broken: Vec<_> = trials
            .values()
            .filter(|(_, trials)| trials.iter().any(wanted))
            .filter_map(|(case, _)| mutation.apply(case))
            .collect();
        for (name, record) in run_round(&broken, &testbed, &survey, &cancel)? {
            let (case, trials) = &mut trials[name.as_str()];
            trials
                .iter_mut()
                .filter(|trial| mutation.bears_on(trial))
                .for_each(|trial| mutation.note(trial, case, &record));
        }
    }

    let emulated = testbed.hosts.values().any(|host| host.emulated);
    let all = || trials.values().flat_map(|(_, trials)| trials);
    let (checks, alive) = (all().count(), all().filter(|trial| trial.killed_by.is_empty()).count());
    if args.json {
        let cases: Vec<_> = trials.iter().map(|(name, (_, trials))| json!({"name": name, "checks": trials})).collect();
        say(format_args!("{:#}", json!({"emulated": emulated, "checks": checks, "survivors": alive, "cases": cases})));
    } else {
        trials.iter().for_each(|(name, (_, trials))| show(name, trials));
        let device = if emulated { ", on an emulated device" } else { "" };
        say(format_args!("\n{} of {checks} checks were killed, and {alive} survived{device}.", checks - alive));
    }
    Ok(match unbroken.status() {
        _ if alive > 0 => Status::Failed,
        Status::Held if checks == 0 => Status::NothingRan,
        status => status,
    })
}

fn run_round(
    cases: &[Case],
    testbed: &Testbed,
    survey: &Survey,
    cancel: &Cancel,
) -> Result<IndexMap<String, CaseRecord>> {
    let progress = ProgressBar::new(cases.len() as u64);
    let mut records = IndexMap::new();
    let entries: Vec<_> = cases.iter().map(|case| (case, survey.takers(case))).collect();
    let ran = schedule::run(&entries, testbed, 1, cancel, &mut |event| {
        if let Event::Finished(case, outcome) = event {
            records.insert(case.name.clone(), outcome.record);
            progress.inc(1);
        }
        Ok(())
    });
    progress.finish_and_clear();
    ran.map(|()| records)
}

fn show(case: &str, trials: &[Trial]) {
    let list = |label: &str, names: &[&str]| (!names.is_empty()).then(|| format!("{label} {}", names.join(", ")));
    let line = |trial: &Trial| {
        let fate = if trial.killed_by.is_empty() { "SURVIVED" } else { "killed  " };
        let under = [list("by", &trial.killed_by), list("still passes under", &trial.survived)];
        format!("\n  {fate} {}  ({})", trial.check, under.into_iter().flatten().collect::<Vec<_>>().join("; "))
            .replace("  ()", "")
    };
    let none = if trials.is_empty() { "\n  has no check but its programs' exit statuses" } else { "" };
    say(printable(&format!("{case}{none}{}", trials.iter().map(line).collect::<String>())));
}
