//! Reads the figures that a benchmark prints: its table, or its YAML under `-m`.

use indexmap::IndexMap;
use serde_json::Number;

/// The figures of one message size, by column.
pub type Row = IndexMap<String, Number>;

/// Is given each line of the output in turn.
#[derive(Default)]
pub struct Reader<'a> {
    header: Vec<&'a str>,
}

impl<'a> Reader<'a> {
    pub fn is_heading(line: &str) -> bool {
        line.contains("usec/xfer") && line.split_whitespace().any(|word| word == "bytes")
    }

    pub fn row(&mut self, line: &'a str) -> Option<Row> {
        // A flood of output has a million lines, which must cost little.
        if self.header.is_empty() && !line.starts_with('-') && !line.contains("usec/xfer") {
            return None;
        }
        let words: Vec<_> = line.split_whitespace().collect();
        if Self::is_heading(line) {
            self.header = words.into_iter().skip_while(|word| *word == "name").collect();
            return None;
        }
        yaml_row(line).or_else(|| table_row(&self.header, &words))
    }
}

/// Whether a table's `shown` size stands for `size`. The table keeps one decimal of a unit, and rounds down.
pub fn shows_size(shown: u64, size: u64) -> bool {
    shown == size || size > 1024 && shown <= size && size - shown < size / 10
}

/// `- { xfer_size: 64, iterations: 1000, ... }`, which fabtests prints under `-m`.
fn yaml_row(line: &str) -> Option<Row> {
    let pairs = line.strip_prefix("- {")?.strip_suffix('}')?.split(',').filter_map(|pair| pair.split_once(':'));
    let row: Row = pairs.filter_map(|(heading, text)| cell(heading.trim(), text.trim())).collect();
    row.contains_key("bytes").then_some(row)
}

/// Cells are matched from the right, since a row may start with a name of several words.
fn table_row(header: &[&str], words: &[&str]) -> Option<Row> {
    // Columns are ten wide, so a rate of eight digits runs into the time before it.
    let words: Vec<_> = words.iter().flat_map(|word| word.split_inclusive('s')).collect();
    let cells = &words[words.len().checked_sub(header.len())?..];
    let row: Row = header.iter().zip(cells).filter_map(|(heading, text)| cell(heading, text)).collect();
    ["bytes", "seconds"].iter().all(|column| row.contains_key(*column)).then_some(row)
}

fn cell(heading: &str, text: &str) -> Option<(String, Number)> {
    let scaled = |units: [(char, u64); 3]| {
        let (digits, unit) =
            units.iter().find_map(|(suffix, unit)| Some((text.strip_suffix(*suffix)?, *unit))).unwrap_or((text, 1));
        let number = digits.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0)?;
        Some(Number::from((number * unit as f64) as u64))
    };
    let size = || scaled([('k', 1 << 10), ('m', 1 << 20), ('g', 1 << 30)]);
    let real = |text: &str| Number::from_f64(text.parse().ok()?);
    let (column, value) = match heading {
        "bytes" | "xfer_size" => ("bytes", size()),
        "total" => ("total_bytes", size()),
        "iters" | "iterations" | "#sent" => {
            ("iterations", scaled([('k', 1000), ('m', 1_000_000), ('b', 1_000_000_000)]))
        }
        "time" => ("seconds", real(text.trim_end_matches('s'))),
        "MB/sec" => ("mb_per_sec", real(text)),
        "usec/xfer" => ("usec_per_xfer", real(text)),
        "Mxfers/sec" => ("mxfers_per_sec", real(text)),
        _ => return None,
    };
    Some((column.to_owned(), value?))
}
