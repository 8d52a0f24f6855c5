//! What changed between two runs. Start at [`Comparison::between`], which matches cases by name.

mod measures;
mod setting;
pub mod show;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::Serialize;

use self::measures::{CounterChange, ProtocolChange, ResultChange};
use self::setting::SettingChange;
use crate::base::error::{InputError, Result, Status};
use crate::base::print::counted;
use crate::store::folder;
use crate::store::record::{CaseRecord, Run};
use crate::tools::report::state::State;

/// This is also the JSON that `--json` prints.
#[derive(Debug, Default, Serialize)]
pub struct Comparison {
    conclusion: Conclusion,
    old: Summary,
    new: Summary,
    /// Cases that ran to a verdict in both runs.
    compared: usize,
    caveats: Vec<String>,
    verdicts: Vec<VerdictChange>,
    setting: Vec<SettingChange>,
    protocols: Vec<ProtocolChange>,
    counters: Vec<CounterChange>,
    results: Vec<ResultChange>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Conclusion {
    Regression,
    CouldNotTell,
    #[default]
    NothingCompared,
    NoRegression,
}

#[derive(Debug, Default, Serialize)]
struct Summary {
    started: String,
    emulated: bool,
    complete: bool,
    counts: String,
}

/// In the order in which they are shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    NewFailure,
    LostCoverage,
    CouldNotTell,
    NotRun,
    StillFailing,
    NewlyFlaky,
    NowExpected,
    Mended,
    NewlyRun,
    Added,
    Removed,
}

#[derive(Debug, Serialize)]
struct VerdictChange {
    case: String,
    change: Kind,
    old: Option<State>,
    new: Option<State>,
    /// The reason in the new run.
    reason: Option<String>,
}

/// Refuses a run with two cases of one name, since the second would hide the first.
pub fn load(path: &Path) -> Result<Run> {
    let run = folder::load(path)?;
    let mut names = HashSet::new();
    match run.cases.iter().find(|case| !names.insert(&case.name)) {
        Some(twin) => {
            let error = InputError::new(format!("it holds two cases named `{}`", twin.name)).in_file(path);
            Err(error.cure("Join runs with `fabcheck merge`, not by hand.").into())
        }
        None => Ok(run),
    }
}

impl Comparison {
    /// Lost coverage is a regression unless it is allowed.
    pub fn between(old: &Run, new: &Run, allow_lost_coverage: bool) -> Self {
        let before: HashMap<_, _> = old.cases.iter().map(|case| (case.name.as_str(), case)).collect();
        let kept: HashSet<_> = new.cases.iter().map(|case| case.name.as_str()).collect();
        let present = new.cases.iter().map(|case| (before.get(case.name.as_str()).copied(), Some(case)));
        let gone = old.cases.iter().filter(|case| !kept.contains(case.name.as_str())).map(|case| (Some(case), None));
        let pairs: Vec<_> = present.chain(gone).collect();

        let mut verdicts: Vec<_> = pairs.iter().filter_map(|&(a, b)| VerdictChange::of(a, b, new.complete)).collect();
        verdicts.sort_by_key(|verdict| verdict.change);
        let both: Vec<_> = pairs.iter().filter_map(|(a, b)| a.zip(*b)).collect();
        let ran: Vec<_> = both.iter().copied().filter(|(a, b)| State::of(a).ran() && State::of(b).ran()).collect();

        let any = |kind| verdicts.iter().any(|verdict| verdict.change == kind);
        let conclusion = if any(Kind::NewFailure) || (any(Kind::LostCoverage) && !allow_lost_coverage) {
            Conclusion::Regression
        } else if any(Kind::CouldNotTell) || !new.complete {
            Conclusion::CouldNotTell
        } else if ran.is_empty() {
            Conclusion::NothingCompared
        } else {
            Conclusion::NoRegression
        };
        Self {
            conclusion,
            old: Summary::of(old),
            new: Summary::of(new),
            compared: ran.len(),
            caveats: caveats(old, new, &ran),
            verdicts,
            setting: setting::changes(old, new, &both),
            protocols: ran.iter().filter_map(|(a, b)| measures::protocol(a, b)).collect(),
            counters: ran.iter().flat_map(|(a, b)| measures::counters(a, b)).collect(),
            results: measures::results(&ran),
        }
    }

    pub fn status(&self) -> Status {
        match self.conclusion {
            Conclusion::Regression => Status::Failed,
            Conclusion::CouldNotTell => Status::CouldNotTell,
            Conclusion::NothingCompared => Status::NothingRan,
            Conclusion::NoRegression => Status::Success,
        }
    }
}

fn caveats(old: &Run, new: &Run, ran: &[(&CaseRecord, &CaseRecord)]) -> Vec<String> {
    let cut = [("old", old), ("new", new)].into_iter().filter(|(_, run)| !run.complete).map(|(which, run)| {
        format!("The {which} run did not finish. It holds {} of {} cases.", run.cases.len(), run.planned)
    });
    let unlike = ran.iter().filter(|(a, b)| a.emulated != b.emulated).count();
    let unlike = (unlike > 0)
        .then(|| format!("Speeds are not compared where one run was emulated and the other real: {}.", cases(unlike)));
    cut.chain(unlike).collect()
}

fn cases(count: usize) -> String {
    counted(count, "case")
}

impl Summary {
    fn of(run: &Run) -> Self {
        let counts = run.tally().to_string();
        Self { started: run.started.clone(), emulated: run.emulated, complete: run.complete, counts }
    }
}

impl VerdictChange {
    fn of(before: Option<&CaseRecord>, after: Option<&CaseRecord>, complete: bool) -> Option<Self> {
        use State::{Error, ExpectedFailure, Fail, Flaky, Pass, Skip};
        let (old, new) = (before.map(State::of), after.map(State::of));
        let change = match (old, new) {
            (Some(Fail), Some(Fail)) => Kind::StillFailing,
            (_, Some(Fail)) => Kind::NewFailure,
            // An error may hide a regression, so it counts even if the old run had it too.
            (_, Some(Error)) => Kind::CouldNotTell,
            (_, None) if !complete => Kind::NotRun,
            (Some(Skip | Error), None) => Kind::Removed,
            // A failure that is skipped or dropped has not been mended.
            (_, None) | (Some(Pass | Flaky | Fail | ExpectedFailure), Some(Skip)) => Kind::LostCoverage,
            (Some(Pass | Flaky), Some(ExpectedFailure)) => Kind::LostCoverage,
            (None, _) => Kind::Added,
            (Some(Fail), Some(ExpectedFailure)) => Kind::NowExpected,
            (Some(Pass), Some(Flaky)) => Kind::NewlyFlaky,
            (Some(Fail | ExpectedFailure), Some(Pass | Flaky)) => Kind::Mended,
            (Some(Skip | Error), Some(Pass | Flaky | ExpectedFailure)) => Kind::NewlyRun,
            (Some(Pass | Flaky), Some(Pass)) | (Some(Flaky), Some(Flaky)) => return None,
            (Some(Skip | Error), Some(Skip)) | (Some(ExpectedFailure), Some(ExpectedFailure)) => return None,
        };
        let reason = after.and_then(|case| case.reason.as_ref().or(case.retried.first())).cloned();
        Some(Self { case: after.or(before)?.name.clone(), change, old, new, reason })
    }
}
