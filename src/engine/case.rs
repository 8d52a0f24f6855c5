//! Runs one case on its hosts, with its retries and the failures that it expects.

use std::sync::Arc;
use std::time::Instant;

use super::attempt::{self, Attempt};
use super::lease::{Access, Lease};
use super::machine::OnWait;
use super::prepare;
use crate::base::cancel::{Cancel, Interrupted};
use crate::base::error::{Error, Result};
use crate::base::role::Roles;
use crate::base::secrets::Secrets;
use crate::base::side::{Side, Sides};
use crate::hosts::Host;
use crate::judge::verdict::{Judgement, Verdict};
use crate::spec::plan::{Case, Devices};
use crate::store::outcome::Outcome;
use crate::store::record::CaseRecord;

/// The host of each role. Several roles may have the same one.
pub type Team = Roles<Arc<Host>>;

/// The outcome of a case that never reached its hosts.
pub fn unrun(case: &Case, verdict: Verdict, reason: String) -> Outcome {
    let record = CaseRecord {
        name: case.name.clone(),
        verdict,
        reason: Some(reason),
        suite: case.suite.display().to_string(),
        topic: case.program.scenarios().and(case.suite.file_stem()).map(|stem| stem.to_string_lossy().into_owned()),
        tags: case.tags.clone(),
        axes: case.axes.clone(),
        provider: case.provider.clone(),
        ..CaseRecord::default()
    };
    Outcome { record, ..Outcome::default() }
}

/// Runs the case as often as it must pass, and gives the first outcome that does not, or else the last.
///
/// `team` is asked before each try, and gives the same hosts, connected again if they were lost.
pub fn run(
    case: &Case,
    team: impl Fn() -> Result<Team>,
    cancel: &Cancel,
    on_wait: OnWait<'_>,
) -> Result<Outcome, Interrupted> {
    let (mut round, mut retried) = (0, Vec::new());
    loop {
        round += 1;
        let mut outcome = with_retries(case, &team, cancel, on_wait)?;
        let record = &mut outcome.record;
        if round >= case.repeat || record.verdict != Verdict::Pass && !record.expected_failure {
            record.prepend_tries(&retried);
            if round > 1 && record.is_plain_skip() {
                let reason = format!("it ran, and then was skipped: {}", record.reason.take().unwrap_or_default());
                (record.verdict, record.reason) = (Verdict::Fail, Some(reason));
            }
            if case.repeat > 1 && matches!(record.verdict, Verdict::Fail | Verdict::Error) {
                let hint = format!("This was run {round} of {}.", case.repeat);
                record.hint = Some(record.hint.take().map(|own| own + "\n").unwrap_or_default() + &hint);
            }
            return Ok(outcome);
        }
        retried.append(&mut record.retried);
    }
}

fn with_retries(
    case: &Case,
    team: impl Fn() -> Result<Team>,
    cancel: &Cancel,
    on_wait: OnWait<'_>,
) -> Result<Outcome, Interrupted> {
    let mut retried = Vec::new();
    loop {
        let tried = team().and_then(|team| once(case, &team, &mut Lease::default(), cancel, on_wait));
        let mut outcome = match tried {
            Ok(outcome) => outcome,
            Err(Error::Interrupted(e)) => return Err(e),
            Err(e) => unrun(case, Verdict::Error, e.to_string()),
        };
        let record = &mut outcome.record;
        let went_wrong = matches!(record.verdict, Verdict::Fail | Verdict::Error);
        let passed_unexpectedly = record.verdict == Verdict::Fail
            && record.has_started()
            && case.xfail.is_some()
            && record.cause.is_none()
            && record.assertions.iter().all(|check| check.held == Some(true));
        if !went_wrong || passed_unexpectedly || record.is_corruption_or_crash() || retried.len() >= case.retries.into()
        {
            record.prepend_tries(&retried);
            return Ok(outcome);
        }
        retried.push(record.reason.take().unwrap_or_default());
    }
}

/// One try, under `lease`, which is made to cover the hosts. A fault of a host is the verdict `error`. Only an
/// interruption, or a variable that libfabric would not take, is an `Err`.
pub fn once(case: &Case, team: &Team, lease: &mut Lease, cancel: &Cancel, on_wait: OnWait<'_>) -> Result<Outcome> {
    let mut outcome = begun(case, team);
    let began = Instant::now();
    let attempt = Attempt { case, team, cancel, outcome: &mut outcome };
    let judged = match case.devices {
        Some(Devices::Each) => on_each_device(attempt, lease, on_wait),
        _ => attempt.run(lease, on_wait),
    };
    let mut judgement = match judged {
        Ok(judgement) => judgement,
        Err(e @ (Error::Interrupted(_) | Error::Input(_))) => return Err(e),
        Err(e) => Judgement::of(Verdict::Error, e.to_string()),
    };
    judgement.expect(&case.expected_failures(&outcome.record.versions()));
    outcome.record.conclude(judgement);
    outcome.record.seconds = (began.elapsed().as_secs_f64() * 1e4).round() / 1e4;
    outcome.scrub(&secrets(case, team));
    Ok(outcome)
}

/// The judgement of the first devices on which the case does not pass, or else of the last.
fn on_each_device(attempt: Attempt<'_>, lease: &mut Lease, on_wait: OnWait<'_>) -> Result<Judgement> {
    let Attempt { case, team, cancel, outcome } = attempt;
    let of = |side| team.first(side).map_or(Ok(Vec::new()), |host| prepare::efa_devices(host, cancel));
    let names = Sides { server: of(Side::Server)?, client: of(Side::Client)? };
    if names.server.is_empty() || names.client.is_empty() {
        let (_, lack) = attempt::prepare_team(case, team, (lease, Access::Shared), cancel, on_wait)?;
        return Ok(lack.unwrap_or_else(|| Judgement::of(Verdict::Skip, "it needs an EFA device on both sides")));
    }
    let (count, mut judgement) = (names.server.len().max(names.client.len()), Judgement::default());
    for at in 0..count {
        let own = Sides::from_fn(|side| names[side][at % names[side].len()].clone());
        let case = &Case { devices: Some(Devices::Named(own.clone())), ..case.clone() };
        judgement = Attempt { case, team, cancel, outcome }.run(lease, on_wait)?;
        if judgement.verdict != Verdict::Pass {
            let place = format!("On {} <- {}, after {at} of {count} devices had passed.", own.server, own.client);
            // A skip would hide that the others ran.
            judgement.verdict =
                if at > 0 && judgement.verdict == Verdict::Skip { Verdict::Fail } else { judgement.verdict };
            judgement.hint = Some(judgement.hint.take().map_or(place.clone(), |hint| format!("{place}\n{hint}")));
            return Ok(judgement);
        }
    }
    outcome.record.notes.push(format!("It passed on each of {count} devices. The figures are those of the last."));
    Ok(judgement)
}

/// The outcome of a case that has its hosts, and no verdict yet.
pub fn begun(case: &Case, team: &Team) -> Outcome {
    let mut outcome = unrun(case, Verdict::Error, String::new());
    outcome.record.hosts = team.map(|_, host| host.name().to_owned());
    outcome.record.emulated = team.values().any(|host| host.facts.emulated);
    outcome
}

pub fn secrets(case: &Case, team: &Team) -> Secrets {
    let mut secrets = Secrets::default();
    team.iter().for_each(|(role, host)| secrets.add(&host.env(&case.env[role.side], None), &host.facts.env));
    secrets
}
