//! Tells whether two cases, or two plans, are the same.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::side::Sides;
use crate::spec::plan::Case;

/// A digest of what a case runs and asserts. The timeout and the retries are left out, so that they
/// can be raised for a second try; so is where the files are, which differs between a CI's jobs.
pub fn fingerprint(case: &Case) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let portable = |prefix: &String| {
        Path::new(prefix).strip_prefix(&here).map_or(prefix.clone(), |rest| rest.display().to_string())
    };
    let mut definition = Case {
        suite: PathBuf::new(),
        line: 0,
        libfabric: Sides::from_fn(|side| case.libfabric[side].as_ref().map(portable)),
        timeout: Duration::ZERO,
        retries: 0,
        ..case.clone()
    };
    definition.assertions.iter_mut().for_each(|assertion| assertion.line = 0);
    // By Debug, so that a field which a case gains later counts without being listed here.
    digest(&format!("{} {definition:?}", env!("CARGO_PKG_VERSION")))
}

pub fn of_plan(cases: &[Case]) -> String {
    digest(&cases.iter().map(fingerprint).collect::<String>())
}

fn digest(text: &str) -> String {
    crate::base::digest::digest(text, 12)
}
