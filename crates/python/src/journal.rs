//! What one test did on its hosts: what the engine found, which counters it read, and its logs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fabcheck::base::quote::printable;
use fabcheck::judge::counters::{Delta, Snapshot};
use fabcheck::store::record::Library;

use crate::counters::HostRead;
use crate::reads::CounterReads;

const MAX_LOGS: usize = 16;
const MAX_LOG_BYTES: usize = 64 << 10;

/// Something that the engine saw during a test. The variant decides which pytest outcomes it overrides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Finding {
    /// The harness cannot tell, whatever the test concluded.
    CouldNotTell,
    /// A server or client crashed, saw wrong data or left out a size. It overrules every outcome, and every rerun.
    Failure,
    /// Another program crashed or saw wrong data. Like `Failure`, unless the test looked for that and passed.
    Damage,
    /// It overrules a skip.
    NoSkip,
    /// It only explains a skip.
    Unsupported,
}

#[derive(Default)]
pub struct Journal {
    findings: Vec<(Finding, String)>,
    /// Topics and texts for the summary and JUnit.
    pub notes: BTreeSet<(&'static str, String)>,
    pub reads: CounterReads,
    /// Each host's first reading, and its latest.
    pub readings: BTreeMap<String, (HostRead, HostRead)>,
    /// Each host's counters as the test began, for a failure to show their change.
    pub baselines: BTreeMap<String, Snapshot>,
    /// The latest logs, by their number.
    logs: BTreeMap<usize, Log>,
}

struct Log {
    title: String,
    command: String,
    tail: VecDeque<u8>,
}

impl Journal {
    /// A doubt that nobody has taken stays, as one during collection must.
    pub fn start_over(&mut self) {
        self.findings.retain(|(kind, _)| *kind == Finding::CouldNotTell);
        *self = Self { findings: std::mem::take(&mut self.findings), ..Self::default() };
    }

    pub fn add_finding(&mut self, kind: Finding, text: impl ToString) {
        self.findings.push((kind, text.to_string()));
    }

    pub fn take(&mut self, kind: Finding) -> Vec<String> {
        self.findings.extract_if(.., |(own, _)| *own == kind).map(|(_, text)| text).collect()
    }

    pub fn note_libfabric(&mut self, host: &str, version: &str, Library { path, sha256, .. }: &Library) {
        self.notes.insert(("libfabric", format!("{host} loaded libfabric {version} from {path}, sha256 {sha256}")));
    }

    pub fn open_log(&mut self, title: String, command: String) -> usize {
        self.reads.ran_command();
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
