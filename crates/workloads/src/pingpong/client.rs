//! Making the calls, timing them and checking their responses, on either backend.

use super::{Backend, Calls, Damage, rdma, tcp, terms};
use crate::cli::FabricOptions;
use crate::failure::Result;
use crate::link::Link;
use crate::pattern;
use crate::report::{Row, Spread};
use crate::slowdown::Brake;
use std::time::{Duration, Instant};

pub(super) trait Transport {
    fn describe(&self) -> String;
    fn fill_request(&mut self, message: u64) -> Result<()>;
    /// Sends the request and waits for all of the response. Returns the server's time.
    fn call(&mut self, call: u64, deadline: Option<Instant>) -> Result<Duration>;
    fn response(&mut self) -> Result<&[u8]>;
    /// Ends the calls, and trades findings with the server.
    fn finish(&mut self, ours: &Damage) -> Result<Damage>;
}

pub(super) struct Outcome {
    pub description: String,
    /// A transfer is one response.
    pub row: Row,
    pub latency: Spread,
    /// The mean for a call.
    pub server_time: Duration,
    pub damage: Damage,
}

pub(super) fn run(
    link: &mut Link,
    calls: &Calls,
    fabric: &FabricOptions,
    timeout: Option<Duration>,
) -> Result<Outcome> {
    link.run(|link| {
        link.agree(&terms(fabric))?;
        calls.backend.require(fabric)?;
        link.send("calls", calls)?;
        link.receive::<()>("admitted")
    })?;
    match calls.backend {
        Backend::Tcp => measure(&mut tcp::Client::new(link, calls), calls, timeout),
        Backend::Rdma => rdma::connect(link, calls, fabric, |client| measure(client, calls, timeout)),
    }
}

fn measure(transport: &mut dyn Transport, calls: &Calls, timeout: Option<Duration>) -> Result<Outcome> {
    eprintln!("connected: {}", transport.describe());
    let mut times = Vec::with_capacity(calls.iterations as usize);
    let mut damage = Damage::default();
    let (mut start, mut server_time) = (Instant::now(), Duration::ZERO);
    for call in 0..calls.count() {
        if call == calls.warmup {
            start = Instant::now();
        }
        if calls.verify {
            transport.fill_request(Calls::request_message(call))?;
        }
        let sent = Instant::now();
        let served = transport
            .call(call, timeout.map(|timeout| sent + timeout))
            .map_err(|failure| failure.at(format_args!("call {call} failed")))?;
        Brake::since(sent).hold();
        if call >= calls.warmup {
            times.push(sent.elapsed());
            server_time += served;
        }
        if calls.verify {
            damage.note(pattern::check(transport.response()?, calls.response_message(call)));
        }
    }
    let elapsed = start.elapsed();
    damage.add(transport.finish(&damage)?);
    Ok(Outcome {
        description: transport.describe(),
        row: Row {
            bytes: calls.response_bytes,
            iterations: calls.iterations,
            transfers_per_iteration: 1,
            elapsed,
            verified_bytes: calls.verified_bytes_per_call() as u64 * calls.iterations,
        },
        latency: Spread::of(times),
        server_time: server_time / calls.iterations as u32,
        damage,
    })
}
