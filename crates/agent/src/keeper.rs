//! The keeper: the parent of one program, which adopts all that the program orphans.
//!
//! So even a daemon is known to be this program's, and ends with it. The keeper's stdin is a socket
//! to the agent, on which an [`Order`] comes and a [`Report`] goes. When that closes, for whatever
//! reason, the keeper ends the program and cleans up.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, SystemTime};

use fabcheck_agent::wire::{self, Env, Exit, Reply};
use rustix::process::{Signal, set_parent_process_death_signal, setsid};
use serde::{Deserialize, Serialize};

use crate::loader::LoaderLog;
use crate::regions;
use crate::supervise::{GRACE, Stop, Supervisor};

/// How often the program's descendants are listed, and the loader's logs are collected.
const CENSUS: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub argv: Vec<String>,
    /// The program's whole environment.
    pub env: Env,
    /// The path of its stdin.
    pub stdin: String,
    pub note_libfabric: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    /// `Exited` or `NotStarted`.
    pub ending: Reply,
    pub libfabrics: Vec<String>,
}

pub fn run() -> io::Result<()> {
    let mut control = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let report = match wire::read(&mut control) {
        Ok(order) => keep(&order.message).unwrap_or_else(|e| not_started(false, &e)),
        Err(_) => Report { ending: Reply::Exited(Exit::Signal(Signal::TERM.as_raw())), libfabrics: Vec::new() },
    };
    // If this fails the agent is gone, and there is nobody to tell.
    let _ = wire::write(&mut control, 0, &report, &[]);
    Ok(())
}

pub fn exit_of(status: ExitStatus) -> Exit {
    status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or(0)), Exit::Status)
}

fn not_started(missing: bool, cause: &io::Error) -> Report {
    Report { ending: Reply::NotStarted { missing, cause: cause.to_string() }, libfabrics: Vec::new() }
}

fn keep(order: &Order) -> io::Result<Report> {
    let began = SystemTime::now();
    let mut supervisor = Supervisor::new(true)?;
    let (program, args) = order.argv.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
    let mut command = Command::new(program);
    command.args(args).env_clear().envs(&order.env).stdin(File::open(&order.stdin)?);
    let mut log = order.note_libfabric.then(|| LoaderLog::attach(&mut command)).transpose()?;
    // The signal is the last defence, for when the keeper itself is killed.
    // SAFETY: the closure makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(setsid().and(set_parent_process_death_signal(Some(Signal::KILL)))?)) };
    if let Err(e) = supervisor.spawn(&mut command) {
        return Ok(not_started(e.kind() == io::ErrorKind::NotFound, &e));
    }

    let stop = loop {
        match supervisor.wait(CENSUS) {
            Some(stop) => break stop,
            None => log.iter_mut().for_each(LoaderLog::sample),
        }
    };
    let (status, mut pids) = supervisor.end_all(GRACE);
    let (libfabrics, logged_pids) = log.map(LoaderLog::finish).unwrap_or_default();
    pids.extend(logged_pids);
    regions::remove_those_of(&pids, began);
    let exit = match stop {
        // Someone else ended the program, so even status 0 is not its own result.
        Stop::Signalled(signal) => Exit::Signal(signal),
        _ => status.map_or(Exit::Signal(Signal::KILL.as_raw()), exit_of),
    };
    Ok(Report { ending: Reply::Exited(exit), libfabrics })
}
