//! The assertions of `counters check`, and its verdict.

use std::collections::BTreeSet;

use serde::Serialize;

use super::render::Measure;
use super::render::json::{self, Report};
use super::sheet::{self, Sheet};
use crate::base::error::{Error, InputError, Result, Status};
use crate::base::process::Ending;
use crate::judge::counters::doubt::Doubt;
use crate::judge::verdict;
use crate::spec::counters as known;
use crate::spec::expr::{Assertion, Check, Type, Value};
use crate::store::record::Verdict;

pub struct Assertions(Vec<Assertion>);

#[derive(Serialize)]
pub struct CheckReport {
    verdict: Verdict,
    reason: Option<String>,
    interrupted: bool,
    ending: Ending,
    assertions: Vec<Check>,
}

/// A host's name in an assertion, where `-` would be read as a minus and so is written `_`.
fn prefix(sheet: &Sheet) -> String {
    sheet.origin.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_") + "."
}

/// The hosts and the counter that `HOST.COUNTER` or `COUNTER` stands for.
fn resolve<'a>(name: &'a str, sheets: &'a [Sheet]) -> (Vec<&'a Sheet>, &'a str) {
    let rest = |sheet: &Sheet| name.strip_prefix(&prefix(sheet));
    match sheets.iter().filter_map(rest).min_by_key(|counter| counter.len()) {
        Some(counter) => (sheets.iter().filter(|sheet| rest(sheet) == Some(counter)).collect(), counter),
        None => (sheets.iter().collect(), name),
    }
}

fn value(name: &str, sheets: &[Sheet]) -> Result<u128, String> {
    match resolve(name, sheets) {
        (_, counter) if counter == name => sheet::sum(sheets, counter),
        (hosts, counter) if hosts.len() == 1 => hosts[0].get(counter),
        _ => Err(format!("`{name}` fits several hosts")),
    }
}

impl Assertions {
    pub fn parse(texts: &[String]) -> Result<Self> {
        let parse = |text: &String| {
            let assertion = Assertion::parse(text, &|_| Ok(Type::Number))?;
            if assertion.names().is_empty() {
                return Err(InputError::new(format!("`{text}` names no counter, so it checks nothing")));
            }
            Ok(assertion)
        };
        Ok(Self(texts.iter().map(parse).collect::<Result<_, _>>()?))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(Assertion::names).map(String::as_str)
    }

    /// Before the command runs, refuses an assertion on a host or counter that cannot be read.
    pub fn vet(&self, sheets: &[Sheet]) -> Result<()> {
        let refuse = |why: String| Error::Harness(format!("{why}. The command was not run."));
        if let Some(why) =
            sheets.iter().find_map(|sheet| Some(format!("{}: {}", sheet.origin.name, sheet.problem.as_ref()?)))
        {
            return Err(refuse(why));
        }
        let mut counters: BTreeSet<&str> = sheets.iter().flat_map(|sheet| sheet.counts.names()).collect();
        known::names().for_each(|name| _ = counters.insert(name));
        let is_unknown = |name: &&str| known::meant(resolve(name, sheets).1, counters.iter().copied()).is_none();
        if let Some(name) = self.names().find(is_unknown) {
            let counter = resolve(name, sheets).1;
            let mut error = InputError::unknown("counter", counter, &counters);
            error.cure.get_or_insert_with(|| match counter.contains('.') {
                true => format!(
                    "Write COUNTER, or put a host before it: {}COUNTER.",
                    sheets.first().map(prefix).unwrap_or_default()
                ),
                false => "`fabcheck counters show` lists the counters.".into(),
            });
            return Err(error.into());
        }
        for name in self.names() {
            if let Some(sheet) = resolve(name, sheets).0.iter().find(|sheet| sheet.devices.is_empty()) {
                return Err(refuse(format!("No RDMA device on {}", sheet.origin.name)));
            }
            value(name, sheets).map_err(refuse)?;
        }
        Ok(())
    }

    /// The counters of a host that the verdict depends on.
    pub fn watched(&self, host: &str, sheets: &[Sheet]) -> Vec<String> {
        let resolved = self.names().map(|name| resolve(name, sheets));
        let here = resolved.filter(|(hosts, _)| hosts.iter().any(|sheet| sheet.origin.name == host));
        here.map(|(_, counter)| counter.to_owned()).collect()
    }

    /// `doubt` is why the changes cannot be put down to the command.
    pub fn judge(&self, sheets: &[Sheet], ending: Ending, interrupted: bool, doubt: Option<Doubt>) -> CheckReport {
        let value_of = |name: &str| Ok(Value::integer(value(name, sheets)? as i128));
        let assertions: Vec<_> = self.0.iter().map(|assertion| assertion.evaluate(&value_of)).collect();
        let (verdict, reason) = if ending != Ending::Status(0) {
            (Verdict::Fail, Some(format!("the command {ending}")))
        } else if interrupted {
            (Verdict::Error, Some("the command was interrupted".into()))
        } else if let Some(doubt) = doubt {
            (Verdict::Error, Some(doubt.to_string()))
        } else if let Some((verdict, check)) = verdict::deciding(&assertions) {
            let what = if verdict == Verdict::Fail { "does not hold" } else { "could not be judged" };
            (verdict, Some(format!("`{}` {what}", check.expr)))
        } else {
            (Verdict::Pass, None)
        };
        CheckReport { verdict, reason, interrupted, ending, assertions }
    }
}

impl CheckReport {
    pub fn status(&self) -> Status {
        match self.verdict {
            _ if self.interrupted => Status::Interrupted,
            Verdict::Pass => Status::Success,
            Verdict::Fail => Status::Failed,
            Verdict::Skip | Verdict::Error => Status::CouldNotTell,
        }
    }

    pub fn text(&self, sheets: &[Sheet]) -> String {
        let emulated = if sheets.iter().any(Sheet::emulated) { " (emulated device)" } else { "" };
        let reason = self.reason.as_deref().unwrap_or("every assertion holds");
        let line = |check: &Check| {
            let word = check.held.map_or("unknown", |held| if held { "holds" } else { "fails" });
            format!("  {word}: {}  ({})\n", check.expr, check.sides())
        };
        format!("{} {reason}{emulated}\n{}", self.verdict, self.assertions.iter().map(line).collect::<String>())
    }

    pub fn json(&self, sheets: &[Sheet]) -> String {
        #[derive(Serialize)]
        struct CheckJson<'a> {
            #[serde(flatten)]
            outcome: &'a CheckReport,
            #[serde(flatten)]
            counters: Report<'a>,
        }
        json::text(&CheckJson { outcome: self, counters: Report::new(sheets, Measure::Change) }, Measure::Change)
    }
}
