//! Tests the ends of each bad link again, with partners that are known to be good, until the fault is placed. Start
//! at [`investigate`]. It is pure but for the function that runs a round.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::fleet::{Fleet, Link, Part, Seen};
use super::schedule::{self, Round};
use super::speed::{FEWEST_TESTS, Norms};
use crate::store::cluster::Fault;

/// A device is blamed once it has failed this many retests, and passed none.
const FAILURES_TO_BLAME: usize = 2;
/// Corruption may be rare, so its ends are tried this often before the path is blamed.
const MOST_RETESTS: usize = 4;
const PATH_RETESTS: usize = 2;

/// Tests a round's links. One that it leaves out was not tested, as after Ctrl-C.
pub type RunRound<'a> = &'a mut dyn FnMut(&Round) -> Vec<(Link, Seen)>;

pub struct Inquiry<'a> {
    fleet: &'a Fleet,
    pub norms: Norms<'a>,
    /// Every test, in order. The other fields name tests by their places here.
    pub tests: Vec<(Link, Seen)>,
    pub rounds: usize,
    pub retest_rounds: usize,
    /// Devices that work, by all that is known.
    pub good: HashSet<Part>,
    /// Each with the tests that it failed.
    pub bad: BTreeMap<Part, Vec<usize>>,
    /// Links that fail although both ends work, likewise.
    pub paths: BTreeMap<Link, Vec<usize>>,
    /// Whether a link that had been fast was slow when tested again, so that no slowness can be placed.
    pub drifted: bool,
}

/// What is known of a device at the end of a bad link.
#[derive(Default)]
struct Dossier {
    /// In the first rounds.
    failed: Vec<usize>,
    failed_retests: Vec<usize>,
    passes: usize,
    partners: Vec<Part>,
}

pub fn investigate<'a>(fleet: &'a Fleet, first: impl IntoIterator<Item = Round>, run: RunRound<'_>) -> Inquiry<'a> {
    let (good, bad, paths) = Default::default();
    let norms = Norms::new(fleet);
    let mut inquiry =
        Inquiry { fleet, norms, tests: Vec::new(), rounds: 0, retest_rounds: 0, good, bad, paths, drifted: false };
    for round in first {
        inquiry.tests.extend(run(&round));
        inquiry.rounds += 1;
    }
    inquiry.learn_norms(run);
    let surveyed = inquiry.tests.len();
    inquiry.retest_devices(run);
    inquiry.retest_paths(surveyed, run);
    inquiry
}

impl Inquiry<'_> {
    pub fn fault(&self, test: usize) -> Option<Fault> {
        match &self.tests[test] {
            (_, Seen::Faulty(fault, _)) => Some(*fault),
            (link, _) if !self.drifted && self.norms.of(*link).is_some_and(|norm| norm.compares(*link)) => {
                self.is_slow(test).then_some(Fault::Slow)
            }
            _ => None,
        }
    }

    fn is_slow(&self, test: usize) -> bool {
        let (link, Seen::Sound { speeds: [forth, back], .. }) = &self.tests[test] else { return false };
        self.norms.of(*link).is_some_and(|norm| norm.is_slow(forth.min(*back)))
    }

    fn has_passed(&self, test: usize) -> bool {
        matches!(self.tests[test].1, Seen::Sound { .. }) && self.fault(test).is_none()
    }

    fn test(&mut self, links: impl IntoIterator<Item = Link>, run: RunRound<'_>) {
        for round in schedule::pack(links) {
            self.tests.extend(run(&round));
            self.retest_rounds += 1;
        }
    }

    /// Where faults have left too few links of a kind to tell its usual speed, those are tested more often.
    fn learn_norms(&mut self, run: RunRound<'_>) {
        self.norms.learn(&self.tests);
        for _ in 1..FEWEST_TESTS {
            let sound = self.tests.iter().filter(|(_, seen)| matches!(seen, Seen::Sound { .. }));
            let few = BTreeSet::from_iter(sound.map(|(link, _)| *link).filter(|link| self.norms.of(*link).is_none()));
            if few.is_empty() || !self.tests.iter().any(|(_, seen)| matches!(seen, Seen::Faulty(..))) {
                return;
            }
            self.test(few, run);
            self.norms.learn(&self.tests);
        }
    }

    /// Gives the places of the new tests. A fast link of the first rounds is tested beside any that may be slow.
    fn retest(&mut self, links: Vec<Link>, run: RunRound<'_>) -> Vec<usize> {
        let is_about_speed = (0..self.tests.len()).any(|test| self.fault(test) == Some(Fault::Slow));
        let control =
            (0..self.tests.len()).find(|test| self.has_passed(*test) && !links.contains(&self.tests[*test].0));
        let control = control.filter(|_| is_about_speed && !links.is_empty()).map(|test| self.tests[test].0);
        let first = self.tests.len();
        self.test(links.into_iter().chain(control), run);
        let (controls, new): (Vec<_>, _) =
            (first..self.tests.len()).partition(|test| Some(self.tests[*test].0) == control);
        self.learn_norms(run);
        self.drifted |= controls.into_iter().any(|test| self.is_slow(test));
        new
    }

    fn retest_devices(&mut self, run: RunRound<'_>) {
        let mut open = BTreeMap::<Part, Dossier>::new();
        for test in (0..self.tests.len()).filter(|test| !self.has_passed(*test)) {
            self.tests[test].0.iter().for_each(|part| open.entry(*part).or_default().failed.push(test));
        }
        self.good = self.tests.iter().flat_map(|(link, _)| *link).filter(|part| !open.contains_key(part)).collect();
        for _ in 0..MOST_RETESTS {
            // With no good partner in reach, a device is tested with itself.
            let links = open.iter().map(|(part, own)| [*part, self.partner(*part, &own.partners).unwrap_or(*part)]);
            for test in self.retest(links.collect(), run) {
                let [part, partner] = self.tests[test].0;
                let own = open.entry(part).or_default();
                own.partners.push(partner);
                own.passes += usize::from(self.has_passed(test));
                own.failed_retests.extend((!self.has_passed(test)).then_some(test));
            }
            for (part, own) in &open {
                let faults = |tests: &[usize]| Vec::from_iter(tests.iter().filter_map(|test| self.fault(*test)));
                let (before, now) = (faults(&own.failed), faults(&own.failed_retests));
                let corrupts_again = [&before, &now].iter().all(|faults| faults.contains(&Fault::Corrupting));
                if corrupts_again || now.len() >= FAILURES_TO_BLAME && own.passes == 0 {
                    self.bad.insert(*part, [&own.failed[..], &own.failed_retests].concat());
                    self.good.remove(part);
                } else if own.passes > 0 {
                    self.good.insert(*part);
                }
            }
            open.retain(|part, own| {
                let is_unplaced =
                    |test: &usize| self.fault(*test) == Some(Fault::Corrupting) && !self.is_explained(*test);
                !self.bad.contains_key(part) && (own.passes == 0 || own.failed.iter().any(is_unplaced))
            });
        }
    }

    fn is_explained(&self, test: usize) -> bool {
        self.tests[test].0.iter().any(|part| self.bad.contains_key(part))
    }

    /// A good device of the nearest host that has one, and is not among those `tried` if there is a choice.
    pub fn partner(&self, part: Part, tried: &[Part]) -> Option<Part> {
        let on = |node: usize| {
            let same_place = Part { node, ..part };
            [same_place].into_iter().chain(self.fleet.parts(node)).find(|other| self.good.contains(other))
        };
        let fresh = self.fleet.neighbours(part.node).filter(|node| tried.iter().all(|other| other.node != *node));
        fresh.chain(self.fleet.neighbours(part.node)).find_map(on)
    }

    fn retest_paths(&mut self, surveyed: usize, run: RunRound<'_>) {
        let is_open = |test: &usize| {
            let has_failed = self.fault(*test).is_some_and(|fault| *test < surveyed || fault != Fault::Slow);
            has_failed && self.tests[*test].0.iter().all(|part| self.good.contains(part))
        };
        let mut paths = BTreeMap::<_, Vec<_>>::new();
        (0..self.tests.len()).filter(is_open).for_each(|test| paths.entry(self.tests[test].0).or_default().push(test));
        let mut has_passed = BTreeSet::new();
        for _ in 0..PATH_RETESTS {
            // A pass clears a link that was only slow. It does not make up for a failure.
            let is_settled = |link: &Link| has_passed.contains(link);
            for test in self.retest(paths.keys().copied().filter(|link| !is_settled(link)).collect(), run) {
                let link = self.tests[test].0;
                paths.entry(link).or_default().extend(self.fault(test).map(|_| test));
                has_passed.extend(self.has_passed(test).then_some(link));
            }
        }
        let has_failed =
            |tests: &[usize]| tests.iter().any(|test| self.fault(*test).is_some_and(|own| own != Fault::Slow));
        let is_slow = |tests: &[usize]| tests.len() > PATH_RETESTS && !self.drifted;
        paths.retain(|link, tests| has_failed(tests) || is_slow(tests) && !has_passed.contains(link));
        let cleared = Vec::from_iter(self.bad.iter().filter(|(_, tests)| !has_failed(tests)).map(|(part, _)| *part));
        for part in cleared.into_iter().filter(|_| self.drifted) {
            self.bad.remove(&part);
            self.good.insert(part);
        }
        self.paths = paths;
    }
}
