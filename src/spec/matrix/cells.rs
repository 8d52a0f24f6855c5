//! A cell is one combination of a matrix's axes. This expands, intersects and matches sets of cells.

use indexmap::{IndexMap, IndexSet};

use super::suites::Source;
use crate::base::error::InputError;
use crate::base::quote::shell_line;
use crate::base::secrets;
use crate::base::side::{Side, Sides};
use crate::spec::env::{self, Env};
use crate::spec::matrix::file::{Cells, MatrixFile, Pairing, SYSTEM};
use crate::spec::profiles;
use crate::spec::workload::{Memory, word};

/// An axis that the matrix does not have is `None`.
#[derive(Debug, Clone, Default)]
pub struct Cell {
    pub instance_type: Option<String>,
    pub provider: Option<String>,
    pub libfabric: Sides<Option<String>>,
    pub memory: Option<Memory>,
    pub env: Option<String>,
}

/// The key in a case's `axes` that names the side's build.
pub fn libfabric_key(side: Side) -> String {
    format!("{side}_libfabric")
}

pub fn too_large(limit: usize) -> InputError {
    InputError::new(format!("the matrix is over the limit of {limit} cases"))
        .cure("Shorten an axis, or split the file.")
}

impl Cell {
    pub fn memory_word(&self) -> Option<String> {
        self.memory.as_ref().map(word)
    }

    pub fn coordinates(&self) -> impl Iterator<Item = (String, String)> {
        let all = [
            ("instance_type".to_owned(), self.instance_type.clone()),
            ("provider".to_owned(), self.provider.clone()),
            (libfabric_key(Side::Server), self.libfabric.server.clone()),
            (libfabric_key(Side::Client), self.libfabric.client.clone()),
            ("memory".to_owned(), self.memory_word()),
            ("env".to_owned(), self.env.clone()),
        ];
        all.into_iter().filter_map(|(key, value)| Some((key, value?)))
    }

    /// As in `p5.48xlarge/efa/1.17<-2.6`.
    pub fn label(&self) -> String {
        let Sides { server, client } = &self.libfabric;
        let builds = server.as_ref().zip(client.as_ref()).map(|(server, client)| format!("{server}<-{client}"));
        let parts = [self.instance_type.clone(), self.provider.clone(), builds, self.memory_word(), self.env.clone()];
        parts.into_iter().flatten().collect::<Vec<_>>().join("/")
    }
}

fn first_set<T: Clone>(own: &[T], other: &[T]) -> Vec<T> {
    if own.is_empty() { other } else { own }.to_vec()
}

/// `None` if both are set and share no value.
fn common<T: Clone + PartialEq>(own: &[T], limit: &[T]) -> Option<Vec<T>> {
    let kept: Vec<_> = own.iter().filter(|value| limit.is_empty() || limit.contains(value)).cloned().collect();
    (own.is_empty() || !kept.is_empty()).then_some(kept)
}

fn allows<T: PartialEq>(values: &[T], value: &Option<T>) -> bool {
    values.is_empty() || value.as_ref().is_some_and(|value| values.contains(value))
}

/// Only `*` is special, since the names of cases hold brackets.
fn glob_matches(pattern: &str, name: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(mut rest) = parts.next().and_then(|first| name.strip_prefix(first)) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    rest.ends_with(last)
}

/// A case's name without its own matrix's values stands for all of its variants.
fn names_case(pattern: &str, name: &str) -> bool {
    glob_matches(pattern, name) || name.split_once('[').is_some_and(|(stem, _)| glob_matches(pattern, stem))
}

impl Cells {
    fn builds(&self, side: Side) -> Vec<String> {
        let own = Sides { server: &self.server_libfabric, client: &self.client_libfabric };
        first_set(own[side], &self.libfabric)
    }

    /// These axes, and those of `base` that they leave out.
    pub(super) fn over(&self, base: &Self) -> Self {
        let builds = |side| first_set(&self.builds(side), &base.builds(side));
        Self {
            case: first_set(&self.case, &base.case),
            instance_type: first_set(&self.instance_type, &base.instance_type),
            provider: first_set(&self.provider, &base.provider),
            server_libfabric: builds(Side::Server),
            client_libfabric: builds(Side::Client),
            pairing: self.pairing.or(base.pairing),
            memory: first_set(&self.memory, &base.memory),
            env: first_set(&self.env, &base.env),
            ..Self::default()
        }
    }

    /// The intersection of these axes with `limit`, unless it is empty.
    pub(super) fn within(&self, limit: &Self) -> Option<Self> {
        let builds = |side| common(&self.builds(side), &limit.builds(side));
        Some(Self {
            case: self.case.clone(),
            instance_type: common(&self.instance_type, &limit.instance_type)?,
            provider: common(&self.provider, &limit.provider)?,
            server_libfabric: builds(Side::Server)?,
            client_libfabric: builds(Side::Client)?,
            pairing: common(self.pairing.as_slice(), limit.pairing.as_slice())?.pop(),
            memory: common(&self.memory, &limit.memory)?,
            env: common(&self.env, &limit.env)?,
            ..Self::default()
        })
    }

    /// Every combination of the axes' values.
    pub(super) fn cells(&self, limit: usize) -> Result<Vec<Cell>, InputError> {
        fn times<T: Clone>(cells: &mut Vec<Cell>, values: &[T], set: impl Fn(&mut Cell, Option<T>)) {
            let with = |cell: &Cell, value: &T| {
                let mut cell = cell.clone();
                set(&mut cell, Some(value.clone()));
                cell
            };
            if !values.is_empty() {
                *cells = cells.iter().flat_map(|cell| values.iter().map(|value| with(cell, value))).collect();
            }
        }
        let mut builds = Sides::from_fn(|side| self.builds(side));
        if builds.server.is_empty() != builds.client.is_empty() {
            builds = Sides::from_fn(|side| first_set(&builds[side], &[SYSTEM.to_owned()]));
        }
        let named = [&self.instance_type, &self.provider, &builds.server, &builds.client, &self.env].map(Vec::len);
        if named.into_iter().chain([self.memory.len()]).fold(1, |all: usize, count| all.saturating_mul(count.max(1)))
            > limit
        {
            return Err(too_large(limit));
        }
        let mut cells = vec![Cell::default()];
        times(&mut cells, &self.instance_type, |cell, value| cell.instance_type = value);
        times(&mut cells, &self.provider, |cell, value| cell.provider = value);
        for side in Side::BOTH {
            times(&mut cells, &builds[side], |cell, value| cell.libfabric[side] = value);
        }
        times(&mut cells, &self.memory, |cell, value| cell.memory = value);
        times(&mut cells, &self.env, |cell, value| cell.env = value);
        Ok(cells)
    }

    /// The conditions that are not axes.
    pub(super) fn admits(&self, cell: &Cell, case: &str) -> bool {
        let same = cell.libfabric.server == cell.libfabric.client;
        self.pairing.is_none_or(|pairing| same == (pairing == Pairing::Same))
            && (self.case.is_empty() || self.case.iter().any(|pattern| names_case(pattern, case)))
    }

    /// Whether this entry of `exclude` or `expected_failures` matches `case` in `cell`.
    pub(super) fn covers(&self, cell: &Cell, case: &str) -> bool {
        let builds = Sides::from_fn(|side| cell.libfabric[side].clone().or_else(|| Some(SYSTEM.to_owned())));
        self.admits(cell, case)
            && allows(&self.instance_type, &cell.instance_type)
            && allows(&self.provider, &cell.provider)
            && builds.iter().any(|(_, build)| allows(&self.libfabric, build))
            && allows(&self.server_libfabric, &builds.server)
            && allows(&self.client_libfabric, &builds.client)
            && allows(&self.memory, &cell.memory.or(Some(Memory::Host)))
            && allows(&self.env, &cell.env.clone().or_else(|| Some(DEFAULT_ENV.to_owned())))
    }

    pub(super) fn check_cases(&self, sources: &[Source]) -> Result<(), InputError> {
        let names: IndexSet<_> = sources.iter().map(|source| &source.name).collect();
        let unknown = self.case.iter().find(|pattern| !names.iter().any(|name| names_case(pattern, name)));
        unknown.map_or(Ok(()), |pattern| Err(InputError::unknown("case", pattern, &names)))
    }

    /// Refuses an instance type or a provider that none of `parts` has.
    pub(super) fn check_values(&self, parts: &[&Self], sources: &[Source]) -> Result<(), InputError> {
        let check = |what: &str, values: &[String], known: IndexSet<&String>| {
            let unknown = values.iter().find(|value| !known.contains(value));
            unknown.map_or(Ok(()), |value| Err(InputError::unknown(what, value, &known)))
        };
        check("instance type", &self.instance_type, parts.iter().flat_map(|part| &part.instance_type).collect())?;
        let pinned = sources.iter().flat_map(|source| &source.provider);
        check("provider", &self.provider, parts.iter().flat_map(|part| &part.provider).chain(pinned).collect())
    }
}

const DEFAULT_ENV: &str = "default";

/// What the names of builds and environments stand for.
pub struct Names {
    builds: IndexMap<String, String>,
    environments: IndexMap<String, Env>,
}

impl Names {
    pub fn of(file: &MatrixFile) -> Self {
        let mut names = Self {
            builds: file.builds.clone(),
            environments: file.environments.iter().map(|(name, env)| (name.clone(), env.0.clone())).collect(),
        };
        names.builds.entry(SYSTEM.to_owned()).or_insert_with(|| SYSTEM.to_owned());
        names.environments.entry(DEFAULT_ENV.to_owned()).or_default();
        names
    }

    /// A flag can define what it names: a build as `NAME=PREFIX` or a path, and an environment as
    /// its assignments.
    pub fn resolve(&mut self, cells: &mut Cells, from_flags: bool) -> Result<(), InputError> {
        cells.instance_type.iter_mut().for_each(|name| *name = profiles::full_name(name).to_owned());
        for build in
            [&mut cells.libfabric, &mut cells.server_libfabric, &mut cells.client_libfabric].into_iter().flatten()
        {
            let written = build.clone();
            let defined = written.split_once('=').or_else(|| written.contains('/').then_some((&written, &written)));
            if let Some((name, prefix)) =
                defined.filter(|(name, prefix)| from_flags && !name.is_empty() && !prefix.is_empty())
            {
                self.builds.insert(name.to_owned(), prefix.to_owned());
                name.clone_into(build);
            } else if !self.builds.contains_key(build) {
                let define = if from_flags { "Or write NAME=PREFIX." } else { "Or add it to `builds`." };
                let error = InputError::unknown("build", build, self.builds.keys());
                let cure = format!("{} {define}", error.cure.as_deref().unwrap_or_default());
                return Err(error.cure(cure.trim_start()));
            }
        }
        for name in &mut cells.env {
            if from_flags && name.contains('=') {
                let words = shlex::split(name).ok_or_else(|| InputError::new(format!("`{name}` has an open quote")))?;
                let env = words.iter().map(|word| env::assignment(word)).collect::<Result<_, _>>();
                let env: Env = env.map_err(InputError::new)?;
                // The name goes into those of the cases.
                if env.keys().any(|variable| secrets::is_masked(variable)) {
                    *name = shell_line(secrets::labelled(&env).iter().map(|(name, value)| format!("{name}={value}")));
                }
                self.environments.insert(name.clone(), env);
            } else if !self.environments.contains_key(name) {
                return Err(InputError::unknown("environment", name, self.environments.keys()));
            }
        }
        Ok(())
    }

    /// Absolute, because programs start in the host's home folder.
    pub fn prefix(&self, build: &str) -> Option<String> {
        let prefix = self.builds.get(build).filter(|prefix| *prefix != SYSTEM)?;
        Some(std::path::absolute(prefix).map_or_else(|_| prefix.clone(), |path| path.display().to_string()))
    }

    pub fn env(&self, name: &str) -> Env {
        self.environments.get(name).cloned().unwrap_or_default()
    }
}
