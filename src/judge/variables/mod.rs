//! Holds `FI_*` variables against those that a libfabric build defines.
//!
//! libfabric passes over a name that it does not know, and reads `1e6` as 1 and `ture` as unset. Either way
//! a test would run under other conditions than it says.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::base::error::InputError;
use crate::spec::env::Env;

/// The variables of the core, efa, shm, tcp and rxm, in any release from 1.17 on. They tell a variable
/// that one build lacks from a misspelt one.
const RELEASED: &str = include_str!("released.txt");
/// A variable's name goes on with one of these if it belongs to a provider, or to device memory.
const OWNERS: [&str; 19] = [
    "CXI",
    "EFA",
    "GNI",
    "HMEM",
    "LNX",
    "LPP",
    "NET",
    "OFI_MRAIL",
    "OFI_RXD",
    "OFI_RXM",
    "OPX",
    "PSM2",
    "PSM3",
    "SHM",
    "SM2",
    "SOCKETS",
    "TCP",
    "UCX",
    "VERBS",
];

/// The type by which libfabric reads a variable.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    String,
    Int,
    Bool,
    Size,
}

pub struct Build<'a> {
    /// Such as `libfabric 1.17.0 on a`.
    pub name: String,
    pub variables: &'a BTreeMap<String, Kind>,
}

/// Refuses a misspelt name, a value that would be misread, and a variable that the build lacks and
/// `provider` would depend on, unless `may_lack`. Returns a note on each other one that the build lacks.
pub fn check(env: &Env, build: &Build<'_>, provider: Option<&str>, may_lack: bool) -> Result<Vec<String>, InputError> {
    let mut notes = Vec::new();
    for (name, value) in env.iter().filter(|(name, _)| name.starts_with("FI_")) {
        if let Some(kind) = build.variables.get(name) {
            check_value(name, value, *kind)?;
            continue;
        }
        let owner = owner(name);
        let known = || build.variables.keys().map(String::as_str).chain(RELEASED.lines());
        // Nothing is known of a provider that is neither in this build nor in the list.
        let can_tell = owner.is_none() || known().any(|known| self::owner(known) == owner);
        if can_tell && !known().any(|known| known == name) {
            let error = InputError::unknown("libfabric variable", name, known());
            let near = error.cure.clone().unwrap_or_else(|| "`fi_info -e` lists them.".into());
            return Err(error.cure(near));
        }
        let is_used =
            |owner: &str| provider.unwrap_or_default().split(';').any(|part| part.eq_ignore_ascii_case(owner));
        let lack = format!("{} does not define {name}", build.name);
        if !may_lack && provider.is_some() && owner.is_none_or(is_used) {
            let cure = "Give the case a `min_libfabric`, or use `fabcheck matrix`, in which a build may lack it.";
            return Err(InputError::new(format!("{lack}, so it would have no effect")).cure(cure));
        }
        notes.push(format!("{name} was ignored: {lack}"));
    }
    Ok(notes)
}

fn owner(name: &str) -> Option<&'static str> {
    let rest = name.strip_prefix("FI_")?;
    OWNERS.into_iter().find(|owner| rest.strip_prefix(owner).is_some_and(|rest| rest.starts_with('_')))
}

fn check_value(name: &str, value: &str, kind: Kind) -> Result<(), InputError> {
    // strtol's forms, but for octal, which `010` seldom means.
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("^([+-]?)(?:(0|[1-9][0-9]*)|0[xX]([0-9a-fA-F]+))$").expect("the pattern is valid"));
    let number = NUMBER.captures(value.trim()).and_then(|parts| {
        let (digits, radix) = parts.get(2).map(|digits| (digits, 10)).or(parts.get(3).map(|digits| (digits, 16)))?;
        i128::from_str_radix(&format!("{}{}", &parts[1], digits.as_str()), radix).ok()
    });
    let is_truth = |word: &str| value.eq_ignore_ascii_case(word);
    let wanted = match kind {
        Kind::Int if number.is_none_or(|number| i32::try_from(number).is_err()) => "a whole number of 32 bits",
        // -1 is the usual way to say "no limit".
        Kind::Size if number.is_none_or(|number| number != -1 && u64::try_from(number).is_err()) => "a size",
        Kind::Bool if !["0", "1", "false", "true", "no", "yes", "off", "on"].into_iter().any(is_truth) => "0 or 1",
        _ => return Ok(()),
    };
    Err(InputError::new(format!("{name} is `{value}`, but libfabric reads it as {wanted}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_values_are_held_against_the_build() {
        let kinds =
            [("FI_EFA_RUNT_SIZE", Kind::Size), ("FI_EFA_TX_SIZE", Kind::Int), ("FI_EFA_USE_DEVICE_RDMA", Kind::Bool)];
        let variables = kinds.map(|(name, kind)| (name.to_owned(), kind)).into();
        let build = Build { name: "the build".into(), variables: &variables };
        for (assignment, may_lack, expected) in [
            ("FI_EFA_RUNT_SIZE=0x100", false, "Ok([])"),
            ("FI_EFA_RUNT_SZIE=1", true, "Did you mean `FI_EFA_RUNT_SIZE`"),
            ("FI_EAF_RUNT_SIZE=1", true, "Did you mean `FI_EFA_RUNT_SIZE`"),
            ("FI_EFA_RUNT_SIZE=1e6", false, "reads it as a size"),
            ("FI_EFA_RUNT_SIZE=", false, "reads it as a size"),
            ("FI_EFA_TX_SIZE=4294967296", false, "32 bits"),
            ("FI_EFA_USE_DEVICE_RDMA=ture", false, "0 or 1"),
            ("FI_EFA_USE_HUGE_PAGE=0", false, "so it would have no effect"),
            ("FI_EFA_USE_HUGE_PAGE=0", true, "FI_EFA_USE_HUGE_PAGE was ignored"),
            ("FI_SHM_DISABLE_CMA=1", false, "FI_SHM_DISABLE_CMA was ignored"),
            ("FI_CXI_ANYTHING=1", false, "FI_CXI_ANYTHING was ignored"),
        ] {
            let env = [crate::spec::env::assignment(assignment).unwrap()].into();
            let found = format!("{:?}", check(&env, &build, Some("efa"), may_lack));
            assert!(found.contains(expected), "{assignment}: {found}");
        }
    }
}
