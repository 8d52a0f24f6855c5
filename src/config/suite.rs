//! A suite file: cases, each expanded over its `matrix`.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::de::{Located, from_node};
use super::env::{self, Env};
use super::faults::Faults;
use super::protocol::Protocol;
use super::template;
use super::workload::Workload;
use super::yaml::{self, Node, Value};
use crate::error::InputError;
use crate::units::{Time, Version};

pub const MAX_CASES: usize = 100_000;

/// The placeholders of a command that only a pair of hosts can fill.
pub const RUN_TIME_NAMES: [&str; 4] = ["port", "server", "client", "role"];
const COMMAND_KEYS: [&str; 3] = ["command", "server_command", "client_command"];

/// A fabcheck suite.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SuiteFile {
    #[serde(rename = "description")]
    _description: Option<String>,
    /// Keys that every case has unless it sets them.
    #[serde(rename = "defaults")]
    #[schemars(with = "Option<CaseSpec>")]
    _defaults: Option<serde::de::IgnoredAny>,
    #[serde(rename = "cases")]
    #[schemars(with = "Vec<CaseSpec>")]
    _cases: serde::de::IgnoredAny,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CaseSpec {
    pub name: String,
    pub description: Option<String>,
    /// The libfabric provider, such as efa, tcp or shm.
    pub provider: Option<String>,
    pub workload: Option<Located<Workload>>,
    /// An argv to run on both sides, in place of a workload.
    #[schemars(with = "Option<Vec<serde_json::Value>>")]
    pub command: Option<Vec<String>>,
    /// The server's argv, where the sides differ.
    #[schemars(with = "Option<Vec<serde_json::Value>>")]
    pub server_command: Option<Vec<String>>,
    /// The client's argv. By itself, it is a case with no server.
    #[schemars(with = "Option<Vec<serde_json::Value>>")]
    pub client_command: Option<Vec<String>>,
    #[serde(deserialize_with = "env::deserialize")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub env: Env,
    #[serde(deserialize_with = "env::deserialize")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub server_env: Env,
    #[serde(deserialize_with = "env::deserialize")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub client_env: Env,
    /// What both hosts must have, or the case is skipped.
    pub requires: Vec<Capability>,
    /// The oldest libfabric that both sides must have, or the case is skipped.
    pub min_libfabric: Option<Version>,
    pub assert: Vec<Located<String>>,
    /// The protocol that the counters must show.
    pub protocol: Option<Located<Protocol>>,
    /// The cost model that assertions can name: rdma, tcp, or a map of parameters.
    #[serde(rename = "model")]
    #[schemars(with = "Option<serde_json::Value>")]
    pub(crate) _model: Option<serde::de::IgnoredAny>,
    /// That key as it was written, to be laid over the built-in parameters.
    #[serde(skip)]
    pub model: Option<Node>,
    pub tags: Vec<String>,
    /// The default is 2m.
    pub timeout: Option<Time>,
    /// Run both sides on the server's host. The default is true for the provider or protocol shm.
    pub same_host: Option<bool>,
    /// Faults for the software device. On real hardware the case is skipped.
    pub faults: Faults,
    /// Why the case is known to fail. It then counts as a skip, and passing is a failure.
    pub xfail: Option<String>,
    /// Text that the reason of the expected failure holds. Any other failure then stays one.
    pub fails_with: Option<String>,
    /// How many more times to try after a failure. A case that then passes is reported as flaky.
    pub retries: Option<u8>,
    /// Lists of values by name. The case runs once for each combination.
    #[serde(rename = "matrix")]
    #[schemars(with = "Option<BTreeMap<String, serde_json::Value>>")]
    pub(crate) _matrix: Option<serde::de::IgnoredAny>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Capability {
    RdmaRead,
    RdmaWrite,
    Hmem,
    Cuda,
    Neuron,
    Gdrcopy,
    /// The software device.
    Emulated,
    /// Server and client are different hosts.
    TwoHosts,
}

/// A case with one combination of its matrix filled in.
#[derive(Debug, Clone, Default)]
pub struct Variant {
    pub line: usize,
    pub spec: CaseSpec,
    pub values: IndexMap<String, String>,
}

pub fn from_tree(mut root: Node) -> Result<Vec<Variant>, InputError> {
    let empty = |line| {
        InputError::new("the suite has no case")
            .at(line)
            .cure("List them under `cases:`, each starting with `- name:`.")
    };
    if root.value == Value::Null {
        return Err(empty(root.line));
    }
    from_node::<SuiteFile>(root.clone())?;
    let defaults = root.remove("defaults");
    let cases = match root.remove("cases") {
        Some(Node { value: Value::List(cases), .. }) if !cases.is_empty() => cases,
        other => return Err(empty(other.map_or(root.line, |node| node.line))),
    };
    let mut variants = Vec::new();
    for mut case in cases {
        if let Some(defaults) = &defaults {
            if !matches!(defaults.value, Value::Map(_) | Value::Null) {
                return Err(InputError::new("`defaults` must be a map of a case's keys").at(defaults.line));
            }
            case.fill_from(defaults);
        }
        variants.extend(expand(case, MAX_CASES - variants.len())?);
    }
    Ok(variants)
}

/// One value of a matrix's axis: a scalar under the axis's name, or a map that sets several names.
struct Choice {
    label: String,
    values: Vec<(String, Node)>,
}

fn expand(mut case: Node, room: usize) -> Result<Vec<Variant>, InputError> {
    let axes = case.remove("matrix").map(axes).transpose()?.unwrap_or_default();
    let count =
        axes.iter().try_fold(1usize, |count, axis| count.checked_mul(axis.len())).filter(|count| *count <= room);
    let count = count
        .ok_or_else(|| InputError::new(format!("the suite is over the limit of {MAX_CASES} cases")).at(case.line))?;
    let variant = |index: usize| {
        let mut stride = count;
        let chosen: Vec<&Choice> = axes
            .iter()
            .map(|axis| {
                stride /= axis.len();
                &axis[index / stride % axis.len()]
            })
            .collect();
        variant(case.clone(), &chosen)
    };
    (0..count).map(variant).collect()
}

fn axes(matrix: Node) -> Result<Vec<Vec<Choice>>, InputError> {
    let Value::Map(entries) = matrix.value else {
        return Err(InputError::new("`matrix` must be a map of lists")
            .at(matrix.line)
            .cure("Write it like {size: [64K, 1M]}."));
    };
    let choice = |axis: &str, node: Node| {
        let values: Vec<_> = match node.value {
            Value::Map(entries) => entries.into_iter().map(|entry| (entry.key, entry.node)).collect(),
            _ => vec![(axis.to_owned(), node)],
        };
        let mut labels = Vec::new();
        for (name, node) in &values {
            let text = from_node::<String>(node.clone())?;
            if RUN_TIME_NAMES.contains(&name.as_str()) {
                return Err(InputError::new(format!("`{name}` is filled in by fabcheck"))
                    .at(node.line)
                    .cure("Give the matrix's value another name."));
            }
            labels.push((name, format!("{name}={text}")));
        }
        // A map that has the axis's own name among its keys is known by that alone.
        let own = labels.iter().find(|(name, _)| *name == axis).map(|(_, label)| label.clone());
        let label = own.unwrap_or_else(|| labels.into_iter().map(|(_, label)| label).collect::<Vec<_>>().join(","));
        Ok(Choice { label, values })
    };
    let axis = |entry: yaml::Entry| match entry.node.value {
        Value::List(items) if items.is_empty() => {
            Err(InputError::new(format!("`{}` has no value, so the case would never run", entry.key)).at(entry.line))
        }
        Value::List(items) => items.into_iter().map(|item| choice(&entry.key, item)).collect(),
        _ => Ok(vec![choice(&entry.key, entry.node)?]),
    };
    entries.into_iter().map(axis).collect()
}

fn variant(mut case: Node, chosen: &[&Choice]) -> Result<Variant, InputError> {
    let line = case.line;
    let nodes = || chosen.iter().flat_map(|choice| &choice.values);
    let values: IndexMap<_, _> =
        nodes().map(|(name, node)| (name.clone(), node.text().unwrap_or_default().to_owned())).collect();
    let named_by_hand =
        case.get("name").and_then(Node::text).is_some_and(|name| template::names(name).next().is_some());
    let mut used = HashSet::new();
    if let Value::Map(entries) = &mut case.value {
        for entry in entries {
            fill(&mut entry.node, &values, COMMAND_KEYS.contains(&entry.key.as_str()), &mut used)?;
        }
    }
    let mut unapplied = Vec::new();
    for choice in chosen {
        let mut has_effect = false;
        for (name, node) in &choice.values {
            let applied = apply(&mut case, name, node, used.contains(name))?;
            has_effect |= applied;
            unapplied.extend((!applied && !choice.label.starts_with(&format!("{name}="))).then_some((name, node.line)));
        }
        unapplied.extend(choice.values.first().filter(|_| !has_effect).map(|(name, node)| (name, node.line)));
    }
    let model = case.remove("model").filter(|model| model.value != Value::Null);
    let mut spec = CaseSpec { model, ..from_node(case)? };
    let asserted = |name: &str| {
        spec.assert
            .iter()
            .any(|check| check.value.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name))
    };
    // `repeat` is the one axis that is meant to change nothing.
    if let Some((name, line)) = unapplied.into_iter().find(|(name, _)| *name != "repeat" && !asserted(name)) {
        let cure = format!("Write ${name} where the value goes. To run a case several times, name the axis `repeat`.");
        return Err(InputError::new(format!("nothing uses the matrix's `{name}`")).at(line).cure(cure));
    }
    if spec.name.trim().is_empty() {
        return Err(InputError::new("the case has no `name`").at(line));
    }
    if !chosen.is_empty() && !named_by_hand {
        spec.name = format!(
            "{}[{}]",
            spec.name,
            chosen.iter().map(|choice| choice.label.as_str()).collect::<Vec<_>>().join(",")
        );
    }
    Ok(Variant { line, spec, values })
}

/// Commands are only checked here. They are filled once, at run time, so that a value is never
/// taken for a placeholder.
fn fill(
    node: &mut Node,
    values: &IndexMap<String, String>,
    in_command: bool,
    used: &mut HashSet<String>,
) -> Result<(), InputError> {
    match &mut node.value {
        Value::Text(text) if text.contains('$') => {
            let known: Vec<_> =
                values.keys().map(String::as_str).chain(RUN_TIME_NAMES.into_iter().filter(|_| in_command)).collect();
            template::check(text, &known).map_err(|e| e.at(node.line))?;
            used.extend(template::names(text).map(str::to_owned));
            if !in_command {
                *text = template::fill(text, |name| values.get(name).cloned());
            }
            Ok(())
        }
        Value::List(items) => items.iter_mut().try_for_each(|item| fill(item, values, in_command, used)),
        Value::Map(entries) => entries.iter_mut().try_for_each(|entry| fill(&mut entry.node, values, in_command, used)),
        _ => Ok(()),
    }
}

/// Sets the provider, the protocol, the workload's key or the variable that a matrix's value is named after.
/// Says whether the value has an effect on the case.
fn apply(case: &mut Node, name: &str, value: &Node, used: bool) -> Result<bool, InputError> {
    let parent = if name == "provider" || name == "protocol" {
        None
    } else if !used && name.starts_with(|c: char| c.is_ascii_uppercase()) && name == name.to_ascii_uppercase() {
        Some("env")
    } else if case.get("workload").is_some() && Workload::keys().iter().any(|key| key == name) {
        Some("workload")
    } else {
        return Ok(used);
    };
    let present = parent.map_or(Some(&*case), |parent| case.get(parent)).and_then(|map| map.get(name));
    if let Some(present) = present.filter(|_| !used) {
        return Err(InputError::new(format!("`{name}` is set here and in the matrix"))
            .at(present.line)
            .cure("Remove one of them."));
    }
    let setting = Node::map_of(name, value.clone());
    case.fill_from(&parent.map_or(setting.clone(), |parent| Node::map_of(parent, setting)));
    Ok(true)
}
