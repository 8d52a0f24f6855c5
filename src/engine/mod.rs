//! Runs cases on hosts. The command line, Python, the checker and the benchmarks all come here.
//!
//! From the top: a [`session`] is a whole run, which takes a [`survey`] and has a [`schedule`] spread cases over the pairs of a
//! [`testbed`]. Each try of a [`case`] takes a [`lease`] on its hosts, has [`prepare`] say whether they can run it,
//! and runs its programs as a [`group`] while [`measure`] reads the counters. The [`pool`] has the connections.

pub mod attempt;
pub mod case;
pub mod group;
pub mod lease;
pub mod machine;
pub mod measure;
pub mod pool;
pub mod prepare;
pub mod ranks;
mod scenarios;
pub mod schedule;
pub mod session;
pub mod survey;
pub mod testbed;
pub mod verify;
