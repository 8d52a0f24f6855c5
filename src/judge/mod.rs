//! Turns evidence into verdicts, and reaches no host. Start at [`verdict::judge`].

pub mod counters;
pub mod diagnosis;
pub mod protocol;
pub mod results;
pub mod sanitizers;
pub mod scenarios;
pub mod trace;
pub mod variables;
pub mod verdict;
