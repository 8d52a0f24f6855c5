//! Finds the odd host among those of one instance type. It is pure.

use std::collections::{BTreeMap, BTreeSet};

use super::Checkup;
use super::findings::{Finding, Level};
use super::inventory::{Device, Inventory};

const DEVICE_COUNT: &str = "number of devices";

fn compared(host: &Inventory) -> [(&'static str, String); 5] {
    let of_devices = |fact: fn(&Device) -> &Option<String>| {
        let values = BTreeSet::from_iter(host.devices.values().filter_map(|device| fact(device).as_deref()));
        Vec::from_iter(values).join(" and ")
    };
    [
        (DEVICE_COUNT, host.devices.len().to_string()),
        ("firmware", of_devices(|device| &device.firmware)),
        ("driver", of_devices(|device| &device.driver_version)),
        ("libfabric", host.libfabric.iter().map(|found| found.version.as_str()).collect()),
        ("kernel", host.kernel.clone()),
    ]
}

/// Gives a finding to each host that lacks a value which more than half of its like have.
pub fn name_the_odd(hosts: &mut [Checkup]) {
    let (mut of_type, mut with_value) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, BTreeMap<_, usize>>::new());
    for host in hosts.iter().flat_map(|host| &host.inventory) {
        *of_type.entry(host.instance_type.clone()).or_default() += 1;
        for (what, value) in compared(host) {
            *with_value.entry((host.instance_type.clone(), what)).or_default().entry(value).or_default() += 1;
        }
    }
    for Checkup { inventory, findings, .. } in hosts {
        let Some(host) = inventory else { continue };
        for (what, own) in compared(host) {
            let mut values = with_value[&(host.instance_type.clone(), what)].iter();
            let usual = values.find(|(value, count)| **value != own && **count * 2 > of_type[&host.instance_type]);
            let Some((usual, count)) = usual else { continue };
            let (level, cure) = match what == DEVICE_COUNT
                && usual.parse().is_ok_and(|usual: usize| host.devices.len() < usual)
            {
                true => (Level::Fault, "`lspci` and `dmesg` show whether a device is missing or has failed to start."),
                false => (Level::Warning, "Unless that is meant, set it up like the others."),
            };
            let [own, usual] = [own.as_str(), usual].map(|value| if value.is_empty() { "unknown" } else { value });
            let what = format!("its {what} is {own}, and that of {count} like hosts is {usual}");
            findings.push(Finding { level, what, cure: cure.into() });
        }
        findings.sort_by_key(|finding| finding.level);
    }
}
