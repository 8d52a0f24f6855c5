//! Asynchronous work. It is done as late as CUDA allows, so that a missing synchronization shows.

use std::sync::Mutex;

use crate::lock;

type Work = Box<dyn FnOnce() + Send>;

/// All streams share it, so waiting for one finishes the work of the others too.
static QUEUE: Mutex<Vec<Work>> = Mutex::new(Vec::new());
/// Held while work is done, so that a second thread does not return before it is.
static WORKING: Mutex<()> = Mutex::new(());
/// A real stream's queue is finite as well.
const MAX_QUEUED: usize = 1024;

pub fn add(work: impl FnOnce() + Send + 'static) {
    let mut queue = lock(&QUEUE);
    queue.push(Box::new(work));
    if queue.len() > MAX_QUEUED {
        drop(queue);
        finish();
    }
}

pub fn finish() {
    let _working = lock(&WORKING);
    let queued = std::mem::take(&mut *lock(&QUEUE));
    queued.into_iter().for_each(|work| work());
}
