//! Tests the built library as libfabric meets it: by `dlopen` of a vendor's name, through the C ABI.

#[macro_use]
mod harness;

mod cuda;
mod gdrcopy;
mod ipc;
mod neuron;
