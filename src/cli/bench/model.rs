//! `fabcheck bench model`.

use std::path::PathBuf;

use super::show;
use crate::base::error::{Result, Status};
use crate::base::print::{note, say};
use crate::base::quote::printable;
use crate::base::units::Bytes;
use crate::cli::again;
use crate::spec::model::fit::Fit;
use crate::spec::model::{Parameters, Path, file};
use crate::store::record::{CaseRecord, Verdict};
use crate::tools::bench::claims;
use crate::tools::bench::model::{self, rounded, title};
use crate::tools::bench::sweep::{self, Sweep};
use crate::tools::report;
use crate::tools::report::files::{refuse_to_replace, retire_run};
use crate::tools::report::terminal::Terminal;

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
        None => {
            show_model(&parameters);
            (model::record(&parameters), model::plot(&parameters))
        }
        Some(file) => {
            let mut sweep = sweep::load(file, args.case.as_deref())?;
            sweep.notes.iter().for_each(|text| note(printable(text)));
            let sizes = args.from.map_or(0, u64::from)..=args.to.map_or(u64::MAX, u64::from);
            let fit = model::fit_within(&mut sweep, sizes).map_err(|e| e.in_file(file))?;
            show_fit(&sweep, &fit);
            let against = args.against.map(|path| (&parameters, path));
            (model::fit_record(&sweep, &fit), model::fit_plot(&sweep, &fit, against))
        }
    };
    args.plot.iter().try_for_each(|file| report::save(file, &plot.svg()))?;
    let status = if record.verdict == Verdict::Pass { Status::Success } else { Status::Failed };
    if let Some(dir) = &args.out {
        let terminal = Terminal::new(1, true);
        let folder = model::store(CaseRecord { again: again::bench(), ..record }, dir)?;
        folder.run().cases.iter().for_each(|case| terminal.finished(case, dir));
        terminal.summary(folder.run(), dir);
    }
    Ok(status)
}

fn show_model(parameters: &Parameters) {
    say(format_args!(
        "{:>10}  {:>10}  {:>10}  {:>9}  {:>9}  {:>10}",
        "size", "TCP lat", "RDMA lat", "TCP BW", "RDMA BW", "RDMA %line"
    ));
    for bytes in model::SIZES {
        let figures = claims::figures(parameters, bytes);
        let [tcp_us, rdma_us, tcp_rate, rdma_rate, percent] = figures.map(|(_, figure)| figure);
        say(format_args!(
            "{bytes:>10}  {tcp_us:>8.2}us  {rdma_us:>8.2}us  {tcp_rate:>7.2}G  {rdma_rate:>7.2}G  {percent:>8.0}%"
        ));
    }
    say("\nLatency is half a round trip, and G is 10^9 bytes a second. Nothing here was measured.\n");
    for (claim, check) in claims::check(parameters) {
        let verdict = if check.held == Some(true) { Verdict::Pass } else { Verdict::Fail };
        say(format_args!("{verdict} {claim}\n  {}: {}", check.expr, check.sides()));
    }
}

fn show_fit(sweep: &Sweep, fit: &Fit) {
    let Fit { line, margin, scatter } = *fit;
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
    if scatter > model::LOOSE_FIT {
        say("One line describes this sweep badly. If the protocol switches, fit each range with --from and --to.");
    }
    if line.fixed_us >= 0.0 && line.ns_per_byte >= 0.0 {
        say(format_args!(
            "\nFor a suite: model: {{fixed_us: {}, ns_per_byte: {}}}",
            rounded(line.fixed_us),
            rounded(line.ns_per_byte)
        ));
    }
}
