//! What workloads print: `result` lines for programs, and summaries of timings.

use crate::failure::{Failure, Result};
use serde_json::{Value, json};
use std::io::{self, Write};
use std::{fmt::Display, time::Duration};

pub fn line(text: impl Display) -> Result<()> {
    writeln!(io::stdout().lock(), "{text}")
        .map_err(|error| Failure::setup(format!("cannot write the results: {error}")))
}

/// The measurement of one size.
pub struct Row {
    pub bytes: usize,
    pub iterations: u64,
    /// One-way transfers of `bytes` in an iteration.
    pub transfers_per_iteration: u64,
    pub elapsed: Duration,
    /// By either side, warm-up aside.
    pub verified_bytes: u64,
}

impl Row {
    fn transfers(&self) -> f64 {
        (self.iterations * self.transfers_per_iteration) as f64
    }

    pub fn usec_per_xfer(&self) -> f64 {
        microseconds(self.elapsed) / self.transfers()
    }

    pub fn mb_per_sec(&self) -> f64 {
        // JSON has no infinity, for a clock too coarse to see the transfer.
        self.bytes as f64 * self.transfers() / microseconds(self.elapsed).max(1e-3)
    }

    /// `more` is an object of further numbers.
    pub fn print(&self, more: Value) -> Result<()> {
        let mut result = json!({
            "bytes": self.bytes,
            "iterations": self.iterations,
            "seconds": self.elapsed.as_secs_f64(),
            "mb_per_sec": self.mb_per_sec(),
            "usec_per_xfer": self.usec_per_xfer(),
            "verified_bytes": self.verified_bytes,
        });
        for (key, value) in more.as_object().into_iter().flatten() {
            result[key] = value.clone();
        }
        line(json!({"result": result}))
    }
}

pub fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

/// Exact statistics of some timings, in microseconds.
#[derive(Debug, PartialEq, serde::Serialize)]
pub struct Spread {
    pub mean: f64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
    pub min: f64,
}

impl Spread {
    pub fn of(mut times: Vec<Duration>) -> Self {
        times.sort_unstable();
        let at = |percent: usize| {
            let time = times.get(times.len() * percent / 100).or(times.last());
            time.copied().map_or(0.0, microseconds)
        };
        Self {
            mean: microseconds(times.iter().sum()) / times.len().max(1) as f64,
            p50: at(50),
            p90: at(90),
            p99: at(99),
            max: at(100),
            min: at(0),
        }
    }

    /// As keys of a result line.
    pub fn flat(&self) -> Value {
        json!({
            "mean_us": self.mean, "p50_us": self.p50, "p90_us": self.p90, "p99_us": self.p99,
            "max_us": self.max, "min_us": self.min,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_exact() {
        let spread = Spread::of((1..=200).rev().map(Duration::from_micros).collect());
        let expected = Spread { mean: 100.5, p50: 101.0, p90: 181.0, p99: 199.0, max: 200.0, min: 1.0 };
        assert_eq!(spread, expected);
    }

    #[test]
    fn a_round_trip_is_two_transfers() {
        let row = Row {
            bytes: 1000,
            iterations: 50,
            transfers_per_iteration: 2,
            elapsed: Duration::from_millis(1),
            verified_bytes: 0,
        };
        assert_eq!((row.usec_per_xfer(), row.mb_per_sec()), (10.0, 100.0));
    }
}
