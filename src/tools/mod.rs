//! What is built on the engine and on stored runs: a module for each command that is more than a run.

pub mod bench;
pub mod checker;
pub mod cluster;
pub mod compare;
pub mod doctor;
pub mod explore;
pub mod lab_exec;
pub mod map;
pub mod mutate;
pub mod relay;
pub mod report;
