//! Turns the polls between two calls into one wait for the completions that they gave.

use std::collections::{BTreeMap, BTreeSet};

use fabcheck_scenario::wire::{Entry, Event, Reply};

use super::Writer;
use super::record::Made;

/// Polls that gave nothing are repeated for as long as they took, up to this.
const LONGEST_IDLE_MS: u64 = 1000;
/// Each of the run's polls was also a round trip to its rank, in which the others went on.
const ROUND_TRIP_US: u64 = 500;

/// A process, and the number of an operation as `runtime.c` has it.
pub(super) type Owner = (usize, i64);

#[derive(Default)]
pub(super) struct Wait {
    /// For how many microseconds each process polled.
    polled: BTreeMap<usize, u64>,
    news: BTreeSet<Owner>,
    /// The processes that have begun a blocking call, and have made no other since.
    pub blocked: BTreeSet<usize>,
    /// Every completion of the run so far, with its error.
    pub seen: BTreeMap<Owner, Vec<(Entry, i32)>>,
}

impl Writer<'_> {
    pub(super) fn polled(&mut self, made: &Made) {
        if self.wait.polled.is_empty() {
            self.announce();
        }
        let us = if let Some(Reply::Polled { us, .. }) = made.reply { us } else { 0 };
        *self.wait.polled.entry(made.process).or_default() += us + ROUND_TRIP_US;
        made.reply.iter().for_each(|reply| self.saw(made.process, reply));
    }

    pub(super) fn saw(&mut self, process: usize, reply: &Reply) {
        let Reply::Polled { events, .. } = reply else { return };
        for event in events {
            let (entry, err) = match event {
                Event::Entry { entry, .. } => (*entry, 0),
                Event::Error { entry, error, .. } => (*entry, error.err),
                Event::Returned { .. } => continue,
            };
            let owner = (process, self.names.op_at(process, entry.context));
            self.wait.seen.entry(owner).or_default().push((entry, err));
            self.wait.news.insert(owner);
        }
    }

    /// The two arguments of `count()` and `entry()`.
    pub(super) fn arguments(&self, (process, op): Owner) -> String {
        format!("{}, {op}", self.transcript.name(process))
    }

    pub(super) fn end_wait(&mut self) {
        let Some(us) = self.wait.polled.values().copied().max() else { return };
        let mask = std::mem::take(&mut self.wait.polled).into_keys();
        let mask = Vec::from_iter(mask.map(|process| format!("1 << {}", self.transcript.name(process)))).join(" | ");
        let came = std::mem::take(&mut self.wait.news).into_iter();
        let mut came = Vec::from_iter(
            came.map(|owner| format!("count({}) >= {}", self.arguments(owner), self.wait.seen[&owner].len())),
        );
        came.extend((!std::mem::take(&mut self.wait.blocked).is_empty()).then(|| "!shared->blocked".to_owned()));
        let condition = if came.is_empty() { "1".to_owned() } else { came.join(" && ") };
        self.on_main(&format!("PROGRESS({mask}, {}, {condition}, USUAL_MS);", us.div_ceil(1000).min(LONGEST_IDLE_MS)));
    }
}
