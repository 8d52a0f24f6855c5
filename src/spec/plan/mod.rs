//! Turns suites into the cases to run. It asks no host. Start at [`Case`].

mod case;
mod fingerprint;
mod fit;
mod names;
mod program;
mod select;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

pub use self::case::{Case, Overrides, Topology};
pub use self::fingerprint::{fingerprint, of_plan, portable};
pub use self::fit::Devices;
pub use self::names::Name;
pub use self::program::{Program, Wiring};
pub use self::select::Selection;
use crate::base::error::InputError;
use crate::spec::counters as known;
pub use crate::spec::known_fault::ExpectedFailure;
use crate::spec::{shipped, suite};

/// Reads suite files, and the `.yaml` and `.yml` files in folders.
pub fn load(paths: &[PathBuf], overrides: &Overrides) -> Result<Vec<Case>, InputError> {
    let mut cases = Vec::new();
    for path in shipped::yaml_files(paths)? {
        for variant in shipped::load(&path, suite::from_tree)? {
            cases.push(Case::new(variant, &path, overrides)?);
        }
    }
    check_names(&cases)?;
    Ok(cases)
}

/// A name is how a case is selected, resumed and compared, so no two may share one.
pub fn check_names(cases: &[Case]) -> Result<(), InputError> {
    let mut seen = HashMap::new();
    for case in cases {
        if let Some(first) = seen.insert(&case.name, case) {
            let cause = format!(
                "the name `{}` is also that of the case at {}:{}",
                case.name,
                first.suite.display(),
                first.line
            );
            return Err(InputError::new(cause).at(case.line).in_file(&case.suite).cure("Give each case its own name."));
        }
    }
    Ok(())
}

/// Refuses a counter that is neither known to fabcheck nor among those `on_hosts`.
pub fn check_counters<'a>(
    cases: impl IntoIterator<Item = &'a Case>,
    on_hosts: &BTreeSet<String>,
) -> Result<(), InputError> {
    let mut names = on_hosts.clone();
    names.extend(known::names().map(str::to_owned));
    for case in cases {
        for assertion in &case.assertions {
            for name in assertion.value.names() {
                if let Name::Counter(_, counter) = Name::of(name)
                    && known::meant(counter, names.iter().map(String::as_str)).is_none()
                {
                    let error = InputError::unknown("counter", counter, &names).at(assertion.line).in_file(&case.suite);
                    return Err(if error.cure.is_some() {
                        error
                    } else {
                        error.cure("`fabcheck counters show` lists a host's counters.")
                    });
                }
            }
        }
    }
    Ok(())
}
