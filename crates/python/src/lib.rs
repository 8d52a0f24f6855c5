//! The native half of the Python package. Only `bindings` knows Python.
//!
//! Start at [`site`], which has one process's pool and lease. [`case`] runs a case given as data, [`counters`] ties
//! reads to the engine's meters, and [`broker`] serves the `ssh` calls of an existing pytest suite. What a test did
//! is kept in its [`journal`].
#![forbid(unsafe_code)]

// An extension module leaves Python's symbols open, so a test program cannot link it.
#[cfg(not(test))]
mod bindings;
pub mod broker;
pub mod case;
pub mod command;
pub mod counters;
pub mod forced;
#[path = "shim/frame.rs"]
pub mod frame;
pub mod journal;
pub mod reads;
pub mod shell;
pub mod site;
pub mod suite;

use std::sync::{Mutex, MutexGuard, PoisonError};

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
