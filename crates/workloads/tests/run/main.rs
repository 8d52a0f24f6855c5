//! The binary, run as users run it, on real libfabric over loopback and shared memory.
//!
//! `FABCHECK_LIBFABRICS` (library folders, separated by colons) adds versions beside the system's.
//! `FABCHECK_HMEM_LIBFABRIC` (a library folder) adds device memory.

mod devices;
mod failures;
mod harness;
mod multi_lat;
mod pingpong;
mod transfers;
