//! Prometheus's text format. It has a series for each port and no sums, which a query would count twice.

use std::collections::BTreeMap;

use super::{Measure, lines};
use crate::base::quote::prometheus_label;
use crate::spec::counters as known;
use crate::tools::checker::sheet::Sheet;

pub fn render(sheets: &[Sheet], measure: Measure) -> String {
    // The format wants all of a metric's series together.
    let mut metrics: BTreeMap<String, String> = BTreeMap::new();
    let mut add = |name: &str, kind: &str, help: &str, labels: &[(&str, &str)], value: String| {
        let name = format!("fabcheck_rdma_{}", name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        let labels: Vec<_> =
            labels.iter().map(|(label, text)| format!("{label}=\"{}\"", prometheus_label(text))).collect();
        let series = format!("{name}{{{}}} {value}\n", labels.join(","));
        *metrics.entry(name).or_insert_with_key(|name| format!("# HELP {name} {help}\n# TYPE {name} {kind}\n")) +=
            &series;
    };
    for sheet in sheets {
        let host = ("host", sheet.origin.name.as_str());
        let read = sheet.problem.is_none();
        add("up", "gauge", "Whether the host's counters were read", &[host], u8::from(read).to_string());
        if read {
            add("devices", "gauge", "The host's RDMA devices", &[host], sheet.devices.len().to_string());
        }
        for line in lines(sheet, true) {
            let labels = [
                host,
                ("device", line.device.unwrap_or_default()),
                ("port", line.port.unwrap_or_default()),
                ("emulated", if line.emulated { "true" } else { "false" }),
            ];
            let Ok(value) = line.value else {
                let labels = [&labels[..], &[("counter", line.name)]].concat();
                add("problem", "gauge", "A counter that is reset, saturated, unreadable or gone", &labels, "1".into());
                continue;
            };
            let (suffix, kind, value) = match (measure, line.per_second) {
                (Measure::Value, _) if known::is_level(line.name) => ("", "gauge", value.to_string()),
                (Measure::Value, _) => ("_total", "counter", value.to_string()),
                (Measure::Rate { .. }, Some(rate)) => ("_per_second", "gauge", rate.to_string()),
                _ => ("_change", "gauge", value.to_string()),
            };
            let help = known::find(line.name).map_or_else(
                || "A counter of the driver".into(),
                |known| format!("{}, in {}", known.meaning, known.unit),
            );
            // Names such as `a b` and `a,b` give one metric, in which the label keeps them apart.
            let is_plain = line.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let labels = [&labels[..], (!is_plain).then_some(("counter", line.name)).as_slice()].concat();
            add(&format!("{}{suffix}", line.name), kind, &help, &labels, value);
        }
    }
    metrics.into_values().collect()
}
