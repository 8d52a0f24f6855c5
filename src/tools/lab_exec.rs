//! `fabcheck lab exec`: runs a command here, as a program on a lab host. Start at [`run`].

use std::ffi::OsString;
use std::fs::File;
use std::io::BufReader;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Command;

use fabcheck_agent::process::descendants;
use rustix::process::{Signal, getpid, kill_process, set_child_subreaper};

use super::relay::Relay;
use crate::base::error::{Error, Result};
use crate::base::process::Ending;
use crate::hosts::lab::{self, Lab, standing};
use crate::judge::trace::{self, Usage};
use crate::spec::env::Env;
use crate::spec::lab::LabOptions;

pub enum Place<'a> {
    /// A lab that is started for the command.
    Own(LabOptions),
    /// The folder of one that is up.
    Standing(&'a Path),
}

/// How the command ended, and with `protocols` what it has sent. Nothing that it started is left.
pub fn run(place: Place<'_>, host: &str, argv: &[OsString], protocols: bool) -> Result<(Ending, Option<Usage>)> {
    let relay = Relay::start()?;
    let harness = |e: std::io::Error| Error::Harness(format!("cannot record the packets: {e}"));
    let record = protocols.then(tempfile::tempfile).transpose().map_err(harness)?;
    let tracing: Env = record.iter().flat_map(tracing_into).collect();
    let (own, state) = match place {
        Place::Own(options) => {
            let lab = Lab::start(&LabOptions { env: tracing.clone(), ..options }, &relay.cancel)?;
            let state = lab.dir().to_owned();
            (Some(lab), state)
        }
        Place::Standing(dir) => (None, standing::state(dir)?),
    };
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).envs(lab::variables_of(&state, host)?).envs(tracing);
    // What the command orphans comes to this process. Without the right to that, only the command itself ends.
    let _ = set_child_subreaper(Some(getpid()));
    let ending = relay.run(&mut command);
    drop(own);
    descendants(getpid()).into_iter().for_each(|pid| _ = kill_process(pid, Signal::KILL));
    Ok((ending?, record.map(|file| trace::usage(BufReader::new(file))).transpose().map_err(harness)?))
}

/// The variables that have the device append every packet to a file that has no name.
fn tracing_into(file: &File) -> [(String, String); 2] {
    let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
    [("FABCHECK_DEVICE_TRACE".into(), path), ("FABCHECK_DEVICE_TRACE_LIMIT".into(), u64::MAX.to_string())]
}
