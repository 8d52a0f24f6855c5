//! The suites' cases, and what each becomes in a cell.
//!
//! A case that names its provider or its memory keeps it, and runs only in the cells that have it.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::cells::{Cell, Names};
use crate::base::error::InputError;
use crate::base::side::Sides;
use crate::spec::plan::{Case, Overrides};
use crate::spec::shipped;
use crate::spec::suite::{self, Capability, Variant};
use crate::spec::workload::Memory;
use crate::spec::yaml::{Node, Value};

pub struct Source {
    /// Without the provider, which is part of the cell.
    pub name: String,
    pub provider: Option<String>,
    /// The suite does not list this provider, so only a cell that names it has the case.
    added: bool,
    memory: Option<Memory>,
    suite: PathBuf,
    variant: Variant,
}

/// A suite whose `defaults` spread it over providers is about any provider, so it gets `providers`
/// besides its own.
pub fn load(paths: &[PathBuf], providers: &IndexSet<String>) -> Result<Vec<Source>, InputError> {
    let mut sources = Vec::new();
    for path in shipped::yaml_files(paths)? {
        let mut added = Vec::new();
        let variants = shipped::load(&path, |mut root| {
            if let Some(axis) = root.get_mut("defaults").and_then(|node| node.get_mut("matrix")?.get_mut("provider"))
                && let Value::List(own) = &mut axis.value
                && own.iter().all(|item| item.text().is_some())
            {
                added.extend(providers.iter().filter(|name| own.iter().all(|item| item.text() != Some(name))));
                own.extend(added.iter().map(|name| Node { line: axis.line, value: Value::Text((*name).clone()) }));
            }
            suite::from_tree(root)
        })?;
        sources.extend(variants.into_iter().map(|variant| Source::new(variant, &path, &added)));
    }
    Ok(sources)
}

impl Source {
    fn new(variant: Variant, suite: &Path, added: &[&String]) -> Self {
        let spec = &variant.spec;
        // A fabtests command may name its provider with `-p`.
        let provider = (spec.provider.clone().or(spec.target.map(|target| target.provider().into())))
            .or_else(|| Case::new(variant.clone(), suite, &Overrides::default()).ok()?.provider);
        let memory = match &spec.workload {
            Some(workload) => workload.value.memory,
            None if spec.requires.contains(&Capability::Cuda) => Some(Memory::Cuda),
            None if spec.requires.contains(&Capability::Neuron) => Some(Memory::Neuron),
            None => spec.scenario.is_none().then_some(Memory::Host),
        };
        let name =
            variant.values.get("provider").map_or_else(|| spec.name.clone(), |own| without_provider(&spec.name, own));
        let added = variant.values.get("provider").is_some_and(|own| added.contains(&own));
        Self { name, provider, added, memory, suite: suite.to_owned(), variant }
    }

    /// The cell with the case's own provider, or `None` if the case does not belong in it.
    pub fn place(&self, cell: &Cell) -> Option<Cell> {
        fn clash<T: PartialEq>(own: &Option<T>, cell: &Option<T>) -> bool {
            own.is_some() && cell.is_some() && own != cell
        }
        let unasked = self.added && cell.provider.is_none();
        (!unasked && !clash(&self.provider, &cell.provider) && !clash(&self.memory, &cell.memory))
            .then(|| Cell { provider: self.provider.clone().or_else(|| cell.provider.clone()), ..cell.clone() })
    }

    pub fn case(&self, cell: &Cell, names: &Names, overrides: &Overrides) -> Result<Case, InputError> {
        let mut variant = self.variant.clone();
        variant.spec.provider.clone_from(&cell.provider);
        if let Some(workload) = &mut variant.spec.workload {
            workload.value.memory = workload.value.memory.or(cell.memory);
        }
        // A scenario's buffers lie in the memory that its case requires.
        variant
            .spec
            .requires
            .extend(cell.memory.filter(|_| variant.spec.scenario.is_some()).and_then(Capability::of_memory));
        let mut env = cell.env.as_ref().map(|name| names.env(name)).unwrap_or_default();
        env.extend(overrides.env.clone());
        let mut case = Case::new(variant, &self.suite, &Overrides { env, ..overrides.clone() })?;
        let label = cell.label();
        case.name = if label.is_empty() { self.name.clone() } else { format!("{}@{label}", self.name) };
        case.may_lack_variables = true;
        case.instance_type.clone_from(&cell.instance_type);
        case.libfabric = Sides::from_fn(|side| names.prefix(cell.libfabric[side].as_ref()?));
        let own = std::mem::replace(&mut case.axes, cell.coordinates().collect());
        for (key, value) in own {
            case.axes.entry(key).or_insert(value);
        }
        Ok(case)
    }
}

fn without_provider(name: &str, provider: &str) -> String {
    let Some((stem, labels)) = name.strip_suffix(']').and_then(|name| name.rsplit_once('[')) else {
        return name.into();
    };
    let rest: Vec<_> = labels.split(',').filter(|label| label.strip_prefix("provider=") != Some(provider)).collect();
    if rest.is_empty() { stem.into() } else { format!("{stem}[{}]", rest.join(",")) }
}
