//! The pure parts of `fabcheck explore`. Nothing here starts a process or calls libfabric.
//!
//! | Module | Job |
//! |---|---|
//! | [`generate`] | Draws a [`Plan`] from a seed. Start here |
//! | [`legal`] | Says whether an application may take a plan's steps. All that is generated or shrunk passes it |
//! | [`shrink`] | Makes a plan smaller for as long as it fails alike |
//! | [`alike`] | Says which findings are one |
//! | [`program`] | Writes the calls of a run as a C program |

#![forbid(unsafe_code)]

pub mod alike;
pub mod generate;
pub mod legal;
mod plan;
mod profile;
pub mod program;
pub mod shrink;

pub use plan::{Conditions, Plan, Variables};
pub use profile::{Family, Profile};
