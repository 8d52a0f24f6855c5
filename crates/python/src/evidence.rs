//! What one test did on its hosts, kept in case it fails.

use std::collections::{BTreeMap, VecDeque};

use fabcheck::base::quote::printable;
use fabcheck::judge::counters::{Delta, Problem, Snapshot};

const MAX_LOGS: usize = 16;
const MAX_LOG_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Evidence {
    /// Why the harness cannot tell, whatever the test concluded.
    pub faults: Vec<String>,
    /// Each host's first snapshot.
    pub baselines: BTreeMap<String, Snapshot>,
    /// Counts the runs of counter reads that no other command interrupts. An assertion on a change
    /// can only come in the last of them.
    pub round: u32,
    reading: bool,
    /// The latest logs, by their number.
    logs: BTreeMap<usize, Log>,
}

struct Log {
    title: String,
    command: String,
    tail: VecDeque<u8>,
}

impl Evidence {
    /// A fault that nobody has taken stays, as one during collection must.
    pub fn start_over(&mut self) {
        *self = Self { faults: std::mem::take(&mut self.faults), ..Self::default() };
    }

    pub fn ran_command(&mut self) {
        self.reading = false;
    }

    /// Returns the problem if the host's counters were reset since the test first saw them.
    pub fn read_counters(&mut self, host: &str, snapshot: &Snapshot) -> Option<String> {
        self.round += u32::from(!std::mem::replace(&mut self.reading, true));
        let delta = Delta::between(self.baselines.entry(host.to_owned()).or_insert_with(|| snapshot.clone()), snapshot);
        delta.names().find_map(|name| match delta.get(name) {
            Err(problem @ Problem::Reset { .. }) => Some(format!("{name} {problem}")),
            _ => None,
        })
    }

    pub fn open_log(&mut self, title: String, command: String) -> usize {
        let number = self.logs.last_key_value().map_or(0, |(last, _)| last + 1);
        self.logs.insert(number, Log { title, command, tail: VecDeque::new() });
        self.logs.retain(|kept, _| kept + MAX_LOGS > number);
        number
    }

    pub fn append(&mut self, number: usize, bytes: &[u8]) {
        if let Some(Log { tail, .. }) = self.logs.get_mut(&number) {
            tail.extend(&bytes[bytes.len().saturating_sub(MAX_LOG_BYTES)..]);
            tail.drain(..tail.len().saturating_sub(MAX_LOG_BYTES));
        }
    }

    /// Each log's title and text.
    pub fn logs(&mut self) -> Vec<(String, String)> {
        let section = |log: &mut Log| {
            let text = format!("$ {}\n{}", log.command, String::from_utf8_lossy(log.tail.make_contiguous()));
            (log.title.clone(), printable(&text))
        };
        self.logs.values_mut().map(section).collect()
    }
}

/// The counters that moved, one a line.
pub fn changes(delta: &Delta) -> String {
    let line = |name| match delta.get(name) {
        Ok(0) => None,
        Ok(change) => Some(format!("{name:<28} +{change}\n")),
        Err(problem) => Some(format!("{name:<28} {problem}\n")),
    };
    let lines: String = delta.names().filter_map(line).collect();
    if lines.is_empty() { "no counter moved\n".into() } else { lines }
}
