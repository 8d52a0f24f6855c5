//! Before a case runs: does this pair have what it needs?

use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::base::side::{Side, Sides};
use crate::hosts::{Host, Probe};
use crate::judge::verdict::Judgement;
use crate::spec::env::Env;
use crate::spec::matrix;
use crate::spec::plan::Case;
use crate::spec::profiles::{self, Profile};
use crate::spec::suite::Capability;
use crate::spec::workload::word;
use crate::store::record::Verdict;

/// The probe's words for a feature that was left out of libfabric, which is not the host's fault.
const NOT_BUILT: &str = "was built without";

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
    if let Some((build, found)) = case.axes.get(&matrix::libfabric_key(side)).zip(probe.libfabric.as_ref())
        && belies(build, &found.version)
    {
        return Err(host.fault(format!(
            "the build named {build} is libfabric {} ({}). Give the right one with --libfabric {build}=PREFIX",
            found.version, found.path
        )));
    }
    Ok(Some(probe))
}

/// Whether a build is named like a version that it is not. `1.22` and `1.22.0` fit `1.22.0amzn1.0`.
fn belies(build: &str, version: &str) -> bool {
    let is_version = build.contains('.') && build.split('.').all(|part| part.parse::<u32>().is_ok());
    is_version && version.strip_prefix(build).is_none_or(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// The verdict of a case that this pair cannot run: a skip, or a failure if a host lacks what its
/// instance type promises. One host's skip does not hide the other's failure.
pub fn lacking(case: &Case, hosts: Sides<&Host>, probes: &Sides<Option<Probe>>) -> Option<Judgement> {
    if case.requires.contains(&Capability::TwoHosts) && hosts.server.facts.identity == hosts.client.facts.identity {
        return Some(Judgement::of(Verdict::Skip, "it needs two hosts, and this pair is one"));
    }
    let all = hosts.iter().flat_map(|(side, host)| {
        let profile = host.instance_type().and_then(profiles::find);
        let emulated = (case.requires.contains(&Capability::Emulated) && !host.facts.emulated).then(|| {
            Judgement::of(Verdict::Skip, format!("it needs the software device, which {} does not have", host.name()))
        });
        emulated.into_iter().chain(probes[side].iter().flat_map(move |probe| lacks(case, host.name(), profile, probe)))
    });
    all.min_by_key(|judgement| judgement.verdict != Verdict::Fail)
}

fn lacks(case: &Case, host: &str, profile: Option<&Profile>, probe: &Probe) -> Vec<Judgement> {
    let judge = |reason: String, promised_by: Option<&Profile>| match promised_by {
        None => Judgement::of(Verdict::Skip, reason),
        Some(Profile { name, .. }) => Judgement {
            hint: Some("Check the host's devices and drivers with `fabcheck doctor`, and its `instance_type`.".into()),
            ..Judgement::of(Verdict::Fail, format!("{reason}. Its instance type, {name}, promises that"))
        },
    };
    let problem = probe.problem.iter().map(|problem| format!(": {problem}")).collect::<String>();
    if probe.libfabric.is_none() {
        return vec![judge(format!("{host} has no libfabric{problem}"), None)];
    }
    // `tcp;ofi_rxm` is tcp under a utility provider.
    let core = case.provider.as_deref().and_then(|provider| provider.split(';').next());
    if let Some(provider) = core.filter(|core| !probe.providers.iter().any(|found| found.eq_ignore_ascii_case(core))) {
        // Every profile is of a type with EFA, whether the device or only its provider is unusable.
        let promised_by = profile.filter(|_| provider.eq_ignore_ascii_case("efa"));
        return vec![judge(format!("{host} has no usable {provider} provider{problem}"), promised_by)];
    }
    let lack = |capability: &Capability| {
        let name = word(capability);
        let reason = probe.capabilities.get(&name).filter(|found| !found.present)?.reason.clone().unwrap_or_default();
        let promised_by = profile.filter(|profile| profile.promises(*capability) && !reason.contains(NOT_BUILT));
        Some(judge(format!("{host} lacks {name}: {reason}"), promised_by))
    };
    case.requires.iter().filter_map(lack).collect()
}
