//! Reads the figures that a program printed: a built-in workload's JSON lines, fabtests' table or
//! YAML, or OSU's table.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use serde_json::Number;

use crate::fabtests::results::Reader;
pub use crate::fabtests::results::Row;

pub const MAX_ROWS: usize = 10_000;

pub fn parse(stdout: &str) -> Vec<Row> {
    let mut fabtests = Reader::default();
    let row = |line| json_row(line).or_else(|| fabtests.row(line));
    let rows: Vec<_> = stdout.lines().map(str::trim).filter_map(row).take(MAX_ROWS).collect();
    // multi-lat prints OSU's table beside its own lines, which say more.
    if rows.is_empty() && stdout.contains("Size") { osu_rows(stdout) } else { rows }
}

/// A row's size in bytes.
pub fn bytes(row: &Row) -> Option<u64> {
    row.get("bytes")?.as_u64()
}

/// The time of one transfer, in microseconds, from the most exact column that the row has.
pub fn time_us(row: &Row) -> Option<f64> {
    let figure = |column: &str| row.get(column)?.as_f64().filter(|figure| *figure > 0.0);
    // Tables round both to two decimals, so the larger figure has more digits.
    let from_rate = figure("mb_per_sec")
        .filter(|rate| figure("usec_per_xfer").is_none_or(|time| *rate > time))
        .and_then(|rate| Some(figure("bytes")? / rate));
    // pingpong's mean leaves out the checking of bytes.
    figure("latency_us").or(figure("mean_us")).or(from_rate).or(figure("usec_per_xfer"))
}

/// The rows under a heading such as `# Size  Avg Latency(us)` or `# Size [B]  Bandwidth [MB/s]`.
fn osu_rows(stdout: &str) -> Vec<Row> {
    let mut columns = Vec::new();
    let row = |line: &str| {
        if let Some(headings) = line.trim().strip_prefix('#').and_then(|rest| rest.trim().strip_prefix("Size")) {
            columns = osu_columns(headings.trim().trim_start_matches("[B]"));
            return None;
        }
        let mut words = line.split_whitespace();
        let mut row = Row::from([("bytes".to_owned(), words.next()?.parse::<u64>().ok()?.into())]);
        // A cell that is no number, such as `nan`, is left out. Its row stays, to be seen lacking it.
        let cells: Vec<_> = columns.iter().zip(words).map(|(column, word)| (column, word.parse::<f64>())).collect();
        let is_row = cells.len() == columns.len() && cells.iter().any(|(_, cell)| cell.is_ok());
        row.extend(
            cells.into_iter().filter_map(|(column, cell)| Some((column.clone(), Number::from_f64(cell.ok()?)?))),
        );
        is_row.then_some(row)
    };
    stdout.lines().filter_map(row).take(MAX_ROWS).collect()
}

/// Headings hold spaces, so the columns after an unknown one cannot be placed, and are left out.
fn osu_columns(headings: &str) -> Vec<String> {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| {
        let latency = r"(?:(?<which>Avg|Min|Max|P\d+) )?(?:Tail )?(?<latency>Lat)(?:ency)? ?[(\[]us[)\]]";
        Regex::new(&format!(r"{latency}|(?:Bandwidth ?[(\[])?(?<rate>MB/s)[)\]]?|\S+")).expect("the pattern is valid")
    });
    let column = |heading: regex::Captures<'_>| match (heading.name("which").map(|which| which.as_str()), &heading[0]) {
        (None | Some("Avg"), _) if heading.name("latency").is_some() => Some("latency_us".to_owned()),
        (Some(which), _) => Some(format!("{}_us", which.to_lowercase())),
        _ if heading.name("rate").is_some() => Some("mb_per_sec".to_owned()),
        (_, "Messages/s") => Some("messages_per_sec".to_owned()),
        (_, "Iterations") => Some("iterations".to_owned()),
        _ => None,
    };
    HEADING.captures_iter(headings).map_while(column).collect()
}

fn json_row(line: &str) -> Option<Row> {
    #[derive(serde::Deserialize)]
    struct Line {
        result: IndexMap<String, serde_json::Value>,
    }
    let cells = serde_json::from_str::<Line>(line.starts_with('{').then_some(line)?).ok()?.result.into_iter();
    Some(cells.filter_map(|(column, cell)| Some((column, cell.as_number()?.clone()))).collect())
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

    #[test]
    fn osu_tables_are_read_by_their_headings() {
        for (text, expected) in [
            ("# Size          Latency (us)\n8  1.50", r#"[{"bytes":8,"latency_us":1.5}]"#),
            ("# Size [B]  Latency [us]\n  0  1.50\n2 ranks ended\n", r#"[{"bytes":0,"latency_us":1.5}]"#),
            (
                "# Datatype: MPI_CHAR.\n# Size Bandwidth (MB/s) Validation\n8 2.00 Pass",
                r#"[{"bytes":8,"mb_per_sec":2.0}]"#,
            ),
            (
                "# Size  MB/s  Messages/s\n8 2.00 250000.00",
                r#"[{"bytes":8,"mb_per_sec":2.0,"messages_per_sec":250000.0}]"#,
            ),
            (
                "# Size Avg Latency(us) Min Latency(us) P99 Tail Lat(us)\n8 2.0 1.0 3.0",
                r#"[{"bytes":8,"latency_us":2.0,"min_us":1.0,"p99_us":3.0}]"#,
            ),
            ("# Size  Overall(us)  Latency(us)\n8 2.0 1.0", "[]"),
            ("# Size [B] Latency [us]\n8 1.50\n{\"result\":{\"bytes\":8}}", r#"[{"bytes":8}]"#),
            ("8 1.50", "[]"),
        ] {
            assert_eq!(serde_json::to_string(&parse(text)).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn a_time_comes_from_the_column_with_most_digits() {
        let time = |row: &str| time_us(&serde_json::from_str(row).unwrap());
        assert_eq!(time(r#"{"bytes":64,"mb_per_sec":512.0,"usec_per_xfer":0.13}"#), Some(0.125));
        assert_eq!(time(r#"{"bytes":1,"mb_per_sec":0.03,"usec_per_xfer":40.0}"#), Some(40.0));
        assert_eq!(time(r#"{"bytes":0,"mb_per_sec":0.0}"#), None);
    }
}
