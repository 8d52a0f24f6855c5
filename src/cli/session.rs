//! The flags of a run, and what is printed while it goes on.

use std::collections::HashSet;
use std::path::PathBuf;

use super::report::ReportArgs;
use super::{cancel_on_signals, list};
use crate::base::error::{Result, Status};
use crate::base::print::{note, say};
use crate::base::quote::{printable, shell_line};
use crate::base::side::Side;
use crate::engine::session::{Options, PendingRun, Progress, Start, Stored};
use crate::engine::testbed::Pick;
use crate::spec::hosts::HostSource;
use crate::spec::plan::{Case, Wiring};
use crate::spec::workload::word;
use crate::store::folder::Folder;
use crate::store::record::ProgramRecord;
use crate::store::shard::Shard;
use crate::tools::report::terminal::Terminal;

#[derive(clap::Args, Clone)]
pub struct SessionArgs {
    /// The run folder [default: a new one in fabcheck-runs]
    #[arg(long, value_name = "DIR", group = "folder")]
    out: Option<PathBuf>,
    /// Finish the run in this folder, or start it there. No case that was judged runs again
    #[arg(long, value_name = "DIR", group = "folder")]
    resume: Option<PathBuf>,
    /// Like --resume, and also run the failures again, on the same hosts. One that then passes is flaky
    #[arg(long, value_name = "DIR", group = "folder")]
    rerun_failed: Option<PathBuf>,
    /// Run only part I of N. `fabcheck merge` joins the parts
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Use only these hosts: a server, and then its clients
    #[arg(long, value_name = "HOST,...", value_delimiter = ',')]
    on: Vec<String>,
    /// Fail a case that would be skipped. A known fault is no skip
    #[arg(long)]
    no_skips: bool,
    /// Start no more cases once one has gone wrong
    #[arg(long)]
    fail_fast: bool,
    /// Exit as `git bisect run` wants: 0, 1, or 125 for any other outcome
    #[arg(long)]
    pub bisect: bool,
    #[command(flatten)]
    pub reports: ReportArgs,
    /// Cases at once on each pair. One that asserts on counters still runs alone
    #[arg(long, short = 'j', value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    /// Show what would run, and connect to nothing
    #[arg(long)]
    dry_run: bool,
    /// Show only the cases that go wrong, and the summary
    #[arg(long, short = 'q')]
    quiet: bool,
}

impl SessionArgs {
    /// Comes first in a command: it clears earlier results, and refuses a report that would replace an input.
    pub fn retire_earlier(&self, inputs: &[&PathBuf]) -> Result<()> {
        if self.dry_run {
            return Ok(());
        }
        let kept = [inputs, self.resume.as_ref().or(self.rerun_failed.as_ref()).as_slice()].concat();
        self.reports.files().retire_earlier(self.out.as_ref(), &kept)
    }

    /// `pick` applies unless hosts are named.
    fn options(&self, pick: Pick) -> Options {
        let (dir, start) = match (&self.resume, &self.rerun_failed) {
            (Some(dir), _) => (Some(dir), Start::Resume),
            (_, Some(dir)) => (Some(dir), Start::RerunFailed),
            _ => (self.out.as_ref(), Start::Afresh),
        };
        let pick = if self.on.is_empty() { pick } else { Pick::Named(self.on.clone()) };
        Options {
            dir: dir.cloned(),
            start,
            shard: self.shard,
            pick,
            jobs: self.jobs.into(),
            no_skips: self.no_skips,
            fail_fast: self.fail_fast,
        }
    }

    /// Runs the cases, and gives the folder if there is one. `again` gives the command that runs just one case.
    pub fn run(
        &self,
        cases: &[Case],
        site: HostSource,
        pick: Pick,
        again: &dyn Fn(&Case) -> String,
    ) -> Result<(Status, Option<Folder>)> {
        if cases.is_empty() {
            return Ok((Status::NothingRan, None));
        }
        let plan = PendingRun::new(cases, self.options(pick))?;
        if let (Some(dir), None) = (&self.resume, &plan.earlier) {
            note(format_args!("There is no run in {} yet, so it starts from the beginning.", dir.display()));
        }
        if self.dry_run {
            say_what_is_kept(&plan, plan.rest().len());
            list::warn_of_unknown_counters(plan.rest());
            plan.rest().into_iter().for_each(describe);
            return Ok((Status::Success, None));
        }
        if plan.is_empty() {
            let folder = plan.store_empty()?;
            say(format_args!("This shard has no case: the others have them all. Stored in {}", folder.dir().display()));
            return self.reports.files().write(folder.run(), folder.dir()).map(|()| (Status::Success, None));
        }
        let cancel = cancel_on_signals()?;
        let session = plan.open(site, &cancel, &say_waiting)?;
        let count = session.assignments().len();
        say_what_is_kept(&session.plan, count);
        if let kept @ 1.. = session.plan.failures_kept() {
            note(format_args!(
                "Failures that are kept: {kept}. Corruption, a crash, or a failure on hosts that this run lacks is not tried again."
            ));
        }
        let terminal = Terminal::new(count, self.quiet);
        let mut tell = |progress: Progress<'_>| match progress {
            Progress::Waiting(..) if self.quiet && self.jobs > 1 => {}
            progress => terminal.tell(progress),
        };
        let listed = session.testbed.listed_hosts();
        let stored = session.run(again, &mut tell, &cancel)?;
        let used = HashSet::<_>::from_iter(stored.folder.run().cases.iter().flat_map(|case| case.hosts.values()));
        let unused = listed.saturating_sub(used.iter().filter(|name| !name.is_empty()).count());
        if unused > 0 && listed > 2 && self.on.is_empty() {
            terminal.note(&format!("{unused} of {listed} hosts were left unused. `fabcheck cluster` tests them all."));
        }
        conclude(stored, &terminal, &self.reports).map(|folder| (folder.run().tally().status(), Some(folder)))
    }
}

/// Writes the reports and the summary, also of a run that was cut short.
pub fn conclude(Stored { folder, ended }: Stored, terminal: &Terminal, reports: &ReportArgs) -> Result<Folder> {
    let reported = reports.files().write(folder.run(), folder.dir());
    terminal.summary(folder.run(), folder.dir());
    ended.and(reported).map(|()| folder)
}

pub fn say_waiting(host: &str) {
    note(printable(&format!("waiting for {host}, which another run holds")));
}

fn say_what_is_kept(plan: &PendingRun<'_>, to_run: usize) {
    let Some(earlier) = &plan.earlier else { return };
    let changed = Some(earlier.changed).filter(|count| *count > 0);
    let changed = changed.map(|count| format!(", {count} of them because they or their libfabric changed"));
    let (all, changed) = (plan.len(), changed.unwrap_or_default());
    note(format_args!("{} of {all} cases keep their verdicts, and {to_run} will run{changed}.", all - to_run));
}

/// The flag that selects just this case.
pub fn select(case: &Case) -> String {
    format!("-k{}{}", if case.name.starts_with('-') { "=" } else { " " }, shell_line([&case.name]))
}

fn describe(case: &Case) {
    let mut lines = vec![case.name.clone()];
    for side in Side::BOTH {
        let argv = case.program.argv(side.into(), case.provider.as_deref(), &Wiring::UNKNOWN);
        let argv = argv.map(|argv| [case.wrap[side].clone(), argv].concat());
        lines.extend(argv.map(|argv| format!("{side}: {}", ProgramRecord::new(argv, &case.env[side]).command)));
    }
    lines.extend((case.hosts_needed() > 2).then(|| format!("hosts: {}", case.hosts_needed())));
    lines.extend(case.requires.iter().map(|capability| format!("requires: {}", word(capability))));
    lines.extend(case.assertions.iter().map(|assertion| format!("assert: {}", assertion.value.text())));
    lines.push(format!("timeout: {:?}", case.timeout));
    say(printable(&lines.join("\n  ")));
}
