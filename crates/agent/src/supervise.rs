//! Runs one program, and when it ends kills all that it left, even what left its session.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use fabcheck_agent::process::descendants;
use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitOptions, getpgid, getpid, kill_process, kill_process_group, set_child_subreaper, wait,
};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::{loader, regions};

/// Between SIGTERM and SIGKILL, for a program.
pub const GRACE: Duration = Duration::from_secs(1);
/// The same for what is above the programs, which needs time to clean up after killing them.
pub const OUTER_GRACE: Duration = Duration::from_millis(1800);
/// A process stuck in the kernel cannot be killed, and must not keep the agent for ever.
const UNKILLABLE: Duration = Duration::from_secs(8);

/// Why everything below this process is to end.
pub enum Stop {
    /// The program has ended.
    Exited,
    StdinClosed,
    /// This process got the signal.
    Signalled(i32),
}

enum Message {
    Stop(Stop),
    Reaped(Pid, ExitStatus),
    NoChildLeft,
}

/// Makes this process the one that adopts and reaps every orphan below it.
pub struct Supervisor {
    sender: Sender<Message>,
    messages: Receiver<Message>,
    program: Option<Pid>,
    status: Option<ExitStatus>,
    seen: BTreeSet<u32>,
}

impl Supervisor {
    pub fn new(watch_stdin: bool) -> io::Result<Self> {
        // Older qemu-user lacks this call. The program's process group is still killed there.
        set_child_subreaper(Some(getpid())).or_else(|e| if e == Errno::INVAL { Ok(()) } else { Err(e) })?;
        let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
        let (sender, messages) = mpsc::channel();
        let (on_signal, on_eof) = (sender.clone(), sender.clone());
        thread::spawn(move || {
            signals.forever().for_each(|signal| drop(on_signal.send(Message::Stop(Stop::Signalled(signal)))));
        });
        if watch_stdin {
            thread::spawn(move || {
                let _ = io::copy(&mut io::stdin(), &mut io::sink());
                on_eof.send(Message::Stop(Stop::StdinClosed))
            });
        }
        Ok(Self { sender, messages, program: None, status: None, seen: BTreeSet::new() })
    }

    pub fn spawn(&mut self, command: &mut Command) -> io::Result<()> {
        self.program = Some(Pid::from_child(&command.spawn()?));
        let sender = self.sender.clone();
        thread::spawn(move || {
            loop {
                match wait(WaitOptions::empty()) {
                    Ok(Some((pid, status))) => {
                        _ = sender.send(Message::Reaped(pid, ExitStatus::from_raw(status.as_raw())))
                    }
                    Ok(None) | Err(Errno::INTR) => {}
                    Err(_) => return sender.send(Message::NoChildLeft),
                }
            }
        });
        Ok(())
    }

    /// A reason to end, if one comes in time.
    pub fn wait(&mut self, time: Duration) -> Option<Stop> {
        match self.messages.recv_timeout(time) {
            Ok(Message::Stop(stop)) => return Some(stop),
            Ok(Message::Reaped(pid, status)) => self.reaped(pid, status),
            Ok(Message::NoChildLeft) | Err(_) => drop(self.census()),
        }
        self.status.map(|_| Stop::Exited)
    }

    /// Returns the program's status, and the id of every process that was seen below this one.
    pub fn end_all(mut self, grace: Duration) -> (Option<ExitStatus>, BTreeSet<u32>) {
        let began = Instant::now();
        self.signal_all(Signal::TERM);
        while began.elapsed() < UNKILLABLE {
            match self.messages.recv_timeout(Duration::from_millis(10)) {
                Ok(Message::NoChildLeft) => break,
                Ok(Message::Reaped(pid, status)) => self.reaped(pid, status),
                _ => {}
            }
            if began.elapsed() > grace {
                self.signal_all(Signal::KILL);
            }
        }
        (self.status, self.seen)
    }

    fn reaped(&mut self, pid: Pid, status: ExitStatus) {
        self.seen.insert(pid.as_raw_pid() as u32);
        if Some(pid) == self.program {
            self.status.get_or_insert(status);
        }
    }

    fn census(&mut self) -> Vec<Pid> {
        let all = descendants(getpid());
        self.seen.extend(all.iter().map(|pid| pid.as_raw_pid() as u32));
        all
    }

    /// The program's group gets the signal in one step, so that no child that it forks meanwhile is missed.
    fn signal_all(&mut self, signal: Signal) {
        let (group, strays): (Vec<_>, Vec<_>) =
            self.census().into_iter().partition(|pid| getpgid(Some(*pid)).ok() == self.program);
        let adopts = || rustix::process::child_subreaper().is_ok();
        let _ =
            self.program.filter(|_| !group.is_empty() || !adopts()).map(|leader| kill_process_group(leader, signal));
        strays.into_iter().for_each(|pid| _ = kill_process(pid, signal));
    }
}

/// With `until_eof`, the end of stdin ends the program too: the lab ties its sshd to fabcheck so.
pub fn run(program: &OsStr, args: &[OsString], until_eof: bool) -> io::Result<()> {
    let (began, mut supervisor) = (SystemTime::now(), Supervisor::new(until_eof)?);
    supervisor.spawn(Command::new(program).args(args).stdin(if until_eof {
        Stdio::null()
    } else {
        Stdio::inherit()
    }))?;
    while supervisor.wait(Duration::MAX).is_none() {}
    // This is for what a keeper that was killed has left.
    regions::remove_those_of(&supervisor.end_all(OUTER_GRACE).1, began);
    loader::remove_abandoned_logs();
    Ok(())
}
