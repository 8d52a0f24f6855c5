//! The hosts file: what there is to run on.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::de::{Located, from_node};
use super::env::{self, Env};
use super::lab::LabOptions;
use super::yaml::{self, Node, Value};
use crate::error::InputError;
use crate::units::Time;

/// What a hosts file selects.
#[derive(Debug, Clone)]
pub enum Site {
    Lab(LabOptions),
    Hosts(Hosts),
}

#[derive(Debug, Clone, Default)]
pub struct Hosts {
    pub hosts: IndexMap<String, HostSpec>,
    pub pairs: Vec<Pair>,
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
    /// Keys that every host has unless it sets them.
    #[serde(rename = "defaults")]
    _defaults: Option<HostSpec>,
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
    /// Where ssh connects. The default is the host's name.
    pub address: Option<String>,
    pub port: Option<u16>,
    pub user: Option<String>,
    /// A private key. Without one, ssh-agent and then the usual files in ~/.ssh are tried.
    pub identity: Option<PathBuf>,
    /// The file of host keys to check against, in place of ~/.ssh/known_hosts.
    pub known_hosts: Option<PathBuf>,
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
    Local,
}

impl HostSpec {
    /// A host that no file describes: `NAME` or `USER@NAME`.
    pub fn named(name: &str) -> Self {
        let (user, address) =
            name.rsplit_once('@').map_or((None, name), |(user, address)| (Some(user.to_owned()), address));
        Self { name: name.to_owned(), address: Some(address.to_owned()), user, ..Self::default() }
    }

    pub fn address(&self) -> &str {
        let own = if self.transport == Some(Transport::Local) { "127.0.0.1" } else { &self.name };
        self.address.as_deref().unwrap_or(own)
    }

    pub fn fabric_address(&self) -> &str {
        self.fabric_address.as_deref().unwrap_or_else(|| self.address())
    }
}

impl Site {
    pub fn load(path: &Path) -> Result<Self, InputError> {
        yaml::load(path, |root| Self::from_tree(root, path.parent().unwrap_or(path)))
    }

    /// Paths on this machine are relative to `dir`.
    pub fn from_tree(mut root: Node, dir: &Path) -> Result<Self, InputError> {
        if let Some(lab) = root.get_mut("lab").filter(|lab| !matches!(lab.value, Value::Map(_))) {
            let selected = from_node::<Option<bool>>(lab.clone())?.unwrap_or(true);
            lab.value = if selected { Value::Map(Vec::new()) } else { Value::Null };
        }
        if let Some(defaults) = root.get("defaults").cloned()
            && let Some(Node { value: Value::Map(hosts), .. }) = root.get_mut("hosts")
        {
            hosts.iter_mut().for_each(|host| host.node.fill_from(&defaults));
        }
        let HostsFile { lab, mut hosts, pairs, .. } = from_node(root)?;
        match (lab, hosts.is_empty()) {
            (Some(lab), true) => return Ok(Self::Lab(lab.value)),
            (Some(lab), false) => {
                return Err(InputError::new("the file has both `lab` and `hosts`")
                    .at(lab.line)
                    .cure("Remove `lab` to run on the hosts."));
            }
            (None, true) => {
                return Err(
                    InputError::new("the file names no host").cure("Add `hosts`, or `lab: true` for emulated ones.")
                );
            }
            (None, false) => {}
        }
        for (name, host) in &mut hosts {
            host.name.clone_from(name);
            for path in [&mut host.identity, &mut host.known_hosts, &mut host.agent].into_iter().flatten() {
                *path = dir.join(expand_home(path));
            }
        }
        let known = |name: Located<String>| match hosts.contains_key(&name.value) {
            true => Ok(name.value),
            false => Err(InputError::unknown("host", &name.value, hosts.keys()).at(name.line)),
        };
        let pairs = pairs.into_iter().map(|pair| Ok(Pair { server: known(pair.server)?, client: known(pair.client)? }));
        let pairs = pairs.collect::<Result<_, InputError>>()?;
        Ok(Self::Hosts(Hosts::new(hosts, pairs)))
    }
}

impl Hosts {
    /// Without `pairs`, hosts pair up in order. An odd last one is the client of the first.
    pub fn new(hosts: IndexMap<String, HostSpec>, mut pairs: Vec<Pair>) -> Self {
        if pairs.is_empty() {
            let names: Vec<_> = hosts.keys().cloned().collect();
            pairs.extend(names.chunks(2).map(|two| match two {
                [server, client] => Pair { server: server.clone(), client: client.clone() },
                _ => Pair { server: names[0].clone(), client: two[0].clone() },
            }));
        }
        Self { hosts, pairs }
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
mod tests {
    use super::*;

    fn site(text: &str) -> Result<Site, InputError> {
        Site::from_tree(yaml::parse(text)?, Path::new("/site"))
    }

    #[test]
    fn defaults_fill_in_and_hosts_pair_in_order() {
        let text =
            "defaults: {user: me, env: {A: 1, B: 1}}\nhosts:\n  a:\n  b: {user: you, identity: key, env: {B: 2}}\n";
        let Site::Hosts(Hosts { hosts, pairs }) = site(text).unwrap() else { panic!() };
        assert_eq!((hosts["a"].address(), hosts["a"].user.as_deref()), ("a", Some("me")));
        assert_eq!(hosts["b"].user.as_deref(), Some("you"));
        assert_eq!(hosts["b"].env, Env::from([("A".into(), "1".into()), ("B".into(), "2".into())]));
        assert_eq!(hosts["b"].identity.as_deref(), Some(Path::new("/site/key")));
        assert_eq!(pairs, [Pair { server: "a".into(), client: "b".into() }]);
    }

    #[test]
    fn faults_name_their_line_and_cure() {
        for (text, line, cure) in [
            ("hosts:\n  a:\n    adress: x", 3, "`address`"),
            ("hosts:\n  a: {port: 99999}", 2, "65535"),
            ("hosts:\n  a:\n    transport: locl", 3, "`local`"),
            ("hosts: {node: {}}\npairs:\n  - {server: node, client: nod}", 3, "`node`"),
            ("lab: true\nhosts: {a: {}}", 1, "Remove `lab`"),
        ] {
            let error = site(text).unwrap_err();
            assert!(error.to_string().contains(cure) && error.line == Some(line), "{error:?}");
        }
    }
}
