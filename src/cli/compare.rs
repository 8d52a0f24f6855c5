//! `fabcheck compare`.

use std::path::PathBuf;

use crate::base::error::{Error, Result, Status};
use crate::base::print::say;
use crate::tools::compare::{Comparison, load};
use crate::tools::report::files::refuse_to_replace;
use crate::tools::report::save;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 no regression; 1 a case newly fails or is no longer checked; 2 bad input; \
3 the new run is incomplete or has errors; 4 no case ran in both.")]
pub struct Args {
    /// The earlier run's folder, or its run.json
    old: PathBuf,
    /// The later run's folder, or its run.json
    new: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write Markdown that fits $GITHUB_STEP_SUMMARY
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// List cases that are now skipped or gone, but do not count them as a regression
    #[arg(long)]
    allow_lost_coverage: bool,
}

pub fn execute(args: Args) -> Result<Status> {
    let comparison = Comparison::between(&load(&args.old)?, &load(&args.new)?, args.allow_lost_coverage);
    if let Some(file) = &args.markdown {
        refuse_to_replace(&args.old, file)?;
        refuse_to_replace(&args.new, file)?;
        save(file, &comparison.markdown())?;
    }
    if args.json {
        say(serde_json::to_string_pretty(&comparison).map_err(|e| Error::Harness(format!("cannot make JSON: {e}")))?);
    } else {
        say(comparison.terminal());
    }
    Ok(comparison.status())
}
