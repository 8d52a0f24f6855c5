//! A case's `scenario`, ready to run. The language itself is in the crate `fabcheck_scenario`.

pub mod known;
mod target;

use std::path::Path;
use std::sync::Arc;

use fabcheck_scenario::language::{Scenario, Spec};
use serde::Serialize;

pub use self::target::Target;
use crate::base::error::InputError;
use crate::spec::de::Located;

/// `scenario` as it stands in a suite.
pub type Written = Spec<Located<String>>;

#[derive(Debug, Clone, Serialize)]
pub struct Scenarios {
    pub written: Written,
    /// One for each combination of its `for`.
    #[serde(skip)]
    pub list: Arc<[Scenario]>,
    /// Absent for a provider that has no short name.
    pub target: Option<Target>,
    /// Those of its target, in any release.
    pub known: Vec<Arc<known::Fault>>,
}

impl Scenarios {
    /// `known` is a file or folder of faults.
    pub fn new(written: &Located<Written>, target: Option<Target>, known: Option<&Path>) -> Result<Self, InputError> {
        let list = written.value.expand().map_err(|mistake| {
            InputError::new(mistake.cause).at(mistake.place.map_or(written.line, |text| text.line))
        })?;
        let mut known = known.map(known::load).transpose()?.unwrap_or_default();
        known.retain(|fault| target.is_some_and(|target| fault.target.contains(&target)));
        Ok(Self { written: written.value.clone(), list: list.into(), target, known })
    }
}
