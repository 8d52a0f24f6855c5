//! Turns what a hosts file selects into hosts that can be connected to.

use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::hosts::lab::Lab;
use crate::hosts::slurm::{self, Allocation};
use crate::spec::hosts::{HostSource, Hosts};

/// The hosts, and whatever had to be started for them. Dropping it ends that.
pub struct OpenSite {
    pub hosts: Hosts,
    pub lab: Option<Lab>,
    _allocations: Vec<Allocation>,
}

pub fn open(site: HostSource, cancel: &Cancel) -> Result<OpenSite> {
    match site {
        HostSource::Hosts(hosts) => Ok(OpenSite { hosts, lab: None, _allocations: Vec::new() }),
        HostSource::Lab(options) => {
            let lab = Lab::start(&options, cancel)?;
            Ok(OpenSite { hosts: lab.hosts()?, lab: Some(lab), _allocations: Vec::new() })
        }
        HostSource::Slurm(site) => {
            let (hosts, allocations) = slurm::open(&site, cancel)?;
            Ok(OpenSite { hosts, lab: None, _allocations: allocations })
        }
    }
}
