//! Turns a case into one variant for each combination of its `matrix`.

use indexmap::IndexMap;

use super::{CaseSpec, MAX_CASES, RUN_TIME_NAMES, Variant};
use crate::base::error::InputError;
use crate::base::secrets;
use crate::spec::de::from_node;
use crate::spec::template;
use crate::spec::workload::Workload;
use crate::spec::yaml::{self, Node, Value};

const COMMAND_KEYS: [&str; 3] = ["command", "server_command", "client_command"];
/// Keys that do not affect what runs. A matrix value that only they mention counts as unused.
const DESCRIBING_KEYS: [&str; 7] = ["name", "description", "tags", "assert", "xfail", "fails_with", "known_faults"];
const MAX_EXPANDED_BYTES: usize = 256 << 20;
/// About what a value takes in memory besides its text.
const VALUE_BYTES: usize = 24;

/// What is left of a suite's limits.
pub struct Room {
    cases: usize,
    bytes: usize,
}

impl Default for Room {
    fn default() -> Self {
        Self { cases: MAX_CASES, bytes: MAX_EXPANDED_BYTES }
    }
}

/// One value of a matrix's axis: a scalar under the axis's name, or a map that sets several names.
struct Choice {
    label: String,
    values: Vec<(String, Node)>,
}

pub fn expand(mut case: Node, room: &mut Room) -> Result<Vec<Variant>, InputError> {
    let axes = case.remove("matrix").map(axes).transpose()?.unwrap_or_default();
    let over = |limit: String| InputError::new(format!("the suite is over the limit of {limit}")).at(case.line);
    let count = axes.iter().fold(1usize, |count, axis| count.saturating_mul(axis.len()));
    room.cases = room.cases.checked_sub(count).ok_or_else(|| over(format!("{MAX_CASES} cases")))?;
    let choice_bytes =
        |choice: &Choice| choice.values.iter().map(|(name, node)| name.len() + bytes(node, 0)).sum::<usize>();
    let values: usize = axes.iter().filter_map(|axis| axis.iter().map(choice_bytes).max()).sum();
    room.bytes = (room.bytes.checked_sub(count.saturating_mul(bytes(&case, values) + values)))
        .ok_or_else(|| over(format!("{} MiB, with its defaults and matrices filled in", MAX_EXPANDED_BYTES >> 20)))?;
    let variant = |index: usize| {
        let mut stride = count;
        let chosen: Vec<&Choice> = axes
            .iter()
            .map(|axis| {
                stride /= axis.len();
                &axis[index / stride % axis.len()]
            })
            .collect();
        variant(&case, &chosen)
    };
    (0..count).map(variant).collect()
}

/// The most that `node` takes once it is filled with values of up to `value_bytes`.
fn bytes(node: &Node, value_bytes: usize) -> usize {
    VALUE_BYTES
        + match &node.value {
            Value::Null => 0,
            Value::Text(text) => text.len() + text.matches('$').count() * value_bytes,
            Value::List(items) => items.iter().map(|item| bytes(item, value_bytes)).sum(),
            Value::Map(entries) => entries.iter().map(|entry| entry.key.len() + bytes(&entry.node, value_bytes)).sum(),
        }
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
            labels.push((name, format!("{name}={}", secrets::label(name, &text))));
        }
        // A map that has a key named like its axis is labelled by that key's value alone.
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

fn variant(written: &Node, chosen: &[&Choice]) -> Result<Variant, InputError> {
    let (mut case, line) = (written.clone(), written.line);
    let mut values = IndexMap::new();
    for (name, node) in chosen.iter().flat_map(|choice| &choice.values) {
        if values.insert(name.clone(), node.text().unwrap_or_default().to_owned()).is_some() {
            return Err(InputError::new(format!("two axes of the matrix set `{name}`"))
                .at(node.line)
                .cure("Keep one."));
        }
    }
    let named_by_hand =
        case.get("name").and_then(Node::text).is_some_and(|name| template::names(name).next().is_some());
    if let Value::Map(entries) = &mut case.value {
        for entry in entries {
            fill(&mut entry.node, &values, &entry.key)?;
        }
    }
    let mut unapplied = Vec::new();
    for choice in chosen {
        let mut has_effect = false;
        for (name, node) in &choice.values {
            let applied = apply(&mut case, written, name, node)?;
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
/// taken for a placeholder. A scenario has names of its own, and checks them itself.
fn fill(node: &mut Node, values: &IndexMap<String, String>, key: &str) -> Result<(), InputError> {
    let in_command = COMMAND_KEYS.contains(&key);
    match &mut node.value {
        Value::Text(text) if text.contains('$') => {
            let known: Vec<_> = values
                .keys()
                .map(String::as_str)
                .chain(RUN_TIME_NAMES.into_iter().chain(["device"]).filter(|_| in_command))
                .collect();
            if key != "scenario" {
                template::check(text, &known).map_err(|e| e.at(node.line))?;
            }
            if !in_command {
                *text = template::fill(text, |name| values.get(name).cloned());
            }
            Ok(())
        }
        Value::List(items) => items.iter_mut().try_for_each(|item| fill(item, values, key)),
        Value::Map(entries) => entries.iter_mut().try_for_each(|entry| fill(&mut entry.node, values, key)),
        _ => Ok(()),
    }
}

fn mentions(node: &Node, name: &str) -> bool {
    match &node.value {
        Value::Null => false,
        Value::Text(text) => text.contains('$') && template::names(text).any(|found| found == name),
        Value::List(items) => items.iter().any(|item| mentions(item, name)),
        Value::Map(entries) => entries.iter().any(|entry| mentions(&entry.node, name)),
    }
}

/// Sets the provider, the protocol, the workload's key or the variable that a matrix's value is named after.
/// Says whether the value has an effect on the case.
fn apply(case: &mut Node, written: &Node, name: &str, value: &Node) -> Result<bool, InputError> {
    let places = |entry: &yaml::Entry| !DESCRIBING_KEYS.contains(&entry.key.as_str()) && mentions(&entry.node, name);
    let is_placed = || written.entries().iter().any(places);
    let parent = if ["provider", "protocol", "clients", "target"].contains(&name) {
        None
    } else if name.starts_with(|c: char| c.is_ascii_uppercase()) && name == name.to_ascii_uppercase() && !is_placed() {
        Some("env")
    } else if case.get("workload").is_some() && Workload::keys().iter().any(|key| key == name) {
        Some("workload")
    } else {
        return Ok(mentions(written, name));
    };
    let present = parent.map_or(Some(written), |parent| written.get(parent)).and_then(|map| map.get(name));
    if let Some(present) = present.filter(|present| !mentions(present, name)) {
        return Err(InputError::new(format!("`{name}` is set here and in the matrix"))
            .at(present.line)
            .cure("Remove one of them."));
    }
    let setting = Node::map_of(name, value.clone());
    case.fill_from(&parent.map_or(setting.clone(), |parent| Node::map_of(parent, setting)));
    Ok(true)
}
