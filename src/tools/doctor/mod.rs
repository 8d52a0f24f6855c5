//! `fabcheck doctor`: whether hosts are fit to run. Start at [`inventory`], which asks a host.
//! [`findings`] judges the answers, and [`report`] compares pairs and prints.

mod findings;
mod inventory;
mod report;

use serde::Serialize;

use self::findings::Finding;
use self::inventory::Inventory;
pub use self::report::Report;
use crate::base::cancel::Cancel;
use crate::base::error::Error;
use crate::spec::hosts::HostSpec;

#[derive(Serialize)]
pub struct Checkup {
    name: String,
    /// Why the host could not be examined.
    problem: Option<String>,
    #[serde(flatten)]
    inventory: Option<Inventory>,
    findings: Vec<Finding>,
}

/// Lacking one of `providers` is a fault.
pub fn examine(spec: &HostSpec, providers: &[String], cancel: &Cancel) -> Checkup {
    let inventory = Inventory::take(spec, providers, cancel);
    let problem = inventory.as_ref().err().map(|e| match e {
        Error::Host { cause, .. } => cause.clone(),
        e => e.to_string(),
    });
    let findings = inventory.as_ref().map(|inventory| findings::of(inventory, spec, providers)).unwrap_or_default();
    Checkup { name: spec.name.clone(), problem, inventory: inventory.ok(), findings }
}
