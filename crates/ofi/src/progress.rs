//! A second thread that drives a completion queue's progress, and takes no entry.

use crate::cq::CompletionQueue;
use crate::error::Result;
use crate::object::{Object, Shared, operation};
use crate::sys;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

/// The domain must be `FI_THREAD_SAFE`. Dropping it ends the thread, and must come before the queue is closed.
pub struct ProgressThread {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl ProgressThread {
    pub fn start(queue: &CompletionQueue) -> Result<Self> {
        let (cq, stop) = (Shared(queue.fid().raw::<sys::fid_cq>()?), Arc::new(AtomicBool::new(false)));
        let stopped = stop.clone();
        let thread = thread::spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                // SAFETY: the queue stays open, and a count of 0 writes nothing.
                let _: isize = unsafe { operation!((*cq.get()).ops, read(cq.get(), null_mut(), 0)) };
                thread::sleep(std::time::Duration::from_micros(20));
            }
        });
        Ok(Self { stop, thread: Some(thread) })
    }
}

impl Drop for ProgressThread {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        drop(self.thread.take().map(JoinHandle::join));
    }
}
