//! Runs a server and, once it is ready, its client.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use fabcheck_agent::wire::Reply;

use crate::base::cancel::{Cancel, Interrupted};
use crate::base::side::{Side, Sides};
use crate::hosts::{Ending, Event, Finished, Host, Sign, Spawn, Ticket};
use crate::judge::verdict::Ran;

/// After one side fails, the time that the other has to say why in its own words.
const LAST_WORDS: Duration = Duration::from_millis(500);
/// A program that outlasts SIGKILL by this much is stuck in the kernel, and is not waited for.
const STOP_LIMIT: Duration = Duration::from_secs(10);

pub struct Launch<'a> {
    pub host: &'a Host,
    /// The server's has `ready` set.
    pub spawn: Spawn,
}

struct Running {
    ticket: Ticket,
    began: Instant,
    /// What its ending is to be called, once fabcheck has stopped it.
    stopped_as: Option<Ending>,
}

/// Without a server the client runs alone. Both programs have ended when this returns.
pub fn run(
    server: Option<Launch<'_>>,
    client: Launch<'_>,
    timeout: Duration,
    cancel: &Cancel,
) -> Result<Ran, Interrupted> {
    let (sink, events) = mpsc::channel();
    let mut ran = Ran::default();
    let mut running: Sides<Option<Running>> = Sides::default();
    let start = |side: Side, Launch { host, spawn }: Launch<'_>, ran: &mut Ran| {
        let sink = sink.clone();
        ran.programs[side] = Some(Finished::default());
        Some(Running {
            ticket: host.spawn(spawn, &[], move |event| drop(sink.send((side, event)))),
            began: Instant::now(),
            stopped_as: None,
        })
    };
    // A server that promised a port and ended without opening it has failed, whatever its status.
    let needs_port = server.as_ref().is_some_and(|server| matches!(server.spawn.ready, Some(Sign::Port(_))));
    let mut client = Some(client);
    let mut ready = server.is_none();
    running.server = server.and_then(|server| start(Side::Server, server, &mut ran));
    let mut deadline = Instant::now() + timeout;
    loop {
        if let Some(client) = client.take_if(|_| ready && ran.first_to_fail.is_none()) {
            running.client = start(Side::Client, client, &mut ran);
        }
        if running.iter().all(|(_, program)| program.is_none()) {
            return Ok(ran);
        }
        let Some((side, event)) = cancel.recv(&events, Some(deadline))? else {
            stop(&mut running, &mut ran);
            deadline = Instant::now() + STOP_LIMIT;
            continue;
        };
        ready |= matches!(event, Event::Reply(Reply::Ready, _));
        let Some(finished) = ran.programs[side].as_mut().filter(|_| running[side].is_some()) else { continue };
        let Some(ending) = finished.absorb(event) else { continue };
        let Some(Running { began, stopped_as, .. }) = running[side].take() else { continue };
        finished.time = began.elapsed();
        finished.ending = stopped_as.filter(|_| !matches!(ending, Ending::Lost(_))).unwrap_or(ending);
        if finished.ending == Ending::Status(0) && (ready || !needs_port) {
            ready = true;
        } else if ran.first_to_fail.is_none() {
            let ran_at_all = matches!(finished.ending, Ending::Status(_) | Ending::Signal(_));
            ran.first_to_fail = Some(side);
            deadline = Instant::now() + if ran_at_all { LAST_WORDS } else { Duration::ZERO };
        }
    }
}

/// Stops what still runs, and gives up what was stopped before.
fn stop(running: &mut Sides<Option<Running>>, ran: &mut Ran) {
    let ending = if ran.first_to_fail.is_some() { Ending::Stopped } else { Ending::TimedOut };
    for side in Side::BOTH {
        running[side].take_if(|program| program.stopped_as.is_some());
        if let (Some(program), Some(finished)) = (&mut running[side], &mut ran.programs[side]) {
            program.ticket.stop();
            program.stopped_as = Some(ending.clone());
            finished.ending = ending.clone();
            ran.first_to_fail.get_or_insert(side);
        }
    }
}
