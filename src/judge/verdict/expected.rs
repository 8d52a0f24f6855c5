//! Failures that a suite expects: an `xfail`, or a known fault of a release.

use super::{Cause, Judgement, Verdict, explain};
use crate::spec::plan::ExpectedFailure;
use crate::spec::workload::word;

impl Judgement {
    /// An error, a skip, a faulty host or a failure for another reason is not the one that was expected.
    pub fn is_expected(&self, expected: &ExpectedFailure) -> bool {
        let is_named = |fault: String| expected.fails_with.iter().any(|text| fault.contains(text));
        // The reason has only the first of the assertions.
        let unheld = self.assertions.iter().filter(|check| check.held != Some(true)).map(explain);
        let covered = match expected.fails_with[..] {
            [] => !self.is_corruption_or_crash(),
            _ if self
                .cause
                .is_some_and(|cause| cause.is_corruption_or_crash() && expected.fails_with.contains(&word(&cause))) =>
            {
                true
            }
            _ => self.damage.clone().or(self.reason.clone()).into_iter().chain(unheld).all(is_named),
        };
        self.verdict == Verdict::Fail && self.started && covered
    }

    pub fn is_corruption_or_crash(&self) -> bool {
        self.cause.is_some_and(Cause::is_corruption_or_crash)
    }

    /// Turns a failure that is one of `expected` into a skip, and a pass that should have failed into a failure.
    pub fn expect(&mut self, expected: &[ExpectedFailure]) {
        if let Some(ExpectedFailure { why, .. }) = expected.iter().find(|expected| self.is_expected(expected)) {
            let reason = format!("expected to fail: {why} ({})", self.reason.as_deref().unwrap_or_default());
            (self.verdict, self.reason, self.expected_failure) = (Verdict::Skip, Some(reason), true);
            return;
        }
        for ExpectedFailure { why, fails_with, must_fail } in expected {
            let hint = match self.verdict {
                Verdict::Pass if *must_fail => {
                    let reason = format!("it passed, but was expected to fail: {why}");
                    (self.verdict, self.reason) = (Verdict::Fail, Some(reason));
                    self.hint = Some("If the fault is mended, remove the `xfail`.".into());
                    return;
                }
                Verdict::Fail if !fails_with.is_empty() => {
                    format!("This is not the expected failure, `{}`: {why}", fails_with.join("`, `"))
                }
                Verdict::Fail if self.is_corruption_or_crash() => {
                    "An `xfail` covers corruption or a crash only if its `fails_with` names it, as `corruption` or `crash`.".into()
                }
                _ => continue,
            };
            self.hint = Some(self.hint.take().map(|own| own + "\n").unwrap_or_default() + &hint);
        }
    }
}
