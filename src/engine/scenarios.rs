//! Runs a case's scenarios on hosts that are leased and prepared. The ranks are kept for the next such case.

use std::sync::Arc;

use fabcheck_scenario::sequencer::{self, Trouble};

use super::ranks::Processes;
use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::base::role::Roles;
use crate::base::side::Sides;
use crate::hosts::Host;
use crate::judge::scenarios::Trial;
use crate::judge::verdict::{Cause, Judgement, Verdict};
use crate::spec::env::Env;
use crate::spec::plan::Case;
use crate::spec::scenario::Scenarios;
use crate::spec::suite::Capability;
use crate::store::outcome::Outcome;

/// `envs` is what to lay over each side's login environment. The outcome already has the sides' versions.
pub fn run(
    case: &Case,
    scenarios: &Scenarios,
    team: &Roles<Arc<Host>>,
    envs: Sides<&Env>,
    cancel: &Cancel,
    outcome: &mut Outcome,
) -> Result<Judgement> {
    let versions = outcome.record.versions();
    let shares_memory = case.same_host && matches!(case.core_provider(), Some("shm" | "efa"));
    if shares_memory && versions.iter().any(|version| *version != versions[0]) {
        return Ok(Judgement::of(Verdict::Skip, "these releases lay out their shared memory differently"));
    }
    let (mut processes, config) = Processes::new(case, team, envs, &versions, cancel)?;
    // A device's faults count from the start of a process, and its runtime must be started before libfabric.
    let is_reusable =
        case.faults.is_empty() && ![Capability::Cuda, Capability::Neuron].iter().any(|own| case.requires.contains(own));
    let (idle, server) = (&processes.hosts.client.idle_ranks, processes.hosts.server.name());
    let key = is_reusable.then(|| format!("{:?}", (server, &processes.spawns)));
    processes.ranks = key.as_ref().map(|key| idle.take(key, cancel)).transpose()?.unwrap_or_default();

    let trial = Trial { name: &case.name, scenarios, versions };
    let ran = sequencer::run(
        &mut processes,
        &config,
        &|scenario, finding| trial.known(scenario, finding).is_some(),
        &scenarios.list,
    );
    cancel.check()?;
    let reported = processes.collect();
    processes.logs.client.splice(..0, ran.iter().flat_map(|outcomes| trial.log(outcomes).into_bytes()));
    processes.record(outcome);
    if let Some(key) = key.filter(|_| ran.is_ok() && reported.is_none()) {
        idle.keep(key, processes.ranks);
    }
    match ran {
        Ok(outcomes) => Ok(match (trial.judge(&outcomes), reported) {
            (judged, Some(Judgement { verdict, reason, hint, .. })) if judged.verdict != Verdict::Fail => {
                Judgement { verdict, reason, hint, cause: Some(Cause::Crash), expected_failure: false, ..judged }
            }
            (judged, _) => judged,
        }),
        Err(Trouble::Invalid(why)) => Err(Error::Harness(format!("the scenario is not valid: {why}"))),
        Err(Trouble::Lost(why)) => Err(Error::Harness(why)),
    }
}
