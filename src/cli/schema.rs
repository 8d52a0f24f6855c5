//! `fabcheck schema`.

use crate::base::error::{Result, Status};
use crate::base::print::say;
use crate::spec::schema;

#[derive(clap::Args)]
pub struct Args {
    file: File,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    Suite,
    Hosts,
    Matrix,
}

pub fn execute(Args { file }: Args) -> Result<Status> {
    let schema = match file {
        File::Suite => schema::suite(),
        File::Hosts => schema::hosts(),
        File::Matrix => schema::matrix(),
    };
    say(format_args!("{schema:#}"));
    Ok(Status::Success)
}
