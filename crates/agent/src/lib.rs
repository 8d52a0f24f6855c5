//! What the agent and the engine share: the messages between them, the reading of sysfs, and
//! the host's lock.
//!
//! This crate is internal to fabcheck. Its interface may change in any release.

pub mod lock;
pub mod sysfs;
pub mod wire;
