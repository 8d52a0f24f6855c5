//! A connected pair of endpoints, from the first control message to the last, and every wait in between.
//!
//! The fabric carries one 1-byte message each way before the workload and one 4-byte message each
//! way after it, as under fabtests, so that counter checks hold for both.

use crate::choice;
use crate::endpoint::Endpoint;
use crate::failure::{Failure, Result};
use crate::oob::{OobSocket, STALL_TIME, WaitClock};
use crate::options::FabricOptions;
use crate::query::{Attributes, Operations};
use crate::{pattern, remote_data};
use fabcheck_ofi::{Buffer, Form, Libfabric, Memory, Span};
use serde::{Serialize, de::DeserializeOwned};
use std::thread;
use std::time::{Duration, Instant};

/// Where a workload's part of the buffer begins; control messages lie before it.
pub const DATA_OFFSET: usize = 4096;
const CONTROL_OUT: usize = 0;
const CONTROL_IN: usize = 64;
/// Above every data tag, and within the tag bits of every provider.
const CONTROL_TAG: u64 = 1 << 24;

/// Some tens of microseconds of polling. Yielding this rarely does not affect latency, and lets two sides share a core.
const POLLS_PER_YIELD: u32 = 256;
const YIELDS_PER_PEER_CHECK: u32 = 4;
const FIRST_MESSAGE_TIMEOUT: Duration = Duration::from_secs(10);
/// EFA answers a peer's first packet with a handshake, whose arrival no call reports.
const HANDSHAKE_TIME: Duration = Duration::from_millis(20);

pub fn data_tag(message: u64) -> u64 {
    message % CONTROL_TAG
}

/// What a workload needs of its endpoint.
#[derive(Clone, Copy)]
pub struct Needs {
    pub operations: Operations,
    pub data_bytes: usize,
    pub largest_message_bytes: usize,
    /// The most operations in flight, control messages aside.
    pub depth: usize,
}

pub struct Connection<'a> {
    pub endpoint: Endpoint,
    pub oob: &'a mut OobSocket,
    pub is_server: bool,
    pub description: String,
    /// The time at which any wait fails, and the message of that failure.
    pub deadline: Option<(Instant, &'static str)>,
    /// How long a wait spins before it begins to sleep; for ever if `None`.
    pub spin: Option<Duration>,
}

/// How long one wait has seen nothing happen.
#[derive(Default)]
struct Idle {
    polls: u32,
    since: Option<Instant>,
    reported: bool,
}

impl<'a> Connection<'a> {
    /// Connects, runs `work`, and disconnects. The peer is told of a failure before the endpoint closes.
    pub fn run<T>(
        oob: &'a mut OobSocket,
        is_server: bool,
        options: &FabricOptions,
        needs: Needs,
        work: impl FnOnce(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        let (endpoint, description, hint) = oob.run(|oob| open(oob, is_server, options, needs))?;
        let mut connection = Connection { endpoint, oob, is_server, description, deadline: None, spin: None };
        let all = |connection: &mut Connection| {
            connection.first_exchange().map_err(|failure| match &hint {
                Some(hint) => Failure::new(failure.status, format!("{}; {hint}", failure.cause)),
                None => failure,
            })?;
            let outcome = work(connection)?;
            connection.last_exchange()?;
            Ok(outcome)
        };
        all(&mut connection).map_err(|failure| connection.oob.fail(failure))
    }

    fn first_exchange(&mut self) -> Result<()> {
        self.post_control_receive(1)?;
        // efa gives the device its receive buffers at the first poll. A greeting that came sooner would be sent again.
        self.progress_for(Duration::ZERO)?;
        self.barrier()?;
        self.deadline = Some((Instant::now() + FIRST_MESSAGE_TIMEOUT, "the first message did not cross the fabric"));
        if self.is_server {
            self.finish_receives()?;
        }
        self.send_control(1)?;
        self.finish_receives()?;
        self.finish_transmits()?;
        self.deadline = None;
        self.barrier()?;
        // Both handshakes have been posted by now. A message sent before they arrive would go by
        // another protocol.
        if self.endpoint.attributes.core_provider() == "efa" {
            self.progress_for(HANDSHAKE_TIME)?;
            self.barrier()?;
        }
        Ok(())
    }

    fn last_exchange(&mut self) -> Result<()> {
        self.post_control_receive(4)?;
        self.barrier()?;
        self.send_control(4)?;
        self.finish_receives()?;
        self.finish_transmits()?;
        remote_data::check_none_left(&self.endpoint.remote_data)?;
        self.barrier()
    }

    fn send_control(&mut self, len: usize) -> Result<()> {
        self.post(|endpoint| endpoint.send_as(Form::Plain, Span { offset: CONTROL_OUT, len }, CONTROL_TAG))
    }

    fn post_control_receive(&mut self, len: usize) -> Result<()> {
        self.post(|endpoint| endpoint.receive(Span { offset: CONTROL_IN, len }, CONTROL_TAG))
    }

    /// Sends 4 bytes on the fabric, for pacing where the out-of-band socket would be too slow.
    pub fn send_ack(&mut self) -> Result<()> {
        self.post(|endpoint| endpoint.send(Span { offset: CONTROL_OUT, len: 4 }, CONTROL_TAG))
    }

    pub fn post_ack_receive(&mut self) -> Result<()> {
        self.post_control_receive(4)
    }

    /// One step of a wait.
    #[inline]
    fn progress(&mut self, idle: &mut Idle) -> Result<()> {
        if self.endpoint.poll()? {
            *idle = Idle::default();
            return Ok(());
        }
        idle.polls = idle.polls.wrapping_add(1);
        if idle.polls.is_multiple_of(POLLS_PER_YIELD) { self.pause(idle) } else { Ok(()) }
    }

    #[cold]
    fn pause(&mut self, idle: &mut Idle) -> Result<()> {
        let waited = idle.since.get_or_insert_with(Instant::now).elapsed();
        match self.spin {
            Some(spin) if waited > spin => {
                thread::sleep(Duration::from_micros(200));
            }
            _ => thread::yield_now(),
        }
        if !idle.polls.is_multiple_of(POLLS_PER_YIELD * YIELDS_PER_PEER_CHECK) {
            return Ok(());
        }
        if waited > STALL_TIME && !std::mem::replace(&mut idle.reported, true) {
            let retrying = self.endpoint.retrying.map(|call| format!(", and {call} keeps returning FI_EAGAIN"));
            let retrying = retrying.unwrap_or_default();
            eprintln!(
                "nothing has completed for {STALL_TIME:?}; pending: {} transmits, {} receives{retrying} ({})",
                self.endpoint.transmits_pending, self.endpoint.receives_pending, self.description
            );
        }
        match self.deadline {
            Some((deadline, words)) if Instant::now() > deadline => {
                Err(Failure::transfer(format!("{words} in time ({})", self.description)))
            }
            _ => self.oob.check().and_then(|()| self.oob.check_timeout(waited)),
        }
    }

    /// Repeats `attempt` until the provider has room for it.
    #[inline]
    pub fn post(&mut self, mut attempt: impl FnMut(&mut Endpoint) -> Result<bool>) -> Result<()> {
        let mut idle = Idle::default();
        while !attempt(&mut self.endpoint)? {
            self.progress(&mut idle)?;
        }
        Ok(())
    }

    #[inline]
    pub fn wait(&mut self, done: impl Fn(&Endpoint) -> bool) -> Result<()> {
        self.post(|endpoint| Ok(done(endpoint)))
    }

    pub fn finish_transmits(&mut self) -> Result<()> {
        self.wait(|endpoint| endpoint.transmits_pending == 0)
    }

    pub fn finish_receives(&mut self) -> Result<()> {
        self.wait(|endpoint| endpoint.receives_pending == 0)
    }

    pub fn progress_for(&mut self, time: Duration) -> Result<()> {
        let (start, mut idle) = (Instant::now(), Idle::default());
        loop {
            // Polling last, since this thread may have spent all of `time` off its core.
            let over = start.elapsed() > time;
            for _ in 0..POLLS_PER_YIELD {
                self.progress(&mut idle)?;
            }
            if over {
                return Ok(());
            }
        }
    }

    /// Waits for an out-of-band message while driving the provider, which the peer may depend on.
    pub fn receive_oob<T: DeserializeOwned>(&mut self, topic: &str) -> Result<T> {
        let mut clock = WaitClock::default();
        loop {
            if let Some(body) = self.oob.try_receive(topic)? {
                return Ok(body);
            }
            for _ in 0..POLLS_PER_YIELD / 4 {
                if self.endpoint.poll()? {
                    clock = WaitClock::default();
                }
            }
            self.oob.check_wait(&mut clock, topic)?;
            thread::yield_now();
        }
    }

    pub fn exchange<T: Serialize + DeserializeOwned>(&mut self, topic: &str, ours: &T) -> Result<T> {
        self.oob.send(topic, ours)?;
        self.receive_oob(topic)
    }

    pub fn barrier(&mut self) -> Result<()> {
        self.exchange("barrier", &())
    }

    pub fn fill(&mut self, span: Span, message: u64) -> Result<()> {
        Ok(self.endpoint.buffer().write(span, |bytes| pattern::fill(bytes, message, 0))?)
    }

    pub fn check(&mut self, span: Span, message: u64) -> Result<()> {
        Ok(pattern::check(self.endpoint.buffer().read(span)?, message)?)
    }
}

/// Returns the endpoint, its description, and the likely cause should the first message not arrive.
fn open(
    oob: &mut OobSocket,
    is_server: bool,
    options: &FabricOptions,
    needs: Needs,
) -> Result<(Endpoint, String, Option<String>)> {
    options.memory.require()?;
    if options.dmabuf && Libfabric::get()?.release() < (1, 20) {
        return Err(Failure::unsupported("libfabric registers a dma-buf only from 1.20 on"));
    }
    // A device's runtime must be up before libfabric starts and looks for it.
    let buffer = match (options.huge_pages, options.memory) {
        (false, memory) => Buffer::new(memory, DATA_OFFSET + needs.data_bytes)?,
        (true, Memory::Host) => Buffer::in_huge_pages(DATA_OFFSET + needs.data_bytes)?,
        (true, memory) => return Err(Failure::setup(format!("--huge-pages is for host memory, not {memory}"))),
    };
    let choice = choice::choose(oob, is_server, options, needs.operations)?;
    let attributes = Attributes::of(&choice.info)?;
    if needs.largest_message_bytes > attributes.max_message_bytes {
        return Err(Failure::unsupported(format!(
            "provider {} (fabric {}) carries messages of at most {} bytes, not {}",
            attributes.provider, attributes.fabric, attributes.max_message_bytes, needs.largest_message_bytes
        )));
    }
    let description = format!(
        "provider {}, fabric {}, domain {}, libfabric {}, {}'s libfabric {}",
        attributes.provider, attributes.fabric, attributes.domain, choice.libfabric, oob.peer, choice.peer_libfabric
    );
    let mut endpoint = Endpoint::open(&choice.info, needs.operations, options, buffer, needs.depth + 8)
        .map_err(|failure| failure.at(format_args!("provider {}", attributes.provider)))?;
    let peer = oob.exchange("address", &endpoint.address()?)?;
    endpoint.set_peer(peer)?;
    Ok((endpoint, description, choice.hint))
}
