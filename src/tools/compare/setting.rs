//! Changes in the runs' environment: fabcheck, libfabric, providers and hosts.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::base::side::Side;
use crate::store::record::{CaseRecord, HostRecord, Run};

#[derive(Debug, Serialize)]
pub struct SettingChange {
    pub what: String,
    pub old: Option<String>,
    pub new: Option<String>,
    /// How many cases had this change. None for a change of fabcheck or of a host.
    pub cases: Option<usize>,
}

pub fn changes(old: &Run, new: &Run, pairs: &[(&CaseRecord, &CaseRecord)]) -> Vec<SettingChange> {
    let mut counts = IndexMap::<_, usize>::new();
    for (a, b) in pairs {
        let builds = Side::BOTH.map(|side| {
            let hash = |case: &CaseRecord| Some(format!("{:.12}", case.libraries.first(side)?.as_ref()?.sha256));
            match (a.version(side), b.version(side)) {
                (before, after) if before == after => (format!("{side} libfabric's hash"), hash(a), hash(b)),
                (before, after) => (format!("{side} libfabric"), before.cloned(), after.cloned()),
            }
        });
        let provider = ("provider".to_owned(), a.provider.clone(), b.provider.clone());
        for (what, before, after) in builds.into_iter().chain([provider]) {
            // A case that never reached its hosts has no version, which is no change of version.
            if before.is_some() && after.is_some() && before != after {
                *counts.entry((what, before, after)).or_default() += 1;
            }
        }
    }
    let mut changes: Vec<_> = counts
        .into_iter()
        .map(|((what, old, new), count)| SettingChange { what, old, new, cases: Some(count) })
        .collect();
    let mut add = |what, old, new| changes.push(SettingChange { what, old, new, cases: None });
    for name in old.hosts.keys().chain(new.hosts.keys()).collect::<IndexSet<_>>() {
        match (old.hosts.get(name).map(facts), new.hosts.get(name).map(facts)) {
            (Some(before), Some(after)) => {
                for ((what, before), (_, after)) in before.into_iter().zip(after).filter(|(a, b)| a != b) {
                    add(format!("{what} of host {name}"), before, after);
                }
            }
            (before, after) => {
                add(format!("host {name}"), before.map(|_| "present".into()), after.map(|_| "present".into()))
            }
        }
    }
    if old.fabcheck != new.fabcheck {
        add("fabcheck".into(), Some(old.fabcheck.clone()), Some(new.fabcheck.clone()));
    }
    changes
}

/// Addresses are left out: a cloud gives out new ones for every run.
fn facts(host: &HostRecord) -> [(&'static str, Option<String>); 5] {
    let login = host.login_env.iter().map(|(name, value)| format!("{name}={value}")).reduce(|a, b| format!("{a} {b}"));
    [
        ("login's FI_ variables", login),
        ("device", Some(if host.emulated { "emulated" } else { "real" }.to_owned())),
        ("instance type", host.instance_type.clone()),
        ("architecture", Some(host.arch.clone())),
        ("kernel", Some(host.kernel.clone())),
    ]
}
