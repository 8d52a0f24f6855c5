//! Scenarios of libfabric calls, and the model of what the manual allows them to see.
//!
//! Start at [`wire`], which is what the sequencer and a rank say to each other.

#![forbid(unsafe_code)]

pub mod bytes;
pub mod wire;
