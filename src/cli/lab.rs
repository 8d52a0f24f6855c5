//! `fabcheck lab`.

use std::path::PathBuf;

use super::cancel_on_signals;
use crate::base::error::{Result, Status};
use crate::base::print::say;
use crate::base::quote::shell_line;
use crate::hosts::lab::standing;
use crate::spec::faults::Faults;
use crate::spec::lab::LabOptions;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// The folder for the files by which the lab is reached
    #[arg(long, global = true, default_value = "fabcheck-lab")]
    dir: PathBuf,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start the lab, and write DIR/hosts.yaml and DIR/ssh_config
    Up {
        /// How many pairs of hosts, of each instance type
        #[arg(long, value_name = "N", default_value_t = 1)]
        pairs: u16,
        /// Play these instance types, such as p5,c5n [default: hosts that can do everything]
        #[arg(long = "instance-type", value_name = "TYPE", value_delimiter = ',')]
        instance_types: Vec<String>,
        /// Faults for every device, such as seed=1,reorder=0.5
        #[arg(long, value_name = "LIST")]
        faults: Option<Faults>,
    },
    /// End the lab and all that runs on it, and remove its files
    Down,
}

pub fn execute(Args { action, dir }: Args) -> Result<Status> {
    let path = |name: &str| shell_line([dir.join(name).to_string_lossy()]);
    match action {
        Action::Up { pairs, instance_types, faults } => {
            let options = LabOptions { pairs, instance_types, faults: faults.unwrap_or_default() };
            let hosts = standing::up(&dir, &options, &cancel_on_signals()?)?;
            say(format_args!("The lab is up: {} hosts with emulated EFA devices.", hosts.hosts.len()));
            say(format_args!("  fabcheck run SUITE --hosts {}\n  ssh -F {} a", path("hosts.yaml"), path("ssh_config")));
            say(format_args!("  fabcheck lab down --dir {}", shell_line([dir.to_string_lossy()])));
        }
        Action::Down if standing::down(&dir)? => say("The lab is down."),
        Action::Down => say(format_args!("No lab is up in {}.", dir.display())),
    }
    Ok(Status::Success)
}
