//! Sees that a server can take its client. It never connects: the server would take that for the
//! client.

use std::fs;
use std::time::{Duration, Instant};

use fabcheck_agent::process;
use fabcheck_agent::wire::Readiness;
use rustix::process::Pid;

use crate::sockets::{self, Socket};

pub struct ReadyCheck {
    readiness: Readiness,
    began: Instant,
    /// Whoever listened before the server started is not the server.
    strangers: Vec<Socket>,
}

impl ReadyCheck {
    pub fn before_start(readiness: Readiness) -> Self {
        Self { readiness, began: Instant::now(), strangers: sockets::tcp_listeners() }
    }

    /// Looks often while servers usually become ready, and seldom after.
    pub fn interval(&self) -> Duration {
        (self.began.elapsed() / 50).clamp(Duration::from_millis(1), Duration::from_millis(20))
    }

    pub fn is_ready(&self, keeper: Pid) -> bool {
        let mut listeners = sockets::tcp_listeners();
        listeners.retain(|socket| !self.strangers.contains(socket));
        match self.readiness {
            Readiness::Port(port) => listeners.iter().any(|socket| socket.port == port),
            Readiness::Any { wait_ms } => {
                listeners.extend(sockets::udp_bound());
                let mut family = process::descendants(keeper).into_iter();
                self.began.elapsed() >= Duration::from_millis(wait_ms)
                    || family.any(|pid| owns_one(pid, &listeners) || maps_shm(pid))
            }
        }
    }
}

fn owns_one(pid: Pid, sockets: &[Socket]) -> bool {
    let fds = fs::read_dir(format!("/proc/{}/fd", pid.as_raw_pid())).into_iter().flatten().flatten();
    let inode = |fd: fs::DirEntry| {
        fs::read_link(fd.path()).ok()?.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse::<u64>().ok()
    };
    fds.filter_map(inode).any(|inode| sockets.iter().any(|socket| socket.inode == inode))
}

fn maps_shm(pid: Pid) -> bool {
    fs::read_to_string(format!("/proc/{}/maps", pid.as_raw_pid())).is_ok_and(|maps| maps.contains(" /dev/shm/"))
}
