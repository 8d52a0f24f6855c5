//! What a transport is: a byte stream to one shell script on the host.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use super::ssh;
use crate::config::hosts::{HostSpec, Transport};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Pipe {
    /// The script's stdin and stdout.
    pub stream: UnixStream,
    pub stderr: Tail,
    /// The process on this machine that carries the stream, if one does.
    pub carrier: Option<Carrier>,
}

pub fn connect_timeout(spec: &HostSpec) -> Duration {
    spec.connect_timeout.map_or(CONNECT_TIMEOUT, |time| time.0)
}

/// Runs `script`, a line of POSIX shell without a single quote, on the host.
pub fn open(spec: &HostSpec, script: &str) -> Result<Pipe, String> {
    match spec.transport {
        Some(Transport::Local) => through(Command::new("/bin/sh").args(["-c", script])),
        Some(Transport::Ssh2) | None => ssh::open(spec, &format!("exec /bin/sh -c '{script}'")),
    }
}

/// A transport that is a process on this machine.
fn through(command: &mut Command) -> Result<Pipe, String> {
    let mut start = || -> io::Result<Pipe> {
        let (stream, theirs) = UnixStream::pair()?;
        let theirs = OwnedFd::from(theirs);
        // Its own group keeps the terminal's Ctrl-C from it, so that it can be closed in order.
        command.stdin(theirs.try_clone()?).stdout(theirs).stderr(Stdio::piped()).process_group(0);
        let spawned = command.spawn();
        // The command holds its ends of the stream open, which would hide the child's exit.
        command.stdin(Stdio::null()).stdout(Stdio::null());
        let mut child = spawned?;
        let (stderr, writer) = Tail::new();
        let mut pipe = child.stderr.take();
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Some(Ok(len @ 1..)) = pipe.as_mut().map(|pipe| pipe.read(&mut buffer)) {
                writer.push(&buffer[..len]);
            }
        });
        Ok(Pipe { stream, stderr, carrier: Some(Carrier(child)) })
    };
    start().map_err(|e| format!("cannot run {}: {e}", command.get_program().display()))
}

/// Is killed, if it still runs, when dropped.
pub struct Carrier(Child);

impl Drop for Carrier {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The end of a transport's stderr, which explains why it closed.
pub struct Tail {
    bytes: Arc<Mutex<Vec<u8>>>,
    closed: mpsc::Receiver<()>,
}

pub struct TailWriter {
    bytes: Arc<Mutex<Vec<u8>>>,
    _open: mpsc::Sender<()>,
}

impl Tail {
    pub fn new() -> (Self, TailWriter) {
        let (open, closed) = mpsc::channel();
        let bytes = Arc::<Mutex<_>>::default();
        (Self { bytes: bytes.clone(), closed }, TailWriter { bytes, _open: open })
    }

    /// `what`, followed by the last lines.
    pub fn explain(&self, what: &str) -> String {
        let _ = self.closed.recv_timeout(Duration::from_millis(200));
        let bytes = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        match &lines[lines.len().saturating_sub(3)..] {
            [] => what.to_owned(),
            last => format!("{what}: {}", last.join(" / ")),
        }
    }
}

impl TailWriter {
    pub fn push(&self, more: &[u8]) {
        let mut bytes = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        bytes.extend(more);
        let excess = bytes.len().saturating_sub(2048);
        bytes.drain(..excess);
    }
}
