//! The pingpong workload: one request at a time, answered by an echo or by a pattern of any size.
//!
//! The client states the `Calls`, so a server needs no options of its own. `rdma` and `tcp` carry
//! them, `client` times and checks them, and `standalone` is the form that runs without the engine.

mod calls;
mod client;
mod rdma;
mod server;
mod standalone;
mod tcp;

use crate::failure::Result;
use crate::options::{MAX_MESSAGE_BYTES, PeerOptions};
use crate::report::microseconds;
use calls::{Backend, CallOptions, DEFAULT_SPIN};
use server::Service;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Options {
    #[command(subcommand)]
    standalone: Option<standalone::Command>,
    #[command(flatten)]
    peer: PeerOptions,
    #[command(flatten)]
    calls: CallOptions,
    /// Do not check the bytes
    #[arg(long)]
    no_verify: bool,
}

pub fn run(options: &Options) -> Result<()> {
    if let Some(command) = &options.standalone {
        return standalone::run(command);
    }
    let mut oob = options.peer.open_oob()?;
    if options.peer.is_server() {
        let service = Service {
            backends: vec![Backend::Tcp, Backend::Rdma],
            max_request_bytes: MAX_MESSAGE_BYTES,
            max_response_bytes: MAX_MESSAGE_BYTES,
            spin: DEFAULT_SPIN,
            fabric: options.peer.fabric.clone(),
        };
        return service.serve(&mut oob)?.1.verdict();
    }
    let calls = options.calls.calls(!options.no_verify);
    let outcome = client::run(&mut oob, &calls, &options.peer.fabric, None)?;
    outcome.corruption.verdict()?;
    let mut more = outcome.latency.flat();
    more["req"] = calls.request_bytes.into();
    more["resp"] = calls.response_bytes.into();
    more["segs"] = calls.segments.into();
    more["server_us_mean"] = microseconds(outcome.server_time).into();
    outcome.row.print(more)
}
