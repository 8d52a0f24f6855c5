//! How a case ended, in the terms of reports and comparisons.

use serde::Serialize;

use crate::store::record::{CaseRecord, Verdict};

/// A verdict, with a flaky pass and an expected failure as states of their own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Pass,
    Flaky,
    Fail,
    ExpectedFailure,
    Skip,
    Error,
}

impl State {
    pub fn of(case: &CaseRecord) -> Self {
        match case.verdict {
            Verdict::Pass if case.flaky => Self::Flaky,
            Verdict::Pass => Self::Pass,
            Verdict::Skip if case.expected_failure => Self::ExpectedFailure,
            Verdict::Skip => Self::Skip,
            Verdict::Fail => Self::Fail,
            Verdict::Error => Self::Error,
        }
    }

    /// Whether the case ran to a result, as a skip or an error does not.
    pub fn ran(self) -> bool {
        !matches!(self, Self::Skip | Self::Error)
    }
}
