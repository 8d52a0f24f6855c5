//! The suites that ship inside fabcheck, for where it runs without its source.
//!
//! `suites/NAME.yaml` means the shipped suite only where there is no such file.

use std::path::{Path, PathBuf};

use crate::base::error::InputError;
use crate::spec::yaml::{self, Node};

const SUITES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/suites.rs"));

/// Like [`yaml::load`].
pub fn load<T>(path: &Path, interpret: impl FnOnce(Node) -> Result<T, InputError>) -> Result<T, InputError> {
    match SUITES.iter().find(|(shipped, _)| path == Path::new(shipped) && !path.exists()) {
        Some((_, text)) => yaml::parse(text).and_then(interpret).map_err(|e| e.in_file(path)),
        None => yaml::load(path, interpret),
    }
}

/// The shipped suites in `folder`, such as `suites`, if no such folder is on disk.
pub fn files_in(folder: &Path) -> Option<Vec<PathBuf>> {
    let paths = SUITES.iter().map(|(path, _)| PathBuf::from(path));
    let files: Vec<_> = paths.filter(|path| path.parent() == Some(folder)).collect();
    (!files.is_empty() && !folder.exists()).then_some(files)
}
