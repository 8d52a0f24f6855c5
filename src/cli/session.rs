//! Takes planned cases through a run: the shard, the hosts, the run folder and the reports.

use std::collections::HashMap;
use std::path::PathBuf;

use indexmap::IndexSet;

use super::report::ReportArgs;
use super::{cancel_on_signals, list};
use crate::base::error::{Error, Result, Status};
use crate::base::print::{note, say};
use crate::base::quote::printable;
use crate::base::quote::shell_line;
use crate::base::side::Side;
use crate::engine::{self, Event, Pool};
use crate::hosts::site;
use crate::spec::hosts::{HostSpec, Hosts, Site, Transport};
use crate::spec::matrix::fingerprint;
use crate::spec::plan::{self, Case, Wiring};
use crate::spec::workload::word;
use crate::store::folder::{self, Folder};
use crate::store::record::{ProgramRecord, Run, ShardRecord};
use crate::store::resume::Earlier;
use crate::store::shard::Shard;
use crate::tools::report::terminal::Terminal;

const RUNS: &str = "fabcheck-runs";

#[derive(clap::Args, Clone)]
pub struct SessionArgs {
    /// The run folder [default: a new one in fabcheck-runs]
    #[arg(long, value_name = "DIR", group = "folder")]
    pub out: Option<PathBuf>,
    /// Finish the run in this folder, or start it there. No case that was judged runs again
    #[arg(long, value_name = "DIR", group = "folder")]
    resume: Option<PathBuf>,
    /// Like --resume, and also run the failures again. One that then passes is flaky
    #[arg(long, value_name = "DIR", group = "folder")]
    rerun_failed: Option<PathBuf>,
    /// Run only part I of N. `fabcheck merge` joins the parts
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    pub reports: ReportArgs,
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

impl SessionArgs {
    /// Comes first in a command: see [`ReportArgs::retire_earlier`]. It refuses a report that would replace one of `inputs`.
    pub fn retire_earlier(&self, inputs: &[&PathBuf]) -> Result<()> {
        if self.dry_run {
            return Ok(());
        }
        let kept = [inputs, self.resume.as_ref().or(self.rerun_failed.as_ref()).as_slice()].concat();
        self.reports.retire_earlier(self.out.as_ref(), &kept)
    }

    fn dir(&self) -> Option<&PathBuf> {
        self.out.as_ref().or(self.resume.as_ref()).or(self.rerun_failed.as_ref())
    }

    /// What stands of the run that this one continues, if it continues one.
    fn earlier(&self, plan: &[(usize, &Case)], shard: Option<&ShardRecord>) -> Result<Option<Earlier>> {
        let Some(dir) = self.resume.as_ref().or(self.rerun_failed.as_ref()) else { return Ok(None) };
        if self.resume.is_some() && !dir.join(folder::FILE).exists() {
            note(format_args!("There is no run in {} yet, so it starts from the beginning.", dir.display()));
            return Ok(None);
        }
        let stored = folder::load(&dir.join(folder::FILE))?;
        let earlier = Earlier::new(stored, plan, shard, self.rerun_failed.is_some()).map_err(|e| e.in_file(dir))?;
        let standing = earlier.standing().len();
        let changed = if earlier.changed > 0 {
            format!(", {} of them because they changed", earlier.changed)
        } else {
            String::new()
        };
        note(format_args!(
            "{standing} of {} cases stand, and {} will run{changed}.",
            plan.len(),
            plan.len() - standing
        ));
        Ok(Some(earlier))
    }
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
    let plan = args.shard.map_or_else(|| cases.iter().enumerate().collect(), |shard| shard.take(cases));
    let shard = args.shard.map(|shard| shard.record(cases));
    let earlier = args.earlier(&plan, shard.as_ref())?;
    let standing = earlier.as_ref().map(Earlier::standing).unwrap_or_default();
    let rest: Vec<Case> = plan
        .iter()
        .filter(|(_, case)| !standing.contains(case.name.as_str()))
        .map(|(_, case)| (*case).clone())
        .collect();
    if args.dry_run {
        list::warn_of_unknown_counters(&rest);
        rest.iter().for_each(describe);
        return Ok(Status::Held);
    }
    let session = Session { args, plan, shard, earlier, rest };
    if session.plan.is_empty() { session.store_empty() } else { session.run(site, again) }
}

struct Session<'a> {
    args: &'a SessionArgs,
    /// The cases of this run or shard, each with its position in the whole plan.
    plan: Vec<(usize, &'a Case)>,
    shard: Option<ShardRecord>,
    earlier: Option<Earlier>,
    /// Those of the plan that are still to run.
    rest: Vec<Case>,
}

impl Session<'_> {
    fn dir(&self) -> Result<PathBuf> {
        self.args.dir().cloned().map_or_else(new_run_dir, Ok)
    }

    /// An empty shard needs no host, and leaves a folder so that the merge can tell it from a lost one.
    fn store_empty(self) -> Result<Status> {
        let dir = self.dir()?;
        let mut folder = Folder::create(&dir, Run { shard: self.shard, ..Run::new(Default::default(), 0) })?;
        folder.finish(std::iter::empty())?;
        say(format_args!("This shard has no case: the others have them all. Stored in {}", dir.display()));
        self.args.reports.write(folder.run(), &dir).map(|()| Status::Held)
    }

    fn run(mut self, site: Site, again: &dyn Fn(&Case) -> String) -> Result<Status> {
        let Self { args, ref plan, ref rest, .. } = self;
        // With nothing left to run, one pair still shows that these are the hosts of the stored run.
        let needed = if rest.is_empty() { std::slice::from_ref(plan[0].1) } else { rest };
        let types: IndexSet<_> = needed.iter().filter_map(|case| case.instance_type.clone()).collect();
        let cancel = cancel_on_signals()?;
        let site = site::open(site.wanting(&Vec::from_iter(types)), &cancel)?;
        let pool = Pool::connect(&site.hosts, &cancel)?;
        engine::check_instance_types(rest, &pool)?;
        plan::check_counters(rest, &pool.counter_names(&cancel)?)?;

        let dir = self.dir()?;
        let mut start = Run { shard: self.shard, ..Run::new(pool.records(), plan.len()) };
        self.earlier.iter_mut().try_for_each(|earlier| earlier.carry_into(&mut start)).map_err(|e| e.in_file(&dir))?;
        let mut folder = Folder::create(&dir, start)?;
        let mut terminal = Terminal::new(rest.len(), args.quiet);
        let positions: HashMap<_, _> = plan.iter().map(|(position, case)| (&case.name, *position)).collect();
        let ran = engine::all(rest, &pool, args.jobs.into(), &cancel, |event| {
            match event {
                Event::Started(case) => terminal.started(&case.name),
                Event::Waiting(..) if args.quiet && args.jobs > 1 => {}
                Event::Waiting(case, host) => terminal.waiting(&case.name, &host),
                Event::Finished(case, mut outcome) => {
                    let record = &mut outcome.record;
                    (record.again, record.position, record.fingerprint) =
                        (again(case), positions[&case.name], fingerprint(case));
                    self.earlier.iter().for_each(|earlier| earlier.recall(record));
                    terminal.finished(folder.add(*outcome)?, &dir);
                }
            }
            Ok(())
        });
        let stored = folder.finish(plan.iter().map(|(_, case)| case.name.as_str()));
        let reported = args.reports.write(folder.run(), &dir);
        terminal.summary(folder.run(), &dir);
        ran.and(stored).and(reported).map(|()| folder.run().tally().status())
    }
}

/// For a command that needs no hosts file.
pub fn this_machine(name: &str) -> Site {
    let here = HostSpec { name: name.into(), transport: Some(Transport::Local), ..HostSpec::default() };
    Site::Hosts(Hosts::new([(here.name.clone(), here)].into(), Vec::new()))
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
