//! The counter checker: reads counters here or on hosts, and stores, shows and judges them.
//!
//! [`source`] reads hosts and [`command`] runs a program. The rest is pure.

pub mod check;
pub mod command;
pub mod render;
pub mod sample;
pub mod sheet;
pub mod source;
mod statistic;
