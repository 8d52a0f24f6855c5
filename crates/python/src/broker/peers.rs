//! The programs of one of the engine's groups: a server and its clients, or a lone command. The suite gives the
//! verdict on them, and [`Peers::judge`] notes what the engine makes of the same endings.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};

use fabcheck::base::cancel::Cancel;
use fabcheck::base::error::Result;
use fabcheck::base::process::Ending;
use fabcheck::engine::group::{Group, OnFailure};
use fabcheck::engine::verify;
use fabcheck::fabtests::Command;
use fabcheck::fabtests::free_ports::{FreePorts, PortsToMove};
use fabcheck::hosts::{Host, Ticket};
use fabcheck::judge::verdict::{Cause, GroupResult, Judgement, Process, Verdict};
use rustix::process::Signal;

use crate::journal::Finding;
use crate::site::Site;
use crate::{frame, locked};

/// What came of the wait for a server.
#[derive(Clone, Copy)]
pub enum ServerState {
    Ready,
    /// It gave no sign in the time that it had.
    Assumed,
    Ended,
}

/// How the test will take a failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FailurePolicy {
    /// It has failed once either side has.
    Strict,
    /// It may mean one side to fail.
    Lenient,
    /// It may only be asking the host a question.
    Lone,
}

pub struct Peers {
    pub group: Group,
    pub moved: PortsToMove,
    /// Each client adds its own.
    pub ports: FreePorts,
    pub started: (Sender<ServerState>, Mutex<Receiver<ServerState>>),
    kind: FailurePolicy,
    _reserved: Vec<Ticket>,
    /// Those that have ended and are not yet judged, in that order. Each `argv` is the program's, without its shell.
    ended: Mutex<Vec<(Arc<Host>, Process)>>,
}

impl Peers {
    pub fn new(
        kind: FailurePolicy,
        fails_as_one: bool,
        moved: PortsToMove,
        ports: FreePorts,
        reserved: Vec<Ticket>,
    ) -> Self {
        let (tell, told) = mpsc::channel();
        let (group, started) = (
            Group::new(None, if fails_as_one { OnFailure::StopOthers } else { OnFailure::Continue }),
            (tell, told.into()),
        );
        Self { group, moved, ports, started, kind, _reserved: reserved, ended: Mutex::default() }
    }

    pub fn lone() -> Self {
        Self::new(FailurePolicy::Lone, false, PortsToMove::Nothing, FreePorts::default(), Vec::new())
    }

    pub fn tell(&self, start: ServerState) {
        let _ = self.started.0.send(start);
    }

    pub fn add_ended(&self, host: Arc<Host>, process: Process) {
        locked(&self.ended).push((host, process));
    }

    /// The status, as ssh gives it, of the first to fail.
    pub fn first_failure(&self) -> Option<u8> {
        locked(&self.ended).iter().find_map(|(_, process)| match process.finished.ending {
            Ending::Status(0) | Ending::Stopped => None,
            Ending::Status(status) => Some(status as u8),
            _ => Some(frame::FAULT_STATUS),
        })
    }

    pub fn judge(&self, site: &Site, cancel: &Cancel) -> Result<()> {
        let (hosts, mut programs): (Vec<_>, Vec<_>) = std::mem::take(&mut *locked(&self.ended)).into_iter().unzip();
        if self.kind != FailurePolicy::Strict {
            // Such a test may end a program itself.
            let endings = [Signal::KILL, Signal::TERM, Signal::INT].map(|signal| Ending::Signal(signal.as_raw()));
            let ended_by_test = programs.iter_mut().filter(|process| endings.contains(&process.finished.ending));
            ended_by_test.for_each(|process| process.finished.ending = Ending::Stopped);
        }
        let ran = GroupResult { programs, ..GroupResult::default() };
        let judgement = ran.judge().unwrap_or(Judgement { verdict: Verdict::Pass, ..Judgement::default() });
        let finding = match (self.kind, judgement.cause) {
            (FailurePolicy::Lone, _) if judgement.is_corruption_or_crash() => Some(Finding::Damage),
            _ if judgement.is_corruption_or_crash() => Some(Finding::Failure),
            (_, Some(Cause::Refusal)) => Some(Finding::NoSkip),
            (_, Some(Cause::Unsupported)) => Some(Finding::Unsupported),
            // Every program ended well, but a size was left out.
            (FailurePolicy::Strict, Some(_)) if ran.culprit().is_none() => Some(Finding::Failure),
            (FailurePolicy::Strict, Some(Cause::Failure)) => Some(Finding::NoSkip),
            _ => None,
        };
        finding
            .zip(judgement.reason)
            .into_iter()
            .for_each(|(kind, reason)| locked(&site.journal).add_finding(kind, reason));
        hosts.iter().zip(&ran.programs).try_for_each(|(host, process)| verify(site, host, process, cancel))
    }
}

/// Asks the host which libfabric the program loaded, and whether its "not supported" is true.
fn verify(site: &Site, host: &Host, process: &Process, cancel: &Cancel) -> Result<()> {
    if process.finished.libfabrics.is_empty() && process.cause() != Some(Cause::Unsupported) {
        return Ok(());
    }
    let (suite, prepared) = (site.suite.needs(host), site.suite.prepare(host, &[], cancel)?);
    let provider = Command::find(&process.argv).and_then(|command| command.provider());
    if process.cause() == Some(Cause::Unsupported) && provider.is_some() && provider == suite.provider.as_deref() {
        let reason = verify::why_unsupported_is_a_failure(host, &suite, &prepared, process, cancel)?;
        reason.into_iter().for_each(|reason| locked(&site.journal).add_finding(Finding::NoSkip, reason));
    }
    for path in process.finished.libfabrics.chunks(1) {
        if let Some((version, library)) = verify::loaded(host, &suite, &prepared, path, cancel)? {
            locked(&site.journal).note_libfabric(host.name(), &version, &library);
        }
    }
    Ok(())
}
