//! The engine behind the `fabcheck` command and the Python package.
//!
//! The stable interfaces are the command line, the files and the Python package. This crate's
//! items are public only so that those can be built from it. `docs/architecture.md` maps them.
#![doc(hidden)]
#![forbid(unsafe_code)]

pub mod bench;
pub mod cancel;
pub mod checker;
pub mod cli;
pub mod compare;
pub mod config;
pub mod counters;
mod digest;
pub mod doctor;
pub mod error;
pub mod expr;
pub mod host;
pub mod lab;
pub mod matrix;
pub mod model;
pub mod mutate;
mod payload;
pub mod plan;
pub mod print;
pub mod protocol;
pub mod quote;
pub mod record;
pub mod report;
pub mod results;
pub mod run;
pub mod side;
pub mod site;
pub mod slurm;
pub mod trace;
pub mod units;
pub mod verdict;
