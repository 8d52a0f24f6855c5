//! `fabcheck merge`.

use std::path::PathBuf;

use super::report::ReportArgs;
use crate::base::error::{Result, Status};
use crate::base::print::note;
use crate::base::quote::printable;
use crate::store::folder;
use crate::store::merge::Merge;
use crate::tools::report::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The run folder of every shard
    #[arg(value_name = "SHARD_DIR", required = true)]
    shards: Vec<PathBuf>,
    /// The run folder of the whole [default: a new one in fabcheck-runs]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    reports: ReportArgs,
}

pub fn execute(args: Args) -> Result<Status> {
    args.reports.files().retire_earlier(args.out.as_ref(), &Vec::from_iter(&args.shards))?;
    let merge = Merge::read(&args.shards)?;
    merge.gaps.iter().for_each(|gap| note(format_args!("warning: {gap}")));
    let dir = args.out.map_or_else(folder::new_dir, Ok)?;
    let terminal = Terminal::new(0, true);
    let folder = merge.write(&dir, |lost| note(printable(&format!("warning: cannot copy {lost}"))))?;
    folder.run().cases.iter().for_each(|case| terminal.finished(case, &dir));
    terminal.summary(folder.run(), &dir);
    args.reports.files().write(folder.run(), &dir).map(|()| folder.run().tally().status())
}
