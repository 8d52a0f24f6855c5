//! `fabcheck cluster`.

use std::path::PathBuf;

use indicatif::ProgressBar;

use super::counters::hosts::HostArgs;
use super::report::ReportArgs;
use super::run::{ProgramArgs, absolute_prefix};
use super::session::say_waiting;
use super::site::SiteArgs;
use super::{again, cancel_on_signals};
use crate::base::error::{Error, Result, Status};
use crate::base::print::{note, say};
use crate::engine::pool::Pool;
use crate::engine::session::Stored;
use crate::spec::hostlist;
use crate::spec::hosts::HostSource;
use crate::spec::plan::Overrides;
use crate::store::folder;
use crate::tools::cluster::{self, Request, show};
use crate::tools::report::{files, save};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    site: SiteArgs,
    #[command(flatten)]
    host: HostArgs,
    /// Test only the device of this name on each host
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
    /// Test every two hosts with each other, in n - 1 rounds
    #[arg(long)]
    all_pairs: bool,
    /// Use the libfabric build with this prefix on the hosts
    #[arg(long, value_name = "PREFIX")]
    libfabric: Option<PathBuf>,
    #[command(flatten)]
    programs: ProgramArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The run folder [default: a new one in fabcheck-runs]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    reports: ReportArgs,
    /// Write Prometheus text
    #[arg(long, value_name = "FILE")]
    prometheus: Option<PathBuf>,
}

impl Args {
    fn site(&self) -> Result<HostSource> {
        if self.host.names.is_empty() {
            return self.site.load();
        }
        let names = self.host.names.iter().map(|list| hostlist::expand(list)).collect::<Result<Vec<_>, _>>()?;
        Ok(self.host.site(&self.site)?.wanting_nodes(&names.concat()))
    }

    fn again(&self, hosts: &[&str], device: Option<&str>) -> String {
        let values = [
            ("--host", Some(hosts.join(","))),
            ("--device", device.or(self.device.as_deref()).map(str::to_owned)),
            ("--sysfs", self.host.sysfs.as_ref().map(|dir| dir.display().to_string())),
            ("--libfabric", self.libfabric.as_ref().map(|prefix| prefix.display().to_string())),
        ];
        let own = values.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?])).flatten();
        let site = if self.host.names.is_empty() { self.site.explicit_words() } else { self.site.words() };
        format!("fabcheck cluster {}", again::line(site.into_iter().chain(own).chain(self.programs.words())))
    }
}

pub fn execute(args: Args) -> Result<Status> {
    let (reports, inputs) = (args.reports.files(), Vec::from_iter(&args.site.hosts));
    if let Some(file) = &args.prometheus {
        inputs.iter().copied().chain(&args.out).try_for_each(|kept| files::refuse_to_replace(kept, file))?;
    }
    reports.retire_earlier(args.out.as_ref(), &[&inputs[..], args.prometheus.as_ref().as_slice()].concat())?;
    args.prometheus.iter().filter(|file| file.is_file()).try_for_each(|file| save(file, ""))?;
    let cancel = cancel_on_signals()?;
    let pool = Pool::open(args.site()?, &cancel)?;
    let hosts = args.host.specs(&pool.listed)?;
    if hosts.len() < 2 {
        return Err(Error::usage("a cluster has at least two hosts"));
    }
    let request = Request {
        hosts,
        device: args.device.clone(),
        all_pairs: args.all_pairs,
        overrides: Overrides { libfabric: args.libfabric.as_deref().map(absolute_prefix), ..args.programs.overrides() },
        dir: args.out.clone().map_or_else(folder::new_dir, Ok)?,
    };
    let bar = ProgressBar::no_length();
    let mut progress = |round, done: usize, links: usize| {
        if done == 0 {
            bar.suspend(|| note(format_args!("Round {round}, links to test: {links}")));
            bar.set_length(links as u64);
        }
        bar.set_position(done as u64);
    };
    let again = |hosts: &[&str], device: Option<&str>| args.again(hosts, device);
    let Stored { folder, ended } = cluster::run(&pool, &request, &again, &mut progress, (&cancel, &say_waiting))?;
    bar.finish_and_clear();
    let run = folder.run();
    let mut written = reports.write(run, folder.dir());
    if let Some(cluster) = &run.cluster {
        say(if args.json { format!("{:#}", serde_json::json!(cluster)) } else { show::text(cluster) });
        written = written.and(args.prometheus.iter().try_for_each(|file| save(file, &show::prometheus(cluster))));
    }
    note(format_args!("Stored in {}", folder.dir().display()));
    ended.and(written).map(|()| run.tally().status())
}
