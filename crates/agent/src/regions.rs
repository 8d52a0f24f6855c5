//! Removes the files in `/dev/shm` that the shm provider leaves when its process is killed or aborts.
//!
//! The efa provider makes such regions too. A region's header holds the file's size and its
//! creator's process id, at offsets that differ between releases, so both are searched for.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use rustix::process::geteuid;

const HEADER_BYTES: usize = 256;

/// Removes the regions that one of `pids` has made since `began`, and nothing else.
pub fn remove_those_of(pids: &BTreeSet<u32>, began: SystemTime) {
    let began = began.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() as i64;
    for entry in fs::read_dir("/dev/shm").into_iter().flatten().flatten() {
        let Ok(file) = entry.metadata() else { continue };
        // A file's clock can be a tick behind.
        if file.is_file() && file.uid() == geteuid().as_raw() && file.ctime() >= began - 1 {
            let words = header_of_region(&entry.path(), file.len()).unwrap_or_default();
            // Another field may equal one of `pids` by chance. A living creator has its region mapped.
            if words.iter().any(|word| pids.contains(word)) && !words.iter().any(|&word| maps(word, &entry.path())) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

fn header_of_region(path: &Path, size: u64) -> Option<Vec<u32>> {
    let mut header = [0; HEADER_BYTES];
    File::open(path).ok()?.read_exact(&mut header).ok()?;
    let is_region = header.as_chunks().0.contains(&size.to_ne_bytes());
    is_region.then(|| header.as_chunks().0.iter().map(|word| u32::from_ne_bytes(*word)).collect())
}

fn maps(pid: u32, path: &Path) -> bool {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    maps.split(|&byte| byte == b'\n').any(|line| line.ends_with(path.as_os_str().as_encoded_bytes()))
}
