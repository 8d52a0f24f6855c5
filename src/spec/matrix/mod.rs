//! The matrix: suites spread over instance types, providers, libfabric builds, memory and
//! environments. Start at [`Matrix::expand`].

mod cells;
pub mod file;
mod suites;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use self::cells::Names;
pub use self::cells::libfabric_key;
use self::suites::Source;
use crate::base::error::InputError;
use crate::spec::de::Located;
use crate::spec::matrix::file::{Cells, MatrixFile};
use crate::spec::plan::{self, Case, ExpectedFailure, Overrides};
use crate::spec::shipped;
use crate::spec::suite::MAX_CASES;
use crate::spec::yaml::Node;

/// A matrix file, with the command line's overrides.
#[derive(Debug, Clone, Default)]
pub struct Matrix {
    pub file: MatrixFile,
    pub path: Option<PathBuf>,
    /// In place of the file's.
    pub suites: Vec<PathBuf>,
    /// Each axis that is set replaces the file's, and narrows what the file includes.
    pub axes: Cells,
    pub include: Vec<Cells>,
    /// Left out last, so also from what is included.
    pub exclude: Vec<Cells>,
    pub overrides: Overrides,
}

pub struct Expansion {
    pub cases: Vec<Case>,
    /// Each provider and kind of memory that was asked for and that no case can use, and the reverse.
    pub gaps: Vec<String>,
}

impl Matrix {
    /// Takes a path from the command line: a suite, a folder of suites, or the one matrix file.
    pub fn add(&mut self, path: &Path) -> Result<(), InputError> {
        let dir = path.parent().unwrap_or(path);
        let unless_suite =
            |root: Node| root.get("cases").is_none().then(|| MatrixFile::from_tree(root, dir)).transpose();
        let is_folder = path.is_dir() || shipped::files_in(path).is_some();
        let Some(file) = (if is_folder { None } else { shipped::load(path, unless_suite)? }) else {
            self.suites.push(path.to_owned());
            return Ok(());
        };
        if let Some(first) = self.path.replace(path.to_owned()) {
            let cause = format!("it has no `cases`, so it is a matrix file, and so is {}", first.display());
            return Err(InputError::new(cause).in_file(path).cure("Give one matrix file."));
        }
        self.file = file;
        Ok(())
    }

    pub fn expand(mut self) -> Result<Expansion, InputError> {
        let names = self.resolve()?;
        let own_axes = self.file.axes.as_ref().map(|axes| axes.value.clone()).unwrap_or_default();
        let axes = self.axes.over(&own_axes);
        let included = self.file.include.iter().filter_map(|entry| Some(entry.value.within(&self.axes)?.over(&axes)));
        let parts: Vec<_> = [axes.clone()]
            .into_iter()
            .chain(included)
            .chain(self.include.iter().map(|entry| entry.over(&axes)))
            .collect();

        let suites = if self.suites.is_empty() { &self.file.suites } else { &self.suites };
        if suites.is_empty() {
            let error = InputError::new("the matrix has no suite")
                .cure("List them under `suites`, or name them in the command.");
            return Err(self.path.iter().fold(error, |error, path| error.in_file(path)));
        }
        let providers: IndexSet<_> = parts.iter().flat_map(|part| part.provider.iter().cloned()).collect();
        let sources = suites::load(suites, &providers)?;
        self.check_rules(&own_axes, &sources)?;

        let (mut cases, mut seen, mut placed) = (Vec::new(), HashSet::new(), HashSet::new());
        let mut used = HashSet::new();
        for (number, part) in parts.iter().enumerate() {
            for cell in part.cells(MAX_CASES)? {
                for (index, source) in sources.iter().enumerate() {
                    let Some(cell) = source.place(&cell) else { continue };
                    placed.insert(&source.name);
                    used.extend(cell.provider.clone().into_iter().chain(cell.memory_word()));
                    let covers = |rule: &Cells| rule.covers(&cell, &source.name);
                    let excluded = number == 0 && self.file.exclude.iter().any(|rule| covers(&rule.value))
                        || self.exclude.iter().any(covers);
                    if excluded || !part.admits(&cell, &source.name) || !seen.insert((index, cell.label())) {
                        continue;
                    }
                    if cases.len() == MAX_CASES {
                        return Err(cells::too_large(MAX_CASES));
                    }
                    let mut case = source.case(&cell, &names, &self.overrides)?;
                    let expected = self.file.expected_failures.iter().find(|rule| covers(&rule.value));
                    case.xfail = expected.and_then(|rule| expected_failure(&rule.value)).or(case.xfail);
                    cases.push(case);
                }
            }
        }
        plan::check_names(&cases)?;
        let asked = axes.provider.iter().cloned().chain(axes.memory.iter().map(crate::spec::workload::word));
        let mut gaps: Vec<_> = asked
            .filter(|value| !used.contains(value))
            .map(|value| format!("no case of the suites runs with {value}"))
            .collect();
        let unplaced: IndexSet<_> =
            sources.iter().map(|source| &source.name).filter(|name| !placed.contains(name)).collect();
        if let Some(first) = unplaced.first().filter(|_| self.axes.provider.is_empty() && self.axes.memory.is_empty()) {
            gaps.push(format!(
                "{} cases need a provider or memory that is on no axis, such as {first}",
                unplaced.len()
            ));
        }
        Ok(Expansion { cases, gaps })
    }

    /// Normalizes each value, and resolves the names of builds and environments.
    fn resolve(&mut self) -> Result<Names, InputError> {
        let mut names = Names::of(&self.file);
        for cells in [&mut self.axes].into_iter().chain(&mut self.include).chain(&mut self.exclude) {
            names.resolve(cells, true)?;
        }
        let MatrixFile { axes, include, exclude, expected_failures, .. } = &mut self.file;
        for Located { line, value } in axes.iter_mut().chain(include).chain(exclude).chain(expected_failures) {
            names.resolve(value, false).map_err(|e| e.at(*line).in_file(&self.path.clone().unwrap_or_default()))?;
        }
        Ok(names)
    }

    /// An entry with a typo would silently match nothing, so it is refused.
    fn check_rules(&self, own_axes: &Cells, sources: &[Source]) -> Result<(), InputError> {
        let own = self.file.include.iter().map(|entry| &entry.value);
        let parts: Vec<_> = [own_axes, &self.axes].into_iter().chain(own).chain(&self.include).collect();
        let file = &self.file;
        for Located { line, value } in
            file.axes.iter().chain(&file.include).chain(&file.exclude).chain(&file.expected_failures)
        {
            // The file's entries name cases of its own suites, so they are not checked against others.
            let cases = if self.suites.is_empty() { value.check_cases(sources) } else { Ok(()) };
            let checked = cases.and_then(|()| value.check_values(&parts, sources));
            checked.map_err(|e| e.at(*line).in_file(&self.path.clone().unwrap_or_default()))?;
        }
        let mut flags = self.include.iter().chain(&self.exclude);
        flags.try_for_each(|cells| cells.check_cases(sources).and_then(|()| cells.check_values(&parts, sources)))
    }
}

fn expected_failure(rule: &Cells) -> Option<ExpectedFailure> {
    Some(ExpectedFailure {
        why: rule.reason.as_ref()?.trim().to_owned(),
        fails_with: rule.fails_with.clone(),
        must_fail: true,
    })
}
