//! The counter checker: reads counters here or on hosts, and stores, shows and judges them.
//!
//! Start at [`run`]. [`source`] reads hosts and [`command`] runs a program. The rest is pure.

pub mod check;
pub mod render;
pub mod run;
pub mod sample;
pub mod sheet;
pub mod source;
mod statistic;
