//! The flags of a run that is one benchmark.

use crate::cli::session::SessionArgs;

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
