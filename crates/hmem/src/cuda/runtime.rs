//! The CUDA runtime API: the driver's functions, with initialization and a context made implicit.

use std::ffi::{c_int, c_uint};

use super::copy::{self, Side};
use super::error::{INVALID_MEMCPY_DIRECTION, INVALID_VALUE, Status, give, require};
use super::{allocation, context, device, ipc, pending, stream};
use crate::Out;
use crate::inventory::VISIBLE_CUDA_DEVICES;

/// The runtime works in the thread's current context, or else in device 0's primary one.
fn enter() -> Status {
    context::current().map(drop).or_else(|_| cudaSetDevice(0))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetDeviceCount(count: Out<c_int>) -> Status {
    give(count, *VISIBLE_CUDA_DEVICES as c_int)?;
    device::cuInit(0)
}

#[unsafe(no_mangle)]
extern "C" fn cudaSetDevice(device: c_int) -> Status {
    device::cuInit(0)?;
    context::bind_for_runtime(device)
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetDevice(device: Out<c_int>) -> Status {
    enter()?;
    context::cuCtxGetDevice(device)
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceSynchronize() -> Status {
    enter().map(|()| pending::finish())
}

#[unsafe(no_mangle)]
extern "C" fn cudaMalloc(address: Out<usize>, bytes: usize) -> Status {
    enter()?;
    match bytes {
        0 => give(address, 0),
        _ => allocation::cuMemAlloc_v2(address, bytes),
    }
}

#[unsafe(no_mangle)]
extern "C" fn cudaFree(address: usize) -> Status {
    enter()?;
    allocation::cuMemFree_v2(address)
}

#[unsafe(no_mangle)]
extern "C" fn cudaMallocHost(address: Out<usize>, bytes: usize) -> Status {
    cudaHostAlloc(address, bytes, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cudaHostAlloc(address: Out<usize>, bytes: usize, flags: c_uint) -> Status {
    enter()?;
    match bytes {
        0 => give(address, 0),
        _ => allocation::cuMemHostAlloc(address, bytes, flags),
    }
}

#[unsafe(no_mangle)]
extern "C" fn cudaFreeHost(address: usize) -> Status {
    enter()?;
    allocation::cuMemFreeHost(address)
}

#[unsafe(no_mangle)]
extern "C" fn cudaHostRegister(address: usize, bytes: usize, flags: c_uint) -> Status {
    enter()?;
    allocation::cuMemHostRegister_v2(address, bytes, flags)
}

#[unsafe(no_mangle)]
extern "C" fn cudaHostUnregister(address: usize) -> Status {
    enter()?;
    allocation::cuMemHostUnregister(address)
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemset(address: usize, value: c_int, bytes: usize) -> Status {
    enter()?;
    copy::cuMemsetD8_v2(address, value as u8, bytes)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaMemcpy(to: usize, from: usize, bytes: usize, direction: c_int) -> Status {
    // SAFETY: the caller vouches for its host memory.
    unsafe { cudaMemcpyAsync(to, from, bytes, direction, stream::DEFAULT) }.map(|()| pending::finish())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaMemcpyAsync(to: usize, from: usize, bytes: usize, direction: c_int, stream: usize) -> Status {
    const HOST_TO_HOST: c_int = 0;
    const HOST_TO_DEVICE: c_int = 1;
    const DEVICE_TO_HOST: c_int = 2;
    const DEVICE_TO_DEVICE: c_int = 3;
    const INFERRED: c_int = 4;
    enter()?;
    let (to, from) = match direction {
        HOST_TO_HOST | INFERRED => (Side::Any(to), Side::Any(from)),
        HOST_TO_DEVICE => (Side::Device(to), Side::Any(from)),
        DEVICE_TO_HOST => (Side::Any(to), Side::Device(from)),
        DEVICE_TO_DEVICE => (Side::Device(to), Side::Device(from)),
        _ => return Err(INVALID_MEMCPY_DIRECTION),
    };
    // SAFETY: the caller vouches for its host memory.
    unsafe { copy::copy_later(to, from, bytes, stream) }
}

#[unsafe(no_mangle)]
extern "C" fn cudaIpcGetMemHandle(handle: Out<ipc::Handle>, address: usize) -> Status {
    enter()?;
    give(handle, ipc::export(address)?)
}

#[unsafe(no_mangle)]
extern "C" fn cudaIpcOpenMemHandle(address: Out<usize>, handle: ipc::Handle, _flags: c_uint) -> Status {
    enter()?;
    require(address.is_some(), INVALID_VALUE)?;
    give(address, ipc::open(handle)?)
}

#[unsafe(no_mangle)]
extern "C" fn cudaIpcCloseMemHandle(address: usize) -> Status {
    enter()?;
    ipc::close(address)
}
