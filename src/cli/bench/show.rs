//! Prints the results of the measuring commands.

use std::io::Write;
use std::path::Path;

use tabwriter::{Alignment, TabWriter};

use crate::base::print::say;
use crate::base::quote::printable;
use crate::base::side::Side;
use crate::judge::results;
use crate::store::record::{CaseRecord, Run};
use crate::tools::bench::EMULATED_MARK;
use crate::tools::bench::measure::{self, SlowestPair, figure};

pub fn stored(run: &Run, dir: &Path, show: impl Fn(&CaseRecord, &Path)) {
    for case in run.cases.iter().filter(|case| !case.results.is_empty()) {
        say("");
        if case.emulated {
            say(format_args!("# The hosts have an {EMULATED_MARK}. These figures say nothing about EFA or a GPU."));
        }
        if case.results.iter().all(|row| figure(row, "verified_bytes") == 0.0) {
            say("# No byte was compared, so this shows speed alone. --verify checks the data.");
        }
        show(case, dir);
    }
}

/// Prints lines of cells that are separated by tabs.
pub fn table(lines: impl IntoIterator<Item = String>) {
    let mut table = TabWriter::new(Vec::new()).alignment(Alignment::Right);
    lines.into_iter().for_each(|line| drop(writeln!(table, "{}\t", printable(&line))));
    String::from_utf8_lossy(&table.into_inner().unwrap_or_default()).lines().for_each(|line| say(line.trim_end()));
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
    if let Some(SlowestPair { pair, sizes, row, excess }) = measure::slowest_pair(&case.results)
        && let [Some(server), Some(client)] = Side::BOTH.map(|side| case.hosts.of(side).nth((pair / pairs) as usize))
    {
        say(printable(&format!(
            "# Slowest of {} pairs: pair {} ({server} <- {client}), at {} of {} sizes. At {} B it took {:.2} us, {:.2} times the mean",
            figure(row, "pairs"),
            pair,
            sizes,
            case.results.len(),
            figure(row, "bytes"),
            figure(row, "slowest_us"),
            excess,
        )));
    }
}
