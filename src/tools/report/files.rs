//! The report files that a command was asked for: writing them, and never over a run or an input.

use std::path::{Path, PathBuf};

use super::{html, junit, markdown};
use crate::base::error::{Error, InputError, Result};
use crate::store::folder;
use crate::store::record::Run;

pub struct ReportFiles<'a> {
    pub junit: Option<&'a PathBuf>,
    pub html: Option<&'a PathBuf>,
    pub markdown: Option<&'a PathBuf>,
}

type Writer = fn(&Run, &Path, &Path) -> Result<()>;

impl ReportFiles<'_> {
    fn wanted(&self) -> impl Iterator<Item = (&PathBuf, Writer)> {
        let all: [(_, Writer); 3] =
            [(self.junit, junit::write), (self.html, html::write), (self.markdown, markdown::write)];
        all.into_iter().filter_map(|(file, write)| Some((file?, write)))
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.wanted().map(|(file, _)| file)
    }

    /// Refuses a report that would replace another, or one of the files and runs in `kept`.
    pub fn check(&self, kept: &[&PathBuf]) -> Result<()> {
        let mut taken = Vec::new();
        // Writing to a pipe or a terminal replaces nothing.
        for file in self.paths().filter(|file| file.is_file() || !file.exists()) {
            kept.iter().try_for_each(|kept| refuse_to_replace(kept, file))?;
            if taken.contains(&resolved(file)) {
                let error = InputError::new("it is named for two reports").in_file(file);
                return Err(error.cure("Give each its own file.").into());
            }
            taken.push(resolved(file));
        }
        Ok(())
    }

    /// Empties the reports and sets the run in `out` aside, before anything can fail, so that an earlier
    /// pass is not taken for this command's. `kept` are the other files and runs that the command uses.
    pub fn retire_earlier(&self, out: Option<&PathBuf>, kept: &[&PathBuf]) -> Result<()> {
        self.check(&[kept, out.as_slice()].concat())?;
        let mut stale = self.paths().filter(|file| file.is_file());
        stale.try_for_each(|file| std::fs::write(file, "").map_err(Error::writing(file)))?;
        retire_run(out, kept)
    }

    /// Writes each that can be written.
    pub fn write(&self, run: &Run, dir: &Path) -> Result<()> {
        self.wanted().map(|(file, write)| write(run, dir, file)).collect::<Vec<_>>().into_iter().collect()
    }
}

/// Sets the run in `out` aside, unless it is one of `kept`, which are still to be read.
pub fn retire_run(out: Option<&PathBuf>, kept: &[&PathBuf]) -> Result<()> {
    let is_read = |dir: &PathBuf| kept.iter().any(|kept| holds(kept, &dir.join(folder::FILE)));
    out.filter(|dir| !is_read(dir)).map_or(Ok(()), |dir| folder::retire(dir))
}

/// Refuses an `output` that would overwrite `kept`, which is an input file or a run's folder.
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
