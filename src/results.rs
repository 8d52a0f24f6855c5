//! Reads the figures that a program printed: a built-in workload's JSON lines, or fabtests' table
//! or YAML.

use indexmap::IndexMap;
use serde_json::Number;

/// The figures of one message size, by column.
pub type Row = IndexMap<String, Number>;

const MAX_ROWS: usize = 10_000;

pub fn parse(stdout: &str) -> Vec<Row> {
    let mut header: Vec<&str> = Vec::new();
    let row = |line| {
        let line = str::trim(line);
        let words: Vec<_> = line.split_whitespace().collect();
        if words.contains(&"bytes") && words.contains(&"usec/xfer") {
            header = words.into_iter().skip_while(|word| *word == "name").collect();
            return None;
        }
        json_row(line).or_else(|| yaml_row(line)).or_else(|| table_row(&header, &words))
    };
    stdout.lines().filter_map(row).take(MAX_ROWS).collect()
}

fn json_row(line: &str) -> Option<Row> {
    #[derive(serde::Deserialize)]
    struct Line {
        result: Row,
    }
    Some(serde_json::from_str::<Line>(line).ok()?.result)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_gives_the_same_columns() {
        let table = "bytes   iters   total       time     MB/sec    usec/xfer   Mxfers/sec\n";
        for text in [
            format!("{table}256k    2k      500m        0.25s   2097.15     125.00       0.01\nnoise\n"),
            format!("name    {table}256k_bw send async   256k    2k      500m   0.25s2097.15     125.00       inf\n"),
            "bytes #sent #ack total time MB/sec usec/xfer Mxfers/sec\n256k 2k =2k 500m 0.25s 2097.15 125.00 0.01".to_owned(),
            "---\nfi_rdm :\n- { xfer_size: 262144, iterations: 2000, total: 524288000, time: 0.250000, MB/sec: 2097.150000 }".to_owned(),
            r#"{"result":{"bytes":262144,"iterations":2000,"seconds":0.25,"mb_per_sec":2097.15}}"#.to_owned(),
        ] {
            let [row] = &parse(&text)[..] else { panic!("{text}") };
            assert_eq!(["bytes", "iterations", "seconds", "mb_per_sec"].map(|column| row[column].to_string()), ["262144", "2000", "0.25", "2097.15"]);
        }
        assert!(parse("64 1 64 0.00s 1.0 1.0 1.0").is_empty());
    }
}
