//! Runs a suite's case that Python gives as data, and judges assertions on counters.

use std::collections::BTreeSet;
use std::path::Path;

use fabcheck::base::cancel::Cancel;
use fabcheck::base::error::{Error, InputError, Result};
use fabcheck::base::role::Roles;
use fabcheck::base::side::Sides;
use fabcheck::engine::case;
use fabcheck::judge::counters::Delta;
use fabcheck::spec::expr::{Assertion, Check, Type, Value};
use fabcheck::spec::plan::{self, Case, Name, Overrides};
use fabcheck::spec::suite;
use fabcheck::spec::yaml::{self, Entry, Node};
use fabcheck::store::folder::Outcome;

use crate::locked;
use crate::site::{Site, say_waiting};

/// Keys whose work is pytest's, and its way of doing it.
const PYTESTS_KEYS: [(&str, &str); 6] = [
    ("clients", "a suite file"),
    ("known_faults", "pytest.mark.xfail"),
    ("matrix", "pytest.mark.parametrize"),
    ("xfail", "pytest.mark.xfail"),
    ("fails_with", "pytest.raises"),
    ("retries", "a loop around Pair.attempt"),
];

fn node(value: serde_json::Value) -> Node {
    use serde_json::Value as Json;
    let value = match value {
        Json::Null => yaml::Value::Null,
        Json::String(text) => yaml::Value::Text(text),
        Json::Array(items) => yaml::Value::List(items.into_iter().map(node).collect()),
        Json::Object(map) => {
            yaml::Value::Map(map.into_iter().map(|(key, value)| Entry { key, line: 0, node: node(value) }).collect())
        }
        scalar => yaml::Value::Text(scalar.to_string()),
    };
    Node { line: 0, value }
}

fn plan(json: &str, site: &Site) -> Result<Case, InputError> {
    let keys: serde_json::Value =
        serde_json::from_str(json).map_err(|e| InputError::new(format!("the case cannot be read: {e}")))?;
    if let Some((key, way)) = PYTESTS_KEYS.iter().find(|(key, _)| keys.get(key).is_some()) {
        return Err(InputError::new(format!("`{key}` is for suite files")).cure(format!("Use {way}.")));
    }
    let variant = suite::from_tree(node(serde_json::json!({ "cases": [keys] })))?.remove(0);
    Case::new(variant, Path::new(""), &Overrides { env: site.forced.clone(), ..Overrides::default() })
}

pub fn run(site: &Site, json: &str, names: Sides<&str>, cancel: &Cancel) -> Result<Outcome> {
    let case = plan(json, site)?;
    let hosts = site.connect(&[names.server, names.client], cancel)?;
    if !case.counters().is_empty() {
        let mut on_hosts = BTreeSet::new();
        for host in &hosts {
            on_hosts.extend(fabcheck::judge::counters::totals(&host.snapshot(cancel)?).into_keys());
        }
        plan::check_counters([&case], &on_hosts)?;
    }
    let team = Roles::pair(hosts[0].clone(), hosts[usize::from(!case.same_host)].clone());
    let outcome = site.lend(|lease| case::once(&case, &team, lease, cancel, &say_waiting))?;

    let record = &outcome.record;
    let mut evidence = locked(&site.evidence);
    evidence.ran_command();
    for (side, program) in record.started() {
        if let Some(Some(output)) = outcome.logs.get(side) {
            let log = evidence.open_log(format!("{side} log, on {}", record.hosts[side]), program.command.clone());
            evidence.append(log, output);
        }
    }
    Ok(outcome)
}

/// Evaluates an assertion that names `server.COUNTER` and `client.COUNTER`.
pub fn check(text: &str, deltas: Sides<&Delta>) -> Result<Check> {
    let type_of = |name: &str| match Name::of(name) {
        Name::Counter(side, counter) if deltas[side.side].names().any(|known| known == counter) => Ok(Type::Number),
        Name::Counter(side, counter) => Err(InputError::unknown("counter", counter, deltas[side.side].names())),
        _ => Err(InputError::new(format!("unknown name `{name}`")).cure("Write server.COUNTER or client.COUNTER.")),
    };
    let assertion = Assertion::parse(text, &type_of)?;
    if assertion.names().is_empty() {
        return Err(Error::usage(format!("`{text}` names no counter, so it checks nothing")));
    }
    Ok(assertion.evaluate(&|name| match Name::of(name) {
        Name::Counter(side, counter) => deltas[side.side]
            .get(counter)
            .map(|change| Value::integer(change as i128))
            .map_err(|problem| format!("{name} {problem}")),
        _ => Err(format!("{name} has no value")),
    }))
}
