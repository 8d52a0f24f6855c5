//! `fabcheck report`, and the flags that ask any command for reports.

use std::path::{Path, PathBuf};

use crate::base::error::{Error, InputError, Result, Status};
use crate::base::print::note;
use crate::base::quote::printable;
use crate::store::folder;
use crate::store::record::Run;
use crate::tools::report::{html, junit, markdown};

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

type Writer = fn(&Run, &Path, &Path) -> Result<()>;

impl ReportArgs {
    fn wanted(&self) -> impl Iterator<Item = (&PathBuf, Writer)> {
        let all: [(_, Writer); 3] =
            [(&self.junit, junit::write), (&self.html, html::write), (&self.markdown, markdown::write)];
        all.into_iter().filter_map(|(file, write)| Some((file.as_ref()?, write)))
    }

    /// Refuses a report that would replace another, or one of the files and runs in `kept`.
    fn check(&self, kept: &[&PathBuf]) -> Result<()> {
        let mut taken = Vec::new();
        // A pipe or a terminal loses nothing.
        for (file, _) in self.wanted().filter(|(file, _)| file.is_file() || !file.exists()) {
            kept.iter().try_for_each(|kept| refuse_to_replace(kept, file))?;
            if taken.contains(&resolved(file)) {
                let error = InputError::new("it is named for two reports").in_file(file);
                return Err(error.cure("Give each its own file.").into());
            }
            taken.push(resolved(file));
        }
        Ok(())
    }

    /// An earlier run's green files must not stand for one that never starts, so this comes before
    /// anything that can fail. `kept` are the other files and runs that the command uses.
    pub fn retire_earlier(&self, out: Option<&PathBuf>, kept: &[&PathBuf]) -> Result<()> {
        self.check(&[kept, out.as_slice()].concat())?;
        let mut stale = self.wanted().map(|(file, _)| file).filter(|file| file.is_file());
        stale.try_for_each(|file| std::fs::write(file, "").map_err(Error::writing(file)))?;
        retire_run(out, kept)
    }

    /// Writes each that can be written.
    pub fn write(&self, run: &Run, dir: &Path) -> Result<()> {
        self.wanted().map(|(file, write)| write(run, dir, file)).collect::<Vec<_>>().into_iter().collect()
    }
}

pub fn execute(args: Args) -> Result<Status> {
    let run = folder::load(&args.run)?;
    let parent = args.run.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
    args.reports.check(&[&args.run])?;
    args.reports.write(&run, if args.run.is_dir() { &args.run } else { parent })?;
    args.reports.wanted().for_each(|(file, _)| note(printable(&format!("Wrote {}", file.display()))));
    Ok(Status::Held)
}

/// Sets the run in `out` aside, unless it is one of `kept`, which are still to be read.
pub fn retire_run(out: Option<&PathBuf>, kept: &[&PathBuf]) -> Result<()> {
    let is_read = |dir: &PathBuf| kept.iter().any(|kept| holds(kept, &dir.join(folder::FILE)));
    out.filter(|dir| !is_read(dir)).map_or(Ok(()), |dir| folder::retire(dir))
}

/// A slip in a flag must not cost a run or an input. `kept` is a file, or a run's folder.
pub fn refuse_to_replace(kept: &Path, output: &Path) -> Result<()> {
    if !holds(kept, output) {
        return Ok(());
    }
    let is_run = resolved(output).ends_with(folder::FILE);
    let cause = if is_run { "it is the run itself" } else { "the command has another use for it" };
    Err(InputError::new(cause).in_file(output).cure("Name another file to write.").into())
}

/// Whether `file` is `kept`, or the `run.json` in it.
fn holds(kept: &Path, file: &Path) -> bool {
    [resolved(kept), resolved(&kept.join(folder::FILE))].contains(&resolved(file))
}

/// Without links and dots, even if the end of the path does not exist yet.
fn resolved(path: &Path) -> PathBuf {
    let mut whole = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).components() {
        if part == std::path::Component::ParentDir {
            whole.pop();
        } else {
            whole.push(part);
            whole = whole.canonicalize().unwrap_or(whole);
        }
    }
    whole
}
