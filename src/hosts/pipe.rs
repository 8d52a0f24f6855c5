//! What every transport gives: a byte stream to one shell script on the host.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::base::cancel::Cancel;
use crate::spec::hosts::{HostSpec, Transport};

const HEARTBEAT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A job's first step waits for the node's prolog.
const STEP_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a carrier has to end what it started.
const CARRIER_GRACE: Duration = Duration::from_secs(2);

pub struct Pipe {
    /// The script's stdin and stdout.
    pub stream: UnixStream,
    pub stderr: StderrTail,
    /// The process on this machine that carries the stream, if one does.
    pub carrier: Option<Carrier>,
    /// The host's address, if the transport has resolved an alias.
    pub address: Option<String>,
}

pub fn heartbeat(spec: &HostSpec) -> Duration {
    spec.heartbeat.map_or(HEARTBEAT, |time| time.0)
}

pub fn connect_timeout(spec: &HostSpec) -> Duration {
    let usual = if spec.transport == Some(Transport::Slurm) { STEP_TIMEOUT } else { CONNECT_TIMEOUT };
    spec.connect_timeout.map_or(usual, |time| time.0)
}

/// Runs `work`, which blocks, on a thread of its own, so that Ctrl-C ends the wait for it.
pub fn interruptibly<T: Send + 'static>(
    cancel: &Cancel,
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let (done, result) = mpsc::channel();
    thread::spawn(move || done.send(work()).ok());
    cancel.recv(&result, None).map_err(|e| e.to_string())?.unwrap_or_else(|| Err("the connection failed".into()))
}

/// Starts a process on this machine, such as ssh or srun, whose stdin and stdout are the stream.
pub fn through(command: &mut Command) -> io::Result<Pipe> {
    let (stream, theirs) = UnixStream::pair()?;
    let theirs = OwnedFd::from(theirs);
    // Its own group keeps the terminal's Ctrl-C from it, so that it can be closed in order.
    command.stdin(theirs.try_clone()?).stdout(theirs).stderr(Stdio::piped()).process_group(0);
    tracing::debug!(program = ?command.get_program(), args = ?shown_args(command), "starting");
    let spawned = command.spawn();
    // The command holds its ends of the stream open, which would hide the child's exit.
    command.stdin(Stdio::null()).stdout(Stdio::null());
    let mut child = spawned?;
    let (stderr, writer) = StderrTail::new();
    let mut pipe = child.stderr.take();
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Some(Ok(len @ 1..)) = pipe.as_mut().map(|pipe| pipe.read(&mut buffer)) {
            writer.push(&buffer[..len]);
        }
    });
    Ok(Pipe { stream, stderr, carrier: Some(Carrier(child)), address: None })
}

/// Leaves out the bootstrap script.
fn shown_args(command: &Command) -> Vec<&OsStr> {
    command.get_args().filter(|arg| arg.len() < 1000).collect()
}

/// The process that carries a stream. Dropping it ends its process group.
pub struct Carrier(Child);

impl Drop for Carrier {
    /// SIGTERM comes first, since on that srun ends its step.
    fn drop(&mut self) {
        end_group(&mut self.0, Some(Signal::TERM), CARRIER_GRACE);
    }
}

/// Sends `signal` to the group that `leader` leads, waits `grace` for it to exit, and kills the rest.
pub fn end_group(leader: &mut Child, signal: Option<Signal>, grace: Duration) {
    let group = Pid::from_child(leader);
    let _ = signal.map(|signal| kill_process_group(group, signal));
    // The leader is reaped last, so that its id cannot go to another group meanwhile.
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let began = Instant::now();
    while matches!(waitid(WaitId::Pid(group), peek), Ok(None)) && began.elapsed() < grace {
        thread::sleep(Duration::from_millis(1));
    }
    let _ = kill_process_group(group, Signal::KILL);
    let _ = leader.wait();
}

type Interpreter = Box<dyn Fn(&str) -> Option<String> + Send>;

/// The end of a transport's stderr, which explains why it closed.
pub struct StderrTail {
    bytes: Arc<Mutex<Vec<u8>>>,
    closed: mpsc::Receiver<()>,
    interpret: Interpreter,
}

pub struct StderrTailWriter {
    bytes: Arc<Mutex<Vec<u8>>>,
    _open: mpsc::Sender<()>,
}

impl StderrTail {
    pub fn new() -> (Self, StderrTailWriter) {
        let (open, closed) = mpsc::channel();
        let bytes = Arc::<Mutex<_>>::default();
        (Self { bytes: bytes.clone(), closed, interpret: Box::new(|_| None) }, StderrTailWriter { bytes, _open: open })
    }

    /// `interpret` finds the cause in all that the transport said, if it knows the words.
    pub fn interpret_with(&mut self, interpret: impl Fn(&str) -> Option<String> + Send + 'static) {
        self.interpret = Box::new(interpret);
    }

    /// The cause, or else `what` followed by the last lines.
    pub fn explain(&self, what: &str) -> String {
        let _ = self.closed.recv_timeout(Duration::from_millis(500));
        let bytes = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        let text = String::from_utf8_lossy(&bytes);
        if let Some(cause) = (self.interpret)(&text) {
            return cause;
        }
        let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        match &lines[lines.len().saturating_sub(3)..] {
            [] => what.to_owned(),
            last => format!("{what}: {}", last.join(" / ")),
        }
    }
}

impl StderrTailWriter {
    pub fn push(&self, more: &[u8]) {
        let mut bytes = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        bytes.extend(more);
        let excess = bytes.len().saturating_sub(4096);
        bytes.drain(..excess);
    }
}
