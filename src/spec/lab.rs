//! The lab's options, as a hosts file gives them under `lab`.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::env::Env;
use super::faults::Faults;
use super::profiles;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LabOptions {
    /// How many pairs of hosts to start, of each instance type.
    pub pairs: u16,
    /// The instance types to play, such as p5 or c5n.18xlarge. Without any, hosts can do everything.
    #[serde(deserialize_with = "with_profiles")]
    #[schemars(with = "Vec<String>")]
    pub instance_types: Vec<String>,
    /// Faults for every host's software device.
    pub faults: Faults,
    /// Hosts and devices that have faults of their own.
    pub broken: Vec<Broken>,
    /// More variables for every host.
    #[serde(skip)]
    pub env: Env,
    /// How many devices a host without an instance type has.
    #[serde(skip)]
    pub devices: u32,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Broken {
    /// Its name: a, b, c and so on.
    pub host: String,
    /// Counts from 0, in order of name. Without it, all of the host's devices are meant.
    pub device: Option<u32>,
    pub faults: Faults,
}

impl Default for LabOptions {
    fn default() -> Self {
        let (instance_types, faults, broken, env) = Default::default();
        Self { pairs: 1, instance_types, faults, broken, env, devices: 1 }
    }
}

fn with_profiles<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let full_name = |name: &String| profiles::require(name).map(|profile| profile.name.clone());
    Vec::deserialize(from)?.iter().map(full_name).collect::<Result<_, _>>().map_err(serde::de::Error::custom)
}
