//! Making the calls, timing them and checking their responses, on either backend.

use super::calls::{Backend, Calls, Corruption, Transport, shared_options};
use super::{rdma, tcp};
use crate::failure::Result;
use crate::oob::OobSocket;
use crate::options::FabricOptions;
use crate::pattern;
use crate::report::{Row, Spread};
use crate::slowdown::Slowdown;
use std::time::{Duration, Instant};

pub(super) struct Outcome {
    pub description: String,
    /// A transfer is one response.
    pub row: Row,
    pub latency: Spread,
    /// The mean for a call.
    pub server_time: Duration,
    pub corruption: Corruption,
}

pub(super) fn run(
    oob: &mut OobSocket,
    calls: &Calls,
    fabric: &FabricOptions,
    timeout: Option<Duration>,
) -> Result<Outcome> {
    oob.run(|oob| {
        oob.agree(&shared_options(fabric))?;
        calls.backend.require(fabric)?;
        oob.send("calls", calls)?;
        oob.receive::<()>("admitted")
    })?;
    match calls.backend {
        Backend::Tcp => measure(&mut tcp::Client::new(oob, calls), calls, timeout),
        Backend::Rdma => rdma::connect(oob, calls, fabric, |client| measure(client, calls, timeout)),
    }
}

fn measure(transport: &mut dyn Transport, calls: &Calls, timeout: Option<Duration>) -> Result<Outcome> {
    eprintln!("connected: {}", transport.describe());
    let mut times = Vec::with_capacity(calls.iterations as usize);
    let mut corruption = Corruption::default();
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
        Slowdown::since(sent).hold();
        if call >= calls.warmup {
            times.push(sent.elapsed());
            server_time += served;
        }
        if calls.verify {
            corruption.note(pattern::check(transport.response()?, calls.response_message(call)));
        }
    }
    let elapsed = start.elapsed();
    corruption.add(transport.finish(&corruption)?);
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
        corruption,
    })
}
