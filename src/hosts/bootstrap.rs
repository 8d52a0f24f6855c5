//! Turns a shell on the host into the agent. `bootstrap.sh` holds the other half of the dialogue.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::Command;
use std::time::{Duration, Instant};

use fabcheck_agent::wire::VERSION;

use super::pipe::{self, Pipe};
use super::programs::for_host;
use super::{srun, ssh};
use crate::base::cancel::Cancel;
use crate::base::payload;
use crate::spec::hosts::{HostSpec, Transport};

fn script(limit: Duration) -> String {
    let lines = include_str!("bootstrap.sh").lines().map(str::trim).filter(|line| !line.starts_with('#'));
    format!("limit={}; {}", limit.as_secs_f64().ceil(), lines.collect::<Vec<_>>().join(" "))
}

pub fn start_agent(spec: &HostSpec, cancel: &Cancel) -> Result<Pipe, String> {
    let mut pipe = open(spec, &script(pipe::connect_timeout(spec)), cancel)?;
    // The process stays on this thread, so that Ctrl-C ends it and with it the dialogue.
    let (carrier, spec) = (pipe.carrier.take(), spec.clone());
    let pipe = pipe::interruptibly(cancel, move || converse(&spec, pipe))?;
    Ok(Pipe { carrier, ..pipe })
}

/// Runs `script`, a line of POSIX shell without a single quote, on the host.
fn open(spec: &HostSpec, script: &str, cancel: &Cancel) -> Result<Pipe, String> {
    match spec.transport {
        Some(Transport::Local) => {
            pipe::through(Command::new("/bin/sh").args(["-c", script])).map_err(|e| format!("cannot run /bin/sh: {e}"))
        }
        Some(Transport::Slurm) => srun::open(spec, script),
        Some(Transport::Ssh2 | Transport::Openssh) | None => {
            ssh::open(spec, &format!("exec /bin/sh -c '{script}'"), cancel)
        }
    }
}

/// Answers the script's lines until the agent runs.
fn converse(spec: &HostSpec, pipe: Pipe) -> Result<Pipe, String> {
    let limit = pipe::connect_timeout(spec);
    let broken = |e: io::Error| {
        pipe.stderr.explain(&match e.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                format!("it did not start the agent within {limit:?} (`connect_timeout`)")
            }
            _ => "the connection closed before the agent started".to_owned(),
        })
    };
    let mut stream = &pipe.stream;
    stream.set_read_timeout(Some(limit)).and(stream.set_write_timeout(Some(limit))).map_err(broken)?;
    // The agent is silent until it is greeted, so this buffer cannot swallow any of its bytes.
    let mut lines = BufReader::new(stream);
    let mut agent = payload::AGENT;
    let mut last_step = Instant::now();
    loop {
        let mut line = Vec::new();
        if lines.by_ref().take(4096).read_until(b'\n', &mut line).map_err(broken)? == 0 {
            return Err(broken(io::ErrorKind::UnexpectedEof.into()));
        }
        let line = String::from_utf8_lossy(&line);
        tracing::debug!(host = spec.name, line = ?line.trim(), "bootstrap");
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["fabcheck:arch", arch] => {
                agent = for_host(spec, &payload::AGENT, arch)?;
                writeln!(stream, "{} {}", agent.cache_name(), agent.bytes.len()).map_err(broken)?;
            }
            ["fabcheck:send"] => stream.write_all(&agent.bytes).map_err(broken)?,
            ["fabcheck:start", version] if version == VERSION.to_string() => break,
            ["fabcheck:start", version] => {
                return Err(format!(
                    "its `agent` speaks version {version}, and fabcheck {VERSION}\n  Build the agent from this release."
                ));
            }
            ["fabcheck:nowhere"] => {
                let cause =
                    pipe.stderr.explain("the agent cannot be stored and run in ~/.cache, /tmp, /var/tmp or /dev/shm");
                return Err(format!("{cause}\n  One of them must have room, and not be mounted noexec."));
            }
            // Login scripts print what they like.
            _ if last_step.elapsed() < limit => continue,
            _ => return Err(broken(io::ErrorKind::TimedOut.into())),
        }
        last_step = Instant::now();
    }
    stream.set_read_timeout(None).and(stream.set_write_timeout(None)).map_err(broken)?;
    Ok(pipe)
}

#[test]
fn the_script_survives_any_login_shell() {
    assert!(!script(Duration::from_secs(1)).contains(['\'', '\\', '!', '\n']));
}
