//! The lab's options, as a hosts file gives them under `lab`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::faults::Faults;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LabOptions {
    /// How many pairs of hosts to start.
    pub pairs: u16,
    /// Faults for every host's software device.
    pub faults: Faults,
}

impl Default for LabOptions {
    fn default() -> Self {
        Self { pairs: 1, faults: Faults::default() }
    }
}
