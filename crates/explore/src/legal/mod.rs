//! Whether an application may take a plan's steps, and the model can judge them. Start at [`check`].
//!
//! The sequencer refuses what it cannot do at all. This refuses what it would do, and then blame on the provider:
//! removing an address that is in use, or waiting behind a message that has no receive. It knows only the steps
//! that are generated, and errs on the side of refusing.

mod matching;
#[cfg(test)]
mod tests;
mod transfers;

use std::collections::{BTreeMap, BTreeSet};

use fabcheck_scenario::abi;
use fabcheck_scenario::language::{Action, Name, OBJECTS, Step, expr};
use fabcheck_scenario::model::Stage;

use self::matching::Traffic;
use crate::{Plan, Profile};

/// The error names the rule that is broken.
pub type Legal<T = ()> = Result<T, String>;

/// A blocking call with a longer timeout must have something to return for.
const BRIEF_MS: u64 = 100;

fn require(holds: bool, rule: &str) -> Legal {
    if holds { Ok(()) } else { Err(rule.to_owned()) }
}

/// An endpoint. A name that is opened again is a new one.
#[derive(Debug, Clone)]
pub struct End {
    pub name: Name,
    pub stage: Stage,
    pub counters: u64,
    av: usize,
    inserts: bool,
    waits: bool,
    /// Its process has not ended.
    alive: bool,
}

/// A labelled buffer or region.
#[derive(Debug, Clone)]
struct Area {
    end: usize,
    size: u64,
    is_region: bool,
    in_use: bool,
    /// Some use was local, so it can have no other until that is over.
    local: bool,
}

/// What the next step must be.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Owed {
    /// After `FI_MORE`, another transfer of this kind from this endpoint.
    More(usize, u64),
    /// A message for the endpoint that sleeps.
    Message(usize),
    /// After an error that may disable the endpoint, nothing.
    End,
}

pub struct State {
    profile: Profile,
    setup: Step,
    loopbacks: Vec<Name>,
    pub ends: Vec<End>,
    /// The endpoints that each address vector holds.
    avs: Vec<BTreeSet<usize>>,
    areas: BTreeMap<String, Area>,
    traffic: Traffic,
    /// From and to, of the transfers since the last wait.
    active: BTreeSet<(usize, usize)>,
    /// The same of those that may never end, since one side has left.
    stranded: BTreeSet<(usize, usize)>,
    /// Transmits that may not be able to leave their queue yet.
    held: u64,
    owed: Option<Owed>,
}

/// Checks the whole plan.
pub fn check(profile: &Profile, plan: &Plan) -> Legal {
    let mut state = State::after(profile, plan)?;
    require(matches!(state.owed, None | Some(Owed::End)), "the last step needs another")?;
    state.settle()
}

impl State {
    /// The state after the plan's last step, before the wait that follows it.
    pub fn after(profile: &Profile, plan: &Plan) -> Legal<Self> {
        let scenario = plan.scenario()?;
        let mut state = Self {
            profile: *profile,
            setup: scenario.setup.clone(),
            loopbacks: scenario.loopbacks(),
            ends: Vec::new(),
            avs: Vec::new(),
            areas: BTreeMap::new(),
            traffic: Traffic::default(),
            active: BTreeSet::new(),
            stranded: BTreeSet::new(),
            held: 0,
            owed: None,
        };
        let leading = &scenario.steps[..scenario.steps.len() - scenario.body().len()];
        let named: BTreeSet<_> = leading.iter().map(|step| step.subject).collect();
        require(named.len() == leading.len(), "an endpoint is opened once")?;
        for step in scenario.opening().steps.iter().chain(scenario.body()) {
            state.take(step).map_err(|rule| format!("in `{}`: {rule}", step.text))?;
        }
        Ok(state)
    }

    pub fn named(&self, name: Name) -> Legal<usize> {
        self.ends.iter().rposition(|end| end.name == name).ok_or_else(|| "it has not been opened".to_owned())
    }

    /// Whether `at` has the address of `peer`.
    pub fn knows(&self, at: usize, peer: usize) -> bool {
        self.avs[self.ends[at].av].contains(&peer)
    }

    /// A limit counts as the most that it can be.
    fn number(&self, step: &Step, key: &str) -> Option<u64> {
        let limit = |name: &str| match name {
            "inject_size" => self.profile.most_injected(),
            "max_size" => 9000,
            "i" => 0,
            _ => 4,
        };
        expr::evaluate(step.get(key)?, &limit).ok()
    }

    fn is_selective(&self) -> bool {
        self.setup.get("selective").is_some()
    }

    fn is_quiet(&self) -> bool {
        self.active.is_empty() && self.stranded.is_empty()
    }

    fn take(&mut self, step: &Step) -> Legal {
        let owed = self.owed.take();
        if let Action::Post(verb, form) = step.action {
            return self.post(step, verb, form, owed);
        }
        require(owed.is_none(), "the step before it needs another")?;
        let name = match (step.action, step.subject) {
            (Action::Wait, None) if step.what.is_empty() => return self.settle(),
            (Action::Progress | Action::GetInfo, None) => return Ok(()),
            (Action::Open, Some(name)) => return self.open(step, name),
            (_, name) => name.ok_or("it is not generated")?,
        };
        let at = self.named(name)?;
        let End { stage, alive, .. } = self.ends[at];
        require(alive && stage != Stage::Closed, "the endpoint is closed")?;
        match step.action {
            Action::GetOpt | Action::GetInfo => Ok(()),
            Action::SetOpt => require(stage != Stage::Enabled, "options are set before fi_enable"),
            Action::Bind => {
                require(stage == Stage::Created, "it is bound").map(|()| self.ends[at].stage = Stage::Bound)
            }
            Action::Enable => require(stage == Stage::Bound, "it is not bound").map(|()| self.enable(at)),
            Action::Close => self.close(step, at),
            _ if stage != Stage::Enabled => Err("it is not enabled".into()),
            Action::Progress | Action::ProgressThread | Action::GetName | Action::QueryAtomic | Action::ReadErr => {
                Ok(())
            }
            Action::Exit => {
                for other in
                    (0..self.ends.len()).filter(|&other| self.ends[other].name.rank == name.rank).collect::<Vec<_>>()
                {
                    self.leave(other);
                    self.ends[other].alive = false;
                }
                Ok(())
            }
            Action::Buffer | Action::Register(_) => {
                let (size, is_region) = (self.number(step, "size").unwrap_or(4096), step.action != Action::Buffer);
                let area = Area { end: at, size, is_region, in_use: false, local: false };
                require(
                    self.areas.insert(step.get("as").unwrap_or_default().into(), area).is_none(),
                    "the label is taken",
                )
            }
            Action::Remap => self.idle_area(step, at, false).and_then(|()| self.settle()),
            Action::Cancel => self.traffic.cancel(at, &step.what[0]),
            Action::Insert | Action::Remove | Action::Lookup | Action::StrAddr => self.addresses(step, at),
            Action::Sread | Action::TryWait | Action::Signal => self.sleep(step, at),
            Action::CounterWait | Action::CounterChange { .. } => self.count(step, at),
            _ => Err("it is not generated".into()),
        }
    }

    fn open(&mut self, step: &Step, name: Name) -> Legal {
        require(self.named(name).ok().is_none_or(|old| self.ends[old].stage == Stage::Closed), "it is open already")?;
        let step = &Step { keys: [&self.setup.keys[..], &step.keys].concat(), ..step.clone() };
        let first = self.ends.iter().find(|end| end.alive && end.name.rank == name.rank);
        let shared = first.filter(|_| matches!(step.get("share"), Some("av" | "all"))).map(|first| first.av);
        let av = shared.unwrap_or_else(|| {
            self.avs.push(BTreeSet::new());
            self.avs.len() - 1
        });
        let stage = match step.get("until") {
            Some("created") => Stage::Created,
            Some("bound") => Stage::Bound,
            _ => Stage::Enabled,
        };
        // The queues of an endpoint that is not enabled are not read, and it may share them.
        require(stage == Stage::Enabled || self.active.is_empty(), "a transfer needs the queues")?;
        self.ends.push(End {
            name,
            stage,
            av,
            counters: self.number(step, "counters").unwrap_or(0),
            inserts: self.number(step, "insert") != Some(0),
            waits: step.get("wait").is_some(),
            alive: true,
        });
        if stage == Stage::Enabled {
            self.enable(self.ends.len() - 1);
        }
        Ok(())
    }

    fn enable(&mut self, new: usize) {
        self.ends[new].stage = Stage::Enabled;
        let to_itself = self.loopbacks.contains(&self.ends[new].name);
        for other in (0..self.ends.len()).filter(|&other| self.ends[other].stage == Stage::Enabled) {
            for (at, peer) in [(new, other), (other, new)] {
                if self.ends[at].inserts && (other != new || to_itself) {
                    self.avs[self.ends[at].av].insert(peer);
                }
            }
        }
    }

    fn leave(&mut self, end: usize) {
        self.ends[end].stage = Stage::Closed;
        self.stranded.extend(self.active.iter().filter(|pair| pair.0 == end || pair.1 == end));
        self.traffic.left(end);
    }

    fn close(&mut self, step: &Step, at: usize) -> Legal {
        let End { stage, counters, .. } = self.ends[at];
        match step.what.first().map(String::as_str) {
            None => self.leave(at),
            // Each of these must be refused, and so changes nothing.
            Some(object) if OBJECTS.contains(&object) => {
                require(stage != Stage::Created && (object != "counter" || counters != 0), "it is not in use")?
            }
            Some(label) => {
                self.idle_area(step, at, true)?;
                self.areas.remove(label);
            }
        }
        Ok(())
    }

    fn idle_area(&self, step: &Step, at: usize, is_region: bool) -> Legal {
        let area = self.areas.get(&step.what[0]).ok_or("there is no such memory")?;
        let is_over = !area.in_use && self.stranded.is_empty() && !self.is_selective();
        require(area.end == at && area.is_region == is_region && is_over, "the memory may be in use")
    }

    fn addresses(&mut self, step: &Step, at: usize) -> Legal {
        let av = self.ends[at].av;
        for name in step.addressed() {
            let peer = self.named(name)?;
            require(self.ends[peer].stage >= Stage::Enabled, "it has no address")?;
            let is_here = |end: usize| self.ends[end].av == av;
            let between = |&(from, to): &(usize, usize)| is_here(from) && to == peer || is_here(to) && from == peer;
            let in_use = self.active.iter().chain(&self.stranded).any(between) || self.traffic.awaits(peer);
            match step.action {
                Action::Insert => {
                    require(self.ends[peer].stage == Stage::Enabled, "it has left")?;
                    require(self.avs[av].insert(peer), "it is inserted already")?
                }
                // fi_av(3) leaves operations in progress undefined. Without a completion, one may still be.
                Action::Remove => {
                    require(!in_use && !self.is_selective(), "the address is in use")?;
                    require(self.avs[av].remove(&peer), "it is not inserted")?
                }
                _ => require(self.knows(at, peer), "it is not inserted")?,
            }
        }
        Ok(())
    }

    fn sleep(&mut self, step: &Step, at: usize) -> Legal {
        require(self.ends[at].waits, "the queue has no wait object")?;
        let is_brief = self.number(step, "timeout").is_some_and(|ms| ms <= BRIEF_MS);
        if step.action == Action::Signal || is_brief {
            return Ok(());
        }
        require(self.is_quiet(), "a long sleep starts from rest")?;
        self.owed = step.get("signal").is_none().then_some(Owed::Message(at));
        Ok(())
    }

    fn count(&mut self, step: &Step, at: usize) -> Legal {
        let counter = self.number(step, "counter").unwrap_or(0);
        require(self.ends[at].counters & counter != 0, "there is no such counter")?;
        require(self.stranded.is_empty(), "the count is not known")?;
        match step.action {
            Action::CounterChange { set: true, .. } => self.settle(),
            Action::CounterWait => {
                // Only the counter's own endpoint is sure to make progress meanwhile.
                let rank = self.ends[at].name.rank;
                let alone = self.ends.iter().filter(|end| end.name.rank == rank).count() == 1;
                require(alone && counter & (abi::REMOTE_READ | abi::REMOTE_WRITE) == 0, "it may never be reached")?;
                require(self.traffic.unmatched().is_empty(), "it may never be reached")
            }
            _ => Ok(()),
        }
    }

    /// A `wait`.
    fn settle(&mut self) -> Legal {
        let ordered = self.setup.get("tx_attr.msg_order").and(self.setup.get("rx_attr.msg_order")).is_some();
        let format = self.number(&self.setup, "format").unwrap_or(abi::CQ_FORMAT_TAGGED);
        self.traffic.settle(ordered, format)?;
        self.active.clear();
        self.held = if self.stranded.is_empty() { 0 } else { self.held };
        self.areas.values_mut().for_each(|area| (area.in_use, area.local) = (false, false));
        Ok(())
    }
}
