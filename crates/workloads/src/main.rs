//! `fabcheck-workload`: the traffic that fabcheck's checks judge, on the host's own libfabric.
//!
//! A workload takes a `link` (out-of-band TCP), builds a `session` (an endpoint and its peer) on it,
//! moves the `pattern`, and prints a `report`. Everything foreign is behind `ffi`.

#![deny(unsafe_code)]

mod bandwidth;
mod choice;
mod cli;
mod coordinator;
mod copy;
mod failure;
#[allow(unsafe_code)]
mod ffi;
mod latency;
mod link;
mod multi_lat;
mod pattern;
mod pingpong;
mod probe;
mod remote_data;
mod report;
mod session;
mod slowdown;

use bandwidth::Kind;
use cli::Command;

fn main() {
    if let Err(failure) = run() {
        failure.exit();
    }
}

fn run() -> failure::Result<()> {
    let command = Command::from_arguments()?;
    pattern::read_fault_variable()?;
    slowdown::read_fault_variable()?;
    match command {
        Command::TaggedBw(options) => bandwidth::run(Kind::Tagged, &options),
        Command::MsgBw(options) => bandwidth::run(Kind::Message, &options),
        Command::WriteBw(options) => bandwidth::run(Kind::Write, &options),
        Command::WritedataBw(options) => bandwidth::run(Kind::WriteData, &options),
        Command::ReadBw(options) => bandwidth::run(Kind::Read, &options),
        Command::Latency(options) => latency::run(&options),
        Command::MultiLat(options) => multi_lat::run(&options),
        Command::Pingpong(options) => pingpong::run(&options),
        Command::Copy(options) => copy::run(&options),
        Command::Probe { provider } => probe::run(provider.as_deref()),
    }
}
