//! `fabcheck-workload scenario`: one rank of a scenario. It makes the calls that it is sent, and judges nothing.
//!
//! `fabcheck_scenario::wire` defines every request and reply. Start at `Rank::call`.

mod calls;
mod objects;
mod transfers;

use crate::failure::{Failure, Result};
use crate::os;
use calls::Rank;
use fabcheck_scenario::wire::{Call, Reply};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::time::Duration;

pub fn run() -> Result<()> {
    serve().map_err(|error| Failure::setup(format!("lost the sequencer: {error}")))
}

fn serve() -> io::Result<()> {
    let mut output = os::take_stdout()?;
    let mut input = BufReader::new(File::from(io::stdin().as_fd().try_clone_to_owned()?));
    let (mut rank, mut line) = (Rank::default(), Vec::new());
    while input.read_until(b'\n', &mut line)? > 0 {
        let calls = serde_json::from_slice::<Vec<Call>>(&line);
        let line_waiting = || !input.buffer().is_empty() || os::wait_readable(input.get_ref(), Duration::ZERO);
        let (mut replies, mut exit) = (Vec::new(), false);
        for call in calls.iter().flatten() {
            replies.push(rank.call(call, &line_waiting));
            exit = matches!(call, Call::Exit);
            if exit || replies.last().is_some_and(Reply::stops) {
                break;
            }
        }
        replies.extend(calls.err().map(|error| Reply::Invalid { why: format!("not a list of calls: {error}") }));
        line.clear();
        serde_json::to_writer(&mut line, &replies)?;
        line.push(b'\n');
        output.write_all(&line)?;
        line.clear();
        if exit {
            os::exit_now(0);
        }
    }
    Ok(())
}
