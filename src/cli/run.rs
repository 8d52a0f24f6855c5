//! `fabcheck run`.

use std::path::{Path, PathBuf};

use super::again;
use super::list::ChoiceArgs;
use super::session::{self, SessionArgs};
use super::site::SiteArgs;
use crate::base::error::{Result, Status};
use crate::base::print::note;
use crate::base::units::Time;
use crate::engine::testbed::Pick;
use crate::spec::env;
use crate::spec::plan::{self, Case, Overrides};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    suites: SuiteArgs,
    #[command(flatten)]
    session: SessionArgs,
}

/// Which cases to run, where, and under what conditions.
#[derive(clap::Args)]
pub struct SuiteArgs {
    /// Suite files, or folders of them
    #[arg(value_name = "SUITE", required = true)]
    suites: Vec<PathBuf>,
    #[command(flatten)]
    pub site: SiteArgs,
    #[command(flatten)]
    choice: ChoiceArgs,
    #[command(flatten)]
    pub overrides: OverrideArgs,
}

#[derive(clap::Args, Clone, Default)]
pub struct OverrideArgs {
    /// Use the libfabric build with this prefix on the hosts
    #[arg(long, value_name = "PREFIX")]
    libfabric: Option<PathBuf>,
    #[command(flatten)]
    conditions: ConditionArgs,
}

/// The overrides that are no axis of a matrix.
#[derive(clap::Args, Clone, Default)]
pub struct ConditionArgs {
    /// Set a variable on both sides, over the suite's own
    #[arg(long, short = 'e', value_name = "NAME=VALUE", value_parser = env::assignment)]
    env: Vec<(String, String)>,
    /// Give every case this timeout
    #[arg(long, value_name = "TIME")]
    timeout: Option<Time>,
    /// Try a case that does not pass this many more times. One that then passes is flaky
    #[arg(long, value_name = "N")]
    retries: Option<u8>,
}

impl SuiteArgs {
    pub fn cases(&self) -> Result<Vec<Case>> {
        self.cases_under(&self.overrides.overrides())
    }

    pub fn cases_under(&self, overrides: &Overrides) -> Result<Vec<Case>> {
        self.choice.apply(plan::load(&self.suites, overrides)?)
    }

    /// The names of the suites' cases, with those that `-k` and `--tag` leave out.
    pub fn names_before_choice(&self) -> Result<Vec<String>> {
        Ok(plan::load(&self.suites, &Overrides::default())?.into_iter().map(|case| case.name).collect())
    }

    /// The files that these flags name. A folder of suites may also be the run's.
    pub fn files(&self) -> Vec<&PathBuf> {
        self.suites.iter().chain(&self.site.hosts).filter(|path| path.is_file()).collect()
    }
}

/// Programs start in the host's home folder, where a relative path means something else.
pub fn absolute_prefix(prefix: &Path) -> String {
    std::path::absolute(prefix).unwrap_or_else(|_| prefix.to_owned()).display().to_string()
}

impl OverrideArgs {
    pub fn overrides(&self) -> Overrides {
        Overrides { libfabric: self.libfabric.as_deref().map(absolute_prefix), ..self.conditions.overrides() }
    }

    /// For a `command` that tries each case once.
    pub fn warn_of_retries(&self, command: &str) {
        if self.conditions.retries.is_some_and(|retries| retries > 0) {
            note(format_args!("warning: {command} tries nothing again, so --retries has no effect"));
        }
    }

    /// The flags that bear on a verdict, for a command to print.
    pub fn words(&self) -> Vec<String> {
        let libfabric =
            self.libfabric.iter().flat_map(|prefix| ["--libfabric".to_owned(), prefix.display().to_string()]);
        self.conditions.words().into_iter().chain(libfabric).collect()
    }
}

impl ConditionArgs {
    pub fn overrides(&self) -> Overrides {
        Overrides {
            env: self.env.iter().cloned().collect(),
            timeout: self.timeout.map(|time| time.0),
            retries: self.retries,
            ..Overrides::default()
        }
    }

    pub fn words(&self) -> Vec<String> {
        let env = self.env.iter().map(|(name, value)| ("--env", format!("{name}={value}")));
        let timeout = self.timeout.iter().map(|time| ("--timeout", format!("{:?}", time.0)));
        env.chain(timeout).flat_map(|(flag, value)| [flag.to_owned(), value]).collect()
    }
}

pub fn execute(args: Args) -> Result<Status> {
    let Args { suites, session } = args;
    session.retire_earlier(&suites.files())?;
    let cases = suites.cases()?;
    let flags = [suites.site.words(), suites.overrides.words()].concat();
    let again = |case: &Case| {
        let words = again::line([case.suite.display().to_string()].into_iter().chain(flags.clone()));
        format!("fabcheck run {words} {}", session::select(case))
    };
    Ok(session.run(&cases, suites.site.load()?, Pick::AllPairs, &again)?.0)
}
