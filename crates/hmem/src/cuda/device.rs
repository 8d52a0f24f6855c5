//! Initialization, and what the driver and NVML say about the devices.

use std::ffi::{c_char, c_int, c_uint};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use super::error::{INVALID_DEVICE, INVALID_VALUE, NO_DEVICE, NOT_INITIALIZED};
use super::error::{Status, give, require};
use crate::Out;
use crate::inventory::{CUDA_DEVICES, VISIBLE_CUDA_DEVICES};
use crate::memory::MAX_ALLOCATION_BYTES;

const NAME: &str = "fabcheck emulated GPU";
/// CUDA 12.0.
const DRIVER_VERSION: c_int = 12_000;

static INITIALIZED: AtomicBool = AtomicBool::new(false);

pub fn initialized() -> Status {
    require(INITIALIZED.load(Ordering::Relaxed), NOT_INITIALIZED)
}

pub fn exists(device: c_int) -> Status {
    initialized()?;
    let visible = u32::try_from(device).is_ok_and(|n| n < *VISIBLE_CUDA_DEVICES);
    require(visible, INVALID_DEVICE)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuInit(flags: c_uint) -> Status {
    require(flags == 0, INVALID_VALUE)?;
    require(*VISIBLE_CUDA_DEVICES > 0, NO_DEVICE)?;
    INITIALIZED.store(true, Ordering::Relaxed);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Out<c_int>) -> Status {
    give(version, DRIVER_VERSION)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Out<c_int>) -> Status {
    initialized()?;
    give(count, *VISIBLE_CUDA_DEVICES as c_int)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Out<c_int>, ordinal: c_int) -> Status {
    exists(ordinal)?;
    give(device, ordinal)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(name: *mut c_char, room: c_int, device: c_int) -> Status {
    exists(device)?;
    // SAFETY: the caller gives `room` bytes at `name`.
    unsafe { give_text(name, room, NAME) }
}

/// As the lab's `nvidia-smi` and sysfs tree have it.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetPCIBusId(id: *mut c_char, room: c_int, device: c_int) -> Status {
    exists(device)?;
    let listed = std::env::var("CUDA_VISIBLE_DEVICES").ok();
    let index = listed.and_then(|list| list.split(',').nth(device as usize)?.trim().parse().ok()).unwrap_or(device);
    // SAFETY: the caller gives `room` bytes at `id`.
    unsafe { give_text(id, room, &format!("FAB0:{:02X}:00.0", index + 1)) }
}

/// # Safety
/// `to` is null, or has `room` bytes.
unsafe fn give_text(to: *mut c_char, room: c_int, text: &str) -> Status {
    require(!to.is_null() && room > 0, INVALID_VALUE)?;
    let length = text.len().min(room as usize - 1);
    // SAFETY: `length` is less than `room`.
    unsafe {
        ptr::copy_nonoverlapping(text.as_ptr().cast(), to, length);
        to.add(length).write(0);
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(bytes: Out<usize>, device: c_int) -> Status {
    exists(device)?;
    give(bytes, MAX_ALLOCATION_BYTES)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<c_int>, attribute: c_int, device: c_int) -> Status {
    const CAN_MAP_HOST_MEMORY: c_int = 19;
    const UNIFIED_ADDRESSING: c_int = 41;
    const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
    const GPU_DIRECT_RDMA_SUPPORTED: c_int = 116;
    const DMA_BUF_SUPPORTED: c_int = 124;
    exists(device)?;
    let answer = match attribute {
        ..=0 => return Err(INVALID_VALUE),
        CAN_MAP_HOST_MEMORY | UNIFIED_ADDRESSING | GPU_DIRECT_RDMA_SUPPORTED | DMA_BUF_SUPPORTED => 1,
        // From 10 on, fabtests takes it that memory can be registered only as a dma-buf.
        COMPUTE_CAPABILITY_MAJOR => 8,
        // No multiprocessors, and no managed memory.
        _ => 0,
    };
    give(value, answer)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceCanAccessPeer(can: Out<c_int>, device: c_int, peer: c_int) -> Status {
    exists(device)?;
    exists(peer)?;
    give(can, c_int::from(device != peer))
}

const NVML_SUCCESS: c_int = 0;
const NVML_ERROR_INVALID_ARGUMENT: c_int = 2;

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> c_int {
    NVML_SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn nvmlShutdown() -> c_int {
    NVML_SUCCESS
}

/// NVML counts every device, whatever `CUDA_VISIBLE_DEVICES` says.
#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCount_v2(count: Out<c_uint>) -> c_int {
    give(count, *CUDA_DEVICES).map_or(NVML_ERROR_INVALID_ARGUMENT, |()| NVML_SUCCESS)
}
