//! The CUDA driver API, the part of the runtime API that libfabric and fabtests use, and NVML.
//!
//! The driver functions keep the real preconditions (`cuInit`, a current context), so that code
//! which forgets one fails here as it would on a GPU. The runtime is a thin layer over them.

mod allocation;
mod context;
mod copy;
mod device;
mod error;
mod ipc;
mod pending;
mod pointer;
mod runtime;
mod stream;
