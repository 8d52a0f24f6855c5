//! The files that users write, and the instance profiles that they can name.
//!
//! Start at [`plan::Case`]. Every file goes the same way: `base::text` decodes it, [`yaml`] makes a tree that keeps line
//! numbers, and [`de`] turns the tree into types.

pub mod counters;
pub mod de;
pub mod env;
pub mod expr;
pub mod faults;
pub mod hostlist;
pub mod hosts;
pub mod known_fault;
pub mod lab;
pub mod matrix;
pub mod model;
pub mod plan;
pub mod profiles;
pub mod protocol;
mod provider;
pub mod scenario;
pub mod schema;
pub mod shipped;
pub mod suite;
pub mod template;
pub mod traffic;
pub mod workload;
pub mod yaml;
