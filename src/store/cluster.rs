//! What `fabcheck cluster` has found, as a run stores it and `--json` prints it.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cluster {
    pub emulated: bool,
    pub suspects: Vec<Suspect>,
    pub untested: Vec<Untested>,
    /// The suspects' hosts, as a host list.
    pub exclude: String,
    pub notes: Vec<String>,
    /// Those in which every host worked, and then those that placed the blame.
    pub rounds: usize,
    pub retest_rounds: usize,
    /// How many links were tested in all.
    pub links: usize,
    /// By host.
    pub devices: IndexMap<String, Vec<DeviceRecord>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Suspect {
    pub host: String,
    /// `None` for the whole host.
    pub device: Option<String>,
    /// The other end, if the fault is on the path between the two.
    pub peer: Option<Peer>,
    pub fault: Fault,
    pub reason: String,
    /// A line for each test that showed it.
    pub evidence: Vec<String>,
    pub cure: Option<String>,
    pub again: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    pub host: String,
    pub device: Option<String>,
}

/// The gravest first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    Corrupting,
    Unreachable,
    #[default]
    Dead,
    MissingDevices,
    Errors,
    Slow,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Untested {
    pub host: String,
    pub device: Option<String>,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeviceRecord {
    pub name: String,
    pub state: DeviceState,
    /// In the slower direction of its best link.
    pub mb_per_sec: Option<f64>,
    /// That, as a share of what is usual for its kind.
    pub relative_speed: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceState {
    Sound,
    Suspect,
    Untested,
}

/// A device of a host, or the whole host.
pub fn place(host: &str, device: Option<&str>) -> String {
    device.map_or_else(|| host.to_owned(), |device| format!("{host} {device}"))
}

impl Suspect {
    pub fn place(&self) -> String {
        let own = place(&self.host, self.device.as_deref());
        match &self.peer {
            Some(peer) => format!("the path between {own} and {}", place(&peer.host, peer.device.as_deref())),
            None => own,
        }
    }

    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        [self.host.as_str()].into_iter().chain(self.peer.iter().map(|peer| peer.host.as_str()))
    }
}
