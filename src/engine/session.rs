//! A whole run: its shard, the verdicts that it keeps of an earlier one, its hosts and its folder.
//!
//! A [`PendingRun`] needs no host. Opening it gives a [`Session`], and running that a stored run.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::machine::OnWait;
use super::schedule::{self, Assignment, Event};
use super::survey::{self, Survey};
use super::testbed::{Pick, Testbed};
use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::base::quote::shell_line;
use crate::base::role::Roles;
use crate::judge::verdict::Verdict;
use crate::spec::hosts::HostSource;
use crate::spec::plan::{Case, fingerprint};
use crate::store::folder::{self, Folder};
use crate::store::record::{CaseRecord, Run, ShardRecord};
use crate::store::resume::{self, ResumedRun};
use crate::store::shard::Shard;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Start {
    #[default]
    Afresh,
    /// Go on with the run in the folder, if it has one.
    Resume,
    /// Like `Resume`, and try its failures again.
    RerunFailed,
}

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Without one, the run gets a new folder.
    pub dir: Option<PathBuf>,
    pub start: Start,
    pub shard: Option<Shard>,
    pub pick: Pick,
    /// Cases at once on each pair.
    pub jobs: usize,
    /// A skip is then a failure. An expected failure is no skip.
    pub no_skips: bool,
    pub fail_fast: bool,
}

/// What a session tells while it runs.
pub enum Progress<'a> {
    Started(&'a Case),
    Waiting(&'a Case, &'a str),
    /// With the run's folder.
    Stored(&'a CaseRecord, &'a Path),
}

pub struct PendingRun<'a> {
    options: Options,
    /// The cases of this run or shard, each with its position in the whole plan.
    cases: Vec<(usize, &'a Case)>,
    shard: Option<ShardRecord>,
    pub earlier: Option<ResumedRun>,
}

pub struct Session<'a> {
    pub plan: PendingRun<'a>,
    pub testbed: Testbed,
    survey: Survey,
    /// Whether the same command might come to other hosts next time.
    hosts_vary: bool,
}

/// A run as far as it got. `ended` says what cut it short, or kept it from being stored whole.
pub struct Stored {
    pub folder: Folder,
    pub ended: Result<()>,
}

impl<'a> PendingRun<'a> {
    pub fn new(all: &'a [Case], options: Options) -> Result<Self> {
        let cases = options.shard.map_or_else(|| all.iter().enumerate().collect(), |shard| shard.take(all));
        let shard = options.shard.map(|shard| shard.record(all));
        let continued = options.dir.as_ref().filter(|dir| match options.start {
            Start::Afresh => false,
            Start::Resume => dir.join(folder::FILE).exists(),
            Start::RerunFailed => true,
        });
        let open = |dir: &PathBuf| {
            ResumedRun::new(folder::load(&dir.join(folder::FILE))?, &cases, shard.as_ref()).map_err(|e| e.in_file(dir))
        };
        let mut earlier = continued.map(open).transpose()?;
        earlier.iter_mut().for_each(|earlier| earlier.try_again(|record| options.no_skips && record.is_plain_skip()));
        Ok(Self { options, cases, shard, earlier })
    }

    /// The cases that have no verdict, or a failure that is to be tried again.
    pub fn rest(&self) -> Vec<&'a Case> {
        self.without(|record| !self.is_retried(record))
    }

    fn is_retried(&self, record: &CaseRecord) -> bool {
        self.options.start == Start::RerunFailed && record.verdict == Verdict::Fail && !record.is_corruption_or_crash()
    }

    fn cases_to_run(&self) -> Vec<&'a Case> {
        self.without(|_| true)
    }

    /// The cases but those whose stored verdict is to be kept.
    fn without(&self, is_kept: impl Fn(&CaseRecord) -> bool) -> Vec<&'a Case> {
        let kept = self.earlier.iter().flat_map(ResumedRun::kept).filter(|record| is_kept(record));
        let kept: HashSet<_> = kept.map(|record| &record.name).collect();
        self.cases.iter().map(|(_, case)| *case).filter(|case| !kept.contains(&case.name)).collect()
    }

    /// How many failures are kept although failures were to be tried again.
    pub fn failures_kept(&self) -> usize {
        let kept = self.earlier.iter().flat_map(ResumedRun::kept).filter(|_| self.options.start == Start::RerunFailed);
        kept.filter(|record| record.verdict == Verdict::Fail).count()
    }

    pub fn len(&self) -> usize {
        self.cases.len()
    }

    pub fn is_empty(&self) -> bool {
        self.cases.is_empty()
    }

    fn dir(&self) -> Result<PathBuf> {
        self.options.dir.clone().map_or_else(folder::new_dir, Ok)
    }

    /// An empty shard needs no host, and leaves a folder so that a merge can tell it from a lost one.
    pub fn store_empty(self) -> Result<Folder> {
        let mut folder = Folder::create(&self.dir()?, Run { shard: self.shard, ..Run::new(Default::default(), 0) })?;
        folder.finish(std::iter::empty()).map(|()| folder)
    }

    /// Connects to the hosts, and asks them what they can run. It stores nothing.
    pub fn open(mut self, site: HostSource, cancel: &Cancel, on_wait: OnWait<'_>) -> Result<Session<'a>> {
        let (all, rest) = (Vec::from_iter(self.cases.iter().map(|(_, case)| *case)), self.rest());
        // Slurm's nodes cost money, so ask only for the instance types of cases that still have to run.
        let wanted = match site {
            HostSource::Slurm(_) if rest.is_empty() => &all[..1],
            HostSource::Slurm(_) => &rest,
            _ => &all,
        };
        let hosts_vary = matches!(site, HostSource::Slurm(_)) || matches!(self.options.pick, Pick::Named(_));
        let testbed = Testbed::open(site, wanted, &self.options.pick, cancel)?;
        let survey = Survey::take(&testbed, &all, cancel, on_wait)?;
        if let Some(mut earlier) = self.earlier.take() {
            let cases: HashMap<_, _> = all.iter().map(|case| (&case.name, *case)).collect();
            earlier.rerun_changed(|record| survey.has_other_libfabric(&testbed, cases[&record.name], record, cancel));
            // Rerun a failure only on the hosts where it failed. If they are not in this run, keep the failure.
            let has_hosts =
                |record: &CaseRecord| !pairs_with(&testbed, cases[&record.name], &resume::hosts_of(record)).is_empty();
            earlier.try_again(|record| self.is_retried(record) && has_hosts(record));
            if self.options.start == Start::RerunFailed {
                earlier.forget_unfit_pairs();
            }
            self.earlier = Some(earlier);
        }
        survey::check_instance_types(&testbed, &self.cases_to_run())?;
        Ok(Session { plan: self, testbed, survey, hosts_vary })
    }
}

/// The pairs on which the case would get just these hosts.
fn pairs_with(testbed: &Testbed, case: &Case, hosts: &Roles<String>) -> Vec<usize> {
    (0..testbed.pairs.len()).filter(|pair| testbed.place(case, &testbed.pairs[*pair]).as_ref() == Ok(hosts)).collect()
}

impl<'a> Session<'a> {
    /// The cases that will run, each with the pairs that may take it.
    pub fn assignments(&self) -> Vec<Assignment<'a>> {
        let eligible_pairs =
            |case: &Case| match self.plan.earlier.as_ref().and_then(|earlier| earlier.hosts_of(&case.name)) {
                Some(hosts) => pairs_with(&self.testbed, case, hosts),
                None => self.survey.eligible_pairs(case),
            };
        self.plan.cases_to_run().into_iter().map(|case| (case, eligible_pairs(case))).collect()
    }

    /// Runs every case once. `again` gives the command that runs just one, to which its hosts are added.
    pub fn run(
        self,
        again: &dyn Fn(&Case) -> String,
        tell: &mut dyn FnMut(Progress<'_>),
        cancel: &Cancel,
    ) -> Result<Stored> {
        let (assignments, pace) = (self.assignments(), (self.plan.options.jobs.max(1), self.plan.options.fail_fast));
        self.store(again, tell, |testbed, emit| {
            schedule::run(&assignments, testbed, pace, cancel, &mut |event| emit(event))
        })
    }

    /// Stores what `drive` makes of the cases.
    pub fn store(
        self,
        again: &dyn Fn(&Case) -> String,
        tell: &mut dyn FnMut(Progress<'_>),
        drive: impl FnOnce(&Testbed, &mut dyn FnMut(Event<'_>) -> Result<()>) -> Result<()>,
    ) -> Result<Stored> {
        let Self { mut plan, testbed, survey, hosts_vary } = self;
        let dir = plan.dir()?;
        let mut run = Run { shard: plan.shard.take(), ..Run::new(testbed.hosts.clone(), plan.cases.len()) };
        plan.earlier.iter_mut().try_for_each(|earlier| earlier.carry_into(&mut run)).map_err(|e| e.in_file(&dir))?;
        survey.unfit.into_iter().for_each(|pair| run.add_unfit(pair));
        let mut folder = Folder::create(&dir, run)?;
        let positions: HashMap<_, _> = plan.cases.iter().map(|(position, case)| (&case.name, *position)).collect();
        let conclude = |case: &Case, record: &mut CaseRecord| {
            (record.again, record.position, record.fingerprint) =
                (again(case), positions[&case.name], fingerprint(case));
            let had_choice = hosts_vary || testbed.pairs.iter().filter(|pair| testbed.suits(pair, case)).count() > 1;
            if had_choice && !case.has_several_servers() && record.hosts.values().all(|name| !name.is_empty()) {
                let names = Vec::from_iter(record.hosts.values().cloned()).join(",");
                record.again += &format!(" --on {}", shell_line([names]));
            }
            plan.earlier.iter().for_each(|earlier| earlier.add_earlier_tries(record));
            if plan.options.no_skips && record.is_plain_skip() {
                let reason = format!("--no-skips forbids this skip: {}", record.reason.as_deref().unwrap_or_default());
                (record.verdict, record.reason) = (Verdict::Fail, Some(reason));
                record.again += " --no-skips";
            }
        };
        let ran = drive(&testbed, &mut |event| {
            match event {
                Event::Started(case) => tell(Progress::Started(case)),
                Event::Waiting(case, host) => tell(Progress::Waiting(case, &host)),
                Event::Unfit(pair) => folder.add_unfit(pair)?,
                Event::Found(outcome) => tell(Progress::Stored(folder.add(*outcome)?, &dir)),
                Event::Finished(case, mut outcome) => {
                    conclude(case, &mut outcome.record);
                    tell(Progress::Stored(folder.add(*outcome)?, &dir));
                }
            }
            Ok(())
        });
        let ended = ran.and(folder.finish(plan.cases.iter().map(|(_, case)| case.name.as_str())));
        Ok(Stored { folder, ended })
    }
}
