//! Serves one call of the shim.

use std::io::{self, BufReader};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use fabcheck::base::cancel::Cancel;
use fabcheck::base::error::{Error, Result};
use fabcheck::base::process::Ending;
use fabcheck::base::quote::shell_line;
use fabcheck::base::side::Side;
use fabcheck::engine::lease::Access;
use fabcheck::fabtests::BLIND_WAIT;
use fabcheck::fabtests::Command;
use fabcheck::fabtests::free_ports::FreePorts;
use fabcheck::hosts::{Host, Readiness, Spawn, Stream};
use fabcheck::judge::verdict::Process;

use super::outbox::Outbox;
use super::peers::{Peers, ServerState};
use crate::command::{Remote, Ssh, counters_read};
use crate::forced::override_assignments;
use crate::journal::Finding;
use crate::shell::Word;
use crate::site::Site;
use crate::{frame, locked};

/// How much of the start, and of the end, of a command's output reaches the test.
const KEEP_BYTES: usize = 32 << 20;
/// The longest wait for a server that is sure to show that it is ready.
pub const READY_LIMIT: Duration = Duration::from_secs(20);

pub struct Call<'a> {
    pub site: &'a Arc<Site>,
    pub real_ssh: Option<&'a Path>,
    pub shim: &'a UnixStream,
    /// `None` for a command that the plugin has not announced.
    pub side: Option<Side>,
    pub peers: &'a Arc<Peers>,
    pub cancel: &'a Cancel,
}

/// The shim's arguments, if they are all text, and the number of the announced call.
pub fn read_request(shim: &UnixStream) -> io::Result<(Option<Vec<String>>, Option<usize>)> {
    // The shim sends no more until it is asked, so nothing is lost with the buffer.
    let mut request = BufReader::new(shim);
    let mut arguments = Vec::new();
    loop {
        match frame::read(&mut request)? {
            (frame::ARGUMENT, bytes) => arguments.push(String::from_utf8(bytes).ok()),
            (_, call) => return Ok((arguments.into_iter().collect(), String::from_utf8_lossy(&call).parse().ok())),
        }
    }
}

impl Call<'_> {
    pub fn serve(&self, arguments: Option<Vec<String>>) {
        thread::scope(|scope| {
            let outbox = Outbox::open(scope, self.shim, self.cancel);
            let result = self.answer(&outbox, arguments.and_then(|arguments| Ssh::parse(&arguments)));
            if let Err(e @ (Error::Input(_) | Error::Host { .. } | Error::Harness(_))) = &result {
                locked(&self.site.journal).add_finding(Finding::CouldNotTell, e);
                outbox.send(frame::STDERR, format!("fabcheck: {e}\n").as_bytes());
            }
            match result.unwrap_or(Some(frame::FAULT_STATUS)) {
                Some(status) => {
                    outbox.send(frame::EXIT, &[status]);
                    self.peers.tell(ServerState::Ended);
                }
                // What the real ssh runs cannot be watched.
                None if self.side == Some(Side::Server) && self.cancel.sleep(BLIND_WAIT).is_ok() => {
                    self.peers.tell(ServerState::Assumed);
                }
                None => {}
            }
        });
        let _ = self.shim.shutdown(Shutdown::Both);
    }

    /// The exit status, or `None` if the real ssh has taken over.
    fn answer(&self, outbox: &Outbox, ssh: Option<Ssh>) -> Result<Option<u8>> {
        let Self { site, cancel, .. } = *self;
        let Some(mut ssh) = ssh else { return self.hand_over(outbox, None) };
        ssh.line = override_assignments(&ssh.line, &site.forced)?;
        let stdin = if ssh.reads_stdin && !ssh.needs_real_ssh { self.ask_stdin() } else { Some(Vec::new()) };
        let Some(stdin) = stdin.filter(|_| !ssh.needs_real_ssh) else { return self.hand_over(outbox, Some(ssh)) };
        match counters_read(&ssh.line) {
            Some(named) => drop(site.counters(&ssh.host, &named, cancel)?),
            None => site.hold(&[&ssh.host], Access::Shared, cancel)?,
        }
        let host = site.host(&ssh.host, cancel)?;
        let (log, process) = self.run(&host, &ssh, &stdin, outbox)?;
        let say = |text: String| {
            let line = format!("fabcheck: {text}\n");
            log.iter().for_each(|log| locked(&site.journal).append(*log, line.as_bytes()));
            outbox.send(frame::STDERR, line.as_bytes());
        };
        let (ending, is_whole) = (process.finished.ending.clone(), process.finished.output.is_whole());
        self.peers.add_ended(host.clone(), process);
        if !is_whole {
            let cut = format!("only the first and last {} MiB of a command's output are passed on", KEEP_BYTES >> 20);
            // The output of a server or client is only a log.
            self.side.map(|_| say(cut.clone())).ok_or_else(|| host.fault(cut))?;
        }
        if self.side.is_none() {
            self.peers.judge(site, cancel)?;
        }
        Ok(Some(match (ending, self.peers.first_failure()) {
            (Ending::Status(status), _) => status as u8,
            (Ending::Stopped, Some(status)) => {
                say(format!("stopped, since the other side failed with {status}"));
                status
            }
            (Ending::Lost(cause) | Ending::NotStarted(cause), _) => return Err(host.fault(cause)),
            (ending, _) => {
                say(format!("the command on {} {ending}", host.name()));
                if ending == Ending::Missing { 127 } else { frame::FAULT_STATUS }
            }
        }))
    }

    /// Runs the command to its end, which is early if the shim dies, the test ends or a peer has failed.
    /// With it comes the number of its log, unless it only read counters.
    fn run(&self, host: &Host, ssh: &Ssh, stdin: &[u8], outbox: &Outbox) -> Result<(Option<usize>, Process)> {
        let Self { site, side, peers, cancel, .. } = *self;
        let mut remote = Remote::parse(&ssh.line);
        site.variables(host, remote.assignments());
        let wants_port = side == Some(Side::Client) && peers.moved.has_port_of(Side::Client);
        let (own_port, _reserved) = wants_port.then(|| host.port(cancel)).transpose()?.unzip();
        if let Some(side) = side {
            self.complete(host, &mut remote, side, FreePorts { client: own_port, ..peers.ports })?;
        }
        let wait = if peers.ports.shows_readiness(&remote.program()) { READY_LIMIT } else { BLIND_WAIT };
        let ready =
            peers.ports.out_of_band.map_or(Readiness::Any { wait_ms: wait.as_millis() as u64 }, Readiness::Port);
        let ready = (side == Some(Side::Server)).then_some(ready);
        let shell = host.facts.env.get("SHELL").map_or("/bin/sh", String::as_str);
        let sysfs = host.spec.sysfs.as_ref().and_then(|root| root.to_str()).filter(|root| *root != "/sys");
        let argv = remote.argv(shell, sysfs);
        let log = counters_read(&ssh.line).is_none().then(|| {
            let who = side.map_or_else(|| "command".to_owned(), |side| side.to_string());
            let command = argv.last().cloned().unwrap_or_default();
            locked(&site.journal).open_log(format!("{who} log, on {}", host.name()), command)
        });
        let (env, keep_bytes) = (host.env(&site.forced, None), Some(KEEP_BYTES));
        let stacks_library = log.map(|_| host.stacks_library(cancel)).transpose()?.flatten();
        let spawn =
            Spawn { argv, env, ready, keep_bytes, stacks_library, note_libfabric: log.is_some(), ..Spawn::default() };
        let (to_journal, to_shim) = (site.clone(), outbox.clone());
        let on_output = move |stream, bytes: &[u8]| {
            log.iter().for_each(|log| locked(&to_journal.journal).append(*log, bytes));
            to_shim.send(if stream == Stream::Stdout { frame::STDOUT } else { frame::STDERR }, bytes);
        };

        let (began, group) = (Instant::now(), &peers.group);
        let member = group.join(side.unwrap_or(Side::Client).into(), host, spawn, stdin, on_output);
        if let (Ok(shim), peers) = (self.shim.try_clone(), peers.clone()) {
            // The shim sends nothing more, so this read ends when it does.
            thread::spawn(move || frame::read(&shim).map_err(|_| peers.group.stop(member)).ok());
        }
        if ready.is_some() && group.wait_ready(cancel) == Ok(true) {
            peers.tell(if began.elapsed() >= wait { ServerState::Assumed } else { ServerState::Ready });
        }
        let process = group.wait(member, cancel).or_else(|_| {
            group.stop(member);
            group.wait(member, &Cancel::default())
        })?;
        let stacks = process.finished.describe_stacks(usize::MAX);
        log.iter().for_each(|log| locked(&site.journal).append(*log, stacks.as_bytes()));
        Ok((log, Process { argv: remote.program(), ..process }))
    }

    /// Gives a server or client its ports, and keeps it on the efa fabric.
    fn complete(&self, host: &Host, remote: &mut Remote, side: Side, ports: FreePorts) -> Result<()> {
        let words = remote.program();
        let Some(command) = Command::find(&words) else { return Ok(()) };
        let mut added = ports.options(side);
        if command.core_provider() == Some("efa") {
            let fabrics = self.site.suite.prepare(host, &[], self.cancel)?.probe.fabrics;
            added.extend(command.words_to_stay_on_efa(&fabrics).into_iter().flatten());
        }
        remote.edit_arguments(|arguments| {
            for argument in arguments.iter_mut() {
                ports.replacement(&argument.value).into_iter().for_each(|new| *argument = Word::of(new));
            }
            arguments.splice(command.start..command.start, added.into_iter().map(Word::of));
        });
        Ok(())
    }

    /// The real ssh still gets the forced variables, and reads counters only once the engine has.
    fn hand_over(&self, outbox: &Outbox, ssh: Option<Ssh>) -> Result<Option<u8>> {
        let Self { site, cancel, .. } = *self;
        let real =
            self.real_ssh.ok_or_else(|| Error::Harness("the call needs the real ssh, which is not on PATH".into()))?;
        site.used_real_ssh.store(true, Ordering::Relaxed);
        let note = "the real ssh ran some commands, so their libfabric and their endings were not checked";
        locked(&site.journal).notes.insert(("real-ssh", note.into()));
        if let Some(Ssh { host, options_and_host, line, .. }) = ssh {
            match counters_read(&line) {
                Some(named) => drop(site.counters(&host, &named, cancel)?),
                None => locked(&site.journal).reads.ran_command(),
            }
            let exports = site.forced.iter().map(|(name, value)| format!("export {name}={}; ", shell_line([value])));
            let line = exports.chain([line]).collect();
            options_and_host.iter().chain([&line]).for_each(|word| outbox.send(frame::ARGUMENT, word.as_bytes()));
        }
        outbox.send(frame::REAL_SSH, real.as_os_str().as_encoded_bytes());
        Ok(None)
    }

    /// `None` if the input has no end in sight.
    fn ask_stdin(&self) -> Option<Vec<u8>> {
        frame::write(self.shim, frame::STDIN, &frame::stdin_identity()).ok()?;
        frame::read(self.shim).ok().filter(|(tag, _)| *tag == frame::STDIN).map(|(_, bytes)| bytes)
    }
}
