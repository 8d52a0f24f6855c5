//! Why a change in counters cannot be put down to the programs that were measured.

use super::Delta;

/// Any packet on an EFA device moves at least one of these.
const PACKET_COUNTERS: [&str; 4] = ["tx_pkts", "rx_pkts", "send_wrs", "recv_wrs"];
/// These count all that is sent or received.
const TOTALS: [&str; 4] = ["tx_bytes", "rx_bytes", "send_bytes", "recv_bytes"];

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Doubt {
    /// A counter moved while none of the measured programs ran.
    #[error("foreign traffic on {host}: {how}")]
    Moving { host: String, how: String },
    #[error("foreign traffic on {host}: process {pid} ({command}) had a queue pair on {device}")]
    Foreign { host: String, pid: u32, command: String, device: String },
    #[error("the counters of {host} are stale, or nothing went through its device: none of {} moved", PACKET_COUNTERS.join(", "))]
    Stale { host: String },
    #[error("{0}")]
    Unread(String),
}

/// Whether a packet passed the host's EFA devices. `None` if it has no counter that would tell.
pub fn saw_packets(delta: &Delta) -> Option<bool> {
    PACKET_COUNTERS.iter().filter_map(|name| delta.get(name).ok()).map(|change| change > 0).reduce(|a, b| a || b)
}

/// The most bytes that any one counter has seen.
pub fn most_bytes(delta: &Delta) -> u128 {
    delta.moved().into_iter().filter(|(name, _)| name.ends_with("_bytes")).map(|(_, bytes)| bytes).max().unwrap_or(0)
}

/// What a measurement knows of one host.
pub struct Observed<'a> {
    pub host: &'a str,
    pub delta: Delta,
    /// Whether the measured programs had a queue pair there.
    pub used_device: bool,
    /// The counters that the verdict depends on.
    pub watched: &'a [String],
}

/// Finds a host where the programs opened a queue pair but no packet counter moved. Its counters may be stuck, and
/// then `== 0` would pass whatever happened.
///
/// Two checks are let through. One is about the driver's own counters alone. The other names a total such as
/// `send_bytes` while only one host used its device: the user is testing that traffic stayed in shared memory.
pub fn stale(hosts: &[Observed<'_>]) -> Option<Doubt> {
    let users: Vec<_> = hosts.iter().filter(|host| host.used_device).collect();
    let is_total = |name: &String| PACKET_COUNTERS.iter().chain(&TOTALS).any(|total| total == name);
    let asks_for_silence = |host: &Observed<'_>| users.len() == 1 && host.watched.iter().any(is_total);
    let is_about_driver = |host: &Observed<'_>| {
        !host.watched.is_empty() && host.watched.iter().all(|name| crate::spec::counters::is_kept_by_driver(name))
    };
    let silent = users
        .iter()
        .find(|host| saw_packets(&host.delta) == Some(false) && !asks_for_silence(host) && !is_about_driver(host))?;
    Some(Doubt::Stale { host: silent.host.to_owned() })
}
