//! Finds and signals the processes below a process.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, getpgid, getpid, getppid, getsid, kill_process, kill_process_group};

/// Reaches the leader's group, and what has left that group, as timeout(1) does, but is still in
/// its session or below it. Any of them may have ended already.
pub fn signal_session(leader: Pid, signal: Signal) {
    let mut strays = descendants(leader);
    // The agent's outer process adopts the orphans.
    let orphans = getppid().map(children).into_iter().flatten().filter(|pid| *pid != getpid());
    let adopted = orphans.flat_map(|orphan| descendants(orphan).into_iter().chain([orphan]));
    strays.extend(adopted.filter(|pid| getsid(Some(*pid)) == Ok(leader)));
    strays.sort_by_key(|pid| pid.as_raw_pid());
    strays.dedup();
    strays.retain(|pid| getpgid(Some(*pid)) != Ok(leader));
    let _ = kill_process_group(leader, signal);
    strays.into_iter().for_each(|pid| _ = kill_process(pid, signal));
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
    find(parent.as_raw_pid()).into_iter().filter_map(Pid::from_raw).collect()
}

fn listed_children(parent: i32) -> Vec<i32> {
    let tasks = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists: String = tasks.filter_map(|task| fs::read_to_string(task.path().join("children")).ok()).collect();
    lists.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

fn scanned_children(parent: i32) -> Vec<i32> {
    let parent_of = |pid: i32| {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name, in parentheses, may hold anything; the state and the parent follow it.
        String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(1)?.parse::<i32>().ok()
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|&pid| parent_of(pid) == Some(parent))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_find_a_child() {
        let mut child = std::process::Command::new("sleep").arg("30").spawn().unwrap();
        let (listed, scanned) = (descendants(getpid()), scanned_children(std::process::id() as i32));
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(listed.contains(&Pid::from_child(&child)));
        assert!(scanned.contains(&(child.id() as i32)));
    }
}
