//! Memory for transfers, on the host or on a device, behind one interface.

use super::{cuda, neuron};
use crate::failure::{Failure, Result};
use std::alloc::{self, Layout};
use std::{fmt, slice};

const PAGE_BYTES: usize = 4096;
const HUGE_PAGE_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Memory {
    #[default]
    Host,
    Cuda,
    Neuron,
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Host => "host",
            Self::Cuda => "CUDA",
            Self::Neuron => "Neuron",
        })
    }
}

/// A range of a buffer, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub offset: usize,
    pub len: usize,
}

enum Storage {
    Host(Layout),
    Cuda(cuda::DeviceMemory),
    Neuron(neuron::Tensor),
}

pub struct Buffer {
    storage: Storage,
    address: *mut u8,
    len: usize,
    /// Where device memory, and memory that is changing, is copied to be looked at.
    staging: Vec<u8>,
}

impl Buffer {
    /// At least `len` bytes, on the first device of its kind.
    pub fn new(memory: Memory, len: usize) -> Result<Self> {
        let len = len.max(1).next_multiple_of(PAGE_BYTES);
        let (address, storage) = match memory {
            Memory::Host => {
                let refused = || Failure::setup(format!("cannot allocate {len} bytes"));
                // The kernel pins a large buffer for every copy between processes, a page at a time.
                let page = if len >= HUGE_PAGE_BYTES / 2 { HUGE_PAGE_BYTES } else { PAGE_BYTES };
                let layout = Layout::from_size_align(len, page).map_err(|_| refused())?.pad_to_align();
                // SAFETY: the size is not zero.
                let address = unsafe { alloc::alloc(layout) };
                if address.is_null() {
                    return Err(refused());
                }
                if page == HUGE_PAGE_BYTES {
                    // SAFETY: just allocated with this size. It is only advice, so failing is harmless.
                    unsafe { libc::madvise(address.cast(), layout.size(), libc::MADV_HUGEPAGE) };
                }
                // Writing, unlike asking for zeros, faults the pages in before the clock starts.
                // SAFETY: just allocated with this length.
                unsafe { std::hint::black_box(address).write_bytes(0, len) };
                (address, Storage::Host(layout))
            }
            Memory::Cuda => {
                let memory = cuda::Gpu::open(0)?.allocate(len)?;
                memory.share_with_network()?;
                (memory.address(), Storage::Cuda(memory))
            }
            Memory::Neuron => {
                let tensor = neuron::Tensor::allocate(len)?;
                (tensor.address()?, Storage::Neuron(tensor))
            }
        };
        Ok(Self { storage, address, len, staging: Vec::new() })
    }

    pub fn memory(&self) -> Memory {
        match self.storage {
            Storage::Host(_) => Memory::Host,
            Storage::Cuda(_) => Memory::Cuda,
            Storage::Neuron(_) => Memory::Neuron,
        }
    }

    pub(super) fn address(&self) -> *mut u8 {
        self.address
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn locate(&self, span: Span) -> *mut u8 {
        assert!(span.len <= self.len && span.offset <= self.len - span.len);
        self.address.wrapping_add(span.offset)
    }

    /// Lets `produce` write all of `span`, which no transfer may be using.
    pub fn write(&mut self, span: Span, produce: impl FnOnce(&mut [u8])) -> Result<()> {
        let address = self.locate(span);
        if let Storage::Host(_) = self.storage {
            // SAFETY: the span lies in our initialised allocation.
            produce(unsafe { slice::from_raw_parts_mut(address, span.len) });
            return Ok(());
        }
        self.staging.resize(span.len, 0);
        produce(&mut self.staging);
        match &self.storage {
            Storage::Cuda(memory) if span.len > 0 => memory.write(span.offset, &self.staging),
            Storage::Neuron(tensor) if span.len > 0 => tensor.write(span.offset, &self.staging),
            _ => Ok(()),
        }
    }

    /// The bytes in `span`, which no transfer may be writing.
    pub fn read(&mut self, span: Span) -> Result<&[u8]> {
        let address = self.locate(span);
        if let Storage::Host(_) = self.storage {
            // SAFETY: the span lies in our initialised allocation.
            return Ok(unsafe { slice::from_raw_parts(address, span.len) });
        }
        self.staging.resize(span.len, 0);
        match &self.storage {
            Storage::Cuda(memory) if span.len > 0 => memory.read(span.offset, &mut self.staging)?,
            Storage::Neuron(tensor) if span.len > 0 => tensor.read(span.offset, &mut self.staging)?,
            _ => {}
        }
        Ok(&self.staging)
    }

    /// A copy of `span`, which a transfer may be writing. It must begin at a multiple of 8.
    pub fn snapshot(&mut self, span: Span) -> Result<&[u8]> {
        if self.memory() != Memory::Host {
            return self.read(span);
        }
        let first = self.locate(span).cast::<u64>();
        assert!(first.is_aligned());
        self.staging.resize(span.len.next_multiple_of(8), 0);
        for (index, word) in self.staging.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            // SAFETY: our initialised allocation is whole pages, so it holds all of the last word.
            *word = unsafe { first.add(index).read_volatile() }.to_ne_bytes();
        }
        Ok(&self.staging[..span.len])
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Storage::Host(layout) = self.storage {
            // SAFETY: allocated with this layout.
            unsafe { alloc::dealloc(self.address, layout) }
        }
    }
}
