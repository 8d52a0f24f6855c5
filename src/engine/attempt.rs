//! One try of a case: lease, prepare, read the counters, run the programs, read again, judge.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::group::{Group, OnFailure};
use super::lease::{Access, Lease};
use super::machine::{Machine, OnWait};
use super::measure::{Measurement, Meter, Subject, TrafficOwner};
use super::prepare::{self, Needs, Preparation, Prepared};
use super::{scenarios, verify};
use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::base::role::{Role, Roles};
use crate::base::side::{Side, Sides};
use crate::hosts::{self, Host, KEEP_BYTES, Spawn};
use crate::judge::counters::Delta;
use crate::judge::counters::doubt::Doubt;
use crate::judge::trace;
use crate::judge::verdict::{self, Evidence, GroupResult, Judgement, Verdict};
use crate::spec::plan::{Case, Wiring};
use crate::spec::suite::Capability;
use crate::store::outcome::Outcome;
use crate::store::record::{CaseRecord, ProgramRecord};

/// The variable that tells the software device where to write its packets.
const TRACE_VARIABLE: &str = "FABCHECK_DEVICE_TRACE";

pub struct Attempt<'a> {
    pub case: &'a Case,
    pub team: &'a Roles<Arc<Host>>,
    pub cancel: &'a Cancel,
    pub outcome: &'a mut Outcome,
}

fn is_one_host(team: &Roles<Arc<Host>>) -> bool {
    team.values().all(|host| team.values().all(|other| other.identity() == host.identity()))
}

/// Leases and prepares the team's hosts. Also returns a skip or a failure if they cannot run the case.
pub fn prepare_team(
    case: &Case,
    team: &Roles<Arc<Host>>,
    (lease, access): (&mut Lease, Access),
    cancel: &Cancel,
    on_wait: OnWait<'_>,
) -> Result<(Preparation, Option<Judgement>)> {
    lease.acquire(&Vec::from_iter(team.values().map(|host| &**host as &dyn Machine)), access, cancel, on_wait)?;
    let prepared = hosts::fan_out(&Vec::from_iter(team.iter()), |(role, host)| {
        let needs = Needs::of(case, *role);
        prepare::prepare(host, &needs, cancel).map(|prepared| (*role, (needs, prepared)))
    });
    let located = |e| {
        let Error::Input(e) = e else { return e };
        let if_meant = "If it is meant, list the name under the case's `unchecked_env`.";
        let cure = e.cure.as_ref().map_or(if_meant.into(), |cure| format!("{cure} {if_meant}"));
        e.cure(cure).at(case.line).in_file(&case.suite).into()
    };
    let prepared: Preparation = prepared.into_iter().collect::<Result<_>>().map_err(located)?;
    let too_few = (case.requires.contains(&Capability::TwoHosts) && is_one_host(team))
        .then(|| Judgement::of(Verdict::Skip, "it needs two hosts, and this pair is one"));
    // One host's skip does not hide another's failure.
    let lacks = too_few.into_iter().chain(prepared.values().filter_map(|(_, prepared)| prepared.lack.clone()));
    let lack = lacks.min_by_key(|lack| lack.verdict != Verdict::Fail);
    Ok((prepared, lack))
}

pub fn record_preparation(prepared: &Preparation, record: &mut CaseRecord) {
    record.libfabric = prepared.map(|_, (_, prepared)| Some(prepared.libfabric.clone()?.0));
    record.libraries = prepared.map(|_, (_, prepared)| Some(prepared.libfabric.clone()?.1));
    record.notes = prepared.values().flat_map(|(_, prepared)| prepared.notes.clone()).collect();
    record.notes.dedup();
}

impl Attempt<'_> {
    pub fn run(mut self, lease: &mut Lease, on_wait: OnWait<'_>) -> Result<Judgement> {
        let Self { case, team, cancel, .. } = self;
        let one_host = is_one_host(team);
        // When both sides share a host, only the counters show whether efa used the device, so hold it exclusively.
        let access =
            if case.runs_alone() || case.crosses_efa() && one_host { Access::Exclusive } else { Access::Shared };
        let (prepared, lack) = prepare_team(case, team, (lease, access), cancel, on_wait)?;
        record_preparation(&prepared, &mut self.outcome.record);
        if let Some(lack) = lack {
            return Ok(lack);
        }
        let envs = || Sides::from_fn(|side| &prepared[Role::from(side)].1.env);
        if let Some(list) = case.program.scenarios().filter(|_| case.assertions.is_empty()) {
            return scenarios::run(case, list, team, envs(), cancel, self.outcome);
        }

        let measurement = self.start_measuring(&prepared)?;
        if let Some(doubt) = measurement.doubt() {
            return Ok(Judgement::of(Verdict::Error, format!("{doubt}, before the case has started")));
        }
        if let Some(list) = case.program.scenarios() {
            let judgement = scenarios::run(case, list, team, envs(), cancel, self.outcome)?;
            if judgement.verdict != Verdict::Pass {
                return Ok(judgement);
            }
            let evidence = self.evidence(&measurement, &prepared, GroupResult::default())?;
            return Ok(verdict::judge_after_scenarios(case, &evidence, judgement));
        }
        let ran = self.programs(&prepared)?;
        let evidence = self.evidence(&measurement, &prepared, ran)?;
        let judgement = verdict::judge(case, &evidence);
        verify::what_ran(judgement, &evidence.ran, team, &prepared, &mut self.outcome.record, cancel)
    }

    /// Takes the last read, and records the counters if the verdict depends on them.
    fn evidence(&mut self, measurement: &Measurement, prepared: &Preparation, ran: GroupResult) -> Result<Evidence> {
        let (counters, doubt) = self.finish_measuring(measurement)?;
        if !self.case.counters().is_empty() {
            self.outcome.record.counters = counters.map(|_, delta| delta.totals());
        }
        let (client, prepared_client) = self.team.first(Side::Client).zip(prepared.first(Side::Client)).unzip();
        let login = client.into_iter().flat_map(|host| host.facts.env.clone());
        let env = login.chain(prepared_client.into_iter().flat_map(|(_, prepared)| prepared.env.clone())).collect();
        let (hosts, emulated) = (self.outcome.record.hosts.clone(), self.outcome.record.emulated);
        Ok(Evidence { hosts, one_host: is_one_host(self.team), env, ran, counters, doubt, emulated })
    }

    /// Runs every role, and records their commands, endings, logs and packets.
    fn programs(&mut self, prepared: &Preparation) -> Result<GroupResult> {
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
            let [server, client] = Side::BOTH.map(|side| host_of(side, role.number));
            // Only a host that has a peer can be asked where that peer reaches it.
            let address = |host: &Host, peer: &Host| match case.program.has(Side::Server) {
                true => host.address_for(peer, cancel),
                false => Ok(host.spec.fabric_address().to_owned()),
            };
            let (of_server, of_client) = (address(server, client)?, address(client, server)?);
            let gathering = coordinator.as_ref().map(|(port, _)| address(leader, client).map(|own| (own, *port)));
            let gathering = gathering.transpose()?;
            let wiring = Wiring {
                port: &port.to_string(),
                addresses: Sides { server: &of_server, client: &of_client },
                clients: if coordinator.is_some() { 1 } else { clients },
                coordinator: gathering.as_ref().map(|(address, port)| (address.as_str(), *port, clients)),
                workload: &if is_workload { host.workload(cancel)? } else { String::new() },
                fabrics: &probe.fabrics,
                device: case.device(role.side),
            };
            let stacks_library = host.stacks_library(cancel)?;
            Ok(case.program.argv(role, case.provider.as_deref(), &wiring).map(|argv| Spawn {
                argv: [case.wrap[role.side].clone(), argv].concat(),
                stacks_library,
                env: env.clone(),
                ready: (role.side == Side::Server).then(|| case.program.readiness(port)),
                keep_bytes: Some(KEEP_BYTES),
                trace_var: host.facts.emulated.then(|| TRACE_VARIABLE.to_owned()),
                // The probe already ran this binary, so its libfabric is known.
                note_libfabric: !is_workload,
                ..Spawn::default()
            }))
        };
        let spawns: Roles<_> = team.iter().map(|(role, host)| Ok((role, spawn(role, host)?))).collect::<Result<_>>()?;
        let record = &mut self.outcome.record;
        record.programs =
            spawns.map(|_, spawn| spawn.as_ref().map(|spawn| ProgramRecord::new(spawn.argv.clone(), &spawn.env)));

        let group = Group::new(Some(case.timeout), OnFailure::StopOthers);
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
                self.outcome.logs.insert(role, Some(process.finished.log()));
            }
        }
        // A trace has two ends, so it shows the first client.
        let packets =
            Sides::from_fn(|side| ran.of(side.into()).next().map_or(&[][..], |process| &process.finished.trace));
        self.outcome.trace =
            Some(trace::decode(packets.server, packets.client)).filter(|trace| !trace.packets.is_empty());
        Ok(ran)
    }

    /// Takes the first read of each host, once however many roles it has.
    fn start_measuring(&self, prepared: &Preparation) -> Result<Measurement> {
        let Self { case, team, cancel, .. } = *self;
        let mut subjects = BTreeMap::<_, Subject>::new();
        for (role, host) in team.iter().filter(|_| !case.counters().is_empty() || case.crosses_efa()) {
            // A host that is listed under two names has two agents, and each knows only its own programs.
            let has_twin =
                team.values().any(|other| other.identity() == host.identity() && other.name() != host.name());
            let own = if case.launches || has_twin { TrafficOwner::NewSessions } else { TrafficOwner::Descendants };
            let subject = subjects.entry(host.identity()).or_insert((host.clone(), Vec::new(), own));
            subject.1.extend(prepared[role].0.counters.clone());
        }
        Measurement::start(&Vec::from_iter(subjects.into_values()), cancel)
    }

    /// The change for each role and for each side as a whole, in which a host counts once.
    fn finish_measuring(&self, measurement: &Measurement) -> Result<(Roles<Delta>, Option<Doubt>)> {
        let reads = measurement.read(self.cancel);
        self.cancel.check()?;
        let sum = |named: Role| {
            let has = |meter: &Meter| {
                self.team.iter().any(|(role, host)| named.covers(role) && host.identity() == meter.identity())
            };
            let deltas = measurement.meters().zip(&reads).filter(|(meter, _)| has(meter));
            let deltas: Vec<_> = deltas
                .map(
                    |(meter, read)| {
                        if read.is_ok() { meter.delta_of(self.case.device(named.side)) } else { Delta::default() }
                    },
                )
                .collect();
            (named, Delta::sum(&deltas))
        };
        let roles = self.team.iter().map(|(role, _)| role).chain([Role::SERVER, Role::CLIENT]);
        let unread = reads.iter().find_map(|read| Some(Doubt::Unread(read.as_ref().err()?.to_string())));
        // A case that says where its data goes is held to that by the judge, which is stricter.
        let stale = || measurement.stale().filter(|_| !self.case.same_host && !self.case.crosses_efa());
        Ok((roles.map(sum).collect(), unread.or_else(|| measurement.doubt()).or_else(stale)))
    }
}
