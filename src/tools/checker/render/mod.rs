//! Writes sheets as a table, JSON, CSV or Prometheus text.

mod csv;
pub mod json;
mod prometheus;
mod table;

use super::sheet::Sheet;
use crate::judge::counters::Problem;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
    Prometheus,
}

/// What the sheets' numbers are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    Value,
    Change,
    /// One change of many in a stream. Only the first has a CSV header.
    Rate {
        first: bool,
    },
}

#[derive(Debug, Clone, Copy)]
pub struct RenderOptions {
    pub format: Format,
    /// Whether a table or CSV has a line for each port in place of the sums.
    pub per_device: bool,
    /// Whether a table of changes lists counters that did not move.
    pub all: bool,
}

pub fn render(sheets: &[Sheet], measure: Measure, options: RenderOptions) -> String {
    match options.format {
        Format::Table => table::render(sheets, measure, options),
        Format::Json => json::text(&json::Report::new(sheets, measure), measure),
        Format::Csv => csv::render(sheets, measure, options),
        Format::Prometheus => prometheus::render(sheets, measure),
    }
}

/// A port's counter, or with no `device` a host's sum.
struct Line<'a> {
    device: Option<&'a str>,
    port: Option<&'a str>,
    name: &'a str,
    value: Result<u128, Problem>,
    per_second: Option<f64>,
    emulated: bool,
}

fn lines(sheet: &Sheet, per_device: bool) -> Vec<Line<'_>> {
    let line = |device: Option<_>, port, name, value: Result<u128, Problem>| Line {
        per_second: value.as_ref().ok().zip(sheet.seconds).map(|(value, seconds)| *value as f64 / seconds),
        emulated: device
            .and_then(|device: &str| sheet.devices.get(device))
            .map_or_else(|| sheet.emulated(), |about| about.emulated),
        device,
        port,
        name,
        value,
    };
    if per_device {
        let rows = sheet.counts.rows().iter();
        rows.map(|row| line(Some(row.device.as_str()), row.port.as_deref(), row.name.as_str(), row.value.clone()))
            .collect()
    } else {
        sheet.counts.names().map(|name| line(None, None, name, sheet.counts.get(name))).collect()
    }
}

impl Line<'_> {
    fn unit(&self) -> Option<&'static str> {
        crate::spec::counters::find(self.name).map(|known| known.unit)
    }

    fn problem(&self) -> Option<String> {
        self.value.as_ref().err().map(Problem::to_string)
    }
}

const NO_DEVICE: &str = "No RDMA device";
