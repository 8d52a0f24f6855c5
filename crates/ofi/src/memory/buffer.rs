//! One interface to the bytes of host and device memory.

use super::pages::Pages;
use super::{cuda, neuron};
use crate::error::{Error, Result};
use crate::library::Libfabric;
use std::rc::Rc;
use std::{fmt, slice};

const PAGE_BYTES: usize = 4096;
const MAX_BYTES: usize = 1 << 40;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

impl Memory {
    /// Fails with the reason unless libfabric can transfer this kind of memory here.
    pub fn require(self) -> Result<()> {
        let library = Libfabric::get()?;
        match self {
            Self::Host => Ok(()),
            Self::Cuda => library.require("CUDA", |build| build.cuda).and_then(|()| cuda::gpu_count().map(drop)),
            Self::Neuron => library.require("Neuron", |build| build.neuron).and_then(|()| neuron::find_device()),
        }
    }
}

/// Shared with the objects that may still touch it.
pub(crate) enum Storage {
    Host(Pages),
    Cuda(cuda::DeviceMemory),
    Neuron(neuron::Tensor),
}

/// Whole pages, which begin at a multiple of the page size.
pub struct Buffer {
    storage: Rc<Storage>,
    address: *mut u8,
    /// How far `address` is from the start of a device's allocation.
    lead: usize,
    len: usize,
    /// Where device memory, and memory that is changing, is copied to be read.
    staging: Vec<u8>,
}

impl Buffer {
    /// At least `len` bytes, on the first device of its kind. Allocate Neuron memory before the first `fi_getinfo`, in
    /// which libfabric looks for a running Neuron runtime.
    pub fn new(memory: Memory, len: usize) -> Result<Self> {
        Self::allocate(memory, len, false)
    }

    /// Host memory in transparent huge pages.
    pub fn in_huge_pages(len: usize) -> Result<Self> {
        Self::allocate(Memory::Host, len, true)
    }

    fn allocate(memory: Memory, len: usize, huge: bool) -> Result<Self> {
        if len > MAX_BYTES {
            return Err(Error::Setup(format!("cannot allocate {len} bytes: the limit is {MAX_BYTES}")));
        }
        let len = len.max(1).next_multiple_of(PAGE_BYTES);
        let (start, storage) = match memory {
            Memory::Host => {
                let pages = Pages::new(len, huge)?;
                (pages.address, Storage::Host(pages))
            }
            Memory::Cuda => {
                let memory = cuda::Gpu::open(0)?.allocate(len + PAGE_BYTES)?;
                memory.share_with_network()?;
                (memory.address(), Storage::Cuda(memory))
            }
            Memory::Neuron => {
                let tensor = neuron::Tensor::allocate(len + PAGE_BYTES)?;
                (tensor.address()?, Storage::Neuron(tensor))
            }
        };
        let lead = start.align_offset(PAGE_BYTES);
        Ok(Self { storage: Rc::new(storage), address: start.wrapping_add(lead), lead, len, staging: Vec::new() })
    }

    pub fn memory(&self) -> Memory {
        match *self.storage {
            Storage::Host(_) => Memory::Host,
            Storage::Cuda(_) => Memory::Cuda,
            Storage::Neuron(_) => Memory::Neuron,
        }
    }

    #[inline]
    pub fn address(&self) -> u64 {
        self.address as u64
    }

    /// All of the buffer.
    pub fn span(&self) -> Span {
        Span { offset: 0, len: self.len }
    }

    #[inline]
    pub(crate) fn storage(&self) -> &Rc<Storage> {
        &self.storage
    }

    #[inline]
    pub(crate) fn locate(&self, span: Span) -> Result<*mut u8> {
        if span.len > self.len || span.offset > self.len - span.len {
            return Err(Error::Invalid(format!("{span:?} is outside a buffer of {} bytes", self.len)));
        }
        Ok(self.address.wrapping_add(span.offset))
    }

    pub(crate) fn dmabuf(&self) -> Result<std::os::fd::OwnedFd> {
        match &*self.storage {
            Storage::Cuda(memory) => memory.export(self.lead, self.len),
            _ => Err(Error::Invalid("only CUDA memory can be registered as a dma-buf".into())),
        }
    }

    /// Lets `produce` write all of `span`, which no transfer may be using.
    pub fn write(&mut self, span: Span, produce: impl FnOnce(&mut [u8])) -> Result<()> {
        let address = self.locate(span)?;
        if let Storage::Host(_) = *self.storage {
            // SAFETY: the span lies in our initialised mapping.
            produce(unsafe { slice::from_raw_parts_mut(address, span.len) });
            return Ok(());
        }
        self.staging.resize(span.len, 0);
        produce(&mut self.staging);
        match &*self.storage {
            Storage::Cuda(memory) if span.len > 0 => memory.write(self.lead + span.offset, &self.staging),
            Storage::Neuron(tensor) if span.len > 0 => tensor.write(self.lead + span.offset, &self.staging),
            _ => Ok(()),
        }
    }

    /// The bytes in `span`, which no transfer may be writing.
    pub fn read(&mut self, span: Span) -> Result<&[u8]> {
        let address = self.locate(span)?;
        if let Storage::Host(_) = *self.storage {
            // SAFETY: the span lies in our initialised mapping.
            return Ok(unsafe { slice::from_raw_parts(address, span.len) });
        }
        self.staging.resize(span.len, 0);
        match &*self.storage {
            Storage::Cuda(memory) if span.len > 0 => memory.read(self.lead + span.offset, &mut self.staging)?,
            Storage::Neuron(tensor) if span.len > 0 => tensor.read(self.lead + span.offset, &mut self.staging)?,
            _ => {}
        }
        Ok(&self.staging)
    }

    /// A copy of `span`, which a transfer may be writing. It must begin at a multiple of 8.
    pub fn snapshot(&mut self, span: Span) -> Result<&[u8]> {
        if self.memory() != Memory::Host {
            return self.read(span);
        }
        let first = self.locate(span)?.cast::<u64>();
        assert!(first.is_aligned());
        self.staging.resize(span.len.next_multiple_of(8), 0);
        for (index, word) in self.staging.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            // SAFETY: our initialised mapping is whole pages, so it holds all of the last word.
            *word = unsafe { first.add(index).read_volatile() }.to_ne_bytes();
        }
        Ok(&self.staging[..span.len])
    }

    /// Unmaps a host buffer, and maps new zeroed pages at the same address.
    pub fn remap(&mut self) -> Result<()> {
        let Storage::Host(pages) = &*self.storage else {
            return Err(Error::Invalid("only host memory can be mapped again".into()));
        };
        // SAFETY: every reference to the bytes borrows `self`, and none can be made to an empty buffer.
        unsafe { pages.replace(true) }.inspect_err(|_| self.len = 0)
    }

    /// Gives a host buffer's pages back now. If an object still keeps the buffer, its addresses stay reserved, so a
    /// provider that goes on using them faults.
    pub fn unmap(self) {
        if let Storage::Host(pages) = &*self.storage
            && Rc::strong_count(&self.storage) > 1
        {
            // SAFETY: only `self` could make a reference to the bytes.
            let _ = unsafe { pages.replace(false) };
        }
    }
}
