//! `fabcheck run`.

use std::path::{Path, PathBuf};

use super::again;
use super::list::ChoiceArgs;
use super::session::{self, SessionArgs};
use super::site::SiteArgs;
use crate::base::error::{Result, Status};
use crate::base::print::note;
use crate::base::quote::shell_line;
use crate::base::side::Sides;
use crate::base::units::Time;
use crate::engine::testbed::Pick;
use crate::spec::env;
use crate::spec::plan::{self, Case, Overrides};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    suites: SuiteArgs,
    #[command(flatten)]
    pub session: SessionArgs,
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
    /// Use the libfabric build with this prefix on the hosts, or in this build tree
    #[arg(long, value_name = "PREFIX")]
    libfabric: Option<PathBuf>,
    #[command(flatten)]
    conditions: ConditionArgs,
}

/// The overrides that are no axis of a matrix.
#[derive(clap::Args, Clone, Default)]
pub struct ConditionArgs {
    /// Give every case this timeout
    #[arg(long, value_name = "TIME")]
    timeout: Option<Time>,
    /// Try a case that does not pass this many more times. One that then passes is flaky
    #[arg(long, value_name = "N")]
    retries: Option<u8>,
    /// Run each case this many times. It passes only if it does every time
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    #[command(flatten)]
    programs: ProgramArgs,
}

/// What every program is started with.
#[derive(clap::Args, Clone, Default)]
pub struct ProgramArgs {
    /// Set a variable on both sides, over the suite's own
    #[arg(long, short = 'e', value_name = "NAME=VALUE", value_parser = env::assignment)]
    env: Vec<(String, String)>,
    /// Run every program under this command, such as 'valgrind -q'
    #[arg(long, value_name = "CMD")]
    wrap: Option<Wrapper>,
    /// The same for the server alone
    #[arg(long, value_name = "CMD")]
    server_wrap: Option<Wrapper>,
    /// The same for the clients alone
    #[arg(long, value_name = "CMD")]
    client_wrap: Option<Wrapper>,
}

/// A command's words, split as a shell would split them. No shell sees them.
#[derive(Clone)]
struct Wrapper(Vec<String>);

impl std::str::FromStr for Wrapper {
    type Err = &'static str;

    fn from_str(line: &str) -> Result<Self, Self::Err> {
        let words = shlex::split(line).ok_or("a quote is not closed")?;
        if words.is_empty() { Err("it is empty") } else { Ok(Self(words)) }
    }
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
        let ConditionArgs { retries, repeat, .. } = self.conditions;
        for (flag, _) in [("retries", retries > Some(0)), ("repeat", repeat > Some(1))].iter().filter(|flag| flag.1) {
            note(format_args!("warning: {command} tries nothing again, so --{flag} has no effect"));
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
        let Self { retries, repeat, .. } = *self;
        Overrides { timeout: self.timeout.map(|time| time.0), retries, repeat, ..self.programs.overrides() }
    }

    pub fn words(&self) -> Vec<String> {
        let timeout = self.timeout.iter().map(|time| ("--timeout", format!("{:?}", time.0)));
        let own = timeout.chain(self.repeat.map(|times| ("--repeat", times.to_string())));
        self.programs.words().into_iter().chain(own.flat_map(|(flag, value)| [flag.to_owned(), value])).collect()
    }
}

impl ProgramArgs {
    pub fn overrides(&self) -> Overrides {
        let wrap = Sides::from_fn(|side| {
            let own = Sides { server: &self.server_wrap, client: &self.client_wrap }[side];
            own.as_ref().or(self.wrap.as_ref()).map(|wrapper| wrapper.0.clone()).unwrap_or_default()
        });
        Overrides { env: self.env.iter().cloned().collect(), wrap, ..Overrides::default() }
    }

    pub fn words(&self) -> Vec<String> {
        let env = self.env.iter().map(|(name, value)| ("--env", format!("{name}={value}")));
        let wraps =
            [("--wrap", &self.wrap), ("--server-wrap", &self.server_wrap), ("--client-wrap", &self.client_wrap)];
        let wraps = wraps.into_iter().filter_map(|(flag, wrapper)| Some((flag, shell_line(&wrapper.as_ref()?.0))));
        env.chain(wraps).flat_map(|(flag, value)| [flag.to_owned(), value]).collect()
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
