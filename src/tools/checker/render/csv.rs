//! CSV, with a line for each counter.

use super::{Measure, NO_DEVICE, RenderOptions, lines};
use crate::tools::checker::sheet::Sheet;

const HEADER: [&str; 10] =
    ["time", "host", "device", "port", "counter", "value", "unit", "per_second", "emulated", "problem"];

pub fn render(sheets: &[Sheet], measure: Measure, options: RenderOptions) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut write = |cells: [&str; 10]| writer.write_record(cells.map(inert)).expect("memory takes every write");
    if measure != (Measure::Rate { first: false }) {
        write(HEADER);
    }
    for sheet in sheets {
        let (time, host) = (&cell(sheet.time), &sheet.origin.name);
        if let Some(problem) = sheet.problem.as_deref().or(sheet.devices.is_empty().then_some(NO_DEVICE)) {
            write([time, host, "", "", "", "", "", "", &sheet.emulated().to_string(), problem]);
        }
        for line in lines(sheet, options.per_device) {
            write([
                time,
                host,
                &cell(line.device),
                &cell(line.port),
                line.name,
                &cell(line.value.as_ref().ok()),
                &cell(line.unit()),
                &cell(line.per_second),
                &line.emulated.to_string(),
                &cell(line.problem()),
            ]);
        }
    }
    String::from_utf8_lossy(&writer.into_inner().expect("memory takes every write")).into_owned()
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A spreadsheet would run a name that starts like a formula.
fn inert(text: &str) -> String {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}") } else { text.to_owned() }
}
