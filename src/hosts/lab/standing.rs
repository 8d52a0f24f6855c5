//! A lab that outlives the command that started it: `fabcheck lab up` and `down`.
//!
//! It also ends by itself when its folder, or the one with its hosts' files, is deleted.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};

use super::{Lab, files};
use crate::base::cancel::Cancel;
use crate::base::error::{Error, InputError, Result};
use crate::spec::hosts::Hosts;
use crate::spec::lab::LabOptions;

const RECORD: &str = "lab.json";

#[derive(Serialize, Deserialize)]
struct Record {
    state: PathBuf,
    sweeper: Option<u32>,
    /// The parents of the hosts' sshd.
    guards: Vec<u32>,
}

impl Record {
    fn read(dir: &Path) -> Option<Self> {
        let record: Self = serde_json::from_slice(&fs::read(dir.join(RECORD)).ok()?).ok()?;
        record.state.file_name()?.as_bytes().starts_with(b"fabcheck-lab-").then_some(record)
    }

    /// Process ids are reused, so each is believed only if its arguments name this lab's folder.
    fn running(&self) -> Vec<Pid> {
        let is_the_labs = |pid: &&u32| {
            let argv = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            argv.split(|&byte| byte == 0).any(|arg| Path::new(OsStr::from_bytes(arg)).starts_with(&self.state))
        };
        let pids = self.sweeper.iter().chain(&self.guards).filter(is_the_labs);
        pids.filter_map(|&pid| Pid::from_raw(pid.try_into().ok()?)).collect()
    }
}

/// Starts a lab, and writes the files that reach it into `dir`.
pub fn up(dir: &Path, options: &LabOptions, cancel: &Cancel) -> Result<Hosts> {
    if Record::read(dir).is_some_and(|record| !record.running().is_empty()) {
        return Err(InputError::new("a lab is already up here")
            .in_file(dir)
            .cure("End it with `fabcheck lab down`, or choose another --dir.")
            .into());
    }
    down(dir)?;
    if let Some(taken) = [files::HOSTS, files::SSH_CONFIG, files::SSH, RECORD]
        .iter()
        .map(|name| dir.join(name))
        .find(|file| file.exists())
    {
        return Err(InputError::new("the lab would overwrite it").in_file(&taken).cure("Choose another --dir.").into());
    }
    let mut lab = Lab::start(options, cancel)?;
    let hosts = lab.hosts()?;
    let guards = lab.hosts.iter().filter_map(|host| host.sshd.id()).collect();
    let record = Record { state: lab.dir().to_owned(), sweeper: lab.state.sweeper_id(), guards };
    files::write(&lab.hosts, lab.dir(), dir)
        .and_then(|()| fs::write(dir.join(RECORD), serde_json::to_vec(&record)?))
        .and_then(|()| lab.state.keep_while(dir, RECORD))
        .map_err(Error::writing(dir))?;
    lab.hosts.iter_mut().for_each(|host| host.sshd.detach());
    Ok(hosts)
}

/// The folder with the hosts' files of the lab that is up in `dir`.
pub fn state(dir: &Path) -> Result<PathBuf> {
    let record = Record::read(dir).filter(|record| !record.running().is_empty());
    let none = || {
        InputError::new("no lab is up here").in_file(dir).cure("Start one with `fabcheck lab up`, or leave out --dir.")
    };
    Ok(record.ok_or_else(none)?.state)
}

/// Ends the lab of `dir` and removes its files, and only those. False if there was none.
pub fn down(dir: &Path) -> Result<bool> {
    let Some(record) = Record::read(dir) else { return Ok(false) };
    record.running().into_iter().for_each(|leader| kill_process_group(leader, Signal::TERM).unwrap_or_default());
    let began = Instant::now();
    while !record.running().is_empty() {
        if began.elapsed() > Duration::from_secs(15) {
            return Err(Error::Harness(format!("the lab's processes {:?} did not end", record.guards)));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    let _ = fs::remove_dir_all(&record.state);
    for name in [files::HOSTS, files::SSH_CONFIG, files::SSH, RECORD] {
        let _ = fs::remove_file(dir.join(name));
    }
    let _ = fs::remove_dir(dir.join("bin"));
    let _ = fs::remove_dir(dir);
    Ok(true)
}
