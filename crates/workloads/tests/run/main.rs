//! The binary, run as users run it, on real libfabric over loopback and shared memory.

mod clients;
mod devices;
mod failures;
mod harness;
mod multi_lat;
mod pingpong;
mod rank;
mod rules;
mod transfers;
