//! The cost model, or a fit to a sweep, as a stored case and as a plot.

use std::ops::RangeInclusive;

use super::sweep::Sweep;
use super::{claims, row};
use crate::base::error::{InputError, Result};
use crate::spec::model::fit::{self, Fit};
use crate::spec::model::{Parameters, Path};
use crate::store::folder::Folder;
use crate::store::outcome::Outcome;
use crate::store::record::{CaseRecord, Run, Verdict};
use crate::tools::report::plot::{Panel, Plot, Scale, Series};

pub const SIZES: [u64; 6] = [8, 64, 1 << 10, 64 << 10, 1 << 20, 16 << 20];
/// Residuals beyond this are more than a quiet machine's noise.
pub const LOOSE_FIT: f64 = 0.15;

/// The model's figures as results, and its claims as assertions.
pub fn record(parameters: &Parameters) -> CaseRecord {
    let assertions = Vec::from(claims::check(parameters).map(|(_, check)| check));
    let first_false = assertions.iter().find(|check| check.held != Some(true));
    CaseRecord {
        name: "model".into(),
        verdict: if first_false.is_some() { Verdict::Fail } else { Verdict::Pass },
        reason: first_false.map(|check| format!("{}: {}", check.expr, check.sides())),
        results: SIZES.map(|bytes| row(bytes, claims::figures(parameters, bytes))).into(),
        assertions,
        ..CaseRecord::default()
    }
}

/// Drops the sweep's points outside `sizes`, and fits the rest.
pub fn fit_within(sweep: &mut Sweep, sizes: RangeInclusive<u64>) -> Result<Fit, InputError> {
    sweep.points.retain(|point| sizes.contains(&point.bytes));
    fit::fit(&sweep.points).map_err(InputError::new)
}

pub fn fit_record(sweep: &Sweep, fit: &Fit) -> CaseRecord {
    let Fit { line, margin, .. } = *fit;
    let result = |point: &fit::Point| {
        let (fitted_us, residual) = (line.time_us(point.bytes), fit.residual(*point));
        let figures = [
            ("usec_per_xfer", point.time_us),
            ("fitted_us", fitted_us),
            ("residual", residual),
            ("fixed_us", line.fixed_us),
            ("fixed_us_margin", margin.fixed_us),
            ("ns_per_byte", line.ns_per_byte),
            ("ns_per_byte_margin", margin.ns_per_byte),
        ];
        row(point.bytes, figures)
    };
    let results = sweep.points.iter().map(result).collect();
    CaseRecord {
        name: "fit".into(),
        verdict: Verdict::Pass,
        emulated: sweep.emulated,
        results,
        ..CaseRecord::default()
    }
}

/// Stores a run of just this case.
pub fn store(record: CaseRecord, dir: &std::path::Path) -> Result<Folder> {
    let mut folder = Folder::create(dir, Run { emulated: record.emulated, ..Run::new(Default::default(), 1) })?;
    folder.add(Outcome { record: CaseRecord { suite: "bench".into(), ..record }, ..Outcome::default() })?;
    folder.finish(std::iter::empty()).map(|()| folder)
}

/// Four significant digits, and no exponent.
pub fn rounded(value: f64) -> String {
    format!("{value:.*}", (3.0 - value.abs().log10().floor()).clamp(0.0, 9.0) as usize)
}

pub fn title(sweep: &Sweep) -> String {
    const MARK: &str = " (emulated device)";
    format!("{}{}", sweep.title.trim_end_matches(MARK).trim_end(), if sweep.emulated { MARK } else { "" })
}

fn curve(parameters: &Parameters, path: Path, sizes: impl Iterator<Item = u64>) -> Series {
    let name = if path == Path::Rdma { "RDMA model" } else { "TCP model" }.into();
    Series { name, joined: true, points: sizes.map(|bytes| (bytes, parameters.latency_us(path, bytes))).collect() }
}

fn times(series: Vec<Series>) -> Panel {
    Panel { label: "time of a transfer (µs)", height: 300.0, scale: Scale::Logarithmic, series }
}

pub fn plot(parameters: &Parameters) -> Plot {
    let curves = [Path::Rdma, Path::Tcp].map(|path| curve(parameters, path, (3..=24).map(|power| 1 << power)));
    let subtitle = format!("At a line rate of {} MB/s. Nothing here was measured.", parameters.line_mb_per_sec());
    Plot { title: "Cost model".into(), subtitle, panels: vec![times(curves.into())] }
}

/// `against` is a model to draw beside the fit.
pub fn fit_plot(sweep: &Sweep, fit: &Fit, against: Option<(&Parameters, Path)>) -> Plot {
    let dots = |value: &dyn Fn(fit::Point) -> f64| Series {
        name: "measured".into(),
        joined: false,
        points: sweep.points.iter().map(|point| (point.bytes, value(*point))).collect(),
    };
    // A line is a curve on these axes, so it is drawn through more sizes than were measured.
    let (least, most) = (sweep.points[0].bytes, sweep.points[sweep.points.len() - 1].bytes);
    let between =
        std::iter::successors(Some(least), |bytes| bytes.checked_add(bytes / 4 + 1).filter(|next| *next < most));
    let points = between.chain([most]).map(|bytes| (bytes, fit.line.time_us(bytes))).collect();
    let mut series = vec![dots(&|point| point.time_us), Series { name: "fit".into(), joined: true, points }];
    let sizes = sweep.points.iter().map(|point| point.bytes);
    series.extend(against.map(|(parameters, path)| curve(parameters, path, sizes)));
    let residuals = vec![dots(&|point| 100.0 * fit.residual(point))];
    let [fixed, fixed_margin, per_byte, per_byte_margin] =
        [fit.line.fixed_us, fit.margin.fixed_us, fit.line.ns_per_byte, fit.margin.ns_per_byte].map(rounded);
    Plot {
        title: title(sweep),
        subtitle: format!("{fixed} ± {fixed_margin} µs, and {per_byte} ± {per_byte_margin} ns a byte (95% confidence)"),
        panels: vec![
            times(series),
            Panel { label: "residual (%)", height: 110.0, scale: Scale::Signed, series: residuals },
        ],
    }
}
