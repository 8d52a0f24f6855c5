//! Finds the processes below a process.

use std::fs;
use std::path::Path;

use rustix::process::Pid;

pub fn descendants(root: Pid) -> Vec<Pid> {
    // The `children` files are much quicker than a scan, but are a kernel option.
    let children = if Path::new("/proc/thread-self/children").exists() { listed_children } else { scanned_children };
    let mut found = children(root.as_raw_pid());
    let mut next = 0;
    while let Some(&pid) = found.get(next) {
        found.extend(children(pid));
        next += 1;
    }
    found.into_iter().filter_map(Pid::from_raw).collect()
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
        let (listed, scanned) = (descendants(rustix::process::getpid()), scanned_children(std::process::id() as i32));
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(listed.contains(&Pid::from_child(&child)));
        assert!(scanned.contains(&(child.id() as i32)));
    }
}
