//! Stores and shows the outcomes of a benchmark that is not a plain list of cases.

use std::io::Write;
use std::path::{Path, PathBuf};

use tabwriter::{Alignment, TabWriter};

use crate::base::error::{Result, Status};
use crate::base::print::{note, say};
use crate::base::quote::printable;
use crate::base::quote::shell_line;
use crate::cli::report::ReportArgs;
use crate::cli::session::{self, SessionArgs};
use crate::store::folder::{Folder, Outcome};
use crate::store::record::Run;
use crate::tools::report::terminal::Terminal;

/// A run's flags, without those that divide or continue a long list of cases.
pub struct RunArgs {
    pub session: SessionArgs,
}

const FOR_MANY_CASES: [&str; 3] = ["resume", "rerun_failed", "shard"];

impl clap::FromArgMatches for RunArgs {
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        if let Some(flag) = FOR_MANY_CASES.iter().find(|flag| matches.contains_id(flag)) {
            let cause = format!("--{} is for `fabcheck run`: a benchmark is one case", flag.replace('_', "-"));
            return Err(clap::Error::raw(clap::error::ErrorKind::UnknownArgument, cause));
        }
        Ok(Self { session: SessionArgs::from_arg_matches(matches)? })
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}

impl clap::Args for RunArgs {
    fn augment_args(command: clap::Command) -> clap::Command {
        let hidden = FOR_MANY_CASES.iter().chain(&["jobs"]);
        hidden.fold(SessionArgs::augment_args(command), |command, flag| command.mut_arg(flag, |arg| arg.hide(true)))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

pub struct Store {
    pub dir: PathBuf,
    folder: Folder,
    terminal: Terminal,
}

impl Store {
    pub fn create(run: Run, out: Option<&Path>, quiet: bool) -> Result<Self> {
        let dir = out.map(Path::to_owned).map_or_else(session::new_run_dir, Ok)?;
        let terminal = Terminal::new(run.planned, quiet);
        Ok(Self { folder: Folder::create(&dir, run)?, dir, terminal })
    }

    pub fn note(&self, text: &str) {
        self.terminal.note(text);
    }

    pub fn finish(mut self, outcomes: Vec<Outcome>, reports: Option<&ReportArgs>) -> Result<Status> {
        for (position, mut outcome) in outcomes.into_iter().enumerate() {
            (outcome.record.position, outcome.record.again) = (position, again());
            self.terminal.finished(self.folder.add(outcome)?, &self.dir);
        }
        self.folder.finish(std::iter::empty())?;
        let run = self.folder.run();
        let reported = reports.map_or(Ok(()), |reports| reports.write(run, &self.dir));
        self.terminal.summary(run, &self.dir);
        reported.map(|()| run.tally().status())
    }
}

/// This command line, without its run folder.
pub fn again() -> String {
    let mut words =
        std::env::args_os().map(|word| word.to_string_lossy().into_owned()).skip(1).skip_while(|word| word != "bench");
    let mut kept = vec!["fabcheck".to_owned()];
    while let Some(word) = words.next() {
        match word.as_str() {
            "--out" => drop(words.next()),
            joined if joined.starts_with("--out=") => {}
            _ => kept.push(word),
        }
    }
    shell_line(kept)
}

pub fn waiting(host: &str) {
    note(printable(&format!("waiting for {host}, which another run holds")));
}

/// Prints lines of cells that are parted by tabs.
pub fn table(lines: impl IntoIterator<Item = String>) {
    let mut table = TabWriter::new(Vec::new()).alignment(Alignment::Right);
    lines.into_iter().for_each(|line| drop(writeln!(table, "{}\t", printable(&line))));
    String::from_utf8_lossy(&table.into_inner().unwrap_or_default()).lines().for_each(|line| say(line.trim_end()));
}
