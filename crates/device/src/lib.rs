//! A software EFA device, preloaded in place of libibverbs and libefa.
//!
//! It stands below libfabric's unmodified EFA provider and knows nothing of its protocols.
//! It exports nothing of the C library's, and does nothing until the first verb is called.
//! Dependencies point downwards:
//!
//! - `verbs`: the C entry points and the objects that callers hold.
//! - `runtime`: the process's lock, its service thread, `fork` and `exit`.
//! - `nic`: queue pairs, their rings, and work requests from posting to completion.
//! - `fabric`, `link`, `pipe`, `wire`: finding other processes and exchanging frames with them.
//! - `memory`, `dma`, `counters`, `trace`, `faults`, `model`, `status`, `lock`, `pace`, `os`, `sys`: the parts of those.

mod counters;
mod dma;
mod fabric;
mod faults;
mod link;
mod lock;
mod memory;
mod model;
mod nic;
mod os;
mod pace;
mod pipe;
mod runtime;
mod status;
mod sys;
#[cfg(test)]
mod tests;
mod trace;
mod verbs;
mod wire;

/// AddressSanitizer refuses to start behind a preloaded library, which might hide its `malloc`. This one does not.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const std::ffi::c_char {
    c"verify_asan_link_order=0".as_ptr()
}
