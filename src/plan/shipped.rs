//! The suites that ship inside fabcheck, for where it runs without its source.
//!
//! `suites/NAME.yaml` means the shipped suite only where there is no such file.

use std::path::{Path, PathBuf};

use crate::config::suite::{self, Variant};
use crate::config::yaml;
use crate::error::InputError;

const SUITES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/suites.rs"));

pub fn load(path: &Path) -> Result<Vec<Variant>, InputError> {
    match SUITES.iter().find(|(shipped, _)| path == Path::new(shipped) && !path.exists()) {
        Some((_, text)) => yaml::parse(text).and_then(suite::from_tree).map_err(|e| e.in_file(path)),
        None => suite::load(path),
    }
}

/// Every shipped suite, if `folder` stands for them.
pub fn files_in(folder: &Path) -> Option<Vec<PathBuf>> {
    (folder == Path::new("suites") && !folder.exists()).then(|| SUITES.iter().map(|(path, _)| path.into()).collect())
}
