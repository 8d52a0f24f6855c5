//! Carries many requests at once over an agent's one stream, and notices when it is lost.

use std::collections::HashMap;
use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use fabcheck_agent::wire::{self, Reply, Request};

use super::pipe::{Carrier, Pipe};

/// Longer than the agent gives a program to end before it kills it.
const CLOSE_LIMIT: Duration = Duration::from_secs(4);

/// The most of a program's stdin that goes in one frame.
const INPUT_BYTES: usize = 1 << 20;

pub enum Event {
    Reply(Reply, Vec<u8>),
    /// The connection is gone, for this reason. Nothing follows.
    Lost(String),
}

type Sink = Box<dyn Fn(Event) + Send>;

struct State {
    next_id: u64,
    sinks: HashMap<u64, Sink>,
    /// To the writer thread, so that no caller blocks on a dead network.
    outbox: Option<mpsc::Sender<Vec<u8>>>,
    last_heard: Instant,
    silence_limit: Duration,
    greeted: bool,
    lost: Option<String>,
}

struct Shared {
    state: Mutex<State>,
    on_lost: Condvar,
    stream: UnixStream,
}

pub struct Connection {
    shared: Arc<Shared>,
    _carrier: Option<Carrier>,
}

/// An open request. Dropping it releases what the request holds.
pub struct Ticket {
    id: u64,
    shared: Arc<Shared>,
    holds: bool,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lose(&self, cause: String) {
        let mut state = self.state();
        let cause = state.lost.get_or_insert(cause).clone();
        state.outbox = None;
        state.sinks.drain().for_each(|(_, sink)| sink(Event::Lost(cause.clone())));
        let _ = self.stream.shutdown(Shutdown::Both);
        self.on_lost.notify_all();
    }

    /// Delivers replies until the stream ends.
    fn read(&self) -> io::Error {
        let mut reader = BufReader::new(&self.stream);
        loop {
            let frame = match wire::read(&mut reader) {
                Ok(frame) => frame,
                Err(e) => return e,
            };
            let mut state = self.state();
            state.last_heard = Instant::now();
            if let Some(sink) = state.sinks.get(&frame.id) {
                sink(Event::Reply(frame.message, frame.payload));
            }
        }
    }

    /// Sends heartbeats, and gives the host up when it stays silent.
    fn beat(&self) {
        let mut state = self.state();
        while state.lost.is_none() {
            let limit = state.silence_limit;
            if state.last_heard.elapsed() > limit {
                let key = if state.greeted { "heartbeat" } else { "connect_timeout" };
                drop(state);
                return self.lose(format!("it was lost: nothing came from it for {limit:?} (`{key}`)"));
            }
            if state.greeted {
                state.send(0, &Request::Ping, &[]).ok();
            }
            state = self.on_lost.wait_timeout(state, limit / 8).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

impl State {
    fn send(&self, id: u64, request: &Request, payload: &[u8]) -> io::Result<()> {
        let mut frame = Vec::new();
        wire::write(&mut frame, id, request, payload)?;
        // If the writer is gone, the reader is about to say why.
        self.outbox.iter().for_each(|outbox| drop(outbox.send(std::mem::take(&mut frame))));
        Ok(())
    }
}

impl Connection {
    pub fn new(host: String, Pipe { stream, stderr, carrier, .. }: Pipe, greeting_limit: Duration) -> Self {
        let (outbox, frames) = mpsc::channel::<Vec<u8>>();
        let state = State {
            next_id: 0,
            sinks: HashMap::new(),
            outbox: Some(outbox),
            last_heard: Instant::now(),
            silence_limit: greeting_limit,
            greeted: false,
            lost: None,
        };
        let shared = Arc::new(Shared { state: Mutex::new(state), on_lost: Condvar::new(), stream });
        let (reader, writer, beater) = (shared.clone(), shared.clone(), shared.clone());
        thread::spawn(move || {
            let cause = match reader.read() {
                e if e.kind() == io::ErrorKind::InvalidData => format!("it was lost: its stream is garbled ({e})"),
                _ => "it was lost: the connection closed".to_owned(),
            };
            let cause = stderr.explain(&cause);
            tracing::debug!(host, cause, "the stream has ended");
            reader.lose(cause);
        });
        thread::spawn(move || {
            let _ = frames.iter().try_for_each(|frame| (&writer.stream).write_all(&frame));
            writer.stream.shutdown(Shutdown::Write)
        });
        thread::spawn(move || beater.beat());
        Self { shared, _carrier: carrier }
    }

    /// Starts the heartbeats, once the agent has answered its greeting.
    pub fn keep_alive(&self, limit: Duration) {
        let mut state = self.shared.state();
        (state.silence_limit, state.greeted) = (limit, true);
        self.shared.on_lost.notify_all();
    }

    pub fn lost(&self) -> Option<String> {
        self.shared.state().lost.clone()
    }

    /// `sink` is called on the connection's own thread, so it must be quick and not make requests.
    pub fn request(&self, request: &Request, payload: &[u8], sink: impl Fn(Event) + Send + 'static) -> Ticket {
        let mut state = self.shared.state();
        state.next_id += 1;
        let id = state.next_id;
        match (state.lost.clone(), state.send(id, request, payload)) {
            (Some(cause), _) => sink(Event::Lost(cause)),
            (None, Err(e)) => sink(Event::Reply(Reply::Failed(e.to_string()), Vec::new())),
            (None, Ok(())) => drop(state.sinks.insert(id, Box::new(sink))),
        }
        Ticket {
            id,
            shared: self.shared.clone(),
            holds: matches!(request, Request::Spawn(_) | Request::Lock { .. } | Request::Port | Request::Watch),
        }
    }
}

impl Drop for Connection {
    /// The stream ends only when the agent has ended all that it started, so this waits for that.
    fn drop(&mut self) {
        let mut state = self.shared.state();
        state.outbox = None;
        drop(self.shared.on_lost.wait_timeout_while(state, CLOSE_LIMIT, |state| state.lost.is_none()));
        self.shared.lose("it was closed".into());
    }
}

impl Ticket {
    /// Adds to the stdin of an `interactive` program. It never blocks.
    pub fn write(&self, bytes: &[u8]) {
        let state = self.shared.state();
        bytes.chunks(INPUT_BYTES).for_each(|part| drop(state.send(self.id, &Request::Input, part)));
    }

    /// Ends the program, but goes on delivering its last output and its exit.
    pub fn stop(&self) {
        self.shared.state().send(self.id, &Request::Release, &[]).ok();
    }

    /// Like `stop`, but has the program's stacks taken first.
    pub fn time_out(&self) {
        self.shared.state().send(self.id, &Request::TimeOut, &[]).ok();
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.holds {
            self.stop();
        }
        self.shared.state().sinks.remove(&self.id);
    }
}
