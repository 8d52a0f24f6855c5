//! Runs one program in its own session, and streams its output in bounded memory.

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use fabcheck_agent::wire::{Env, Exit, Reply, Spawn, Stream};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, set_parent_process_death_signal, setsid, waitid};

use crate::process_tree::signal_session;
use crate::ready::Watch;
use crate::serve::Replier;
use crate::supervise::GRACE;

const MAX_TRACE_BYTES: u64 = 16 << 20;

#[derive(Clone, Default)]
pub struct Jobs {
    /// The leaders of the sessions that are running.
    leaders: Arc<Mutex<HashSet<Pid>>>,
    /// Set once the agent itself ends the programs. Their exits then say nothing about them.
    ending: Arc<AtomicBool>,
}

impl Jobs {
    /// Dropping the returned handle ends the program.
    pub fn start(&self, spawn: Spawn, env: Arc<Env>, stdin: Vec<u8>, replier: Replier) -> Option<PipeWriter> {
        let not_started = |replier: &Replier, e: io::Error| {
            replier.send(Reply::NotStarted { missing: e.kind() == io::ErrorKind::NotFound, cause: e.to_string() });
        };
        let (released, handle) = io::pipe().map_err(|e| not_started(&replier, e)).ok()?;
        let jobs = self.clone();
        thread::spawn(move || match jobs.run(&spawn, &env, &stdin, released, &replier) {
            Ok(_) if jobs.ending.load(Ordering::SeqCst) => {}
            Ok(exit) => replier.send(Reply::Exited(exit)),
            Err(e) => not_started(&replier, e),
        });
        Some(handle)
    }

    /// Works even while the jobs' own threads are blocked on a dead connection.
    pub fn end_all(&self) {
        self.ending.store(true, Ordering::SeqCst);
        let began = Instant::now();
        let signal_all = |signal| self.leaders().iter().for_each(|&leader| signal_session(leader, signal));
        signal_all(Signal::TERM);
        while !self.leaders().is_empty() && began.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(1));
        }
        signal_all(Signal::KILL);
    }

    fn leaders(&self) -> MutexGuard<'_, HashSet<Pid>> {
        self.leaders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run(&self, spawn: &Spawn, env: &Env, stdin: &[u8], released: PipeReader, replier: &Replier) -> io::Result<Exit> {
        let trace = spawn.trace_var.as_ref().map(|var| Scratch::new().map(|file| (var, file))).transpose()?;
        let (exited, on_exit) = io::pipe()?;
        let watch = spawn.ready.map(Watch::before_start);
        let mut child = command(spawn, env, stdin)?.envs(trace.iter().map(|(var, file)| (var, file.path()))).spawn()?;
        let leader = Pid::from_child(&child);
        self.leaders().insert(leader);
        // The leader stays a zombie until its session is killed, so that its id cannot be reused.
        thread::spawn(move || {
            while matches!(waitid(WaitId::Pid(leader), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT), Err(Errno::INTR))
            {
            }
            drop(on_exit);
        });
        let mut outputs = outputs(&mut child, spawn.keep_bytes);
        follow(leader, &mut outputs, watch, &exited, released, replier);
        signal_session(leader, Signal::KILL);
        self.leaders().remove(&leader);
        let status = child.wait()?;
        for output in outputs {
            output.finish(replier);
        }
        if let Some((_, file)) = trace {
            replier.send_with(Reply::Output(Stream::Trace), &file.contents(MAX_TRACE_BYTES)?);
        }
        Ok(status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or(0)), Exit::Status))
    }
}

fn command(spawn: &Spawn, env: &Env, stdin: &[u8]) -> io::Result<Command> {
    let (program, args) = spawn.argv.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
    let mut command = Command::new(program);
    command.args(args).env_clear().envs(env).envs(&spawn.env);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    if !stdin.is_empty() {
        let Scratch(mut file) = Scratch::new()?;
        file.write_all(stdin)?;
        file.rewind()?;
        command.stdin(file);
    }
    // The signal is the last defence, for when both of the agent's processes are killed at once.
    // SAFETY: the closure makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(setsid().and(set_parent_process_death_signal(Some(Signal::KILL)))?)) };
    Ok(command)
}

/// Forwards output and reports readiness until the leader exits.
fn follow(
    leader: Pid,
    outputs: &mut [Output],
    mut watch: Option<Watch>,
    exited: &PipeReader,
    released: PipeReader,
    replier: &Replier,
) {
    let mut kill_at: Option<Instant> = None;
    let mut next_look = Instant::now();
    loop {
        if let Some(seen) = watch.as_ref().filter(|_| Instant::now() >= next_look) {
            next_look = Instant::now() + seen.interval();
            if seen.is_ready(leader) {
                replier.send(Reply::Ready);
                watch = None;
            }
        }
        let timeout = match kill_at {
            Some(_) => Some(Duration::from_millis(20)),
            None => watch.as_ref().map(Watch::interval),
        };
        let mut fds = vec![exited.as_fd()];
        fds.extend(kill_at.is_none().then(|| released.as_fd()));
        fds.extend(outputs.iter().filter_map(|output| Some(output.pipe.as_ref()?.as_fd())));
        let mut fds: Vec<_> = fds.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        let _ = poll(&mut fds, timeout.and_then(|timeout| Timespec::try_from(timeout).ok()).as_ref());
        if !fds[0].revents().is_empty() {
            return;
        }
        match kill_at {
            None if !fds[1].revents().is_empty() => {
                signal_session(leader, Signal::TERM);
                kill_at = Some(Instant::now() + GRACE);
            }
            Some(at) if Instant::now() >= at => signal_session(leader, Signal::KILL),
            _ => {}
        }
        for output in &mut *outputs {
            output.pump(replier);
        }
    }
}

fn outputs(child: &mut Child, keep_bytes: Option<usize>) -> [Output; 2] {
    let pipes = [
        (Stream::Stdout, child.stdout.take().map(OwnedFd::from)),
        (Stream::Stderr, child.stderr.take().map(OwnedFd::from)),
    ];
    pipes.map(|(stream, pipe)| Output {
        stream,
        pipe: pipe.filter(|pipe| rustix::io::ioctl_fionbio(pipe, true).is_ok()).map(File::from),
        head_left: keep_bytes.unwrap_or(usize::MAX),
        tail_bytes: keep_bytes.unwrap_or(0),
        tail: VecDeque::new(),
        omitted: 0,
    })
}

/// One stream: its head is sent as it comes, its tail at the end, and the middle is counted.
struct Output {
    stream: Stream,
    pipe: Option<File>,
    head_left: usize,
    tail_bytes: usize,
    tail: VecDeque<u8>,
    omitted: u64,
}

impl Output {
    /// Moves what is in the pipe now, and says whether there was anything.
    fn pump(&mut self, replier: &Replier) -> bool {
        let mut buffer = [0; 64 << 10];
        let len = match self.pipe.as_mut().map(|pipe| pipe.read(&mut buffer)) {
            Some(Ok(len)) if len > 0 => len,
            Some(Err(e)) if e.kind() == io::ErrorKind::WouldBlock => return false,
            _ => {
                self.pipe = None;
                return false;
            }
        };
        let (head, rest) = buffer[..len].split_at(len.min(self.head_left));
        self.head_left -= head.len();
        if !head.is_empty() {
            replier.send_with(Reply::Output(self.stream), head);
        }
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(self.tail_bytes);
        self.tail.drain(..excess);
        self.omitted += excess as u64;
        true
    }

    fn finish(mut self, replier: &Replier) {
        // A pipe holds at most 1 MiB; more would come from a daemon that the program left.
        for _ in 0..32 {
            if !self.pump(replier) {
                break;
            }
        }
        if self.omitted > 0 {
            replier.send(Reply::Omitted(self.stream, self.omitted));
        }
        if !self.tail.is_empty() {
            replier.send_with(Reply::Output(self.stream), self.tail.make_contiguous());
        }
    }
}

/// A file in memory that a child can open by path, and that no crash can leave behind.
pub struct Scratch(File);

impl Scratch {
    pub fn new() -> io::Result<Self> {
        Ok(Self(memfd_create("fabcheck", MemfdFlags::CLOEXEC)?.into()))
    }

    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd())
    }

    pub fn contents(self, limit_bytes: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.0.take(limit_bytes).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
