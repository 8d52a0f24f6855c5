//! The benchmarks that are one built-in workload: their case, and what its results show.

use std::cmp::Ordering;
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};

use crate::base::error::{Error, Result};
use crate::base::payload;
use crate::base::units::{Bytes, Time};
use crate::judge::results::Row;
use crate::spec::de::Located;
use crate::spec::plan::{Case, Overrides};
use crate::spec::suite::{CaseSpec, Variant};
use crate::spec::workload::{Workload, word};

/// A sweep takes far longer than a suite's case.
const TIMEOUT: Duration = Duration::from_secs(1800);

pub fn case(provider: Option<&str>, workload: Workload, assertions: &[String], overrides: &Overrides) -> Result<Case> {
    let spec = CaseSpec {
        name: word(&workload.kind),
        provider: provider.map(str::to_owned),
        workload: Some(Located { line: 0, value: workload }),
        assert: assertions.iter().map(|text| Located { line: 0, value: text.clone() }).collect(),
        timeout: Some(Time(TIMEOUT)),
        ..CaseSpec::default()
    };
    let case = Case::new(Variant { spec, ..Variant::default() }, "bench".as_ref(), overrides);
    Ok(Case { timed: true, ..case? })
}

/// Fills in the sizes and iterations of a bandwidth sweep, where none are given.
pub fn with_sweep_defaults(mut workload: Workload) -> Workload {
    if workload.sizes.is_empty() {
        workload.sizes.extend((0..=22).map(|power| Bytes(1 << power)));
    }
    Workload { iterations: workload.iterations.or(Some(1000)), ..workload }
}

/// Replaces this process with the workload, so that signals and exit statuses are its own. It runs
/// from memory, which leaves no file behind. Returns only on failure.
pub fn exec_pingpong(side: &str, options: &[OsString]) -> Error {
    let exec = || -> std::io::Result<std::convert::Infallible> {
        let mut program = File::from(memfd_create(payload::WORKLOAD.file, MemfdFlags::CLOEXEC)?);
        program.write_all(&payload::WORKLOAD.bytes)?;
        let mut command = std::process::Command::new(format!("/proc/self/fd/{}", program.as_raw_fd()));
        Err(command.arg0("fabcheck bench").args(["pingpong", side]).args(options).exec())
    };
    let Err(e) = exec();
    Error::Harness(format!("cannot start the workload: {e}"))
}

/// NaN if the row lacks it.
pub fn figure(row: &Row, column: &str) -> f64 {
    row.get(column).and_then(serde_json::Number::as_f64).unwrap_or(f64::NAN)
}

/// The pair of a multi-lat measurement that was the slowest at most sizes.
pub struct SlowestPair<'a> {
    pub pair: u64,
    /// At how many sizes it was the slowest.
    pub sizes: usize,
    /// The size at which it stood out most.
    pub row: &'a Row,
    /// Its latency there, over the mean of all pairs.
    pub excess: f64,
}

pub fn slowest_pair(results: &[Row]) -> Option<SlowestPair<'_>> {
    let pair = |row: &Row| figure(row, "slowest_pair") as u64;
    let candidates = results.iter().map(|row| SlowestPair {
        pair: pair(row),
        sizes: results.iter().filter(|other| pair(other) == pair(row)).count(),
        row,
        excess: figure(row, "slowest_us") / figure(row, "latency_us"),
    });
    candidates.max_by(|a, b| (a.sizes, a.excess).partial_cmp(&(b.sizes, b.excess)).unwrap_or(Ordering::Equal))
}
