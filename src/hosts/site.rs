//! Turns what a hosts file selects into hosts that can be connected to.

use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::hosts::lab::Lab;
use crate::hosts::slurm::{self, Allocation};
use crate::spec::hosts::{Hosts, Site};

/// The hosts, and whatever had to be started for them. Dropping it ends that.
pub struct Open {
    pub hosts: Hosts,
    pub lab: Option<Lab>,
    _allocations: Vec<Allocation>,
}

pub fn open(site: Site, cancel: &Cancel) -> Result<Open> {
    match site {
        Site::Hosts(hosts) => Ok(Open { hosts, lab: None, _allocations: Vec::new() }),
        Site::Lab(options) => {
            let lab = Lab::start(&options, cancel)?;
            Ok(Open { hosts: lab.hosts()?, lab: Some(lab), _allocations: Vec::new() })
        }
        Site::Slurm(site) => {
            let (hosts, allocations) = slurm::open(&site, cancel)?;
            Ok(Open { hosts, lab: None, _allocations: allocations })
        }
    }
}
