//! The Neuron runtime: tensors on the first NeuronCore, as device memory.

use crate::dynamic::{Dynamic, call};
use crate::error::{Error, Result};
use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

type Handle = *mut c_void;

const FRAMEWORK_TYPE_NO_FW: c_int = 1;
const TENSOR_PLACEMENT_DEVICE: c_int = 0;

fn check(kind: fn(String) -> Error, call: &str, code: c_int) -> Result<()> {
    match code {
        0 => Ok(()),
        _ => Err(kind(format!("{call}: Neuron runtime status {code}"))),
    }
}

fn library() -> Result<Dynamic> {
    Dynamic::open("libnrt.so.1").map_err(|error| error.absent_as("no Neuron runtime"))
}

fn runtime() -> Result<&'static Dynamic> {
    static RUNTIME: OnceLock<Result<Dynamic>> = OnceLock::new();
    let start = || {
        let library = library()?;
        // SAFETY: as in nrt.h.
        let code = unsafe {
            call!(library, "nrt_init"(
                FRAMEWORK_TYPE_NO_FW => c_int, c"2.0".as_ptr() => *const c_char, c"".as_ptr() => *const c_char,
            ) -> c_int)?
        };
        check(Error::Absent, "no usable Neuron device: nrt_init", code)?;
        Ok(library)
    };
    RUNTIME.get_or_init(start).as_ref().map_err(Clone::clone)
}

/// Fails with the reason unless there is a device.
pub fn find_device() -> Result<()> {
    let (library, mut cores) = (library()?, 0);
    // Counting, unlike starting the runtime, takes no core from a running job.
    // SAFETY: as in nrt.h, which allows this call before `nrt_init`.
    match unsafe { call!(library, "nrt_get_total_nc_count"(&mut cores => *mut u32) -> c_int) } {
        Ok(0) if cores > 0 => Ok(()),
        Ok(_) => Err(Error::absent("the Neuron runtime finds no device")),
        Err(_) => runtime().map(drop),
    }
}

pub(crate) struct Tensor {
    runtime: &'static Dynamic,
    handle: Handle,
}

impl Tensor {
    pub fn allocate(len: usize) -> Result<Self> {
        let (runtime, mut handle) = (runtime()?, std::ptr::null_mut());
        // SAFETY: as in nrt.h.
        let code = unsafe {
            call!(runtime, "nrt_tensor_allocate"(
                TENSOR_PLACEMENT_DEVICE => c_int, 0 => c_int, len => usize,
                c"fabcheck".as_ptr() => *const c_char, &mut handle => *mut Handle,
            ) -> c_int)?
        };
        check(Error::Setup, "nrt_tensor_allocate", code)?;
        Ok(Self { runtime, handle })
    }

    pub fn address(&self) -> Result<*mut u8> {
        // SAFETY: the tensor exists.
        unsafe { call!(self.runtime, "nrt_tensor_get_va"(self.handle => Handle) -> *mut u8) }
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: the tensor exists, and the runtime checks the range.
        let code = unsafe {
            call!(self.runtime, "nrt_tensor_write"(
                self.handle => Handle, bytes.as_ptr() => *const u8, offset => usize, bytes.len() => usize,
            ) -> c_int)?
        };
        check(Error::Copy, "nrt_tensor_write", code)
    }

    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the tensor exists, and the runtime checks the range.
        let code = unsafe {
            call!(self.runtime, "nrt_tensor_read"(
                self.handle => Handle, bytes.as_mut_ptr() => *mut u8, offset => usize, bytes.len() => usize,
            ) -> c_int)?
        };
        check(Error::Copy, "nrt_tensor_read", code)
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        // SAFETY: the tensor exists, and is not used again.
        let _ = unsafe { call!(self.runtime, "nrt_tensor_free"(&mut self.handle => *mut Handle) -> ()) };
    }
}
