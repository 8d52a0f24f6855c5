//! The suites that ship inside fabcheck, for where it runs without its source.
//!
//! `suites/NAME.yaml` means the shipped suite only where there is no such file.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::base::error::InputError;
use crate::base::text;
use crate::spec::yaml::{self, Node};

const SUITES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/suites.rs"));

/// The text of a file, which may be a shipped one.
pub fn text(path: &Path) -> Result<String, InputError> {
    let shipped = SUITES.iter().find(|(shipped, _)| path == Path::new(shipped) && !path.exists());
    shipped.map_or_else(|| text::read(path, text::MAX_BYTES), |(_, text)| Ok((*text).to_owned()))
}

/// Like [`yaml::load`].
pub fn load<T>(path: &Path, interpret: impl FnOnce(Node) -> Result<T, InputError>) -> Result<T, InputError> {
    yaml::parse(&text(path)?).and_then(interpret).map_err(|e| e.in_file(path))
}

/// Each of `paths` that is a file, and the `.yaml` and `.yml` files in each that is a folder.
pub fn yaml_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>, InputError> {
    let mut files = IndexMap::new();
    for path in paths {
        let mut found = files_in(path).unwrap_or_else(|| vec![path.clone()]);
        if let Ok(entries) = path.read_dir() {
            let is_suite = |file: &PathBuf| file.extension().is_some_and(|end| end == "yaml" || end == "yml");
            found = entries
                .flatten()
                .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
                .map(|entry| entry.path())
                .filter(is_suite)
                .collect();
            found.sort();
        }
        if found.is_empty() {
            return Err(InputError::new("the folder has no .yaml file").in_file(path));
        }
        files.extend(found.into_iter().map(|file| (file.canonicalize().unwrap_or_else(|_| file.clone()), file)));
    }
    Ok(files.into_values().collect())
}

/// The shipped suites in `folder`, such as `suites`, if no such folder is on disk.
pub fn files_in(folder: &Path) -> Option<Vec<PathBuf>> {
    let paths = SUITES.iter().map(|(path, _)| PathBuf::from(path));
    let files: Vec<_> = paths.filter(|path| path.parent() == Some(folder)).collect();
    (!files.is_empty() && !folder.exists()).then_some(files)
}
