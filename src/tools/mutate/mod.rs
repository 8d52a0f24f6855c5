//! Finds the checks of a suite that cannot fail. [`run`] runs each case as it is, and then under each mutation.

mod mutation;

use indexmap::IndexMap;

use self::mutation::MUTATIONS;
pub use self::mutation::MutatedCheck;
use crate::base::cancel::Cancel;
use crate::base::error::{Result, Status};
use crate::engine::machine::OnWait;
use crate::engine::schedule::{self, Event};
use crate::engine::survey::Survey;
use crate::engine::testbed::{Pick, Testbed};
use crate::spec::hosts::HostSource;
use crate::spec::plan::Case;
use crate::store::record::{CaseRecord, UnfitPair, Verdict};
use crate::store::tally::Tally;

/// What [`run`] tells while it goes on.
pub enum Step<'a> {
    Round { cases: usize },
    Finished,
    Note(&'a str),
}

pub struct Kills {
    /// The checks of each case that passed without a mutation.
    pub cases: IndexMap<String, Vec<MutatedCheck>>,
    pub emulated: bool,
    unmutated: Tally,
}

impl Kills {
    pub fn checks(&self) -> impl Iterator<Item = &MutatedCheck> {
        self.cases.values().flatten()
    }

    pub fn survivors(&self) -> usize {
        self.checks().filter(|check| check.killed_by.is_empty()).count()
    }

    pub fn status(&self) -> Status {
        match self.unmutated.status() {
            _ if self.survivors() > 0 => Status::Failed,
            Status::Success if self.checks().count() == 0 => Status::NothingRan,
            status => status,
        }
    }
}

/// With `every_mutation`, a check that one mutation has killed is tried under the others too.
pub fn run(
    cases: &[Case],
    site: HostSource,
    every_mutation: bool,
    cancel: &Cancel,
    on_wait: OnWait<'_>,
    tell: &mut dyn FnMut(Step<'_>),
) -> Result<Kills> {
    let all = Vec::from_iter(cases);
    let testbed = Testbed::open(site, &all, &Pick::AllPairs, cancel)?;
    let survey = Survey::take(&testbed, &all, cancel, on_wait)?;
    survey.unfit.iter().for_each(|pair| tell(Step::Note(&pair.to_string())));
    let mut kills = Kills {
        cases: IndexMap::new(),
        emulated: testbed.hosts.values().any(|host| host.emulated),
        unmutated: Tally { unfit_pairs: survey.unfit.len(), ..Tally::default() },
    };

    let (records, unfit) = run_round(cases, &testbed, &survey, cancel, tell)?;
    unfit.iter().for_each(|pair| tell(Step::Note(&pair.to_string())));
    kills.unmutated.unfit_pairs += unfit.len();
    for case in cases {
        let record = &records[&case.name];
        kills.unmutated.add(record);
        if record.verdict == Verdict::Pass {
            kills.cases.insert(case.name.clone(), mutation::checks_of(case, record));
        } else {
            let reason = record.reason.as_deref().unwrap_or_default();
            tell(Step::Note(&format!("{} {} is not mutated: {reason}", record.verdict, case.name)));
        }
    }
    for mutation in &MUTATIONS {
        let wanted =
            |check: &MutatedCheck| mutation.can_affect(check) && (every_mutation || check.killed_by.is_empty());
        let is_open = |case: &&Case| kills.cases.get(&case.name).is_some_and(|checks| checks.iter().any(wanted));
        let broken: Vec<_> = cases.iter().filter(is_open).filter_map(|case| mutation.apply(case)).collect();
        let (records, _) = run_round(&broken, &testbed, &survey, cancel, tell)?;
        for case in &broken {
            let checks = kills.cases[&case.name].iter_mut().filter(|check| mutation.can_affect(check));
            checks.for_each(|check| mutation.note(check, case, &records[&case.name]));
        }
    }
    Ok(kills)
}

fn run_round(
    cases: &[Case],
    testbed: &Testbed,
    survey: &Survey,
    cancel: &Cancel,
    tell: &mut dyn FnMut(Step<'_>),
) -> Result<(IndexMap<String, CaseRecord>, Vec<UnfitPair>)> {
    tell(Step::Round { cases: cases.len() });
    let (mut records, mut unfit) = (IndexMap::new(), Vec::new());
    let entries: Vec<_> = cases.iter().map(|case| (case, survey.eligible_pairs(case))).collect();
    let ran = schedule::run(&entries, testbed, (1, false), cancel, &mut |event| {
        match event {
            Event::Finished(case, outcome) => {
                records.insert(case.name.clone(), outcome.record);
                tell(Step::Finished);
            }
            Event::Unfit(pair) => unfit.push(pair),
            Event::Started(_) | Event::Waiting(..) | Event::Found(_) => {}
        }
        Ok(())
    });
    ran.map(|()| (records, unfit))
}
