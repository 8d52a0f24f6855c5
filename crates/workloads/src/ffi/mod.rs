//! The edge to C. All `unsafe` is here, and every library but libc is loaded at run time.

pub mod buffer;
pub mod cuda;
mod dynamic;
pub mod efadv;
pub mod endpoint;
pub mod gdrcopy;
pub mod info;
pub mod libfabric;
pub mod neuron;
mod objects;
pub mod os;

#[allow(warnings, unsafe_op_in_unsafe_fn, clippy::all, clippy::undocumented_unsafe_blocks)]
mod sys {
    include!(concat!(env!("OUT_DIR"), "/libfabric.rs"));
}

use std::ffi::{CStr, c_char};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Held while a thread queries providers or opens an endpoint. They number their endpoints and set
/// up shared state, as EFA 1.17 does in its first `fi_getinfo`, without locks of their own.
fn alone() -> MutexGuard<'static, ()> {
    static SETTING_UP: Mutex<()> = Mutex::new(());
    SETTING_UP.lock().unwrap_or_else(PoisonError::into_inner)
}

/// # Safety
/// `text` is null or a C string.
unsafe fn string(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}
