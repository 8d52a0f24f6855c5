//! What CUDA says about an address. libfabric finds device buffers, and stale registrations, so.

use std::ffi::{c_int, c_uint, c_void};
use std::slice;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::device;
use super::error::{INVALID_VALUE, NOT_FOUND, Status, require};
use crate::Out;
use crate::memory::{self, Allocation};

const CONTEXT: c_int = 1;
const MEMORY_TYPE: c_int = 2;
const DEVICE_POINTER: c_int = 3;
const HOST_POINTER: c_int = 4;
const SYNC_MEMOPS: c_int = 6;
const BUFFER_ID: c_int = 7;
const IS_MANAGED: c_int = 8;
const DEVICE_ORDINAL: c_int = 9;
const RANGE_START_ADDR: c_int = 11;
const RANGE_SIZE: c_int = 12;

const MEMORY_TYPE_HOST: c_int = 1;
const MEMORY_TYPE_DEVICE: c_int = 2;
const INVALID_DEVICE_ORDINAL: c_int = -2;

/// The allocation that `address` points into, if CUDA knows of it.
pub fn known(address: usize) -> Option<Arc<Allocation>> {
    memory::find(address).filter(|allocation| allocation.context().is_some())
}

/// Writes one attribute in its own width; for unknown memory, the attribute's null value.
///
/// # Safety
/// `out` is null or has room for the attribute's documented type.
unsafe fn write_attribute(out: *mut c_void, attribute: c_int, address: usize, found: Option<&Allocation>) -> Status {
    enum Value {
        Int(c_int),
        Word(usize),
    }
    use Value::{Int, Word};
    let context = found.and_then(Allocation::context);
    let value = match attribute {
        CONTEXT => Word(context.map_or(0, |context| context.handle)),
        MEMORY_TYPE => Int(match found.map(Allocation::on_cuda_device) {
            Some(true) => MEMORY_TYPE_DEVICE,
            Some(false) => MEMORY_TYPE_HOST,
            None => 0,
        }),
        DEVICE_POINTER => Word(found.map_or(0, |_| address)),
        HOST_POINTER if found.is_some_and(Allocation::on_cuda_device) => Word(0),
        HOST_POINTER => Word(address),
        SYNC_MEMOPS => Int(found.is_some_and(|a| a.sync_memops.load(Ordering::Relaxed)).into()),
        BUFFER_ID => Word(found.map_or(0, |a| a.id as usize)),
        IS_MANAGED => Int(0),
        DEVICE_ORDINAL => Int(context.map_or(INVALID_DEVICE_ORDINAL, |context| context.device)),
        RANGE_START_ADDR => Word(found.map_or(0, |a| a.base)),
        RANGE_SIZE => Word(found.map_or(0, |a| a.bytes)),
        _ => return Err(INVALID_VALUE),
    };
    require(!out.is_null(), INVALID_VALUE)?;
    // SAFETY: `out` is not null, and the value has the attribute's documented width.
    unsafe {
        match value {
            Int(value) => out.cast::<c_int>().write_unaligned(value),
            Word(value) => out.cast::<usize>().write_unaligned(value),
        }
    }
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuPointerGetAttribute(out: *mut c_void, attribute: c_int, address: usize) -> Status {
    device::initialized()?;
    let found = known(address).ok_or(INVALID_VALUE)?;
    require(!(attribute == HOST_POINTER && found.on_cuda_device()), INVALID_VALUE)?;
    // SAFETY: the caller gives room for the attribute.
    unsafe { write_attribute(out, attribute, address, Some(&found)) }
}

/// Unlike the singular form, this succeeds for memory that CUDA does not know.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuPointerGetAttributes(
    count: c_uint,
    attributes: *const c_int,
    outs: *const *mut c_void,
    address: usize,
) -> Status {
    device::initialized()?;
    require(!attributes.is_null() && !outs.is_null(), INVALID_VALUE)?;
    let found = known(address);
    // SAFETY: the caller gives `count` attributes, and room for each.
    unsafe {
        let attributes = slice::from_raw_parts(attributes, count as usize);
        let outs = slice::from_raw_parts(outs, count as usize);
        for (&attribute, &out) in attributes.iter().zip(outs) {
            write_attribute(out, attribute, address, found.as_deref())?;
        }
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuPointerSetAttribute(value: Option<&c_int>, attribute: c_int, address: usize) -> Status {
    device::initialized()?;
    require(attribute == SYNC_MEMOPS, INVALID_VALUE)?;
    let on = *value.ok_or(INVALID_VALUE)? != 0;
    let found = known(address).ok_or(INVALID_VALUE)?;
    found.sync_memops.store(on, Ordering::Relaxed);
    Ok(())
}

/// Either out-parameter may be null.
#[unsafe(no_mangle)]
extern "C" fn cuMemGetAddressRange_v2(base: Out<usize>, bytes: Out<usize>, address: usize) -> Status {
    device::initialized()?;
    let found = known(address).ok_or(NOT_FOUND)?;
    for (out, value) in [(base, found.base), (bytes, found.bytes)] {
        if let Some(out) = out {
            out.write(value);
        }
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetHandleForAddressRange(
    fd: Out<c_int>,
    address: usize,
    bytes: usize,
    kind: c_int,
    _: u64,
) -> Status {
    const DMA_BUF: c_int = 1;
    device::initialized()?;
    let found = known(address).filter(|found| found.on_cuda_device() && kind == DMA_BUF).ok_or(INVALID_VALUE)?;
    fd.ok_or(INVALID_VALUE)?.write(found.export(address, bytes).ok_or(INVALID_VALUE)?);
    Ok(())
}
