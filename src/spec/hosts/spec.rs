//! One host's keys.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::error::InputError;
use crate::base::units::Time;
use crate::spec::env::{self, Env};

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
    /// Variables for every program, over the login environment's.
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
    pub(super) fn called(mut self, name: &str) -> Self {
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

    pub(super) fn is_local(&self) -> bool {
        self.transport == Some(Transport::Local)
    }

    pub(super) fn may_be_elsewhere(&self) -> bool {
        let is_loopback =
            self.address() == "localhost" || self.address().parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        !self.is_local() && !is_loopback
    }

    /// Paths on this machine are relative to `dir`.
    pub(super) fn anchor(&mut self, dir: &Path) {
        let ssh_config = self.ssh_config.as_mut().filter(|file| *file != Path::new("none"));
        let paths = [self.identity.as_mut(), self.known_hosts.as_mut(), self.agent.as_mut(), ssh_config];
        paths.into_iter().flatten().for_each(|path| *path = dir.join(expand_home(path)));
    }
}

/// An IPv6 address may be written as in a URL.
fn without_brackets(address: &str) -> &str {
    address.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(address)
}

pub fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}
