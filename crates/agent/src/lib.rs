//! What the agent and the engine share. Start at [`wire`], the messages between them.
//!
//! This crate is internal to fabcheck. Its interface may change in any release.

pub mod child;
pub mod emulated;
pub mod lock;
pub mod netlink;
pub mod owners;
pub mod process;
pub mod sysfs;
pub mod wire;
