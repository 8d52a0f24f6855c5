//! `fabcheck trace`.

use crate::error::{Error, Result, Status};

#[derive(clap::Args)]
pub struct Args {}

pub fn execute(_: Args) -> Result<Status> {
    Err(Error::usage("this command is not built yet"))
}
