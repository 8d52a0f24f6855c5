//! Runs a case's scenarios on hosts that are leased and prepared. The ranks are kept for the next such case.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fabcheck_scenario::language::RANKS;
use fabcheck_scenario::sequencer::{self, Answer, Config, Ranks, Trouble};
use fabcheck_scenario::wire::Call;

use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::base::process::{Ending, Finished};
use crate::base::role::{Role, Roles};
use crate::base::side::{Side, Sides};
use crate::hosts::{Host, KEEP_BYTES, RankProcesses, ReadLine, Spawn};
use crate::judge::sanitizers;
use crate::judge::scenarios::Trial;
use crate::judge::verdict::{Cause, Judgement, Verdict};
use crate::spec::env::Env;
use crate::spec::plan::Case;
use crate::spec::scenario::Scenarios;
use crate::spec::suite::Capability;
use crate::store::outcome::Outcome;
use crate::store::record::ProgramRecord;

/// How long nothing may happen in a scenario, unless the case's timeout is short.
const PATIENCE: Duration = Duration::from_secs(10);

struct Processes<'a> {
    hosts: Sides<&'a Host>,
    spawns: Sides<Spawn>,
    ranks: RankProcesses,
    /// What ranks wrote to stderr before they ended.
    logs: Sides<Vec<u8>>,
    /// The ranks that have not answered their last line.
    busy: BTreeSet<usize>,
    deadline: Instant,
    cancel: &'a Cancel,
}

fn side_of(rank: usize) -> Side {
    if rank.is_multiple_of(2) { Side::Client } else { Side::Server }
}

fn how_it_ended(rank: &Finished) -> String {
    let (text, crash) = (rank.stderr.text(), rank.crash());
    let words = sanitizers::report(&text).map(|report| report.summary.to_owned()).or_else(|| rank.stderr.last_line());
    let place = crash.and_then(|(_, stack)| stack.frames.first()).map(|frame| format!(" ({frame})"));
    let ending = crash.map_or(rank.ending.clone(), |(signal, _)| Ending::Signal(signal));
    format!("{ending}{}{}", words.map(|words| format!(": {words:.300}")).unwrap_or_default(), place.unwrap_or_default())
}

impl Ranks for Processes<'_> {
    fn start(&mut self, rank: usize) -> Result<(), String> {
        let (side, wake) = (side_of(rank), self.ranks.wake.clone());
        let start = || self.hosts[side].spawn_interactive(self.spawns[side].clone(), wake);
        self.ranks.members.entry(rank).or_insert_with(start);
        Ok(())
    }

    fn stop(&mut self, rank: usize) {
        if let Some(mut member) = self.ranks.members.remove(&rank) {
            if self.busy.remove(&rank) {
                member.time_out(self.cancel);
            }
            self.logs[side_of(rank)].extend(member.take_so_far().log());
        }
    }

    fn send(&mut self, rank: usize, line: &[Call]) -> Result<(), String> {
        let line = serde_json::to_string(line).map_err(|e| e.to_string())?;
        self.busy.insert(rank);
        self.ranks
            .members
            .get(&rank)
            .map(|member| member.write_line(&line))
            .ok_or_else(|| "a rank is not running".into())
    }

    fn receive(&mut self, timeout: Duration) -> Result<Option<(usize, Answer)>, String> {
        if Instant::now() > self.deadline {
            return Err("the case timed out before its scenarios were through".into());
        }
        let Some((rank, read)) =
            self.ranks.read_line(Instant::now() + timeout, self.cancel).map_err(|e| e.to_string())?
        else {
            return Ok(None);
        };
        self.busy.remove(&rank);
        let host = self.hosts[side_of(rank)].name();
        let answer = match read {
            ReadLine::Line(line) => Answer::Replies(
                serde_json::from_str(&line).map_err(|e| format!("a rank on {host} wrote what is no reply: {e}"))?,
            ),
            ReadLine::Ended(Ending::Status(_) | Ending::Signal(_)) => {
                Answer::Ended(how_it_ended(self.ranks.members[&rank].so_far()))
            }
            ReadLine::Ended(ending) => return Err(format!("a rank on {host}: {ending}")),
            ReadLine::TimedOut => return Ok(None),
        };
        Ok(Some((rank, answer)))
    }
}

/// `envs` is what to lay over each side's login environment. The outcome already has the sides' versions.
pub fn run(
    case: &Case,
    scenarios: &Scenarios,
    team: &Roles<Arc<Host>>,
    envs: Sides<&Env>,
    cancel: &Cancel,
    outcome: &mut Outcome,
) -> Result<Judgement> {
    let hosts = Sides::from_fn(|side| &*team[Role::from(side)]);
    let versions: Vec<_> =
        outcome.record.libfabric.values().filter_map(|version| version.as_ref()?.parse().ok()).collect();
    let shares_memory = case.same_host && matches!(case.core_provider(), Some("shm" | "efa"));
    if shares_memory && versions.iter().any(|version| *version != versions[0]) {
        return Ok(Judgement::of(Verdict::Skip, "these releases lay out their shared memory differently"));
    }
    let spawn = |side: Side| -> Result<Spawn> {
        Ok(Spawn {
            argv: [case.wrap[side].clone(), vec![hosts[side].workload(cancel)?, "scenario".into()]].concat(),
            env: envs[side].clone(),
            keep_bytes: Some(KEEP_BYTES),
            stacks_library: hosts[side].stacks_library(cancel)?,
            ..Spawn::default()
        })
    };
    let spawns = Sides { server: spawn(Side::Server)?, client: spawn(Side::Client)? };
    let memory = [(Capability::Cuda, "cuda"), (Capability::Neuron, "neuron")]
        .into_iter()
        .find(|(own, _)| case.requires.contains(own));
    let setup =
        scenarios.target.and_then(|target| target.setup()).into_iter().chain(memory.map(|(_, name)| ("memory", name)));
    let config = Config {
        provider: case.provider.clone().unwrap_or_default(),
        setup: setup.map(|(key, value)| (key.into(), value.into())).collect(),
        addresses: std::array::from_fn::<_, RANKS, _>(|rank| {
            Some(hosts[side_of(rank)].spec.fabric_address().to_owned())
        }),
        x87: hosts.server.facts.arch == "x86_64",
        patience: PATIENCE.min(case.timeout / 4),
    };
    // A device's faults count from the start of a process, and its runtime must be started before libfabric.
    let key = (case.faults.is_empty() && memory.is_none()).then(|| format!("{:?}", (hosts.server.name(), &spawns)));
    let ranks = key.as_ref().map(|key| hosts.client.idle_ranks.take(key, cancel)).transpose()?.unwrap_or_default();
    let deadline = Instant::now() + case.timeout;
    let mut processes =
        Processes { hosts, spawns, ranks, logs: Sides::default(), busy: BTreeSet::new(), deadline, cancel };

    let trial = Trial { name: &case.name, scenarios, versions };
    let ran = sequencer::run(
        &mut processes,
        &config,
        &|scenario, finding| trial.known(scenario, finding).is_some(),
        &scenarios.list,
    );
    cancel.check()?;
    let Processes { mut ranks, mut logs, spawns, .. } = processes;
    // A report that ended its rank is a finding already. This is one after which the rank went on.
    let mut reported = None;
    for (&rank, member) in &mut ranks.members {
        let so_far = member.take_so_far();
        if let Some(report) = sanitizers::report(&so_far.stderr.text()) {
            let reason = format!("a rank on {}: {}", hosts[side_of(rank)].name(), report.summary);
            reported = Some(Judgement::of(Verdict::Fail, reason).with_hint(report.opening));
        }
        logs[side_of(rank)].extend(so_far.log());
    }
    if let Some(key) = key.filter(|_| ran.is_ok() && reported.is_none()) {
        hosts.client.idle_ranks.keep(key, ranks);
    }
    logs.client.splice(..0, ran.iter().flat_map(|outcomes| trial.log(outcomes).into_bytes()));
    for side in Side::BOTH {
        let Spawn { argv, env, .. } = &spawns[side];
        outcome.record.programs.insert(side.into(), Some(ProgramRecord::new(argv.clone(), env)));
        outcome.logs.insert(side.into(), Some(std::mem::take(&mut logs[side])));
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
