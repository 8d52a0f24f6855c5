//! Which counters a test has read, and whether it has asserted anything since.

use std::collections::BTreeSet;

/// A host's name, and a counter's.
type Counter = (String, String);

/// Reads come in batches: one before the test's programs and one after them, say. Only an assertion
/// during or after the last batch can be about a change.
#[derive(Default)]
pub struct CounterReads {
    /// Every counter that the test has asked for by name.
    pub named: BTreeSet<Counter>,
    /// The counters read since the last command. Reading one of them again starts a new batch. An empty name means all.
    batch: BTreeSet<Counter>,
    pub unchecked: bool,
}

impl CounterReads {
    pub fn read(&mut self, host: &str, names: &[&str]) {
        self.named.extend(names.iter().map(|name| (host.to_owned(), (*name).to_owned())));
        let names = if names.is_empty() { &[""] } else { names };
        let counters: BTreeSet<_> = names.iter().map(|name| (host.to_owned(), (*name).to_owned())).collect();
        if self.batch.is_empty() || !self.batch.is_disjoint(&counters) {
            self.batch.clear();
            self.unchecked = true;
        }
        self.batch.extend(counters);
    }

    pub fn ran_command(&mut self) {
        self.batch.clear();
    }

    /// What fixtures have read is not the test's to check.
    pub fn rerun_changed(&mut self) {
        self.batch.clear();
        self.unchecked = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter reads that counter, `!` runs a command, and `?` evaluates an assertion.
    fn is_unchecked(steps: &str) -> bool {
        let mut reads = CounterReads::default();
        for step in steps.chars() {
            match step {
                '!' => reads.ran_command(),
                '?' => reads.unchecked = false,
                name => reads.read("a", &[&name.to_string()]),
            }
        }
        reads.unchecked
    }

    #[test]
    fn only_an_assertion_in_the_last_batch_counts() {
        for checked in ["", "!", "x!x?", "xy!x?y", "x!x?!"] {
            assert!(!is_unchecked(checked), "{checked}");
        }
        for unchecked in ["x", "x?!x", "x?x", "x?!y", "x!x?!x"] {
            assert!(is_unchecked(unchecked), "{unchecked}");
        }
    }
}
