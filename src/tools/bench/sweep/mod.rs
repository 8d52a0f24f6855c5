//! Reads times by size: from a run, from a benchmark's output, or from a spreadsheet's CSV.

mod sheet;

use std::collections::BTreeSet;
use std::path::Path;

use crate::base::error::InputError;
use crate::base::text;
use crate::judge::results::{self, Row};
use crate::spec::model::fit::Point;
use crate::store::folder;
use crate::store::record::{CaseRecord, Run, Verdict};

const MAX_POINTS: usize = 9_999;
/// The axes of a matrix along which its cases make one sweep.
const SWEPT_AXES: [&str; 5] = ["size", "sizes", "resp", "pages", "repeat"];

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
            // `fabcheck bench` marks the tables that it prints on the lab.
            Sweep { title, emulated: text.contains(super::EMULATED_MARK), ..from_text(&text)? }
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
    let rows = Vec::from_iter(rows);
    if let Some(count) = results::several_tables(rows.iter().copied()) {
        return Err(
            InputError::new(format!("it holds {count} tables")).cure("Fit one at a time, each from a file of its own.")
        );
    }
    let mut has_calls = false;
    let read = |row: &Row| {
        let lacking = || InputError::new(format!("a result has no size or no usable time: {}", serde_json::json!(row)));
        let (bytes, time_us) = results::bytes(row).zip(results::time_us(row)).ok_or_else(lacking)?;
        let request_bytes = row.get("req").and_then(serde_json::Number::as_u64);
        has_calls |= request_bytes.is_some();
        // In a linear model, a request and a response cost the same as two messages of their mean size.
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
    // A false assertion leaves the times valid. A program that failed does not.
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
    if rows.is_empty() { sheet::read(text) } else { from_rows(&rows) }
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
