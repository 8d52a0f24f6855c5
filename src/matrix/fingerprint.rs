//! Tells whether two cases, or two plans, are the same.

use std::path::Path;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::plan::{Case, Wiring};
use crate::side::Sides;

/// A digest of what a case runs and asserts. The timeout and the retries are left out, so that they
/// can be raised for a second try; so is where the files are, which differs between a CI's jobs.
pub fn fingerprint(case: &Case) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let portable = |prefix: &String| {
        Path::new(prefix).strip_prefix(&here).map_or(prefix.clone(), |rest| rest.display().to_string())
    };
    let definition = json!([
        env!("CARGO_PKG_VERSION"),
        case.name,
        case.provider,
        Sides::from_fn(|side| case.program.argv(side, case.provider.as_deref(), &Wiring::UNKNOWN)),
        case.env,
        Sides::from_fn(|side| case.libfabric[side].as_ref().map(portable)),
        case.instance_type,
        case.requires,
        case.assertions.iter().map(|assertion| assertion.value.text()).collect::<Vec<_>>(),
        format!("{:?}", case.constants),
        case.same_host,
        case.xfail,
    ]);
    digest(&definition.to_string())
}

pub fn of_plan(cases: &[Case]) -> String {
    digest(&cases.iter().map(fingerprint).collect::<String>())
}

fn digest(text: &str) -> String {
    Sha256::digest(text)[..12].iter().map(|byte| format!("{byte:02x}")).collect()
}
