//! A process's counts for one device, and their addition to the host's counter files.
//!
//! The files are the only shared state, so what a killed process had not published is simply gone.

use crate::model::{MTU_BYTES, Model};
use crate::os;
use fabcheck_agent::owners::lab::Entry;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

const PORT: &str = "ports/1/hw_counters";
const DEVICE: &str = "hw_counters";

macro_rules! counts {
    ($($dir:ident: $($name:ident)*;)*) => {
        /// Counts not yet published. Each field is named as its file is.
        #[derive(Clone, Copy, Default, PartialEq)]
        pub struct Counts { $($(pub $name: u64,)*)* }

        impl Counts {
            fn files(&self) -> impl Iterator<Item = (&'static str, &'static str, u64)> {
                [$($(($dir, stringify!($name), self.$name),)*)*].into_iter()
            }
        }
    };
}

counts! {
    PORT: tx_bytes tx_pkts rx_bytes rx_pkts rx_drops send_bytes send_wrs recv_bytes recv_wrs
        rdma_read_wrs rdma_read_bytes rdma_read_wr_err rdma_read_resp_bytes
        rdma_write_wrs rdma_write_bytes rdma_write_wr_err rdma_write_recv_bytes
        unresponsive_remote_events;
    DEVICE: submitted_cmds completed_cmds cmds_err alloc_pd_err create_qp_err create_cq_err
        reg_mr_err create_ah_err;
}

impl Counts {
    pub fn transmitted(&mut self, bytes: usize) {
        self.tx_bytes += bytes as u64;
        self.tx_pkts += packets(bytes);
    }

    pub fn received(&mut self, bytes: usize) {
        self.rx_bytes += bytes as u64;
        self.rx_pkts += packets(bytes);
    }

    /// One command on the admin queue, which every creation and destruction is.
    pub fn command(&mut self) {
        self.submitted_cmds += 1;
        self.completed_cmds += 1;
    }

    /// Adds the counts to the files of the device at `dir`.
    pub fn publish(&self, dir: &Path) -> io::Result<()> {
        let _turn = take_turn(dir)?;
        for (owner, name, count) in self.files().filter(|file| file.2 > 0) {
            let path = dir.join(owner).join(name);
            store(dir, &path, load(&path)?.wrapping_add(count))?;
        }
        Ok(())
    }
}

fn packets(bytes: usize) -> u64 {
    (bytes as u64).div_ceil(MTU_BYTES.into()).max(1)
}

fn take_turn(dir: &Path) -> io::Result<File> {
    let marker = File::open(dir.join("emulated"))?;
    os::lock(&marker)?;
    Ok(marker)
}

fn load(path: &Path) -> io::Result<u64> {
    let text = fs::read_to_string(path)?;
    text.trim().parse().map_err(io::Error::other)
}

/// The draft is written outside `hw_counters`, where readers would take it for a counter.
fn store(dir: &Path, path: &Path, value: u64) -> io::Result<()> {
    let draft = dir.join(".draft");
    // A draft left by a killed process may be an old counter file that a reader has open.
    let _ = fs::remove_file(&draft);
    fs::write(&draft, format!("{value}\n"))?;
    os::replace(&draft, path)
}

/// Zeroes the port's counters, as reloading the driver does.
///
/// On hardware `keep_alive_rcvd` climbs all the time, so a reset shows in it even on an idle port.
/// Here nothing raises it between two resets, so it falls by one and not to zero.
pub fn reset(dir: &Path) -> io::Result<()> {
    let _turn = take_turn(dir)?;
    let witness = dir.join(DEVICE).join("keep_alive_rcvd");
    store(dir, &witness, load(&witness)?.saturating_sub(1))?;
    let zero = Counts::default();
    let mut paths = zero.files().filter(|file| file.0 == PORT).map(|file| dir.join(PORT).join(file.1));
    paths.try_for_each(|path| store(dir, &path, 0))
}

/// Counts another job's messages on the device for `duration`, or until the tree is removed.
pub fn foreign_traffic(model: &Model, duration: Duration) {
    let _owner = Entry::as_stranger(model.sysfs(), &model.name, "foreign-traffic");
    let (bytes, end) = (MTU_BYTES.into(), os::now() + duration);
    let mut counts = Counts { send_wrs: 1, send_bytes: bytes, recv_wrs: 1, recv_bytes: bytes, ..Counts::default() };
    counts.transmitted(bytes as usize);
    counts.received(bytes as usize);
    // Twice a lifespan, so that no reader that waits one lifespan sees the counters at rest.
    let pause = (model.lifespan / 2).max(Duration::from_millis(1));
    while os::now() < end && counts.publish(&model.dir).is_ok() {
        std::thread::sleep(pause.min(end.saturating_sub(os::now())));
    }
}
