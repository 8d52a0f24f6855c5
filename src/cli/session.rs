//! Takes planned cases through a run: hosts, the run folder, the terminal and JUnit.

use std::path::PathBuf;

use super::{cancel_on_signals, list};
use crate::config::hosts::Site;
use crate::config::workload::word;
use crate::error::{Error, Result, Status};
use crate::plan::{self, Case, Wiring};
use crate::record::folder::Folder;
use crate::record::{ProgramRecord, Run, shell_line};
use crate::report::terminal::{Terminal, say};
use crate::report::{junit, printable};
use crate::run::{self, Event, Pool};
use crate::side::Side;
use crate::site;

const RUNS: &str = "fabcheck-runs";

#[derive(clap::Args, Clone)]
pub struct SessionArgs {
    /// The run folder [default: a new one in fabcheck-runs]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Also write JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Cases at once on each pair. One that asserts on counters still runs alone
    #[arg(long, short = 'j', value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub jobs: u16,
    /// Show what would run, and connect to nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Show only the cases that go wrong
    #[arg(long, short = 'q')]
    pub quiet: bool,
}

/// The flag that selects just this case.
pub fn select(case: &Case) -> String {
    format!("-k{}{}", if case.name.starts_with('-') { "=" } else { " " }, shell_line([&case.name]))
}

/// `again` gives the command that runs just one case.
pub fn execute(cases: &[Case], site: Site, args: &SessionArgs, again: &dyn Fn(&Case) -> String) -> Result<Status> {
    if cases.is_empty() {
        return Ok(Status::NothingRan);
    }
    if args.dry_run {
        list::warn_of_unknown_counters(cases);
        cases.iter().for_each(describe);
        return Ok(Status::Held);
    }
    // A green file from an earlier run must not stand for one that never got as far as writing it.
    if let Some(file) = args.junit.as_ref().filter(|file| file.is_file()) {
        std::fs::write(file, "").map_err(Error::writing(file))?;
    }
    let cancel = cancel_on_signals()?;
    let site = site::open(site, &cancel)?;
    let pool = Pool::connect(&site.hosts, &cancel)?;
    plan::check_counters(cases, &pool.counter_names(&cancel)?)?;

    let dir = args.out.clone().map_or_else(new_run_dir, Ok)?;
    let mut folder = Folder::create(&dir, Run::new(pool.records(), cases.len()))?;
    let mut terminal = Terminal::new(cases.len(), args.quiet);
    let ran = run::all(cases, &pool, args.jobs.into(), &cancel, |event| {
        match event {
            Event::Started(case) => terminal.started(&case.name),
            Event::Waiting(case, host) => terminal.waiting(&case.name, &host),
            Event::Finished(case, mut outcome) => {
                outcome.record.again = again(case);
                terminal.finished(folder.add(*outcome)?, &dir);
            }
        }
        Ok(())
    });
    let stored = folder.finish(cases.iter().map(|case| case.name.as_str()));
    let reported = args.junit.as_ref().map_or(Ok(()), |file| junit::write(folder.run(), &dir, file));
    terminal.summary(folder.run(), &dir);
    ran.and(stored).and(reported).map(|()| folder.run().tally().status())
}

/// A folder named after the time, which no other run has taken.
pub fn new_run_dir() -> Result<PathBuf> {
    std::fs::create_dir_all(RUNS).map_err(Error::writing(RUNS.as_ref()))?;
    let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
    let mut dir = PathBuf::from(format!("{RUNS}/{time}"));
    for number in 2.. {
        match std::fs::create_dir(&dir) {
            Err(e) if e.kind() == std::io::ErrorKind::AlreadyExists => dir = format!("{RUNS}/{time}-{number}").into(),
            made => {
                made.map_err(Error::writing(&dir))?;
                break;
            }
        }
    }
    Ok(dir)
}

fn describe(case: &Case) {
    let mut lines = vec![case.name.clone()];
    for side in Side::BOTH {
        let argv = case.program.argv(side, case.provider.as_deref(), &Wiring::UNKNOWN);
        lines.extend(argv.map(|argv| format!("{side}: {}", ProgramRecord::new(argv, case.env[side].clone()).command)));
    }
    lines.extend(case.requires.iter().map(|capability| format!("requires: {}", word(capability))));
    lines.extend(case.assertions.iter().map(|assertion| format!("assert: {}", assertion.value.text())));
    lines.push(format!("timeout: {:?}", case.timeout));
    say(printable(&lines.join("\n  ")));
}
