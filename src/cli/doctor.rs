//! `fabcheck doctor`.

use super::cancel_on_signals;
use super::counters::hosts::{HostArgs, there_is_a_hosts_file};
use super::counters::print;
use super::site::SiteArgs;
use super::site::this_machine;
use crate::base::error::{Result, Status};
use crate::engine::pool::Pool;
use crate::spec::hosts::HostSource;
use crate::tools::doctor;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    site: SiteArgs,
    #[command(flatten)]
    host: HostArgs,
    /// A provider that every host must have. Repeatable
    #[arg(long = "provider", value_name = "NAME")]
    providers: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    fn site(&self) -> Result<HostSource> {
        if !self.site.words().is_empty() || !self.host.names.is_empty() {
            return self.host.site(&self.site);
        }
        if there_is_a_hosts_file() && self.host.sysfs.is_none() {
            return self.site.load();
        }
        Ok(this_machine("local"))
    }
}

pub fn execute(args: Args) -> Result<Status> {
    let cancel = cancel_on_signals()?;
    let pool = Pool::open(args.site()?, &cancel)?;
    let specs = args.host.specs(&pool.listed)?;
    let report = doctor::run(&pool, specs, !args.host.names.is_empty(), &args.providers, &cancel)?;
    print(&if args.json { format!("{:#}\n", serde_json::json!(report)) } else { report.text() })?;
    Ok(report.status())
}
