//! Asks Slurm about its nodes and its queue.
//!
//! A site may hide any of this, and a run can do without it, so a failure is an empty answer.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::base::cancel::Cancel;

const LIMIT: Duration = Duration::from_secs(20);

#[derive(Debug, Default)]
pub struct Node {
    pub address: String,
    pub features: BTreeSet<String>,
    pub partitions: BTreeSet<String>,
}

fn ask(program: &str, args: &[&str], cancel: &Cancel) -> Option<String> {
    let mut command = Command::new(program);
    // Users set these to filter and format their own listings.
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in names.filter(|name| name.starts_with("SINFO_") || name.starts_with("SQUEUE_")) {
        command.env_remove(name);
    }
    command.args(["--noheader", "--all"]).args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().ok()?;
    let (mut stdout, (done, answer)) = (child.stdout.take()?, mpsc::channel());
    thread::spawn(move || {
        let mut text = String::new();
        stdout.read_to_string(&mut text).map(|_| done.send(text))
    });
    let answer = cancel.recv(&answer, Some(Instant::now() + LIMIT));
    let _ = child.kill().and_then(|()| child.wait());
    tracing::debug!(program, ?args, ?answer, "asked Slurm");
    answer.ok()?
}

pub fn nodes(list: &str, cancel: &Cancel) -> BTreeMap<String, Node> {
    let listing = ask("sinfo", &["--Node", &format!("--nodes={list}"), "--format=%N %o %R %f"], cancel);
    let mut nodes = BTreeMap::<_, Node>::new();
    // A node has a line for each of its partitions.
    for line in listing.unwrap_or_default().lines() {
        if let [name, address, partition, features] = line.split_whitespace().collect::<Vec<_>>()[..] {
            let node = nodes.entry(name.to_owned()).or_default();
            node.address = address.to_owned();
            node.partitions.insert(partition.to_owned());
            node.features.extend(features.split(',').map(str::to_owned));
        }
    }
    nodes
}

/// Every feature that some node of these partitions has, or of any.
pub fn features(partitions: Option<&str>, cancel: &Cancel) -> BTreeSet<String> {
    let listing = ask("sinfo", &["--format=%R %f"], cancel).unwrap_or_default();
    let is_asked = |partition: &str| partitions.is_none_or(|list| list.split(',').any(|asked| asked == partition));
    let lines = listing.lines().filter_map(|line| line.split_once(' ')).filter(|(partition, _)| is_asked(partition));
    lines.flat_map(|(_, features)| features.trim().split(',')).map(str::to_owned).collect()
}

/// Why a job has not started, in Slurm's word for it.
pub fn reason(job: &str, cancel: &Cancel) -> Option<String> {
    let answer = ask("squeue", &[&format!("--jobs={job}"), "--format=%T %r"], cancel)?;
    match answer.trim().split_once(' ')? {
        ("CONFIGURING", _) => Some("its nodes are starting".to_owned()),
        ("PENDING", reason) if reason != "None" => Some(reason.to_owned()),
        _ => None,
    }
}
