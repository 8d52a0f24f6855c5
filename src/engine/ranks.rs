//! The processes that make a scenario's calls, on the hosts of a case. Start at [`Processes::new`].

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fabcheck_scenario::allocator;
use fabcheck_scenario::language::RANKS;
use fabcheck_scenario::sequencer::{Answer, Config, Ranks};
use fabcheck_scenario::wire::Call;

use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::base::process::{Ending, Finished};
use crate::base::role::{Role, Roles};
use crate::base::side::{Side, Sides};
use crate::base::units::Version;
use crate::hosts::{Host, KEEP_BYTES, RankProcesses, ReadLine, Spawn};
use crate::judge::sanitizers;
use crate::judge::verdict::{Judgement, Verdict};
use crate::spec::env::Env;
use crate::spec::plan::Case;
use crate::spec::suite::Capability;
use crate::store::outcome::Outcome;
use crate::store::record::ProgramRecord;

/// How long nothing may happen in a scenario, unless the case's timeout is short.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Processes<'a> {
    pub hosts: Sides<&'a Host>,
    pub spawns: Sides<Spawn>,
    pub ranks: RankProcesses,
    /// What ranks wrote to stderr.
    pub logs: Sides<Vec<u8>>,
    pub deadline: Instant,
    /// Whether a rank that is stopped before it has answered is first asked for its stacks.
    pub takes_stacks: bool,
    /// The ranks that have not answered their last line.
    busy: BTreeSet<usize>,
    cancel: &'a Cancel,
}

impl<'a> Processes<'a> {
    /// None is started yet. `envs` is what to lay over each side's login environment.
    pub fn new(
        case: &Case,
        team: &'a Roles<Arc<Host>>,
        envs: Sides<&Env>,
        versions: &[Version],
        cancel: &'a Cancel,
    ) -> Result<(Self, Config)> {
        let hosts = Sides::from_fn(|side| &*team[Role::from(side)]);
        let filled = allocator::FILLED_SINCE.parse().is_ok_and(|since| versions.iter().all(|own| *own >= since));
        let spawn = |side: Side| -> Result<Spawn> {
            let mut env = envs[side].clone();
            env.entry(allocator::VARIABLE.into()).or_insert_with(|| allocator::tunables(filled));
            Ok(Spawn {
                argv: [case.wrap[side].clone(), vec![hosts[side].workload(cancel)?, "scenario".into()]].concat(),
                env,
                keep_bytes: Some(KEEP_BYTES),
                stacks_library: hosts[side].stacks_library(cancel)?,
                ..Spawn::default()
            })
        };
        let spawns = Sides { server: spawn(Side::Server)?, client: spawn(Side::Client)? };
        let memory = [(Capability::Cuda, "cuda"), (Capability::Neuron, "neuron")]
            .into_iter()
            .find(|(own, _)| case.requires.contains(own));
        let setup = case
            .program
            .scenarios()
            .and_then(|own| own.target?.setup())
            .into_iter()
            .chain(memory.map(|(_, name)| ("memory", name)));
        let addresses = Sides {
            server: hosts.server.address_for(hosts.client, cancel)?,
            client: hosts.client.address_for(hosts.server, cancel)?,
        };
        let config = Config {
            provider: case.provider.clone().unwrap_or_default(),
            setup: setup.map(|(key, value)| (key.into(), value.into())).collect(),
            addresses: std::array::from_fn::<_, RANKS, _>(|rank| Some(addresses[side_of(rank)].clone())),
            devices: std::array::from_fn(|rank| case.device(side_of(rank)).map(str::to_owned)),
            x87: hosts.server.facts.arch == "x86_64",
            patience: PATIENCE.min(case.timeout / 4),
        };

        let (deadline, (ranks, logs, busy)) = (Instant::now() + case.timeout, Default::default());
        Ok((Self { hosts, spawns, ranks, logs, deadline, takes_stacks: true, busy, cancel }, config))
    }

    /// Takes in what the running ranks have written, and gives a sanitizer's report after which one went on. A report
    /// that ended its rank is a finding already.
    pub fn collect(&mut self) -> Option<Judgement> {
        let mut reported = None;
        for (&rank, member) in &mut self.ranks.members {
            let so_far = member.take_so_far();
            if let Some(report) = sanitizers::report(&so_far.stderr.text()) {
                let reason = format!("a rank on {}: {}", self.hosts[side_of(rank)].name(), report.summary);
                reported = Some(Judgement::of(Verdict::Fail, reason).with_hint(report.opening));
            }
            self.logs[side_of(rank)].extend(so_far.log());
        }
        reported
    }

    /// Moves each side's command and log into `outcome`.
    pub fn record(&mut self, outcome: &mut Outcome) {
        for side in Side::BOTH {
            let Spawn { argv, env, .. } = &self.spawns[side];
            outcome.record.programs.insert(side.into(), Some(ProgramRecord::new(argv.clone(), env)));
            outcome.logs.insert(side.into(), Some(std::mem::take(&mut self.logs[side])));
        }
    }
}

fn side_of(rank: usize) -> Side {
    if rank.is_multiple_of(2) { Side::Client } else { Side::Server }
}

fn how_it_ended(rank: &Finished) -> String {
    let (text, crash) = (rank.stderr.text(), rank.crash());
    let words = sanitizers::report(&text).map(|report| report.summary).or_else(|| rank.stderr.last_line());
    let place = crash
        .and_then(|(_, stack)| {
            stack.frames.iter().find(|frame| !frame.contains("libc.so") && !frame.contains("libfabcheck_stacks"))
        })
        .map(|frame| format!(" ({frame})"));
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
            if self.busy.remove(&rank) && self.takes_stacks {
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
