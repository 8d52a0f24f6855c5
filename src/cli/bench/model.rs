//! `fabcheck bench model`.

use std::path::PathBuf;

use super::show;
use crate::base::error::{InputError, Result, Status};
use crate::base::print::{note, say};
use crate::base::quote::printable;
use crate::base::units::Bytes;
use crate::cli::again;
use crate::cli::report::{refuse_to_replace, retire_run};
use crate::spec::model::fit::{self, Fit};
use crate::spec::model::{Parameters, Path, file};
use crate::store::folder::{self, Folder, Outcome};
use crate::store::record::{CaseRecord, Run, Verdict};
use crate::tools::bench::sweep::{self, Sweep};
use crate::tools::bench::{self, claims};
use crate::tools::report::plot::{Panel, Plot, Scale, Series};
use crate::tools::report::terminal::Terminal;
use crate::tools::report::{self};

const SIZES: [u64; 6] = [8, 64, 1 << 10, 64 << 10, 1 << 20, 16 << 20];
/// Residuals beyond this are more than a quiet machine's noise.
const LOOSE_FIT: f64 = 0.15;

#[derive(clap::Args)]
pub struct Args {
    /// Lay this file over the built-in parameters
    #[arg(long, value_name = "FILE")]
    parameters: Option<PathBuf>,
    /// Fit a fixed and a per-byte cost to a run folder, a CSV file, or OSU's or fabtests' output
    #[arg(long, value_name = "SWEEP")]
    fit: Option<PathBuf>,
    /// Fit the run's case of this name, or those with it in their names
    #[arg(long, value_name = "NAME", requires = "fit")]
    case: Option<String>,
    /// Fit no size below this
    #[arg(long, value_name = "SIZE", requires = "fit")]
    from: Option<Bytes>,
    /// Fit no size above this
    #[arg(long, value_name = "SIZE", requires = "fit")]
    to: Option<Bytes>,
    /// Draw this path's model beside the fit
    #[arg(long, value_enum, requires_all = ["fit", "plot"])]
    against: Option<Path>,
    /// Draw the model, or the fit and its residuals, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Store the figures as a run, in this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn execute(args: Args) -> Result<Status> {
    let inputs = Vec::from_iter(args.fit.iter().chain(&args.parameters));
    if let Some(plot) = &args.plot {
        inputs.iter().copied().chain(&args.out).try_for_each(|kept| refuse_to_replace(kept, plot))?;
    }
    retire_run(args.out.as_ref(), &inputs)?;
    let parameters = file::load(args.parameters.as_deref())?;
    let (record, plot) = match &args.fit {
        None => (show_model(&parameters), model_plot(&parameters)),
        Some(file) => {
            let mut sweep = sweep::load(file, args.case.as_deref())?;
            sweep.notes.iter().for_each(|text| note(printable(text)));
            let sizes = args.from.map_or(0, u64::from)..=args.to.map_or(u64::MAX, u64::from);
            sweep.points.retain(|point| sizes.contains(&point.bytes));
            let fit = fit::fit(&sweep.points).map_err(|cause| InputError::new(cause).in_file(file))?;
            let mut plot = fit_plot(&sweep, &fit);
            let sizes = sweep.points.iter().map(|point| point.bytes);
            plot.panels[0].series.extend(args.against.map(|path| curve(&parameters, path, sizes)));
            (show_fit(&sweep, &fit), plot)
        }
    };
    args.plot.iter().try_for_each(|file| report::save(file, &plot.svg()))?;
    if args.out.is_none() {
        return Ok(if record.verdict == Verdict::Pass { Status::Held } else { Status::Failed });
    }
    let run = Run { emulated: record.emulated, ..Run::new(Default::default(), 1) };
    let record = CaseRecord { suite: "bench".into(), ..record };
    let (terminal, dir) = (Terminal::new(1, true), args.out.clone().map_or_else(folder::new_dir, Ok)?);
    let mut folder = Folder::create(&dir, run)?;
    let record = CaseRecord { again: again::bench(), ..record };
    terminal.finished(folder.add(Outcome { record, ..Outcome::default() })?, &dir);
    folder.finish(std::iter::empty())?;
    terminal.summary(folder.run(), &dir);
    Ok(folder.run().tally().status())
}

fn show_model(parameters: &Parameters) -> CaseRecord {
    let mut record = CaseRecord { name: "model".into(), verdict: Verdict::Pass, ..CaseRecord::default() };
    say(format_args!(
        "{:>10}  {:>10}  {:>10}  {:>9}  {:>9}  {:>10}",
        "size", "TCP lat", "RDMA lat", "TCP BW", "RDMA BW", "RDMA %line"
    ));
    for bytes in SIZES {
        let figures = claims::figures(parameters, bytes);
        let [tcp_us, rdma_us, tcp_rate, rdma_rate, percent] = figures.map(|(_, figure)| figure);
        say(format_args!(
            "{bytes:>10}  {tcp_us:>8.2}us  {rdma_us:>8.2}us  {tcp_rate:>7.2}G  {rdma_rate:>7.2}G  {percent:>8.0}%"
        ));
        record.results.push(bench::row(bytes, figures));
    }
    say("\nLatency is half a round trip, and G is 10^9 bytes a second. Nothing here was measured.\n");
    for (claim, check) in claims::check(parameters) {
        let verdict = if check.held == Some(true) { Verdict::Pass } else { Verdict::Fail };
        say(format_args!("{verdict} {claim}\n  {}: {}", check.expr, check.sides()));
        if verdict == Verdict::Fail && record.reason.is_none() {
            (record.verdict, record.reason) = (verdict, Some(format!("{}: {}", check.expr, check.sides())));
        }
        record.assertions.push(check);
    }
    record
}

/// Four significant digits, and no exponent.
fn rounded(value: f64) -> String {
    format!("{value:.*}", (3.0 - value.abs().log10().floor()).clamp(0.0, 9.0) as usize)
}

fn title(sweep: &Sweep) -> String {
    const MARK: &str = " (emulated device)";
    format!("{}{}", sweep.title.trim_end_matches(MARK).trim_end(), if sweep.emulated { MARK } else { "" })
}

fn show_fit(sweep: &Sweep, fit: &Fit) -> CaseRecord {
    let Fit { line, margin, scatter } = *fit;
    let mut record =
        CaseRecord { name: "fit".into(), verdict: Verdict::Pass, emulated: sweep.emulated, ..CaseRecord::default() };
    let mut lines = vec!["bytes\tmeasured us\tfitted us\tresidual".to_owned()];
    for point in &sweep.points {
        let (fitted_us, residual) = (line.time_us(point.bytes), fit.residual(*point));
        lines.push(format!(
            "{}\t{}\t{}\t{:+.1}%",
            point.bytes,
            rounded(point.time_us),
            rounded(fitted_us),
            100.0 * residual
        ));
        let figures = [
            ("usec_per_xfer", point.time_us),
            ("fitted_us", fitted_us),
            ("residual", residual),
            ("fixed_us", line.fixed_us),
            ("fixed_us_margin", margin.fixed_us),
            ("ns_per_byte", line.ns_per_byte),
            ("ns_per_byte_margin", margin.ns_per_byte),
        ];
        record.results.push(bench::row(point.bytes, figures));
    }
    say(printable(&title(sweep)));
    show::table(lines);
    say(format_args!(
        "\nfixed cost     {} +- {} us (95% confidence)",
        rounded(line.fixed_us),
        rounded(margin.fixed_us)
    ));
    say(format_args!("per-byte cost  {} +- {} ns", rounded(line.ns_per_byte), rounded(margin.ns_per_byte)));
    say(format_args!("scatter        {:.1}% of the fitted time", 100.0 * scatter));
    if line.ns_per_byte > margin.ns_per_byte {
        say(format_args!("peak rate      {} MB/s", rounded(1e3 / line.ns_per_byte)));
    } else {
        say("The per-byte cost cannot be told from zero. Measure larger sizes.");
    }
    if line.fixed_us <= margin.fixed_us {
        say("The fixed cost cannot be told from zero. Measure smaller sizes.");
    }
    if scatter > LOOSE_FIT {
        say("One line describes this sweep badly. If the protocol switches, fit each range with --from and --to.");
    }
    if line.fixed_us >= 0.0 && line.ns_per_byte >= 0.0 {
        say(format_args!(
            "\nFor a suite: model: {{fixed_us: {}, ns_per_byte: {}}}",
            rounded(line.fixed_us),
            rounded(line.ns_per_byte)
        ));
    }
    record
}

fn curve(parameters: &Parameters, path: Path, sizes: impl Iterator<Item = u64>) -> Series {
    let name = if path == Path::Rdma { "RDMA model" } else { "TCP model" }.into();
    Series { name, joined: true, points: sizes.map(|bytes| (bytes, parameters.latency_us(path, bytes))).collect() }
}

fn times(series: Vec<Series>) -> Panel {
    Panel { label: "time of a transfer (µs)", height: 300.0, scale: Scale::Logarithmic, series }
}

fn model_plot(parameters: &Parameters) -> Plot {
    let curves = [Path::Rdma, Path::Tcp].map(|path| curve(parameters, path, (3..=24).map(|power| 1 << power)));
    let subtitle = format!("At a line rate of {} MB/s. Nothing here was measured.", parameters.line_mb_per_sec());
    Plot { title: "Cost model".into(), subtitle, panels: vec![times(curves.into())] }
}

fn fit_plot(sweep: &Sweep, fit: &Fit) -> Plot {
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
    let residuals = vec![dots(&|point| 100.0 * fit.residual(point))];
    let [fixed, fixed_margin, per_byte, per_byte_margin] =
        [fit.line.fixed_us, fit.margin.fixed_us, fit.line.ns_per_byte, fit.margin.ns_per_byte].map(rounded);
    Plot {
        title: title(sweep),
        subtitle: format!("{fixed} ± {fixed_margin} µs, and {per_byte} ± {per_byte_margin} ns a byte (95% confidence)"),
        panels: vec![
            times(vec![dots(&|point| point.time_us), Series { name: "fit".into(), joined: true, points }]),
            Panel { label: "residual (%)", height: 110.0, scale: Scale::Signed, series: residuals },
        ],
    }
}
