//! `fabcheck trace`.

use std::path::PathBuf;

use crate::base::error::{InputError, Result, Status};
use crate::base::print::{note, say};
use crate::base::quote::printable;
use crate::judge::trace::{Trace, Usage};
use crate::store::folder;
use crate::store::record::CaseRecord;

#[derive(clap::Args)]
pub struct Args {
    /// The run folder
    #[arg(value_name = "RUN_DIR")]
    run: PathBuf,
    /// Only the case of this name, or those whose names hold it
    #[arg(short = 'k', value_name = "NAME")]
    name: Option<String>,
    /// Print JSON, a line for each case
    #[arg(long)]
    json: bool,
    /// Print the messages and bytes of each protocol, in place of the packets
    #[arg(long, conflicts_with = "json")]
    protocols: bool,
}

pub fn execute(args: Args) -> Result<Status> {
    let run = folder::load(&args.run)?;
    let dir = if args.run.is_dir() { args.run.clone() } else { args.run.with_file_name(".") };
    let name = args.name.unwrap_or_default();
    let exact = run.cases.iter().any(|case| case.name == name);
    let chosen: Vec<&CaseRecord> =
        run.cases.iter().filter(|case| case.name == name || !exact && case.name.contains(&name)).collect();
    if chosen.is_empty() {
        return Err(InputError::unknown("case", &name, run.cases.iter().map(|case| &case.name))
            .in_file(&args.run)
            .into());
    }
    let mut status = Status::NothingRan;
    for case in chosen {
        let Some(file) = &case.trace else {
            let why =
                if case.emulated { "no packet passed the device" } else { "only the software device records packets" };
            note(printable(&format!("{} has no trace: {why}", case.name)));
            continue;
        };
        let trace = folder::read_file(&dir, file).and_then(|bytes| Ok(serde_json::from_slice::<Trace>(&bytes)?));
        let trace =
            trace.map_err(|e| InputError::new(format!("cannot read the trace: {e}")).in_file(&dir.join(file)))?;
        if args.json {
            say(
                serde_json::json!({"name": case.name, "emulated": true, "truncated": trace.truncated, "packets": trace.packets}),
            );
        } else if args.protocols {
            let mut usage = Usage::default();
            trace.packets.iter().for_each(|packet| usage.add(packet));
            let cut = if trace.truncated { "\nThe trace was cut, so these are only the first." } else { "" };
            say(printable(&format!("{}  {}\n{usage}{cut}", case.name, case.setting())));
        } else {
            say(printable(&format!("{}  {}\n{}", case.name, case.setting(), trace.sequence())));
        }
        status = Status::Success;
    }
    Ok(status)
}
