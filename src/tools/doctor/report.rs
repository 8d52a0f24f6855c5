//! The doctor's report: each host's facts and findings, and how the hosts of a pair differ.

use std::collections::{BTreeMap, BTreeSet};

use console::style;
use indexmap::IndexMap;
use serde::Serialize;

use super::Checkup;
use super::findings::Level;
use super::inventory::{Device, Inventory};
use crate::base::error::Status;
use crate::base::print::counted;
use crate::base::quote::printable;
use crate::spec::hostlist;
use crate::spec::hosts::Pair;

/// Facts that are compared as sets, of which a difference lists what only one side has.
const LISTS: [&str; 3] = ["providers", "capabilities", "counters"];

#[derive(Serialize)]
pub struct Report {
    emulated: bool,
    hosts: Vec<Checkup>,
    pairs: Vec<PairReport>,
}

#[derive(Serialize)]
struct PairReport {
    server: String,
    client: String,
    differences: Vec<Difference>,
}

#[derive(Serialize)]
struct Difference {
    what: &'static str,
    server: String,
    client: String,
}

impl Report {
    pub fn new(hosts: Vec<Checkup>, pairs: &[Pair]) -> Self {
        let inventory = |name: &str| hosts.iter().find(|host| host.name == name)?.inventory.as_ref();
        let compare = |Pair { server, client }: &Pair| {
            let differences = differences(inventory(server)?, inventory(client)?);
            Some(PairReport { server: server.clone(), client: client.clone(), differences })
        };
        let pairs = pairs.iter().filter(|pair| pair.server != pair.client).filter_map(compare).collect();
        Self {
            emulated: hosts.iter().flat_map(|host| &host.inventory).any(|inventory| inventory.emulated),
            hosts,
            pairs,
        }
    }

    fn count(&self, level: Level) -> usize {
        self.hosts.iter().flat_map(|host| &host.findings).filter(|finding| finding.level == level).count()
    }

    fn unreached(&self) -> usize {
        self.hosts.iter().filter(|host| host.problem.is_some()).count()
    }

    pub fn status(&self) -> Status {
        match (self.unreached(), self.count(Level::Fault)) {
            (0, 0) => Status::Success,
            (_, 1..) => Status::Failed,
            _ => Status::CouldNotTell,
        }
    }

    pub fn text(&self) -> String {
        let mut alike = IndexMap::<_, Vec<_>>::new();
        self.hosts.iter().for_each(|host| alike.entry(facts_text(host)).or_default().push(host));
        let mut blocks = Vec::from_iter(alike.iter().map(|(facts, hosts)| hosts_text(hosts, facts)));
        // In a fleet, the groups and their findings show how hosts differ.
        blocks.extend(self.pairs.iter().filter(|_| self.pairs.len() == 1).map(pair_text));
        let mut tally =
            vec![counted(self.count(Level::Fault), "fault"), counted(self.count(Level::Warning), "warning")];
        tally.extend((self.unreached() > 0).then(|| format!("{} not examined", self.unreached())));
        let emulated = if self.emulated { " (emulated)" } else { "" };
        blocks.push(format!("{}{emulated}: {}\n", counted(self.hosts.len(), "host"), tally.join(", ")));
        blocks.join("\n")
    }
}

/// All that is shown of a host but its name and its findings.
fn facts_text(host: &Checkup) -> String {
    let mut text = String::new();
    if let Some(inventory) = &host.inventory {
        text += if inventory.emulated { " (emulated device)" } else { "" };
        for (what, mut values) in facts(inventory) {
            match what {
                "counters" => values = vec![values.len().to_string()],
                "libfabric" => values.extend(inventory.libfabric.iter().map(|found| found.path.clone())),
                "gdrcopy" => values.extend(inventory.lacks(what).map(str::to_owned)),
                _ => {}
            }
            text += &printable(&format!("\n  {what:<14} {}", joined(&values)));
        }
    }
    text.extend(
        host.problem.iter().map(|problem| format!("\n  {} {}", style("ERROR").red().bold(), printable(problem))),
    );
    text
}

/// Hosts that have the same `facts`, and each of their findings once.
fn hosts_text(hosts: &[&Checkup], facts: &str) -> String {
    let mut findings = IndexMap::<_, Vec<_>>::new();
    for host in hosts {
        host.findings.iter().for_each(|finding| findings.entry(finding).or_default().push(host.name.as_str()));
    }
    findings.sort_by_cached_key(|finding, _| finding.level);
    let mut text = printable(&hostlist::compress(hosts.iter().map(|host| host.name.as_str()))) + facts;
    for (finding, names) in findings {
        let word = if finding.level == Level::Fault { style("FAULT").red() } else { style("WARNING").yellow() };
        let some =
            if names.len() < hosts.len() { format!("on {}: ", hostlist::compress(names)) } else { String::new() };
        text +=
            &format!("\n  {} {}\n    {}", word.bold(), printable(&(some + &finding.what)), printable(&finding.cure));
    }
    text + "\n"
}

fn pair_text(PairReport { server, client, differences }: &PairReport) -> String {
    let line = |Difference { what, server: first, client: second }: &Difference| {
        let only = if LISTS.contains(what) { "only " } else { "" };
        format!("  {what:<14} {only}{server}: {first}\n  {:<14} {only}{client}: {second}\n", "")
    };
    let verb = if differences.is_empty() { "are alike" } else { "differ" };
    printable(&format!("{server} and {client} {verb}\n{}", differences.iter().map(line).collect::<String>()))
}

fn joined(values: &[String]) -> String {
    if values.is_empty() { "none".into() } else { values.join(", ") }
}

/// What is shown of a host and compared within a pair.
fn facts(host: &Inventory) -> [(&'static str, Vec<String>); 11] {
    let counted =
        |counts: &BTreeMap<String, u32>| counts.iter().map(|(kind, count)| format!("{count} x {kind}")).collect();
    let mut devices = BTreeMap::new();
    host.devices.values().for_each(|device| *devices.entry(describe(device)).or_default() += 1);
    let present = host.capabilities.iter().filter(|(name, found)| found.present && *name != "gdrcopy");
    let gdrcopy = host.capabilities.get("gdrcopy").map_or("unknown", |found| if found.present { "yes" } else { "no" });
    [
        ("instance type", vec![host.instance_type.clone().unwrap_or_else(|| "unknown".into())]),
        ("architecture", vec![host.arch.clone()]),
        ("kernel", vec![host.kernel.clone()]),
        ("libfabric", host.libfabric.iter().map(|found| found.version.clone()).collect()),
        ("providers", host.providers.clone()),
        ("capabilities", present.map(|(name, _)| name.clone()).collect()),
        ("devices", counted(&devices)),
        ("counters", host.counters.clone()),
        (
            "memlock",
            vec![host.memlock_bytes.map_or_else(|| "unlimited".into(), |bytes| format!("{} KiB", bytes >> 10))],
        ),
        ("accelerators", counted(&host.accelerators)),
        ("gdrcopy", vec![gdrcopy.into()]),
    ]
}

/// A device's description, without its name, so that identical devices are counted together.
fn describe(device: &Device) -> String {
    let mut parts: Vec<_> = device.emulated.then(|| "emulated".to_owned()).into_iter().collect();
    parts.extend(device.driver_version.iter().map(|version| format!("driver {version}")));
    parts.extend(device.firmware.iter().map(|version| format!("firmware {version}")));
    for (number, port) in &device.ports {
        // The software device's link rate is a nominal value.
        let rate = port.rate.iter().filter(|_| !device.emulated).map(|rate| format!(" at {rate}")).collect::<String>();
        parts.push(format!("port {number} {}{rate}", port.state.as_deref().unwrap_or("in an unknown state")));
    }
    format!("{} ({})", device.driver.as_deref().unwrap_or("unknown driver"), parts.join("; "))
}

fn differences(server: &Inventory, client: &Inventory) -> Vec<Difference> {
    let differ = |((what, mut server), (_, mut client)): ((&'static str, Vec<String>), (_, Vec<String>))| {
        if LISTS.contains(&what) {
            let both: BTreeSet<_> = server.iter().filter(|value| client.contains(value)).cloned().collect();
            [&mut server, &mut client].into_iter().for_each(|values| values.retain(|value| !both.contains(value)));
        }
        (server != client).then(|| Difference { what, server: joined(&server), client: joined(&client) })
    };
    facts(server).into_iter().zip(facts(client)).filter_map(differ).collect()
}
