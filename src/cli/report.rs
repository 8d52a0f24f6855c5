//! `fabcheck report`.

use std::path::{Path, PathBuf};

use crate::error::{InputError, Result, Status};
use crate::print::note;
use crate::quote::printable;
use crate::record::{Run, folder};
use crate::report::{html, junit, markdown};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("format").required(true).multiple(true))]
#[command(after_help = "Exits 0 once the files are written, whatever the run's verdict.")]
pub struct Args {
    /// A run folder, or its run.json
    #[arg(value_name = "RUN_DIR")]
    run: PathBuf,
    /// Write one self-contained HTML page
    #[arg(long, value_name = "FILE", group = "format")]
    html: Option<PathBuf>,
    /// Write a Markdown summary that fits $GITHUB_STEP_SUMMARY
    #[arg(long, value_name = "FILE", group = "format")]
    markdown: Option<PathBuf>,
    /// Write JUnit XML
    #[arg(long, value_name = "FILE", group = "format")]
    junit: Option<PathBuf>,
}

type Writer = fn(&Run, &Path, &Path) -> Result<()>;

pub fn execute(args: Args) -> Result<Status> {
    let run = folder::load(&args.run)?;
    let parent = args.run.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
    let dir = if args.run.is_dir() { &args.run } else { parent };
    let formats: [(_, Writer); 3] =
        [(&args.html, html::write), (&args.markdown, markdown::write), (&args.junit, junit::write)];
    let wanted: Vec<_> = formats.iter().filter_map(|(file, write)| Some((file.as_deref()?, write))).collect();
    for (index, (file, _)) in wanted.iter().enumerate() {
        refuse_to_replace(&args.run, file)?;
        if wanted[..index].iter().any(|(other, _)| other == file) {
            return Err(InputError::new("it is named for two reports")
                .in_file(file)
                .cure("Give each its own file.")
                .into());
        }
    }
    for (file, write) in wanted {
        write(&run, dir, file)?;
        note(printable(&format!("Wrote {}", file.display())));
    }
    Ok(Status::Held)
}

/// A slip in a flag must not cost the run that it was to show.
pub fn refuse_to_replace(run: &Path, output: &Path) -> Result<()> {
    let stored = if run.is_dir() { run.join(folder::FILE) } else { run.to_owned() };
    match (stored.canonicalize(), output.canonicalize()) {
        (Ok(stored), Ok(same)) if stored == same => {
            Err(InputError::new("it is the run itself").in_file(output).cure("Name another file to write.").into())
        }
        _ => Ok(()),
    }
}
