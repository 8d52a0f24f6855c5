//! `fabcheck counters`.

mod check;
pub(super) mod hosts;

use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use self::hosts::SourceArgs;
use super::cancel_on_signals;
use crate::base::error::{Error, Result, Status};
use crate::base::print::note;
use crate::base::quote::printable;
use crate::base::units::Time;
use crate::tools::checker::render::{Format, Measure, RenderOptions, render};
use crate::tools::checker::run::{self, Rates};
use crate::tools::checker::sample;
use crate::tools::checker::sheet::Sheet;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the counters' values
    Show(ShowArgs),
    /// Store the counters, for a later diff
    Snapshot(SnapshotArgs),
    /// Show what changed between two snapshots, or since one
    Diff(DiffArgs),
    /// Show rates, live
    Watch(WatchArgs),
    /// Run a command, and assert on how the counters changed over it
    Check(check::Args),
}

#[derive(clap::Args)]
struct FormatArgs {
    /// How to write the counters
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// A line for each device and port, in place of the sums
    #[arg(long)]
    per_device: bool,
    /// In a table of changes, also list the counters that did not move
    #[arg(long)]
    all: bool,
}

#[derive(clap::Args)]
struct ShowArgs {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    options: FormatArgs,
}

#[derive(clap::Args)]
struct SnapshotArgs {
    #[command(flatten)]
    source: SourceArgs,
    /// Write to this file in place of stdout
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// A snapshot is JSON with this or without
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct DiffArgs {
    /// A snapshot, or the output of `rdma statistic show`
    before: PathBuf,
    /// Another [default: the counters as they are now]
    after: Option<PathBuf>,
    #[command(flatten)]
    shown: ShowArgs,
}

#[derive(clap::Args)]
struct WatchArgs {
    /// The time between reads, such as 500ms
    #[arg(long, value_name = "TIME", default_value = "1s")]
    interval: Time,
    /// Stop after this many intervals
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    #[command(flatten)]
    shown: ShowArgs,
}

impl FormatArgs {
    fn options(&self) -> RenderOptions {
        RenderOptions {
            format: if self.json { Format::Json } else { self.format },
            per_device: self.per_device,
            all: self.all,
        }
    }
}

pub fn execute(args: Args) -> Result<Status> {
    match args.command {
        Command::Show(args) => show(&args),
        Command::Snapshot(args) => snapshot(&args),
        Command::Diff(args) => diff(&args),
        Command::Watch(args) => watch(&args),
        Command::Check(args) => check::execute(&args),
    }
}

/// False once the reader has gone, as `head` does. A full disk is an error.
pub(super) fn print(text: &str) -> Result<bool> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(e) if e.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).map_err(Error::writing("stdout".as_ref())),
    }
}

/// Also names on stderr each host that failed, unless a table has done so.
fn status(sheets: &[Sheet], format: Format) -> Status {
    for sheet in sheets.iter().filter(|_| format != Format::Table) {
        sheet.problem.iter().for_each(|problem| note(printable(&format!("{}: {problem}", sheet.origin.name))));
    }
    if sheets.iter().any(Sheet::is_broken) { Status::CouldNotTell } else { Status::Success }
}

fn show(args: &ShowArgs) -> Result<Status> {
    let (cancel, options) = (cancel_on_signals()?, args.options.options());
    let sheets: Vec<_> = args.source.open(&cancel)?.fresh(&cancel)?.iter().map(Sheet::values).collect();
    print(&render(&sheets, Measure::Value, options))?;
    Ok(status(&sheets, options.format))
}

fn snapshot(args: &SnapshotArgs) -> Result<Status> {
    let cancel = cancel_on_signals()?;
    let samples = args.source.open(&cancel)?.fresh(&cancel)?;
    for sample in samples.iter().filter(|sample| sample.problem.is_none() && sample.snapshot.devices.is_empty()) {
        note(printable(&format!("{}: No RDMA device", sample.origin.name)));
    }
    // With nothing to store, an earlier snapshot is worth more than this one.
    if samples.iter().any(|sample| sample.problem.is_none()) {
        match &args.out {
            Some(file) => std::fs::write(file, sample::store(&samples)).map_err(Error::writing(file))?,
            None => drop(print(&sample::store(&samples))?),
        }
    }
    Ok(status(&samples.iter().map(Sheet::values).collect::<Vec<_>>(), Format::Json))
}

fn diff(DiffArgs { before, after, shown: ShowArgs { source, options } }: &DiffArgs) -> Result<Status> {
    let before = sample::load(before)?;
    let after = match after {
        Some(_) if source.names_a_place() => {
            return Err(Error::usage(
                "--host, --hosts and --sysfs stand for the second file, so give one or the other",
            ));
        }
        Some(file) => sample::load(file)?,
        None => {
            let cancel = cancel_on_signals()?;
            source.open(&cancel)?.fresh(&cancel)?
        }
    };
    let sheets = run::diff(before, after, &source.devices)?;
    print(&render(&sheets, Measure::Change, options.options()))?;
    Ok(status(&sheets, options.options().format))
}

fn watch(args: &WatchArgs) -> Result<Status> {
    let (cancel, options) = (cancel_on_signals()?, args.shown.options.options());
    let readers = args.shown.source.open(&cancel)?;
    let mut rates = Rates::start(&readers, args.interval.0, &cancel)?;
    if args.interval.0 < rates.cache_time {
        note(format_args!("The kernel caches these counters, so they are read every {:?}.", rates.cache_time));
    }
    let (screen, mut worst) = (console::Term::stdout(), Status::Success);
    for round in 0..args.count.unwrap_or(u64::MAX) {
        let sheets = rates.read(&cancel)?;
        let live = options.format == Format::Table && screen.is_term();
        if live {
            let _ = screen.clear_screen();
        }
        let gap =
            if round > 0 && !live && matches!(options.format, Format::Table | Format::Prometheus) { "\n" } else { "" };
        let has_reader = print(&format!("{gap}{}", render(&sheets, Measure::Rate { first: round == 0 }, options)))?;
        if sheets.iter().any(Sheet::is_broken) && worst == Status::Success {
            worst = status(&sheets, options.format);
        }
        if !has_reader || rates.has_lost_all_hosts() {
            break;
        }
    }
    Ok(worst)
}
