//! Changes in what a case measured: its protocol, counters and results. None is a regression by
//! itself, since a case's assertions say what must hold.

use std::collections::{HashMap, VecDeque};

use serde::Serialize;

use crate::base::role::Role;
use crate::judge::results::{Row, bytes};
use crate::store::record::{CaseRecord, Verdict};

/// A change is listed only if the larger figure is this many times the smaller.
const LEAST_RATIO: f64 = 1.1;
/// Handshakes and headers move the traffic counters by less than these.
const LEAST_BYTES: u128 = 1024;
const LEAST_EVENTS: u128 = 4;

#[derive(Debug, Serialize)]
pub struct ProtocolChange {
    pub case: String,
    pub old: Vec<String>,
    pub new: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct CounterChange {
    pub case: String,
    pub side: Role,
    pub counter: String,
    pub old: u128,
    pub new: u128,
}

#[derive(Debug, Serialize)]
pub struct ResultChange {
    pub case: String,
    pub bytes: Option<u64>,
    pub result: &'static str,
    pub old: f64,
    pub new: f64,
    /// New over old.
    pub ratio: f64,
    pub slower: bool,
    pub emulated: bool,
}

/// A change only if no protocol fits both runs' counters.
pub fn protocol(old: &CaseRecord, new: &CaseRecord) -> Option<ProtocolChange> {
    let known = !old.protocol.is_empty() && !new.protocol.is_empty();
    (known && !old.protocol.iter().any(|protocol| new.protocol.contains(protocol))).then(|| ProtocolChange {
        case: new.name.clone(),
        old: old.protocol.clone(),
        new: new.protocol.clone(),
    })
}

/// A counter that only one run has is left out, since absent is not zero.
pub fn counters(old: &CaseRecord, new: &CaseRecord) -> Vec<CounterChange> {
    let all = new.counters.iter().flat_map(|(side, counters)| counters.iter().map(move |entry| (side, entry)));
    all.filter_map(|(side, (name, &after))| {
        let before = *old.counters.get(side)?.get(name)?;
        matters(name, before, after).then(|| CounterChange {
            case: new.name.clone(),
            side,
            counter: name.clone(),
            old: before,
            new: after,
        })
    })
    .collect()
}

fn matters(counter: &str, old: u128, new: u128) -> bool {
    let (low, high) = (old.min(new), old.max(new));
    // Keep-alives follow the clock, and admin commands include the reading of the counters.
    if low == high || counter == "keep_alive_rcvd" || counter.ends_with("_cmds") {
        return false;
    }
    // The RDMA counters hold payload alone, so they repeat exactly.
    if low == 0 || counter.starts_with("rdma_") {
        return true;
    }
    let least = if counter.ends_with("_bytes") { LEAST_BYTES } else { LEAST_EVENTS };
    high - low >= least && high as f64 / low as f64 >= LEAST_RATIO
}

/// The largest change first. Only cases that passed both times on the same kind of device count.
pub fn results(pairs: &[(&CaseRecord, &CaseRecord)]) -> Vec<ResultChange> {
    let mut changes = Vec::new();
    for (old, new) in pairs {
        if old.emulated != new.emulated || old.verdict != Verdict::Pass || new.verdict != Verdict::Pass {
            continue;
        }
        // A program may print a size several times. Such rows are matched in order.
        let mut earlier = HashMap::<_, VecDeque<_>>::new();
        old.results.iter().for_each(|row| earlier.entry(bytes(row)).or_default().push_back(row));
        for row in &new.results {
            let Some(before) = earlier.get_mut(&bytes(row)).and_then(VecDeque::pop_front) else { continue };
            changes.extend(figures(before, row).into_iter().filter_map(|(result, before, after)| {
                let ratio = after / before;
                (ratio.is_normal() && ratio.max(1.0 / ratio) >= LEAST_RATIO).then(|| ResultChange {
                    case: new.name.clone(),
                    bytes: bytes(row),
                    result,
                    old: before,
                    new: after,
                    ratio,
                    slower: (ratio < 1.0) == (result == "mb_per_sec"),
                    emulated: new.emulated,
                })
            }));
        }
    }
    changes.sort_by(|a, b| b.ratio.ln().abs().total_cmp(&a.ratio.ln().abs()));
    changes
}

/// A row's rate and times measure the same thing, so only the preferred ones that both rows have count.
fn figures(old: &Row, new: &Row) -> Vec<(&'static str, f64, f64)> {
    const CHOICES: [&[&str]; 4] = [&["p50_us", "p99_us"], &["latency_us"], &["mb_per_sec"], &["usec_per_xfer"]];
    let positive = |row: &Row, column: &str| row.get(column)?.as_f64().filter(|figure| *figure > 0.0);
    let both = |column: &&'static str| Some((*column, positive(old, column)?, positive(new, column)?));
    let mut choices = CHOICES.iter().map(|columns| columns.iter().filter_map(both).collect::<Vec<_>>());
    choices.find(|figures| !figures.is_empty()).unwrap_or_default()
}
