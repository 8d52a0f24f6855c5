//! What a search has run and found so far. Its size does not grow with the number of scenarios.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fabcheck_explore::alike::Signature;
use serde_json::Number;

use super::trials::Tried;
use crate::base::role::Role;
use crate::judge::results::Row;
use crate::judge::verdict::Verdict;
use crate::spec::scenario::Target;
use crate::store::outcome::Outcome;

/// Beyond this many, findings that show alike are one, whatever their steps. Shrinking them all would end the search.
const MOST_ALIKE: usize = 3;
const MOST_SKIP_REASONS: usize = 50;

/// Findings that are taken for one fault.
pub struct Group {
    pub target: Target,
    pub signature: Signature,
    /// Those of the shrunk plan. While that is being made there are none, so that the fault is not shrunk twice.
    pub ingredients: BTreeSet<String>,
    pub name: Option<String>,
}

#[derive(Default, Clone)]
struct Counts {
    scenarios: u64,
    passed: u64,
    with_known: u64,
    failed: u64,
    known: BTreeMap<String, u64>,
    skips: BTreeMap<String, u64>,
    /// By the place in [`Ledger::groups`].
    met: BTreeMap<usize, u64>,
    trouble: Option<String>,
}

pub struct Ledger {
    /// By ground.
    counts: Vec<Counts>,
    pub groups: Vec<Group>,
    /// How many batches and scenarios were handed out.
    pub batches: u64,
    pub started: u64,
}

impl Ledger {
    pub fn new(grounds: usize) -> Self {
        Self { counts: vec![Counts::default(); grounds], groups: Vec::new(), batches: 0, started: 0 }
    }

    pub fn group_of(&self, target: Target, signature: &Signature, ingredients: &BTreeSet<String>) -> Option<usize> {
        let alike = |at: &usize| (self.groups[*at].target, &self.groups[*at].signature) == (target, signature);
        let alike: Vec<_> = (0..self.groups.len()).filter(alike).collect();
        let same = alike.iter().find(|at| self.groups[**at].ingredients.is_subset(ingredients));
        same.or(alike.first().filter(|_| alike.len() >= MOST_ALIKE || signature.place.is_some())).copied()
    }

    /// `group` is that of its finding, if it has a new one.
    pub fn count(&mut self, ground: usize, tried: &Tried, group: Option<usize>) {
        let counts = &mut self.counts[ground];
        counts.scenarios += 1;
        tried.known.iter().for_each(|fault| *counts.known.entry(fault.clone()).or_default() += 1);
        match (group, &tried.skipped) {
            (Some(group), _) => {
                counts.failed += 1;
                *counts.met.entry(group).or_default() += 1;
            }
            _ if !tried.known.is_empty() => counts.with_known += 1,
            (_, Some(why)) if counts.skips.len() < MOST_SKIP_REASONS || counts.skips.contains_key(why) => {
                *counts.skips.entry(why.clone()).or_default() += 1
            }
            (_, Some(_)) => {}
            _ => counts.passed += 1,
        }
    }

    pub fn trouble(&mut self, ground: usize, why: String) {
        self.counts[ground].trouble.get_or_insert(why);
    }

    pub fn status(&self, elapsed: Duration) -> String {
        let scenarios: u64 = self.counts.iter().map(|counts| counts.scenarios).sum();
        let known: BTreeSet<_> = self.counts.iter().flat_map(|counts| counts.known.keys()).collect();
        let (rate, new) = (scenarios as f64 / elapsed.as_secs_f64(), self.groups.len());
        format!("{scenarios} scenarios, {rate:.1} a second; findings: {new} new, {} known", known.len())
    }

    /// Gives a planned case its counts, and the verdict of all of its scenarios.
    pub fn conclude(&self, ground: usize, elapsed: Duration, outcome: &mut Outcome) {
        let (counts, record) = (&self.counts[ground], &mut outcome.record);
        let Counts { scenarios, passed, with_known, failed, .. } = *counts;
        let skipped = scenarios - passed - with_known - failed;
        let row = [
            ("scenarios", scenarios),
            ("passed", passed),
            ("known", with_known),
            ("failed", failed),
            ("skipped", skipped),
        ];
        record.results = vec![Row::from_iter(row.map(|(name, count)| (name.to_owned(), Number::from(count))))];
        record.seconds = elapsed.as_secs_f64().round();
        let met = counts.met.iter().map(|(group, count)| {
            format!(
                "{count} of {scenarios} scenarios showed {}",
                self.groups[*group].name.as_deref().unwrap_or("a finding that was not stored")
            )
        });
        (record.verdict, record.reason) = match &counts.trouble {
            _ if failed > 0 => (Verdict::Fail, Some(Vec::from_iter(met.chain(counts.trouble.clone())).join("\n"))),
            Some(why) => (Verdict::Error, Some(why.clone())),
            None if passed == 0 => (Verdict::Skip, Some("the search ended before a scenario had passed on it".into())),
            None => (Verdict::Pass, None),
        };
        let lines = [("known fault", &counts.known), ("skipped", &counts.skips)].into_iter();
        let lines = lines
            .flat_map(|(kind, counted)| counted.iter().map(move |(what, count)| format!("{count} x {kind}: {what}\n")));
        outcome.logs.insert(Role::CLIENT, Some(lines.collect::<String>().into_bytes()));
    }
}
