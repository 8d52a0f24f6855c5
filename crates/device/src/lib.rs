//! A software EFA device, preloaded in place of libibverbs and libefa.
//!
//! It stands below libfabric's unmodified EFA provider and knows nothing of its protocols.
//! It exports verbs and nothing else, and does nothing until the first of them is called.
//! Dependencies point downwards:
//!
//! - `verbs`: the C entry points and the objects that callers hold.
//! - `runtime`: the process's lock, its service thread, `fork` and `exit`.
//! - `nic`: queue pairs, and work requests from posting to completion.
//! - `fabric`, `link`, `wire`: finding other processes and exchanging frames with them.
//! - `memory`, `counters`, `trace`, `faults`, `model`, `status`, `os`, `sys`: the parts of those.

mod counters;
mod fabric;
mod faults;
mod link;
mod memory;
mod model;
mod nic;
mod os;
mod runtime;
mod status;
mod sys;
#[cfg(test)]
mod tests;
mod trace;
mod verbs;
mod wire;
