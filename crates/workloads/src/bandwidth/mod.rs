//! The bandwidth workloads: each client moves messages to or from the server, by send, write or read.
//!
//! `run` connects the sides, and a `Stream` moves the messages of one size.

pub mod link;
mod stream;

pub use stream::Kind;

use crate::connection::{Connection, Needs};
use crate::failure::{Failure, Result, Status};
use crate::oob::{Listener, OobSocket};
use crate::options::BandwidthOptions;
use crate::query::Operations;
use serde_json::json;
use std::sync::mpsc;
use std::thread;
use stream::Stream;

pub fn run(kind: Kind, options: &BandwidthOptions) -> Result<()> {
    if options.unexpected && !kind.sends() {
        let name = kind.name();
        return Err(Failure::setup(format!("--unexpected is for tagged-bw and msg-bw: {name} posts no receives")));
    }
    let mut sockets = connect(kind, options)?;
    if let [only] = sockets.as_mut_slice() {
        return measure(kind, options, only, None);
    }
    let (failed, failures) = mpsc::channel();
    thread::scope(|scope| {
        for (client, mut oob) in sockets.into_iter().enumerate() {
            let failed = failed.clone();
            scope.spawn(move || {
                let outcome = measure(kind, options, &mut oob, Some(client));
                outcome.map_err(|failure| failed.send(failure.at(format_args!("with client {client}"))))
            });
        }
    });
    // The first failure is the cause, but one client that cannot run must not hide another's failure.
    failures.try_iter().min_by_key(|failure| failure.status == Status::Unsupported).map_or(Ok(()), Err)
}

/// One socket for each peer. A server waits for all of its clients, so that their transfers overlap.
fn connect(kind: Kind, options: &BandwidthOptions) -> Result<Vec<OobSocket>> {
    let mut shared = options.sweep.shared_options(kind.name(), &options.peer.fabric);
    shared.push(("--window", options.window.to_string()));
    shared.push(("--unexpected", options.unexpected.to_string()));
    let listener = options.peer.listen.map(Listener::open).transpose()?;
    let mut sockets = Vec::new();
    for _ in 0..options.clients {
        let next = match &listener {
            Some(listener) => listener.accept_beside("client", &mut sockets),
            None => options.peer.dial(),
        };
        let next = next.and_then(|mut oob| oob.run(|oob| oob.agree(&shared)).map(|()| oob));
        let next = next.inspect_err(|failure| sockets.iter_mut().for_each(|oob| oob.tell(failure)))?;
        sockets.push(next);
    }
    Ok(sockets)
}

/// `client` is the peer's number, on a server that has several.
fn measure(kind: Kind, options: &BandwidthOptions, oob: &mut OobSocket, client: Option<usize>) -> Result<()> {
    let (sweep, sizes) = (&options.sweep, options.sweep.sizes());
    let streams = |window| sizes.iter().map(move |&size| Stream::new(kind, size, window, options));
    let needs = Needs {
        operations: match kind {
            Kind::Tagged => Operations::Tagged,
            Kind::Message => Operations::OrderedMessages,
            Kind::Write | Kind::Read => Operations::Rma,
            Kind::WriteData => Operations::RmaWithData,
        },
        data_bytes: streams(options.window).map(|stream| stream.buffer_bytes()).max().unwrap_or(0),
        largest_message_bytes: sizes.iter().copied().max().unwrap_or(0),
        depth: 2 * options.window as usize,
    };
    Connection::run(oob, options.peer.is_server(), &options.peer.fabric, needs, |connection| {
        eprintln!("{}", connection.description);
        let attributes = &connection.endpoint.attributes;
        let room = attributes.transmit_depth.min(attributes.receive_depth / 2).max(1) as u64;
        let window = options.window.min(room).min(connection.exchange("room", &room)?).max(1);
        let (warmup, iterations) = (sweep.warmup(), sweep.iterations());
        for (index, stream) in (0..).zip(streams(window)) {
            let first = index * (warmup + iterations);
            if warmup > 0 {
                stream.transfer(connection, first..first + warmup)?;
            }
            let row = stream.transfer(connection, first + warmup..first + warmup + iterations)?;
            let mut more = json!({"window": stream.window});
            client.into_iter().for_each(|client| more["client"] = client.into());
            row.print(more)?;
        }
        Ok(())
    })
}
