//! `fabcheck counters check`. Stdout belongs to the command, so nothing here writes to it.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use super::ShowArgs;
use crate::base::error::{Error, Result, Status};
use crate::base::print::note;
use crate::base::quote::printable;
use crate::tools::checker::check::Assertions;
use crate::tools::checker::render::{Format, Measure, RenderOptions, render};
use crate::tools::checker::run;
use crate::tools::relay::Relay;

#[derive(clap::Args)]
pub struct Args {
    /// What must hold of the counters' changes, such as 'rdma_read_wrs == 1'. Repeatable
    #[arg(long = "assert", value_name = "EXPR", required = true, allow_hyphen_values = true)]
    assertions: Vec<String>,
    /// Write the report, in the chosen format, to this file
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Keep fabcheck's cases off the hosts meanwhile. COMMAND must not itself run cases there
    #[arg(long)]
    exclusive: bool,
    #[command(flatten)]
    shown: ShowArgs,
    /// The command, which runs on this machine
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub fn execute(args: &Args) -> Result<Status> {
    // A green report from an earlier check must not stand for one that never got as far as writing it.
    let out = args
        .out
        .as_deref()
        .map(|path| Ok::<_, Error>((File::create(path).map_err(Error::writing(path))?, path)))
        .transpose()?;
    let assertions = Assertions::parse(&args.assertions)?;
    let relay = Relay::start()?;
    let readers = args.shown.source.open(&relay.cancel)?;
    let waiting = |host: &str| note(printable(&format!("Waiting for {host}, which a case or another check holds.")));
    let (sheets, outcome) = run::check(&readers, assertions, &args.command, args.exclusive, &relay, &waiting)?;
    let options = args.shown.options.options();
    let report = |format| {
        let counters = || render(&sheets, Measure::Change, RenderOptions { format, ..options });
        match format {
            Format::Table => counters() + &printable(&outcome.text(&sheets)),
            Format::Json => outcome.json(&sheets),
            Format::Csv | Format::Prometheus => counters(),
        }
    };
    match out {
        Some((mut file, path)) => {
            note(report(Format::Table).trim_end());
            file.write_all(report(options.format).as_bytes()).map_err(Error::writing(path))?;
        }
        None => {
            note(report(options.format).trim_end());
            if matches!(options.format, Format::Csv | Format::Prometheus) {
                note(printable(outcome.text(&sheets).trim_end()));
            }
        }
    }
    Ok(outcome.status())
}
