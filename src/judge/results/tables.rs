//! The tables of other people's benchmarks: OSU, perftest, nccl-tests and IMB. Each is read by its heading.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Number;

use super::Row;

/// perftest's MB is 2^20 bytes, and fabcheck's 10^6.
const MIB: f64 = 1.048576;

/// A result's name, and what one of the table's units is in fabcheck's.
type Column = (String, f64);

/// What a table's heading says of the cells that follow each row's size.
pub struct Heading {
    /// `None` for a cell that is no result.
    columns: Vec<Option<Column>>,
    style: Style,
}

#[derive(PartialEq)]
enum Style {
    /// Its headings hold spaces, so the columns after an unknown one cannot be placed, and are left out.
    Osu,
    /// A row begins with a size and a count.
    Counted,
    /// Like `Counted`, but `redop` is empty for some collectives.
    Nccl,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Whether the line begins another benchmark, whose table may be one that is not read.
pub fn begins_a_benchmark(line: &str) -> bool {
    ["# OSU ", "# Benchmarking ", "#repetitions", "# nThread "].iter().any(|start| line.starts_with(start))
}

impl Heading {
    pub fn read(line: &str) -> Option<Self> {
        let line = line.strip_prefix('#')?.trim_start();
        let (first, rest) = line.split_once(char::is_whitespace)?;
        let (style, columns) = match (first, rest.split_whitespace().next()?) {
            ("Size", _) => (Style::Osu, osu(rest.trim().trim_start_matches("[B]"))),
            ("bytes", "#iterations") => (Style::Counted, perftest(rest)),
            ("bytes", "#repetitions") => (Style::Counted, rest.split_whitespace().map(imb).collect()),
            ("size", "count") if rest.contains("algbw") => (Style::Nccl, nccl(rest)),
            _ => return None,
        };
        Some(Self { columns, style })
    }

    /// A cell that is no number, such as `nan`, is left out, and so are all of a row that was cut or broken into.
    /// The row stays, to be seen lacking them.
    pub fn row(&self, line: &str) -> Option<Row> {
        let mut words = line.split_whitespace();
        let mut row = Row::from([("bytes".to_owned(), words.next()?.parse::<u64>().ok()?.into())]);
        let mut cells = Vec::from_iter(words);
        if self.style == Style::Nccl && cells.get(2).is_some_and(|cell| cell.parse::<f64>().is_ok()) {
            let is_blank = cells.len() + 1 == self.columns.len();
            cells.splice(2..2, is_blank.then_some(""));
        }
        if self.style == Style::Osu {
            cells.truncate(self.columns.len());
            if cells.len() < self.columns.len() || !cells.iter().any(|cell| cell.parse::<f64>().is_ok()) {
                return None;
            }
        } else {
            // IMB writes such words in place of a size's figures.
            let gave_up = |cell: &&str| cell.starts_with("time-out") || cell.starts_with("out-of-mem");
            cells.first().filter(|cell| cell.parse::<u64>().is_ok() || gave_up(cell))?;
            if cells.len() != self.columns.len() {
                return Some(row);
            }
        }
        let figure = |(column, cell): (&Option<Column>, &str)| {
            let (name, unit) = column.as_ref()?;
            let whole = cell.parse::<u64>().ok().filter(|_| name.ends_with("iterations") || name.ends_with("wrong"));
            let real = || Number::from_f64((cell.parse::<f64>().ok()? * unit * 1e6).round() / 1e6);
            Some((name.clone(), whole.map(Number::from).or_else(real)?))
        };
        row.extend(self.columns.iter().zip(cells).filter_map(figure));
        Some(row)
    }
}

fn osu(headings: &str) -> Vec<Option<Column>> {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| {
        let latency = r"(?:(?<which>Avg|Min|Max|P\d+) )?(?:Tail )?(?<latency>Lat)(?:ency)? ?[(\[]us[)\]]";
        pattern(&format!(r"{latency}|(?:Bandwidth ?[(\[])?(?<rate>MB/s)[)\]]?|\S+"))
    });
    let name = |heading: regex::Captures<'_>| match (heading.name("which").map(|which| which.as_str()), &heading[0]) {
        (None | Some("Avg"), _) if heading.name("latency").is_some() => Some("latency_us".to_owned()),
        (Some(which), _) => Some(format!("{}_us", which.to_lowercase())),
        _ if heading.name("rate").is_some() => Some("mb_per_sec".to_owned()),
        (_, "Messages/s") => Some("messages_per_sec".to_owned()),
        (_, "Iterations") => Some("iterations".to_owned()),
        _ => None,
    };
    HEADING.captures_iter(headings).map_while(name).map(|name| Some((name, 1.0))).collect()
}

fn perftest(headings: &str) -> Vec<Option<Column>> {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| pattern(r"#iterations|tps average|[^\s\[][^\[]*\[[^\]]*\]"));
    let column = |heading: &str| {
        let (name, unit) = heading.trim_end_matches(']').split_once('[').unwrap_or((heading, ""));
        let name = match name {
            "#iterations" => "iterations",
            "BW peak" => "peak_mb_per_sec",
            "BW average" => "mb_per_sec",
            "MsgRate" | "tps average" => "messages_per_sec",
            "t_min" => "min_us",
            "t_max" => "max_us",
            "t_typical" => "p50_us",
            "t_avg" => "latency_us",
            "t_stdev" => "stddev_us",
            "99% percentile" => "p99_us",
            "99.9% percentile" => "p999_us",
            _ => return None,
        };
        let unit = match unit {
            "MB/sec" | "MiB/sec" => MIB,
            "Gb/sec" => 125.0,
            "Mpps" => 1e6,
            "usec" | "" => 1.0,
            _ => return None,
        };
        Some((name.to_owned(), unit))
    };
    HEADING.find_iter(headings).map(|heading| column(heading.as_str())).collect()
}

fn imb(heading: &str) -> Option<Column> {
    let name = match heading {
        "#repetitions" => "iterations",
        "t[usec]" | "t_avg[usec]" => "latency_us",
        "t_min[usec]" => "min_us",
        "t_max[usec]" => "max_us",
        "Mbytes/sec" => "mb_per_sec",
        "Msg/sec" => "messages_per_sec",
        _ => return None,
    };
    Some((name.to_owned(), 1.0))
}

/// The figures stand twice: out of place, and then in place.
fn nccl(headings: &str) -> Vec<Option<Column>> {
    let mut seen = Vec::new();
    let column = |heading| {
        let (name, unit) = match heading {
            "time" => ("latency_us", 1.0),
            "algbw" => ("mb_per_sec", 1e3),
            "busbw" => ("bus_mb_per_sec", 1e3),
            "#wrong" => ("wrong", 1.0),
            _ => return None,
        };
        let place = if seen.contains(&name) { "in_place_" } else { "" };
        seen.push(name);
        Some((format!("{place}{name}"), unit))
    };
    headings.split_whitespace().map(column).collect()
}
