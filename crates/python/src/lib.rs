//! The native half of the Python package.
//!
//! Only `bindings` knows Python. [`site`] keeps the connections and locks of one process, [`case`]
//! runs a case given as data, and [`broker`] serves the `ssh` calls of an existing pytest suite.
#![forbid(unsafe_code)]

// An extension module leaves Python's symbols open, so a test program cannot link it.
#[cfg(not(test))]
mod bindings;
pub mod broker;
pub mod case;
pub mod command;
pub mod evidence;
#[path = "shim/frame.rs"]
pub mod frame;
pub mod shell;
pub mod site;
pub mod turns;
pub mod wiring;

use std::sync::{Mutex, MutexGuard, PoisonError};

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
