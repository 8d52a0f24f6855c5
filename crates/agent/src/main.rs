//! The agent: the one program that fabcheck starts on a host.
//!
//! It is a tree of processes, each of which cleans up below itself when the one above is killed:
//!
//! | Verb | Process |
//! |---|---|
//! | `start` | Only waits, then kills whatever is left below it: [`supervise`]. |
//! | `serve` | Answers the engine: [`serve`], where to start reading. |
//! | `keep` | One for each program, whose parent it is: [`keeper`]. |
//! | `guard` | Like `start`, for a lab host's sshd. |

mod facts;
mod files;
mod job;
mod keeper;
mod loader;
mod output;
mod port;
mod reach;
mod ready;
mod regions;
mod replier;
mod scratch;
mod serve;
mod sockets;
mod stacks;
mod supervise;

use std::process::ExitCode;
use std::time::Duration;

use fabcheck_agent::wire;

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let result = match args.first().and_then(|arg| arg.to_str()) {
        Some("version") => {
            println!("{}", wire::VERSION);
            Ok(())
        }
        Some("start") => std::env::current_exe()
            .and_then(|me| supervise::run(me.as_ref(), &[&["serve".into()], &args[1..]].concat(), false)),
        Some("guard") if args.len() > 1 => supervise::run(&args[1], &args[2..], true),
        Some("serve") => serve::run(
            args.get(1).and_then(|seconds| seconds.to_str()?.parse().ok()).map_or(Duration::MAX, Duration::from_secs),
        ),
        Some("keep") => keeper::run(),
        Some("print-env") => facts::print_env(),
        _ => Err(std::io::Error::other("this program is started by fabcheck, not by hand")),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(e) => {
            eprintln!("fabcheck-agent: {e}");
            ExitCode::FAILURE
        }
    }
}
