//! Before a program runs: whether its host has what it needs, and which libfabric it will get. Start at [`prepare`].
//!
//! A lack is a skip, unless the host's devices or its instance type promise the thing. Then it is a failure.

use std::collections::BTreeSet;

use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::base::role::{Role, Roles};
use crate::base::units::Version;
use crate::hosts::{Host, Lack, Probe};
use crate::judge::counters::{Delta, Problem};
use crate::judge::diagnosis;
use crate::judge::variables::{self, Build};
use crate::judge::verdict::{Judgement, Verdict};
use crate::spec::env::Env;
use crate::spec::plan::{self, Case, Program};
use crate::spec::suite::Capability;
use crate::spec::workload::word;
use crate::spec::{matrix, profiles};
use crate::store::record::Library;

const SEE_LDD: &str = "Install libfabric again, or what `ldd` says that it lacks.";
const SEE_DOCTOR: &str = "Check the host's devices and drivers with `fabcheck doctor`, and its `instance_type`.";

/// What one program asks of its host.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Needs {
    pub provider: Option<String>,
    pub requires: BTreeSet<Capability>,
    pub counters: Vec<String>,
    pub min_libfabric: Option<Version>,
    /// The prefix of the libfabric build, in place of the host's own.
    pub libfabric: Option<String>,
    /// What a matrix calls that build.
    pub build_name: Option<String>,
    /// A fabtests program, which may find a libfabric by a path of its own.
    pub fabtests: Option<String>,
    /// Whether the program is fabcheck's own.
    pub built_in: bool,
    /// Laid over the host's variables.
    pub env: Env,
    pub unchecked_env: Vec<String>,
    pub may_lack_variables: bool,
}

/// A host, as it stands for one program.
#[derive(Default)]
pub struct Prepared {
    /// What to lay over the login environment.
    pub env: Env,
    /// Empty if the program does not depend on libfabric.
    pub probe: Probe,
    /// The version and the file that the program is expected to load.
    pub libfabric: Option<(String, Library)>,
    /// The verdict, if the program cannot run here.
    pub lack: Option<Judgement>,
    /// The variables that will be ignored.
    pub notes: Vec<String>,
}

/// Each role's needs, and what its host makes of them.
pub type Preparation = Roles<(Needs, Prepared)>;

impl Needs {
    pub fn of(case: &Case, role: Role) -> Self {
        let counters = case.counters().into_iter().filter(|(named, _)| named.covers(role));
        let idle = Self {
            requires: case.requires.iter().copied().filter(|own| *own == Capability::Emulated).collect(),
            counters: counters.map(|(_, name)| name.to_owned()).collect(),
            ..Self::default()
        };
        if !case.program.has(role.side) {
            return idle;
        }
        Self {
            provider: case.provider.clone(),
            requires: case.requires.clone(),
            min_libfabric: case.min_libfabric,
            libfabric: case.libfabric[role.side].clone(),
            build_name: case.axes.get(&matrix::libfabric_key(role.side)).cloned(),
            fabtests: case.program.fabtests(role.side),
            built_in: !matches!(case.program, Program::Command { .. }),
            env: case.env_of(role.side),
            unchecked_env: case.unchecked_env.clone(),
            may_lack_variables: case.may_lack_variables,
            ..idle
        }
    }

    /// `tcp` for `tcp;ofi_rxm`.
    pub(super) fn core_provider(&self) -> Option<&str> {
        self.provider.as_deref()?.split(';').next()
    }

    fn needs_libfabric(&self) -> bool {
        self.provider.is_some()
            || self.requires.iter().any(|own| !matches!(own, Capability::Emulated | Capability::TwoHosts))
    }
}

/// A variable that libfabric would not take is an `Error::Input`. The host should be leased, since a probe opens devices.
pub fn prepare(host: &Host, needs: &Needs, cancel: &Cancel) -> Result<Prepared> {
    let env = host.env(&needs.env, needs.libfabric.as_deref());
    let is_checked = |name: &String| name.starts_with("FI_") && !needs.unchecked_env.contains(name);
    let checked: Env = env.clone().into_iter().filter(|(name, _)| is_checked(name)).collect();
    let mut prepared = Prepared { env, ..Prepared::default() };
    if needs.needs_libfabric() || !checked.is_empty() {
        let env = match &needs.fabtests {
            Some(program) => host.env_as_for(program, &prepared.env, cancel)?,
            None => prepared.env.clone(),
        };
        prepared.probe = host.probe(&env, needs.provider.as_deref(), cancel)?;
    }
    if needs.needs_libfabric() {
        // Not for any other command: in a shell, say, it would report the shell's leaks.
        if needs.built_in || needs.fabtests.is_some() {
            prepared.env = host.with_sanitizer(prepared.env, cancel)?;
        }
        prepared.libfabric = identify(host, needs, &prepared.probe, cancel)?;
    }
    prepared.lack = lack(host, needs, &prepared.probe, cancel)?;
    if let Some(found) = prepared.probe.libfabric.as_ref().filter(|_| prepared.lack.is_none()) {
        let name = format!("libfabric {} on {}", found.version, host.name());
        let build = Build { name, variables: &prepared.probe.variables };
        // A host's own variables serve all of its cases and builds.
        let (own, hosts): (Env, Env) = checked.into_iter().partition(|(name, _)| needs.env.contains_key(name));
        variables::check(&hosts, &build, needs.provider.as_deref(), true)?;
        prepared.notes = variables::check(&own, &build, needs.provider.as_deref(), needs.may_lack_variables)?;
    }
    Ok(prepared)
}

/// The libfabric that a probe found, unless it is not the one that was asked for.
pub(super) fn identify(
    host: &Host,
    needs: &Needs,
    probe: &Probe,
    cancel: &Cancel,
) -> Result<Option<(String, Library)>> {
    let prefix = needs.libfabric.as_deref().or(host.spec.libfabric.as_deref());
    let wrong = |prefix: &str, what: &str| host.fault(format!("the libfabric in {prefix} was asked for, but {what}"));
    let Some(found) = &probe.libfabric else {
        let problem = format!(
            "{}. The prefix must hold lib/libfabric.so.1, or src/.libs/libfabric.so.1 in a build tree",
            probe.problem.as_deref().unwrap_or_default()
        );
        return prefix.map_or(Ok(None), |prefix| Err(wrong(prefix, &problem)));
    };
    // If the prefix has no libfabric, the loader silently takes the system's, and the wrong build would pass.
    if let Some(prefix) = prefix
        && !host.is_of_build(&found.path, prefix, cancel)?
    {
        let cure = "The prefix must hold lib/libfabric.so.1, and no RPATH or script may lead elsewhere";
        return Err(wrong(prefix, &format!("{} was loaded. {cure}", found.path)));
    }
    if let Some(build) = needs.build_name.as_ref().filter(|build| is_other_version(build, &found.version)) {
        return Err(host.fault(format!(
            "the build named {build} is libfabric {} ({}). Give the right one with --libfabric {build}=PREFIX",
            found.version, found.path
        )));
    }
    let build = match (&needs.libfabric, &needs.fabtests) {
        (Some(prefix), _) => plan::portable(prefix),
        (None, Some(_)) => "that of fabtests".to_owned(),
        (None, None) => "the host's own".to_owned(),
    };
    let library = Library { build, path: found.path.clone(), sha256: host.identify(&found.path, cancel)?.sha256 };
    Ok(Some((found.version.clone(), library)))
}

/// Whether a build is named like a version that it is not. `1.22` and `1.22.0` fit `1.22.0amzn1.0`.
fn is_other_version(build: &str, version: &str) -> bool {
    let is_version = build.contains('.') && build.split('.').all(|part| part.parse::<u32>().is_ok());
    is_version && version.strip_prefix(build).is_none_or(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// A failure goes before a skip.
fn lack(host: &Host, needs: &Needs, probe: &Probe, cancel: &Cancel) -> Result<Option<Judgement>> {
    let (name, profile) = (host.name(), host.instance_type().and_then(profiles::find));
    let by_type = profile.map(|profile| format!("Its instance type, {}, promises that", profile.name));
    let judge = |reason: String, promise: Option<String>| match promise {
        None => Judgement::of(Verdict::Skip, reason),
        Some(promise) => Judgement::of(Verdict::Fail, format!("{reason}. {promise}")).with_hint(SEE_DOCTOR),
    };
    let core = needs.core_provider();
    if needs.needs_libfabric() && (probe.libfabric.is_none() || core.is_some_and(|core| !probe.has_provider(core))) {
        let what =
            probe.libfabric.as_ref().and(core).map_or("libfabric".into(), |core| format!("usable {core} provider"));
        let problem = probe.problem.iter().map(|problem| format!(": {problem}")).collect::<String>();
        // Every profile is of a type with EFA.
        let promise = match core {
            Some("efa") => {
                by_type.or(efa_device(host, cancel)?.map(|device| format!("It has the EFA device {device}")))
            }
            _ => None,
        };
        let reason = format!("{name} has no {what}{problem}");
        if probe.unloadable {
            let cure = diagnosis::cure(&problem, false).unwrap_or_else(|| SEE_LDD.into());
            return Ok(Some(Judgement::of(Verdict::Fail, reason).with_hint(cure)));
        }
        return Ok(Some(judge(reason, promise)));
    }
    let mut lacks = Vec::new();
    for capability in &needs.requires {
        if *capability == Capability::Emulated && !host.facts.emulated {
            lacks.push(judge(format!("it needs the software device, which {name} does not have"), None));
        } else if let Some(found) = probe.capabilities.get(&word(capability)).filter(|found| !found.present) {
            let promised = found.lack != Some(Lack::NotBuilt) && profile.is_some_and(|own| own.promises(*capability));
            let reason = format!("{name} lacks {}: {}", word(capability), found.reason.as_deref().unwrap_or_default());
            lacks.push(judge(reason, by_type.clone().filter(|_| promised)));
        }
    }
    let version = probe.libfabric.as_ref().and_then(|found| found.version.parse::<Version>().ok());
    if let Some((least, found)) = needs.min_libfabric.zip(version).filter(|(least, found)| found < least) {
        lacks.push(judge(format!("it needs libfabric {least}, and {name} has {found}"), None));
    }
    if lacks.is_empty() && !needs.counters.is_empty() {
        let snapshot = host.snapshot(cancel)?;
        let present = Delta::since_start(&snapshot);
        if let Some(counter) = needs.counters.iter().find(|counter| present.get(counter) == Err(Problem::Absent)) {
            let what = if snapshot.devices.is_empty() { "RDMA device, so no counter" } else { "counter" };
            // Older drivers lack some counters, but none has no counter at all.
            let bare = efa_device(host, cancel)?.filter(|_| present.names().next().is_none());
            lacks.push(judge(
                format!("{name} has no {what} {counter}"),
                bare.map(|device| format!("Its EFA device {device} shows none")),
            ));
        }
    }
    Ok(lacks.into_iter().min_by_key(|lack| lack.verdict != Verdict::Fail))
}

fn efa_device(host: &Host, cancel: &Cancel) -> Result<Option<String>> {
    Ok(efa_devices(host, cancel)?.into_iter().next())
}

/// Their names, in order.
pub fn efa_devices(host: &Host, cancel: &Cancel) -> Result<Vec<String>> {
    let devices = host.snapshot(cancel)?.devices.into_iter();
    Ok(devices.filter(|(_, device)| device.driver.as_deref() == Some("efa")).map(|(name, _)| name).collect())
}
