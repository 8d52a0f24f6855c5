//! Stands in for `ssh` on the PATH of a pytest run, and hands its command line to the broker.
//!
//! As a real process it keeps shells, pipelines, redirections and signals working as they do with
//! ssh. It is native because an interpreter would take longer to start than many tests to run.

mod frame;

use std::ffi::{OsStr, c_int, c_short, c_ulong};
use std::fs::File;
use std::io::{self, BufReader, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

/// How long the writer of a pipe has to finish, before it is taken for one that wants a dialogue.
const WRITER_LIMIT_MS: c_int = 500;
const MAX_STDIN_BYTES: u64 = 32 << 20;

fn main() -> ExitCode {
    ExitCode::from(run().unwrap_or_else(|e| {
        if e.kind() != io::ErrorKind::BrokenPipe {
            let _ = writeln!(io::stderr(), "fabcheck: the ssh of this pytest run failed: {e}");
        }
        frame::FAULT_STATUS
    }))
}

fn run() -> io::Result<u8> {
    let broker = UnixStream::connect(std::env::current_exe()?.with_file_name(frame::SOCKET))?;
    let mut request = Vec::new();
    for argument in std::env::args_os().skip(1) {
        frame::write(&mut request, frame::ARGUMENT, argument.as_bytes())?;
    }
    frame::write(&mut request, frame::CALL, std::env::var_os(frame::CALL_VARIABLE).unwrap_or_default().as_bytes())?;
    (&broker).write_all(&request)?;

    let mut replies = BufReader::new(&broker);
    let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut changed_arguments = Vec::new();
    loop {
        let (tag, bytes) = frame::read(&mut replies)?;
        match tag {
            frame::STDOUT => stdout.write_all(&bytes)?,
            frame::STDERR => io::stderr().write_all(&bytes)?,
            frame::STDIN => match whole_stdin(&bytes)? {
                Some(input) => frame::write(&broker, frame::STDIN, &input)?,
                None => frame::write(&broker, frame::REAL_SSH, &[])?,
            },
            frame::ARGUMENT => changed_arguments.push(OsStr::from_bytes(&bytes).to_owned()),
            frame::REAL_SSH => {
                let own = std::env::args_os().skip(1).collect();
                let arguments = if changed_arguments.is_empty() { own } else { changed_arguments };
                return Err(Command::new(OsStr::from_bytes(&bytes)).args(arguments).exec());
            }
            frame::EXIT => return Ok(bytes.first().copied().unwrap_or(frame::FAULT_STATUS)),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

/// The engine gives a program its input at the start, so `None` is for input that still flows.
fn whole_stdin(inherited: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let mut stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let about = stdin.metadata()?;
    let mut input = Vec::new();
    if frame::stdin_identity() == inherited {
        return Ok(Some(input));
    }
    if about.file_type().is_char_device() {
        let is_empty = stdin.is_terminal() || about.rdev() == std::fs::metadata("/dev/null")?.rdev();
        return Ok(is_empty.then_some(input));
    }
    let complete = if about.is_file() { about.len() <= MAX_STDIN_BYTES } else { writer_finishes() };
    complete.then(|| stdin.read_to_end(&mut input).map(|_| input)).transpose()
}

/// Reads nothing, so that the real ssh can still have all of the input.
fn writer_finishes() -> bool {
    #[repr(C)]
    struct PollFd {
        fd: c_int,
        events: c_short,
        revents: c_short,
    }
    unsafe extern "C" {
        fn poll(fds: *mut PollFd, count: c_ulong, timeout_ms: c_int) -> c_int;
    }
    // A hang-up is reported without being asked for.
    let mut stdin = PollFd { fd: 0, events: 0, revents: 0 };
    // SAFETY: the pointer is to one live `struct pollfd`.
    unsafe { poll(&raw mut stdin, 1, WRITER_LIMIT_MS) == 1 }
}
