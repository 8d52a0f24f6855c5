//! `fabcheck bench`.

mod gate;
mod measure;
mod model;
mod run_args;
mod show;

use crate::base::error::{Result, Status};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Box<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Time requests and responses, on a provider or on plain TCP
    Pingpong(measure::Pingpong),
    /// Measure the latency of many pairs at once, as osu_multi_lat does
    MultiLat(measure::MultiLat),
    /// Measure bandwidth over a sweep of sizes
    Bandwidth(measure::Bandwidth),
    /// Time copies to, from or between GPUs, on this machine unless hosts are given
    Copy(measure::Copy),
    /// Show what RDMA and TCP should cost, or fit a cost to a measured sweep
    Model(model::Args),
    /// Tell whether a build is slower than another, or than a stored baseline
    Gate(gate::Args),
}

pub fn execute(args: Args) -> Result<Status> {
    match *args.command {
        Command::Pingpong(args) => args.execute(),
        Command::MultiLat(args) => args.execute(),
        Command::Bandwidth(args) => args.execute(),
        Command::Copy(args) => args.execute(),
        Command::Model(args) => model::execute(args),
        Command::Gate(args) => gate::execute(args),
    }
}
