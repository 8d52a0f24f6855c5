//! Reads the figures that a program printed: a built-in workload's JSON lines, fabtests' table or YAML, or the
//! [`tables`] of other benchmarks.

mod tables;

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use self::tables::Heading;
use crate::fabtests::results::Reader;
pub use crate::fabtests::results::Row;

pub const MAX_ROWS: usize = 10_000;
/// Where an output has several tables, this column numbers them from 1.
pub const TABLE: &str = "table";

pub fn parse(stdout: &str) -> Vec<Row> {
    let stdout = &*console::strip_ansi_codes(stdout);
    let mut fabtests = Reader::default();
    let own = numbered(stdout, |line| match Reader::is_heading(line) {
        true => (true, fabtests.row(line)),
        false => (false, json_row(line).or_else(|| fabtests.row(line))),
    });
    // multi-lat prints OSU's table beside its own lines, which say more.
    if !own.is_empty() || !stdout.contains('#') {
        return own;
    }
    let mut heading = None;
    numbered(stdout, |line| match Heading::read(line) {
        None if !tables::begins_a_benchmark(line) => (false, heading.as_ref().and_then(|own: &Heading| own.row(line))),
        next => {
            heading = next;
            (true, None)
        }
    })
}

/// `read` says of each line whether it begins a table, and gives its row if it is one.
fn numbered<'a>(stdout: &'a str, mut read: impl FnMut(&'a str) -> (bool, Option<Row>)) -> Vec<Row> {
    static MPIRUN_TAG: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\[\d+,\d+\]<stdout>:").expect("the pattern is valid"));
    let (mut rows, mut tables, mut is_new) = (Vec::new(), 0u64, true);
    for line in stdout.lines() {
        let tag = line.starts_with('[').then(|| MPIRUN_TAG.find(line)).flatten();
        let (begins, row) = read(line[tag.map_or(0, |tag| tag.end())..].trim());
        is_new |= begins;
        if let Some(row) = row {
            tables += u64::from(std::mem::take(&mut is_new));
            rows.push((tables, row));
        }
        if rows.len() == MAX_ROWS {
            break;
        }
    }
    let number = |(table, mut row): (u64, Row)| {
        row.extend((tables > 1).then(|| (TABLE.to_owned(), table.into())));
        row
    };
    rows.into_iter().map(number).collect()
}

/// How many tables the rows are from, if from several. Their times are then not of one thing.
pub fn several_tables<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Option<u64> {
    rows.into_iter().filter_map(|row| row.get(TABLE)?.as_u64()).max()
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
            ("\x1b[32m# Size Latency (us)\x1b[0m\n8 1.50", r#"[{"bytes":8,"latency_us":1.5}]"#),
            ("8 1.50", "[]"),
        ] {
            assert_eq!(serde_json::to_string(&parse(text)).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn perftest_nccl_and_imb_are_read_in_fabchecks_units() {
        let nccl = "#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n#  (B) (elements)";
        let nccl_row = r#"{"bytes":8,"latency_us":35.5,"mb_per_sec":1010.0,"bus_mb_per_sec":1900.0,"wrong":0,"in_place_latency_us":34.0,"in_place_mb_per_sec":2000.0,"in_place_bus_mb_per_sec":3000.0}"#;
        for (text, expected) in [
            (
                " #bytes  #iterations  BW peak[MB/sec]  BW average[MB/sec]  MsgRate[Mpps]\n 1024 1000 0.00 1000.00\t 1.5",
                r#"{"bytes":1024,"iterations":1000,"peak_mb_per_sec":0.0,"mb_per_sec":1048.576,"messages_per_sec":1500000.0}"#,
            ),
            (
                " #bytes #iterations BW average[Gb/sec] BW Port1[Gb/sec]\n 8 5 96.00 48.00\n-----",
                r#"{"bytes":8,"iterations":5,"mb_per_sec":12000.0}"#,
            ),
            (
                " #bytes #iterations t_typical[usec] t_avg[usec] 99.9% percentile[usec] \nConflicting CPU\n 2 9 1.1 1.2 3.4",
                r#"{"bytes":2,"iterations":9,"p50_us":1.1,"latency_us":1.2,"p999_us":3.4}"#,
            ),
            (&format!("{nccl}\n 8 2 float sum -1 35.5 1.01 1.90 0 34 2 3 N/A"), nccl_row),
            (&format!("{nccl}\n[1,0]<stdout>: 8 2 float -1 35.5 1.01 1.90 0 34 2 3 N/A"), nccl_row),
            (&format!("{nccl}\n 8 2 float sum -1node1:7:7 [0] NCCL INFO Connected"), r#"{"bytes":8}"#),
            (
                "#bytes #repetitions t[usec] Mbytes/sec\n 32 1000 1.51 21.16\n 64 time-out.; Time limit is over\n\
                 # Benchmarking Barrier\n #repetitions t_min[usec] t_max[usec] t_avg[usec]\n 1000 2 3 4",
                r#"{"bytes":32,"iterations":1000,"latency_us":1.51,"mb_per_sec":21.16},{"bytes":64}"#,
            ),
        ] {
            assert_eq!(serde_json::to_string(&parse(text)).unwrap(), format!("[{expected}]"), "{text}");
        }
    }

    #[test]
    fn several_tables_are_numbered() {
        let fabtests = "bytes iters total time MB/sec usec/xfer Mxfers/sec\n8 1 8 0.25s 1.0 8.0 0.1\n";
        for table in ["# Size Latency (us)\n8 1.5\n", "#bytes #repetitions t[usec]\n8 9 1.5\n", fabtests] {
            assert_eq!(several_tables(&parse(table)), None);
            assert_eq!(several_tables(&parse(&table.repeat(3))), Some(3), "{table}");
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
