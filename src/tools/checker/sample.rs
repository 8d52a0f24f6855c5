//! A host's counters at one time, and the JSON file that `counters snapshot` writes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::statistic;
use crate::base::error::InputError;
use crate::base::text;
use crate::judge::counters::{Device, Reading, Snapshot};

/// Raised only for a change that an older release would misread. Every earlier format stays readable.
const FORMAT: u32 = 1;
/// How the file spells [`Reading::NotApplicable`].
const NOT_APPLICABLE: &str = r#"holds "N/A (no PMA)""#;
const MAX_BYTES: u64 = 256 << 20;

#[derive(Debug, Clone, Default)]
pub struct Sample {
    pub origin: Origin,
    pub time: Option<jiff::Timestamp>,
    pub snapshot: Snapshot,
    /// Why the host could not be read.
    pub problem: Option<String>,
}

/// Whose counters they are. `rdma statistic` does not say, and leaves this empty.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    pub name: String,
    pub hostname: String,
    /// The kernel's boot id, a slash, and an id of the sysfs root, since lab hosts share one boot.
    pub identity: String,
}

impl Origin {
    /// Why counters from here cannot be subtracted from `later`'s.
    pub fn mismatch(&self, later: &Self) -> Option<String> {
        let [boot, later_boot] = [self, later].map(|origin| origin.identity.split('/').next().unwrap_or_default());
        let same_name = self.name == later.name;
        if boot.is_empty()
            || later_boot.is_empty()
            || self.identity == later.identity
            || same_name && boot == later_boot
        {
            None
        } else if same_name && self.hostname == later.hostname {
            Some("the snapshots are from different boots, and a boot starts the counters again".into())
        } else {
            let [first, second] = [self, later].map(|origin| format!("{} ({})", origin.name, origin.hostname));
            Some(format!("the snapshots are from different hosts, {first} and {second}"))
        }
    }
}

// The file has types of its own, so that a change to the agent's messages cannot change it.
#[derive(Serialize, Deserialize)]
struct SnapshotFile {
    format: u32,
    #[serde(default)]
    emulated: bool,
    hosts: Vec<StoredHost>,
}

#[derive(Serialize, Deserialize)]
struct StoredHost {
    name: String,
    hostname: String,
    identity: String,
    time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
    devices: BTreeMap<String, StoredDevice>,
}

#[derive(Serialize, Deserialize)]
struct StoredDevice {
    driver: Option<String>,
    emulated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    unlisted: Option<String>,
    files: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    unreadable: BTreeMap<String, String>,
}

impl From<&Device> for StoredDevice {
    fn from(device: &Device) -> Self {
        let (mut files, mut unreadable) = (BTreeMap::new(), BTreeMap::new());
        for (path, reading) in device.files.clone() {
            match reading {
                Reading::Value(value) => drop(files.insert(path, value)),
                Reading::NotApplicable => drop(unreadable.insert(path, NOT_APPLICABLE.into())),
                Reading::Unreadable(cause) => drop(unreadable.insert(path, cause)),
            }
        }
        let (driver, unlisted) = (device.driver.clone(), device.unlisted.clone());
        Self { driver, emulated: device.emulated, unlisted, files, unreadable }
    }
}

impl From<StoredDevice> for Device {
    fn from(StoredDevice { driver, emulated, unlisted, files, unreadable }: StoredDevice) -> Self {
        let values = files.into_iter().map(|(path, value)| (path, Reading::Value(value)));
        let rest = unreadable.into_iter().map(|(path, cause)| {
            (path, if cause == NOT_APPLICABLE { Reading::NotApplicable } else { Reading::Unreadable(cause) })
        });
        Self { driver, emulated, unlisted, files: values.chain(rest).collect(), ..Self::default() }
    }
}

pub fn store(samples: &[Sample]) -> String {
    let host = |sample: &Sample| {
        let Origin { name, hostname, identity } = sample.origin.clone();
        let devices = sample.snapshot.devices.iter().map(|(name, device)| (name.clone(), device.into())).collect();
        let time = sample.time.map(|time| time.to_string());
        StoredHost { name, hostname, identity, time, problem: sample.problem.clone(), devices }
    };
    let emulated = samples.iter().flat_map(|sample| sample.snapshot.devices.values()).any(|device| device.emulated);
    let stored = SnapshotFile { format: FORMAT, emulated, hosts: samples.iter().map(host).collect() };
    serde_json::to_string_pretty(&stored).expect("every key is text") + "\n"
}

/// Reads a stored snapshot, or the output of `rdma statistic`.
pub fn load(path: &Path) -> Result<Vec<Sample>, InputError> {
    let text = text::read(path, MAX_BYTES)?;
    let samples = match text.trim_start().starts_with('{') {
        true => parse(&text),
        false => statistic::parse(&text).map(|snapshot| vec![Sample { snapshot, ..Sample::default() }]),
    };
    samples.map_err(|e| e.in_file(path))
}

fn parse(text: &str) -> Result<Vec<Sample>, InputError> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let fault = |cause: String| {
        InputError::new(format!("it is not a snapshot: {cause}")).cure("Make one with `fabcheck counters snapshot`.")
    };
    let malformed = |e: serde_json::Error| fault(e.to_string()).at(e.line());
    let Version { format } = serde_json::from_str(text).map_err(malformed)?;
    if !(1..=FORMAT).contains(&format) {
        return Err(InputError::new(format!("it has format {format}, and this fabcheck reads format {FORMAT}"))
            .cure("Use the release that wrote it, or a later one."));
    }
    let SnapshotFile { hosts, .. } = serde_json::from_str(text).map_err(malformed)?;
    if hosts.is_empty() || hosts.iter().map(|host| &host.name).collect::<BTreeSet<_>>().len() < hosts.len() {
        return Err(fault("it names no host, or one twice".into()));
    }
    let sample = |StoredHost { name, hostname, identity, time, problem, devices }| {
        let time = time.map(|time| time.parse().map_err(|_| fault(format!("`{time}` is no time")))).transpose()?;
        let devices = devices.into_iter().map(|(name, device)| (name, device.into())).collect();
        Ok(Sample { origin: Origin { name, hostname, identity }, time, snapshot: Snapshot { devices }, problem })
    };
    hosts.into_iter().map(sample).collect()
}
