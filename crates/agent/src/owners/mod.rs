//! Who had a queue pair on a host's RDMA devices, and so may have moved their counters.
//!
//! Start at [`Watch`]. It asks the kernel, or on a lab host the software device.

mod kernel;
pub mod lab;

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::Path;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::process::Stat;

/// A process that had a queue pair on one device.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owner {
    /// 0 if the kernel does not tell, as for a process in another container.
    pub pid: u32,
    /// The program's name, without its arguments. Empty if it is not known.
    pub command: String,
    pub device: String,
    pub same_user: bool,
    /// Whether it is the process that watched, or descends from it.
    pub ours: bool,
    /// Whether its session began during the watch, as that of a program started through ssh meanwhile does.
    pub new_session: bool,
}

/// What is noted of an owner while it lives.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Sighting {
    device: String,
    command: String,
    uid: Option<u32>,
    /// The process, its parent, and so on.
    lineage: Vec<u32>,
    /// In clock ticks since boot.
    session_started: u64,
}

impl Sighting {
    /// `task` is a process, or one of its threads.
    fn of(task: u32, device: &str) -> Self {
        let status = fs::read(format!("/proc/{task}/status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let field =
            |name| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
        let pid = field("Tgid:").unwrap_or(task);
        let parent = |pid: &u32| Some(Stat::of(*pid)?.parent).filter(|parent| *parent != 0);
        let own = Stat::of(pid);
        Self {
            device: device.to_owned(),
            uid: field("Uid:"),
            lineage: std::iter::successors(Some(pid), parent).collect(),
            // Where the session's leader has ended, nothing shows that the session is new.
            session_started: own.as_ref().and_then(|own| Stat::of(own.session)).map_or(0, |leader| leader.started),
            command: own.map(|own| own.name).unwrap_or_default(),
        }
    }
}

enum Source {
    Kernel(kernel::Sampler),
    Lab(lab::Reader),
    /// No RDMA device, or a tree of plain files that nothing can send through.
    None,
}

/// Notes every owner of a queue pair, from its start to its finish.
pub struct Watch {
    source: Source,
    /// In clock ticks since boot.
    started: u64,
}

impl Watch {
    /// Watches the devices under this sysfs root.
    pub fn start(sysfs: &Path) -> io::Result<Self> {
        let now = Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default();
        let started = now.as_millis() as u64 * rustix::param::clock_ticks_per_second() / 1000;
        let source = if sysfs.join(lab::FOLDER).is_dir() {
            lab::Reader::start(sysfs).map(Source::Lab)
        } else {
            kernel::Sampler::start(sysfs).map(|sampler| sampler.map_or(Source::None, Source::Kernel))
        };
        Ok(Self { source: source.map_err(explain)?, started })
    }

    /// Each process once for each device, in order of process id.
    pub fn finish(self) -> io::Result<Vec<Owner>> {
        let sightings = match self.source {
            Source::Kernel(sampler) => sampler.finish(),
            Source::Lab(reader) => reader.finish(),
            Source::None => Ok(Vec::new()),
        };
        let owners = sightings.map_err(explain)?.into_iter().map(|seen| Owner {
            pid: seen.lineage.first().copied().unwrap_or(0),
            same_user: seen.uid == Some(rustix::process::getuid().as_raw()),
            ours: seen.lineage.contains(&std::process::id()),
            new_session: seen.session_started >= self.started,
            command: seen.command,
            device: seen.device,
        });
        Ok(owners.collect::<BTreeSet<_>>().into_iter().collect())
    }
}

fn explain(e: io::Error) -> io::Error {
    io::Error::new(e.kind(), format!("cannot list the owners of queue pairs, as `rdma resource show` does: {e}"))
}
