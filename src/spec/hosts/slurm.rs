//! What a hosts file asks of Slurm, under `slurm`.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{HostSpec, Transport};
use crate::base::units::Time;

/// Nodes that are known only once Slurm has given them.
#[derive(Debug, Clone, Default)]
pub struct SlurmSite {
    pub options: SlurmOptions,
    /// The instance types that the run has cases for. Empty for any.
    pub wanted: Vec<String>,
    pub(super) defaults: HostSpec,
    /// The nodes that have settings of their own.
    pub(super) nodes: IndexMap<String, HostSpec>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SlurmOptions {
    /// How many nodes to ask for, of each instance type. The default is 2.
    pub nodes: Option<u16>,
    pub partition: Option<String>,
    pub constraint: Option<String>,
    pub account: Option<String>,
    /// The job's time limit, such as 30m. The default is the partition's.
    pub time: Option<Time>,
    /// Whether to keep other jobs, whose traffic would be counted too, off the nodes. The default is true.
    pub exclusive: Option<bool>,
    /// How long to wait in the queue. The default is for ever.
    pub queue_timeout: Option<Time>,
    /// More arguments for salloc.
    pub args: Vec<String>,
    /// Where the nodes of each instance type are. Each type gets a job of its own.
    pub instance_types: IndexMap<String, Placement>,
}

/// With neither `partition` nor `constraint`, the instance type's name is the constraint.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Placement {
    pub nodes: Option<u16>,
    pub partition: Option<String>,
    pub constraint: Option<String>,
    /// More arguments for salloc, after the common ones.
    pub args: Vec<String>,
}

impl SlurmSite {
    /// The host that the node `name` is within `job`.
    pub fn node(&self, name: &str, job: &str) -> HostSpec {
        let own = self.nodes.get(name).unwrap_or(&self.defaults).clone().called(name);
        let transport = own.transport.or(Some(Transport::Slurm));
        HostSpec { job: Some(job.to_owned()), transport, ..own }
    }
}
