//! Tells whether a new build is slower than another, or than a stored baseline. Start at
//! [`Request::open`] and [`Gate::run`].

mod rounds;

use std::path::Path;

pub use self::rounds::SizeComparison;
use self::rounds::{Base, Trial};
use super::baseline::Baseline;
use super::ratio::Rule;
use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::engine::machine::OnWait;
use crate::engine::schedule::Event;
use crate::engine::session::{Options, PendingRun, Progress, Session, Stored};
use crate::engine::testbed::Pick;
use crate::spec::hosts::HostSource;
use crate::spec::plan::Case;
use crate::store::record::{Run, Verdict};

pub struct Request<'a> {
    /// Planned for the new build, by [`timed_once`].
    pub cases: &'a [Case],
    /// The same for the base build. They run only with neither `baseline` nor `save`.
    pub base_cases: &'a [Case],
    /// The same as the suites have them. The command line's variables belong to the build, not to the case.
    pub written: &'a [Case],
    /// The names of the suites' cases, chosen or not.
    pub in_suites: &'a [String],
    pub baseline: Option<&'a Path>,
    /// Where the new build's times will be saved. Nothing is then compared.
    pub save: Option<&'a Path>,
    pub out: Option<&'a Path>,
    pub rule: Rule,
    pub seed: u64,
}

pub struct Gate<'a> {
    request: Request<'a>,
    session: Session<'a>,
    pub baseline: Option<Baseline>,
}

pub struct GateResult {
    pub stored: Stored,
    /// Each with its case's name.
    pub comparisons: Vec<(String, SizeComparison)>,
    /// The new build's times.
    pub baseline: Baseline,
}

/// The cases with their hosts to themselves, and without retries, which would hide a failure.
pub fn timed_once(cases: Vec<Case>) -> Vec<Case> {
    cases.into_iter().map(|case| Case { timed: true, retries: 0, ..case }).collect()
}

impl<'a> Request<'a> {
    /// Connects to the first pair, and refuses a baseline that does not fit the cases or the hosts.
    pub fn open(self, site: HostSource, cancel: &Cancel, on_wait: OnWait<'_>) -> Result<Gate<'a>> {
        let baseline = self.baseline.map(Baseline::load).transpose()?;
        let stored = self.baseline.zip(baseline.as_ref());
        if let Some((file, baseline)) = stored {
            baseline.check_cases(self.written, self.in_suites).map_err(|e| e.in_file(file))?;
        }
        self.save.map(Baseline::check_target).transpose()?;
        let options = Options { dir: self.out.map(Path::to_owned), pick: Pick::FirstPair, ..Options::default() };
        let session = PendingRun::new(self.cases, options)?.open(site, cancel, on_wait)?;
        if let Some((file, baseline)) = stored {
            baseline.check_hosts(&session.testbed.hosts).map_err(|e| e.in_file(file))?;
        }
        Ok(Gate { request: self, session, baseline })
    }
}

impl Gate<'_> {
    /// `on_round` gets each round's number, and how many cases are still open.
    pub fn run(
        self,
        again: &str,
        cancel: &Cancel,
        on_wait: OnWait<'_>,
        on_round: &mut dyn FnMut(usize, usize),
        tell: &mut dyn FnMut(Progress<'_>),
    ) -> Result<GateResult> {
        let Self { request, session, baseline: stored_times } = self;
        let base = match &stored_times {
            Some(baseline) => Base::Stored(baseline),
            None if request.save.is_some() => Base::Nothing,
            None => Base::Build(request.base_cases),
        };
        let mut baseline = Baseline::new(&Run::new(session.testbed.hosts.clone(), request.cases.len()));
        let mut all = Vec::new();
        let stored = session.store(&|_| again.to_owned(), tell, |testbed, emit| {
            let mut once = |case: &Case| testbed.run(case, &testbed.pairs[0], cancel, on_wait);
            let (trials, ran) = rounds::run(request.cases, base, request.rule, request.seed, &mut once, on_round);
            for Trial { case, new, outcome, comparisons, .. } in trials {
                all.extend(comparisons.into_iter().map(|comparison| (case.name.clone(), comparison)));
                if outcome.record.verdict == Verdict::Pass
                    && let Some(written) = request.written.iter().find(|written| written.name == case.name)
                {
                    baseline.add(written, &outcome.record, new);
                }
                emit(Event::Finished(case, Box::new(outcome)))?;
            }
            Ok(ran?)
        })?;
        Ok(GateResult { stored, comparisons: all, baseline })
    }
}
