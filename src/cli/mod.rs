//! The command line. Each subcommand has a file with its flags and its `execute`.

mod again;
mod bench;
mod cluster;
mod compare;
mod counters;
mod doctor;
mod explore;
mod fabtests;
mod lab;
mod list;
mod map;
mod matrix;
mod merge;
mod mutate;
mod report;
mod run;
mod schema;
mod session;
mod site;
mod trace;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};
use console::style;

use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result, Status};
use crate::base::log;
use crate::base::print::{note, say};
use crate::base::quote::printable;

const EXIT_STATUSES: &str = "Exit status: 0 all held; 1 a check failed; 2 bad usage or input; \
3 the harness could not tell; 4 nothing ran (an empty shard gives 0); 130 interrupted.";

/// Runs libfabric tests on pairs of hosts, and proves from the hardware counters which protocol
/// moved the bytes.
#[derive(Parser)]
#[command(name = "fabcheck", bin_name = "fabcheck", version, after_help = EXIT_STATUSES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log connections, locks and counter reads on stderr. FABCHECK_LOG=debug does the same
    #[arg(long, short = 'v', global = true, display_order = 1000)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run suites on pairs of hosts
    Run(run::Args),
    /// Search libfabric for faults with generated scenarios
    Explore(explore::Args),
    /// Test every EFA device of every host, and name the bad one
    Cluster(cluster::Args),
    /// List the cases of suites
    List(list::Args),
    /// Run suites over instance types, providers and libfabric builds
    Matrix(matrix::Args),
    /// Join the run folders of shards into one
    Merge(merge::Args),
    /// Turn a run into an HTML page, a Markdown summary or JUnit XML
    Report(report::Args),
    /// Show what changed between two runs
    Compare(compare::Args),
    /// Show the packets of a case that ran on the software device
    Trace(trace::Args),
    /// Read, compare, watch and check RDMA counters
    Counters(counters::Args),
    /// Find the message sizes at which the protocol switches
    Map(map::Args),
    /// Check that hosts are fit to run, and name the cure for each fault
    Doctor(doctor::Args),
    /// Measure latency, bandwidth and copies, and hold them against a model or another build
    Bench(bench::Args),
    /// Run libfabric's pytest suites, in place of runfabtests.py
    Fabtests(fabtests::Args),
    /// Run a command with an emulated EFA device, or keep a lab of emulated hosts up between commands
    Lab(lab::Args),
    /// Run suites under broken conditions, and list the checks that still pass
    Mutate(mutate::Args),
    /// Print the JSON Schema of a kind of file, for an editor
    Schema(schema::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// Runs a command line, whose first word is the program's name, and returns its exit status.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(e) => {
            let _ = e.print();
            return if e.use_stderr() { Status::BadInput } else { Status::Success } as u8;
        }
    };
    let bisects = match &cli.command {
        Command::Run(args) => args.session.bisect,
        Command::Matrix(args) => args.session.bisect,
        _ => false,
    };
    let mut own_status = None;
    let result = log::start(cli.verbose).map_err(Error::from).and_then(|()| match cli.command {
        Command::Run(args) => run::execute(args),
        Command::Explore(args) => explore::execute(args),
        Command::Cluster(args) => cluster::execute(args),
        Command::List(args) => list::execute(args),
        Command::Matrix(args) => matrix::execute(args),
        Command::Merge(args) => merge::execute(args),
        Command::Report(args) => report::execute(args),
        Command::Compare(args) => compare::execute(args),
        Command::Trace(args) => trace::execute(args),
        Command::Counters(args) => counters::execute(args),
        Command::Map(args) => map::execute(args),
        Command::Doctor(args) => doctor::execute(args),
        Command::Bench(args) => bench::execute(args),
        Command::Fabtests(args) => fabtests::execute(args),
        Command::Lab(args) => lab::execute(args).map(|status| {
            own_status = Some(status);
            Status::Success
        }),
        Command::Mutate(args) => mutate::execute(args),
        Command::Schema(args) => schema::execute(args),
        Command::Completions { shell } => Ok(completions(shell)),
    });
    let status = result.unwrap_or_else(|e| {
        note(format_args!("{} {}", style("error:").for_stderr().red().bold(), printable(&e.to_string())));
        e.status()
    });
    let untestable = bisects && !matches!(status, Status::Success | Status::Failed | Status::Interrupted);
    own_status.unwrap_or(if untestable { Status::Untestable } else { status } as u8)
}

fn completions(shell: clap_complete::Shell) -> Status {
    // The generator panics if its writer fails, as a closed pipe would.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "fabcheck", &mut script);
    say(String::from_utf8_lossy(&script));
    Status::Success
}

/// For a command that has something to clean up or store when it is interrupted.
fn cancel_on_signals() -> Result<Cancel> {
    Cancel::on_signals().map_err(|e| Error::Harness(format!("cannot handle signals: {e}")))
}
