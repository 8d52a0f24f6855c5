//! Reads times by size from CSV, as spreadsheets of any language save it.

use super::{MAX_POINTS, Sweep, point};
use crate::base::error::InputError;
use crate::base::units::Bytes;

const COLUMNS: &str = "Head the columns `bytes` and `latency_us` or `mb_per_sec`.";

/// What a column's numbers are.
#[derive(Clone, Copy)]
enum Unit {
    /// A time, in a unit of this many microseconds.
    Time(f64),
    /// A rate, in a unit of this many MB/s.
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

/// The column to fit: a time rather than a rate, and of several the mean, else the median.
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
    // Spreadsheets separate cells with semicolons where the comma is the decimal mark.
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

/// Whether the marks are thousands separators, as in `1,048,576`.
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
    // The delimiter is taken from the last line, since the first may be a title.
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

pub fn read(text: &str) -> Result<Sweep, InputError> {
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
