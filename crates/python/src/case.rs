//! Runs a suite's case that Python gives as data, and judges assertions on counters.

use std::collections::{BTreeMap, BTreeSet};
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
use fabcheck::store::outcome::Outcome;

use crate::forced::override_in_argv;
use crate::journal::{Finding, Journal};
use crate::locked;
use crate::site::{Site, say_waiting};

/// Keys whose work is pytest's, and its way of doing it.
const PYTESTS_KEYS: [(&str, &str); 6] = [
    ("matrix", "pytest.mark.parametrize"),
    ("xfail", "pytest.mark.xfail"),
    ("fails_with", "pytest.raises"),
    ("known_faults", "pytest.mark.xfail"),
    ("retries", "a plugin such as pytest-rerunfailures"),
    ("clients", "`fabcheck run`, since a pair has one client"),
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

fn plan(json: &str, site: &Site) -> Result<Case> {
    let mut keys: serde_json::Value =
        serde_json::from_str(json).map_err(|e| InputError::new(format!("the case cannot be read: {e}")))?;
    if let Some((key, way)) = PYTESTS_KEYS.iter().find(|(key, _)| keys.get(key).is_some()) {
        return Err(InputError::new(format!("`{key}` is for suite files")).cure(format!("Use {way}.")).into());
    }
    for key in ["command", "server_command", "client_command"] {
        if let Some(Ok(argv)) = keys.get(key).cloned().map(serde_json::from_value) {
            keys[key] = override_in_argv(argv, &site.forced)?.into();
        }
    }
    let variant = suite::from_tree(node(serde_json::json!({ "cases": [keys] })))?.remove(0);
    Ok(Case::new(variant, Path::new(""), &Overrides { env: site.forced.clone(), ..Overrides::default() })?)
}

pub fn run(site: &Site, json: &str, names: Sides<&str>, cancel: &Cancel) -> Result<Outcome> {
    let case = plan(json, site)?;
    // A scenario's target says whether its ranks share a host.
    let names = if case.same_host && case.program.scenarios().is_some() {
        Sides { client: names.server, ..names }
    } else {
        names
    };
    let hosts = site.connect([names.server, names.client], cancel)?;
    if !case.counters().is_empty() {
        let mut on_hosts = BTreeSet::new();
        for host in &hosts {
            on_hosts.extend(Delta::since_start(&host.snapshot(cancel)?).names().map(str::to_owned));
        }
        plan::check_counters([&case], &on_hosts)?;
    }
    let team = Roles::pair(hosts[0].clone(), hosts[1].clone());
    team.iter().for_each(|(role, host)| drop(site.variables(host, case.env[role.side].clone())));
    let mut lease = site.lease_for_case(&[names.server, names.client], cancel)?;
    let outcome = case::once(&case, &team, &mut lease, cancel, &say_waiting)?;
    write_up(&outcome, &mut locked(&site.journal));
    Ok(outcome)
}

fn write_up(Outcome { record, logs, .. }: &Outcome, journal: &mut Journal) {
    for (role, program) in record.started() {
        let host = &record.hosts[role];
        let log = journal.open_log(format!("{role} log, on {host}"), program.command.clone());
        journal.append(log, logs[role].as_deref().unwrap_or_default());
        if let Some((version, library)) = record.libfabric[role].as_ref().zip(record.libraries[role].as_ref()) {
            journal.note_libfabric(host, version, library);
        }
    }
    journal.notes.extend(record.notes.iter().map(|note| ("variables", note.clone())));
    if record.is_corruption_or_crash() {
        journal.add_finding(Finding::Damage, record.reason.as_deref().unwrap_or_default());
    }
    // The case's own check on counters is the test's too.
    journal.reads.unchecked &= record.counters.values().all(BTreeMap::is_empty);
}

/// Evaluates an assertion that names `server.COUNTER` and `client.COUNTER`. With it come those counters.
pub fn check(text: &str, deltas: Sides<&Delta>) -> Result<(Check, Vec<String>)> {
    let type_of = |name: &str| match Name::of(name) {
        Name::Counter(role, counter) if deltas[role.side].names().any(|known| known == counter) => Ok(Type::Number),
        Name::Counter(role, counter) => Err(InputError::unknown("counter", counter, deltas[role.side].names())),
        _ => Err(InputError::new(format!("unknown name `{name}`")).cure("Write server.COUNTER or client.COUNTER.")),
    };
    let assertion = Assertion::parse(text, &type_of)?;
    if assertion.names().is_empty() {
        return Err(Error::usage(format!("`{text}` names no counter, so it checks nothing")));
    }
    let counter =
        |name: &String| if let Name::Counter(_, counter) = Name::of(name) { Some(counter.to_owned()) } else { None };
    let counters = assertion.names().iter().filter_map(counter).collect();
    let check = assertion.evaluate(&|name| match Name::of(name) {
        Name::Counter(role, counter) => deltas[role.side]
            .get(counter)
            .map(|change| Value::integer(change as i128))
            .map_err(|problem| format!("{name} {problem}")),
        _ => Err(format!("{name} has no value")),
    });
    Ok((check, counters))
}
