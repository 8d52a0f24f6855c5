//! The counters of the software device, as the device and the readers of its sysfs tree share them.
//!
//! Every process counts straight into one mapped file, so a kill loses nothing. [`publish`] carries the counts over
//! into the files that programs read.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::fs::{CWD, FlockOperation, RenameFlags, flock, renameat_with};
use rustix::time::{ClockId, clock_gettime};

/// In a device's folder. It starts with [`Counts`], and goes on with the [`Ledger`].
pub const FILE: &str = ".counts";
const PORT: &str = "ports/1/hw_counters";
const DEVICE: &str = "hw_counters";
/// The driver fetches the port's counters in groups, with an admin command for each.
const COMMANDS_PER_READ: u64 = 5;
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
#[repr(transparent)]
pub struct Count(AtomicU64);

impl Count {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }
}

macro_rules! counts {
    ($($dir:ident: $($name:ident)*;)*) => {
        /// All that was ever counted on a device. Each field is named as its file is.
        #[derive(Default)]
        #[repr(C)]
        pub struct Counts { $($(pub $name: Count,)*)* }

        const FILES: &[(&str, &str)] = &[$($(($dir, stringify!($name)),)*)*];
    };
}

counts! {
    PORT: tx_bytes tx_pkts rx_bytes rx_pkts rx_drops send_bytes send_wrs recv_bytes recv_wrs
        rdma_read_wrs rdma_read_bytes rdma_read_wr_err rdma_read_resp_bytes
        rdma_write_wrs rdma_write_bytes rdma_write_wr_err rdma_write_recv_bytes
        unresponsive_remote_events retrans_pkts retrans_bytes;
    DEVICE: submitted_cmds completed_cmds cmds_err alloc_pd_err create_qp_err create_cq_err
        reg_mr_err create_ah_err;
}

const N: usize = FILES.len();
pub const FILE_BYTES: usize = 8 * (3 * N + 1);

/// What is known of the counter files. Holding it keeps other publishers waiting.
struct Ledger {
    file: File,
    totals: Vec<u64>,
    /// How much of each total is in its file.
    published: Vec<u64>,
    /// What a file is about to hold, or 0. With it, the next publisher finishes the work of one that was killed.
    intended: Vec<u64>,
    published_at: Duration,
}

impl Ledger {
    fn lock(dir: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(dir.join(FILE))?;
        // A debugger may have stopped the process that holds it.
        let limit = now() + PATIENCE;
        while let Err(error) = flock(&file, FlockOperation::NonBlockingLockExclusive) {
            if now() > limit {
                return Err(error.into());
            }
            std::thread::sleep(Duration::from_micros(100));
        }
        let mut bytes = [0; FILE_BYTES];
        file.read_exact_at(&mut bytes, 0)?;
        let mut words = bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
        let [totals, published, intended] = [(); 3].map(|()| words.by_ref().take(N).collect());
        Ok(Self { file, totals, published, intended, published_at: Duration::from_nanos(words.sum()) })
    }

    fn save(&self) -> io::Result<()> {
        let words = self.published.iter().chain(&self.intended).copied().chain([self.published_at.as_nanos() as u64]);
        self.file.write_all_at(&Vec::from_iter(words.flat_map(u64::to_ne_bytes)), 8 * N as u64)
    }

    /// Adds what is new to the files, and that many more admin commands.
    fn publish(&mut self, dir: &Path, commands: u64) -> io::Result<()> {
        for (at, (owner, name)) in FILES.iter().enumerate() {
            let commands = if matches!(*name, "submitted_cmds" | "completed_cmds") { commands } else { 0 };
            let news = self.totals[at].wrapping_sub(self.published[at]).wrapping_add(commands);
            if news > 0 {
                let before = if self.intended[at] > 0 { self.intended[at] } else { load(&dir.join(owner).join(name))? };
                (self.published[at], self.intended[at]) = (self.totals[at], before.wrapping_add(news));
            }
        }
        self.published_at = now();
        self.save()?;
        for ((owner, name), value) in FILES.iter().zip(&mut self.intended).filter(|(_, value)| **value > 0) {
            store(dir, &dir.join(owner).join(name), std::mem::take(value))?;
        }
        self.save()
    }
}

impl Drop for Ledger {
    /// Closing alone would leave the lock with a child that was forked meanwhile.
    fn drop(&mut self) {
        let _ = flock(&self.file, FlockOperation::Unlock);
    }
}

/// Brings the counter files of the device at `dir` up to date.
pub fn publish(dir: &Path) -> io::Result<()> {
    Ledger::lock(dir)?.publish(dir, 0)
}

/// Does what the kernel does for a reader: once its cache is older than `lifespan`, it asks the device again.
/// No file changes until the result is dropped.
pub fn refresh_for_reader(dir: &Path, lifespan: Duration) -> io::Result<impl Drop + use<>> {
    let mut ledger = Ledger::lock(dir)?;
    if now() >= ledger.published_at + lifespan {
        ledger.publish(dir, COMMANDS_PER_READ)?;
    }
    Ok(ledger)
}

/// Zeroes the port's counters, as reloading the driver does.
///
/// On hardware `keep_alive_rcvd` climbs all the time, so a reset shows in it even on an idle port.
/// Here nothing raises it between two resets, so it falls by one and not to zero.
pub fn reset(dir: &Path) -> io::Result<()> {
    let mut ledger = Ledger::lock(dir)?;
    ledger.publish(dir, 0)?;
    let witness = dir.join(DEVICE).join("keep_alive_rcvd");
    store(dir, &witness, load(&witness)?.saturating_sub(1))?;
    FILES.iter().filter(|file| file.0 == PORT).try_for_each(|(_, name)| store(dir, &dir.join(PORT).join(name), 0))
}

fn now() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}

fn load(path: &Path) -> io::Result<u64> {
    fs::read_to_string(path)?.trim().parse().map_err(io::Error::other)
}

/// A value of the same length is written over the old one, in one short copy. Making a file for each would take a fifth
/// of a core. Any other replaces the file, from a draft outside `hw_counters`, where it would be taken for a counter.
fn store(dir: &Path, path: &Path, value: u64) -> io::Result<()> {
    let (file, text) = (File::options().write(true).open(path)?, format!("{value}\n"));
    if file.metadata()?.len() == text.len() as u64 {
        return file.write_all_at(text.as_bytes(), 0);
    }
    let draft = dir.join(".draft");
    // A draft left by a killed process may be an old counter file that a reader has open.
    let _ = fs::remove_file(&draft);
    fs::write(&draft, text)?;
    // ext4 starts disk I/O for a rename over a file, but not for an exchange.
    match renameat_with(CWD, &draft, CWD, path, RenameFlags::EXCHANGE) {
        Ok(()) => fs::remove_file(draft),
        Err(_) => fs::rename(draft, path),
    }
}
