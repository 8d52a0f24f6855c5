//! How a process counts on a device. [`fabcheck_agent::emulated`] carries the counts into the sysfs tree.

use crate::model::{MTU_BYTES, Model};
use crate::os;
use fabcheck_agent::emulated;
pub use fabcheck_agent::emulated::{Count, Counts};
use fabcheck_agent::owners::lab::Entry;
use std::fs::File;
use std::io;
use std::time::Duration;

/// The counts that all of a host's processes share. They stay mapped for the life of this one.
pub fn shared(model: &Model) -> io::Result<&'static Counts> {
    let file = File::options().read(true).write(true).open(model.dir.join(emulated::FILE))?;
    if file.metadata()?.len() != emulated::FILE_BYTES as u64 {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let address = os::Mapping::of_file(&file, 0, size_of::<Counts>())?.leak();
    // SAFETY: the mapping is aligned and never ends, and any bytes are valid counts.
    Ok(unsafe { &*(address as *const Counts) })
}

pub fn transmitted(counts: &Counts, bytes: usize) {
    counts.tx_bytes.add(bytes as u64);
    counts.tx_pkts.add(packets(bytes));
}

pub fn received(counts: &Counts, bytes: usize) {
    counts.rx_bytes.add(bytes as u64);
    counts.rx_pkts.add(packets(bytes));
}

fn packets(bytes: usize) -> u64 {
    (bytes as u64).div_ceil(MTU_BYTES.into()).max(1)
}

/// Counts another job's messages on the device for `duration`, or until the tree is removed.
pub fn foreign_traffic(model: &Model, duration: Duration) {
    let _owner = Entry::as_stranger(model.sysfs(), &model.name, "foreign-traffic");
    let Ok(counts) = shared(model) else { return };
    let end = os::now() + duration;
    // Twice a lifespan, so that no reader that waits one lifespan sees the counters at rest.
    let pause = (model.lifespan / 2).max(Duration::from_millis(1));
    while os::now() < end {
        [&counts.send_wrs, &counts.recv_wrs].iter().for_each(|count| count.add(1));
        [&counts.send_bytes, &counts.recv_bytes].iter().for_each(|count| count.add(MTU_BYTES.into()));
        transmitted(counts, MTU_BYTES as usize);
        received(counts, MTU_BYTES as usize);
        if emulated::publish(&model.dir).is_err() {
            return;
        }
        std::thread::sleep(pause.min(end.saturating_sub(os::now())));
    }
}
