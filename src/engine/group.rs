//! Supervises programs that work together: it knows when servers are ready, and ends the rest when one fails.
//!
//! Start at [`Group`]: `join` the servers, `wait_ready`, `join` the clients, `finish`.
//! Members may join and be waited for from several threads. Whoever waits also keeps the deadlines.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use fabcheck_agent::wire::Reply;

use crate::base::cancel::{Cancel, Interrupted, LATENCY};
use crate::base::process::{Ending, Finished, STOP_LIMIT};
use crate::base::role::Role;
use crate::hosts::{Event, Host, Readiness, Spawn, Stream, Ticket};
use crate::judge::verdict::{Cause, GroupResult, Process};

/// After one member fails, the time that the others have to say why in their own words.
const AFTER_FAILURE: Duration = Duration::from_millis(500);
/// "Not supported" is a skip only if no other member fails, so they get longer.
const AFTER_UNSUPPORTED: Duration = Duration::from_secs(2);

/// Dropping it ends what still runs.
pub struct Group {
    state: Mutex<State>,
    inbox: Arc<Inbox>,
}

/// What the failure of one member does to the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnFailure {
    StopOthers,
    Continue,
}

/// A program that has joined a group.
#[derive(Debug, Clone, Copy)]
pub struct Member(usize);

struct State {
    ran: GroupResult,
    /// One for each of `ran.programs`.
    running: Vec<Option<Running>>,
    on_failure: OnFailure,
    deadline: Option<Instant>,
}

struct Running {
    ticket: Ticket,
    began: Instant,
    /// A server that promised a port and ends without opening it has failed, whatever its status.
    promised_port: bool,
    /// Once it has been told to stop: what its ending is to be called, and when to give it up.
    stopping: Option<(Ending, Instant)>,
}

/// Events arrive on the connections' threads, which must never wait for `State`.
#[derive(Default)]
struct Inbox {
    /// Those not yet taken, and how many have come in all.
    events: Mutex<(VecDeque<(usize, Event)>, u64)>,
    arrived: Condvar,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Group {
    /// `timeout` is for all members together.
    pub fn new(timeout: Option<Duration>, on_failure: OnFailure) -> Self {
        let ran = GroupResult { timeout: timeout.unwrap_or_default(), ..GroupResult::default() };
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Self { state: Mutex::new(State { ran, running: Vec::new(), on_failure, deadline }), inbox: Arc::default() }
    }

    /// Starts a program, which is a server if `spawn.ready` is set. `on_output` must not block.
    pub fn join(
        &self,
        role: Role,
        host: &Host,
        spawn: Spawn,
        stdin: &[u8],
        on_output: impl Fn(Stream, &[u8]) + Send + 'static,
    ) -> Member {
        let mut state = locked(&self.state);
        let (at, inbox, readiness) = (state.running.len(), self.inbox.clone(), spawn.ready);
        let (argv, finished) = (spawn.argv.clone(), Finished::default());
        state.ran.programs.push(Process {
            role,
            host: host.name().to_owned(),
            argv,
            finished,
            unready: readiness.is_some(),
        });
        let ticket = host.spawn(spawn, stdin, move |event| {
            if let Event::Reply(Reply::Output(stream), bytes) = &event {
                on_output(*stream, bytes);
            }
            let mut events = locked(&inbox.events);
            events.0.push_back((at, event));
            events.1 += 1;
            inbox.arrived.notify_all();
        });
        let promised_port = matches!(readiness, Some(Readiness::Port(_)));
        state.running.push(Some(Running { ticket, began: Instant::now(), promised_port, stopping: None }));
        Member(at)
    }

    /// Waits until every server so far can take its clients. False if a member has failed instead.
    pub fn wait_ready(&self, cancel: &Cancel) -> Result<bool, Interrupted> {
        self.wait_for(cancel, |state| match state.ran.first_to_fail {
            Some(_) => Some(false),
            None => state.ran.programs.iter().all(|process| !process.unready).then_some(true),
        })
    }

    /// Waits until this member has ended.
    pub fn wait(&self, Member(at): Member, cancel: &Cancel) -> Result<Process, Interrupted> {
        self.wait_for(cancel, |state| state.running[at].is_none().then(|| state.ran.programs[at].clone()))
    }

    pub fn stop(&self, Member(at): Member) {
        locked(&self.state).stop(at, &Ending::Stopped);
    }

    /// Waits until every member has ended.
    pub fn finish(&self, cancel: &Cancel) -> Result<GroupResult, Interrupted> {
        self.wait_for(cancel, |state| state.running.iter().all(Option::is_none).then(|| state.ran.clone()))
    }

    fn wait_for<T>(&self, cancel: &Cancel, done: impl Fn(&State) -> Option<T>) -> Result<T, Interrupted> {
        loop {
            cancel.check()?;
            let mut state = locked(&self.state);
            let mut inbox = locked(&self.inbox.events);
            let (events, seen) = (std::mem::take(&mut inbox.0), inbox.1);
            drop(inbox);
            events.into_iter().for_each(|(at, event)| state.absorb(at, event));
            state.keep_deadlines();
            if let Some(result) = done(&state) {
                return Ok(result);
            }
            let left = state.deadline.map_or(LATENCY, |at| at.saturating_duration_since(Instant::now()).min(LATENCY));
            drop(state);
            drop(self.inbox.arrived.wait_timeout_while(locked(&self.inbox.events), left, |inbox| inbox.1 == seen));
        }
    }
}

impl State {
    fn absorb(&mut self, at: usize, event: Event) {
        let process = &mut self.ran.programs[at];
        if self.running[at].is_none() {
            return;
        }
        process.unready &= !matches!(event, Event::Reply(Reply::Ready, _));
        let Some(ending) = process.finished.absorb(event) else { return };
        let Some(Running { began, promised_port, stopping, .. }) = self.running[at].take() else { return };
        process.finished.time = began.elapsed();
        process.finished.ending = match (ending, stopping) {
            (lost @ Ending::Lost(_), _) => lost,
            (_, Some((stopped, _))) => stopped,
            (ending, None) => ending,
        };
        process.unready &= promised_port || process.finished.ending != Ending::Status(0);
        let Some(cause) = process.cause().filter(|_| self.ran.first_to_fail.is_none()) else { return };
        self.ran.first_to_fail = Some(at);
        if self.on_failure == OnFailure::StopOthers {
            let grace = match cause {
                Cause::Harness => Duration::ZERO,
                Cause::Unsupported => AFTER_UNSUPPORTED,
                _ => AFTER_FAILURE,
            };
            self.deadline = Some(Instant::now() + grace);
        }
    }

    fn keep_deadlines(&mut self) {
        let now = Instant::now();
        if self.deadline.take_if(|deadline| *deadline <= now).is_some() {
            let has_failed = self.on_failure == OnFailure::StopOthers && self.ran.first_to_fail.is_some();
            let ending = if has_failed { Ending::Stopped } else { Ending::TimedOut };
            self.ran.first_to_fail = self.ran.first_to_fail.or(self.running.iter().position(Option::is_some));
            (0..self.running.len()).for_each(|at| self.stop(at, &ending));
        }
        for running in &mut self.running {
            running.take_if(|running| running.stopping.as_ref().is_some_and(|(_, limit)| *limit <= now));
        }
    }

    fn stop(&mut self, at: usize, ending: &Ending) {
        if let Some(running) = self.running[at].as_mut().filter(|running| running.stopping.is_none()) {
            if *ending == Ending::TimedOut {
                running.ticket.time_out()
            } else {
                running.ticket.stop()
            }
            running.stopping = Some((ending.clone(), Instant::now() + STOP_LIMIT));
            self.ran.programs[at].finished.ending = ending.clone();
        }
    }
}
