//! The host's lock: shared for a case that makes traffic, exclusive for one that counts it.
//!
//! It is `flock` on the sysfs root itself. So it binds every user and every fabcheck process that
//! reads that sysfs, leaves no file, and is dropped when its holder dies.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

/// `pause` is called between tries, and gives up by returning false.
pub fn acquire(sysfs: &Path, exclusive: bool, pause: impl Fn() -> bool) -> io::Result<File> {
    let take = |file: File, operation| loop {
        match flock(&file, operation) {
            Ok(()) => return Ok(file),
            Err(Errno::WOULDBLOCK) if pause() => {}
            Err(e) => return Err(io::Error::from(e)),
        }
    };
    // flock is not fair. Everyone passes this turnstile, and whoever waits keeps it, so a stream
    // of shared holders cannot starve an exclusive one.
    let turnstile = File::open(sysfs.join("class")).ok();
    let _turnstile = turnstile.map(|file| take(file, FlockOperation::NonBlockingLockExclusive)).transpose()?;
    let operation =
        if exclusive { FlockOperation::NonBlockingLockExclusive } else { FlockOperation::NonBlockingLockShared };
    take(File::open(sysfs)?, operation)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shared_holders_admit_each_other_but_not_an_exclusive_one() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("class")).unwrap();
        let try_lock = |exclusive| acquire(root.path(), exclusive, || false);
        let shared = [try_lock(false).unwrap(), try_lock(false).unwrap()];
        assert!(try_lock(true).is_err());
        drop(shared);
        let _exclusive = acquire(root.path(), true, || true).unwrap();
        assert!(try_lock(false).is_err());
    }
}
