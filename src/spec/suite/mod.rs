//! A suite file: cases, each expanded over its `matrix`.

mod expand;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::de::{self, Located, from_node};
use super::env::{self, Env};
use super::faults::Faults;
use super::known_fault::KnownFault;
use super::protocol::Protocol;
use super::scenario::{self, Target};
use super::workload::{Memory, Workload};
use super::yaml::{Node, Value};
use crate::base::error::InputError;
use crate::base::units::{Time, Version};

pub const MAX_CASES: usize = 100_000;

/// The placeholders of a command that only a pair of hosts can fill.
pub const RUN_TIME_NAMES: [&str; 4] = ["port", "server", "client", "role"];

/// A fabcheck suite.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SuiteFile {
    #[serde(rename = "description")]
    _description: Option<String>,
    /// Keys that every case has unless it sets them.
    #[serde(rename = "defaults")]
    #[schemars(with = "Option<CaseSpec>")]
    _defaults: Option<serde::de::IgnoredAny>,
    #[serde(rename = "cases")]
    #[schemars(with = "Vec<CaseSpec>")]
    _cases: serde::de::IgnoredAny,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CaseSpec {
    pub name: String,
    pub description: Option<String>,
    /// The libfabric provider, such as efa, tcp or shm.
    pub provider: Option<String>,
    pub workload: Option<Located<Workload>>,
    /// Steps of libfabric calls, in place of a workload.
    pub scenario: Option<Located<scenario::Written>>,
    /// What a scenario runs on, in place of a provider.
    pub target: Option<Target>,
    /// A file or folder of faults that releases show in scenarios, from the suite's own folder.
    pub known_faults_from: Option<String>,
    /// An argv to run on both sides, in place of a workload.
    #[schemars(with = "Option<Vec<serde_json::Value>>")]
    pub command: Option<Vec<String>>,
    /// The server's argv, where the sides differ.
    #[schemars(with = "Option<Vec<serde_json::Value>>")]
    pub server_command: Option<Vec<String>>,
    /// The client's argv. By itself, it is a case with no server.
    #[schemars(with = "Option<Vec<serde_json::Value>>")]
    pub client_command: Option<Vec<String>>,
    #[serde(deserialize_with = "env::deserialize")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub env: Env,
    #[serde(deserialize_with = "env::deserialize")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub server_env: Env,
    #[serde(deserialize_with = "env::deserialize")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub client_env: Env,
    /// FI_ variables whose name or value is meant, although libfabric would not take it.
    pub unchecked_env: Vec<String>,
    /// How many clients meet the server, each on a host of its own. The default is 1.
    pub clients: Option<u16>,
    /// The EFA device to run on and to count: its name, or `each` for every one in turn.
    pub device: Option<String>,
    /// What both hosts must have, or the case is skipped.
    pub requires: Vec<Capability>,
    /// The oldest libfabric that both sides must have, or the case is skipped.
    pub min_libfabric: Option<Version>,
    pub assert: Vec<Located<String>>,
    /// The protocol that the counters must show.
    pub protocol: Option<Located<Protocol>>,
    /// The cost model that assertions can name: rdma, tcp, or a map of parameters.
    #[serde(rename = "model")]
    #[schemars(with = "Option<serde_json::Value>")]
    pub(crate) _model: Option<serde::de::IgnoredAny>,
    /// That key as it was written, to be laid over the built-in parameters.
    #[serde(skip)]
    pub model: Option<Node>,
    pub tags: Vec<String>,
    /// The default is 2m.
    pub timeout: Option<Time>,
    /// Run both sides on the server's host. The default is true for the provider or protocol shm.
    pub same_host: Option<bool>,
    /// Its command starts programs on the hosts through ssh, as mpirun does. Their traffic is then the case's own.
    pub launches: bool,
    /// Faults for the software device. On real hardware the case is skipped.
    pub faults: Faults,
    /// Why the case is known to fail, or false. It then counts as a skip, and passing is a failure.
    #[schemars(with = "Option<serde_json::Value>")]
    pub xfail: Option<String>,
    /// Text that the expected failure holds, or several. Any other failure then stays one.
    pub fails_with: Vec<String>,
    /// Faults that some releases of libfabric have. On those, such a failure counts as a skip.
    pub known_faults: Vec<Located<KnownFault>>,
    /// How many more times to try after a failure. A case that then passes is reported as flaky.
    pub retries: Option<u8>,
    /// Lists of values by name. The case runs once for each combination.
    #[serde(rename = "matrix")]
    #[schemars(with = "Option<BTreeMap<String, serde_json::Value>>")]
    pub(crate) _matrix: Option<serde::de::IgnoredAny>,
}

impl CaseSpec {
    /// `xfail`, unless that says no, as it may in pytest or in a part of a matrix.
    pub fn why_it_fails(&self) -> Option<&str> {
        let says_no = |why: &str| why.is_empty() || de::truth(why) == Some(false);
        self.xfail.as_deref().map(str::trim).filter(|why| !says_no(why))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Capability {
    RdmaRead,
    RdmaWrite,
    Hmem,
    Cuda,
    Neuron,
    Gdrcopy,
    /// The EFA device reaches the GPU's memory.
    P2p,
    /// The software device.
    Emulated,
    /// Server and client are different hosts.
    TwoHosts,
}

impl Capability {
    pub fn of_memory(memory: Memory) -> Option<Self> {
        match memory {
            Memory::Cuda => Some(Self::Cuda),
            Memory::Neuron => Some(Self::Neuron),
            Memory::Host => None,
        }
    }
}

/// A case with one combination of its matrix filled in.
#[derive(Debug, Clone, Default)]
pub struct Variant {
    pub line: usize,
    pub spec: CaseSpec,
    pub values: IndexMap<String, String>,
}

pub fn from_tree(mut root: Node) -> Result<Vec<Variant>, InputError> {
    let empty = |line| {
        InputError::new("the suite has no case")
            .at(line)
            .cure("List them under `cases:`, each starting with `- name:`.")
    };
    if root.value == Value::Null {
        return Err(empty(root.line));
    }
    from_node::<SuiteFile>(root.clone())?;
    let defaults = root.remove("defaults");
    let cases = match root.remove("cases") {
        Some(Node { value: Value::List(cases), .. }) if !cases.is_empty() => cases,
        other => return Err(empty(other.map_or(root.line, |node| node.line))),
    };
    let (mut variants, mut room) = (Vec::new(), expand::Room::default());
    for mut case in cases {
        if let Some(defaults) = &defaults {
            if !matches!(defaults.value, Value::Map(_) | Value::Null) {
                return Err(InputError::new("`defaults` must be a map of a case's keys").at(defaults.line));
            }
            case.fill_from(defaults);
        }
        variants.extend(expand::expand(case, &mut room)?);
    }
    Ok(variants)
}
