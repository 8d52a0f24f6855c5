//! The engine behind the `fabcheck` command and the Python package.
//!
//! The stable interfaces are the command line, the files and the Python package. This crate's
//! items are public only so that those can be built from it. `docs/architecture.md` maps them.
#![doc(hidden)]
#![forbid(unsafe_code)]

pub mod base;
pub mod cli;
pub mod engine;
pub mod fabtests;
pub mod hosts;
pub mod judge;
pub mod spec;
pub mod store;
pub mod tools;
