//! `fabcheck report`, and the flags that ask any command for reports.

use std::path::{Path, PathBuf};

use crate::base::error::{Result, Status};
use crate::base::print::note;
use crate::base::quote::printable;
use crate::store::folder;
use crate::tools::report::files::ReportFiles;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("format").args(["html", "markdown", "junit"]).required(true).multiple(true))]
#[command(after_help = "Exits 0 once the files are written, whatever the run's verdict.")]
pub struct Args {
    /// A run folder, or its run.json
    #[arg(value_name = "RUN_DIR")]
    run: PathBuf,
    #[command(flatten)]
    reports: ReportArgs,
}

#[derive(clap::Args, Clone)]
pub struct ReportArgs {
    /// Write JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write one self-contained HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write a Markdown summary that fits $GITHUB_STEP_SUMMARY
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
}

impl ReportArgs {
    pub fn files(&self) -> ReportFiles<'_> {
        ReportFiles { junit: self.junit.as_ref(), html: self.html.as_ref(), markdown: self.markdown.as_ref() }
    }
}

pub fn execute(args: Args) -> Result<Status> {
    let run = folder::load(&args.run)?;
    let parent = args.run.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
    let reports = args.reports.files();
    reports.check(&[&args.run])?;
    reports.write(&run, if args.run.is_dir() { &args.run } else { parent })?;
    reports.paths().for_each(|file| note(printable(&format!("Wrote {}", file.display()))));
    Ok(Status::Success)
}
