//! CUDA's error codes, with their names and descriptions. The driver and the runtime agree on the
//! numbers.

use std::ffi::{CStr, c_char, c_int};
use std::num::NonZeroI32;
use std::ptr;

use crate::Out;

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Error(NonZeroI32);

/// `CUresult` and `cudaError_t`.
pub type Status = Result<(), Error>;

const fn code(number: i32) -> Error {
    Error(NonZeroI32::new(number).unwrap())
}

pub const INVALID_VALUE: Error = code(1);
pub const OUT_OF_MEMORY: Error = code(2);
pub const NOT_INITIALIZED: Error = code(3);
pub const NO_DEVICE: Error = code(100);
pub const INVALID_DEVICE: Error = code(101);
pub const INVALID_CONTEXT: Error = code(201);
pub const INVALID_HANDLE: Error = code(400);
pub const NOT_FOUND: Error = code(500);
pub const PEER_ACCESS_ALREADY_ENABLED: Error = code(704);
pub const HOST_MEMORY_ALREADY_REGISTERED: Error = code(712);
pub const HOST_MEMORY_NOT_REGISTERED: Error = code(713);
/// The runtime's alone.
pub const INVALID_MEMCPY_DIRECTION: Error = code(21);

struct Words {
    driver_name: Option<&'static CStr>,
    runtime_name: &'static CStr,
    description: &'static CStr,
}

#[rustfmt::skip]
fn words(number: c_int) -> Option<Words> {
    let (driver_name, runtime_name, description) = match number {
        0 => (Some(c"CUDA_SUCCESS"), c"cudaSuccess", c"no error"),
        21 => (None, c"cudaErrorInvalidMemcpyDirection", c"invalid copy direction for memcpy"),
        1 => (Some(c"CUDA_ERROR_INVALID_VALUE"), c"cudaErrorInvalidValue", c"invalid argument"),
        2 => (Some(c"CUDA_ERROR_OUT_OF_MEMORY"), c"cudaErrorMemoryAllocation", c"out of memory"),
        3 => (Some(c"CUDA_ERROR_NOT_INITIALIZED"), c"cudaErrorInitializationError", c"initialization error"),
        100 => (Some(c"CUDA_ERROR_NO_DEVICE"), c"cudaErrorNoDevice", c"no CUDA-capable device is detected"),
        101 => (Some(c"CUDA_ERROR_INVALID_DEVICE"), c"cudaErrorInvalidDevice", c"invalid device ordinal"),
        201 => (Some(c"CUDA_ERROR_INVALID_CONTEXT"), c"cudaErrorDeviceUninitialized", c"invalid device context"),
        400 => (Some(c"CUDA_ERROR_INVALID_HANDLE"), c"cudaErrorInvalidResourceHandle", c"invalid resource handle"),
        500 => (Some(c"CUDA_ERROR_NOT_FOUND"), c"cudaErrorSymbolNotFound", c"named symbol not found"),
        704 => (Some(c"CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED"), c"cudaErrorPeerAccessAlreadyEnabled", c"peer access is already enabled"),
        712 => (Some(c"CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED"), c"cudaErrorHostMemoryAlreadyRegistered", c"part or all of the requested memory range is already mapped"),
        713 => (Some(c"CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED"), c"cudaErrorHostMemoryNotRegistered", c"pointer does not correspond to a registered memory region"),
        801 => (Some(c"CUDA_ERROR_NOT_SUPPORTED"), c"cudaErrorNotSupported", c"operation not supported"),
        _ => return None,
    };
    Some(Words { driver_name, runtime_name, description })
}

/// Stores a result in an out-parameter, which must not be null.
pub fn give<T>(out: Out<T>, value: T) -> Status {
    out.ok_or(INVALID_VALUE)?.write(value);
    Ok(())
}

pub fn require(condition: bool, otherwise: Error) -> Status {
    condition.then_some(()).ok_or(otherwise)
}

fn give_text(out: Out<*const c_char>, text: Option<&'static CStr>) -> Status {
    give(out, text.map_or(ptr::null(), CStr::as_ptr))?;
    require(text.is_some(), INVALID_VALUE)
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(number: c_int, name: Out<*const c_char>) -> Status {
    give_text(name, words(number).and_then(|words| words.driver_name))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(number: c_int, description: Out<*const c_char>) -> Status {
    let words = words(number).filter(|words| words.driver_name.is_some());
    give_text(description, words.map(|words| words.description))
}

const UNRECOGNIZED: &CStr = c"unrecognized error code";

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorName(number: c_int) -> *const c_char {
    words(number).map_or(UNRECOGNIZED, |words| words.runtime_name).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorString(number: c_int) -> *const c_char {
    words(number).map_or(UNRECOGNIZED, |words| words.description).as_ptr()
}
