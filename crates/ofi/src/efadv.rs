//! What EFA devices say of themselves, whatever libfabric is told to use.

use crate::dynamic::{Dynamic, call};
use crate::error::{Error, Result};
use crate::string;
use std::ffi::{c_char, c_int, c_void};

type Handle = *mut c_void;

const CAPS_RDMA_READ: u32 = 1 << 0;
const CAPS_RDMA_WRITE: u32 = 1 << 3;

/// `efadv_device_attr`. The call takes its length, so later fields may be left out.
#[repr(C)]
#[derive(Default)]
struct DeviceAttr {
    comp_mask: u64,
    queue_limits: [u32; 4],
    device_caps: u32,
    max_rdma_size: u32,
}

pub struct EfaDevice {
    pub name: String,
    pub rdma_read: bool,
    pub rdma_write: bool,
}

/// A preloaded library stands in for the system's here as it does for libfabric.
fn library_with(function: &str, library: &str) -> Result<Dynamic> {
    let global = Dynamic::global();
    // SAFETY: the function is not called.
    match unsafe { global.function::<unsafe extern "C" fn()>(function) } {
        Ok(_) => Ok(global),
        Err(_) => Dynamic::open(library).map_err(|error| error.absent_as("no EFA device")),
    }
}

/// At least one device, or the reason why there is none.
pub fn devices() -> Result<Vec<EfaDevice>> {
    let verbs = library_with("ibv_get_device_list", "libibverbs.so.1")?;
    let efa = library_with("efadv_query_device", "libefa.so.1")?;
    let mut found = Vec::new();
    let mut reason = "no EFA device".to_string();
    // SAFETY: as in verbs.h and efadv.h; the list has `count` entries until it is freed.
    unsafe {
        let mut count = 0;
        let list = call!(verbs, "ibv_get_device_list"(&mut count => *mut c_int) -> *mut Handle)?;
        if list.is_null() {
            return Err(Error::absent(reason));
        }
        for &device in std::slice::from_raw_parts(list, count.max(0) as usize) {
            let name = string(call!(verbs, "ibv_get_device_name"(device => Handle) -> *const c_char)?);
            let context = call!(verbs, "ibv_open_device"(device => Handle) -> Handle)?;
            if context.is_null() {
                reason = format!("cannot open {name}: {}", std::io::Error::last_os_error());
                continue;
            }
            let mut attr = DeviceAttr::default();
            // This fails on another vendor's device.
            let code = call!(efa, "efadv_query_device"(
                context => Handle, &mut attr => *mut DeviceAttr, size_of::<DeviceAttr>() as u32 => u32,
            ) -> c_int)?;
            call!(verbs, "ibv_close_device"(context => Handle) -> c_int)?;
            if code == 0 {
                found.push(EfaDevice {
                    name,
                    rdma_read: attr.device_caps & CAPS_RDMA_READ != 0,
                    rdma_write: attr.device_caps & CAPS_RDMA_WRITE != 0,
                });
            }
        }
        call!(verbs, "ibv_free_device_list"(list => *mut Handle) -> ())?;
    }
    if found.is_empty() { Err(Error::absent(reason)) } else { Ok(found) }
}
