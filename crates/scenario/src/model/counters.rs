//! What each counter must read.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::{Claim, Fate, Finding, Model, Rule, State};
use crate::abi;
use crate::wire::{Count, Id};

/// Each pair is the value and the errors.
#[derive(Default)]
pub struct Counter {
    /// What it read last.
    pub read: [u64; 2],
    /// What it read when the scenario began.
    pub start: [u64; 2],
    /// What it would read without the scenario's operations.
    base: [u64; 2],
}

impl Counter {
    pub(super) fn rebase(&mut self) {
        (self.start, self.base) = (self.read, self.read);
    }
}

impl Model {
    pub fn counted(&mut self, counts: &[Count]) {
        for count in counts {
            self.counters.entry(count.counter).and_modify(|counter| counter.read = [count.value, count.errors]);
        }
    }

    /// Takes in `fi_cntr_add` and its siblings. A counter may be set only while it is still.
    pub fn counter_changed(&mut self, id: Id, set: bool, errors: bool, value: u64) {
        let Some(counter) = self.counters.get_mut(&id) else { return };
        let which = usize::from(errors);
        let change = if set { value.wrapping_sub(counter.read[which]) } else { value };
        counter.base[which] = counter.base[which].wrapping_add(change);
    }

    /// The value and the errors that a counter may have once nothing is due.
    pub fn allowed_counts(&self, id: Id) -> [RangeInclusive<u64>; 2] {
        let paired: BTreeSet<_> =
            self.predict().into_iter().flat_map(|(receive, message)| [receive, message]).collect();
        let bound = |ep: usize, flag: u64| self.endpoints[ep].counters.get(&flag) == Some(&id);
        let (mut sure, mut maybe) = (self.counters[&id].base, [0, 0]);
        let mut add = |more: [u64; 2], perhaps: [u64; 2]| {
            (0..2).for_each(|which| sure[which] = sure[which].wrapping_add(more[which]));
            (0..2).for_each(|which| maybe[which] += perhaps[which]);
        };
        for (index, op) in self.ops.iter().enumerate() {
            let remote = if op.verb.fetches() { abi::REMOTE_READ } else { abi::REMOTE_WRITE };
            if op.verb.is_remote() && op.peer.is_some_and(|peer| bound(peer, remote)) {
                if op.fate == Fate::Succeeds { add([1, 0], [0, 0]) } else { add([0, 0], [1, 1]) }
            }
            match op.state {
                _ if !bound(op.ep, op.verb.direction()) => {}
                _ if op.verb.receives() => {
                    let taken = op.took.len() as u64;
                    // The manual does not say whether a peek, a discard or a cancellation counts.
                    let open = u64::from(op.has(abi::PEEK | abi::DISCARD) || op.cancelled || op.fate != Fate::Succeeds);
                    let coming = u64::from(op.is_pending() && paired.contains(&index));
                    add([taken.saturating_sub(open) + coming, op.errors], [2 * open, open]);
                }
                State::Done => add([1, 0], [0, 0]),
                State::Failed => add([0, 1], [0, 0]),
                _ if op.fate != Fate::Succeeds => add([0, 0], [1, 1]),
                _ if op.verb.is_remote() || op.taken_by.is_some() || paired.contains(&index) => add([1, 0], [0, 0]),
                _ => add([0, 0], [1, 0]),
            }
        }
        [0, 1].map(|which| sure[which]..=sure[which].saturating_add(maybe[which]))
    }

    /// The first counter that is too low, or else too high.
    pub fn wrong_counter(&self, low: bool) -> Option<Finding> {
        self.counters.iter().find_map(|(&id, counter)| {
            let allowed = self.allowed_counts(id);
            let wrong = |&which: &usize| {
                if low {
                    counter.read[which] < *allowed[which].start()
                } else {
                    counter.read[which] > *allowed[which].end()
                }
            };
            let which = (0..2).find(wrong)?;
            let since = |value: u64| value.wrapping_sub(counter.start[which]) as i64;
            let wanted = since(if low { *allowed[which].start() } else { *allowed[which].end() });
            let (what, unit) = (&self.objects[&id].what, ["successes", "errors"][which]);
            let came = format!("{what} has counted {} {unit}, not {wanted}", since(counter.read[which]));
            let claim = Claim::OtherCount { counter: id, read: counter.read };
            Some(Finding::new(Rule::Counter, &self.step, came).claiming(claim))
        })
    }

    /// Reports a wrong counter once, and goes on from what it reads.
    pub fn accept_counters(&mut self, finding: Finding) {
        self.findings.push(finding);
        for id in self.counters.keys().copied().collect::<Vec<_>>() {
            let allowed = self.allowed_counts(id);
            let counter = self.counters.get_mut(&id).expect("it was just listed");
            for which in [0, 1] {
                let nearest = counter.read[which].clamp(*allowed[which].start(), *allowed[which].end());
                counter.base[which] = counter.base[which].wrapping_add(counter.read[which].wrapping_sub(nearest));
            }
        }
    }
}
