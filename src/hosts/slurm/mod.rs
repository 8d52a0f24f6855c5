//! Gets hosts from Slurm: the nodes of the job that fabcheck runs in, or of jobs that it asks for.

mod allocation;
mod cluster;
mod request;

use indexmap::IndexMap;

pub use self::allocation::Allocation;
use self::allocation::Job;
use super::pipe::heartbeat;
use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::spec::hostlist;
use crate::spec::hosts::{Hosts, SlurmSite, Transport};

fn enclosing_job() -> Option<Job> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    Some(Job { id: variable("SLURM_JOB_ID")?, node_list: variable("SLURM_JOB_NODELIST")?, instance_type: None })
}

/// Whether this process runs under salloc or sbatch.
pub fn is_within_job() -> bool {
    enclosing_job().is_some()
}

/// The hosts are there for as long as the allocations are kept.
pub fn open(site: &SlurmSite, cancel: &Cancel) -> Result<(Hosts, Vec<Allocation>)> {
    let (jobs, allocations) = match enclosing_job() {
        Some(job) => (vec![job], Vec::new()),
        None => {
            let requests = request::all(site, || cluster::features(site.options.partition.as_deref(), cancel))?;
            let heartbeat = heartbeat(&site.node("", ""));
            allocation::obtain(&requests, site.options.queue_timeout.map(|time| time.0), heartbeat, cancel)?
        }
    };
    let mut hosts = IndexMap::new();
    for job in &jobs {
        let names = hostlist::expand(&job.node_list).map_err(|e| Error::Harness(format!("Slurm: {}", e.cause)))?;
        tracing::debug!(job = job.id, nodes = job.node_list, "using a Slurm job");
        let nodes = cluster::nodes(&job.node_list, cancel);
        for name in names {
            let mut host = site.node(&name, &job.id);
            let node = nodes.get(&name);
            // A node's name need not resolve; Slurm itself goes by its NodeAddr.
            if let Some(node) = node.filter(|_| host.address.is_none()) {
                // ssh's configuration and host keys go by the name.
                let by_ssh = matches!(host.transport, Some(Transport::Ssh2 | Transport::Openssh));
                let address = if by_ssh { &mut host.fabric_address } else { &mut host.address };
                address.get_or_insert_with(|| node.address.clone());
            }
            let placed = || request::type_of(site, node?);
            host.instance_type = host.instance_type.or_else(|| job.instance_type.clone()).or_else(placed);
            hosts.entry(name).or_insert(host);
        }
    }
    cancel.check()?;
    Ok((Hosts::new(hosts, Vec::new()), allocations))
}
