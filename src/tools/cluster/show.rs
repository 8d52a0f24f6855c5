//! The answer as text for a person, and for Prometheus.

use std::fmt::Write;

use console::style;
use indexmap::IndexMap;

use crate::base::print::counted;
use crate::base::quote::{printable, prometheus_label};
use crate::spec::hostlist;
use crate::spec::workload::word;
use crate::store::cluster::{Cluster, DeviceState, Suspect, place};

/// How many suspects are shown with their evidence, and how many reasons for going untested.
const MOST_SHOWN: usize = 20;

/// All that is said of a suspect below its first line.
pub fn details(suspect: &Suspect) -> impl Iterator<Item = String> {
    suspect.evidence.iter().chain(&suspect.cure).cloned()
}

pub fn text(cluster: &Cluster) -> String {
    let mut lines = Vec::new();
    for suspect in cluster.suspects.iter().take(MOST_SHOWN) {
        let first = printable(&format!("{} {}", suspect.place(), suspect.reason));
        lines.push(format!("{} {first}", style("SUSPECT").red().bold()));
        let details = details(suspect).chain([format!("again: {}", suspect.again)]);
        lines.extend(details.map(|line| format!("  {}", printable(&line))));
    }
    let mut untested = IndexMap::<_, Vec<_>>::new();
    cluster.untested.iter().for_each(|own| untested.entry(&own.reason).or_default().push(own));
    for (reason, parts) in untested.iter().take(MOST_SHOWN) {
        let what = match &parts[..] {
            [only] => place(&only.host, only.device.as_deref()),
            _ => {
                let devices = parts.iter().filter(|own| own.device.is_some()).count();
                let hosts = hostlist::compress(parts.iter().map(|own| own.host.as_str()));
                if devices > 0 { format!("{devices} devices of {hosts}") } else { hosts }
            }
        };
        lines.push(format!("{} {}", style("UNTESTED").yellow().bold(), printable(&format!("{what}: {reason}"))));
    }
    let hidden = [cluster.suspects.len(), untested.len()].map(|count| count.saturating_sub(MOST_SHOWN));
    lines.extend((hidden != [0, 0]).then(|| format!("And {} more, in run.json.", hidden[0] + hidden[1])));
    lines.extend(cluster.notes.iter().map(|note| printable(&format!("Note: {note}."))));
    lines.extend((!cluster.exclude.is_empty()).then(|| printable(&format!("Exclude: {}", cluster.exclude))));
    let devices = || cluster.devices.values().flatten();
    lines.push(format!(
        "{} of {} on {} are sound{}: {}, after {} and {} of retests.",
        devices().filter(|device| device.state == DeviceState::Sound).count(),
        counted(devices().count(), "device"),
        counted(cluster.devices.len(), "host"),
        if cluster.emulated { " (emulated devices)" } else { "" },
        counted(cluster.suspects.len(), "suspect"),
        counted(cluster.rounds, "round"),
        cluster.retest_rounds,
    ));
    lines.join("\n")
}

pub fn prometheus(cluster: &Cluster) -> String {
    let mut text = String::new();
    let mut metric = |name: &str, help: &str, series: Vec<(Vec<(&str, String)>, f64)>| {
        let _ = write!(text, "# HELP fabcheck_cluster_{name} {help}\n# TYPE fabcheck_cluster_{name} gauge\n");
        // Prometheus refuses a series that stands twice.
        for (labels, value) in IndexMap::<_, _>::from_iter(series) {
            let labels = labels.iter().map(|(label, text)| format!("{label}=\"{}\",", prometheus_label(text)));
            let labels = labels.collect::<String>();
            let _ = writeln!(text, "fabcheck_cluster_{name}{{{labels}emulated=\"{}\"}} {value}", cluster.emulated);
        }
    };
    let at = |host: &str, device: Option<&str>| vec![("host", host.into()), ("device", device.unwrap_or("").into())];
    let devices = || cluster.devices.iter().flat_map(|(host, own)| own.iter().map(move |device| (host, device)));
    metric("suspects", "How many hosts, devices and paths are blamed", vec![(vec![], cluster.suspects.len() as f64)]);
    let suspect = |own: &Suspect| {
        let peer = own.peer.as_ref().map(|peer| peer.host.clone()).unwrap_or_default();
        ([at(&own.host, own.device.as_deref()), vec![("peer", peer), ("fault", word(&own.fault))]].concat(), 1.0)
    };
    metric("suspect", "A host, device or path that is blamed", cluster.suspects.iter().map(suspect).collect());
    let untested = cluster.untested.iter().map(|own| (at(&own.host, own.device.as_deref()), 1.0));
    metric("untested", "A host or device that went untested", untested.collect());
    let sound = devices().map(|(host, own)| (at(host, Some(&own.name)), f64::from(own.state == DeviceState::Sound)));
    metric("device_sound", "Whether a device was tested and is sound", sound.collect());
    let speeds = devices().filter_map(|(host, own)| Some((at(host, Some(&own.name)), own.relative_speed?)));
    metric("device_relative_speed", "A device's speed as a share of the usual for its kind", speeds.collect());
    text
}
