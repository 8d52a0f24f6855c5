//! `fabcheck lab`.

use std::ffi::OsString;
use std::path::PathBuf;

use super::cancel_on_signals;
use crate::base::error::{Error, Result, Status};
use crate::base::print::{note, say};
use crate::base::process::Ending;
use crate::base::quote::shell_line;
use crate::hosts::lab::standing;
use crate::spec::faults::Faults;
use crate::spec::lab::LabOptions;
use crate::tools::lab_exec::{self, Place};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// The folder for the files by which the lab is reached [default: fabcheck-lab; `exec` starts a lab of its own]
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start the lab, and write DIR/hosts.yaml and DIR/ssh_config
    Up(Shape),
    /// End the lab and all that runs on it, and remove its files
    Down,
    /// Run a command in the current folder, with an emulated EFA device, and exit as it does
    Exec {
        #[command(flatten)]
        shape: Shape,
        /// The host whose devices it gets
        #[arg(long, value_name = "NAME", default_value = "a")]
        host: String,
        /// Afterwards, print on stderr the messages and bytes that each protocol carried
        #[arg(long)]
        protocols: bool,
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
}

#[derive(clap::Args, Default, PartialEq)]
struct Shape {
    /// How many pairs of hosts, of each instance type [default: 1]
    #[arg(long, value_name = "N")]
    pairs: Option<u16>,
    /// Play these instance types, such as p5,c5n [default: hosts that can do everything]
    #[arg(long = "instance-type", value_name = "TYPE", value_delimiter = ',')]
    instance_types: Vec<String>,
    /// Faults for every device, such as seed=1,reorder=0.5
    #[arg(long, value_name = "LIST")]
    faults: Option<Faults>,
}

impl From<Shape> for LabOptions {
    fn from(Shape { pairs, instance_types, faults }: Shape) -> Self {
        Self { pairs: pairs.unwrap_or(1), instance_types, faults: faults.unwrap_or_default(), ..Self::default() }
    }
}

/// Returns the exit status, which for `exec` is the command's.
pub fn execute(Args { action, dir: given }: Args) -> Result<u8> {
    let dir = given.clone().unwrap_or_else(|| "fabcheck-lab".into());
    let path = |name: &str| shell_line([dir.join(name).to_string_lossy()]);
    match action {
        Action::Up(shape) => {
            let hosts = standing::up(&dir, &shape.into(), &cancel_on_signals()?)?;
            say(format_args!("The lab is up: {} hosts with emulated EFA devices.", hosts.hosts.len()));
            say(format_args!("  fabcheck run SUITE --hosts {}\n  ssh -F {} a", path("hosts.yaml"), path("ssh_config")));
            say(format_args!("  fabcheck lab down --dir {}", shell_line([dir.to_string_lossy()])));
        }
        Action::Down if standing::down(&dir)? => say("The lab is down."),
        Action::Down => say(format_args!("No lab is up in {}.", dir.display())),
        Action::Exec { shape, host, protocols, command } => {
            let place = match given {
                None => Place::Own(shape.into()),
                Some(_) if shape == Shape::default() => Place::Standing(&dir),
                Some(_) => {
                    return Err(Error::usage("a lab that is up keeps its --pairs, --instance-type and --faults"));
                }
            };
            let (ending, usage) = lab_exec::run(place, &host, &command, protocols)?;
            usage.into_iter().for_each(note);
            return Ok(exit_like(&ending));
        }
    }
    Ok(Status::Success as u8)
}

/// A shell stops a loop only if its command died of the interrupt, so this process dies of the same signal.
fn exit_like(ending: &Ending) -> u8 {
    match *ending {
        Ending::Status(status) => status as u8,
        Ending::Signal(signal) => {
            let no_core = rustix::process::Rlimit { current: Some(0), maximum: Some(0) };
            let _ = rustix::process::setrlimit(rustix::process::Resource::Core, no_core);
            let _ = signal_hook::low_level::emulate_default_handler(signal);
            128 + signal as u8
        }
        _ => Status::CouldNotTell as u8,
    }
}
