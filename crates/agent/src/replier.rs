//! The way back to the engine.

use std::fs::File;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use fabcheck_agent::wire::{self, Reply};

/// Answers one request.
#[derive(Clone)]
pub struct Replier {
    pub out: Arc<Mutex<File>>,
    pub id: u64,
}

impl Replier {
    pub fn send(&self, reply: Reply) {
        self.send_with(reply, &[]);
    }

    /// A failed write means that the engine is gone, which the request loop sees for itself.
    pub fn send_with(&self, reply: Reply, payload: &[u8]) {
        let _ = wire::write(&mut *self.out.lock().unwrap_or_else(PoisonError::into_inner), self.id, &reply, payload);
    }

    pub fn answer(&self, result: io::Result<Reply>) {
        self.send(result.unwrap_or_else(|e| Reply::Failed(e.to_string())));
    }
}
