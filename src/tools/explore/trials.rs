//! Runs plans on one pair of hosts.

use std::sync::Arc;
use std::time::Instant;

use fabcheck_explore::Plan;
use fabcheck_explore::program::{Recorder, Transcript};
use fabcheck_scenario::language::RANKS;
use fabcheck_scenario::model::{Finding, Rule};
use fabcheck_scenario::sequencer::{self, Config, Ranks, Trouble};

use super::subject::Subject;
use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::base::role::Role;
use crate::base::side::Sides;
use crate::engine::case::{self, Team};
use crate::engine::lease::{Access, Lease};
use crate::engine::machine::OnWait;
use crate::engine::ranks::Processes;
use crate::engine::testbed::Testbed;
use crate::engine::{attempt, prepare::Preparation};
use crate::spec::hosts::Pair;
use crate::spec::plan::{Case, Overrides};
use crate::spec::scenario::known::{Fault, Origin};
use crate::store::outcome::Outcome;

#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub testbed: &'a Testbed,
    pub pair: &'a Pair,
    pub overrides: &'a Overrides,
    pub known: &'a [Arc<Fault>],
    pub cancel: &'a Cancel,
    pub on_wait: OnWait<'a>,
}

/// Processes that have one plan's conditions, and so can run any plan that shares them.
pub struct Trials<'a> {
    case: &'a Case,
    team: &'a Team,
    pub processes: Processes<'a>,
    config: Config,
    /// Those of its target and releases.
    known: Vec<&'a Fault>,
    /// With the hosts and their libfabric.
    begun: Outcome,
    cancel: &'a Cancel,
}

/// What became of a plan.
pub struct Tried {
    pub skipped: Option<String>,
    /// The known faults that it showed.
    pub known: Vec<String>,
    /// Its other findings.
    pub new: Vec<Finding>,
    pub transcript: Transcript,
    /// The hosts, commands and logs, without a verdict.
    pub outcome: Outcome,
}

pub fn prepare(
    (testbed, pair): (&Testbed, &Pair),
    case: &Case,
    lease: &mut Lease,
    (cancel, on_wait): (&Cancel, OnWait<'_>),
) -> Result<(Team, Preparation)> {
    let team = testbed.connect(&testbed.place(case, pair).map_err(Error::Harness)?, cancel)?;
    match attempt::prepare_team(case, &team, (lease, Access::Shared), cancel, on_wait)? {
        (_, Some(lack)) => Err(Error::Harness(lack.reason.unwrap_or_default())),
        (prepared, None) => Ok((team, prepared)),
    }
}

impl Place<'_> {
    /// The processes end with `work`.
    pub fn with_trials<T>(
        &self,
        subject: &Subject,
        plan: &Plan,
        work: impl FnOnce(&mut Trials<'_>) -> Result<T>,
    ) -> Result<T> {
        let (case, mut lease) = (subject.case(plan, self.overrides)?, Lease::default());
        let (team, prepared) = prepare((self.testbed, self.pair), &case, &mut lease, (self.cancel, self.on_wait))?;
        let envs = Sides::from_fn(|side| &prepared[Role::from(side)].1.env);
        let mut begun = case::begun(&case, &team);
        attempt::record_preparation(&prepared, &mut begun.record);
        let versions = begun.record.versions();
        let (mut processes, config) = Processes::new(&case, &team, envs, &versions, self.cancel)?;
        let applies = |fault: &&Fault| fault.target.contains(&subject.target) && fault.is_in(&versions);
        let known = self.known.iter().map(|fault| &**fault).filter(applies).collect();
        processes.takes_stacks = false;
        work(&mut Trials { case: &case, team: &team, processes, config, known, begun, cancel: self.cancel })
    }
}

impl Trials<'_> {
    /// A finding that `is_expected` is still new, but is not waited out if it is a stall.
    pub fn run(&mut self, plan: &Plan, is_expected: &dyn Fn(&Finding) -> bool) -> Result<Tried> {
        let (text, faults) = (plan.yaml(), &self.known);
        let known = |finding: &Finding| faults.iter().find(|fault| fault.explains(Origin::Generated(&text), finding));
        self.processes.deadline = Instant::now() + 4 * self.case.timeout;
        let mut recorder = Recorder::new(&mut self.processes);
        let excused = |_: &_, finding: &_| known(finding).is_some() || is_expected(finding);
        let ran = plan.scenario().map_err(Trouble::Invalid);
        let ran = ran.and_then(|scenario| sequencer::run_once(&mut recorder, &self.config, &excused, &scenario));
        let transcript = recorder.finish();
        self.cancel.check()?;
        let mut ran = match ran {
            Ok(ran) => ran,
            Err(Trouble::Invalid(why)) => {
                sequencer::Outcome { skipped: Some(format!("it is not valid: {why}")), ..Default::default() }
            }
            Err(Trouble::Lost(why)) => return Err(Error::Harness(why)),
        };
        let report = self.processes.collect().and_then(|report| report.reason);
        ran.failures.extend(report.map(|report| Finding::new(Rule::Crash, "the scenario as a whole", report)));
        let (old, new): (Vec<_>, Vec<_>) =
            ran.known.into_iter().chain(ran.failures).partition(|own| known(own).is_some());
        // A fault may have damaged its process, and the next plan would be blamed.
        if !new.is_empty() || old.iter().any(|own| matches!(own.rule, Rule::Guard | Rule::Bytes | Rule::Crash)) {
            (0..RANKS).for_each(|rank| self.processes.stop(rank));
        }
        let mut known: Vec<_> = old.iter().filter_map(known).map(|fault| Fault::describe(fault)).collect();
        known.sort();
        known.dedup();
        let mut outcome = self.begun.clone();
        self.processes.record(&mut outcome);
        if !new.is_empty() {
            outcome.scrub(&case::secrets(self.case, self.team));
        }
        Ok(Tried { skipped: ran.skipped, known, new, transcript, outcome })
    }
}
