//! After programs have run: asks their hosts whether what ran is what was asked for. Start at [`what_ran`].

use std::sync::Arc;

use super::prepare::{Needs, Preparation, Prepared, identify};
use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::base::role::Roles;
use crate::fabtests;
use crate::hosts::{Host, Probe};
use crate::judge::verdict::{Cause, GroupResult, Judgement, Process, Verdict};
use crate::store::record::{CaseRecord, Library};

/// Records the libfabric that each program loaded, and corrects a skip that is the case's own fault.
pub(super) fn what_ran(
    mut judgement: Judgement,
    ran: &GroupResult,
    team: &Roles<Arc<Host>>,
    prepared: &Preparation,
    record: &mut CaseRecord,
    cancel: &Cancel,
) -> Result<Judgement> {
    for process in ran.programs.iter().filter(|process| process.cause() != Some(Cause::Harness)) {
        let (role, host, (needs, prepared)) = (process.role, &team[process.role], &prepared[process.role]);
        if judgement.cause == Some(Cause::Unsupported)
            && let Some(reason) = why_unsupported_is_a_failure(host, needs, prepared, process, cancel)?
        {
            judgement =
                Judgement { verdict: Verdict::Fail, reason: Some(reason), cause: Some(Cause::Failure), ..judgement };
        }
        if process.is_workload() {
            continue;
        }
        let loaded = loaded(host, needs, prepared, &process.finished.libfabrics, cancel);
        let (version, library) = loaded.clone().unwrap_or_default().unzip();
        record.libfabric.insert(role, version);
        record.libraries.insert(role, library);
        if !judgement.is_corruption_or_crash() {
            loaded?;
        }
    }
    Ok(judgement)
}

/// The version and the file of the libfabric that a program did load, from the `paths` that it was seen to open.
/// Of several, it is the one that was not expected. One that was not asked for is an error.
pub fn loaded(
    host: &Host,
    needs: &Needs,
    prepared: &Prepared,
    paths: &[String],
    cancel: &Cancel,
) -> Result<Option<(String, Library)>> {
    for path in paths {
        let sha256 = host.identify(path, cancel)?.sha256;
        if prepared.libfabric.as_ref().is_none_or(|(_, expected)| expected.sha256 != sha256) {
            let mut env = prepared.env.clone();
            env.insert("LD_LIBRARY_PATH".into(), path.rsplit_once('/').map_or(".", |(folder, _)| folder).into());
            let mut probe = host.probe(&env, needs.provider.as_deref(), cancel)?;
            probe.libfabric.iter_mut().for_each(|found| found.path.clone_from(path));
            let mut found = identify(host, needs, &probe, cancel)?;
            found.iter_mut().for_each(|(_, library)| library.build.clone_from(path));
            return Ok(found);
        }
    }
    Ok(prepared.libfabric.clone().filter(|_| !paths.is_empty()))
}

/// Why a program's "not supported" is a failure after all, if it is: the test has switched its own provider off, or
/// has named a fabric or a domain that does not exist.
pub fn why_unsupported_is_a_failure(
    host: &Host,
    needs: &Needs,
    prepared: &Prepared,
    process: &Process,
    cancel: &Cancel,
) -> Result<Option<String>> {
    let Some(core) = needs.core_provider() else { return Ok(None) };
    let Probe { fabrics, domains, .. } = &prepared.probe;
    let [fabric, domain] =
        fabtests::Command::find(&process.argv).map(|command| command.fabric_and_domain()).unwrap_or_default();
    for (what, named, known) in [("fabric", fabric, fabrics), ("domain", domain, domains)] {
        if let Some(named) = named.filter(|named| !known.iter().any(|known| known == named)) {
            return Ok(Some(format!("{} has no {core} {what} `{named}`. It has {}", host.name(), known.join(", "))));
        }
    }
    if needs.env.is_empty() {
        return Ok(None);
    }
    let probe = host.probe_under(prepared.env.clone(), needs.provider.as_deref(), cancel)?;
    let problem = probe.problem.as_deref().unwrap_or_default();
    Ok((!probe.has_provider(core))
        .then(|| format!("the case's variables leave {} no {core} provider: {problem}", host.name())))
}
