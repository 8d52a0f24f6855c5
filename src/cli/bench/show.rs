//! Prints the results of the measuring commands.

use std::io::Write;
use std::path::Path;

use tabwriter::{Alignment, TabWriter};

use crate::base::print::say;
use crate::base::quote::printable;
use crate::base::side::Side;
use crate::judge::results::{self, Row};
use crate::store::record::{CaseRecord, Run};

pub fn stored(run: &Run, dir: &Path, show: impl Fn(&CaseRecord, &Path)) {
    for case in run.cases.iter().filter(|case| !case.results.is_empty()) {
        say("");
        if case.emulated {
            say("# The hosts have an emulated device. These figures say nothing about EFA or a GPU.");
        }
        show(case, dir);
    }
}

/// Prints lines of cells that are parted by tabs.
pub fn table(lines: impl IntoIterator<Item = String>) {
    let mut table = TabWriter::new(Vec::new()).alignment(Alignment::Right);
    lines.into_iter().for_each(|line| drop(writeln!(table, "{}\t", printable(&line))));
    String::from_utf8_lossy(&table.into_inner().unwrap_or_default()).lines().for_each(|line| say(line.trim_end()));
}

fn figure(row: &Row, column: &str) -> f64 {
    row.get(column).and_then(serde_json::Number::as_f64).unwrap_or(f64::NAN)
}

pub fn spread(case: &CaseRecord) {
    const COLUMNS: [&str; 7] = ["mean_us", "min_us", "p50_us", "p90_us", "p99_us", "max_us", "mb_per_sec"];
    let line = |row| {
        format!("{}\t{}", figure(row, "bytes"), COLUMNS.map(|column| format!("{:.2}", figure(row, column))).join("\t"))
    };
    table([format!("bytes\t{}", COLUMNS.join("\t"))].into_iter().chain(case.results.iter().map(line)));
}

pub fn osu(case: &CaseRecord, title: &str, heading: &str, column: &str) {
    say(format_args!("# fabcheck {title} Test\n# {:<8}{heading:>20}", "Size [B]"));
    for row in &case.results {
        say(format_args!("{:10}{:20.2}", results::bytes(row).unwrap_or_default(), figure(row, column)));
    }
}

/// `pairs` pairs of endpoints ran on each pair of hosts.
pub fn multi_lat(case: &CaseRecord, pairs: u64) {
    osu(case, "Multi Latency", "Latency [us]", "latency_us");
    let slowest = |row: &Row| figure(row, "slowest_pair") as u64;
    let sizes_of = |pair: u64| case.results.iter().filter(move |row| slowest(row) == pair);
    let excess = |row: &Row| figure(row, "slowest_us") / figure(row, "latency_us");
    // The pair that was slowest most often, shown where it stood out most.
    let rank = |row: &Row| (sizes_of(slowest(row)).count(), excess(row));
    let worst = case.results.iter().max_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal));
    if let Some(row) = worst
        && let [Some(server), Some(client)] =
            Side::BOTH.map(|side| case.hosts.of(side).nth((slowest(row) / pairs) as usize))
    {
        say(printable(&format!(
            "# Slowest of {} pairs: pair {} ({server} <- {client}), at {} of {} sizes. At {} B it took {:.2} us, {:.2} times the mean",
            figure(row, "pairs"),
            slowest(row),
            rank(row).0,
            case.results.len(),
            figure(row, "bytes"),
            figure(row, "slowest_us"),
            excess(row),
        )));
    }
}
