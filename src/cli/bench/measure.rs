//! The benchmarks that are one built-in workload: flags become a case, and its results a table.

use std::ffi::OsString;
use std::path::Path;

use super::run_args::RunArgs;
use super::show;
use crate::base::error::{Result, Status};
use crate::base::print::say;
use crate::base::quote::printable;
use crate::base::units::Bytes;
use crate::cli::again;
use crate::cli::run::OverrideArgs;
use crate::cli::site::{SiteArgs, this_machine};
use crate::engine::testbed::Pick;
use crate::spec::hosts::HostSource;
use crate::spec::plan::{Case, Topology};
use crate::spec::workload::{Backend, Direction, Kind, Memory, Workload};
use crate::store::folder;
use crate::store::record::CaseRecord;
use crate::tools::bench::measure;

#[derive(clap::Args)]
struct Common {
    /// Fail unless this holds, as in a suite: 'result.latency_us < 20'
    #[arg(long, value_name = "EXPR")]
    assert: Vec<String>,
    /// Unmeasured iterations before the measured ones
    #[arg(long, value_name = "N")]
    warmup: Option<u64>,
    #[command(flatten)]
    site: SiteArgs,
    #[command(flatten)]
    overrides: OverrideArgs,
    #[command(flatten)]
    run: RunArgs,
}

#[derive(clap::Args)]
struct Fabric {
    /// The libfabric provider
    #[arg(long, short = 'p', value_name = "NAME", default_value = "efa")]
    provider: String,
    /// The provider's domain, which picks a device
    #[arg(long, value_name = "NAME")]
    domain: Option<String>,
    /// Where the buffers are
    #[arg(long, value_enum)]
    memory: Option<Memory>,
    /// Measured iterations of each size
    #[arg(long, visible_alias = "iters", value_name = "N")]
    iterations: Option<u64>,
}

#[derive(clap::Args)]
struct SweepArgs {
    /// Message sizes [default: the powers of two up to 4MiB, and for multi-lat 0]
    #[arg(long, value_name = "SIZE,...", value_delimiter = ',')]
    sizes: Vec<Bytes>,
    /// Write and check every byte, which counts in the time
    #[arg(long)]
    verify: bool,
}

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Pingpong {
    #[command(subcommand)]
    standalone: Option<Standalone>,
    #[arg(long, value_enum, default_value_t = Backend::Rdma)]
    backend: Backend,
    /// Bytes in a request [default: 64]
    #[arg(long, value_name = "SIZE")]
    req: Option<Bytes>,
    /// Bytes in a response [default: an echo]
    #[arg(long, value_name = "SIZE")]
    resp: Option<Bytes>,
    /// Ranges into which the response's destination is split [default: 1]
    #[arg(long, value_name = "N")]
    segs: Option<u64>,
    #[command(flatten)]
    fabric: Fabric,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Subcommand)]
enum Standalone {
    /// Serve clients on this machine
    #[command(disable_help_flag = true)]
    Server(Words),
    /// Call such a server from this machine, and print one line of JSON
    #[command(disable_help_flag = true)]
    Client(Words),
}

#[derive(clap::Args)]
struct Words {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    options: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct MultiLat {
    /// Pairs of endpoints on a pair of hosts
    #[arg(long, value_name = "N", default_value_t = 1)]
    pairs: u64,
    /// Measure on every pair of hosts at once, not just on the first
    #[arg(long)]
    all_hosts: bool,
    #[command(flatten)]
    sweep: SweepArgs,
    #[command(flatten)]
    fabric: Fabric,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct Bandwidth {
    #[arg(long, value_enum, default_value_t = Operation::Tagged)]
    operation: Operation,
    /// Messages in flight [default: 64]
    #[arg(long, value_name = "N")]
    window: Option<u64>,
    #[command(flatten)]
    sweep: SweepArgs,
    #[command(flatten)]
    fabric: Fabric,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, clap::ValueEnum)]
enum Operation {
    Tagged,
    Msg,
    Write,
    Writedata,
    Read,
}

#[derive(clap::Args)]
pub struct Copy {
    /// The size of a copy, in pages of 4 KiB
    #[arg(default_value_t = 256)]
    pages: u64,
    /// Measured copies
    #[arg(default_value_t = 100)]
    iterations: u64,
    #[arg(value_enum, default_value_t = Direction::To)]
    direction: Direction,
    #[command(flatten)]
    common: Common,
}

impl Fabric {
    fn workload(&self, kind: Kind) -> Workload {
        Workload {
            kind,
            domain: self.domain.clone(),
            memory: self.memory,
            iterations: self.iterations,
            ..Workload::default()
        }
    }
}

impl Common {
    fn retire_earlier(&self) -> Result<()> {
        self.run.session.retire_earlier(self.site.hosts.as_ref().as_slice())
    }

    fn case(&self, provider: Option<&str>, workload: Workload) -> Result<Case> {
        measure::case(provider, Workload { warmup: self.warmup, ..workload }, &self.assert, &self.overrides.overrides())
    }

    /// Runs the case, and then lets `show` print its results.
    fn run(&self, case: Case, site: HostSource, show: impl Fn(&CaseRecord, &Path)) -> Result<Status> {
        let pick = if case.has_several_servers() { Pick::AllPairs } else { Pick::FirstPair };
        let (status, folder) = self.run.session.run(&[case], site, pick, &|_| again::bench())?;
        folder.iter().for_each(|folder| show::stored(folder.run(), folder.dir(), &show));
        Ok(status)
    }
}

impl Pingpong {
    pub fn execute(self) -> Result<Status> {
        match &self.standalone {
            Some(Standalone::Server(words)) => return Err(measure::exec_pingpong("server", &words.options)),
            Some(Standalone::Client(words)) => return Err(measure::exec_pingpong("client", &words.options)),
            None => {}
        }
        let Self { backend, req, resp, segs, fabric, common, .. } = self;
        common.retire_earlier()?;
        let workload = Workload { backend: Some(backend), req, resp, segs, ..fabric.workload(Kind::Pingpong) };
        common.run(common.case(Some(&fabric.provider), workload)?, common.site.load()?, |case, _| show::spread(case))
    }
}

impl MultiLat {
    pub fn execute(self) -> Result<Status> {
        let Self { pairs, all_hosts, sweep: SweepArgs { sizes, verify }, fabric, common } = self;
        common.retire_earlier()?;
        let workload = Workload { pairs: Some(pairs), sizes, verify: Some(verify), ..fabric.workload(Kind::MultiLat) };
        let mut case = common.case(Some(&fabric.provider), workload)?;
        if all_hosts {
            case.topology = Topology::EveryPair;
        }
        common.run(case, common.site.load()?, |case, _| show::multi_lat(case, pairs))
    }
}

impl Bandwidth {
    pub fn execute(self) -> Result<Status> {
        let Self { operation, window, sweep: SweepArgs { sizes, verify }, fabric, common } = self;
        common.retire_earlier()?;
        let kind = match operation {
            Operation::Tagged => Kind::TaggedBw,
            Operation::Msg => Kind::MsgBw,
            Operation::Write => Kind::WriteBw,
            Operation::Writedata => Kind::WritedataBw,
            Operation::Read => Kind::ReadBw,
        };
        let workload = Workload { window, sizes, verify: Some(verify), ..fabric.workload(kind) };
        let workload = measure::with_sweep_defaults(workload);
        let show = |case: &CaseRecord, _: &Path| show::osu(case, "Bandwidth", "Bandwidth [MB/s]", "mb_per_sec");
        common.run(common.case(Some(&fabric.provider), workload)?, common.site.load()?, show)
    }
}

impl Copy {
    pub fn execute(self) -> Result<Status> {
        let Self { pages, iterations, direction, common } = self;
        common.retire_earlier()?;
        let (pages, iterations) = (Some(pages), Some(iterations));
        let workload =
            Workload { kind: Kind::Copy, pages, iterations, direction: Some(direction), ..Workload::default() };
        let site = if common.site.words().is_empty() { this_machine("here") } else { common.site.load()? };
        common.run(common.case(None, workload)?, site, |case, dir| {
            // The log has the time of each copy.
            let log = case.started().find_map(|(_, client)| folder::read_file(dir, client.log.as_ref()?).ok());
            let log = printable(&String::from_utf8_lossy(&log.unwrap_or_default()));
            log.lines().filter(|line| !line.starts_with('{')).for_each(say);
            show::spread(case);
        })
    }
}
