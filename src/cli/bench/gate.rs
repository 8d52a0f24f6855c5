//! `fabcheck bench gate`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::show;
use crate::base::error::{Result, Status};
use crate::base::print::{note, say};
use crate::base::quote::printable;
use crate::cli::report::ReportArgs;
use crate::cli::run::{SuiteArgs, absolute_prefix};
use crate::cli::{again, cancel_on_signals, session};
use crate::engine::session::Progress;
use crate::spec::env;
use crate::spec::plan::{Case, Overrides};
use crate::tools::bench::gate::{self, GateResult, Request, SizeComparison};
use crate::tools::bench::ratio::{Answer, MIN_ROUNDS, Ratio, Rule};
use crate::tools::report::files::refuse_to_replace;
use crate::tools::report::terminal::Terminal;

const BETWEEN_NOTES: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 no regression; 1 a regression, or the new build failed; \
3 too noisy to tell, or the base build failed.")]
pub struct Args {
    /// The prefix of the libfabric to compare against
    #[arg(long, value_name = "PREFIX")]
    base_libfabric: Option<PathBuf>,
    /// Set a variable for the base build alone
    #[arg(long, value_name = "NAME=VALUE", value_parser = env::assignment)]
    base_env: Vec<(String, String)>,
    /// The prefix of the libfabric under test
    #[arg(long, value_name = "PREFIX")]
    new_libfabric: Option<PathBuf>,
    /// Set a variable for the new build alone
    #[arg(long, value_name = "NAME=VALUE", value_parser = env::assignment)]
    new_env: Vec<(String, String)>,
    /// Compare against these stored times, in place of a base build
    #[arg(long, value_name = "FILE", conflicts_with_all = ["base_libfabric", "base_env"])]
    baseline: Option<PathBuf>,
    /// Store the new build's times as a baseline, and compare nothing
    #[arg(long, value_name = "FILE", conflicts_with_all = ["base_libfabric", "base_env", "baseline"])]
    save: Option<PathBuf>,
    /// By how much a transfer's time may grow
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = |text: &str| share(text, 0.0, 1000.0))]
    tolerance: f64,
    /// The chance that all intervals hold their true ratios
    #[arg(long, value_name = "PERCENT", default_value = "95", value_parser = |text: &str| share(text, 50.0, 99.99))]
    confidence: f64,
    /// The most rounds. A clear answer comes sooner
    #[arg(long, value_name = "N", default_value_t = 40, value_parser = clap::value_parser!(u16).range(MIN_ROUNDS as i64..=10_000))]
    rounds: u16,
    /// Repeat the order of an earlier gate [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The run folder [default: a new one in fabcheck-runs]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    reports: ReportArgs,
    #[command(flatten)]
    suites: SuiteArgs,
}

fn share(text: &str, least: f64, most: f64) -> Result<f64, String> {
    let percent = text.trim_end_matches('%').parse().ok().filter(|percent| (least..=most).contains(percent));
    percent.map(|percent: f64| percent / 100.0).ok_or_else(|| format!("give a percentage from {least} to {most}"))
}

impl Args {
    fn cases(&self, libfabric: &Option<PathBuf>, env: &[(String, String)]) -> Result<Vec<Case>> {
        let mut overrides = self.suites.overrides.overrides();
        overrides.env.extend(env.iter().cloned());
        overrides.libfabric = libfabric.as_deref().map(absolute_prefix).or(overrides.libfabric);
        self.suites.cases_under(&overrides).map(gate::timed_once)
    }
}

pub fn execute(args: Args) -> Result<Status> {
    let kept = Vec::from_iter(args.suites.files().into_iter().chain(&args.baseline).chain(&args.save));
    if let (Some(dir), Some(file)) = (&args.out, &args.save) {
        refuse_to_replace(dir, file)?;
    }
    args.reports.files().retire_earlier(args.out.as_ref(), &kept)?;
    args.suites.overrides.warn_of_retries("a gate");
    let cases = args.cases(&args.new_libfabric, &args.new_env)?;
    if cases.is_empty() {
        return Ok(Status::NothingRan);
    }
    let seed = args.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let request = Request {
        cases: &cases,
        base_cases: &args.cases(&args.base_libfabric, &args.base_env)?,
        written: &args.suites.cases_under(&Overrides::default())?,
        in_suites: &args.suites.names_before_choice()?,
        baseline: args.baseline.as_deref(),
        save: args.save.as_deref(),
        out: args.out.as_deref(),
        rule: Rule { tolerance: args.tolerance, confidence: args.confidence, most_rounds: args.rounds.into() },
        seed,
    };
    let cancel = cancel_on_signals()?;
    let gate = request.open(args.suites.site.load()?, &cancel, &session::say_waiting)?;
    let is_one_build = (&args.base_libfabric, &args.base_env) == (&args.new_libfabric, &args.new_env);
    let what = match &gate.baseline {
        Some(baseline) => format!("Comparing with {baseline}"),
        None if args.save.is_some() => "Measuring a baseline".into(),
        None if is_one_build => "Comparing a build with itself".into(),
        None => "Comparing two builds".into(),
    };
    note(printable(&format!("{what}, in at most {} rounds (--seed {seed})", args.rounds)));
    let terminal = Terminal::new(cases.len(), false);
    let mut noted: Option<Instant> = None;
    let mut progress = |round: usize, open: usize| {
        if noted.is_none_or(|last| last.elapsed() >= BETWEEN_NOTES) {
            terminal.note(&format!("Round {round}: {open} of {} cases are still open", cases.len()));
            noted = Some(Instant::now());
        }
    };
    let mut tell = |progress: Progress<'_>| terminal.tell(progress);
    let GateResult { stored, comparisons, baseline } =
        gate.run(&again::bench(), &cancel, &session::say_waiting, &mut progress, &mut tell)?;
    let status = session::conclude(stored, &terminal, &args.reports).map(|folder| folder.run().tally().status());
    if !comparisons.is_empty() {
        say("");
        let confidence = (args.confidence * 1e4).round() / 100.0;
        show::table(
            [format!("case\tbytes\tbase us\tnew us\tratio\t{confidence}% interval\trounds\tanswer")]
                .into_iter()
                .chain(comparisons.iter().map(table_line)),
        );
    }
    let status = status?;
    match &args.save {
        Some(file) if status == Status::Success => {
            baseline.save(file).map(|()| say(format_args!("Saved {}", file.display())))?
        }
        Some(file) => note(format_args!("{} was not saved, because the run did not pass.", file.display())),
        None => {}
    }
    Ok(status)
}

fn table_line((name, comparison): &(String, SizeComparison)) -> String {
    let SizeComparison { bytes, base_us, new_us, rounds, ratio: Ratio { estimate, low, high }, answer } = comparison;
    let answer = match answer {
        Answer::NoRegression => "no regression",
        Answer::TooNoisy => "too noisy to tell",
        Answer::Regression => "regression",
    };
    let name = name.replace(['\t', '\n'], " ");
    format!("{name}\t{bytes}\t{base_us:.3}\t{new_us:.3}\t{estimate:.3}\t{low:.3} to {high:.3}\t{rounds}\t{answer}")
}
