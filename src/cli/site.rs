//! The flags that say where to run.

use std::path::{Path, PathBuf};

use crate::base::error::{InputError, Result};
use crate::hosts::slurm;
use crate::spec::hosts::{HostSource, HostSpec, Hosts, Transport};
use crate::spec::lab::LabOptions;

const DEFAULT_FILE: &str = "hosts.yaml";

#[derive(clap::Args, Clone, Default)]
pub struct SiteArgs {
    /// The hosts file [default: hosts.yaml in the current folder]
    #[arg(long, value_name = "FILE")]
    pub hosts: Option<PathBuf>,
    /// Start a lab of emulated hosts on this machine, and remove it afterwards
    #[arg(long, conflicts_with = "hosts")]
    pub lab: bool,
    /// Run on the nodes of the Slurm job that this is in, or else ask Slurm for two
    #[arg(long, conflicts_with_all = ["hosts", "lab"])]
    pub slurm: bool,
}

impl SiteArgs {
    pub fn load(&self) -> Result<HostSource> {
        match &self.hosts {
            Some(file) => Ok(HostSource::load(file)?),
            None if self.lab => Ok(HostSource::Lab(LabOptions::default())),
            None if self.slurm => Ok(HostSource::Slurm(Box::default())),
            None if Path::new(DEFAULT_FILE).exists() => Ok(HostSource::load(DEFAULT_FILE.as_ref())?),
            None if slurm::is_within_job() => Ok(HostSource::Slurm(Box::default())),
            None => Err(InputError::new(format!("there is no {DEFAULT_FILE} in this folder"))
                .cure("Give --hosts FILE, --slurm for a cluster's nodes, or --lab for emulated hosts.")
                .into()),
        }
    }

    /// These flags again, for a command to print.
    pub fn words(&self) -> Vec<String> {
        let hosts = self.hosts.iter().flat_map(|file| ["--hosts".to_owned(), file.display().to_string()]);
        hosts.chain(self.lab.then(|| "--lab".to_owned())).chain(self.slurm.then(|| "--slurm".to_owned())).collect()
    }

    /// The same, with the default spelt out. A command with `--host` would not take it.
    pub fn explicit_words(&self) -> Vec<String> {
        match self.words() {
            words if !words.is_empty() => words,
            _ if Path::new(DEFAULT_FILE).exists() => vec!["--hosts".into(), DEFAULT_FILE.into()],
            _ => vec!["--slurm".into()],
        }
    }
}

/// For a command that needs no hosts file.
pub fn this_machine(name: &str) -> HostSource {
    let here = HostSpec { name: name.into(), transport: Some(Transport::Local), ..HostSpec::default() };
    HostSource::Hosts(Hosts::new([(here.name.clone(), here)].into(), Vec::new()))
}
