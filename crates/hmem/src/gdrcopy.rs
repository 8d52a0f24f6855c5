//! gdrcopy, by which the CPU reads and writes CUDA device memory. Errors are `errno` values.
//!
//! With it the EFA provider copies a small message to the device itself; without it the provider
//! has the network device read it there, which shows in the counters.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::num::NonZeroI32;
use std::ptr;
use std::sync::{Arc, Mutex};

use crate::inventory::CUDA_DEVICES;
use crate::mapping::GPU_PAGE_BYTES;
use crate::memory::{self, Allocation, within};
use crate::{Out, lock, new_handle};

type Status = Result<(), NonZeroI32>;

const fn errno(number: c_int) -> NonZeroI32 {
    NonZeroI32::new(number).unwrap()
}

const EINVAL: NonZeroI32 = errno(libc::EINVAL);
const EAGAIN: NonZeroI32 = errno(libc::EAGAIN);

struct Pin {
    connection: usize,
    /// Keeps the pages, should the buffer be freed while it is pinned.
    allocation: Arc<Allocation>,
    /// Where the CPU reaches it, once it is mapped.
    address: usize,
    bytes: usize,
    /// Zero while there is no mapping.
    mapped_bytes: usize,
}

static CONNECTIONS: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
/// By `gdr_mh_t`, a struct of one word, which is passed as that word.
static PINS: Mutex<BTreeMap<usize, Pin>> = Mutex::new(BTreeMap::new());

fn with_pin(connection: usize, handle: usize, act: impl FnOnce(&mut Pin) -> Status) -> Status {
    match lock(&PINS).get_mut(&handle) {
        Some(pin) if pin.connection == connection => act(pin),
        _ => Err(EINVAL),
    }
}

#[unsafe(no_mangle)]
extern "C" fn gdr_open() -> usize {
    if *CUDA_DEVICES == 0 {
        return 0;
    }
    let connection = new_handle();
    lock(&CONNECTIONS).insert(connection);
    connection
}

#[unsafe(no_mangle)]
extern "C" fn gdr_close(connection: usize) -> Status {
    if !lock(&CONNECTIONS).remove(&connection) {
        return Err(EINVAL);
    }
    let handles: Vec<usize> =
        lock(&PINS).iter().filter_map(|(&handle, pin)| (pin.connection == connection).then_some(handle)).collect();
    handles.into_iter().try_for_each(|handle| gdr_unpin_buffer(connection, handle))
}

#[unsafe(no_mangle)]
extern "C" fn gdr_pin_buffer(
    connection: usize,
    address: usize,
    bytes: usize,
    _p2p_token: u64,
    _va_space: u32,
    handle: Out<usize>,
) -> Status {
    let allocation = memory::find(address).ok_or(EINVAL)?;
    let padded_bytes = allocation.bytes.next_multiple_of(GPU_PAGE_BYTES);
    let valid = lock(&CONNECTIONS).contains(&connection)
        && allocation.on_cuda_device()
        && bytes > 0
        && within(allocation.base, padded_bytes, address, bytes);
    let handle = handle.filter(|_| valid).ok_or(EINVAL)?.write(new_handle());
    // The driver pins whole GPU pages.
    let start = address - address % GPU_PAGE_BYTES;
    let window = allocation.reach(start) as usize;
    let pin = Pin {
        connection,
        allocation,
        address: window,
        bytes: (address + bytes).next_multiple_of(GPU_PAGE_BYTES) - start,
        mapped_bytes: 0,
    };
    lock(&PINS).insert(*handle, pin);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn gdr_unpin_buffer(connection: usize, handle: usize) -> Status {
    with_pin(connection, handle, |_| Ok(()))?;
    // Bound to a name so that the pages are unmapped after the lock is released.
    let _pin = lock(&PINS).remove(&handle);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn gdr_map(connection: usize, handle: usize, address: Out<usize>, bytes: usize) -> Status {
    with_pin(connection, handle, |pin| {
        if pin.mapped_bytes > 0 {
            return Err(EAGAIN);
        }
        let address = address.filter(|_| (1..=pin.bytes).contains(&bytes));
        address.ok_or(EINVAL)?.write(pin.address);
        pin.mapped_bytes = bytes;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn gdr_unmap(connection: usize, handle: usize, address: usize, _bytes: usize) -> Status {
    with_pin(connection, handle, |pin| {
        if pin.mapped_bytes == 0 || address != pin.address {
            return Err(EINVAL);
        }
        pin.mapped_bytes = 0;
        Ok(())
    })
}

/// What keeps `bytes` at `address` accessible, if they are all in the pin's mapping.
fn mapped(handle: usize, address: usize, bytes: usize) -> Result<Arc<Allocation>, NonZeroI32> {
    lock(&PINS)
        .get(&handle)
        .filter(|pin| pin.mapped_bytes > 0 && within(pin.address, pin.mapped_bytes, address, bytes))
        .map(|pin| Arc::clone(&pin.allocation))
        .ok_or(EINVAL)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gdr_copy_to_mapping(handle: usize, to: *mut u8, from: *const u8, bytes: usize) -> Status {
    let _held = mapped(handle, to as usize, bytes)?;
    // SAFETY: `to` is in a mapping that is held; the caller vouches for `from`.
    unsafe { ptr::copy(from, to, bytes) };
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gdr_copy_from_mapping(handle: usize, to: *mut u8, from: *const u8, bytes: usize) -> Status {
    let _held = mapped(handle, from as usize, bytes)?;
    // SAFETY: `from` is in a mapping that is held; the caller vouches for `to`.
    unsafe { ptr::copy(from, to, bytes) };
    Ok(())
}
