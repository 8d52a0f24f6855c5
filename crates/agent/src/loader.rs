//! Learns from the dynamic loader which libfabric a program and its descendants load.
//!
//! With `LD_DEBUG=scopes`, glibc's loader lists every object that it maps, at start and at each
//! `dlopen`, in a file for each process. Nothing is loaded into the program, and its calls take the
//! usual path, which is not so with `LD_PRELOAD` or `LD_AUDIT`. The other categories of `LD_DEBUG`
//! also write at exit, when a shell script may have given the log's descriptor another use.
//!
//! A process that has lost the variable, as under `env -i`, or that names the library by a relative
//! path, is looked up in `/proc` instead, if it lives long enough.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use fabcheck_agent::process::descendants;
use rustix::fs::{FlockOperation, flock};
use rustix::rand::{GetRandomFlags, getrandom};

const PREFIX: &str = "fabcheck-loader-";
/// The loader writes to stdout if it cannot make its file. So the logs go straight into a folder
/// that every user has on every host, in case the program changes user or passes its environment on.
const FOLDERS: [&str; 2] = ["/dev/shm", "/tmp"];

pub struct LoaderLog {
    /// The loader adds a dot and the process id. The file of this very name is locked while they are wanted.
    stem: PathBuf,
    _lock: File,
    /// By process, for each that has left a log.
    logged: BTreeMap<u32, BTreeSet<String>>,
    /// By process, for each in whose memory a libfabric was seen.
    mapped: BTreeMap<u32, String>,
}

impl LoaderLog {
    pub fn attach(command: &mut Command) -> io::Result<Self> {
        let log = Self::create(FOLDERS[0]).or_else(|_| Self::create(FOLDERS[1])).map_err(|e| {
            io::Error::other(format!("neither {} can be written, to note its libfabric: {e}", FOLDERS.join(" nor ")))
        })?;
        // The loader has one log, and a user who asks for it gets it.
        if command.get_envs().all(|(name, _)| name != "LD_DEBUG") {
            command.env("LD_DEBUG", "scopes").env("LD_DEBUG_OUTPUT", &log.stem);
        }
        Ok(log)
    }

    fn create(folder: &str) -> io::Result<Self> {
        let mut random = [0; 8];
        getrandom(&mut random, GetRandomFlags::empty())?;
        let stem = Path::new(folder).join(format!("{PREFIX}{:016x}", u64::from_ne_bytes(random)));
        loop {
            let lock = File::create_new(&stem)?;
            flock(&lock, FlockOperation::LockExclusive)?;
            // Until it was locked, another agent could take it for abandoned.
            if lock.metadata()?.nlink() > 0 {
                return Ok(Self { stem, _lock: lock, logged: BTreeMap::new(), mapped: BTreeMap::new() });
            }
        }
    }

    /// Looks at the processes that run below this one, and takes in the logs of those that have ended.
    pub fn sample(&mut self) {
        for pid in descendants(rustix::process::getpid()).iter().map(|pid| pid.as_raw_pid() as u32) {
            if !self.mapped.contains_key(&pid) {
                self.mapped.extend(mapped_libfabric(pid).map(|path| (pid, path)));
            }
        }
        self.collect(false);
    }

    /// One path for each libfabric, and the processes that have left a log.
    pub fn finish(mut self) -> (Vec<String>, Vec<u32>) {
        self.collect(true);
        let logged = self.logged.iter().flat_map(|(pid, paths)| {
            paths.iter().filter(|path| path.starts_with('/') || !self.mapped.contains_key(pid))
        });
        let mut files = BTreeSet::new();
        let is_new = |path: &&String| files.insert(fs::canonicalize(path).unwrap_or_else(|_| path.into()));
        let paths: BTreeSet<_> = logged.chain(self.mapped.values()).filter(is_new).cloned().collect();
        (paths.into_iter().collect(), self.logged.keys().copied().collect())
    }

    /// Reads and removes the logs of the processes that have ended, or `all` of them.
    fn collect(&mut self, all: bool) {
        for log in logs_in(self.stem.parent().unwrap_or(&self.stem)).filter(|log| log.with_extension("") == self.stem) {
            let Some(pid) = log.extension().and_then(|pid| pid.to_str()?.parse::<u32>().ok()) else { continue };
            if all || !Path::new(&format!("/proc/{pid}")).exists() {
                let text = fs::read(&log).unwrap_or_default();
                self.logged
                    .entry(pid)
                    .or_default()
                    .extend(String::from_utf8_lossy(&text).lines().filter_map(libfabric_in));
                let _ = fs::remove_file(log);
            }
        }
    }
}

impl Drop for LoaderLog {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.stem);
    }
}

/// Those of a keeper that was killed, and those of programs that a launcher started from another host.
pub fn remove_abandoned_logs() {
    for log in FOLDERS.iter().flat_map(|folder| logs_in(Path::new(folder))) {
        let is_ours = log.symlink_metadata().is_ok_and(|file| file.uid() == rustix::process::geteuid().as_raw());
        let stem = is_ours.then(|| File::open(log.with_extension("")).ok()).flatten();
        if is_ours && stem.as_ref().is_none_or(|stem| flock(stem, FlockOperation::NonBlockingLockShared).is_ok()) {
            let _ = fs::remove_file(log);
        }
    }
}

fn logs_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()))
        .map(|entry| entry.path())
}

/// A line for an object is `PID:<tab>object=PATH [NAMESPACE]`.
fn libfabric_in(line: &str) -> Option<String> {
    if_libfabric(line.split_once("\tobject=")?.1.rsplit_once(" [")?.0)
}

/// Only code counts, since ldconfig and linkers map a library to read it.
fn mapped_libfabric(pid: u32) -> Option<String> {
    let maps = fs::read(format!("/proc/{pid}/maps")).ok()?;
    let maps = String::from_utf8_lossy(&maps);
    maps.lines().filter(|line| line.contains(" r-xp ")).find_map(|line| if_libfabric(&line[line.find('/')?..]))
}

/// A Python wheel renames its copy to `libfabric-HASH.so.1`.
fn if_libfabric(path: &str) -> Option<String> {
    let name = path.rsplit('/').next()?.strip_prefix("libfabric")?.split_once(".so")?.0;
    let is_hash = |hash: &str| hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    (name.is_empty() || name.strip_prefix('-').is_some_and(is_hash)).then(|| path.to_owned())
}

#[test]
fn only_libfabric_itself_is_picked_from_the_log() {
    let picked =
        |path: &str| libfabric_in(&format!("      4711:\tobject={path} [0]")).is_some_and(|found| found == path);
    assert!(["/my [old] build/libfabric.so.1", "/x.libs/libfabric-0a1b2c3d.so.1.2"].into_iter().all(picked));
    assert!(!["/libfabric.so.1/libc.so.6", "/lib/libfabric_shim.so", "/lib/libfabric-shim.so"].into_iter().any(picked));
}
