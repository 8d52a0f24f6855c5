//! `fabcheck doctor`.

use super::cancel_on_signals;
use super::counters::hosts::{HostArgs, there_is_a_hosts_file};
use super::counters::print;
use super::site::SiteArgs;
use super::site::this_machine;
use crate::base::error::{Result, Status};
use crate::hosts;
use crate::hosts::site;
use crate::spec::hosts::{HostSource, Hosts};
use crate::tools::doctor::{self, Report};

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
        if !self.site.words().is_empty() {
            return self.site.load();
        }
        if !self.host.names.is_empty() {
            // A file that merely lies in this folder starts no lab for a host that the user named.
            let listed = there_is_a_hosts_file().then(|| self.site.load()).transpose()?;
            return Ok(listed
                .filter(|site| matches!(site, HostSource::Hosts(_)))
                .unwrap_or(HostSource::Hosts(Hosts::default())));
        }
        if there_is_a_hosts_file() && self.host.sysfs.is_none() {
            return self.site.load();
        }
        Ok(this_machine("local"))
    }
}

pub fn execute(args: Args) -> Result<Status> {
    let cancel = cancel_on_signals()?;
    let site = site::open(args.site()?, &cancel)?;
    let specs = args.host.specs(&site.hosts)?;
    let checkups = hosts::fan_out(&specs, |spec| doctor::examine(spec, &args.providers, &cancel));
    cancel.check()?;
    let pairs = match args.host.names.is_empty() {
        true => site.hosts.pairs.clone(),
        false => Hosts::new(specs.into_iter().map(|spec| (spec.name.clone(), spec)).collect(), Vec::new()).pairs,
    };
    let report = Report::new(checkups, &pairs);
    print(&if args.json { format!("{:#}\n", serde_json::json!(report)) } else { report.text() })?;
    Ok(report.status())
}
