//! The search itself. It goes in batches: a few plans under one draw of conditions, in one set of processes.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use fabcheck_explore::alike::{self, Signature};
use fabcheck_explore::{Plan, generate};
use fabcheck_scenario::model::Finding;

use super::Request;
use super::finding::Inquiry;
use super::ledger::{Group, Ledger};
use super::subject::Subject;
use super::trials::{self, Place, Tried};
use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::base::role::Role;
use crate::base::side::Sides;
use crate::engine::lease::Lease;
use crate::engine::machine::OnWait;
use crate::engine::testbed::Testbed;
use crate::spec::plan::Case;
use crate::spec::scenario::Target;
use crate::spec::scenario::known::Fault;
use crate::store::outcome::Outcome;

/// Enough to spread the cost of starting processes, and few enough that a minute sees many conditions.
const PLANS_IN_A_BATCH: u64 = 8;

/// A target and a build that can be searched.
pub struct Ground {
    pub target: Target,
    pub build: Option<String>,
    /// The places of the pairs that can run it.
    pairs: Vec<usize>,
    /// The variables that the build defines.
    variables: BTreeSet<String>,
}

pub struct Search<'a> {
    pub request: &'a Request,
    pub testbed: &'a Testbed,
    pub grounds: Vec<Ground>,
    /// Read once, so that their files may be edited while the search goes on.
    pub known: Vec<Arc<Fault>>,
    pub ledger: Mutex<Ledger>,
    pub began: Instant,
    pub cancel: &'a Cancel,
    pub on_wait: OnWait<'a>,
}

impl Ground {
    pub fn new(case: &Case, pairs: &[usize], testbed: &Testbed, cancel: &Cancel, on_wait: OnWait<'_>) -> Result<Self> {
        let first = (testbed, &testbed.pairs[pairs[0]]);
        let (_, prepared) = trials::prepare(first, case, &mut Lease::default(), (cancel, on_wait))?;
        Ok(Self {
            target: case.program.scenarios().and_then(|own| own.target).expect("a planned case has a target"),
            build: case.libfabric.client.clone(),
            pairs: pairs.to_vec(),
            variables: prepared[Role::CLIENT].1.probe.variables.keys().cloned().collect(),
        })
    }

    /// Its share of the batches. efa has by far the most code, and a datagram endpoint the least.
    fn weight(&self) -> usize {
        match self.target {
            Target::Efa => 8,
            Target::EfaDirect => 5,
            Target::Shm => 3,
            Target::EfaLocal | Target::Tcp | Target::Rxm => 2,
            Target::EfaDgram => 1,
        }
    }
}

impl Search<'_> {
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_over(&self, ledger: &Ledger) -> bool {
        let Request { time, scenarios, fail_fast, .. } = *self.request;
        time.is_some_and(|time| self.began.elapsed() >= time)
            || scenarios.is_some_and(|most| ledger.started >= most)
            || fail_fast && !ledger.groups.is_empty()
    }

    /// Runs batches on one pair, until the search is over or the pair is lost.
    pub fn work(&self, pair: usize, found: &dyn Fn(Outcome)) {
        let Self { request, testbed, cancel, on_wait, .. } = *self;
        let place = Place {
            testbed,
            pair: &testbed.pairs[pair],
            overrides: &request.overrides,
            known: &self.known,
            cancel,
            on_wait,
        };
        let own: Vec<_> = (0..self.grounds.len()).filter(|at| self.grounds[*at].pairs.contains(&pair)).collect();
        let weighted: Vec<_> = own.iter().flat_map(|&at| std::iter::repeat_n(at, self.grounds[at].weight())).collect();
        while !own.is_empty() {
            let mut ledger = self.ledger();
            if self.is_over(&ledger) {
                return;
            }
            let turn = ledger.batches;
            ledger.batches += 1;
            drop(ledger);
            let number = request.shard.map_or(turn, |shard| turn * shard.count as u64 + shard.number as u64 - 1);
            let mut rng = fastrand::Rng::with_seed(generate::derive(request.seed, number));
            // Each is searched once before chance decides.
            let ground = own.get(turn as usize).copied().unwrap_or(weighted[rng.usize(..weighted.len())]);
            let (target, local) = (self.grounds[ground].target, [Target::Shm, Target::EfaLocal]);
            // Unlike releases cannot share memory.
            let can_serve =
                |at: &usize| *at == ground || self.grounds[*at].target == target && !local.contains(&target);
            let server = rng.choice(own.iter().copied().filter(can_serve).collect::<Vec<_>>()).unwrap_or(ground);
            match self.batch(place, Sides { server, client: ground }, rng.u64(..), found) {
                Ok(()) => {}
                Err(Error::Interrupted(_)) => return,
                Err(error) => return self.ledger().trouble(ground, error.to_string()),
            }
        }
    }

    fn batch(&self, place: Place<'_>, grounds: Sides<usize>, seed: u64, found: &dyn Fn(Outcome)) -> Result<()> {
        let sides = Sides::from_fn(|side| &self.grounds[grounds[side]]);
        let subject = Subject { target: sides.client.target, builds: Sides::from_fn(|side| sides[side].build.clone()) };
        let is_free = |name: &str| {
            sides.iter().all(|(_, own)| own.variables.contains(name)) && !self.request.overrides.env.contains_key(name)
        };
        let emulated = [&place.pair.server, &place.pair.client].iter().all(|name| self.testbed.hosts[*name].emulated);
        let (profile, mut numbers) = (subject.profile(), 0..PLANS_IN_A_BATCH);
        let conditions = generate::conditions(&profile, seed, emulated, &is_free);
        let first = Plan { conditions: conditions.clone(), ..Plan::of("", "a getname") };
        while !numbers.is_empty() {
            let news = place.with_trials(&subject, &first, |trials| {
                for number in &mut numbers {
                    if !self.may_start() {
                        continue;
                    }
                    let plan = generate::plan(&profile, &conditions, generate::derive(seed, number));
                    let ingredients = alike::ingredients(&plan);
                    let is_met = |own: &Finding| {
                        self.ledger().group_of(subject.target, &Signature::of(own), &ingredients).is_some()
                    };
                    let tried = trials.run(&plan, &is_met)?;
                    if let Some((group, finding)) = self.file(grounds.client, &ingredients, &tried) {
                        return Ok(Some((group, finding, plan, tried)));
                    }
                }
                Ok(None)
            })?;
            if let Some((group, finding, plan, tried)) = news {
                let builds =
                    self.grounds.iter().filter(|own| own.target == subject.target).map(|own| own.build.clone());
                let inquiry = Inquiry {
                    place,
                    request: self.request,
                    began: self.began,
                    builds: builds.collect(),
                    subject: subject.clone(),
                    signature: Signature::of(&finding),
                };
                let (ingredients, outcome) = inquiry.hand_over(plan, (finding, tried));
                let (mut ledger, name) = (self.ledger(), outcome.record.name.clone());
                let is_new = ledger.groups.iter().all(|other| other.name.as_ref() != Some(&name));
                (ledger.groups[group].ingredients, ledger.groups[group].name) = (ingredients, Some(name));
                is_new.then(|| found(outcome));
            }
        }
        Ok(())
    }

    fn may_start(&self) -> bool {
        let mut ledger = self.ledger();
        let may = !self.is_over(&ledger);
        ledger.started += u64::from(may);
        may
    }

    /// Counts a scenario. If it has a finding that belongs to no group, gives that and the place of its new group.
    fn file(&self, ground: usize, ingredients: &BTreeSet<String>, tried: &Tried) -> Option<(usize, Finding)> {
        let (mut ledger, target) = (self.ledger(), self.grounds[ground].target);
        let groups: Vec<_> =
            tried.new.iter().map(|own| ledger.group_of(target, &Signature::of(own), ingredients)).collect();
        let Some(finding) = groups.iter().position(Option::is_none).map(|at| tried.new[at].clone()) else {
            ledger.count(ground, tried, groups.first().copied().flatten());
            return None;
        };
        let group = ledger.groups.len();
        ledger.groups.push(Group {
            target,
            signature: Signature::of(&finding),
            ingredients: BTreeSet::new(),
            name: None,
        });
        ledger.count(ground, tried, Some(group));
        Some((group, finding))
    }
}
