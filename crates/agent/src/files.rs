//! The files that the engine asks about: programs to store, and libraries to identify.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use fabcheck_agent::sysfs;
use fabcheck_agent::wire::LibraryFile;
use rustix::fs::OFlags;
use sha2::{Digest, Sha256};

/// Device, inode, size, and the seconds and nanoseconds of the last change. Unlike the time of
/// modification, that cannot be set back by `cp -p` or `touch`.
type Stamp = (u64, u64, u64, i64, i64);

/// Within this time of a change, a second change may get the same time stamp.
const COARSEST_CLOCK: Duration = Duration::from_secs(2);

/// `None` if there is no such file.
pub fn identify(path: &str) -> io::Result<Option<LibraryFile>> {
    static HASHES: Mutex<BTreeMap<Stamp, String>> = Mutex::new(BTreeMap::new());
    // Opening it makes NFS ask its server again. The name, the stamp and the hash are all of this one file.
    let opened = match File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path) {
        Ok(opened) if opened.metadata()?.is_file() => opened,
        Err(e) if e.kind() != io::ErrorKind::NotFound => return Err(e),
        _ => return Ok(None),
    };
    let (file, handle) = (opened.metadata()?, format!("/proc/self/fd/{}", opened.as_raw_fd()));
    let path = fs::read_link(&handle)?;
    let stamp = (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec());
    let changed = SystemTime::UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
    let settled = changed.elapsed().is_ok_and(|age| age > COARSEST_CLOCK);
    let mut hashes = HASHES.lock().unwrap_or_else(PoisonError::into_inner);
    let sha256 = match hashes.get(&stamp) {
        Some(known) => known.clone(),
        None => Sha256::digest(fs::read(&handle)?).iter().map(|byte| format!("{byte:02x}")).collect(),
    };
    hashes.extend(settled.then(|| (stamp, sha256.clone())));
    Ok(Some(LibraryFile { path: path.to_string_lossy().into_owned(), sha256 }))
}

/// Programs are stored beside the agent, in a folder that is known to be private and executable.
pub fn install(name: &str, bytes: u64, program: &[u8]) -> io::Result<Option<String>> {
    let path = std::env::current_exe()?.with_file_name(name);
    // A host that lost power may have kept the name without the contents.
    let is_whole = || path.metadata().is_ok_and(|file| file.len() == bytes);
    if !program.is_empty() {
        // Hosts that share a home folder may upload at the same moment.
        let host = sysfs::hostname();
        let partial = path.with_extension(format!("{host}.{}", std::process::id()));
        let written = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o700)
            .open(&partial)
            .and_then(|mut file| file.write_all(program));
        // A link never replaces a program that another of them already runs.
        let place = |()| match fs::hard_link(&partial, &path) {
            Err(_) if !is_whole() => fs::rename(&partial, &path),
            _ => fs::remove_file(&partial),
        };
        if let Err(e) = written.and_then(place) {
            let _ = fs::remove_file(&partial);
            return Err(io::Error::new(e.kind(), format!("cannot store {}: {e}", path.display())));
        }
    }
    Ok(is_whole().then(|| path.to_string_lossy().into_owned()))
}
