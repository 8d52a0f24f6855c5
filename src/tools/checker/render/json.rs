//! JSON. It is written straight from these types, since a sum may not fit a `serde_json::Value`.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Measure, NO_DEVICE, lines};
use crate::judge::counters;
use crate::tools::checker::sheet::{self, About, Sheet};

#[derive(Serialize)]
pub struct Report<'a> {
    measure: &'static str,
    emulated: bool,
    totals: BTreeMap<String, u128>,
    hosts: Vec<Host<'a>>,
}

#[derive(Serialize)]
struct Host<'a> {
    name: &'a str,
    emulated: bool,
    time: Option<String>,
    seconds: Option<f64>,
    problem: Option<&'a str>,
    totals: BTreeMap<String, u128>,
    problems: BTreeMap<&'a str, String>,
    errors: BTreeMap<String, u128>,
    devices: &'a BTreeMap<String, About>,
    counters: Vec<Counter<'a>>,
}

#[derive(Serialize)]
struct Counter<'a> {
    device: Option<&'a str>,
    port: Option<&'a str>,
    name: &'a str,
    value: Option<u128>,
    unit: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    per_second: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

impl<'a> Report<'a> {
    pub fn new(sheets: &'a [Sheet], measure: Measure) -> Self {
        Self {
            measure: if measure == Measure::Value { "value" } else { "change" },
            emulated: sheets.iter().any(Sheet::emulated),
            totals: sheet::sums(sheets),
            hosts: sheets.iter().map(host).collect(),
        }
    }
}

fn host(sheet: &Sheet) -> Host<'_> {
    let counters = lines(sheet, true).into_iter().map(|line| Counter {
        device: line.device,
        port: line.port,
        name: line.name,
        unit: line.unit(),
        per_second: line.per_second,
        problem: line.problem(),
        value: line.value.ok(),
    });
    Host {
        name: &sheet.origin.name,
        emulated: sheet.emulated(),
        time: sheet.time.map(|time| time.to_string()),
        seconds: sheet.seconds,
        problem: sheet.problem.as_deref().or(sheet.devices.is_empty().then_some(NO_DEVICE)),
        totals: sheet.counts.totals(),
        problems: lines(sheet, false).iter().filter_map(|line| Some((line.name, line.problem()?))).collect(),
        errors: counters::errors_that_moved(&sheet.counts),
        devices: &sheet.devices,
        counters: counters.collect(),
    }
}

/// In a stream, each document is one line.
pub fn text(document: &impl Serialize, measure: Measure) -> String {
    let write =
        if matches!(measure, Measure::Rate { .. }) { serde_json::to_string } else { serde_json::to_string_pretty };
    write(document).expect("every key is text") + "\n"
}
