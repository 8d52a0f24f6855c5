//! Why a change in counters cannot be put down to the programs that were measured.

use super::Delta;

/// Any packet on an EFA device moves at least one of these.
const WITNESSES: [&str; 4] = ["tx_pkts", "rx_pkts", "send_wrs", "recv_wrs"];
/// These count all that is sent or received.
const TOTALS: [&str; 4] = ["tx_bytes", "rx_bytes", "send_bytes", "recv_bytes"];

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Doubt {
    /// A counter moved while none of the measured programs ran.
    #[error("foreign traffic on {host}: {how}")]
    Moving { host: String, how: String },
    #[error("foreign traffic on {host}: process {pid} ({command}) had a queue pair on {device}")]
    Foreign { host: String, pid: u32, command: String, device: String },
    #[error("the counters of {host} are stale, or nothing went through its device: none of {} moved", WITNESSES.join(", "))]
    Stale { host: String },
    #[error("{0}")]
    Unread(String),
}

/// Whether a packet passed the host's EFA devices. `None` if it has no counter that would tell.
pub fn saw_packets(delta: &Delta) -> Option<bool> {
    WITNESSES.iter().filter_map(|name| delta.get(name).ok()).map(|change| change > 0).reduce(|a, b| a || b)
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

/// For programs of which nothing else is known: a host whose device they used, and which counted no packet.
/// `== 0` would hold on its counters whatever had happened.
///
/// Programs on a single host may rightly keep to shared memory. A check on all that was sent or received
/// is about just that, and is let through.
pub fn stale(hosts: &[Observed<'_>]) -> Option<Doubt> {
    let users: Vec<_> = hosts.iter().filter(|host| host.used_device).collect();
    let is_total = |name: &String| WITNESSES.iter().chain(&TOTALS).any(|total| total == name);
    let asks_for_silence = |host: &Observed<'_>| users.len() == 1 && host.watched.iter().any(is_total);
    let silent = users.iter().find(|host| saw_packets(&host.delta) == Some(false) && !asks_for_silence(host))?;
    Some(Doubt::Stale { host: silent.host.to_owned() })
}
