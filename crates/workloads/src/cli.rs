//! The command line.

use crate::failure::{Failure, Result};
use crate::options::{BandwidthOptions, LatencyOptions};
use crate::{copy, multi_lat, pingpong};
use clap::Parser;

/// The built-in workloads of fabcheck.
///
/// Exit status: 0 done; 1 bad usage or set-up; 2 a transfer failed; 3 data corrupted;
/// 61 unsupported here or on the peer. The last line of stderr names the cause.
#[derive(Parser)]
#[command(name = "fabcheck-workload", version, arg_required_else_help = false)]
pub enum Command {
    /// Bandwidth of tagged messages from client to server
    TaggedBw(BandwidthOptions),
    /// Bandwidth of untagged messages from client to server
    MsgBw(BandwidthOptions),
    /// Bandwidth of the client's RMA writes
    WriteBw(BandwidthOptions),
    /// Bandwidth of the client's RMA writes with remote completion data
    WritedataBw(BandwidthOptions),
    /// Bandwidth of the client's RMA reads
    ReadBw(BandwidthOptions),
    /// Sends, writes and reads both ways with every byte verified, and then the speed each way
    Link(LatencyOptions),
    /// Latency of tagged messages, as half a round trip
    Latency(LatencyOptions),
    /// Latency of many pairs of endpoints at once
    MultiLat(multi_lat::Options),
    /// Requests and responses, on a provider or on plain TCP
    Pingpong(pingpong::Options),
    /// Copies to, from or between GPUs
    Copy(copy::Options),
    /// Be one rank of a scenario: make the calls that come on stdin
    Scenario,
    /// Print what this host can do, as JSON
    Probe {
        /// Try only this provider
        #[arg(long)]
        provider: Option<String>,
    },
}

impl Command {
    pub fn from_arguments() -> Result<Self> {
        Self::try_parse().map_err(|error| {
            if !error.use_stderr() {
                error.exit();
            }
            // The cause must be the last line, and clap's status 2 means a failed transfer here.
            let text = error.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            let cause: Vec<_> = cause.split_whitespace().collect();
            Failure::setup(format!("{} (see --help)", cause.join(" ")))
        })
    }
}
