//! One try of a case: lease, prepare, read the counters, run the programs, read again, judge.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::group::Group;
use super::lease::{Access, Lease};
use super::machine::{Machine, OnWait};
use super::measure::{Meter, Own};
use super::prepare::{self, Needs, Prepared};
use super::scenarios;
use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::base::role::{Role, Roles};
use crate::base::side::{Side, Sides};
use crate::hosts::{self, Host, KEEP_BYTES, Spawn};
use crate::judge::counters::Delta;
use crate::judge::counters::doubt::Doubt;
use crate::judge::trace;
use crate::judge::verdict::{self, Cause, Evidence, Judgement, Ran, Verdict};
use crate::spec::plan::{Case, Wiring};
use crate::spec::suite::Capability;
use crate::store::folder::Outcome;
use crate::store::record::ProgramRecord;

/// The variable that tells the software device where to write its packets.
const TRACE_VARIABLE: &str = "FABCHECK_DEVICE_TRACE";

pub struct Attempt<'a> {
    pub case: &'a Case,
    pub team: &'a Roles<Arc<Host>>,
    pub cancel: &'a Cancel,
    pub outcome: &'a mut Outcome,
}

/// Each role's needs, and what its host makes of them.
pub type Preparation = Roles<(Needs, Prepared)>;
/// By the host's identity: a host, and the counters that the verdict needs of it.
type Watched<'a> = BTreeMap<&'a str, (&'a Arc<Host>, Vec<String>)>;

fn is_one_host(team: &Roles<Arc<Host>>) -> bool {
    team.values().all(|host| team.values().all(|other| other.identity() == host.identity()))
}

/// Leases the team's hosts, and prepares each. With it comes the verdict, if the team cannot run the case.
pub fn prepare_team(
    case: &Case,
    team: &Roles<Arc<Host>>,
    (lease, access): (&mut Lease, Access),
    cancel: &Cancel,
    on_wait: OnWait<'_>,
) -> Result<(Preparation, Option<Judgement>)> {
    lease.cover(&Vec::from_iter(team.values().map(|host| &**host as &dyn Machine)), access, cancel, on_wait)?;
    let prepared = hosts::fan_out(&Vec::from_iter(team.iter()), |(role, host)| {
        let needs = Needs::of(case, *role);
        prepare::prepare(host, &needs, cancel).map(|prepared| (*role, (needs, prepared)))
    });
    let located = |e| if let Error::Input(e) = e { e.at(case.line).in_file(&case.suite).into() } else { e };
    let prepared: Preparation = prepared.into_iter().collect::<Result<_>>().map_err(located)?;
    let too_few = (case.requires.contains(&Capability::TwoHosts) && is_one_host(team))
        .then(|| Judgement::of(Verdict::Skip, "it needs two hosts, and this pair is one"));
    // One host's skip does not hide another's failure.
    let lacks = too_few.into_iter().chain(prepared.values().filter_map(|(_, prepared)| prepared.lack.clone()));
    let lack = lacks.min_by_key(|lack| lack.verdict != Verdict::Fail);
    Ok((prepared, lack))
}

impl Attempt<'_> {
    pub fn run(mut self, lease: &mut Lease, on_wait: OnWait<'_>) -> Result<Judgement> {
        let Self { case, team, cancel, .. } = self;
        let (one_host, counts) = (is_one_host(team), !case.counters().is_empty());
        // On one host, only the counters tell the device from shared memory.
        let access =
            if case.runs_alone() || case.crosses_efa() && one_host { Access::Exclusive } else { Access::Shared };
        let (prepared, lack) = prepare_team(case, team, (lease, access), cancel, on_wait)?;
        let record = &mut self.outcome.record;
        record.libfabric = prepared.map(|_, (_, prepared)| Some(prepared.libfabric.clone()?.0));
        record.libraries = prepared.map(|_, (_, prepared)| Some(prepared.libfabric.clone()?.1));
        record.notes = prepared.values().flat_map(|(_, prepared)| prepared.notes.clone()).collect();
        record.notes.dedup();
        if let Some(lack) = lack {
            return Ok(lack);
        }
        if let Some(list) = case.program.scenarios() {
            let envs = Sides::from_fn(|side| &prepared[Role::from(side)].1.env);
            return scenarios::run(case, list, team, envs, cancel, self.outcome);
        }

        let mut watched = Watched::new();
        for (role, host) in team.iter().filter(|_| counts || case.crosses_efa()) {
            watched.entry(host.identity()).or_insert((host, Vec::new())).1.extend(prepared[role].0.counters.clone());
        }
        let meters = hosts::fan_out(&Vec::from_iter(&watched), |(identity, (host, names))| {
            // A host that is listed under two names has two agents, and each knows only its own programs.
            let has_twin = team.values().any(|other| other.identity() == **identity && other.name() != host.name());
            let own = match names[..] {
                [] => Own::Anyone,
                _ if case.launches || has_twin => Own::NewSessions,
                _ => Own::Descendants,
            };
            Meter::start(Arc::<Host>::clone(host), names, own, cancel).map(|meter| (**identity, meter))
        });
        let meters = meters.into_iter().collect::<Result<Vec<_>>>()?;
        if let Some(doubt) = meters.iter().find_map(|(_, meter)| meter.doubt()) {
            return Ok(Judgement::of(Verdict::Error, format!("{doubt}, before the case has started")));
        }
        let ran = self.programs(&prepared)?;
        let (counters, doubt) = self.counters(meters, &watched)?;
        if counts {
            self.outcome.record.counters = counters.map(|_, delta| delta.totals());
        }
        let (client, prepared_client) = team.first(Side::Client).zip(prepared.first(Side::Client)).unzip();
        let login = client.into_iter().flat_map(|host| host.facts.env.clone());
        let env = login.chain(prepared_client.into_iter().flat_map(|(_, prepared)| prepared.env.clone())).collect();
        let (hosts, emulated) = (self.outcome.record.hosts.clone(), self.outcome.record.emulated);
        let evidence = Evidence { hosts, one_host, env, ran, counters, doubt, emulated };
        self.verify(verdict::judge(case, &evidence), &evidence.ran, &prepared)
    }

    /// Runs every role, and records their commands, endings, logs and packets.
    fn programs(&mut self, prepared: &Preparation) -> Result<Ran> {
        let Self { case, team, cancel, .. } = *self;
        let host_of =
            |side, number| team.get(Role { side, number }).or(team.first(side)).expect("a team has both sides");
        let ports = team
            .iter()
            .filter(|(role, _)| role.side == Side::Server)
            .map(|(role, host)| Ok((role, host.port(cancel)?)));
        let ports: Roles<_> = ports.collect::<Result<_>>()?;
        let (leader, clients) = (host_of(Side::Client, 1), team.of(Side::Client).count());
        let coordinator = case.has_several_servers().then(|| leader.port(cancel)).transpose()?;
        let spawn = |role: Role, host: &Host| -> Result<Option<Spawn>> {
            let port = ports.get(Role { side: Side::Server, ..role }).unwrap_or_else(|| &ports[Role::SERVER]).0;
            let is_workload = case.program.workload().is_some();
            let Prepared { env, probe, .. } = &prepared[role].1;
            let wiring = Wiring {
                port: &port.to_string(),
                addresses: Sides::from_fn(|side| host_of(side, role.number).spec.fabric_address()),
                clients: if coordinator.is_some() { 1 } else { clients },
                coordinator: coordinator.as_ref().map(|(port, _)| (leader.spec.fabric_address(), *port, clients)),
                workload: &if is_workload { host.workload(cancel)? } else { String::new() },
                fabrics: &probe.fabrics,
            };
            Ok(case.program.argv(role, case.provider.as_deref(), &wiring).map(|argv| Spawn {
                argv,
                env: env.clone(),
                ready: (role.side == Side::Server).then(|| case.program.readiness(port)),
                keep_bytes: Some(KEEP_BYTES),
                trace_var: host.facts.emulated.then(|| TRACE_VARIABLE.to_owned()),
                // A workload is the very program that was probed.
                note_libfabric: !is_workload,
                ..Spawn::default()
            }))
        };
        let spawns: Roles<_> = team.iter().map(|(role, host)| Ok((role, spawn(role, host)?))).collect::<Result<_>>()?;
        let record = &mut self.outcome.record;
        record.programs =
            spawns.map(|_, spawn| spawn.as_ref().map(|spawn| ProgramRecord::new(spawn.argv.clone(), &spawn.env)));

        let group = Group::new(Some(case.timeout), true);
        for side in Side::BOTH {
            if group.wait_ready(cancel)? {
                for (role, spawn) in spawns.iter().filter(|(role, _)| role.side == side) {
                    spawn.iter().for_each(|spawn| _ = group.join(role, &team[role], spawn.clone(), &[], |_, _| ()));
                }
            }
        }
        let ran = group.finish(cancel)?;

        for (role, program) in record.programs.iter_mut() {
            if let Some((program, process)) = program.as_mut().zip(ran.of(role).next()) {
                program.ending = Some(process.finished.ending.clone());
                self.outcome.logs.insert(role, Some(process.finished.output.bytes().to_vec()));
            }
        }
        // A trace has two ends, so it shows the first client.
        let packets =
            Sides::from_fn(|side| ran.of(side.into()).next().map_or(&[][..], |process| &process.finished.trace));
        self.outcome.trace =
            Some(trace::decode(packets.server, packets.client)).filter(|trace| !trace.packets.is_empty());
        Ok(ran)
    }

    /// The change for each role and for each side as a whole, in which a host counts once.
    fn counters(&self, meters: Vec<(&str, Meter)>, watched: &Watched<'_>) -> Result<(Roles<Delta>, Option<Doubt>)> {
        let reads = hosts::fan_out(&meters, |(identity, meter)| match meter.read(&watched[identity].1, self.cancel) {
            Ok(_) => (*identity, meter.delta(), meter.doubt()),
            Err(e) => (*identity, Delta::default(), Some(Doubt::Unread(e.to_string()))),
        });
        self.cancel.check()?;
        let sum = |named: Role| {
            let has = |identity| self.team.iter().any(|(role, host)| named.covers(role) && host.identity() == identity);
            (named, Delta::sum(&Vec::from_iter(reads.iter().filter(|read| has(read.0)).map(|read| &read.1))))
        };
        let roles = self.team.iter().map(|(role, _)| role).chain([Role::SERVER, Role::CLIENT]);
        Ok((roles.map(sum).collect(), reads.iter().find_map(|read| read.2.clone())))
    }

    /// Asks the hosts whether what ran is what was asked for.
    fn verify(&mut self, mut judgement: Judgement, ran: &Ran, prepared: &Preparation) -> Result<Judgement> {
        let Self { case, team, cancel, .. } = *self;
        for process in ran.programs.iter().filter(|process| process.cause() != Some(Cause::Harness)) {
            let (role, host, (needs, prepared)) = (process.role, &team[process.role], &prepared[process.role]);
            if judgement.cause == Some(Cause::Unsupported)
                && let Some(reason) = prepare::false_skip(host, needs, prepared, process, cancel)?
            {
                judgement = Judgement {
                    verdict: Verdict::Fail,
                    reason: Some(reason),
                    cause: Some(Cause::Failure),
                    ..judgement
                };
            }
            if case.program.workload().is_some() {
                continue;
            }
            let loaded = prepare::loaded(host, needs, prepared, &process.finished.libfabrics, cancel);
            let (version, library) = loaded.clone().unwrap_or_default().unzip();
            self.outcome.record.libfabric.insert(role, version);
            self.outcome.record.libraries.insert(role, library);
            if !judgement.is_damage() {
                loaded?;
            }
        }
        Ok(judgement)
    }
}
