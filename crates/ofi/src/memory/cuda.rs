//! The CUDA driver API: device memory, pinned memory and streams.

use crate::dynamic::{Dynamic, call};
use crate::error::{Error, Result};
use crate::string;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

type Handle = *mut c_void;
type DevicePointer = u64;

const ERROR_NOT_READY: c_int = 600;
const POINTER_ATTRIBUTE_SYNC_MEMOPS: c_int = 6;
const STREAM_NON_BLOCKING: c_uint = 1;

/// Calls the driver, and turns its error into an `Error::$kind`.
macro_rules! driver {
    ($driver:expr, $kind:ident, $name:literal($($argument:tt)*)) => {
        call!($driver, $name($($argument)*) -> c_int)
            .and_then(|code| check($driver, Error::$kind, $name, code))
    };
}

fn check(driver: &Dynamic, kind: fn(String) -> Error, call: &str, code: c_int) -> Result<()> {
    if code == 0 {
        return Ok(());
    }
    let mut name = null();
    // SAFETY: as in cuda.h; the name is left null or set to a static string.
    let name = unsafe {
        let _ = call!(driver, "cuGetErrorName"(code => c_int, &mut name => *mut *const c_char) -> c_int);
        string(name)
    };
    Err(kind(format!("{call}: {name} ({code})")))
}

fn load() -> Result<(Dynamic, usize)> {
    let library = Dynamic::open("libcuda.so.1").map_err(|error| error.absent_as("no CUDA driver"))?;
    let mut count = 0;
    // SAFETY: as in cuda.h.
    unsafe {
        driver!(&library, Absent, "cuInit"(0 => c_uint))
            .and_then(|()| driver!(&library, Absent, "cuDeviceGetCount"(&mut count => *mut c_int)))
            .map_err(|error| error.absent_as("no usable GPU"))?;
    }
    match count {
        1.. => Ok((library, count as usize)),
        _ => Err(Error::absent("the CUDA driver finds no GPU")),
    }
}

fn loaded() -> Result<&'static (Dynamic, usize)> {
    static DRIVER: OnceLock<Result<(Dynamic, usize)>> = OnceLock::new();
    DRIVER.get_or_init(load).as_ref().map_err(Clone::clone)
}

/// At least 1, or the reason why there is none.
pub fn gpu_count() -> Result<usize> {
    Ok(loaded()?.1)
}

/// The first GPU's place on the PCI bus, such as `0000:5A:00.0`.
pub fn bus_id() -> Result<String> {
    let driver = &loaded()?.0;
    let (mut device, mut id) = (0, [0; 32]);
    // SAFETY: as in cuda.h; the id has the room that is stated, and its last byte stays zero.
    unsafe {
        driver!(driver, Setup, "cuDeviceGet"(&mut device => *mut c_int, 0 => c_int))?;
        driver!(driver, Setup, "cuDeviceGetPCIBusId"(id.as_mut_ptr() => *mut c_char, 31 => c_int, device => c_int))?;
        Ok(string(id.as_ptr()))
    }
}

/// Whether the driver is fabcheck's stand-in, which a user can load on any host.
pub fn is_emulated() -> Result<bool> {
    let driver = &loaded()?.0;
    let (mut device, mut name) = (0, [0u8; 256]);
    // SAFETY: as in cuda.h; the name has the room that is stated.
    unsafe {
        driver!(driver, Setup, "cuDeviceGet"(&mut device => *mut c_int, 0 => c_int))?;
        driver!(driver, Setup, "cuDeviceGetName"(name.as_mut_ptr() => *mut u8, 256 => c_int, device => c_int))?;
    }
    Ok(name.starts_with(b"fabcheck emulated"))
}

/// A GPU's primary context, which libfabric's use of the runtime API shares.
#[derive(Clone, Copy)]
pub struct Gpu {
    driver: &'static Dynamic,
    context: Handle,
}

impl Gpu {
    pub fn open(ordinal: c_int) -> Result<Self> {
        let driver = &loaded()?.0;
        let (mut device, mut context) = (0, null_mut());
        // SAFETY: as in cuda.h.
        unsafe {
            driver!(driver, Setup, "cuDeviceGet"(&mut device => *mut c_int, ordinal => c_int))?;
            driver!(driver, Setup, "cuDevicePrimaryCtxRetain"(&mut context => *mut Handle, device => c_int))?;
        }
        Ok(Self { driver, context })
    }

    /// Makes it this thread's GPU.
    fn enter(self) -> Result<&'static Dynamic> {
        // SAFETY: the context is retained for ever.
        unsafe { driver!(self.driver, Setup, "cuCtxSetCurrent"(self.context => Handle))? };
        Ok(self.driver)
    }

    pub fn allocate(self, len: usize) -> Result<DeviceMemory> {
        let (driver, mut pointer) = (self.enter()?, 0);
        // SAFETY: as in cuda.h.
        unsafe { driver!(driver, Setup, "cuMemAlloc_v2"(&mut pointer => *mut DevicePointer, len => usize))? };
        Ok(DeviceMemory { gpu: self, pointer, len })
    }

    /// Zeroed host memory that the GPU's copy engines reach directly.
    pub fn allocate_pinned(self, len: usize) -> Result<PinnedMemory> {
        let (driver, mut pointer) = (self.enter()?, null_mut());
        // SAFETY: as in cuda.h; on success `len` bytes are ours.
        unsafe {
            driver!(driver, Setup, "cuMemAllocHost_v2"(&mut pointer => *mut *mut u8, len => usize))?;
            pointer.write_bytes(0, len);
        }
        Ok(PinnedMemory { gpu: self, pointer, len })
    }

    /// A stream that makes `copy` over and over, and holds its memory until it is dropped.
    pub fn stream(self, copy: Transfer<'_>) -> Result<Stream<'_>> {
        let (driver, mut handle) = (self.enter()?, null_mut());
        // SAFETY: as in cuda.h.
        unsafe { driver!(driver, Setup, "cuStreamCreate"(&mut handle => *mut Handle, STREAM_NON_BLOCKING => c_uint))? };
        Ok(Stream { driver, handle, copy })
    }
}

pub struct DeviceMemory {
    gpu: Gpu,
    pointer: DevicePointer,
    len: usize,
}

impl DeviceMemory {
    pub(super) fn address(&self) -> *mut u8 {
        self.pointer as *mut u8
    }

    /// GPUDirect RDMA needs copies to this memory to have ended when their call returns.
    pub(super) fn share_with_network(&self) -> Result<()> {
        let yes: c_uint = 1;
        // SAFETY: as in cuda.h; this attribute takes a boolean.
        unsafe {
            driver!(self.gpu.driver, Setup, "cuPointerSetAttribute"(
                &yes => *const c_uint,
                POINTER_ATTRIBUTE_SYNC_MEMOPS => c_int,
                self.pointer => DevicePointer,
            ))
        }
    }

    /// A dma-buf of whole pages of it.
    pub(super) fn export(&self, offset: usize, len: usize) -> Result<OwnedFd> {
        const DMA_BUF: c_int = 1;
        let (driver, start, mut fd) = (self.gpu.enter()?, self.locate(offset, len), -1);
        // SAFETY: as in cuda.h; on success the descriptor is ours.
        unsafe {
            driver!(driver, Setup, "cuMemGetHandleForAddressRange"(
                &mut fd => *mut c_int, start => DevicePointer, len => usize, DMA_BUF => c_int, 0 => u64,
            ))?;
            Ok(OwnedFd::from_raw_fd(fd))
        }
    }

    fn locate(&self, offset: usize, len: usize) -> DevicePointer {
        assert!(len <= self.len && offset <= self.len - len);
        self.pointer + offset as u64
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let (driver, target) = (self.gpu.enter()?, self.locate(offset, bytes.len()));
        // SAFETY: both ranges are in bounds.
        unsafe {
            driver!(driver, Copy, "cuMemcpyHtoD_v2"(target => DevicePointer, bytes.as_ptr() => *const u8, bytes.len() => usize))
        }
    }

    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let (driver, source) = (self.gpu.enter()?, self.locate(offset, bytes.len()));
        // SAFETY: both ranges are in bounds.
        unsafe {
            driver!(driver, Copy, "cuMemcpyDtoH_v2"(bytes.as_mut_ptr() => *mut u8, source => DevicePointer, bytes.len() => usize))
        }
    }

    pub fn clear(&self) -> Result<()> {
        let driver = self.gpu.enter()?;
        // SAFETY: the range is the allocation.
        unsafe { driver!(driver, Copy, "cuMemsetD8_v2"(self.pointer => DevicePointer, 0 => u8, self.len => usize)) }
    }

    /// Waits for earlier writes, which from pageable memory may outlast their call.
    pub fn synchronize(&self) -> Result<()> {
        let driver = self.gpu.enter()?;
        // SAFETY: null is the default stream.
        unsafe { driver!(driver, Copy, "cuStreamSynchronize"(null_mut() => Handle)) }
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // SAFETY: ours, and no longer borrowed.
        let _ = unsafe { driver!(self.gpu.driver, Setup, "cuMemFree_v2"(self.pointer => DevicePointer)) };
    }
}

pub struct PinnedMemory {
    gpu: Gpu,
    pointer: *mut u8,
    len: usize,
}

impl PinnedMemory {
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: initialised, and no stream borrows it.
        unsafe { std::slice::from_raw_parts_mut(self.pointer, self.len) }
    }
}

impl Drop for PinnedMemory {
    fn drop(&mut self) {
        // SAFETY: ours, and no longer borrowed.
        let _ = unsafe { driver!(self.gpu.driver, Setup, "cuMemFreeHost"(self.pointer => *mut u8)) };
    }
}

/// A source, then a target.
pub enum Transfer<'a> {
    ToDevice(&'a PinnedMemory, &'a DeviceMemory),
    FromDevice(&'a DeviceMemory, &'a mut PinnedMemory),
    Peer(&'a DeviceMemory, &'a DeviceMemory),
}

pub struct Stream<'a> {
    driver: &'static Dynamic,
    handle: Handle,
    copy: Transfer<'a>,
}

impl Stream<'_> {
    pub fn start_copy(&self) -> Result<()> {
        // SAFETY: as in cuda.h. No copy is longer than either end, and both stay borrowed until
        // `drop` has waited for the stream.
        unsafe {
            match &self.copy {
                Transfer::ToDevice(from, to) => {
                    driver!(self.driver, Copy, "cuMemcpyHtoDAsync_v2"(
                        to.pointer => DevicePointer, from.pointer => *const u8,
                        from.len.min(to.len) => usize, self.handle => Handle,
                    ))
                }
                Transfer::FromDevice(from, to) => {
                    driver!(self.driver, Copy, "cuMemcpyDtoHAsync_v2"(
                        to.pointer => *mut u8, from.pointer => DevicePointer,
                        from.len.min(to.len) => usize, self.handle => Handle,
                    ))
                }
                // With unified addressing the pointers say which GPUs are meant.
                Transfer::Peer(from, to) => driver!(self.driver, Copy, "cuMemcpyDtoDAsync_v2"(
                    to.pointer => DevicePointer, from.pointer => DevicePointer,
                    from.len.min(to.len) => usize, self.handle => Handle,
                )),
            }
        }
    }

    /// Whether all its copies have ended.
    pub fn is_idle(&self) -> Result<bool> {
        // SAFETY: the stream exists.
        match unsafe { call!(self.driver, "cuStreamQuery"(self.handle => Handle) -> c_int)? } {
            ERROR_NOT_READY => Ok(false),
            code => check(self.driver, Error::Copy, "cuStreamQuery", code).map(|()| true),
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream exists.
        unsafe { driver!(self.driver, Copy, "cuStreamSynchronize"(self.handle => Handle)) }
    }
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        let _ = self.synchronize();
        // SAFETY: the stream exists, and is idle.
        let _ = unsafe { driver!(self.driver, Setup, "cuStreamDestroy_v2"(self.handle => Handle)) };
    }
}
