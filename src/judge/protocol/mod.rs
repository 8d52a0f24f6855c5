//! Names the EFA protocol that moved a case's bytes, from the counters alone. It is pure.
//!
//! Each protocol predicts counters from the message size, the count and the runt size. The answer
//! is every protocol whose prediction fits, so where two fit, both are named and neither is chosen.

mod explain;
mod infer;
pub mod map;
#[cfg(test)]
mod tests;

pub use self::explain::{checks, hint};
pub use self::infer::{Shown, infer};
pub use crate::spec::protocol::Protocol;
pub use crate::spec::traffic::Traffic;
