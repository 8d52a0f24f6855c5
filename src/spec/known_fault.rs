//! Failures that a suite expects.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::InputError;
use crate::base::units::Version;

#[derive(Debug, Clone, Serialize)]
pub struct ExpectedFailure {
    pub why: String,
    /// If there are any, each thing that went wrong must hold one of these texts.
    pub fails_with: Vec<String>,
    /// Whether a pass is a failure. It is not for a known fault, which a vendor's build may have mended.
    pub must_fail: bool,
}

/// A fault that some releases of libfabric are known to have.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KnownFault {
    /// What is wrong, and the upstream fix if there is one.
    pub reason: String,
    /// Text that the failure holds, or several. Any other failure stays one.
    pub fails_with: Vec<String>,
    /// The providers that have it. The default is any.
    #[serde(default)]
    pub provider: Vec<String>,
    /// The first release that has it.
    pub since: Option<Version>,
    /// The first release that no longer has it.
    pub before: Option<Version>,
}

impl KnownFault {
    pub fn check(&self) -> Result<(), InputError> {
        if self.fails_with.is_empty() || self.fails_with.iter().any(|text| text.trim().is_empty()) {
            return Err(InputError::new("a known fault needs a text in `fails_with`, or it would hide any failure"));
        }
        self.provider.iter().try_for_each(|provider| super::provider::checked(provider).map(drop))
    }

    /// The failure to expect of `provider`, if any of the `versions` that ran has this fault.
    pub fn expected(&self, provider: Option<&str>, versions: &[Version]) -> Option<ExpectedFailure> {
        let has_it = |version: &Version| {
            self.since.is_none_or(|since| *version >= since) && self.before.is_none_or(|before| *version < before)
        };
        let is_of_provider = self.provider.is_empty()
            || self.provider.iter().any(|own| provider.is_some_and(|provider| provider.eq_ignore_ascii_case(own)));
        (is_of_provider && versions.iter().any(has_it)).then(|| ExpectedFailure {
            why: format!("known fault: {}", self.reason.trim()),
            fails_with: self.fails_with.clone(),
            must_fail: false,
        })
    }
}
