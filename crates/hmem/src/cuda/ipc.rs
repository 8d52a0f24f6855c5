//! CUDA IPC: one process maps another's device memory. The shm provider moves device buffers so.

use std::sync::{Arc, Mutex, Weak};
use std::{array, process};

use super::context;
use super::error::{Error, INVALID_CONTEXT, INVALID_HANDLE, INVALID_VALUE, require};
use crate::lock;
use crate::mapping::{Location, Mapping};
use crate::memory::{self, Allocation, Kind, MAX_ALLOCATION_BYTES};

const MAGIC: u64 = u64::from_le_bytes(*b"fabcheck");

/// `cudaIpcMemHandle_t`: 64 opaque bytes, with no alignment.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Handle([[u8; 8]; 8]);

impl Handle {
    fn encode(at: Location, bytes: usize) -> Self {
        let words = [MAGIC, at.pid.into(), at.fd as u64, at.inode, at.offset, bytes as u64, 0, 0];
        Self(words.map(u64::to_le_bytes))
    }

    fn decode(self) -> Option<(Location, usize)> {
        let [magic, pid, fd, inode, offset, bytes] = array::from_fn(|n| u64::from_le_bytes(self.0[n]));
        let location = Location { pid: pid.try_into().ok()?, fd: fd.try_into().ok()?, inode, offset };
        let bytes = bytes.try_into().ok()?;
        (magic == MAGIC && bytes <= MAX_ALLOCATION_BYTES).then_some((location, bytes))
    }
}

/// One entry for each open that has not been closed: CUDA counts them, and gives one address.
static OPENS: Mutex<Vec<(Handle, Weak<Allocation>)>> = Mutex::new(Vec::new());

/// The handle of the whole allocation that `address` points into.
pub fn export(address: usize) -> Result<Handle, Error> {
    let found = memory::find(address).ok_or(INVALID_VALUE)?;
    match (found.kind, &found.mapping) {
        (Kind::Cuda(_), Some(mapping)) => Ok(Handle::encode(mapping.location, found.bytes)),
        _ => Err(INVALID_VALUE),
    }
}

pub fn open(handle: Handle) -> Result<usize, Error> {
    let kind = Kind::CudaImported(context::current()?);
    let (location, bytes) = handle.decode().ok_or(INVALID_VALUE)?;
    // As on a GPU, a process cannot open its own handle.
    require(location.pid != process::id(), INVALID_CONTEXT)?;
    let earlier =
        lock(&OPENS).iter().filter(|(opened, _)| *opened == handle).find_map(|(_, allocation)| allocation.upgrade());
    let allocation = match earlier {
        Some(allocation) => allocation,
        None => {
            let mapping = Mapping::of_peer(location, bytes).map_err(|_| INVALID_HANDLE)?;
            memory::adopt(mapping, bytes, kind)
        }
    };
    lock(&OPENS).push((handle, Arc::downgrade(&allocation)));
    Ok(allocation.base)
}

pub fn close(base: usize) -> Result<(), Error> {
    let found = memory::find(base).filter(|found| found.base == base);
    let found = found.ok_or(INVALID_VALUE)?;
    let of_found = |(_, opened): &(Handle, Weak<Allocation>)| opened.as_ptr() == Arc::as_ptr(&found);
    let mut opens = lock(&OPENS);
    let index = opens.iter().position(of_found).ok_or(INVALID_VALUE)?;
    opens.swap_remove(index);
    if !opens.iter().any(of_found) {
        memory::release(base, |kind| matches!(kind, Kind::CudaImported(_)));
    }
    Ok(())
}
