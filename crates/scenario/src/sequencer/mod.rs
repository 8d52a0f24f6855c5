//! Takes a scenario's steps in order, by telling ranks which calls to make, and shows the model what they saw.
//!
//! Start at [`run`]. The caller provides the processes, as [`Ranks`].

mod addresses;
mod buffers;
mod info;
mod link;
mod open;
mod operands;
mod post;
mod ranks;
mod runner;
mod shape;
mod steps;
mod wait;
mod world;

pub use operands::WRONG_KEY_BITS;
pub use ranks::{Answer, Ranks};
pub use runner::{Outcome, run, run_once};
pub use world::{Config, Known, Trouble};
