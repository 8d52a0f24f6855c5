//! `fabcheck-workload`: the traffic that fabcheck's checks judge, on the host's own libfabric.
//!
//! Start at `bandwidth`. A workload opens an `oob` (out-of-band TCP) socket, makes a `connection` (an endpoint and its
//! peer) over it, moves the `pattern`, and prints a `report`. `rank` is the interpreter of scenarios.

#![deny(unsafe_code)]

mod bandwidth;
mod choice;
mod cli;
mod completion;
mod connection;
mod coordinator;
mod copy;
mod endpoint;
mod failure;
mod latency;
mod multi_lat;
mod nearest;
mod oob;
mod options;
#[allow(unsafe_code)]
mod os;
mod pattern;
mod pingpong;
mod probe;
mod query;
mod rank;
mod remote_data;
mod report;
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
        Command::Link(options) => bandwidth::link::run(&options),
        Command::Latency(options) => latency::run(&options),
        Command::MultiLat(options) => multi_lat::run(&options),
        Command::Pingpong(options) => pingpong::run(&options),
        Command::Copy(options) => copy::run(&options),
        Command::Scenario => rank::run(),
        Command::Probe { provider } => probe::run(provider.as_deref()),
    }
}
