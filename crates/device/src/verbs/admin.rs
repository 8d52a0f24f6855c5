//! The admin queue: making, changing or destroying an object is one command, and is counted.

use super::device::model_of;
use super::{code, object};
use crate::counters::{Count, Counts};
use crate::nic::Nic;
use crate::runtime;
use crate::status::Errno;
use crate::sys::ibv_context;
use std::ffi::c_int;

/// Counts a command that ended with `result`, on the context's device.
unsafe fn count<T>(
    context: *mut ibv_context,
    result: Result<T, Errno>,
    on_failure: impl FnOnce(&Counts),
) -> Result<T, Errno> {
    // SAFETY: the context is open.
    let gid = unsafe { model_of(context).gid };
    let _ = runtime::with(|nic| {
        nic.count(gid, |counts| {
            counts.submitted_cmds.add(1);
            counts.completed_cmds.add(1);
            if result.is_err() {
                counts.cmds_err.add(1);
                on_failure(counts);
            }
        });
        Ok(())
    });
    result
}

/// Runs `body` as a command.
pub(super) unsafe fn command(context: *mut ibv_context, body: impl FnOnce(&mut Nic) -> Result<(), Errno>) -> c_int {
    // SAFETY: the context is open.
    code(unsafe { count(context, runtime::with(body), |_| {}) })
}

/// Runs `make` as a command, whose failure is also counted in `errors`. It runs outside the
/// device's lock, since making a queue pair may fork.
pub(super) unsafe fn create<T, C>(
    context: *mut ibv_context,
    errors: fn(&Counts) -> Option<&Count>,
    make: impl FnOnce() -> Result<Box<T>, Errno>,
) -> *mut C {
    // SAFETY: the context is open.
    object(unsafe { count(context, make(), |counts| errors(counts).into_iter().for_each(|count| count.add(1))) })
}

/// Runs `undo` as a command and, if that works, frees the caller's object.
pub(super) unsafe fn destroy<T>(
    context: *mut ibv_context,
    object: *mut T,
    undo: impl FnOnce(&mut Nic) -> Result<(), Errno>,
) -> c_int {
    // SAFETY: the context is open, and the object is a box that the caller is done with.
    code(unsafe { count(context, runtime::with(undo), |_| {}).map(|()| drop(Box::from_raw(object))) })
}
