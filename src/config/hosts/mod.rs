//! The hosts file: what there is to run on.

mod slurm;

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::slurm::{Placement, SlurmOptions, SlurmSite};
use super::de::{Located, from_node};
use super::env::{self, Env};
use super::hostlist;
use super::lab::LabOptions;
use super::profiles;
use super::yaml::{self, Entry, Node, Value};
use crate::error::InputError;
use crate::units::Time;

/// What a hosts file selects.
#[derive(Debug, Clone)]
pub enum Site {
    Lab(LabOptions),
    Hosts(Hosts),
    Slurm(Box<SlurmSite>),
}

#[derive(Debug, Clone, Default)]
pub struct Hosts {
    pub hosts: IndexMap<String, HostSpec>,
    pub pairs: Vec<Pair>,
    /// No file gave the pairs, so they may be made again once the hosts have told their types.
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

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct HostSpec {
    #[serde(skip)]
    pub name: String,
    /// The Slurm job that has this node, if fabcheck has chosen one.
    #[serde(skip)]
    pub job: Option<String>,
    /// Where ssh connects, which may be an alias of its configuration. The default is the host's name.
    pub address: Option<String>,
    pub port: Option<u16>,
    pub user: Option<String>,
    /// A private key. Without one, ssh-agent and then the usual files in ~/.ssh are tried.
    pub identity: Option<PathBuf>,
    /// The file of host keys to check against, in place of ~/.ssh/known_hosts.
    pub known_hosts: Option<PathBuf>,
    /// ssh's configuration file, in place of ~/.ssh/config, or `none`.
    pub ssh_config: Option<PathBuf>,
    /// Jump hosts as ssh's ProxyJump takes them, [USER@]HOST[:PORT] with commas between, or `none`.
    pub jump: Option<String>,
    /// The default is ssh2 where that can do all that is configured for the host, and else openssh.
    pub transport: Option<Transport>,
    /// Where a client reaches this host. The default is its address.
    pub fabric_address: Option<String>,
    pub instance_type: Option<String>,
    /// Laid over the login environment for every program.
    #[serde(deserialize_with = "env::deserialize")]
    #[schemars(with = "std::collections::BTreeMap<String, serde_json::Value>")]
    pub env: Env,
    /// The prefix of a libfabric build, whose lib and bin folders are searched first.
    pub libfabric: Option<String>,
    /// Where sysfs is mounted.
    pub sysfs: Option<PathBuf>,
    /// Whether programs get a login shell's environment. The default is true over ssh.
    pub login: Option<bool>,
    /// A folder on this machine with fabcheck-agent and fabcheck-workload for the host's architecture.
    pub agent: Option<PathBuf>,
    pub connect_timeout: Option<Time>,
    /// After this much silence the host counts as lost, and its agent kills all that it started.
    pub heartbeat: Option<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    #[serde(alias = "ssh")]
    Ssh2,
    Openssh,
    Local,
    Slurm,
}

impl HostSpec {
    /// A host that no file describes: `NAME` or `USER@NAME`.
    pub fn named(name: &str) -> Self {
        Self::default().called(name)
    }

    pub fn address(&self) -> &str {
        let own = if self.is_local() { "127.0.0.1" } else { &self.name };
        self.address.as_deref().unwrap_or(own)
    }

    pub fn fabric_address(&self) -> &str {
        self.fabric_address.as_deref().unwrap_or_else(|| self.address())
    }

    /// The jump hosts, if the file names any.
    pub fn jump(&self) -> Option<&str> {
        self.jump.as_deref().filter(|jump| *jump != "none")
    }

    /// Refuses a name that a program would take for an option, or that a ProxyCommand's shell would
    /// take for more than a name.
    pub fn check(&self) -> Result<(), InputError> {
        let hops = self.jump().into_iter().flat_map(|jump| jump.split(',')).map(|hop| ("jump host", hop.trim()));
        let user = self.user.as_deref().map(|user| ("user", user));
        let is_plain = |what: &str, name: &str| {
            // Windows domains put a backslash or a dollar sign in a user's name.
            let marks = if what == "user" { "._-@\\$+" } else { "._-@:%[]+/=" };
            !name.is_empty() && !name.starts_with('-') && name.chars().all(|c| c.is_alphanumeric() || marks.contains(c))
        };
        match hops.chain(user).chain([("host", self.address())]).find(|(what, name)| !is_plain(what, name)) {
            Some((what, name)) => Err(InputError::new(format!("`{name}` cannot be the name of a {what}"))
                .cure("A name does not start with `-`, and has no spaces or shell syntax.")),
            None => Ok(()),
        }
    }

    /// These keys for the host `name`, which stands in for `{name}` in its addresses. A user that is
    /// written in the name or the address becomes the `user`.
    fn called(mut self, name: &str) -> Self {
        let mut user = None;
        let mut bare = |written: &str| {
            let (before, host) = written.rsplit_once('@').map_or((None, written), |(user, host)| (Some(user), host));
            user = before.map(str::to_owned).or(user.take());
            without_brackets(host).to_owned()
        };
        let host = bare(name);
        self.address = match &self.address {
            Some(address) => Some(bare(&address.replace("{name}", &host))),
            None => (host != name && !self.is_local()).then(|| host.clone()),
        };
        self.fabric_address = self.fabric_address.map(|address| without_brackets(&address).replace("{name}", &host));
        Self { name: name.to_owned(), user: user.or(self.user), ..self }
    }

    fn is_local(&self) -> bool {
        self.transport == Some(Transport::Local)
    }

    fn may_be_elsewhere(&self) -> bool {
        let is_loopback =
            self.address() == "localhost" || self.address().parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        !self.is_local() && !is_loopback
    }

    /// Paths on this machine are relative to `dir`.
    fn anchor(&mut self, dir: &Path) {
        let ssh_config = self.ssh_config.as_mut().filter(|file| *file != Path::new("none"));
        let paths = [self.identity.as_mut(), self.known_hosts.as_mut(), self.agent.as_mut(), ssh_config];
        paths.into_iter().flatten().for_each(|path| *path = dir.join(expand_home(path)));
    }
}

/// An IPv6 address may be written as in a URL.
fn without_brackets(address: &str) -> &str {
    address.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(address)
}

impl Site {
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
    // Read as written first, which finds a misspelt key once and not once for each host.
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

impl Pair {
    /// Pairs hosts, given by name and instance type, in order with others of their type, and those
    /// that are alone of theirs with each other. An odd last one is the client of the first.
    pub fn in_order<'a>(hosts: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> Vec<Self> {
        let mut of_type = IndexMap::<_, Vec<_>>::new();
        for (name, instance_type) in hosts {
            of_type.entry(instance_type.map(profiles::full_name)).or_default().push(name);
        }
        let (mut groups, alone): (Vec<_>, Vec<_>) = of_type.into_values().partition(|group| group.len() > 1);
        match (&alone[..], groups.first()) {
            ([last], Some(first)) => groups.push(vec![first[0], last[0]]),
            _ => groups.push(alone.concat()),
        }
        let pairs = groups.iter().flat_map(|group| {
            group.chunks(2).map(|two| Self {
                server: if two.len() == 2 { two[0] } else { group[0] }.to_owned(),
                client: two[two.len() - 1].to_owned(),
            })
        });
        pairs.collect()
    }
}

impl Hosts {
    /// Without `pairs`, the hosts pair up [in order](Pair::in_order).
    pub fn new(mut hosts: IndexMap<String, HostSpec>, mut pairs: Vec<Pair>) -> Self {
        // Another machine would take a local host's 127.0.0.1 for itself.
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

pub fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

#[cfg(test)]
mod tests;
