//! Runs `fabcheck` as a user does. It is one program, so that the crate is linked once and no core
//! waits for a file's slowest test. `cargo test --test cli ssh::` runs one file's tests.

#[macro_use]
#[path = "../common/mod.rs"]
mod common;

mod agent;
mod arch;
mod bench;
mod bench_gate;
mod bench_model;
mod cluster;
mod compare;
mod counters;
mod doctor;
mod evidence;
mod explore;
mod first_run;
mod host_api;
mod input_files;
mod lab;
mod layers;
mod leftovers;
mod matrix;
mod mutate;
mod other_programs;
mod protocol;
mod released;
mod report;
mod roles;
mod run;
mod runt;
mod scenarios;
mod skips;
mod slurm;
mod snapshots;
mod ssh;
mod stored;
mod verdicts;
mod workloads;
