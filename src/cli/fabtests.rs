//! `fabcheck fabtests`. It runs pytest, so it is part of the Python package, whose own `fabcheck`
//! command never comes here. This hands over to that package.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::base::error::{Error, InputError, Result, Status};

const PYTHON: &str = "python3";

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// The arguments of runfabtests.py
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
    /// Stands in for fabcheck's own -v, which would otherwise be taken from the arguments.
    #[arg(id = "verbose", long = "fabcheck-verbose", hide = true)]
    _verbose: bool,
}

pub fn execute(Args { arguments, .. }: Args) -> Result<Status> {
    let found = Command::new(PYTHON).args(["-c", "import fabcheck._native"]).stderr(Stdio::null()).status();
    if !found.is_ok_and(|status| status.success()) {
        return Err(InputError::new(format!(
            "this command needs fabcheck's Python package, which {PYTHON} does not have"
        ))
        .cure(format!("Run `{PYTHON} -m pip install .` in fabcheck's source folder, or install its wheel."))
        .into());
    }
    let error = Command::new(PYTHON).args(["-m", "fabcheck", "fabtests"]).args(arguments).exec();
    Err(Error::Harness(format!("cannot run {PYTHON}: {error}")))
}
