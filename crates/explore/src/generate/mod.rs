//! Draws scenarios from a seed. Start at [`plan`].
//!
//! Each scenario gets a random subset of [`Feature`]s, so that rare ones meet and a common fault does not hide the
//! rest. Passages of steps are then proposed freely, and one is kept only if the whole plan stays [legal](crate::legal).

mod objects;
mod settings;
mod setup;
mod transfers;

use fabcheck_scenario::language::Name;
use fabcheck_scenario::model::Stage;
use fastrand::Rng;

pub use self::settings::conditions;
use crate::legal::{self, State};
use crate::{Conditions, Family, Plan, Profile};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Feature {
    Messages,
    Tags,
    Writes,
    Reads,
    Atomics,
    Vectors,
    Flags,
    Inject,
    Data,
    Large,
    Empty,
    Unaligned,
    LateReceives,
    Ordered,
    Wildcards,
    Directed,
    Truncation,
    Peeks,
    Cancels,
    MultiRecv,
    Bursts,
    Regions,
    ReusedBuffers,
    Loopback,
    Addresses,
    Strangers,
    Leaving,
    LeavingEarly,
    Stages,
    Queries,
    BusyCloses,
    Counters,
    Selective,
    Sleeps,
    Threads,
    Refusals,
}

/// In how many scenarios of a hundred each is on. What ends a scenario or costs a process is rare.
#[rustfmt::skip]
const CHANCES: &[(Feature, u8)] = {
    use Feature::*;
    &[
        (Messages, 55), (Tags, 55), (Writes, 55), (Reads, 35), (Atomics, 25), (Vectors, 40), (Flags, 40), (Inject, 50),
        (Data, 50), (Large, 50), (Empty, 35), (Unaligned, 25), (LateReceives, 55), (Ordered, 50), (Wildcards, 25),
        (Directed, 20), (Truncation, 8), (Peeks, 15), (Cancels, 15), (MultiRecv, 15), (Bursts, 25), (Regions, 20),
        (ReusedBuffers, 12), (Loopback, 10), (Addresses, 25), (Strangers, 12), (Leaving, 22), (LeavingEarly, 8),
        (Stages, 30), (Queries, 35), (BusyCloses, 15), (Counters, 35), (Selective, 12), (Sleeps, 15), (Threads, 30),
        (Refusals, 15),
    ]
};

type Steps = Vec<String>;
/// Proposes steps, given the state before them. It need not be legal.
type Passage = fn(&mut Draw, &State) -> Option<Steps>;

struct Draw {
    rng: Rng,
    profile: Profile,
    features: Vec<Feature>,
    labels: u32,
}

/// The seed of part `number` of what has `seed`.
pub fn derive(seed: u64, number: u64) -> u64 {
    Rng::with_seed(Rng::with_seed(seed).u64(..) ^ number.wrapping_mul(0x9e37_79b9_7f4a_7c15)).u64(..)
}

/// The same arguments give the same plan.
pub fn plan(profile: &Profile, conditions: &Conditions, seed: u64) -> Plan {
    use Feature::*;
    let mut draw = Draw::new(profile, seed);
    let mut plan = Plan { conditions: conditions.clone(), setup: draw.setup(), steps: draw.cast() };
    let opened = plan.steps.len();
    let passages = draw.weighted(&[
        (None, 8, Draw::traffic),
        (Some(Peeks), 4, Draw::peek),
        (Some(Cancels), 3, Draw::cancel),
        (Some(MultiRecv), 4, Draw::multi_recv),
        (Some(Bursts), 3, Draw::burst),
        (Some(Regions), 3, Draw::region),
        (Some(ReusedBuffers), 3, Draw::reused_buffer),
        (Some(Addresses), 3, Draw::address_change),
        (Some(Strangers), 2, Draw::address_change),
        (Some(Leaving), 4, Draw::leaving),
        (Some(LeavingEarly), 3, Draw::leaving_early),
        (Some(Stages), 3, Draw::stages),
        (Some(Sleeps), 4, Draw::sleep),
    ]);
    let interludes = draw.weighted(&[
        (None, 2, Draw::progress),
        (Some(Addresses), 3, Draw::address_change),
        (Some(Strangers), 3, Draw::address_change),
        (Some(Queries), 6, Draw::query),
        (Some(BusyCloses), 1, Draw::busy_close),
        (Some(Counters), 1, Draw::counter),
        (Some(Sleeps), 2, Draw::nap),
    ]);
    if draw.has(Threads) && !draw.has(Sleeps) && draw.chance(50) {
        (0..2).for_each(|_| draw.add(&mut plan, opened, Draw::progress_thread));
    }
    if draw.has(Stages) && draw.chance(50) {
        draw.add(&mut plan, opened, Draw::stages);
    }
    for _ in 0..draw.rng.u8(3..=8) {
        let (passage, end) = (draw.pick(&passages), plan.steps.len());
        draw.add(&mut plan, end, passage);
    }
    for _ in 0..draw.rng.usize(..=interludes.len()) {
        let (interlude, at) = (draw.pick(&interludes), draw.rng.usize(opened..=plan.steps.len()));
        draw.add(&mut plan, at, interlude);
    }
    for (feature, ending) in [(Addresses, Draw::forget_all as Passage), (Refusals, Draw::refusal)] {
        let end = plan.steps.len();
        if draw.has(feature) && (feature == Refusals || draw.chance(60)) {
            draw.add(&mut plan, end, ending);
        }
    }
    plan
}

impl Draw {
    fn new(profile: &Profile, seed: u64) -> Self {
        use Feature::*;
        let mut rng = Rng::with_seed(seed);
        let is_offered = |feature: &Feature| match feature {
            Tags | Ordered | Wildcards | Directed | Peeks | Cancels | MultiRecv => profile.matches,
            Writes | Reads | Regions => profile.rma,
            Atomics => profile.atomics,
            BusyCloses => profile.family != Family::Rxm,
            Inject => profile.reliable,
            LateReceives | LeavingEarly | Sleeps => profile.reliable,
            _ => true,
        };
        let drawn = CHANCES.iter().filter(|(_, chance)| rng.u8(..100) < *chance);
        let mut features: Vec<_> = drawn.map(|(feature, _)| *feature).filter(is_offered).collect();
        if !features.iter().any(|feature| [Messages, Tags, Writes, Reads, Atomics].contains(feature)) {
            features.push(Messages);
        }
        Self { rng, profile: *profile, features, labels: 0 }
    }

    /// Puts a passage in before step `at`, if one of a few tries is legal.
    fn add(&mut self, plan: &mut Plan, at: usize, passage: Passage) {
        let before = Plan { steps: plan.steps[..at].to_vec(), ..plan.clone() };
        let Ok(state) = State::after(&self.profile, &before) else { return };
        for _ in 0..4 {
            let Some(steps) = passage(self, &state) else { continue };
            let longer = Plan { steps: [&before.steps, &steps, &plan.steps[at..]].concat(), ..plan.clone() };
            if legal::check(&self.profile, &longer).is_ok() {
                *plan = longer;
                return;
            }
        }
    }

    /// Each passage whose feature is on, as often as its weight says.
    fn weighted(&self, all: &[(Option<Feature>, usize, Passage)]) -> Vec<Passage> {
        let on = all.iter().filter(|(feature, ..)| feature.is_none_or(|feature| self.has(feature)));
        on.flat_map(|&(_, weight, passage)| std::iter::repeat_n(passage, weight)).collect()
    }

    fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn uses(&mut self, feature: Feature, percent: u8) -> bool {
        self.has(feature) && self.chance(percent)
    }

    fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        among[self.rng.usize(..among.len())]
    }

    /// One of these words.
    fn word(&mut self, words: &'static str) -> &'static str {
        self.pick(&Vec::from_iter(words.split_whitespace()))
    }

    fn label(&mut self, letter: char) -> String {
        self.labels += 1;
        format!("{letter}{}", self.labels)
    }

    fn enabled(&mut self, state: &State) -> Option<Name> {
        let enabled: Vec<_> = state.ends.iter().filter(|end| end.stage == Stage::Enabled).collect();
        self.rng.choice(enabled).map(|end| end.name)
    }

    /// An endpoint, and one that it can transmit to.
    fn route(&mut self, state: &State) -> Option<(Name, Name)> {
        let from = self.enabled(state)?;
        if self.uses(Feature::Loopback, 25) {
            return Some((from, from));
        }
        let at = state.named(from).ok()?;
        let is_peer =
            |&(peer, end): &(usize, &legal::End)| peer != at && end.stage == Stage::Enabled && state.knows(at, peer);
        let peers: Vec<_> = state.ends.iter().enumerate().filter(is_peer).collect();
        self.rng.choice(peers).map(|(_, end)| (from, end.name))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn plans(count: u64) -> impl Iterator<Item = (Profile, Plan)> {
        let one =
            |profile: Profile, seed| (profile, plan(&profile, &conditions(&profile, seed, true, &|_| true), seed));
        Profile::ALL
            .into_iter()
            .flat_map(move |family| (0..count).map(move |seed| one(Profile::of(family), derive(1, seed))))
    }

    #[test]
    fn a_seed_gives_one_legal_plan() {
        for ((profile, plan), (_, again)) in plans(10).zip(plans(10)) {
            assert_eq!(plan, again);
            assert_eq!(legal::check(&profile, &plan), Ok(()), "{}", plan.yaml());
        }
        assert!(plans(10).map(|(_, plan)| plan.yaml()).collect::<BTreeSet<_>>().len() > 65);
    }

    #[test]
    fn every_transfer_call_and_kind_of_step_is_drawn() {
        let all: Vec<_> = plans(90).flat_map(|(_, plan)| plan.steps).collect();
        let actions: BTreeSet<_> = all.iter().filter_map(|step| step.split(' ').nth(1)).collect();
        let wanted = "send sendv sendmsg inject senddata injectdata tsend tsendv tsendmsg tinject tsenddata tinjectdata \
            recv recvv recvmsg trecv trecvv trecvmsg read readv readmsg write writev writemsg inject_write writedata \
            inject_writedata atomic atomicv atomicmsg inject_atomic fetch_atomic fetch_atomicv fetch_atomicmsg \
            compare_atomic compare_atomicv compare_atomicmsg open bind enable close exit cancel remap mr_reg getinfo \
            getopt setopt av_insert av_remove av_lookup cq_sread cq_signal trywait cntr_wait cntr_add";
        let missing: Vec<_> = wanted.split_whitespace().filter(|action| !actions.contains(action)).collect();
        assert!(missing.is_empty(), "{missing:?}");
    }

    #[test]
    fn real_hosts_get_no_device_behaviour_and_a_build_no_variable_that_it_lacks() {
        let profile = Profile::of(Family::Efa);
        assert!((0..50).all(|seed| conditions(&profile, seed, false, &|_| false) == Conditions::default()));
        assert!((0..50).any(|seed| conditions(&profile, seed, true, &|_| false).faults.contains_key("reorder")));
    }
}
