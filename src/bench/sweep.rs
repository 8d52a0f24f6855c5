//! Reads times by size: from a run, from a benchmark's output, or from a spreadsheet's CSV.

use std::collections::BTreeSet;
use std::path::Path;

use crate::config::text;
use crate::error::InputError;
use crate::model::fit::Point;
use crate::record::{CaseRecord, Verdict, folder};
use crate::results::{self, Row};
use crate::units::Bytes;

const MAX_POINTS: usize = 9_999;
/// The axes of a matrix along which its cases make one sweep.
const SWEPT_AXES: [&str; 5] = ["size", "sizes", "resp", "pages", "repeat"];
const COLUMNS: &str = "Head the columns `bytes` and `latency_us` or `mb_per_sec`.";

#[derive(Debug, Default)]
pub struct Sweep {
    /// What was measured, and where.
    pub title: String,
    pub emulated: bool,
    /// In order of size.
    pub points: Vec<Point>,
}

/// `case` picks the cases of a run: its whole name, or a part of their names.
pub fn load(path: &Path, case: Option<&str>) -> Result<Sweep, InputError> {
    let read = || {
        let mut sweep = if path.is_dir() || path.extension().is_some_and(|end| end == "json") {
            from_run(&folder::load(path)?.cases, case)?
        } else if case.is_some() {
            return Err(InputError::new("it is not a run, so it has no cases").cure("Remove --case."));
        } else {
            let text = text::read(path, text::MAX_BYTES)?;
            let title = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            // What `fabcheck bench` printed on the lab says so.
            Sweep { title, emulated: text.contains("emulated device"), points: from_text(&text)? }
        };
        if sweep.points.len() > MAX_POINTS {
            return Err(InputError::new(format!("it is over the limit of {MAX_POINTS} measurements")));
        }
        sweep.points.sort_by_key(|point| point.bytes);
        Ok(sweep)
    };
    read().map_err(|e| e.in_file(path))
}

fn point(bytes: u64, time_us: f64) -> Option<Point> {
    (1e-6..1e12).contains(&time_us).then_some(Point { bytes, time_us })
}

fn from_rows<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Result<Vec<Point>, InputError> {
    let read = |row: &Row| {
        let lacking = || InputError::new(format!("a result has no size or no usable time: {}", serde_json::json!(row)));
        results::bytes(row).and_then(|bytes| point(bytes, results::time_us(row)?)).ok_or_else(lacking)
    };
    rows.into_iter().map(read).collect()
}

fn from_run(cases: &[CaseRecord], wanted: Option<&str>) -> Result<Sweep, InputError> {
    let mut cases: Vec<_> = cases.iter().filter(|case| !case.results.is_empty()).collect();
    if let Some(wanted) = wanted {
        let exact = cases.iter().any(|case| case.name == wanted);
        if !cases.iter().any(|case| case.name.contains(wanted)) {
            return Err(InputError::unknown("case", wanted, cases.iter().map(|case| &case.name)));
        }
        cases.retain(|case| if exact { case.name == wanted } else { case.name.contains(wanted) });
    }
    // A case that missed an assertion measured well enough. One whose program failed did not.
    cases.retain(|case| case.verdict == Verdict::Pass || !case.assertions.is_empty());
    let sweep_of = |case: &&CaseRecord| {
        let axes = case.axes.iter().filter(|(axis, _)| !SWEPT_AXES.contains(&axis.as_str()));
        let axes: String = axes.map(|(axis, value)| format!(" {axis}={value}")).collect();
        format!("{}{axes}", case.name.split('[').next().unwrap_or_default())
    };
    match (&Vec::from_iter(cases.iter().map(sweep_of).collect::<BTreeSet<_>>())[..], cases.first()) {
        ([name], Some(first)) => Ok(Sweep {
            title: format!("{name}  {}", first.setting()),
            emulated: cases.iter().any(|case| case.emulated),
            points: from_rows(cases.iter().flat_map(|case| &case.results))?,
        }),
        ([], _) => Err(InputError::new("no case of the run ended with results")),
        (names, _) => {
            Err(InputError::new(format!("the run has several sweeps: {}", names[..names.len().min(12)].join(", ")))
                .cure("Pick one with --case and a part of its cases' names."))
        }
    }
}

fn from_text(text: &str) -> Result<Vec<Point>, InputError> {
    let rows = results::parse(text);
    if rows.is_empty() { from_csv(text) } else { from_rows(&rows) }
}

/// What a column's numbers are.
#[derive(Clone, Copy)]
enum Unit {
    /// So many microseconds.
    Time(f64),
    /// So many MB/s.
    Rate(f64),
}

fn words(heading: &str) -> Vec<String> {
    heading.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

impl Unit {
    /// A column counts only if it names its unit: a guess could be a thousand times off.
    fn of(heading: &str) -> Option<Self> {
        let words = words(heading);
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        // `Gb/s` is bits.
        let bits = if heading.contains("Mb") || heading.contains("Gb") { 8.0 } else { 1.0 };
        Some(match words[..] {
            [.., "mb", "s" | "sec"] | [.., "mb", "per", "sec"] => Self::Rate(1.0 / bits),
            [.., "gb", "s" | "sec"] | [.., "gb", "per", "sec"] => Self::Rate(1e3 / bits),
            [.., "ns" | "nsec"] => Self::Time(1e-3),
            [.., "us" | "µs" | "μs" | "usec"] | ["usec", .., "xfer"] => Self::Time(1.0),
            [.., "ms" | "msec"] => Self::Time(1e3),
            ["latency", "s" | "sec" | "seconds"] => Self::Time(1e6),
            _ => return None,
        })
    }
}

/// Whether marks part the digits in threes, as in `1,048,576`.
fn is_grouped(text: &str) -> bool {
    let mut groups = text.split([',', '.', ' ', '\'', '\u{a0}', '\u{202f}']);
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && digits(first) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3 && digits(group))
}

fn size(text: &str) -> Result<u64, String> {
    let plain = if is_grouped(text) { text.replace(|c: char| !c.is_ascii_digit(), "") } else { text.to_owned() };
    plain.parse::<Bytes>().map(u64::from)
}

fn number(text: &str, decimal: char) -> Option<f64> {
    let (whole, fraction) = text.split_once(decimal).map_or((text, None), |(whole, fraction)| (whole, Some(fraction)));
    let whole = if is_grouped(whole) { whole.replace(|c: char| !c.is_ascii_digit(), "") } else { whole.to_owned() };
    fraction.map_or(whole.clone(), |fraction| format!("{whole}.{fraction}")).parse().ok()
}

/// A line's number and its cells.
type Record = (usize, Vec<String>);

/// The delimiter and the records, without blank lines, comments and Excel's `sep=`.
fn records(text: &str) -> Result<(u8, Vec<Record>), InputError> {
    let is_data =
        |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with('#') && !line.starts_with("sep=");
    // A title may stand above the table, but the last line is the table's own.
    let unquoted: String = text.lines().rfind(is_data).unwrap_or_default().trim().split('"').step_by(2).collect();
    let delimiter = b"\t;|, ".iter().copied().find(|mark| unquoted.contains(char::from(*mark))).unwrap_or(b',');
    let mut records = Vec::new();
    let kept: String = text.lines().flat_map(|line| [if is_data(&line) { line } else { "\"\"" }, "\n"]).collect();
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    for record in reader.from_reader(kept.as_bytes()).into_records() {
        let record = record.map_err(|e| InputError::new(format!("it is not CSV: {e}")))?;
        let cells: Vec<_> =
            record.iter().filter(|cell| delimiter != b' ' || !cell.is_empty()).map(str::to_owned).collect();
        if cells.iter().any(|cell| !cell.is_empty()) {
            records.push((record.position().map_or(1, |at| at.line() as usize), cells));
        }
        if records.len() > 2 * MAX_POINTS {
            break;
        }
    }
    Ok((delimiter, records))
}

fn from_csv(text: &str) -> Result<Vec<Point>, InputError> {
    let (delimiter, records) = records(text)?;
    let is_size = |heading: &String| {
        let words = words(heading);
        words.iter().all(|word| ["size", "bytes", "b", "message", "msg", "xfer", "in"].contains(&word.as_str()))
            && !words.is_empty()
    };
    let (columns, size_at, value_at, unit, rows) = match records.iter().position(|(_, cells)| cells.iter().any(is_size))
    {
        Some(at) => {
            let (line, headings) = &records[at];
            let units = || headings.iter().enumerate().filter_map(|(at, heading)| Some((at, Unit::of(heading)?)));
            let (value_at, unit) = units().min_by_key(|(_, unit)| matches!(unit, Unit::Rate(_))).ok_or_else(|| {
                InputError::new("no column is a time or a rate with its unit").at(*line).cure(COLUMNS)
            })?;
            (headings.len(), headings.iter().position(is_size).unwrap_or(0), value_at, unit, &records[at + 1..])
        }
        None => match records.first() {
            Some((_, cells)) if cells.len() == 2 && size(&cells[0]).is_ok() => (2, 0, 1, Unit::Time(1.0), &records[..]),
            first => {
                let cause = "it is not OSU's or fabtests' output, nor a table with a column of sizes";
                return Err(InputError::new(cause).at(first.map_or(1, |record| record.0)).cure(COLUMNS));
            }
        },
    };
    // `1,234` is ambiguous by itself, so the decimal mark is settled for the whole column.
    let values = || rows.iter().filter_map(|(_, cells)| cells.get(value_at));
    let shows = |mark| {
        values().any(|cell| cell.rfind([',', '.']).is_some_and(|at| cell[at..].starts_with(mark)) && !is_grouped(cell))
    };
    let has_comma = values().any(|cell| cell.contains(','));
    let decimal = if !shows('.') && (shows(',') || delimiter != b',' && has_comma) { ',' } else { '.' };
    let read = |(line, cells): &Record| {
        let wrong = |cause: String| InputError::new(cause).at(*line);
        let cell = |at: usize| cells.get(at).map_or("", String::as_str);
        if cells.iter().skip(columns).any(|cell| !cell.is_empty()) {
            return Err(wrong("the row has more cells than there are columns".into())
                .cure("Put a number with a comma in quotes."));
        }
        let bytes = size(cell(size_at)).map_err(wrong)?;
        let time_us = number(cell(value_at), decimal).map(|value| match unit {
            Unit::Time(us) => value * us,
            Unit::Rate(mb_per_sec) => bytes as f64 / (value * mb_per_sec),
        });
        let shown: String = cell(value_at).chars().take(60).collect();
        time_us
            .and_then(|time_us| point(bytes, time_us))
            .ok_or_else(|| wrong(format!("`{shown}` does not give a time above zero")))
    };
    rows.iter().map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_reads_alike_however_it_was_saved() {
        for text in [
            "bytes,latency_us\n8,2.5\n65536,1024",
            "8,2.5\n\n64K,1024\n",
            "  8   2.5\n 65536   1024\n",
            "sep=;\nSize [B];Latency (µs)\n8;2,5\n65.536;1.024,0\n;\n",
            "A title\n# A comment\nhost\tMessage size\tTime (ms)\na\t8\t0.0025\na\t64 KiB\t1.024",
            "\"size\",\"MB/s\",\"usec/xfer\",\n\"8\",\"9\",\"2.5\",\n\"65,536\",\"9\",\"1,024\",",
            "size,latency_us\n8,\"2,5\"\n65536,1024\n",
            "bytes,mb_per_sec\n8,3.2\n65536,64",
            "bytes,Gb/s\n8,0.0256\n65536,0.512",
            "# OSU MPI Latency Test\n# Size Latency (us)\n8 2.50\n65536 1024.00\n",
        ] {
            let points = from_text(text).unwrap_or_else(|e| panic!("{text}: {e}"));
            let found: Vec<_> = points.iter().map(|point| format!("{} {:.6}", point.bytes, point.time_us)).collect();
            assert_eq!(found, ["8 2.500000", "65536 1024.000000"], "{text}");
        }
    }

    #[test]
    fn faults_name_their_line() {
        for (text, line, cause) in [
            ("", 1, "nor a table"),
            ("bytes,latency\n8,1", 1, "with its unit"),
            ("# c\nbytes,us\n\n8,1\n16,n/a", 5, "`n/a`"),
            ("bytes,us\n8,0", 2, "above zero"),
            ("bytes,us\n8,NaN", 2, "above zero"),
            ("bytes,us\n8,1\n16,2,5", 3, "more cells"),
            ("bytes,us\n-8,1", 2, "not a size"),
        ] {
            let error = from_text(text).unwrap_err();
            assert!(error.cause.contains(cause) && error.line == Some(line), "{text}: {error:?}");
        }
    }
}
