//! Finds the build of the agent, or of the workloads, that a host can run.

use std::path::PathBuf;
use std::sync::OnceLock;

use crate::base::payload::Payload;
use crate::spec::hosts::HostSpec;

const VARIABLE: &str = "FABCHECK_AGENTS";

static PACKAGED: OnceLock<PathBuf> = OnceLock::new();

/// Names the folder in which the Python package carries the programs, with a folder for each architecture.
pub fn also_look_in(dir: PathBuf) {
    let _ = PACKAGED.set(dir);
}

/// The one that the hosts file supplies, fabcheck's own, or one in a folder named after `arch`.
pub fn for_host(spec: &HostSpec, embedded: &Payload, arch: &str) -> Result<Payload, String> {
    let dir = spec.agent.clone().or_else(|| {
        // The host has named `arch`, and must not be able to name any other folder with it.
        let foreign = embedded.arch() != arch && arch.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        folders().map(|dir| dir.join(arch)).find(|dir| foreign && dir.is_dir())
    });
    let program = dir.as_ref().map_or_else(|| Ok(embedded.clone()), |dir| embedded.supplied_in(dir))?;
    if program.arch() == arch {
        return Ok(program);
    }
    let file = dir.unwrap_or_default().join(program.file);
    let cure = format!(
        "Build it with `make agent ARCH={arch}`. Give the folder as this host's `agent`, or the one above it as {VARIABLE}."
    );
    Err(format!("it is {arch}, but {} is built for {}\n  {cure}", file.display(), program.arch()))
}

/// The Python package's, and `agents` beside the program or above it as in `target/`, unless the variable names a folder.
fn folders() -> impl Iterator<Item = PathBuf> {
    let program = std::env::current_exe().unwrap_or_default();
    let beside = program.ancestors().skip(1).take(2).map(|dir| dir.join("agents"));
    let near = || PACKAGED.get().cloned().into_iter().chain(beside).collect();
    std::env::var_os(VARIABLE).filter(|dir| !dir.is_empty()).map_or_else(near, |dir| vec![dir.into()]).into_iter()
}
