//! The hosts file: what there is to run on. Start at [`HostSource::load`].

mod slurm;
mod spec;

use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::slurm::{Placement, SlurmOptions, SlurmSite};
pub use self::spec::{HostSpec, Transport, expand_home};
use super::de::{Located, from_node};
use super::hostlist;
use super::lab::LabOptions;
use super::profiles;
use super::yaml::{self, Entry, Node, Value};
use crate::base::error::InputError;

/// Where a run's hosts come from, as a hosts file or a flag selects it.
#[derive(Debug, Clone)]
pub enum HostSource {
    Lab(LabOptions),
    Hosts(Hosts),
    Slurm(Box<SlurmSite>),
}

#[derive(Debug, Clone, Default)]
pub struct Hosts {
    pub hosts: IndexMap<String, HostSpec>,
    pub pairs: Vec<Pair>,
    /// The file gave no pairs, so hosts may be paired again once their instance types are known.
    pub paired_in_order: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pair {
    pub server: String,
    pub client: String,
}

/// A fabcheck hosts file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HostsFile {
    /// Run on the lab, fabcheck's emulated hosts: `true`, or the lab's options.
    lab: Option<Located<LabOptions>>,
    /// Run on nodes from Slurm: `true`, or what to ask it for.
    slurm: Option<Located<SlurmOptions>>,
    /// Keys that every host has unless it sets them.
    defaults: Option<HostSpec>,
    /// By name, or by a host list such as node[01-64]. With `slurm`, only settings for the nodes that it gives.
    #[serde(default)]
    hosts: IndexMap<String, HostSpec>,
    /// Without this, hosts are paired in order.
    #[serde(default)]
    pairs: Vec<PairEntry>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PairEntry {
    server: Located<String>,
    client: Located<String>,
}

impl HostSource {
    pub fn load(path: &Path) -> Result<Self, InputError> {
        yaml::load(path, |root| Self::from_tree(root, path.parent().unwrap_or(path)))
    }

    /// Paths on this machine are relative to `dir`.
    pub fn from_tree(mut root: Node, dir: &Path) -> Result<Self, InputError> {
        for key in ["lab", "slurm"] {
            if let Some(node) = root.get_mut(key).filter(|node| !matches!(node.value, Value::Map(_))) {
                let selected = from_node::<Option<bool>>(node.clone())?.unwrap_or(true);
                node.value = if selected { Value::Map(Vec::new()) } else { Value::Null };
            }
        }
        let written = root.remove("hosts");
        let common = root.get("defaults").cloned();
        let HostsFile { lab, slurm, defaults, mut hosts, pairs } = from_node(root)?;
        if let Some(written) = written {
            hosts = expand(written, common.as_ref())?;
        }
        hosts.values_mut().for_each(|host| host.anchor(dir));
        let both = |one: &str, other: &str, line, cure: &str| {
            Err(InputError::new(format!("the file has both `{one}` and `{other}`")).at(line).cure(cure))
        };
        match (lab, slurm) {
            (Some(lab), Some(_)) => return both("lab", "slurm", lab.line, "Remove `lab` to run on Slurm's nodes."),
            (Some(lab), None) if !hosts.is_empty() => {
                return both("lab", "hosts", lab.line, "Remove `lab` to run on the hosts.");
            }
            (Some(lab), None) if defaults.is_some() => {
                let cure = "Remove `defaults`, or run `fabcheck lab up` and edit the hosts file that it writes.";
                return both("lab", "defaults", lab.line, cure);
            }
            (Some(lab), None) if !pairs.is_empty() => {
                return both(
                    "lab",
                    "pairs",
                    lab.line,
                    "Remove `pairs`. For more than one pair, write `lab: {pairs: 2}`.",
                );
            }
            (Some(lab), None) => return Ok(Self::Lab(lab.value)),
            (None, Some(slurm)) if !pairs.is_empty() => {
                return both("slurm", "pairs", slurm.line, "Remove `pairs`: Slurm's nodes are paired in order.");
            }
            (None, Some(slurm)) => {
                let mut defaults = defaults.unwrap_or_default();
                defaults.anchor(dir);
                let site = SlurmSite { options: slurm.value, wanted: Vec::new(), defaults, nodes: hosts };
                return Ok(Self::Slurm(Box::new(site)));
            }
            (None, None) if hosts.is_empty() => {
                let cure = "Add `hosts`, `slurm: true` for a cluster's nodes, or `lab: true` for emulated ones.";
                return Err(InputError::new("the file names no host").cure(cure));
            }
            (None, None) => {}
        }
        let known = |name: Located<String>| match hosts.contains_key(&name.value) {
            true => Ok(name.value),
            false => Err(InputError::unknown("host", &name.value, hosts.keys()).at(name.line)),
        };
        let pairs = pairs.into_iter().map(|pair| Ok(Pair { server: known(pair.server)?, client: known(pair.client)? }));
        let pairs = pairs.collect::<Result<_, InputError>>()?;
        Ok(Self::Hosts(Hosts::new(hosts, pairs)))
    }

    /// Has Slurm asked for just these nodes.
    pub fn wanting_nodes(mut self, names: &[String]) -> Self {
        if let Self::Slurm(site) = &mut self {
            site.options.nodes = u16::try_from(IndexSet::<_>::from_iter(names).len()).ok();
            site.options.args.push(format!("--nodelist={}", names.join(",")));
        }
        self
    }

    /// Says which instance types the run has cases for, so that the lab plays them or Slurm is asked
    /// for them. A lab with types of its own keeps those, and a type without a profile is not played.
    pub fn wanting(mut self, instance_types: &[String]) -> Self {
        match &mut self {
            Self::Lab(lab) if lab.instance_types.is_empty() => {
                let played = instance_types.iter().filter_map(|name| Some(profiles::find(name)?.name.clone()));
                lab.instance_types = played.collect::<IndexSet<_>>().into_iter().collect();
            }
            Self::Slurm(site) => site.wanted = instance_types.to_vec(),
            _ => {}
        }
        self
    }
}

/// The hosts that the entries of `hosts` name. A host in several entries gets the keys of them all,
/// and the later entry wins.
fn expand(written: Node, defaults: Option<&Node>) -> Result<IndexMap<String, HostSpec>, InputError> {
    // Each entry is checked before host lists are expanded, so a misspelt key is reported once.
    from_node::<IndexMap<String, HostSpec>>(written.clone())?;
    let mut entries = IndexMap::<String, Vec<&Entry>>::new();
    let mut count = 0;
    for entry in written.entries() {
        let names = hostlist::expand(&entry.key).map_err(|e| e.at(entry.line))?;
        count += names.len();
        if count > hostlist::MAX_HOSTS {
            return Err(
                InputError::new(format!("the file names more than {} hosts", hostlist::MAX_HOSTS)).at(entry.line)
            );
        }
        names.into_iter().for_each(|name| entries.entry(name).or_default().push(entry));
    }
    let host = |(name, entries): (String, Vec<&Entry>)| {
        let line = entries[entries.len() - 1].line;
        let mut node = Node { line, value: Value::Map(Vec::new()) };
        entries.iter().rev().map(|entry| &entry.node).chain(defaults).for_each(|keys| node.fill_from(keys));
        let host = from_node::<HostSpec>(node)?.called(&name);
        host.check().map_err(|e| e.at(line))?;
        Ok((name, host))
    };
    entries.into_iter().map(host).collect()
}

/// Hosts, given by name and instance type, that can be tested with each other: those of each type, and then those that
/// are the only ones of theirs. A host whose type talks only to its own kind is never among others.
pub fn groups<'a>(hosts: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> Vec<Group<'a>> {
    let mut of_type = IndexMap::<_, Vec<_>>::new();
    for (name, instance_type) in hosts {
        of_type.entry(instance_type.map(profiles::full_name)).or_default().push(name);
    }
    let groups =
        of_type.into_iter().map(|(own, hosts)| Group { hosts, is_closed: own.is_some_and(profiles::is_closed) });
    let (mut groups, alone): (Vec<_>, Vec<_>) = groups.partition(|group| group.hosts.len() > 1 || group.is_closed);
    let alone = Vec::from_iter(alone.into_iter().flat_map(|group| group.hosts));
    groups.extend((!alone.is_empty()).then_some(Group { hosts: alone, is_closed: false }));
    groups
}

pub struct Group<'a> {
    pub hosts: Vec<&'a str>,
    /// Whether no other host can join it.
    pub is_closed: bool,
}

impl Pair {
    /// Pairs hosts in order within each of their [`groups`]. An odd last one is the client of the first.
    pub fn in_order<'a>(hosts: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> Vec<Self> {
        let groups = groups(hosts);
        let first_open = groups.iter().find(|group| !group.is_closed);
        let pairs = groups.iter().flat_map(|group| {
            let first = first_open.filter(|_| group.hosts.len() == 1 && !group.is_closed).unwrap_or(group).hosts[0];
            group.hosts.chunks(2).map(move |two| Self {
                server: if two.len() == 2 { two[0] } else { first }.to_owned(),
                client: two[two.len() - 1].to_owned(),
            })
        });
        pairs.collect()
    }
}

impl Hosts {
    /// Without `pairs`, the hosts pair up [in order](Pair::in_order).
    pub fn new(mut hosts: IndexMap<String, HostSpec>, mut pairs: Vec<Pair>) -> Self {
        // A remote peer cannot reach a local host at 127.0.0.1.
        if hosts.values().any(HostSpec::may_be_elsewhere) {
            let own_name = rustix::system::uname().nodename().to_string_lossy().into_owned();
            for host in hosts.values_mut().filter(|host| host.is_local() && host.address.is_none()) {
                host.fabric_address.get_or_insert_with(|| own_name.clone());
            }
        }
        let paired_in_order = pairs.is_empty();
        if paired_in_order {
            pairs = Pair::in_order(hosts.iter().map(|(name, host)| (name.as_str(), host.instance_type.as_deref())));
        }
        Self { hosts, pairs, paired_in_order }
    }

    /// The host of this name or address.
    pub fn find(&self, name: &str) -> Option<&HostSpec> {
        self.hosts.get(name).or_else(|| self.hosts.values().find(|host| host.address() == name))
    }
}

#[cfg(test)]
mod tests;
