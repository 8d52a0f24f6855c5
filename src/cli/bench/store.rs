//! Stores and shows the outcomes of a benchmark that is not a plain list of cases.

use std::io::Write;
use std::path::{Path, PathBuf};

use tabwriter::{Alignment, TabWriter};

use crate::cli::session;
use crate::error::{Error, Result, Status};
use crate::record::Run;
use crate::record::folder::{Folder, Outcome};
use crate::report::terminal::{Terminal, say};
use crate::report::{junit, printable};

pub struct Store {
    pub dir: PathBuf,
    folder: Folder,
    junit: Option<PathBuf>,
    terminal: Terminal,
}

/// A green file from an earlier run must not stand for one that ends before it is written.
pub fn clear_junit(file: Option<&Path>) -> Result<()> {
    file.filter(|file| file.is_file()).map_or(Ok(()), |file| std::fs::write(file, "").map_err(Error::writing(file)))
}

impl Store {
    pub fn create(run: Run, out: Option<&Path>, junit: Option<&Path>, quiet: bool) -> Result<Self> {
        let dir = out.map(Path::to_owned).map_or_else(session::new_run_dir, Ok)?;
        let terminal = Terminal::new(run.planned, quiet);
        Ok(Self { folder: Folder::create(&dir, run)?, dir, junit: junit.map(Path::to_owned), terminal })
    }

    pub fn finish(mut self, outcomes: Vec<Outcome>) -> Result<Status> {
        for outcome in outcomes {
            self.terminal.finished(self.folder.add(outcome)?, &self.dir);
        }
        self.folder.finish(std::iter::empty())?;
        let run = self.folder.run();
        self.junit.iter().try_for_each(|file| junit::write(run, &self.dir, file))?;
        self.terminal.summary(run, &self.dir);
        Ok(run.tally().status())
    }
}

/// Prints lines of cells that are parted by tabs.
pub fn table(lines: impl IntoIterator<Item = String>) {
    let mut table = TabWriter::new(Vec::new()).alignment(Alignment::Right);
    lines.into_iter().for_each(|line| drop(writeln!(table, "{}\t", printable(&line))));
    String::from_utf8_lossy(&table.into_inner().unwrap_or_default()).lines().for_each(|line| say(line.trim_end()));
}
