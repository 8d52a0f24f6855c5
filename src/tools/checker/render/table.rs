//! The table for people.

use std::collections::BTreeMap;
use std::io::Write;

use super::{Line, Measure, NO_DEVICE, RenderOptions, lines};
use crate::base::quote::printable;
use crate::judge::counters::{self, Problem};
use crate::spec::counters as known;
use crate::tools::checker::sheet::{self, Sheet};

/// How many counters with one problem are named.
const MOST_NAMED: usize = 4;
/// How many devices a heading names.
const MOST_DEVICES: usize = 4;

pub fn render(sheets: &[Sheet], measure: Measure, options: RenderOptions) -> String {
    let mut blocks: Vec<_> = sheets.iter().map(|sheet| block(sheet, measure, options)).collect();
    let sums = sheet::sums(sheets);
    if sheets.len() > 1 && !sums.is_empty() {
        let emulated = if sheets.iter().any(Sheet::emulated) { " (emulated)" } else { "" };
        let all = Sheet { counts: sums.into_iter().collect(), ..Sheet::default() };
        let counts = counts(&all, measure, RenderOptions { per_device: false, ..options });
        blocks.push(format!("All {} hosts{emulated}\n{counts}", sheets.len()));
    }
    printable(&blocks.join("\n"))
}

fn block(sheet: &Sheet, measure: Measure, options: RenderOptions) -> String {
    let host = if sheet.origin.name.is_empty() { "rdma statistic" } else { &sheet.origin.name };
    if let Some(problem) = &sheet.problem {
        return format!("{host}: {problem}\n");
    }
    if sheet.devices.is_empty() {
        return format!("{host}: {NO_DEVICE}\n");
    }
    let devices = match sheet.devices.len() {
        ..=MOST_DEVICES => sheet.devices.keys().cloned().collect::<Vec<_>>().join(", "),
        count => format!("{count} devices"),
    };
    let emulated = if sheet.emulated() { " (emulated)" } else { "" };
    let span = sheet.seconds.map(|seconds| format!(", over {seconds:.2} s")).unwrap_or_default();
    let mut text = format!("{host}: {devices}{emulated}{span}\n{}", counts(sheet, measure, options));
    text.extend(problems(sheet).iter().map(|problem| format!("  {problem}\n")));
    let errors = counters::errors_that_moved(&sheet.counts);
    if !errors.is_empty() {
        let when = if measure == Measure::Value { " since the device started" } else { "" };
        text += &format!("  Error counters moved{when}: {}\n", counters::list(&errors));
    }
    text
}

fn counts(sheet: &Sheet, measure: Measure, options: RenderOptions) -> String {
    let all = options.all || measure == Measure::Value;
    let mut shown = lines(sheet, options.per_device);
    let whole = shown.iter().all(|line| line.value.is_ok());
    shown.retain(|line| line.value.as_ref().is_ok_and(|value| all || *value > 0));
    if shown.is_empty() {
        return match (sheet.counts.names().next(), whole) {
            (None, _) => "  It has no counters.\n".into(),
            (Some(_), true) => "  No counter moved.\n".into(),
            (Some(_), false) => String::new(),
        };
    }
    let heading = if measure == Measure::Value { "VALUE" } else { "CHANGE" };
    let number = |line: &Line| line.value.as_ref().map(u128::to_string).unwrap_or_default();
    let width = shown.iter().map(|line| number(line).len()).fold(heading.len(), usize::max);
    let row = |place: &str, name: &str, number: &str, rate: &str, unit: &str, meaning: &str| {
        let place = if options.per_device { format!("{place}\t") } else { String::new() };
        let rate = if sheet.seconds.is_some() { format!("{rate:>10}\t") } else { String::new() };
        format!("  {place}{name}\t{number:>width$}\t{rate}{unit}\t{meaning}\n")
    };
    let mut text = row("DEVICE", "COUNTER", heading, "PER SECOND", "UNIT", "MEANING");
    for line in &shown {
        let place = [line.device, line.port].into_iter().flatten().collect::<Vec<_>>().join("/");
        let rate = line.per_second.map(with_prefix).unwrap_or_default();
        let meaning = known::find(line.name).map_or("", |known| known.meaning);
        text += &row(&place, line.name, &number(line), &rate, line.unit().unwrap_or_default(), meaning);
    }
    let mut aligned = tabwriter::TabWriter::new(Vec::new());
    aligned.write_all(text.as_bytes()).expect("memory takes every write");
    let aligned = aligned.into_inner().expect("memory takes every write");
    String::from_utf8_lossy(&aligned).lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// One line for each problem, however many counters have it.
fn problems(sheet: &Sheet) -> Vec<String> {
    let mut named: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for line in lines(sheet, true).into_iter().chain(lines(sheet, false)) {
        let Some(names) =
            line.value.as_ref().err().map(Problem::to_string).map(|problem| named.entry(problem).or_default())
        else {
            continue;
        };
        if !names.contains(&line.name) {
            names.push(line.name);
        }
    }
    let of_counters = named.iter().map(|(problem, names)| match &names[..] {
        [name] => format!("{name} {problem}"),
        _ if names.len() <= MOST_NAMED => format!("Each of {} {problem}", names.join(", ")),
        _ => format!("Each of {} counters {problem}", names.len()),
    });
    let of_devices =
        sheet.devices.iter().filter_map(|(name, about)| Some(format!("{name}: {}", about.problem.as_ref()?)));
    of_devices.chain(of_counters).collect()
}

fn with_prefix(mut rate: f64) -> String {
    for prefix in ["", " k", " M", " G", " T", " P"] {
        if rate < 999.995 {
            return format!("{rate:.2}{prefix}");
        }
        rate /= 1000.0;
    }
    format!("{rate:.2} E")
}
