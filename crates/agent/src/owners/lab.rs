//! The software device's list of owners: a folder in a lab host's sysfs tree.
//!
//! While a process has queue pairs on a device, it keeps a file there locked. While a watch runs, it
//! keeps the folder locked, and nobody removes a file. So the watch also finds those who have ended.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::FlockOperation::{LockExclusive, LockShared, NonBlockingLockExclusive, NonBlockingLockShared};
use rustix::fs::flock;
use rustix::io::retry_on_intr;
use rustix::time::{ClockId, clock_gettime};

use super::Sighting;

/// Below the sysfs root.
pub const FOLDER: &str = "queue_pair_owners";

/// This process's entry, until it is dropped or the process ends.
pub struct Entry {
    path: PathBuf,
    pid: u32,
    _locked: File,
}

impl Entry {
    pub fn new(sysfs: &Path, device: &str) -> io::Result<Self> {
        Self::write(sysfs, &Sighting::of(std::process::id(), device))
    }

    /// An entry that shows this process as another user's job, for a fault that plays one.
    pub fn as_stranger(sysfs: &Path, device: &str, command: &str) -> io::Result<Self> {
        let (device, command, lineage) = (device.to_owned(), command.to_owned(), vec![std::process::id()]);
        Self::write(sysfs, &Sighting { device, command, lineage, ..Sighting::default() })
    }

    fn write(sysfs: &Path, sighting: &Sighting) -> io::Result<Self> {
        let (folder, pid, now) = (sysfs.join(FOLDER), std::process::id(), clock_gettime(ClockId::Monotonic));
        let _no_pruning = shared(&folder)?;
        // It gets its name once it is locked and whole.
        let path = folder.join(format!("{pid}-{}-{}", now.tv_sec, now.tv_nsec));
        let draft = path.with_extension("draft");
        let file = File::create_new(&draft)?;
        retry_on_intr(|| flock(&file, LockExclusive))?;
        fs::write(&draft, serde_json::to_vec(sighting)?)?;
        fs::rename(draft, &path)?;
        Ok(Self { path, pid, _locked: file })
    }
}

impl Drop for Entry {
    /// In the child of a `fork`, the entry is still the parent's.
    fn drop(&mut self) {
        if self.pid == std::process::id()
            && let Some(_no_watch) = self.path.parent().and_then(unwatched)
        {
            let _ = fs::remove_file(&self.path);
        }
    }
}

pub(super) struct Reader {
    folder: PathBuf,
    _watching: File,
    /// The entries of those who had ended before the watch began.
    earlier: BTreeSet<PathBuf>,
}

impl Reader {
    pub fn start(sysfs: &Path) -> io::Result<Self> {
        let folder = sysfs.join(FOLDER);
        if let Some(_no_watch) = unwatched(&folder) {
            ended(&folder)?.iter().for_each(|entry| drop(fs::remove_file(entry)));
        }
        Ok(Self { _watching: shared(&folder)?, earlier: ended(&folder)?, folder })
    }

    pub fn finish(self) -> io::Result<Vec<Sighting>> {
        let entries = entries(&self.folder)?.filter(|entry| !self.earlier.contains(entry));
        entries.map(|entry| Ok(serde_json::from_slice(&fs::read(entry)?)?)).collect()
    }
}

fn shared(folder: &Path) -> io::Result<File> {
    let folder = File::open(folder)?;
    retry_on_intr(|| flock(&folder, LockShared))?;
    Ok(folder)
}

/// Keeps watches from starting, unless one runs.
fn unwatched(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|folder| flock(folder, NonBlockingLockExclusive).is_ok())
}

fn entries(folder: &Path) -> io::Result<impl Iterator<Item = PathBuf>> {
    Ok(fs::read_dir(folder)?.flatten().map(|entry| entry.path()).filter(|path| path.extension().is_none()))
}

fn ended(folder: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let is_free = |entry: &PathBuf| File::open(entry).is_ok_and(|file| flock(file, NonBlockingLockShared).is_ok());
    Ok(entries(folder)?.filter(is_free).collect())
}
