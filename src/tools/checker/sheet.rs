//! What there is to show about one host: its counters' values, or their change.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::sample::{Origin, Sample};
use super::statistic;
use crate::judge::counters::{Delta, Problem};

#[derive(Debug, Clone, Default)]
pub struct Sheet {
    pub origin: Origin,
    pub time: Option<jiff::Timestamp>,
    /// The time between two samples, if both have a timestamp.
    pub seconds: Option<f64>,
    pub devices: BTreeMap<String, About>,
    pub counts: Delta,
    /// Why there are no counts.
    pub problem: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct About {
    pub driver: Option<String>,
    pub emulated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl Sheet {
    fn blank(samples: &[&Sample]) -> Self {
        let mut sheet = Self::default();
        for sample in samples {
            if !sample.origin.name.is_empty() {
                sheet.origin = sample.origin.clone();
            }
            sheet.time = sample.time;
            sheet.problem = sheet.problem.or(sample.problem.clone());
            for (name, device) in &sample.snapshot.devices {
                let about = About { driver: device.driver.clone(), emulated: device.emulated, problem: None };
                let about = sheet.devices.entry(name.clone()).or_insert(about);
                about.emulated |= device.emulated;
                about.problem =
                    about.problem.take().or(device.unlisted.as_ref().map(|cause| format!("cannot list {cause}")));
            }
        }
        sheet
    }

    pub fn values(sample: &Sample) -> Self {
        Self { counts: Delta::since_start(&sample.snapshot), ..Self::blank(&[sample]) }
    }

    pub fn change(before: &Sample, after: &Sample) -> Self {
        let mut sheet = Self::blank(&[before, after]);
        let seconds = before.time.zip(after.time).map(|(before, after)| after.duration_since(before).as_secs_f64());
        sheet.seconds = seconds.filter(|seconds| *seconds > 0.0);
        sheet.problem = sheet.problem.or_else(|| before.origin.mismatch(&after.origin));
        if sheet.problem.is_none() {
            let mut snapshots = [before, after].map(|sample| sample.snapshot.clone());
            if before.origin.name.is_empty() || after.origin.name.is_empty() {
                snapshots.iter_mut().for_each(statistic::narrow);
            }
            sheet.counts = Delta::between(&snapshots[0], &snapshots[1]);
        }
        sheet
    }

    /// Pairs samples by host name. If there is one on each side, they are paired whatever their names.
    pub fn changes(before: &[Sample], after: &[Sample]) -> Vec<Self> {
        if let ([before], [after]) = (before, after) {
            return vec![Self::change(before, after)];
        }
        let [earlier, later] = [before, after]
            .map(|samples| samples.iter().map(|sample| (&sample.origin.name, sample)).collect::<BTreeMap<_, _>>());
        let newcomers = after.iter().filter(|sample| !earlier.contains_key(&sample.origin.name));
        let sheet = |sample: &Sample| match earlier.get(&sample.origin.name).zip(later.get(&sample.origin.name)) {
            Some((before, after)) => Self::change(before, after),
            None => Self { problem: Some("it is in only one of the snapshots".into()), ..Self::blank(&[sample]) },
        };
        before.iter().chain(newcomers).map(sheet).collect()
    }

    pub fn emulated(&self) -> bool {
        self.devices.values().any(|device| device.emulated)
    }

    /// Whether the host could not be read, or a reset, a reboot or a lost device lies between the samples.
    pub fn is_broken(&self) -> bool {
        let broken = |problem: &Problem| matches!(problem, Problem::Reset { .. } | Problem::Vanished { .. });
        self.problem.is_some() || self.counts.rows().iter().any(|row| row.value.as_ref().is_err_and(broken))
    }

    /// A counter's sum, or a sentence on why it has none.
    pub fn get(&self, name: &str) -> Result<u128, String> {
        let host = &self.origin.name;
        match &self.problem {
            Some(problem) => Err(format!("{host}: {problem}")),
            None => self.counts.get(name).map_err(|problem| format!("{name} of {host} {problem}")),
        }
    }
}

/// A counter's sum over hosts, each of which must have it. A host under two names counts once.
pub fn sum(sheets: &[Sheet], name: &str) -> Result<u128, String> {
    let mut seen = BTreeSet::new();
    let counted = |sheet: &&Sheet| sheet.problem.is_some() || seen.insert(sheet.origin.identity.clone());
    sheets.iter().filter(counted).map(|sheet| sheet.get(name)).sum()
}

/// Each counter that has a sum over the hosts.
pub fn sums(sheets: &[Sheet]) -> BTreeMap<String, u128> {
    let names = sheets.iter().take(1).flat_map(|sheet| sheet.counts.names());
    names.filter_map(|name| Some((name.to_owned(), sum(sheets, name).ok()?))).collect()
}
