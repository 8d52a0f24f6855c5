//! Serves one call of the shim.

use std::io::{self, BufReader};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use fabcheck::base::cancel::{Cancel, LATENCY};
use fabcheck::base::error::{Error, Result};
use fabcheck::base::side::Side;
use fabcheck::hosts::{Ending, Event, Finished, Host, Sign, Spawn, Stream};
use fabcheck_agent::wire::Reply;

use super::Shared;
use super::meeting::{Meeting, Start};
use super::outbox::Outbox;
use crate::command::{Remote, Ssh, counters_read};
use crate::wiring::{BLIND_WAIT, Ports};
use crate::{frame, locked};

/// How much of the start, and of the end, of a command's output reaches the test.
const KEEP_BYTES: usize = 32 << 20;
/// Longer than the agent gives a program to end before it kills it.
const STOP_LIMIT: Duration = Duration::from_secs(10);

impl Shared {
    pub(super) fn serve(&self, shim: &UnixStream) {
        let Ok((arguments, call)) = read_request(shim) else { return };
        let (_running, ended) = mpsc::channel();
        let mut test = locked(&self.test);
        let role = call.and_then(|call| test.announced.get(call).cloned());
        let cancel = &if role.is_some() { test.cancel.clone() } else { self.closing.clone() };
        test.calls.extend(role.is_some().then_some(ended));
        drop(test);
        thread::scope(|scope| {
            let outbox = Outbox::open(scope, shim, cancel);
            let result = self.answer(shim, &outbox, arguments, role.as_ref(), cancel);
            if let Err(e @ (Error::Input(_) | Error::Host { .. } | Error::Harness(_))) = &result {
                locked(&self.site.evidence).faults.push(e.to_string());
                outbox.send(frame::STDERR, format!("fabcheck: {e}\n").as_bytes());
            }
            let status = result.unwrap_or(Some(frame::FAULT_STATUS));
            status.iter().for_each(|status| outbox.send(frame::EXIT, &[*status]));
            let Some((side, meeting)) = role else { return };
            status.iter().for_each(|status| meeting.ended_with(*status));
            if side == Side::Server && status.is_some() {
                meeting.tell(Start::Ended);
                locked(&meeting.turn).take();
            } else if side == Side::Server && cancel.sleep(BLIND_WAIT).is_ok() {
                // What the real ssh runs cannot be watched, and keeps its turn until the test ends.
                meeting.tell(Start::Assumed);
            }
        });
        let _ = shim.shutdown(Shutdown::Both);
    }

    /// The exit status, or `None` if the real ssh has taken over.
    fn answer(
        &self,
        shim: &UnixStream,
        outbox: &Outbox,
        arguments: Option<Vec<String>>,
        role: Option<&(Side, Arc<Meeting>)>,
        cancel: &Cancel,
    ) -> Result<Option<u8>> {
        let ssh = arguments.and_then(|arguments| Ssh::parse(&arguments));
        let stdin = ssh.as_ref().and_then(|ssh| if ssh.reads_stdin { ask_stdin(shim) } else { Some(Vec::new()) });
        let (Some(ssh), Some(stdin)) = (ssh, stdin) else {
            let real = self
                .real_ssh
                .as_ref()
                .ok_or_else(|| Error::Harness("the call needs the real ssh, which is not on PATH".into()))?;
            outbox.send(frame::REAL_SSH, real.as_os_str().as_encoded_bytes());
            return Ok(None);
        };
        let site = &self.site;
        let reads_counters = counters_read(&ssh.line);
        match &reads_counters {
            Some(named) => drop(site.counters(&ssh.host, named, cancel)?),
            None => {
                site.hold(&[&ssh.host], false, cancel)?;
                locked(&site.evidence).ran_command();
            }
        }

        let host = site.host(&ssh.host, cancel)?;
        let mut remote = Remote::parse(&ssh.line);
        remote.yield_to(&site.forced);
        let wants_port =
            role.is_some_and(|(side, meeting)| *side == Side::Client && meeting.wiring.moves_port_of(*side));
        let (own_port, _reserved) = wants_port.then(|| host.port(cancel)).transpose()?.unzip();
        let mut ready = None;
        if let Some((side, meeting)) = role {
            Ports { client: own_port, ..meeting.ports }.apply(&mut remote, *side);
            ready = (*side == Side::Server).then(|| meeting.ports.sign(&remote));
        }
        let shell = host.facts.env.get("SHELL").map_or("/bin/sh", String::as_str);
        let sysfs = host.spec.sysfs.as_ref().and_then(|root| root.to_str()).filter(|root| *root != "/sys");
        let argv = remote.argv(shell, sysfs);
        let log = reads_counters.is_none().then(|| {
            let who = role.map_or_else(|| "command".to_owned(), |(side, _)| side.to_string());
            locked(&site.evidence)
                .open_log(format!("{who} log, on {}", host.name()), argv.last().cloned().unwrap_or_default())
        });
        let spawn =
            Spawn { argv, env: host.env(&site.forced, None), ready, keep_bytes: Some(KEEP_BYTES), ..Spawn::default() };
        let output = |tag, bytes: &[u8]| {
            log.iter().for_each(|log| locked(&site.evidence).append(*log, bytes));
            outbox.send(tag, bytes);
        };
        let meeting = role.map(|(_, meeting)| &**meeting);
        let ending = relay(&host, spawn, &stdin, shim, &output, meeting, cancel);
        let others_failure = meeting.and_then(|meeting| meeting.failure.get());
        match (ending, others_failure) {
            (Ending::Stopped, Some((status, _))) => {
                output(
                    frame::STDERR,
                    format!("fabcheck: stopped, since the other side failed with {status}\n").as_bytes(),
                );
                Ok(Some(*status))
            }
            (Ending::Status(status), _) => Ok(Some(status as u8)),
            (Ending::Lost(cause) | Ending::NotStarted(cause), _) => Err(host.fault(cause)),
            (ending, _) => {
                output(frame::STDERR, format!("fabcheck: the command on {} {ending}\n", host.name()).as_bytes());
                Ok(Some(if ending == Ending::Missing { 127 } else { frame::FAULT_STATUS }))
            }
        }
    }
}

/// The arguments, if they are all text, and the number of the announced call.
fn read_request(shim: &UnixStream) -> io::Result<(Option<Vec<String>>, Option<usize>)> {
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

fn ask_stdin(shim: &UnixStream) -> Option<Vec<u8>> {
    frame::write(shim, frame::STDIN, &frame::stdin_identity()).ok()?;
    frame::read(shim).ok().filter(|(tag, _)| *tag == frame::STDIN).map(|(_, bytes)| bytes)
}

/// Runs a program to its end, and stops it if the shim dies, the test ends or its partner has failed.
fn relay(
    host: &Host,
    spawn: Spawn,
    stdin: &[u8],
    shim: &UnixStream,
    output: &dyn Fn(u8, &[u8]),
    meeting: Option<&Meeting>,
    cancel: &Cancel,
) -> Ending {
    // `None` is the shim's death.
    let (sink, events) = mpsc::channel();
    if let Ok(watched) = shim.try_clone() {
        let sink = sink.clone();
        thread::spawn(move || frame::read(&watched).map_err(|_| sink.send(None).ok()).ok());
    }
    let (began, sign) = (Instant::now(), spawn.ready);
    let start = || match sign {
        Some(Sign::Any { wait_ms }) if began.elapsed() >= Duration::from_millis(wait_ms) => Start::Assumed,
        _ => Start::Ready,
    };
    let ticket = host.spawn(spawn, stdin, move |event| drop(sink.send(Some(event))));
    let tag = |stream| if stream == Stream::Stdout { frame::STDOUT } else { frame::STDERR };
    let mut stop_by: Option<Instant> = None;
    while stop_by.is_none_or(|limit| Instant::now() < limit) {
        let mut abandoned = cancel.check().is_err() || meeting.is_some_and(Meeting::is_over);
        match events.recv_timeout(LATENCY) {
            Ok(Some(Event::Reply(Reply::Ready, _))) => meeting.iter().for_each(|meeting| meeting.tell(start())),
            Ok(Some(Event::Reply(Reply::Output(stream), bytes))) => output(tag(stream), &bytes),
            Ok(Some(event)) => {
                let mut finished = Finished::default();
                match finished.absorb(event) {
                    Some(Ending::Signal(_) | Ending::Status(_)) if stop_by.is_some() => break,
                    Some(ending) => return ending,
                    None => output(frame::STDERR, finished.output.bytes()),
                }
            }
            Ok(None) => abandoned = true,
            Err(_) => {}
        }
        if abandoned && stop_by.is_none() {
            ticket.stop();
            stop_by = Some(Instant::now() + STOP_LIMIT);
        }
    }
    Ending::Stopped
}
