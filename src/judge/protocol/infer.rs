//! Finds the protocols that fit a case's counters.

use std::fmt;
use std::ops::RangeInclusive;

use super::{Protocol, Traffic};
use crate::base::side::{Side, Sides};
use crate::judge::counters::Delta;
use crate::spec::env::Env;

/// Every EFA device's packets hold more than the first, and less than the second.
const PACKET_BYTES: RangeInclusive<u128> = 4096..=9000;
/// Headers in version 4 of the provider's protocol, without the tag: the most for an eager or a
/// medium packet, and the least for a runt's, which also describes the memory to read.
const PLAIN_HEADER_BYTES: u128 = 28;
const RUNT_HEADER_BYTES: u128 = 64;
const TAG_BYTES: u128 = 8;

/// What the counters show.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Shown {
    /// Every message went by one of these, and the counters fit each.
    OneOf(Vec<Protocol>),
    /// Part of the bytes were read, but not as if each message had been runted.
    Mixed,
    /// No protocol fits, for this reason.
    Nothing(String),
}

impl Shown {
    /// As a run stores it.
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::OneOf(protocols) => protocols.iter().map(Protocol::to_string).collect(),
            Self::Mixed => vec![self.to_string()],
            Self::Nothing(_) => Vec::new(),
        }
    }
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OneOf(_) => f.write_str(&self.names().join(" or ")),
            Self::Mixed => f.write_str("runtread+longread"),
            Self::Nothing(_) => f.write_str("no known protocol"),
        }
    }
}

/// The bytes that the server read from the client.
///
/// Without gdrcopy a side also reads from itself, to copy into device memory. The client's device
/// answers both kinds, so its own reads are taken off.
pub(super) fn bytes_read(traffic: &Traffic, counters: &Sides<Delta>, one_host: bool) -> Result<u128, String> {
    if !traffic.device_memory {
        return counter(counters, Side::Server, "rdma_read_bytes");
    }
    if one_host && counter(counters, Side::Server, "rdma_read_bytes")? > 0 {
        return Err("on one host, reads of the message cannot be told from copies into device memory".into());
    }
    Ok(counter(counters, Side::Client, "rdma_read_resp_bytes")?.saturating_sub(counter(
        counters,
        Side::Client,
        "rdma_read_bytes",
    )?))
}

fn counter(counters: &Sides<Delta>, side: Side, name: &str) -> Result<u128, String> {
    counters[side].get(name).map_err(|problem| format!("{side}.{name} {problem}"))
}

/// A side's sends, in `wrs` or `bytes`, that arrived. Hardware may count a send again each time that it is refused.
fn delivered(counters: &Sides<Delta>, side: Side, unit: &str) -> Result<u128, String> {
    let peer = if side == Side::Client { &counters.server } else { &counters.client };
    let sent = counter(counters, side, &format!("send_{unit}"))?;
    Ok(peer.get(&format!("recv_{unit}")).map_or(sent, |received| received.min(sent)))
}

/// `env` is the client's whole environment. With `one_host`, each counter holds both sides' work.
pub fn infer(traffic: &Traffic, counters: &Sides<Delta>, env: &Env, one_host: bool) -> Shown {
    fit(traffic, counters, env, one_host).unwrap_or_else(Shown::Nothing)
}

fn fit(traffic: &Traffic, counters: &Sides<Delta>, env: &Env, one_host: bool) -> Result<Shown, String> {
    let only = |protocol| Ok(Shown::OneOf(vec![protocol]));
    let total = traffic.bytes();
    let sent = delivered(counters, Side::Client, "bytes")?;
    let sends =
        Sides { server: delivered(counters, Side::Server, "wrs")?, client: delivered(counters, Side::Client, "wrs")? };
    let read = bytes_read(traffic, counters, one_host)?;
    // A driver without these counters may still write, but then the bytes are missed below.
    let written =
        counters.client.get("rdma_write_wrs").and_then(|wrs| Ok((wrs, counters.client.get("rdma_write_bytes")?)));
    let unexplained = || format!("{total} bytes arrived, but the counters show {sent} sent and {read} read");
    match written {
        Ok((wrs, bytes)) if traffic.writes && wrs >= traffic.messages && bytes == total => {
            return only(Protocol::RdmaWrite);
        }
        Ok((1.., bytes)) => return Err(format!("{}, and {bytes} written", unexplained())),
        _ => {}
    }
    let may_be_written = traffic.writes && written.is_err() && sends.client > 0;
    if one_host && read == 0 && !may_be_written && (sends.client == 0 || sent < total) {
        return only(Protocol::Shm);
    }
    // Other traffic on the host shows as bytes that no message and no header accounts for.
    let most_headers = (2 * RUNT_HEADER_BYTES).saturating_mul(sends.client) + traffic.control_bytes.end();
    if read > total || !(total..=total + most_headers).contains(&(sent + read)) {
        return Err(unexplained());
    }
    let runt = traffic.runt_bytes(env);
    if read > 0 {
        let runted = total - read;
        let each_runted = runted.is_multiple_of(traffic.messages)
            && runt.contains(&(runted / traffic.messages))
            && runt.end() - runt.start() < runted / traffic.messages;
        return match runted {
            0 => only(Protocol::Longread),
            _ if traffic.writes => Err(unexplained()),
            _ if !traffic.overlapping || each_runted => only(Protocol::Runtread),
            _ => Ok(Shown::Mixed),
        };
    }
    let fitting =
        by_sends(traffic, sends, sent, runt.contains(&traffic.size), one_host, !env.contains_key("FI_EFA_MTU_SIZE"));
    if fitting.is_empty() {
        let Sides { server, client } = sends;
        return Err(format!(
            "{client} sends by the client and {server} by the server fit no protocol for {} messages",
            traffic.messages
        ));
    }
    Ok(Shown::OneOf(fitting))
}

/// The protocols that fit when every byte was sent: by packets a message, by whether the server
/// answered, and by the size of the headers.
fn by_sends(
    traffic: &Traffic,
    sends: Sides<u128>,
    sent: u128,
    runt_covers: bool,
    one_host: bool,
    usual_packets: bool,
) -> Vec<Protocol> {
    let Traffic { size, messages, .. } = *traffic;
    let beyond = |side: Side, known: u128| {
        let (control, sends) = (&traffic.control_sends[side], sends[side].saturating_sub(known));
        if one_host { 0..=sends } else { sends.saturating_sub(*control.end())..=sends.saturating_sub(*control.start()) }
    };
    let packets = beyond(Side::Client, 0);
    let answers = beyond(Side::Server, if traffic.delivery { messages } else { 0 });
    let one_packet = packets.contains(&messages) && !(usual_packets && size > *PACKET_BYTES.end());
    let several = *packets.end() >= 2 * messages && !(usual_packets && size < *PACKET_BYTES.start());
    let unasked = answers.contains(&0);

    let (headers, tag) = (sent - traffic.bytes(), if traffic.tagged { TAG_BYTES } else { 0 });
    let may_runt = runt_covers && size > 0 && !traffic.delivery && !traffic.writes;
    let runt_headers = may_runt
        && headers >= (*packets.start()).max(messages) * (RUNT_HEADER_BYTES + tag) + traffic.control_bytes.start();
    let plain_headers = !runt_headers
        || one_host
        || headers <= packets.end() * (PLAIN_HEADER_BYTES + tag) + traffic.control_bytes.end();
    let fits = [
        (Protocol::Eager, one_packet && unasked && plain_headers),
        (Protocol::Medium, several && unasked && plain_headers && !traffic.writes),
        (Protocol::Longcts, several && *answers.end() >= messages),
        // A message no larger than the runt size is all runt, and nothing is left to read.
        (Protocol::Runtread, (one_packet || several) && unasked && runt_headers),
    ];
    fits.into_iter().filter_map(|(protocol, fits)| fits.then_some(protocol)).collect()
}
