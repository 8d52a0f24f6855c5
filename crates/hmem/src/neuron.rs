//! The Neuron runtime: initialization and tensors.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::num::NonZeroI32;
use std::sync::{Arc, Mutex};
use std::{mem, ptr};

use crate::inventory::{NEURON_CORES, visible_neuron_cores};
use crate::memory::{self, Allocation, Kind};
use crate::{Out, lock, new_handle};

type Error = NonZeroI32;
/// `NRT_STATUS`.
type Status = Result<(), Error>;

const fn code(number: i32) -> Error {
    NonZeroI32::new(number).unwrap()
}

const FAILURE: Error = code(1);
const INVALID: Error = code(2);
const INVALID_HANDLE: Error = code(3);
const RESOURCE: Error = code(4);
const UNINITIALIZED: Error = code(13);
const CLOSED: Error = code(14);

const PLACEMENT_DEVICE: c_int = 0;
const PLACEMENT_HOST: c_int = 1;

/// How many cores this process was given, or why the runtime cannot be used.
static CORES: Mutex<Result<u32, Error>> = Mutex::new(Err(UNINITIALIZED));
static TENSORS: Mutex<BTreeMap<usize, Arc<Allocation>>> = Mutex::new(BTreeMap::new());

fn cores() -> Result<u32, Error> {
    *lock(&CORES)
}

fn tensor(handle: usize) -> Result<Arc<Allocation>, Error> {
    cores()?;
    lock(&TENSORS).get(&handle).cloned().ok_or(INVALID_HANDLE)
}

fn release(tensor: &Allocation) {
    memory::release(tensor.base, |kind| kind == Kind::Neuron);
}

#[unsafe(no_mangle)]
extern "C" fn nrt_init(_framework: c_int, _version: *const c_char, _fal_version: *const c_char) -> Status {
    if *NEURON_CORES == 0 {
        return Err(FAILURE);
    }
    *lock(&CORES) = Ok(visible_neuron_cores().ok_or(INVALID)?);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn nrt_close() {
    *lock(&CORES) = Err(CLOSED);
    let tensors = mem::take(&mut *lock(&TENSORS));
    tensors.values().for_each(|tensor| release(tensor));
}

/// Works before `nrt_init`, which is how libfabric finds out whether the host has a device.
#[unsafe(no_mangle)]
extern "C" fn nrt_get_total_nc_count(count: Out<u32>) -> Status {
    count.ok_or(INVALID)?.write(*NEURON_CORES);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn nrt_get_visible_nc_count(count: Out<u32>) -> Status {
    count.ok_or(INVALID)?.write(visible_neuron_cores().ok_or(INVALID)?);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn nrt_tensor_allocate(
    placement: c_int,
    core: c_int,
    bytes: usize,
    _name: *const c_char,
    handle: Out<usize>,
) -> Status {
    let cores = cores()?;
    let valid = matches!(placement, PLACEMENT_DEVICE | PLACEMENT_HOST)
        && u32::try_from(core).is_ok_and(|core| core < cores)
        && bytes > 0;
    let handle = handle.filter(|_| valid).ok_or(INVALID)?;
    let allocation = memory::allocate(bytes, Kind::Neuron, placement == PLACEMENT_DEVICE).ok_or(RESOURCE)?;
    lock(&TENSORS).insert(*handle.write(new_handle()), allocation);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn nrt_tensor_free(handle: Option<&mut usize>) {
    let removed = handle.and_then(|handle| lock(&TENSORS).remove(&mem::take(handle)));
    if let Some(tensor) = removed {
        release(&tensor);
    }
}

#[unsafe(no_mangle)]
extern "C" fn nrt_tensor_get_va(handle: usize) -> usize {
    tensor(handle).map_or(0, |tensor| tensor.base)
}

#[unsafe(no_mangle)]
extern "C" fn nrt_tensor_get_size(handle: usize) -> usize {
    tensor(handle).map_or(0, |tensor| tensor.bytes)
}

/// The address of `bytes` at `offset`, if the tensor is that long and `host` is not null.
fn part(tensor: &Allocation, offset: usize, bytes: usize, host: *const u8) -> Result<*mut u8, Error> {
    let address = tensor.base.checked_add(offset);
    let address = address.filter(|&address| tensor.holds(address, bytes) && !host.is_null());
    Ok(tensor.reach(address.ok_or(INVALID)?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nrt_tensor_read(handle: usize, to: *mut u8, offset: usize, bytes: usize) -> Status {
    let tensor = tensor(handle)?;
    // SAFETY: the source is in a tensor that is held; the caller vouches for `to`.
    unsafe { ptr::copy(part(&tensor, offset, bytes, to)?, to, bytes) };
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nrt_tensor_write(handle: usize, from: *const u8, offset: usize, bytes: usize) -> Status {
    let tensor = tensor(handle)?;
    // SAFETY: the target is in a tensor that is held; the caller vouches for `from`.
    unsafe { ptr::copy(from, part(&tensor, offset, bytes, from)?, bytes) };
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nrt_memcpy_to_device(to: usize, from: *const u8, bytes: usize) -> Status {
    cores()?;
    if bytes == 0 {
        return Ok(());
    }
    let tensor = memory::find(to).filter(|found| found.kind == Kind::Neuron);
    let tensor = tensor.ok_or(INVALID)?;
    // SAFETY: the target is in a tensor that is held; the caller vouches for `from`.
    unsafe { ptr::copy(from, part(&tensor, to - tensor.base, bytes, from)?, bytes) };
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn nrt_get_dmabuf_fd(address: usize, bytes: usize, fd: Out<c_int>) -> Status {
    cores()?;
    let tensor = memory::find(address).filter(|found| found.kind == Kind::Neuron).ok_or(INVALID)?;
    fd.ok_or(INVALID)?.write(tensor.export(address, bytes).ok_or(INVALID)?);
    Ok(())
}

/// This form takes any address, and tells how far into the dma-buf it is.
#[unsafe(no_mangle)]
extern "C" fn nrt_get_dmabuf_fd_v2(address: usize, bytes: usize, fd: Out<c_int>, offset: Out<usize>) -> Status {
    let lead = *offset.ok_or(INVALID)?.write(address % 4096);
    nrt_get_dmabuf_fd(address - lead, bytes.saturating_add(lead), fd)
}
