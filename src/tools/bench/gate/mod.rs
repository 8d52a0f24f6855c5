//! Tells whether a new build is slower than another, or than a stored baseline. Start at [`Gate::run`].

mod rounds;

use self::rounds::Trial;
pub use self::rounds::{Base, SizeComparison};
use super::baseline::Baseline;
use super::ratio::Rule;
use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::engine::machine::OnWait;
use crate::engine::schedule::Event;
use crate::engine::session::{Progress, Session, Stored};
use crate::spec::plan::Case;
use crate::store::record::{Run, Verdict};

pub struct Gate<'a> {
    /// Planned for the new build, by [`timed_once`].
    pub cases: &'a [Case],
    /// The same as the suites have them. The command line's variables belong to the build, not to the case.
    pub written: &'a [Case],
    pub base: Base<'a>,
    pub rule: Rule,
    pub seed: u64,
}

pub struct Gated<'a> {
    pub stored: Stored,
    pub comparisons: Vec<(&'a Case, SizeComparison)>,
    /// The new build's times.
    pub baseline: Baseline,
}

/// The cases with their hosts to themselves, and without retries, which would hide a failure.
pub fn timed_once(cases: Vec<Case>) -> Vec<Case> {
    cases.into_iter().map(|case| Case { timed: true, retries: 0, ..case }).collect()
}

impl<'a> Gate<'a> {
    /// Runs on the session's first pair. `on_round` gets each round's number, and how many cases are still open.
    pub fn run(
        &self,
        session: Session<'_>,
        again: &str,
        cancel: &Cancel,
        on_wait: OnWait<'_>,
        on_round: &mut dyn FnMut(usize, usize),
        tell: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Gated<'a>> {
        let mut baseline = Baseline::new(&Run::new(session.testbed.hosts.clone(), self.cases.len()));
        let mut all = Vec::new();
        let stored = session.store(&|_| again.to_owned(), tell, |testbed, emit| {
            let mut once = |case: &Case| testbed.run(case, &testbed.pairs[0], cancel, on_wait);
            let (trials, ran) = rounds::run(self.cases, self.base, self.rule, self.seed, &mut once, on_round);
            for Trial { case, new, outcome, comparisons, .. } in trials {
                all.extend(comparisons.into_iter().map(|comparison| (case, comparison)));
                if outcome.record.verdict == Verdict::Pass
                    && let Some(written) = self.written.iter().find(|written| written.name == case.name)
                {
                    baseline.add(written, &outcome.record, new);
                }
                emit(Event::Finished(case, Box::new(outcome)))?;
            }
            Ok(ran?)
        })?;
        Ok(Gated { stored, comparisons: all, baseline })
    }
}
