//! What is kept of a run. Start at [`record::Run`], which is `run.json`, and [`folder::Folder`].

pub mod cluster;
pub mod folder;
pub mod merge;
pub mod outcome;
pub mod record;
pub mod resume;
pub mod shard;
pub mod tally;
