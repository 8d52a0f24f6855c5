//! Holds a case's `clients`, `device` and `protocol` against what its program can do.

use indexmap::IndexMap;

use super::program::{Program, Wiring};
use crate::base::error::InputError;
use crate::base::role::Role;
use crate::base::side::{Side, Sides};
use crate::spec::protocol::Protocol;
use crate::spec::suite::CaseSpec;
use crate::spec::traffic::Traffic;

const MAX_CLIENTS: u16 = 128;

/// The EFA devices that a case runs on.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Devices {
    /// Each host's first, then its second, and so on.
    Each,
    Named(Sides<String>),
}

pub fn clients(spec: &CaseSpec, program: &Program) -> Result<u16, InputError> {
    let refuse = |why: &str| Err(InputError::new(format!("the case cannot have several `clients`: {why}")));
    match spec.clients.unwrap_or(1) {
        1 => Ok(1),
        clients if !(1..=MAX_CLIENTS).contains(&clients) => {
            Err(InputError::new(format!("`clients` is {clients}. It must be from 1 to {MAX_CLIENTS}")))
        }
        _ if spec.protocol.is_some() => refuse("a `protocol` is read from the counters of one sender"),
        _ if program.workload().is_some_and(|workload| !workload.serves_many()) => {
            refuse("of the workloads, only those of bandwidth serve more than one")
        }
        clients => Ok(clients),
    }
}

pub fn devices(
    spec: &CaseSpec,
    program: &Program,
    values: &IndexMap<String, String>,
) -> Result<Option<Devices>, InputError> {
    let Some(device) = &spec.device else {
        return match program.mentions("device") && !values.contains_key("device") {
            true => {
                Err(InputError::new("`$device` has no value").cure("Give the case `device: each`, or a device's name."))
            }
            false => Ok(None),
        };
    };
    let has_domain = program.workload().is_some_and(|workload| workload.domain.is_some() || !workload.needs_provider());
    let on_efa =
        program.provider(spec.provider.as_deref())?.is_none_or(|provider| provider.eq_ignore_ascii_case("efa"));
    let is_built_in = program.workload().is_some() || program.scenarios().is_some();
    let is_told = is_built_in || program.mentions("device") || program.fabtests(Side::Client).is_some();
    if has_domain || !on_efa || !is_told {
        let cure = "On efa, it suits a scenario, a workload without `domain`, a fabtests program, or a command with `$device` in it.";
        return Err(InputError::new("the case cannot be held to a `device`").cure(cure));
    }
    Ok(Some(if device == "each" { Devices::Each } else { Devices::Named(Sides::from_fn(|_| device.clone())) }))
}

pub fn traffic(program: &Program) -> Result<Traffic, &'static str> {
    match program.workload() {
        Some(workload) => Traffic::of_workload(workload),
        None => Traffic::of_fabtests(&program.argv(Role::CLIENT, None, &Wiring::UNKNOWN).unwrap_or_default()),
    }
}

pub fn check_protocol(protocol: Protocol, provider: Option<&str>, program: &Program) -> Result<(), InputError> {
    let refuse = |why: &str| InputError::new(format!("`protocol: {protocol}` cannot be checked: {why}"));
    let traffic = traffic(program).map_err(refuse)?;
    match (provider, protocol) {
        (Some("shm"), Protocol::Shm) => Ok(()),
        (Some("efa"), Protocol::RdmaWrite) if !traffic.writes => {
            Err(refuse("the workload only sends").cure("Use the kind write-bw or writedata-bw."))
        }
        (Some("efa"), Protocol::Medium | Protocol::Runtread) if traffic.writes => {
            Err(refuse("it is for messages, and the workload writes"))
        }
        (Some("efa"), _) => Ok(()),
        _ => Err(refuse("protocols are read from EFA's counters, so the provider must be efa")),
    }
}
