//! Runs one case on one pair: prepare, hold the hosts, snapshot, run, snapshot, judge.

use std::sync::Arc;
use std::time::Instant;

use super::pair::{self, Launch};
use super::{prepare, settle};
use crate::base::cancel::{Cancel, Interrupted};
use crate::base::error::{Error, Result};
use crate::base::side::{Side, Sides};
use crate::base::units::Version;
use crate::hosts::{self, Host, KEEP_BYTES, Spawn};
use crate::judge::counters::{Delta, Problem};
use crate::judge::trace;
use crate::judge::verdict::{self, Evidence, Judgement, Ran};
use crate::spec::env::Env;
use crate::spec::plan::{Case, Wiring};
use crate::store::folder::Outcome;
use crate::store::record::{CaseRecord, ProgramRecord, Verdict};

/// The variable that tells the software device where to write its packets.
const TRACE_VARIABLE: &str = "FABCHECK_DEVICE_TRACE";

/// Is told the name of a host for which the case has waited a while.
pub type OnWait<'a> = &'a (dyn Fn(&str) + Sync);

/// The outcome of a case that never reached a pair.
pub fn unrun(case: &Case, verdict: Verdict, reason: String) -> Outcome {
    let record = CaseRecord {
        name: case.name.clone(),
        verdict,
        reason: Some(reason),
        suite: case.suite.display().to_string(),
        tags: case.tags.clone(),
        axes: case.axes.clone(),
        provider: case.provider.clone(),
        ..CaseRecord::default()
    };
    Outcome { record, ..Outcome::default() }
}

/// Applies the case's `xfail` and `retries`. `hosts` is asked before each try.
pub fn with_retries(
    case: &Case,
    hosts: impl Fn() -> Result<Sides<Arc<Host>>>,
    cancel: &Cancel,
    on_wait: OnWait<'_>,
) -> Result<Outcome, Interrupted> {
    let mut retried = Vec::new();
    loop {
        let mut outcome = match hosts() {
            Ok(hosts) => once(case, Sides::from_fn(|side| &*hosts[side]), cancel, on_wait)?,
            Err(Error::Interrupted(e)) => return Err(e),
            Err(e) => unrun(case, Verdict::Error, e.to_string()),
        };
        let record = &mut outcome.record;
        let as_expected = case.xfail.as_ref().is_some_and(|xfail| verdict::is_expected(record, xfail));
        if matches!(record.verdict, Verdict::Fail | Verdict::Error)
            && !as_expected
            && retried.len() < case.retries.into()
        {
            retried.push(record.reason.take().unwrap_or_default());
            continue;
        }
        case.xfail.iter().for_each(|xfail| verdict::expect_failure(record, xfail));
        record.follow(&retried);
        return Ok(outcome);
    }
}

/// Every fault of a host becomes the verdict `error`.
pub fn once(case: &Case, hosts: Sides<&Host>, cancel: &Cancel, on_wait: OnWait<'_>) -> Result<Outcome, Interrupted> {
    attempt(case, hosts, cancel, Some(on_wait))
}

/// [`once`], for a caller that already holds both hosts exclusively.
pub fn once_held(case: &Case, hosts: Sides<&Host>, cancel: &Cancel) -> Result<Outcome, Interrupted> {
    attempt(case, hosts, cancel, None)
}

/// Takes the hosts' lock only if there is an `on_wait`.
fn attempt(
    case: &Case,
    mut hosts: Sides<&Host>,
    cancel: &Cancel,
    on_wait: Option<OnWait<'_>>,
) -> Result<Outcome, Interrupted> {
    if case.same_host {
        hosts.client = hosts.server;
    }
    let began = Instant::now();
    let mut outcome = unrun(case, Verdict::Error, String::new());
    outcome.record.hosts = Sides::from_fn(|side| hosts[side].name().to_owned());
    outcome.record.emulated = hosts.iter().any(|(_, host)| host.facts.emulated);
    let judgement = match (Attempt { case, hosts, cancel, outcome: &mut outcome }).run(on_wait) {
        Ok(judgement) => judgement,
        Err(Error::Interrupted(e)) => return Err(e),
        Err(e) => Judgement::of(Verdict::Error, e.to_string()),
    };
    judgement.write_into(&mut outcome.record);
    outcome.record.seconds = (began.elapsed().as_secs_f64() * 1e4).round() / 1e4;
    Ok(outcome)
}

struct Attempt<'a> {
    case: &'a Case,
    hosts: Sides<&'a Host>,
    cancel: &'a Cancel,
    outcome: &'a mut Outcome,
}

impl Attempt<'_> {
    fn run(mut self, on_wait: Option<OnWait<'_>>) -> Result<Judgement> {
        let Self { case, hosts, cancel, .. } = self;
        let env = Sides::from_fn(|side| hosts[side].env(&case.env[side], case.libfabric[side].as_deref()));
        let probes = Sides::at_once(|side| prepare::probe(case, side, hosts[side], &env[side], cancel))?;
        self.outcome.record.libfabric =
            Sides::from_fn(|side| Some(probes[side].as_ref()?.libfabric.as_ref()?.version.clone()));
        if let Some(judgement) = prepare::lacking(case, hosts, &probes) {
            return Ok(judgement);
        }

        for (side, version) in self.outcome.record.libfabric.iter() {
            if let (Some(least), Some(Ok(found))) = (case.min_libfabric, version.as_deref().map(str::parse::<Version>))
                && found < least
            {
                return Ok(Judgement::of(
                    Verdict::Skip,
                    format!("it needs libfabric {least}, and {} has {found}", hosts[side].name()),
                ));
            }
        }

        let named = case.counters();
        let exclusive = case.runs_alone();
        let lock = |on_wait: OnWait<'_>| hosts::lock(&[hosts.server, hosts.client], exclusive, cancel, on_wait);
        let _held = on_wait.map(lock).transpose()?;
        let one_host = hosts.server.facts.identity == hosts.client.facts.identity;
        let mut evidence = Evidence {
            hosts: self.outcome.record.hosts.clone(),
            one_host,
            env: hosts.client.facts.env.clone().into_iter().chain(env.client.clone()).collect(),
            ..Evidence::default()
        };
        if named.is_empty() {
            evidence.ran = self.programs(env)?;
            return Ok(verdict::judge(case, &evidence));
        }

        let watched = Sides::from_fn(|side| {
            named.iter().filter(|(own, _)| *own == side).map(|(_, name)| *name).collect::<Vec<_>>()
        });
        let snapshots = || Sides::at_once(|side| settle::snapshot(hosts[side], &watched[side], cancel));
        let before = snapshots()?;
        for (side, settled) in before.iter() {
            let present = Delta::between(&settled.snapshot, &settled.snapshot);
            if let Some(name) = watched[side].iter().find(|name| present.get(name) == Err(Problem::Absent)) {
                let lack = if settled.snapshot.devices.is_empty() { "RDMA device, so no counter" } else { "counter" };
                return Ok(Judgement::of(Verdict::Skip, format!("{} has no {lack} {name}", hosts[side].name())));
            }
            if let Some(restless) = &settled.restless {
                return Ok(Judgement::of(Verdict::Error, format!("{restless}, before the case has started")));
            }
        }
        evidence.ran = self.programs(env)?;
        match snapshots() {
            Ok(after) => {
                evidence.counters =
                    Sides::from_fn(|side| Delta::between(&before[side].snapshot, &after[side].snapshot));
                evidence.doubt = after
                    .iter()
                    .find_map(|(_, settled)| Some(format!("{}, after the case has ended", settled.restless.as_ref()?)));
            }
            Err(e @ Error::Interrupted(_)) => return Err(e),
            Err(e) => evidence.doubt = Some(e.to_string()),
        }
        self.outcome.record.counters = Sides::from_fn(|side| evidence.counters[side].totals());
        Ok(verdict::judge(case, &evidence))
    }

    /// Runs both sides, and records their commands, endings, logs and packets.
    fn programs(&mut self, env: Sides<Env>) -> Result<Ran> {
        let Self { case, hosts, cancel, .. } = *self;
        let (port, _reserved) = hosts.server.port(cancel)?;
        let launch = |side: Side| -> Result<Option<Launch<'_>>> {
            let host = hosts[side];
            let workload = if case.program.workload().is_some() { host.workload(cancel)? } else { String::new() };
            let wiring = Wiring {
                port: &port.to_string(),
                addresses: Sides::from_fn(|side| hosts[side].spec.fabric_address()),
                workload: &workload,
            };
            let spawn = case.program.argv(side, case.provider.as_deref(), &wiring).map(|argv| Spawn {
                argv,
                env: env[side].clone(),
                ready: (side == Side::Server).then(|| case.program.sign(port)),
                keep_bytes: Some(KEEP_BYTES),
                trace_var: host.facts.emulated.then(|| TRACE_VARIABLE.to_owned()),
                ..Spawn::default()
            });
            Ok(spawn.map(|spawn| Launch { host, spawn }))
        };
        let launches = Sides { server: launch(Side::Server)?, client: launch(Side::Client)? };
        let record = &mut self.outcome.record;
        record.programs = Sides::from_fn(|side| {
            launches[side]
                .as_ref()
                .map(|launch| ProgramRecord::new(launch.spawn.argv.clone(), launch.spawn.env.clone()))
        });
        let client = launches.client.ok_or_else(|| Error::Harness("the case has no client".into()))?;
        let ran = pair::run(launches.server, client, case.timeout, cancel)?;

        for side in Side::BOTH {
            if let (Some(program), Some(finished)) = (&mut record.programs[side], &ran.programs[side]) {
                program.ending = Some(finished.ending.clone());
                self.outcome.logs[side] = Some(finished.output.bytes().to_vec());
            }
        }
        let packets = Sides::from_fn(|side| ran.programs[side].as_ref().map_or(&[][..], |finished| &finished.trace));
        self.outcome.trace =
            Some(trace::decode(packets.server, packets.client)).filter(|trace| !trace.packets.is_empty());
        Ok(ran)
    }
}
