//! Tells whether two cases, or two plans, are the same.

use std::path::Path;

use serde_json::json;

use super::{Case, Topology};
use crate::base::digest::digest;
use crate::base::side::Side;
use crate::spec::expr::Value;

const DIGEST_BYTES: usize = 12;

/// A prefix without the current folder, which differs between a CI's jobs.
pub fn portable(prefix: &str) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    Path::new(prefix).strip_prefix(&here).map_or(prefix.to_owned(), |rest| rest.display().to_string())
}

/// A digest of the JSON below: what a case runs and asserts.
pub fn fingerprint(case: &Case) -> String {
    // Without `..`, so that a new field must be given its place.
    #[rustfmt::skip]
    let Case {
        name, tags, provider, program, topology, devices, env, libfabric, instance_type, requires, assertions, min_libfabric,
        protocol, model, timed, constants, axes, same_host, faults, xfail, known_faults, unchecked_env,
        may_lack_variables, launches, repeat, wrap,
        // The file may move, and the limits may be raised for a second try.
        suite: _, line: _, timeout: _, retries: _,
    } = case;
    let constant = |value: &Value| match value {
        Value::Number(number) => number.to_string(),
        Value::Text { text, .. } => text.to_string(),
        Value::Truth(truth) => truth.to_string(),
    };
    let form = json!({
        "fabcheck": env!("CARGO_PKG_VERSION"),
        "name": name,
        "tags": tags,
        "axes": axes,
        "provider": provider,
        "program": program,
        "clients": if let Topology::OneServer { clients } = topology { json!(clients) } else { json!("every pair") },
        "devices": devices,
        "same_host": same_host,
        "launches": launches,
        "timed": timed,
        "repeat": repeat,
        "wrap": wrap,
        "env": env,
        "unchecked_env": unchecked_env,
        "may_lack_variables": may_lack_variables,
        "faults": faults.to_string(),
        "libfabric": Side::BOTH.map(|side| libfabric[side].as_deref().map(portable)),
        "min_libfabric": min_libfabric,
        "instance_type": instance_type,
        "requires": requires,
        "assert": assertions.iter().map(|assertion| assertion.value.text()).collect::<Vec<_>>(),
        "constants": constants.iter().map(|(name, value)| (name, constant(value))).collect::<Vec<_>>(),
        "protocol": protocol,
        "model": model,
        "xfail": xfail,
        "known_faults": known_faults,
    });
    digest(form.to_string(), DIGEST_BYTES)
}

pub fn of_plan(cases: &[Case]) -> String {
    digest(cases.iter().map(fingerprint).collect::<String>(), DIGEST_BYTES)
}
