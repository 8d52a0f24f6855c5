//! The table of live allocations, which every interface asks what an address is.
//!
//! Nothing is mapped, unmapped or copied under the table's lock. libfabric hooks `mmap` and
//! `munmap` to take its own lock, and asks for pointer attributes while it holds that.

use std::collections::BTreeMap;
use std::os::fd::RawFd;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use crate::mapping::{GPU_PAGE_BYTES, Mapping};
use crate::{lock, new_handle};

/// Pages are committed on first touch, so without a limit no size would ever be refused.
pub const MAX_ALLOCATION_BYTES: usize = 16 << 30;

static TABLE: Mutex<BTreeMap<usize, Arc<Allocation>>> = Mutex::new(BTreeMap::new());

/// A CUDA context, and the device that it is on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Context {
    pub handle: usize,
    pub device: i32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Cuda(Context),
    /// Another process's device memory, opened by IPC handle.
    CudaImported(Context),
    /// Page-locked host memory that CUDA allocated.
    CudaHost(Context),
    /// The caller's own host memory, made known to CUDA.
    CudaRegistered(Context),
    Neuron,
}

pub struct Allocation {
    pub base: usize,
    pub bytes: usize,
    pub kind: Kind,
    /// Never reused. libfabric's registration cache tells by it that an address was freed and
    /// allocated again.
    pub id: u64,
    pub sync_memops: AtomicBool,
    /// `None` for registered memory.
    pub mapping: Option<Mapping>,
}

impl Allocation {
    fn new(base: usize, bytes: usize, kind: Kind, mapping: Option<Mapping>) -> Arc<Self> {
        Arc::new(Self { base, bytes, kind, id: new_handle() as u64, sync_memops: AtomicBool::new(false), mapping })
    }

    pub fn holds(&self, address: usize, bytes: usize) -> bool {
        within(self.base, self.bytes, address, bytes)
    }

    /// Where the byte that the program knows by `address` can be read and written.
    pub fn reach(&self, address: usize) -> *mut u8 {
        self.mapping.as_ref().map_or(address, |mapping| mapping.window + (address - self.base)) as *mut u8
    }

    /// A dma-buf of a range of its pages, which must start on one of the host's.
    pub fn export(&self, address: usize, bytes: usize) -> Option<RawFd> {
        let fits = bytes > 0 && within(self.base, self.bytes.next_multiple_of(GPU_PAGE_BYTES), address, bytes);
        self.mapping.as_ref().filter(|_| fits && address.is_multiple_of(4096))?.export(address).ok()
    }

    pub fn on_cuda_device(&self) -> bool {
        matches!(self.kind, Kind::Cuda(_) | Kind::CudaImported(_))
    }

    /// `None` for memory that CUDA knows nothing of.
    pub fn context(&self) -> Option<Context> {
        match self.kind {
            Kind::Cuda(context)
            | Kind::CudaImported(context)
            | Kind::CudaHost(context)
            | Kind::CudaRegistered(context) => Some(context),
            Kind::Neuron => None,
        }
    }
}

/// Whether `bytes` at `address` lie inside `outer_bytes` at `outer`, without overflow.
pub fn within(outer: usize, outer_bytes: usize, address: usize, bytes: usize) -> bool {
    address.checked_sub(outer).and_then(|offset| offset.checked_add(bytes)).is_some_and(|end| end <= outer_bytes)
}

/// `None` when there is no room.
pub fn allocate(bytes: usize, kind: Kind, on_device: bool) -> Option<Arc<Allocation>> {
    if bytes > MAX_ALLOCATION_BYTES {
        return None;
    }
    Some(adopt(Mapping::new(bytes, on_device).ok()?, bytes, kind))
}

pub fn adopt(mapping: Mapping, bytes: usize, kind: Kind) -> Arc<Allocation> {
    let new = Allocation::new(mapping.base, bytes, kind, Some(mapping));
    let mut table = lock(&TABLE);
    // The kernel just gave out this range, so what overlaps it was unmapped while registered.
    while let Some(stale) = overlapping(&table, new.base, new.base + bytes) {
        table.remove(&stale);
    }
    table.insert(new.base, Arc::clone(&new));
    new
}

/// Records the caller's own memory. `false` if some of it is in the table already.
pub fn register(base: usize, bytes: usize, context: Context) -> bool {
    let new = Allocation::new(base, bytes, Kind::CudaRegistered(context), None);
    let mut table = lock(&TABLE);
    overlapping(&table, base, base + bytes).is_none() && table.insert(base, new).is_none()
}

fn overlapping(table: &BTreeMap<usize, Arc<Allocation>>, start: usize, end: usize) -> Option<usize> {
    let (&base, last) = table.range(..end).next_back()?;
    (base + last.bytes > start).then_some(base)
}

/// The allocation that `address` points into. Its pages stay mapped while the result is held.
pub fn find(address: usize) -> Option<Arc<Allocation>> {
    let table = lock(&TABLE);
    let (_, candidate) = table.range(..=address).next_back()?;
    candidate.holds(address, 1).then(|| Arc::clone(candidate))
}

/// Removes the allocation that starts at `base`, if it is of the `expected` kind.
pub fn release(base: usize, expected: fn(Kind) -> bool) -> Option<Arc<Allocation>> {
    let mut table = lock(&TABLE);
    expected(table.get(&base)?.kind).then(|| table.remove(&base))?
}

/// Removes all that belongs to a context that is going away.
pub fn release_all(context: Context) {
    let mut released = Vec::new();
    lock(&TABLE).retain(|_, allocation| {
        let stays = allocation.context() != Some(context);
        if !stays {
            released.push(Arc::clone(allocation));
        }
        stays
    });
}
