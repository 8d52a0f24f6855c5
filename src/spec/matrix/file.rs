//! A matrix file: the axes over which suites run, and the cells that are added, left out or
//! expected to fail.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::InputError;
use crate::spec::de::{Located, from_node};
use crate::spec::env::{self, Env};
use crate::spec::workload::Memory;
use crate::spec::yaml::{Entry, Node, Value};

/// The build that a host has when none is asked for.
pub const SYSTEM: &str = "system";

/// A fabcheck matrix.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct MatrixFile {
    pub description: Option<String>,
    /// Suite files, or folders of them, relative to this file.
    pub suites: Vec<PathBuf>,
    /// The prefix of each libfabric build by name, or `system`. A name that is a version is checked.
    pub builds: IndexMap<String, String>,
    /// Sets of variables by name, for the `env` axis. `default` is the empty one.
    pub environments: IndexMap<String, Environment>,
    pub axes: Option<Located<Cells>>,
    /// Cells to add. An axis that an entry leaves out has its values from `axes`.
    pub include: Vec<Located<Cells>>,
    /// Cells of `axes` to leave out.
    pub exclude: Vec<Located<Cells>>,
    /// Cells that are known to fail, each with its `reason`. Passing is then a failure.
    pub expected_failures: Vec<Located<Cells>>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Environment(
    #[serde(deserialize_with = "env::deserialize")]
    #[schemars(with = "std::collections::BTreeMap<String, serde_json::Value>")]
    pub Env,
);

/// A part of the matrix. Each key has a value or a list, and one that is left out allows any.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Cells {
    /// Names of the suites' cases, in which `*` stands for any text.
    pub case: Vec<String>,
    pub instance_type: Vec<String>,
    pub provider: Vec<String>,
    /// In `axes` and `include`, the builds of both sides. Elsewhere, a build on either side.
    pub libfabric: Vec<String>,
    pub server_libfabric: Vec<String>,
    pub client_libfabric: Vec<String>,
    /// Whether the two sides have one build.
    pub pairing: Option<Pairing>,
    pub memory: Vec<Memory>,
    pub env: Vec<String>,
    pub reason: Option<String>,
    /// In `expected_failures`, text that the failure holds, or several. Any other failure then stays one.
    pub fails_with: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Pairing {
    Same,
    Mixed,
}

impl MatrixFile {
    /// Paths are relative to `dir`.
    pub fn from_tree(root: Node, dir: &Path) -> Result<Self, InputError> {
        for section in ["axes", "include", "exclude", "expected_failures"].iter().filter_map(|key| root.get(key)) {
            match &section.value {
                Value::List(entries) => entries.iter().try_for_each(refuse_blanks)?,
                Value::Null => {}
                _ => refuse_blanks(section)?,
            }
        }
        let mut file: Self = from_node(root)?;
        let unexplained =
            |cells: &&Located<Cells>| cells.value.reason.as_deref().is_none_or(|why| why.trim().is_empty());
        if let Some(cells) = file.expected_failures.iter().find(unexplained) {
            return Err(InputError::new("the expected failure has no `reason`")
                .at(cells.line)
                .cure("Say why it fails."));
        }
        for cells in file.axes.iter().chain(&file.include).chain(&file.exclude) {
            cells.value.refuse_fails_with().map_err(|e| e.at(cells.line))?;
        }
        file.suites.iter_mut().for_each(|suite| *suite = dir.join(&suite));
        for prefix in file.builds.values_mut().filter(|prefix| *prefix != SYSTEM) {
            *prefix = dir.join(&prefix).display().to_string();
        }
        Ok(file)
    }
}

impl Cells {
    fn refuse_fails_with(&self) -> Result<(), InputError> {
        if self.fails_with.is_empty() {
            Ok(())
        } else {
            Err(InputError::new("`fails_with` is for `expected_failures`"))
        }
    }
}

/// A key without a value would read as one that was left out, and so mean every value.
fn refuse_blanks(cells: &Node) -> Result<(), InputError> {
    let blank = |entry: &&Entry| match &entry.node.value {
        Value::Null => true,
        Value::List(items) => items.is_empty() || items.iter().any(|item| item.text() == Some("")),
        Value::Text(text) => text.is_empty(),
        Value::Map(_) => false,
    };
    if let Some(entry) = cells.entries().iter().find(blank) {
        return Err(InputError::new(format!("`{}` has no value", entry.key))
            .at(entry.line)
            .cure("Give it one, or remove it."));
    }
    if cells.text().is_none()
        && cells.entries().iter().all(|entry| ["reason", "fails_with"].contains(&entry.key.as_str()))
    {
        return Err(InputError::new("this names no axis and no case")
            .at(cells.line)
            .cure("Write it like {provider: shm}."));
    }
    Ok(())
}

impl std::str::FromStr for Cells {
    type Err = String;

    /// Reads a flag's `KEY=VALUE,KEY=VALUE`.
    fn from_str(text: &str) -> Result<Self, String> {
        let entry = |part: &str| {
            let (key, value) = part.split_once('=').ok_or_else(|| format!("`{part}` is not KEY=VALUE"))?;
            Ok(Entry { key: key.replace('-', "_"), line: 1, node: Node { line: 1, value: Value::Text(value.into()) } })
        };
        let node = Node { line: 1, value: Value::Map(text.split(',').map(entry).collect::<Result<_, String>>()?) };
        let cells = refuse_blanks(&node).and_then(|()| from_node::<Self>(node));
        cells.and_then(|cells| cells.refuse_fails_with().map(|()| cells)).map_err(|e| e.to_string())
    }
}
