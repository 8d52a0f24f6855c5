//! Copies and fills, checked against the table of allocations.

use std::ptr;
use std::sync::Arc;

use super::error::{Error, INVALID_VALUE, Status, require};
use super::{context, pending, pointer, stream};
use crate::memory::Allocation;

/// What a function's name or a copy's direction says of one of its addresses.
#[derive(Clone, Copy)]
pub enum Side {
    /// Memory that a device can reach: its own, or page-locked host memory.
    Device(usize),
    /// Any memory. With unified addressing CUDA sees for itself which it is.
    Any(usize),
}

impl Side {
    /// Where the bytes can be reached, and what keeps its pages mapped.
    fn checked(self, bytes: usize) -> Result<(usize, Option<Arc<Allocation>>), Error> {
        let (Self::Device(address) | Self::Any(address)) = self;
        let found = pointer::known(address);
        let valid = match &found {
            Some(allocation) => allocation.holds(address, bytes),
            None => address != 0 && matches!(self, Self::Any(_)),
        };
        require(valid, INVALID_VALUE)?;
        Ok((found.as_ref().map_or(address, |allocation| allocation.reach(address) as usize), found))
    }
}

/// # Safety
/// A side that CUDA does not know must be `bytes` of the caller's own memory.
pub unsafe fn copy(to: Side, from: Side, bytes: usize) -> Status {
    // SAFETY: the contracts are the same.
    unsafe { copy_later(to, from, bytes, stream::DEFAULT) }.map(|()| pending::finish())
}

/// Like CUDA, this is done before it returns if either side is pageable memory.
///
/// # Safety
/// As for [`copy`].
pub unsafe fn copy_later(to: Side, from: Side, bytes: usize, stream: usize) -> Status {
    stream::usable(stream)?;
    if bytes > 0 {
        let ((to, target), (from, source)) = (to.checked(bytes)?, from.checked(bytes)?);
        let is_pageable = target.is_none() || source.is_none();
        pending::add(move || {
            let _held = (target, source);
            // SAFETY: each range is in an allocation that is held, or is vouched for by a caller that still waits.
            unsafe { ptr::copy(from as *const u8, to as *mut u8, bytes) }
        });
        if is_pageable {
            pending::finish();
        }
    }
    Ok(())
}

/// Exports a copy function and its form that takes a stream.
macro_rules! export_copy {
    ($name:ident, $name_async:ident, $to:ident, $from:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(to: usize, from: usize, bytes: usize) -> Status {
            // SAFETY: the caller vouches for its host memory.
            unsafe { copy(Side::$to(to), Side::$from(from), bytes) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name_async(to: usize, from: usize, bytes: usize, stream: usize) -> Status {
            // SAFETY: the caller vouches for its host memory.
            unsafe { copy_later(Side::$to(to), Side::$from(from), bytes, stream) }
        }
    };
}

export_copy!(cuMemcpy, cuMemcpyAsync, Any, Any);
export_copy!(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, Device, Any);
export_copy!(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, Any, Device);
export_copy!(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, Device, Device);

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyPeer(to: usize, to_context: usize, from: usize, from_context: usize, bytes: usize) -> Status {
    cuMemcpyPeerAsync(to, to_context, from, from_context, bytes, stream::DEFAULT).map(|()| pending::finish())
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyPeerAsync(
    to: usize,
    to_context: usize,
    from: usize,
    from_context: usize,
    bytes: usize,
    stream: usize,
) -> Status {
    context::live(to_context)?;
    context::live(from_context)?;
    // SAFETY: device sides are checked against the table.
    unsafe { copy_later(Side::Device(to), Side::Device(from), bytes, stream) }
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemsetD8_v2(address: usize, value: u8, bytes: usize) -> Status {
    cuMemsetD8Async(address, value, bytes, stream::DEFAULT).map(|()| pending::finish())
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8Async(address: usize, value: u8, bytes: usize, stream: usize) -> Status {
    stream::usable(stream)?;
    if bytes > 0 {
        let (start, target) = Side::Device(address).checked(bytes)?;
        pending::add(move || {
            let _held = target;
            // SAFETY: the range is in an allocation that is held.
            unsafe { (start as *mut u8).write_bytes(value, bytes) }
        });
    }
    Ok(())
}
