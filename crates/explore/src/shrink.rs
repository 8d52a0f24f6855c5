//! Makes a plan smaller for as long as it fails alike. Start at [`shrink`].

use std::collections::BTreeSet;

use fabcheck_scenario::language::{Action, Step, call_name};
use fabcheck_scenario::wire::Form;

use crate::{Conditions, Plan, Profile, legal};

/// Runs a plan, and says whether it failed alike. `None` ends the shrinking, as when time is up.
pub type Fails<'a> = &'a mut dyn FnMut(&Plan) -> Option<bool>;

struct Shrinker<'a> {
    profile: &'a Profile,
    best: Plan,
    tried: BTreeSet<String>,
    fails: Fails<'a>,
}

/// Only [legal] plans are tried, so the result is still one that an application may run.
pub fn shrink<'a>(profile: &'a Profile, plan: &Plan, fails: Fails<'a>) -> Plan {
    let mut shrinker = Shrinker { profile, best: plan.clone(), tried: BTreeSet::new(), fails };
    while shrinker.round() == Some(true) {}
    shrinker.best
}

impl Shrinker<'_> {
    /// Says whether the plan became smaller. Large cuts come first, since each try costs a run.
    fn round(&mut self) -> Option<bool> {
        let before = self.best.clone();
        self.offer(Plan { conditions: Conditions::default(), ..self.best.clone() })?;
        let mut len = self.best.steps.len();
        while len > 1 {
            len = if len > 6 { len / 2 } else { len - 1 };
            self.cut_steps(len)?;
        }
        self.offer(Plan { setup: Vec::new(), ..self.best.clone() })?;
        for simpler in [without_a_pair, without_a_setting, with_a_simpler_step] {
            while self.take_first(simpler(&self.best))? {}
        }
        Some(self.best != before)
    }

    /// Tries to leave out `len` steps in a row, from the end on.
    fn cut_steps(&mut self, len: usize) -> Option<()> {
        let mut end = self.best.steps.len();
        while end >= len {
            let mut plan = self.best.clone();
            plan.steps.drain(end - len..end);
            // Most cuts are not legal, and those cost no run. So only a cut that was run is stepped over whole.
            let was_run = self.is_worth_a_run(&plan);
            end -= if self.offer(plan)? || was_run { len } else { 1 };
        }
        Some(())
    }

    fn take_first(&mut self, plans: Vec<Plan>) -> Option<bool> {
        for plan in plans {
            if self.offer(plan)? {
                return Some(true);
            }
        }
        Some(false)
    }

    fn is_worth_a_run(&self, plan: &Plan) -> bool {
        *plan != self.best && !self.tried.contains(&plan.yaml()) && legal::check(self.profile, plan).is_ok()
    }

    fn offer(&mut self, plan: Plan) -> Option<bool> {
        if !self.is_worth_a_run(&plan) {
            return Some(false);
        }
        self.tried.insert(plan.yaml());
        let fails = (self.fails)(&plan)?;
        if fails {
            self.best = plan;
        }
        Some(fails)
    }
}

/// Two steps that may only go together, such as a send and its receive.
fn without_a_pair(plan: &Plan) -> Vec<Plan> {
    let is_message = |at: &usize| ["send", "recv", "inject", "av_"].iter().any(|word| plan.steps[*at].contains(word));
    let messages: Vec<_> = (0..plan.steps.len()).filter(is_message).collect();
    let pairs = messages
        .iter()
        .flat_map(|&one| messages.iter().filter(move |&&other| other > one).map(move |&other| [other, one]));
    let without = |pair: [usize; 2]| {
        let mut plan = plan.clone();
        pair.into_iter().for_each(|at| drop(plan.steps.remove(at)));
        plan
    };
    pairs.map(without).collect()
}

fn without_a_setting(plan: &Plan) -> Vec<Plan> {
    let mut plans = Vec::new();
    for (part, (_, values)) in plan.conditions.parts().into_iter().enumerate() {
        for name in values.keys() {
            let mut plan = plan.clone();
            plan.conditions.parts_mut()[part].remove(name);
            plans.push(plan);
        }
    }
    // The orders of the two directions only mean something together.
    for key in plan.setup.iter().map(|word| if word.contains("msg_order") { "msg_order" } else { word }) {
        let setup = plan.setup.iter().filter(|word| !word.contains(key)).cloned().collect();
        plans.push(Plan { setup, ..plan.clone() });
    }
    plans
}

/// A step without its keys, in the plain form of its call, without one key, or without one flag.
fn with_a_simpler_step(plan: &Plan) -> Vec<Plan> {
    let mut plans = Vec::new();
    for (at, step) in plan.steps.iter().enumerate().filter_map(|(at, text)| Some((at, Step::parse(text).ok()?))) {
        let words: Vec<_> = step.text.split(' ').collect();
        let keeping = |keep: &dyn Fn(&str) -> bool| {
            Vec::from_iter(words.iter().copied().filter(|word| !word.contains('=') || keep(word))).join(" ")
        };
        let mut texts = Vec::new();
        if let Action::Post(verb, form) = step.action {
            let plain = |text: String| text.replacen(call_name(verb, form), call_name(verb, Form::Plain), 1);
            let bare = keeping(&|word| ["to=", "tag=", "size=", "as="].iter().any(|key| word.starts_with(key)));
            texts.extend([plain(bare), plain(step.text.clone())]);
        }
        texts.extend(words.iter().map(|dropped| keeping(&|word| word != *dropped)));
        for flag in step.get("flags").into_iter().flat_map(|flags| flags.split('|')) {
            texts.extend([format!("{flag}|"), format!("|{flag}")].map(|cut| step.text.replace(&cut, "")));
        }
        for text in texts {
            let mut plan = plan.clone();
            plan.steps[at] = text;
            plans.push(plan);
        }
    }
    plans
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Family, generate};

    #[test]
    fn a_fault_of_one_call_shrinks_to_that_call_through_legal_plans() {
        let profile = Profile::of(Family::Efa);
        let has_it = |plan: &Plan| plan.steps.iter().any(|step| step.contains(" inject_write "));
        let conditions = generate::conditions(&profile, 3, true, &|_| true);
        let plans = (0..).map(|seed| generate::plan(&profile, &conditions, seed));
        for plan in plans.filter(|plan| has_it(plan) && plan.steps.len() > 15).take(5) {
            let mut runs = 0;
            let small = shrink(&profile, &plan, &mut |plan| {
                assert_eq!(legal::check(&profile, plan), Ok(()));
                runs += 1;
                Some(has_it(plan))
            });
            assert!(has_it(&small) && small.steps.len() <= 2 && runs < 60, "{runs} runs gave\n{}", small.yaml());
            assert_eq!((small.setup, small.conditions), Default::default());
        }
    }

    #[test]
    fn it_stops_when_it_is_told_to() {
        let plan = Plan::of("", "a write; a read; a write");
        assert_eq!(shrink(&Profile::of(Family::Efa), &plan, &mut |_| None), plan);
    }
}
