//! `fabcheck run`.

use std::path::PathBuf;

use super::list::ChoiceArgs;
use super::session::{self, SessionArgs};
use super::site::SiteArgs;
use crate::config::env;
use crate::error::{Result, Status};
use crate::plan::{self, Case, Overrides};
use crate::quote::shell_line;
use crate::units::Time;

#[derive(clap::Args)]
pub struct Args {
    /// Suite files, or folders of them
    #[arg(value_name = "SUITE", required = true)]
    suites: Vec<PathBuf>,
    #[command(flatten)]
    site: SiteArgs,
    #[command(flatten)]
    choice: ChoiceArgs,
    #[command(flatten)]
    overrides: OverrideArgs,
    #[command(flatten)]
    session: SessionArgs,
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

impl OverrideArgs {
    pub fn overrides(&self) -> Overrides {
        // Programs start in the host's home folder, where a relative path means something else.
        let absolute = |prefix: &PathBuf| std::path::absolute(prefix).unwrap_or_else(|_| prefix.clone());
        let libfabric = self.libfabric.as_ref().map(|prefix| absolute(prefix).display().to_string());
        Overrides { libfabric, ..self.conditions.overrides() }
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
    args.session.retire_earlier()?;
    let cases = args.choice.apply(plan::load(&args.suites, &args.overrides.overrides())?)?;
    let flags = [args.site.words(), args.overrides.words()].concat();
    let again = |case: &Case| {
        format!(
            "fabcheck run {} {}",
            shell_line([case.suite.display().to_string()].iter().chain(&flags)),
            session::select(case)
        )
    };
    session::execute(&cases, args.site.load()?, &args.session, &again)
}
