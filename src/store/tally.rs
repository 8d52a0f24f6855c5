//! Counts a run's verdicts, which gives its exit status.

use std::collections::BTreeSet;
use std::fmt;

use indexmap::IndexMap;

use super::record::{CaseRecord, Run, Verdict};
use crate::base::error::Status;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    pub errors: usize,
    /// Among those that passed.
    pub flaky: usize,
    /// Among those that were skipped.
    pub expected_failures: usize,
    /// Planned, but never finished.
    pub not_run: usize,
    pub unfit_pairs: usize,
}

impl Run {
    /// Why cases were skipped, each reason with its number of cases, the commonest first.
    pub fn skip_reasons(&self) -> IndexMap<&str, usize> {
        let mut reasons = IndexMap::<_, usize>::new();
        for case in self.cases.iter().filter(|case| case.is_plain_skip()) {
            *reasons.entry(case.reason.as_deref().unwrap_or_default()).or_default() += 1;
        }
        reasons.sort_by(|_, a, _, b| b.cmp(a));
        reasons
    }

    pub fn tally(&self) -> Tally {
        let unfit_pairs = self.unfit.iter().map(|pair| pair.hosts.arrow()).collect::<BTreeSet<_>>().len();
        let mut tally = Tally { not_run: self.not_run(), unfit_pairs, ..Tally::default() };
        self.cases.iter().for_each(|case| tally.add(case));
        tally
    }
}

impl Tally {
    pub fn add(&mut self, case: &CaseRecord) {
        *match case.verdict {
            Verdict::Pass => &mut self.passed,
            Verdict::Fail => &mut self.failed,
            Verdict::Skip => &mut self.skipped,
            Verdict::Error => &mut self.errors,
        } += 1;
        self.flaky += usize::from(case.flaky);
        self.expected_failures += usize::from(case.expected_failure);
    }

    pub fn status(&self) -> Status {
        match self {
            Self { failed: 1.., .. } | Self { unfit_pairs: 1.., .. } => Status::Failed,
            Self { errors: 1.., .. } | Self { not_run: 1.., .. } => Status::CouldNotTell,
            Self { passed: 0, .. } => Status::NothingRan,
            _ => Status::Success,
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let among = |count: usize, what: &str| if count > 0 { format!(" ({count} {what})") } else { String::new() };
        write!(f, "{} passed{}, {} failed", self.passed, among(self.flaky, "flaky"), self.failed)?;
        let skipped = format!("skipped{}", among(self.expected_failures, "expected to fail"));
        let unfit = if self.unfit_pairs == 1 { "pair of hosts unfit" } else { "pairs of hosts unfit" };
        let rest = [
            (self.skipped, skipped.as_str()),
            (self.errors, "could not tell"),
            (self.not_run, "not run"),
            (self.unfit_pairs, unfit),
        ];
        rest.into_iter().filter(|(count, _)| *count > 0).try_for_each(|(count, what)| write!(f, ", {count} {what}"))
    }
}
