//! Changes in what the runs stood on: fabcheck, libfabric, providers and hosts.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::base::side::Side;
use crate::store::record::{CaseRecord, HostRecord, Run};

#[derive(Debug, Serialize)]
pub struct SettingChange {
    pub what: String,
    pub old: Option<String>,
    pub new: Option<String>,
    /// How many cases it holds for, if it is a change in cases.
    pub cases: Option<usize>,
}

pub fn changes(old: &Run, new: &Run, pairs: &[(&CaseRecord, &CaseRecord)]) -> Vec<SettingChange> {
    let mut counts = IndexMap::<_, usize>::new();
    for (a, b) in pairs {
        let versions = Side::BOTH.map(|side| (format!("{side} libfabric"), &a.libfabric[side], &b.libfabric[side]));
        for (what, before, after) in versions.into_iter().chain([("provider".to_owned(), &a.provider, &b.provider)]) {
            // A case that never reached its hosts has no version, which is no change of version.
            if before.is_some() && after.is_some() && before != after {
                *counts.entry((what, before.clone(), after.clone())).or_default() += 1;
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
fn facts(host: &HostRecord) -> [(&'static str, Option<String>); 4] {
    [
        ("device", Some(if host.emulated { "emulated" } else { "real" }.to_owned())),
        ("instance type", host.instance_type.clone()),
        ("architecture", Some(host.arch.clone())),
        ("kernel", Some(host.kernel.clone())),
    ]
}
