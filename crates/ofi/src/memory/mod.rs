//! Memory for transfers, on the host or on a device. Start at [`Buffer`].

mod buffer;
pub mod cuda;
pub mod gdrcopy;
pub mod neuron;
mod pages;

pub use buffer::{Buffer, Memory, Span};
