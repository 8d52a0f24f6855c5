//! Before a case runs: does this pair have what it needs?

use crate::cancel::Cancel;
use crate::config::env::Env;
use crate::config::suite::Capability;
use crate::config::workload::word;
use crate::error::Result;
use crate::host::{Host, Probe};
use crate::plan::Case;
use crate::record::Verdict;
use crate::side::{Side, Sides};
use crate::verdict::Judgement;

/// What the side's libfabric has, or `None` if the case does not depend on one.
pub fn probe(case: &Case, side: Side, host: &Host, env: &Env, cancel: &Cancel) -> Result<Option<Probe>> {
    let probed = |capability: &Capability| !matches!(capability, Capability::Emulated | Capability::TwoHosts);
    if !case.program.has(side) || case.provider.is_none() && !case.requires.iter().any(probed) {
        return Ok(None);
    }
    let env = match case.program.fabtests(side) {
        Some(program) => host.env_as_for(&program, env, cancel)?,
        None => env.clone(),
    };
    let probe = host.probe(&env, case.provider.as_deref(), cancel)?;
    // The loader falls back on the system's libfabric without a word, and that would be qualified.
    if let Some(prefix) = case.libfabric[side].as_deref().or(host.spec.libfabric.as_deref())
        && !probe.libfabric.as_ref().map_or(Ok(false), |found| host.is_of_build(&found.path, prefix, cancel))?
    {
        let found = probe
            .libfabric
            .as_ref()
            .map_or_else(|| probe.problem.clone().unwrap_or_default(), |found| format!("{} was loaded", found.path));
        return Err(host.fault(format!(
            "the libfabric in {prefix} was asked for, but {found}. The prefix must hold lib/libfabric.so.1"
        )));
    }
    Ok(Some(probe))
}

/// The verdict of a case that this pair cannot run.
pub fn lacking(case: &Case, hosts: Sides<&Host>, probes: &Sides<Option<Probe>>) -> Option<Judgement> {
    let skip = |reason: String| Some(Judgement::of(Verdict::Skip, reason));
    if case.requires.contains(&Capability::TwoHosts) && hosts.server.facts.identity == hosts.client.facts.identity {
        return skip("it needs two hosts, and this pair is one".into());
    }
    for (side, host) in hosts.iter() {
        let name = host.name();
        if case.requires.contains(&Capability::Emulated) && !host.facts.emulated {
            return skip(format!("it needs the software device, which {name} does not have"));
        }
        let Some(probe) = &probes[side] else { continue };
        let problem = probe.problem.iter().map(|problem| format!(": {problem}")).collect::<String>();
        if probe.libfabric.is_none() {
            return skip(format!("{name} has no libfabric{problem}"));
        }
        // `tcp;ofi_rxm` is tcp under a utility provider.
        let core = case.provider.as_deref().and_then(|provider| provider.split(';').next());
        if let Some(provider) =
            core.filter(|core| !probe.providers.iter().any(|found| found.eq_ignore_ascii_case(core)))
        {
            return skip(format!("{name} has no usable {provider} provider{problem}"));
        }
        for capability in case.requires.iter().map(word) {
            if let Some(lack) = probe.capabilities.get(&capability).filter(|found| !found.present) {
                return skip(format!("{name} lacks {capability}: {}", lack.reason.as_deref().unwrap_or_default()));
            }
        }
    }
    None
}
