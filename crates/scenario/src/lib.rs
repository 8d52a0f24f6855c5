//! Scenarios of libfabric calls, and the model of what the manual allows them to see.
//!
//! | Module | Job |
//! |---|---|
//! | `language` | Reads a scenario's steps, and expands its `for` |
//! | `sequencer` | Takes the steps in order, by telling ranks which calls to make |
//! | `model` | Judges what the ranks saw. `model::Rule` lists its checks |
//! | [`wire`] | What the sequencer and a rank say to each other |
//!
//! Start at `sequencer::Runner`. Nothing here starts a process or calls libfabric.

#![forbid(unsafe_code)]

#[cfg(feature = "model")]
pub mod abi;
pub mod allocator;
pub mod bytes;
#[cfg(feature = "model")]
pub mod language;
#[cfg(feature = "model")]
pub mod model;
#[cfg(feature = "model")]
pub mod sequencer;
pub mod wire;
