//! `fabcheck map`.

use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use serde::de::DeserializeOwned;

use super::cancel_on_signals;
use super::run::OverrideArgs;
use super::site::SiteArgs;
use crate::base::error::{Error, InputError, Result, Status};
use crate::base::print::{note, say};
use crate::base::quote::printable;
use crate::base::secrets;
use crate::base::units::Bytes;
use crate::engine::survey::Survey;
use crate::engine::testbed::{Pick, Testbed};
use crate::judge::protocol::Protocol;
use crate::judge::protocol::map::{self, Map};
use crate::spec::de::{Located, from_node};
use crate::spec::plan::Case;
use crate::spec::suite::{CaseSpec, Variant};
use crate::spec::workload::{Completion, Kind, Memory, Workload, word};
use crate::spec::yaml::{Node, Value};
use crate::store::record::{CaseRecord, Verdict};

/// Messages of each size. One would leave some protocols within the noise of the control traffic.
const MESSAGES: u64 = 4;
/// The provider's default thresholds for host memory.
const USUAL_SWITCHES: [u64; 2] = [64 << 10, 1 << 20];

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
    #[arg(long, default_value = "tagged-bw", value_parser = parse::<Kind>)]
    kind: Kind,
    /// host, cuda or neuron
    #[arg(long, default_value = "host", value_parser = parse::<Memory>)]
    memory: Memory,
    /// inject, transmit or delivery
    #[arg(long, default_value = "transmit", value_parser = parse::<Completion>)]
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

/// A flag takes the same words as the suite's key.
fn parse<T: DeserializeOwned>(text: &str) -> Result<T, InputError> {
    from_node(Node { line: 0, value: Value::Text(text.to_owned()) })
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
    Ok(Status::Held)
}

fn case_of(args: &Args, size: u64) -> Result<Case> {
    let workload = Workload {
        kind: args.kind,
        size: Some(Bytes(size)),
        iterations: Some(MESSAGES),
        warmup: Some(0),
        window: Some(1),
        memory: Some(args.memory),
        completion: Some(args.completion),
        ..Workload::default()
    };
    let spec = CaseSpec {
        name: format!("{size} bytes"),
        provider: Some("efa".into()),
        workload: Some(Located { line: 0, value: workload }),
        protocol: Some(Located { line: 0, value: Protocol::Any }),
        ..CaseSpec::default()
    };
    Ok(Case::new(Variant { spec, ..Variant::default() }, Path::new(""), &args.overrides.overrides())?)
}

/// The map of the first pair, or the case that kept it from being made.
fn measure(args: &Args) -> Result<Result<Map, Box<CaseRecord>>> {
    let first = case_of(args, args.min.0)?;
    let env = secrets::masked(&first.env.client);
    let cancel = cancel_on_signals()?;
    let testbed = Testbed::open(args.site.load()?, &[&first], &Pick::FirstPair, &cancel)?;
    Survey::take(&testbed, &[&first], &cancel, &super::session::say_waiting)?;
    let thresholds = env.iter().filter(|(name, _)| name.starts_with("FI_EFA_") && name.ends_with("_SIZE"));
    let likely: Vec<u64> = thresholds.filter_map(|(_, value)| value.parse().ok()).chain(USUAL_SWITCHES).collect();

    let progress = ProgressBar::new_spinner();
    let mut last = CaseRecord::default();
    let spans = map::search(args.min.0..=args.max.0, &likely, |size| {
        progress.set_message(format!("trying {size} bytes"));
        let waiting = |host: &str| progress.set_message(format!("waiting for {host}, which another run holds"));
        let case = case_of(args, size).map_err(Some)?;
        last = testbed.run(&case, &testbed.pairs[0], &cancel, &waiting).map_err(|e| Some(e.into()))?.record;
        if last.verdict == Verdict::Pass { Ok(last.protocol.join(" or ")) } else { Err(None) }
    });
    progress.finish_and_clear();
    let workload = format!("{}, {} memory, {}-complete", word(&args.kind), word(&args.memory), word(&args.completion));
    match spans {
        Ok(spans) => {
            Ok(Ok(Map { format: map::FORMAT, emulated: last.emulated, setting: last.setting(), workload, env, spans }))
        }
        Err(None) => Ok(Err(Box::new(last))),
        Err(Some(e)) => Err(e),
    }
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
    Ok(if differences.is_empty() { Status::Held } else { Status::Failed })
}
