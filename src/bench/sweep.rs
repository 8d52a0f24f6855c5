//! Reads times by size: from a run, from a benchmark's output, or from a spreadsheet's CSV.

use std::collections::BTreeSet;
use std::path::Path;

use crate::config::text;
use crate::error::InputError;
use crate::model::fit::Point;
use crate::record::{CaseRecord, Run, Verdict, folder};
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
    /// The times of single messages, in order of size.
    pub points: Vec<Point>,
    /// What was left out, and how anything doubtful was read.
    pub notes: Vec<String>,
}

/// `case` picks the cases of a run: its whole name, or a part of their names.
pub fn load(path: &Path, case: Option<&str>) -> Result<Sweep, InputError> {
    let read = || {
        let mut sweep = if path.is_dir() || path.extension().is_some_and(|end| end == "json") {
            from_run(&folder::load(path)?, case)?
        } else if case.is_some() {
            return Err(InputError::new("it is not a run, so it has no cases").cure("Remove --case."));
        } else {
            let text = text::read(path, text::MAX_BYTES)?;
            let title = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            // What `fabcheck bench` printed on the lab says so.
            Sweep { title, emulated: text.contains("emulated device"), ..from_text(&text)? }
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

fn from_rows<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Result<Sweep, InputError> {
    let mut has_calls = false;
    let read = |row: &Row| {
        let lacking = || InputError::new(format!("a result has no size or no usable time: {}", serde_json::json!(row)));
        let (bytes, time_us) = results::bytes(row).zip(results::time_us(row)).ok_or_else(lacking)?;
        let request_bytes = row.get("req").and_then(serde_json::Number::as_u64);
        has_calls |= request_bytes.is_some();
        // On a line, a request and a response take as long as two messages of their mean size.
        request_bytes
            .map_or(point(bytes, time_us), |request_bytes| point(bytes.midpoint(request_bytes), time_us / 2.0))
            .ok_or_else(lacking)
    };
    let points = rows.into_iter().map(read).collect::<Result<_, _>>()?;
    let halved =
        "A call is two messages, so each point is half a call, at the mean of the request's and the response's size.";
    Ok(Sweep { points, notes: Vec::from_iter(has_calls.then(|| halved.into())), ..Sweep::default() })
}

fn from_run(run: &Run, wanted: Option<&str>) -> Result<Sweep, InputError> {
    let mut cases = Vec::from_iter(&run.cases);
    if let Some(wanted) = wanted {
        let exact = cases.iter().any(|case| case.name == wanted);
        if !cases.iter().any(|case| case.name.contains(wanted)) {
            return Err(InputError::unknown("case", wanted, cases.iter().map(|case| &case.name)));
        }
        cases.retain(|case| if exact { case.name == wanted } else { case.name.contains(wanted) });
    }
    // A case that missed an assertion measured well enough. One whose program failed did not.
    let (cases, unmeasured): (Vec<_>, Vec<_>) = cases
        .into_iter()
        .partition(|case| !case.results.is_empty() && (case.verdict == Verdict::Pass || !case.assertions.is_empty()));
    let sweep_of = |case: &&CaseRecord| {
        let axes = case.axes.iter().filter(|(axis, _)| !SWEPT_AXES.contains(&axis.as_str()));
        let axes: String = axes.map(|(axis, value)| format!(" {axis}={value}")).collect();
        format!("{}{axes}", case.name.split('[').next().unwrap_or_default())
    };
    match (&Vec::from_iter(cases.iter().map(sweep_of).collect::<BTreeSet<_>>())[..], cases.first()) {
        ([name], Some(first)) => {
            let mut sweep = from_rows(cases.iter().flat_map(|case| &case.results))?;
            sweep.notes.extend(unmeasured.iter().filter(|case| sweep_of(case) == *name).map(|case| {
                let reason = case.reason.iter().flat_map(|reason| reason.lines()).next().unwrap_or("it has no results");
                format!("warning: the fit leaves out {}: {reason}", case.name)
            }));
            sweep
                .notes
                .extend((!run.complete).then(|| "warning: the run did not finish, so sizes may be missing".into()));
            let emulated = cases.iter().any(|case| case.emulated);
            Ok(Sweep { title: format!("{name}  {}", first.setting()), emulated, ..sweep })
        }
        ([], _) => Err(InputError::new("no case of the run ended with results")),
        (names, _) => {
            Err(InputError::new(format!("the run has several sweeps: {}", names[..names.len().min(12)].join(", ")))
                .cure("Pick one with --case and a part of its cases' names."))
        }
    }
}

fn from_text(text: &str) -> Result<Sweep, InputError> {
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

/// The column to fit: a time before a rate, and among several the one that says it is typical.
fn value_column(headings: &[String], notes: &mut Vec<String>) -> Result<(usize, Unit), InputError> {
    const SPREAD: [&str; 8] = ["stddev", "stdev", "std", "sd", "deviation", "error", "jitter", "margin"];
    const EXTREME: [&str; 3] = ["min", "max", "tail"];
    const TYPICAL: [&[&str]; 3] = [&["mean", "avg", "average", "xfer"], &["median", "p50"], &["latency"]];
    let says = |at: usize, any: &[&str]| words(&headings[at]).iter().any(|word| any.contains(&word.as_str()));
    let is_percentile = |at: usize| {
        let is_one =
            |word: &String| word.strip_prefix('p').is_some_and(|rank| rank.parse().is_ok_and(|n: u32| n != 50));
        words(&headings[at]).iter().any(is_one)
    };
    let mut columns: Vec<_> = (0..headings.len()).filter_map(|at| Some((at, Unit::of(&headings[at])?))).collect();
    let several = columns.len() > 1;
    columns.retain(|(at, _)| !says(*at, &SPREAD));
    if columns.iter().any(|(_, unit)| matches!(unit, Unit::Time(_))) {
        columns.retain(|(_, unit)| matches!(unit, Unit::Time(_)));
    }
    let saying = |any: &&[&str]| {
        let found = columns.iter().filter(|(at, _)| says(*at, any) && !says(*at, &EXTREME) && !is_percentile(*at));
        Some(Vec::from_iter(found.copied())).filter(|found| !found.is_empty())
    };
    match &TYPICAL.iter().find_map(saying).unwrap_or(columns)[..] {
        [] => Err(InputError::new("no column is a time or a rate with its unit").cure(COLUMNS)),
        &[(at, unit)] => {
            notes.extend(several.then(|| format!("The times are from the column `{}`.", headings[at])));
            Ok((at, unit))
        }
        [(first, _), (second, _), ..] => {
            let cause = format!("both `{}` and `{}` could be the column to fit", headings[*first], headings[*second]);
            Err(InputError::new(cause).cure("Keep one, or begin the heading of just one with `mean`."))
        }
    }
}

/// `1,234` is ambiguous by itself, so the decimal mark is settled for the whole column.
fn decimal_mark(values: &[(usize, &str)], delimiter: u8, notes: &mut Vec<String>) -> Result<char, InputError> {
    let shown = |cell: &str| {
        let marks = Vec::from_iter(cell.chars().filter(|c| [',', '.'].contains(c)));
        match marks[..] {
            [.., before, last] if before == last => Some(if last == ',' { '.' } else { ',' }),
            [_] if is_grouped(cell) => None,
            _ => marks.last().copied(),
        }
    };
    if let Some(mark) = ['.', ','].into_iter().find(|mark| values.iter().any(|(_, cell)| shown(cell) == Some(*mark))) {
        return Ok(mark);
    }
    let with = |mark: char| values.iter().find(|(_, cell)| cell.contains(mark));
    // Spreadsheets part cells with semicolons where the comma is the decimal mark.
    let (mark, (_, cell)) = match (delimiter, with(','), with('.')) {
        (b';', Some(doubtful), _) => (',', doubtful),
        (b';', None, Some(doubtful)) | (b',', Some(doubtful), _) => ('.', doubtful),
        (_, Some((line, cell)), _) => {
            let error = InputError::new(format!("the comma in `{cell}` may mark decimals or thousands")).at(*line);
            return Err(error.cure("Write decimals with a point, and thousands without a mark."));
        }
        _ => return Ok('.'),
    };
    notes.extend(number(cell, mark).map(|value| format!("`{cell}` is read as {value}.")));
    Ok(mark)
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

fn from_csv(text: &str) -> Result<Sweep, InputError> {
    let mut notes = Vec::new();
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
            let (value_at, unit) = value_column(headings, &mut notes).map_err(|e| e.at(*line))?;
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
    let values = Vec::from_iter(rows.iter().filter_map(|(line, cells)| Some((*line, cells.get(value_at)?.as_str()))));
    let decimal = decimal_mark(&values, delimiter, &mut notes)?;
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
    Ok(Sweep { points: rows.iter().map(read).collect::<Result<_, _>>()?, notes, ..Sweep::default() })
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
            "bytes,stddev_us,mean_us\n8,0.1,2.5\n65536,9,1024",
            "size,min_latency_us,p99_latency_us,latency_us\n8,1,9,2.5\n65536,1,2000,1024",
            "bytes,stddev_us,mb_per_sec\n8,1,3.2\n65536,1,64",
            "bytes\tns\n8\t2,500\n65536\t1,024,000",
            "bytes,mb_per_sec\n8,3.2\n65536,64",
            "bytes,Gb/s\n8,0.0256\n65536,0.512",
            "# OSU MPI Latency Test\n# Size Latency (us)\n8 2.50\n65536 1024.00\n",
        ] {
            let points = from_text(text).unwrap_or_else(|e| panic!("{text}: {e}")).points;
            let found: Vec<_> = points.iter().map(|point| format!("{} {:.6}", point.bytes, point.time_us)).collect();
            assert_eq!(found, ["8 2.500000", "65536 1024.000000"], "{text}");
        }
    }

    #[test]
    fn a_choice_is_told() {
        for (text, notes) in [
            ("bytes,us\n8,1.024", ""),
            ("bytes;us\n8;1,024", "`1,024` is read as 1.024."),
            ("bytes,us\n8,\"1,024\"", "`1,024` is read as 1024."),
            ("bytes,max_us,mean_us\n8,2,1", "The times are from the column `mean_us`."),
        ] {
            assert_eq!(from_text(text).unwrap().notes.concat(), notes);
        }
    }

    #[test]
    fn faults_name_their_line() {
        for (text, line, cause) in [
            ("", 1, "nor a table"),
            ("bytes,latency\n8,1", 1, "with its unit"),
            ("# c\nbytes,us\n\n8,1\n16,n/a", 5, "`n/a`"),
            ("bytes,old_us,new_us\n8,1,2", 1, "both `old_us` and `new_us`"),
            ("bytes\tus\n8\t512\n16\t1,024\n32\t9,100", 3, "the comma in `1,024`"),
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
