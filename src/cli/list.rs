//! `fabcheck list`, and the flags that choose cases.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::json;

use crate::base::error::{Error, Result, Status};
use crate::base::print::{note, say};
use crate::base::quote::printable;
use crate::spec::plan::{self, Case, Overrides, Selection};
use crate::spec::workload::word;

#[derive(clap::Args)]
pub struct Args {
    /// Suite files, or folders of them
    #[arg(value_name = "SUITE", default_value = "suites")]
    suites: Vec<PathBuf>,
    #[command(flatten)]
    choice: ChoiceArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args, Clone, Default)]
pub struct ChoiceArgs {
    /// Only cases of this name, or with these words in their name or tags (and, or, not)
    #[arg(short = 'k', value_name = "WORDS")]
    keywords: Vec<String>,
    /// Only cases with this tag
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
}

impl ChoiceArgs {
    /// Says so if nothing is left. A word that selects nothing beside others that do is refused,
    /// since the run would be green without what it was meant to add.
    pub fn apply(&self, cases: Vec<Case>) -> Result<Vec<Case>> {
        let all = cases.len();
        let selection = Selection { keywords: self.keywords.clone(), tags: self.tags.clone() };
        let idle = selection.idle(&cases);
        let chosen = selection.apply(cases);
        match idle {
            _ if chosen.is_empty() => {
                note(format_args!("None of the {all} cases is selected, so nothing was checked."))
            }
            Some(flag) => return Err(Error::usage(format!("{flag} selects no case"))),
            None => {}
        }
        Ok(chosen)
    }
}

/// Without hosts, an unknown counter may be a slip or one that only they have.
pub fn warn_of_unknown_counters<'a>(cases: impl IntoIterator<Item = &'a Case>) {
    if let Err(e) = plan::check_counters(cases, &BTreeSet::new()) {
        note(printable(&format!("warning: {e}\n  A run will refuse it, unless a host has it.")));
    }
}

pub fn execute(args: Args) -> Result<Status> {
    let cases = args.choice.apply(plan::load(&args.suites, &Overrides::default())?)?;
    warn_of_unknown_counters(&cases);
    if args.json {
        let entry = |case: &Case| {
            let requires: Vec<_> = case.requires.iter().map(word).collect();
            json!({"name": case.name, "suite": case.suite.display().to_string(), "provider": case.provider, "tags": case.tags, "requires": requires})
        };
        say(format_args!("{:#}", json!(cases.iter().map(entry).collect::<Vec<_>>())));
    } else {
        cases.iter().for_each(|case| say(printable(&case.name)));
    }
    Ok(if cases.is_empty() { Status::NothingRan } else { Status::Success })
}
