//! What `/proc` says of a process, and of those below it.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use rustix::process::Pid;

/// Some fields of `/proc/PID/stat`.
pub struct Stat {
    pub name: String,
    pub parent: u32,
    pub session: u32,
    /// In clock ticks since boot.
    pub started: u64,
}

impl Stat {
    pub fn of(pid: u32) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        // The name, in parentheses, may hold anything.
        let (name, rest) = text.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<_> = rest.split_whitespace().collect();
        Some(Self {
            name: name.to_owned(),
            parent: fields.get(1)?.parse().ok()?,
            session: fields.get(3)?.parse().ok()?,
            started: fields.get(19)?.parse().ok()?,
        })
    }
}

pub fn descendants(root: Pid) -> Vec<Pid> {
    let mut found = children(root);
    let mut next = 0;
    while let Some(&pid) = found.get(next) {
        found.extend(children(pid));
        next += 1;
    }
    found
}

fn children(parent: Pid) -> Vec<Pid> {
    // The `children` files are much quicker than a scan, but are a kernel option.
    static LISTED: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    let find = if *LISTED { listed_children } else { scanned_children };
    find(parent.as_raw_pid() as u32).into_iter().filter_map(|pid| Pid::from_raw(pid as i32)).collect()
}

fn listed_children(parent: u32) -> Vec<u32> {
    let tasks = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists: String = tasks.filter_map(|task| fs::read_to_string(task.path().join("children")).ok()).collect();
    lists.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

fn scanned_children(parent: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|&pid| Stat::of(pid).is_some_and(|stat| stat.parent == parent))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_find_a_child() {
        let mut child = std::process::Command::new("sleep").arg("30").spawn().unwrap();
        let (listed, scanned) = (descendants(rustix::process::getpid()), scanned_children(std::process::id()));
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(listed.contains(&Pid::from_child(&child)));
        assert!(scanned.contains(&child.id()));
    }
}
