//! `fabcheck explore`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::report::ReportArgs;
use super::run::{ProgramArgs, absolute_prefix};
use super::session::{conclude, say_waiting};
use super::site::SiteArgs;
use super::{again, cancel_on_signals};
use crate::base::error::{InputError, Result, Status};
use crate::base::print::{note, say};
use crate::base::quote::printable;
use crate::base::units::Time;
use crate::engine::session::{Options, PendingRun};
use crate::spec::scenario::Target;
use crate::spec::workload::word;
use crate::store::folder;
use crate::store::record::Run;
use crate::store::shard::Shard;
use crate::tools::explore::{self, Request};
use crate::tools::report::terminal::Terminal;

const USUAL_TIME: Duration = Duration::from_secs(60);
/// How often progress is printed where there is no terminal.
const LOG_INTERVAL: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    site: SiteArgs,
    /// efa, tcp, rxm or shm, or just efa-direct, efa-local or efa-dgram [default: all that the build has]
    #[arg(long, value_name = "P,...", value_delimiter = ',')]
    provider: Vec<String>,
    /// The libfabric build on the hosts, or a build tree. Given again, builds are mixed and each finding is tried on each
    #[arg(long, value_name = "PREFIX")]
    libfabric: Vec<PathBuf>,
    /// The same seed gives the same scenarios [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How long to search [default: 60s, unless --scenarios is given]
    #[arg(long, value_name = "TIME")]
    time: Option<Time>,
    /// Stop after this many scenarios
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    scenarios: Option<u64>,
    /// Stop at the first finding that is not known
    #[arg(long)]
    fail_fast: bool,
    /// Search only part I of N of the seed's scenarios. `fabcheck merge` joins the parts
    #[arg(long, value_name = "I/N", requires = "seed")]
    shard: Option<Shard>,
    /// Scenarios at once on each pair [default: 2, and on the lab enough for its cores]
    #[arg(long, short = 'j', value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: Option<u16>,
    #[command(flatten)]
    programs: ProgramArgs,
    /// The run folder [default: a new one in fabcheck-runs]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    reports: ReportArgs,
}

fn targets(providers: &[String]) -> Result<Vec<Target>, InputError> {
    let is_named = |name: &String, target: &Target| target.provider() == name || word(target) == *name;
    if let Some(stray) = providers.iter().find(|name| !Target::ALL.iter().any(|target| is_named(name, target))) {
        return Err(InputError::unknown("provider", stray, Target::ALL.iter().map(word)));
    }
    Ok(Target::ALL
        .into_iter()
        .filter(|target| providers.is_empty() || providers.iter().any(|name| is_named(name, target)))
        .collect())
}

pub fn execute(args: Args) -> Result<Status> {
    args.reports.files().retire_earlier(args.out.as_ref(), &Vec::from_iter(&args.site.hosts))?;
    let (targets, site) = (targets(&args.provider)?, args.site.load()?);
    let builds = indexmap::IndexSet::<_>::from_iter(args.libfabric.iter().map(|prefix| Some(absolute_prefix(prefix))));
    let mut request = Request {
        targets,
        builds: if builds.is_empty() { vec![None] } else { builds.into_iter().collect() },
        overrides: args.programs.overrides(),
        seed: args.seed.unwrap_or_else(|| fastrand::u32(..).into()),
        shard: args.shard,
        time: args.time.map(|time| time.0).or(args.scenarios.is_none().then_some(USUAL_TIME)),
        scenarios: args.scenarios,
        fail_fast: args.fail_fast,
        jobs: 2,
        dir: PathBuf::new(),
        flags: again::line([args.site.words(), args.programs.words()].concat()),
    };
    let (cases, cancel) = (request.cases()?, cancel_on_signals()?);
    request.dir = args.out.clone().map_or_else(folder::new_dir, Ok)?;
    let options = Options { dir: Some(request.dir.clone()), shard: args.shard, ..Options::default() };
    let session = PendingRun::new(&cases, options)?.open(site, &cancel, &say_waiting)?;
    if session.testbed.hosts.values().all(|host| host.emulated) {
        // A scenario spends a part of its time waiting.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        request.jobs = (cores + cores / 2).div_ceil(session.testbed.pairs.len());
    }
    request.jobs = args.jobs.map_or(request.jobs, usize::from);
    note(format_args!("Searching with --seed {}.", request.seed));

    let assignments = session.assignments();
    let (terminal, mut logged) = (Terminal::new(assignments.len(), true), Instant::now());
    let mut status = |text: &str| {
        let is_due = logged.elapsed() > LOG_INTERVAL;
        logged = if is_due { Instant::now() } else { logged };
        terminal.status(text, is_due);
    };
    let stored =
        session.store(&|_| args.again(&request), &mut |progress| terminal.tell(progress), |testbed, emit| {
            explore::run(&request, (testbed, &assignments), (&cancel, &say_waiting), &mut status, emit)
        })?;
    say_counts(stored.folder.run());
    conclude(stored, &terminal, &args.reports).map(|folder| folder.run().tally().status())
}

impl Args {
    fn again(&self, request: &Request) -> String {
        let values = self.provider.iter().map(|name| ("--provider", name.clone()));
        let values = values
            .chain(self.libfabric.iter().map(|prefix| ("--libfabric", prefix.display().to_string())))
            .chain([("--seed", request.seed.to_string())])
            .chain(self.shard.map(|shard| ("--shard", shard.to_string())))
            .chain(self.time.map(|time| ("--time", format!("{:?}", time.0))))
            .chain(self.scenarios.map(|count| ("--scenarios", count.to_string())));
        let words = again::line(values.flat_map(|(flag, value)| [flag.to_owned(), value]));
        format!("fabcheck explore {words} {}", request.flags).trim_end().to_owned()
    }
}

fn say_counts(run: &Run) {
    say("");
    for case in run.cases.iter().filter(|case| !case.unplanned) {
        let counts = case.results.iter().flatten().map(|(name, count)| format!("{count} {name}"));
        if case.has_started() {
            say(printable(&format!("{}  {}", case.name, Vec::from_iter(counts).join(", "))));
        }
    }
}
