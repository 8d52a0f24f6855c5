//! `fabcheck map`.

use std::path::PathBuf;

use indicatif::ProgressBar;

use super::cancel_on_signals;
use super::run::OverrideArgs;
use super::site::SiteArgs;
use crate::base::error::{Error, Result, Status};
use crate::base::print::{note, say};
use crate::base::quote::printable;
use crate::base::units::Bytes;
use crate::judge::protocol::map::Map;
use crate::spec::de::from_word;
use crate::spec::workload::{Completion, Kind, Memory};
use crate::store::record::{CaseRecord, Verdict};
use crate::tools::map::Request;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    site: SiteArgs,
    #[command(flatten)]
    overrides: OverrideArgs,
    /// tagged-bw, msg-bw, write-bw or writedata-bw
    #[arg(long, default_value = "tagged-bw", value_parser = from_word::<Kind>)]
    kind: Kind,
    /// host, cuda or neuron
    #[arg(long, default_value = "host", value_parser = from_word::<Memory>)]
    memory: Memory,
    /// inject, transmit or delivery
    #[arg(long, default_value = "transmit", value_parser = from_word::<Completion>)]
    completion: Completion,
    /// The smallest message
    #[arg(long, value_name = "SIZE", default_value = "1")]
    min: Bytes,
    /// The largest message
    #[arg(long, value_name = "SIZE", default_value = "4MiB")]
    max: Bytes,
    /// Also store the map, for `map compare`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the sizes at which two stored maps differ. The status is 1 if there are any
    Compare { old: PathBuf, new: PathBuf },
}

pub fn execute(args: Args) -> Result<Status> {
    if let Some(Action::Compare { old, new }) = &args.action {
        return compare(&Map::load(old)?, &Map::load(new)?, args.json);
    }
    if args.min > args.max {
        return Err(Error::usage(format!("--min {} is above --max {}", args.min, args.max)));
    }
    let map = match measure(&args)? {
        Ok(map) => map,
        Err(stopped) => {
            note(printable(&format!(
                "{} {}  {}\n  {}",
                stopped.verdict,
                stopped.name,
                stopped.setting(),
                stopped.reason.as_deref().unwrap_or_default()
            )));
            return Ok(match stopped.verdict {
                Verdict::Skip => Status::NothingRan,
                Verdict::Fail => Status::Failed,
                Verdict::Pass | Verdict::Error => Status::CouldNotTell,
            });
        }
    };
    let json = format!("{:#}", serde_json::json!(map));
    if args.json {
        say(&json);
    } else {
        say(format_args!("{}\n\n{:>10} {:>10}  protocol", heading(&map), "from", "to"));
        map.spans.iter().for_each(|span| say(format_args!("{:>10} {:>10}  {}", span.from, span.to, span.protocol)));
    }
    args.out.iter().try_for_each(|file| std::fs::write(file, format!("{json}\n")).map_err(Error::writing(file)))?;
    Ok(Status::Success)
}

fn measure(args: &Args) -> Result<Result<Map, Box<CaseRecord>>> {
    let Args { kind, memory, completion, min, max, .. } = *args;
    let request = Request { kind, memory, completion, sizes: min.0..=max.0, overrides: args.overrides.overrides() };
    let progress = ProgressBar::new_spinner();
    let on_size = |size| progress.set_message(format!("trying {size} bytes"));
    let on_wait = |host: &str| progress.suspend(|| super::session::say_waiting(host));
    let measured = request.measure(args.site.load()?, &cancel_on_signals()?, &on_size, &on_wait);
    progress.finish_and_clear();
    measured
}

fn heading(map: &Map) -> String {
    let env: String = map.env.iter().map(|(name, value)| format!(" {name}={value}")).collect();
    printable(&format!("{}  {}{env}", map.setting, map.workload))
}

fn compare(old: &Map, new: &Map, json: bool) -> Result<Status> {
    let Some(sizes) = old.shared_sizes(new) else {
        note("The maps share no size, so nothing was compared.");
        return Ok(Status::NothingRan);
    };
    let differences = old.differences(new);
    if json {
        let emulated = old.emulated || new.emulated;
        say(format_args!(
            "{:#}",
            serde_json::json!({"emulated": emulated, "from": sizes.start(), "to": sizes.end(), "differences": differences})
        ));
    } else {
        say(format_args!("old: {}\nnew: {}\n", heading(old), heading(new)));
        for change in &differences {
            say(printable(&format!("{:>10} to {:<10}  {} -> {}", change.from, change.to, change.old, change.new)));
        }
        let verdict = if differences.is_empty() { "They agree" } else { "They agree elsewhere" };
        say(format_args!("{verdict} from {} to {} bytes.", sizes.start(), sizes.end()));
    }
    Ok(if differences.is_empty() { Status::Success } else { Status::Failed })
}
