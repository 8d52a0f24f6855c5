//! `fabcheck doctor`: whether hosts are fit to run. Start at [`run`]. [`inventory`] asks a host,
//! [`findings`] and [`efa`] judge the answers, [`fleet`] finds the odd host, and [`report`] compares pairs and prints.

mod efa;
mod findings;
mod fleet;
mod inventory;
mod report;

use serde::Serialize;

use self::findings::Finding;
use self::inventory::Inventory;
pub use self::report::Report;
use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::engine::pool::Pool;
use crate::hosts;
use crate::spec::hosts::{HostSpec, Hosts};

#[derive(Serialize)]
pub struct Checkup {
    name: String,
    /// Why the host could not be examined.
    problem: Option<String>,
    #[serde(flatten)]
    inventory: Option<Inventory>,
    findings: Vec<Finding>,
}

/// Lacking one of `providers` is a fault. `named` hosts are paired in order, and not as the pool lists them.
pub fn run(pool: &Pool, specs: Vec<HostSpec>, named: bool, providers: &[String], cancel: &Cancel) -> Result<Report> {
    let mut checkups = hosts::fan_out(&specs, |spec| examine(pool, spec, providers, cancel));
    cancel.check()?;
    fleet::name_the_odd(&mut checkups);
    let in_order = Hosts::new(specs.into_iter().map(|spec| (spec.name.clone(), spec)).collect(), Vec::new());
    Ok(Report::new(checkups, if named { &in_order.pairs } else { &pool.listed.pairs }))
}

fn examine(pool: &Pool, spec: &HostSpec, providers: &[String], cancel: &Cancel) -> Checkup {
    let inventory = pool.get(spec, cancel).and_then(|host| Inventory::take(&host, providers, cancel));
    let problem = inventory.as_ref().err().map(|e| match e {
        Error::Host { cause, .. } => cause.clone(),
        e => e.to_string(),
    });
    let findings = inventory.as_ref().map(|inventory| findings::of(inventory, spec, providers)).unwrap_or_default();
    Checkup { name: spec.name.clone(), problem, inventory: inventory.ok(), findings }
}
