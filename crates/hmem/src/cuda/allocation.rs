//! Allocating, registering and freeing device memory and page-locked host memory.

use std::ffi::c_uint;

use super::error::{HOST_MEMORY_ALREADY_REGISTERED, HOST_MEMORY_NOT_REGISTERED};
use super::error::{INVALID_VALUE, OUT_OF_MEMORY, Status, require};
use super::{context, device, pending};
use crate::Out;
use crate::memory::{self, Context, Kind};

fn allocate(address: Out<usize>, bytes: usize, kind: fn(Context) -> Kind) -> Status {
    let kind = kind(context::current()?);
    let address = address.ok_or(INVALID_VALUE)?;
    require(bytes > 0, INVALID_VALUE)?;
    address.write(memory::allocate(bytes, kind, matches!(kind, Kind::Cuda(_))).ok_or(OUT_OF_MEMORY)?.base);
    Ok(())
}

fn free(address: usize, expected: fn(Kind) -> bool) -> Status {
    device::initialized()?;
    pending::finish();
    require(address == 0 || memory::release(address, expected).is_some(), INVALID_VALUE)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemAlloc_v2(address: Out<usize>, bytes: usize) -> Status {
    allocate(address, bytes, Kind::Cuda)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemFree_v2(address: usize) -> Status {
    free(address, |kind| matches!(kind, Kind::Cuda(_)))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocHost_v2(address: Out<usize>, bytes: usize) -> Status {
    cuMemHostAlloc(address, bytes, 0)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemHostAlloc(address: Out<usize>, bytes: usize, flags: c_uint) -> Status {
    // Portable, device-mapped and write-combined, none of which changes anything here.
    const KNOWN_FLAGS: c_uint = 0b111;
    require(flags & !KNOWN_FLAGS == 0, INVALID_VALUE)?;
    allocate(address, bytes, Kind::CudaHost)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemFreeHost(address: usize) -> Status {
    free(address, |kind| matches!(kind, Kind::CudaHost(_)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemHostRegister_v2(address: usize, bytes: usize, _flags: c_uint) -> Status {
    let context = context::current()?;
    require(address != 0 && bytes != 0 && address.checked_add(bytes).is_some(), INVALID_VALUE)?;
    require(memory::register(address, bytes, context), HOST_MEMORY_ALREADY_REGISTERED)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemHostUnregister(address: usize) -> Status {
    device::initialized()?;
    pending::finish();
    let released = memory::release(address, |kind| matches!(kind, Kind::CudaRegistered(_)));
    require(released.is_some(), HOST_MEMORY_NOT_REGISTERED)
}
