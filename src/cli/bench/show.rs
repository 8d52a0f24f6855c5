//! Prints the results of the measuring commands.

use std::path::Path;

use super::store;
use crate::base::error::Result;
use crate::base::print::say;
use crate::base::quote::printable;
use crate::judge::results::{self, Row};
use crate::store::folder;
use crate::store::record::CaseRecord;

pub fn stored(dir: &Path, show: impl Fn(&CaseRecord, &Path)) -> Result<()> {
    for case in folder::load(dir)?.cases.iter().filter(|case| !case.results.is_empty()) {
        say("");
        if case.emulated {
            say("# The hosts have an emulated device. These figures say nothing about EFA or a GPU.");
        }
        show(case, dir);
    }
    Ok(())
}

fn figure(row: &Row, column: &str) -> f64 {
    row.get(column).and_then(serde_json::Number::as_f64).unwrap_or(f64::NAN)
}

pub fn spread(case: &CaseRecord) {
    const COLUMNS: [&str; 7] = ["mean_us", "min_us", "p50_us", "p90_us", "p99_us", "max_us", "mb_per_sec"];
    let line = |row| {
        format!("{}\t{}", figure(row, "bytes"), COLUMNS.map(|column| format!("{:.2}", figure(row, column))).join("\t"))
    };
    store::table([format!("bytes\t{}", COLUMNS.join("\t"))].into_iter().chain(case.results.iter().map(line)));
}

pub fn osu(case: &CaseRecord, title: &str, heading: &str, column: &str) {
    say(format_args!("# fabcheck {title} Test\n# {:<8}{heading:>20}", "Size [B]"));
    for row in &case.results {
        say(format_args!("{:10}{:20.2}", results::bytes(row).unwrap_or_default(), figure(row, column)));
    }
}

/// `ranks` has the case of each pair of hosts, on which `pairs` pairs of endpoints ran.
pub fn multi_lat(case: &CaseRecord, pairs: u64, ranks: &[CaseRecord]) {
    osu(case, "Multi Latency", "Latency [us]", "latency_us");
    let slowest = |row: &Row| figure(row, "slowest_pair") as u64;
    let sizes_of = |pair: u64| case.results.iter().filter(move |row| slowest(row) == pair);
    let excess = |row: &Row| figure(row, "slowest_us") / figure(row, "latency_us");
    // The pair that was slowest most often, shown where it stood out most.
    let rank = |row: &Row| (sizes_of(slowest(row)).count(), excess(row));
    let worst = case.results.iter().max_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal));
    if let Some(row) = worst
        && let Some(CaseRecord { hosts, .. }) = ranks.get((slowest(row) / pairs) as usize)
    {
        say(printable(&format!(
            "# Slowest of {} pairs: pair {} ({} <- {}), at {} of {} sizes. At {} B it took {:.2} us, {:.2} times the mean",
            figure(row, "pairs"),
            slowest(row),
            hosts.server,
            hosts.client,
            rank(row).0,
            case.results.len(),
            figure(row, "bytes"),
            figure(row, "slowest_us"),
            excess(row),
        )));
    }
}
