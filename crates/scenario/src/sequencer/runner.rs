//! Runs a list of scenarios, on as few processes and endpoints as is safe.

use std::time::{Duration, Instant};

use super::ranks::Ranks;
use super::world::{Config, Known, Result, Stop, Trouble, World};
use crate::language::{Action, RANKS, Scenario, Step};
use crate::model::{Finding, Op, Rule, Stage};

/// After this many failures the rest are not run: they mostly have one cause, and each costs new processes.
const MAX_FAILURES: usize = 3;

/// What became of one scenario.
#[derive(Debug, Clone, Default)]
pub struct Outcome {
    /// Why it did not run to its end, although nothing was wrong.
    pub skipped: Option<String>,
    /// The known faults that it showed.
    pub known: Vec<Finding>,
    /// The findings that are not known.
    pub failures: Vec<Finding>,
    /// Whether it failed again by itself, in new processes.
    pub confirmed: bool,
    pub time: Duration,
}

/// Gives an outcome for each scenario, up to the point where enough have failed. Afterwards each rank is either stopped
/// or has nothing open, so that it can be used again.
pub fn run(
    ranks: &mut dyn Ranks,
    config: &Config,
    known: Known,
    scenarios: &[Scenario],
) -> std::result::Result<Vec<Outcome>, Trouble> {
    let mut outcomes = Vec::new();
    while outcomes.len() < scenarios.len() {
        let rest = &scenarios[outcomes.len()..];
        outcomes.extend(run_together(ranks, config, known, rest)?);
        let index = outcomes.len() - 1;
        if !outcomes[index].failures.is_empty() {
            let again = run_once(ranks, config, known, &scenarios[index])?;
            let stalled = outcomes[index].time > config.patience;
            outcomes[index].confirmed = !again.failures.is_empty();
            if stalled || outcomes.iter().filter(|outcome| !outcome.failures.is_empty()).count() == MAX_FAILURES {
                break;
            }
        }
    }
    Ok(outcomes)
}

/// Runs one scenario on new endpoints, and does not confirm its failure.
pub fn run_once(
    ranks: &mut dyn Ranks,
    config: &Config,
    known: Known,
    scenario: &Scenario,
) -> std::result::Result<Outcome, Trouble> {
    Ok(run_together(ranks, config, known, std::slice::from_ref(scenario))?.remove(0))
}

/// Runs the first scenario, and those after it that can go on with its endpoints.
fn run_together(
    ranks: &mut dyn Ranks,
    config: &Config,
    known: Known,
    scenarios: &[Scenario],
) -> std::result::Result<Vec<Outcome>, Trouble> {
    let (mut world, mut outcomes) = (World::new(ranks, config, known, &scenarios[0]), Vec::new());
    for (index, scenario) in scenarios.iter().enumerate() {
        let began = Instant::now();
        let alike = |next: &Scenario| next.opening() == scenario.opening();
        world.scenario = scenario;
        let opened = if index == 0 { world.open_all() } else { Ok(()) };
        let unopened = opened.is_err();
        let shares = scenario.keeps_endpoints()
            && scenarios.get(index + 1).is_some_and(|next| alike(next) && next.keeps_endpoints());
        let (mut end, goes_on) = match opened.and_then(|()| world.skip_early()) {
            Ok(()) => match world.play(shares) {
                Ok(goes_on) => (Ok(()), goes_on),
                Err(stop) => (Err(stop), false),
            },
            Err(Stop::Skip(why)) => (Err(Stop::Skip(why)), shares && !unopened),
            Err(stop) => (Err(stop), false),
        };
        let mut outcome = Outcome::default();
        if let Err(Stop::Skip(why)) = end {
            if world.is_set(&scenario.setup, "promised") {
                world.model.find(Rule::Stated, format!("it is promised, and {why}"));
            } else {
                outcome.skipped = Some(why);
            }
            end = Ok(());
        }
        if !goes_on {
            end = end.and_then(|()| world.join_all()).and_then(|()| world.close_all());
        }
        if end.is_err() {
            (0..RANKS).for_each(|rank| world.link.stop(rank));
        }
        if let Err(Stop::Trouble(trouble)) = end {
            return Err(trouble);
        }
        world.excused = 0;
        for finding in std::mem::take(&mut world.model.findings) {
            let list = if known(scenario, &finding) { &mut outcome.known } else { &mut outcome.failures };
            list.extend((!list.contains(&finding)).then_some(finding));
        }
        outcome.time = began.elapsed();
        // What could not be opened for one cannot for those like it.
        let like_it =
            scenarios[index + 1..].iter().take_while(|next| unopened && outcome.failures.is_empty() && alike(next));
        outcomes.extend(std::iter::repeat_n(outcome.clone(), 1 + like_it.count()));
        if !goes_on {
            break;
        }
    }
    Ok(outcomes)
}

impl World<'_> {
    fn open_all(&mut self) -> Result<()> {
        let opening = self.scenario.opening();
        opening.steps.iter().filter_map(|step| step.subject).try_for_each(|name| self.start(name.rank))?;
        opening.steps.iter().try_for_each(|step| self.take(step))
    }

    /// Skips before anything is posted where that can be foreseen, so that the endpoints can be used again.
    fn skip_early(&mut self) -> Result<()> {
        let scenario = self.scenario;
        for step in scenario.body().iter().take_while(|step| step.action.keeps_endpoints()) {
            self.model.step.clone_from(&step.text);
            let ready =
                |name| self.model.named(name).is_some_and(|ep| self.model.endpoints[ep].stage == Stage::Enabled);
            match step.action {
                Action::Post(verb, form) if step.subject.into_iter().chain(step.peer()).all(ready) => {
                    for i in [0, self.number(step, "times").unwrap_or(1).saturating_sub(1)] {
                        self.shape(step, verb, form, i)?;
                    }
                }
                Action::Need => self.condition(step)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Takes the steps, and says whether the next scenario goes on with these endpoints.
    fn play(&mut self, shares: bool) -> Result<bool> {
        let (scenario, first_id) = (self.scenario, self.last_id + 1);
        scenario.body().iter().try_for_each(|step: &Step| self.take(step))?;
        "the wait after the last step".clone_into(&mut self.model.step);
        self.wait_for_all()?;
        if !shares || !self.model.is_at_rest() {
            return Ok(false);
        }
        // A write that changes nothing may still be on its way, so its target stays until the endpoints are closed.
        let may_come = |op: &Op| op.verb.is_remote() && !op.confirms() && (op.atomic.is_some() || op.len < 16);
        if !self.model.ops.iter().any(may_come) {
            let objects = self.model.objects.range(first_id..).map(|(&id, _)| id).collect();
            self.model.forget_operations();
            self.close(objects, &(first_id..=self.last_id).collect::<Vec<_>>())?;
        }
        self.model.forget_operations();
        self.model.memory.buffers.clear();
        self.areas.clear();
        Ok(true)
    }

    fn join_all(&mut self) -> Result<()> {
        self.running().into_iter().try_for_each(|rank| self.join(rank))
    }
}
