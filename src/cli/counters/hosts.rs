//! The flags that say which hosts to read, where the default is this machine.

use std::path::{Path, PathBuf};

use crate::base::cancel::Cancel;
use crate::base::error::{InputError, Result};
use crate::cli::site::SiteArgs;
use crate::spec::hostlist;
use crate::spec::hosts::{HostSource, HostSpec, Hosts};
use crate::tools::checker::source::Readers;

#[derive(clap::Args)]
pub struct HostArgs {
    /// A host of the hosts file, an ssh destination, or a list such as node[01-64]. Repeatable
    #[arg(long = "host", value_name = "NAME")]
    pub names: Vec<String>,
    /// Where sysfs is mounted [default: /sys]
    #[arg(long, value_name = "DIR")]
    pub sysfs: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct SourceArgs {
    #[command(flatten)]
    host: HostArgs,
    /// The hosts file. Without --host, all of its hosts are read
    #[arg(long, value_name = "FILE")]
    hosts: Option<PathBuf>,
    /// Only this device. Repeatable
    #[arg(long = "device", value_name = "NAME")]
    pub devices: Vec<String>,
}

pub fn there_is_a_hosts_file() -> bool {
    Path::new("hosts.yaml").exists()
}

impl HostArgs {
    /// The site in which the named hosts are looked up. A file that merely lies in this folder starts no lab for them.
    pub fn site(&self, site: &SiteArgs) -> Result<HostSource> {
        if !site.words().is_empty() {
            return site.load();
        }
        let listed = there_is_a_hosts_file().then(|| site.load()).transpose()?;
        Ok(listed.filter(|site| matches!(site, HostSource::Hosts(_))).unwrap_or(HostSource::Hosts(Hosts::default())))
    }

    /// The hosts named, each once, or else all that are `listed`.
    pub fn specs(&self, listed: &Hosts) -> Result<Vec<HostSpec>> {
        let mut specs = if self.names.is_empty() { listed.hosts.clone() } else { indexmap::IndexMap::new() };
        for list in &self.names {
            for name in if listed.find(list).is_some() { vec![list.clone()] } else { hostlist::expand(list)? } {
                let spec = listed.find(&name).cloned().unwrap_or_else(|| HostSpec::named(&name));
                specs.insert(spec.name.clone(), spec);
            }
        }
        Ok(specs
            .into_values()
            .map(|spec| HostSpec { sysfs: self.sysfs.clone().or(spec.sysfs.clone()), ..spec })
            .collect())
    }
}

impl SourceArgs {
    pub fn names_a_place(&self) -> bool {
        !self.host.names.is_empty() || self.hosts.is_some() || self.host.sysfs.is_some()
    }

    pub fn open(&self, cancel: &Cancel) -> Result<Readers> {
        let readers = if self.host.names.is_empty() && self.hosts.is_none() {
            Readers::local(self.host.sysfs.as_deref().unwrap_or("/sys".as_ref()))?
        } else {
            Readers::connect(&self.host.specs(&self.listed()?)?, cancel)?
        };
        readers.only(&self.devices, cancel)
    }

    /// Hosts that would have to be started or allocated first have no counters worth reading.
    fn listed(&self) -> Result<Hosts> {
        if self.hosts.is_none() && !there_is_a_hosts_file() {
            return Ok(Hosts::default());
        }
        match (SiteArgs { hosts: self.hosts.clone(), ..SiteArgs::default() }.load()?, &self.hosts) {
            (HostSource::Hosts(hosts), _) => Ok(hosts),
            (_, None) => Ok(Hosts::default()),
            (_, Some(file)) => Err(InputError::new("it lists no hosts")
                .in_file(file)
                .cure("Name hosts with --host, or start a lab with `fabcheck lab up` and give the file that it writes.")
                .into()),
        }
    }
}
