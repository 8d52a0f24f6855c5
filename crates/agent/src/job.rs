//! The agent's side of a program: it starts the program's [`keeper`](crate::keeper), feeds its stdin,
//! and tells the engine of its output, its readiness and its end.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use fabcheck_agent::wire::{self, Env, Reply, Spawn, Stream};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Pid;

use crate::keeper::{self, Order, Report};
use crate::output::Output;
use crate::ready::ReadyCheck;
use crate::replier::Replier;
use crate::scratch::{Scratch, path_of};
use crate::stacks::Recorder;
use crate::supervise::OUTER_GRACE;

const MAX_TRACE_BYTES: u64 = 16 << 20;

struct Job {
    /// To the keeper, which ends the program when this is shut.
    control: Arc<UnixStream>,
    input: Option<mpsc::Sender<Vec<u8>>>,
    recording: Arc<Recording>,
}

/// Set once the keeper runs, if stacks are wanted.
type Recording = OnceLock<(Recorder, Pid)>;

#[derive(Clone, Default)]
pub struct Jobs {
    /// By the id of their requests.
    running: Arc<Mutex<HashMap<u64, Job>>>,
    /// Set once the agent itself ends the programs. Their exits then say nothing about them.
    ending: Arc<AtomicBool>,
}

impl Jobs {
    pub fn start(&self, mut spawn: Spawn, login_env: &Env, stdin: Vec<u8>, replier: Replier) {
        spawn.env = login_env.clone().into_iter().chain(spawn.env).collect();
        let (control, keepers_end) = match UnixStream::pair() {
            Ok((ours, theirs)) => (Arc::new(ours), theirs),
            Err(e) => return replier.send(not_started(&e)),
        };
        let (input, more_input) = mpsc::channel();
        let recording = Arc::<Recording>::default();
        let job =
            Job { control: control.clone(), input: spawn.interactive.then_some(input), recording: recording.clone() };
        self.running().insert(replier.id, job);
        let jobs = self.clone();
        thread::spawn(move || {
            let input = std::iter::once(stdin).filter(|bytes| !bytes.is_empty()).chain(more_input);
            let last =
                run(spawn, input, &control, keepers_end, &recording, &replier).unwrap_or_else(|e| not_started(&e));
            if !jobs.ending.load(Ordering::SeqCst) {
                replier.send(last);
            }
            jobs.running().remove(&replier.id);
        });
    }

    pub fn feed(&self, id: u64, bytes: Vec<u8>) {
        let _ = self.running().get(&id).and_then(|job| job.input.as_ref()).map(|input| input.send(bytes));
    }

    pub fn stop(&self, id: u64) {
        let _ = self.running().get(&id).map(|job| job.control.shutdown(Shutdown::Write));
    }

    pub fn time_out(&self, id: u64) {
        let (jobs, recording) = (self.clone(), self.running().get(&id).map(|job| job.recording.clone()));
        thread::spawn(move || {
            if let Some((recorder, keeper)) = recording.as_ref().and_then(|recording| recording.get()) {
                recorder.request(*keeper);
            }
            jobs.stop(id);
        });
    }

    /// Works even while the jobs' own threads are blocked on a dead connection.
    pub fn end_all(&self) {
        self.ending.store(true, Ordering::SeqCst);
        self.running().values().for_each(|job| drop(job.control.shutdown(Shutdown::Write)));
        let began = Instant::now();
        while !self.running().is_empty() && began.elapsed() < OUTER_GRACE {
            thread::sleep(Duration::from_millis(1));
        }
    }

    fn running(&self) -> MutexGuard<'_, HashMap<u64, Job>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn not_started(cause: &io::Error) -> Reply {
    Reply::NotStarted { missing: false, cause: cause.to_string() }
}

/// Returns the program's last reply.
fn run(
    spawn: Spawn,
    mut input: impl Iterator<Item = Vec<u8>> + Send + 'static,
    mut control: &UnixStream,
    keepers_end: UnixStream,
    recording: &Recording,
    replier: &Replier,
) -> io::Result<Reply> {
    let Spawn { argv, mut env, ready, keep_bytes, trace_var, note_libfabric, interactive, stacks_library } = spawn;
    let recorder = stacks_library.map(|library| Recorder::attach(&library, &mut env)).transpose()?;
    let path = env.get("PATH").cloned();
    let trace = trace_var.as_ref().map(|_| Scratch::new()).transpose()?;
    env.extend(trace_var.zip(trace.as_ref().map(Scratch::path)));
    let (stdin, _kept_open): (_, Box<dyn Send>) = if interactive {
        let (reader, mut writer) = io::pipe()?;
        thread::spawn(move || input.try_for_each(|bytes| writer.write_all(&bytes)));
        (path_of(&reader), Box::new(reader))
    } else if let Some(bytes) = input.next() {
        let file = Scratch::new()?;
        std::fs::write(file.path(), bytes)?;
        (file.path(), Box::new(file))
    } else {
        ("/dev/null".to_owned(), Box::new(()))
    };

    let readiness = ready.map(ReadyCheck::before_start);
    // In a group of its own, the keeper outlives a kill of the agent's group.
    let mut keeper = Command::new(std::env::current_exe()?)
        .arg("keep")
        .stdin(OwnedFd::from(keepers_end))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()?;
    let recording = recorder.map(|recorder| recording.get_or_init(|| (recorder, Pid::from_child(&keeper))));
    // This fails if the program is stopped already. The keeper then ends without starting it.
    let _ = wire::write(&mut control, 0, &Order { argv, env, stdin, note_libfabric }, &[]);
    let mut outputs = [
        Output::new(Stream::Stdout, keeper.stdout.take(), keep_bytes.filter(|_| !interactive)),
        Output::new(Stream::Stderr, keeper.stderr.take(), keep_bytes),
    ];
    follow(Pid::from_child(&keeper), control, &mut outputs, readiness, replier);
    let report = wire::read::<Report>(&mut control);
    let status = keeper.wait()?;
    outputs.into_iter().for_each(|output| output.finish(replier));
    if let Some(file) = trace {
        replier.send_with(Reply::Output(Stream::Trace), &file.contents(MAX_TRACE_BYTES)?);
    }
    if let Some((recorder, _)) = recording {
        replier.send(Reply::Stacks(recorder.finish(path.as_ref())));
    }
    // Without a report the keeper was killed, and the program with it.
    let Ok(report) = report else { return Ok(Reply::Exited(keeper::exit_of(status))) };
    if note_libfabric {
        replier.send(Reply::Loaded(report.message.libfabrics));
    }
    Ok(report.message.ending)
}

/// Forwards output and reports readiness until the keeper has its report, or is gone.
fn follow(keeper: Pid, control: &UnixStream, outputs: &mut [Output], mut readiness: Option<ReadyCheck>, to: &Replier) {
    let mut next_look = Instant::now();
    loop {
        if let Some(server) = readiness.as_ref().filter(|_| Instant::now() >= next_look) {
            next_look = Instant::now() + server.interval();
            if server.is_ready(keeper) {
                to.send(Reply::Ready);
                readiness = None;
            }
        }
        let timeout = readiness.as_ref().and_then(|server| Timespec::try_from(server.interval()).ok());
        let fds = [control.as_fd()].into_iter().chain(outputs.iter().filter_map(Output::fd));
        let mut fds: Vec<_> = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let _ = poll(&mut fds, timeout.as_ref());
        if !fds[0].revents().is_empty() {
            return;
        }
        outputs.iter_mut().for_each(|output| _ = output.pump(to));
    }
}
