//! The files that users write: hosts files and suites.
//!
//! Every one goes the same way: [`text`] decodes it, [`yaml`] makes a tree that keeps line
//! numbers, and [`de`] turns the tree into types.

pub mod de;
pub mod env;
pub mod faults;
pub mod hostlist;
pub mod hosts;
pub mod lab;
pub mod matrix;
pub mod protocol;
pub mod suite;
pub mod template;
pub mod text;
pub mod workload;
pub mod yaml;
