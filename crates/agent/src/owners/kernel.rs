//! The kernel's list of owners, from RDMA netlink's resource tracking (`rdma_netlink.h`).
//!
//! The kernel announces no change to it, so it is sampled. The list of queue pairs is not the one
//! read: for each entry of that, the kernel queries the device, which on EFA is an admin command.
//! A completion queue that is in use has a queue pair bound to it, and costs the device nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::Sighting;
use crate::netlink::{Netlink, attribute, attributes, bytes_at};

const INTERVAL: Duration = Duration::from_millis(5);
const SYSFS_MAGIC: u64 = 0x6265_6572;

/// `RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_*)`.
const RES_GET: u16 = (5 << 10) + 9;
const RES_CQ_GET: u16 = (5 << 10) + 12;

/// `RDMA_NLDEV_ATTR_*`.
const DEV_INDEX: u16 = 1;
const DEV_NAME: u16 = 2;
const RES_SUMMARY: u16 = 15;
const RES_SUMMARY_ENTRY: u16 = 16;
const RES_SUMMARY_ENTRY_NAME: u16 = 17;
const RES_SUMMARY_ENTRY_CURR: u16 = 18;
const RES_PID: u16 = 28;
const RES_KERN_NAME: u16 = 29;
const RES_CQ: u16 = 35;
const RES_CQ_ENTRY: u16 = 36;
const RES_USECNT: u16 = 38;

pub struct Sampler {
    stop: Sender<()>,
    thread: JoinHandle<io::Result<Vec<Sighting>>>,
}

impl Sampler {
    /// `None` unless the root is the kernel's own sysfs, and has an RDMA device.
    pub fn start(sysfs: &Path) -> io::Result<Option<Self>> {
        let class = sysfs.join("class/infiniband");
        let is_real = rustix::fs::statfs(&class).is_ok_and(|mount| mount.f_type as u64 == SYSFS_MAGIC);
        if !is_real || class.read_dir()?.next().is_none() {
            return Ok(None);
        }
        let netlink = Netlink::open(rustix::net::netlink::RDMA)?;
        let mut seen = BTreeMap::new();
        let mut sample = move || {
            for (device, task) in owners(|kind, body| netlink.dump(kind, body))? {
                seen.entry((device.clone(), task)).or_insert_with(|| Sighting::of(task, &device));
            }
            io::Result::Ok(seen.values().cloned().collect())
        };
        sample()?;
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                sample()?;
            }
            sample()
        });
        Ok(Some(Self { stop, thread }))
    }

    pub fn finish(self) -> io::Result<Vec<Sighting>> {
        drop(self.stop);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// Each device's name with the thread that made a queue on it, or 0 where the kernel does not name one.
fn owners(dump: impl Fn(u16, &[u8]) -> io::Result<Vec<Vec<u8>>>) -> io::Result<BTreeSet<(String, u32)>> {
    let mut found = BTreeSet::new();
    for device in dump(RES_GET, &[])? {
        let mut counts = nested(&device, RES_SUMMARY, RES_SUMMARY_ENTRY);
        let is_used = counts
            .any(|count| text(count, RES_SUMMARY_ENTRY_NAME) == "qp" && is_positive(count, RES_SUMMARY_ENTRY_CURR));
        let Some(index) = attributes(&device, DEV_INDEX).next().filter(|_| is_used) else { continue };
        for part in dump(RES_CQ_GET, &attribute(DEV_INDEX, index))? {
            // The kernel's own queues, such as InfiniBand's for management, are always there.
            let users = nested(&part, RES_CQ, RES_CQ_ENTRY)
                .filter(|queue| is_positive(queue, RES_USECNT) && attributes(queue, RES_KERN_NAME).next().is_none());
            let tasks = users.map(|queue| attributes(queue, RES_PID).find_map(|pid| bytes_at(pid, 0)));
            found.extend(tasks.map(|task| (text(&device, DEV_NAME), task.map_or(0, u32::from_ne_bytes))));
        }
    }
    Ok(found)
}

fn nested(message: &[u8], table: u16, entry: u16) -> impl Iterator<Item = &[u8]> {
    attributes(message, table).flat_map(move |table| attributes(table, entry))
}

fn text(entry: &[u8], kind: u16) -> String {
    String::from_utf8_lossy(attributes(entry, kind).next().unwrap_or_default()).trim_end_matches('\0').to_owned()
}

fn is_positive(entry: &[u8], kind: u16) -> bool {
    attributes(entry, kind).flatten().any(|byte| *byte != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Messages as the kernel's `nldev.c` lays them out.
    #[test]
    fn owners_are_those_with_a_completion_queue_in_use() {
        let table = |table, entry, entries: &[Vec<u8>]| {
            attribute(table, &entries.iter().flat_map(|fields| attribute(entry, fields)).collect::<Vec<_>>())
        };
        let device = |index: u32, name: &[u8], queue_pairs: u64| {
            let count = |name: &[u8], count: u64| {
                [attribute(RES_SUMMARY_ENTRY_NAME, name), attribute(RES_SUMMARY_ENTRY_CURR, &count.to_ne_bytes())]
                    .concat()
            };
            let summary = table(RES_SUMMARY, RES_SUMMARY_ENTRY, &[count(b"cq\0", 9), count(b"qp\0", queue_pairs)]);
            [attribute(DEV_INDEX, &index.to_ne_bytes()), attribute(DEV_NAME, name), summary].concat()
        };
        let queue = |users: u64, owner: Vec<u8>| [attribute(RES_USECNT, &users.to_ne_bytes()), owner].concat();
        let pid = |pid: u32| attribute(RES_PID, &pid.to_ne_bytes());
        let found = owners(|kind, body| {
            if kind == RES_GET {
                return Ok(vec![device(0, b"idle\0", 0), device(7, b"rdmap16s0\0", 3)]);
            }
            assert_eq!(body, attribute(DEV_INDEX, &7u32.to_ne_bytes()));
            let first = [queue(2, pid(41)), queue(0, pid(42)), queue(1, attribute(RES_KERN_NAME, b"ib_core\0"))];
            Ok([&first[..], &[queue(1, Vec::new())]].map(|part| table(RES_CQ, RES_CQ_ENTRY, part)).into())
        });
        assert_eq!(found.unwrap(), [0, 41].map(|task| ("rdmap16s0".to_owned(), task)).into());
    }

    #[test]
    fn a_thread_stands_for_its_process() {
        let own = || std::fs::read_link("/proc/thread-self").unwrap().file_name().unwrap().to_str().unwrap().parse();
        let seen = thread::spawn(move || Sighting::of(own().unwrap(), "efa_0")).join().unwrap();
        assert_eq!(seen.lineage[..2], [std::process::id(), std::os::unix::process::parent_id()]);
    }
}
