//! A host's own libfabric, 1.17 or later, and its device memory. Every library is loaded at run time.
//!
//! Start at [`Info`], whose entries open a [`Fabric`] and a [`Domain`]. The domain opens the rest, and
//! [`Endpoint::post`] makes every data transfer call.
//!
//! This is a binding for tests of providers. So flags and enums are libfabric's own numbers, from [`sys`], and are
//! passed on unchecked, and so is a call that the manual tells a provider to refuse. What the binding does ensure:
//!
//! - An object keeps alive what it was opened from or bound to, and each [`Buffer`] that it was given.
//! - A range is checked against its buffer.
//! - Any other memory that libfabric writes to has guard bytes around it: see [`Error::Overrun`].
//! - Vectors and attributes are overwritten when their call returns, so that a provider that keeps one is found out.

mod av;
mod counter;
mod cq;
mod domain;
mod dynamic;
pub mod efadv;
mod endpoint;
mod error;
mod info;
mod library;
pub mod memory;
mod object;
mod post;
mod progress;
mod scratch;

pub use av::{AddressVector, Inserted};
pub use counter::Counter;
pub use cq::{CompletionQueue, Entry, ErrorEntry, Read, Wait};
pub use domain::{Domain, Fabric, MemoryRegion, RegisterForm, Registration};
pub use endpoint::Endpoint;
pub use error::{Error, Result};
pub use info::Info;
pub use library::{Build, Libfabric};
pub use memory::{Buffer, Memory, Span};
pub use object::Object;
pub use post::{Form, Post, Remote, Segment, Verb};
pub use progress::ProgressThread;
pub use scratch::{Output, UNWRITTEN};

/// The constants and types of libfabric's headers.
#[allow(warnings, unsafe_op_in_unsafe_fn, clippy::all, clippy::undocumented_unsafe_blocks)]
pub mod sys {
    include!(concat!(env!("OUT_DIR"), "/libfabric.rs"));
}

use std::ffi::{CStr, c_char};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Held while a thread queries providers or opens objects. Providers number their endpoints and set up shared state,
/// as EFA 1.17 does in its first `fi_getinfo`, without locks of their own.
fn setup_lock() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    LOCK.lock().unwrap_or_else(PoisonError::into_inner)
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
