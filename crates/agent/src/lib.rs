//! What the agent and the engine share: the messages between them, and the reading of sysfs.
//!
//! This crate is internal to fabcheck. Its interface may change in any release.

pub mod sysfs;
pub mod wire;
