//! Protection domains and what lives in them: memory regions and address handles.

use super::admin::{create, destroy};
use super::device::model_of;
use super::write_sized;
use crate::memory::{Pd, Region};
use crate::model::Gid;
use crate::nic::Nic;
use crate::os::{self, Mapping};
use crate::status::{EXHAUSTED, Errno, INVALID, UNSUPPORTED};
use crate::sys::{self, ibv_ah, ibv_context, ibv_mr, ibv_pd};
use crate::{dma, runtime};
use std::ffi::{c_int, c_uint, c_void};

/// Access flags that a device may ignore (`IB_UVERBS_ACCESS_OPTIONAL_RANGE`).
const OPTIONAL_ACCESS: u32 = 0x3ff0_0000;

#[repr(C)]
pub(super) struct Ah {
    pub verbs: ibv_ah,
    pub gid: Gid,
    pub pd: Pd,
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_alloc_pd(context: *mut ibv_context) -> *mut ibv_pd {
    let make = || runtime::with(|nic| Ok(Box::new(ibv_pd { context, handle: nic.number() })));
    // SAFETY: the context is open.
    unsafe { create(context, |counts| Some(&counts.alloc_pd_err), make) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_dealloc_pd(pd: *mut ibv_pd) -> c_int {
    // SAFETY: the domain came from `ibv_alloc_pd`.
    unsafe {
        let busy = |nic: &mut Nic| nic.is_in_use((*pd).handle);
        destroy((*pd).context, pd, |nic| if busy(nic) { Err(Errno(libc::EBUSY)) } else { Ok(()) })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_reg_mr(pd: *mut ibv_pd, addr: *mut c_void, length: usize, access: c_uint) -> *mut ibv_mr {
    // SAFETY: the contracts are the same.
    unsafe { ibv_reg_mr_iova2(pd, addr, length, addr as u64, access) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_reg_mr_iova(
    pd: *mut ibv_pd,
    addr: *mut c_void,
    length: usize,
    iova: u64,
    access: c_uint,
) -> *mut ibv_mr {
    // SAFETY: the contracts are the same.
    unsafe { ibv_reg_mr_iova2(pd, addr, length, iova, access) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_reg_mr_iova2(
    pd: *mut ibv_pd,
    addr: *mut c_void,
    length: usize,
    iova: u64,
    access: c_uint,
) -> *mut ibv_mr {
    let locate = |writable| match dma::is_pinnable(addr as usize, length, writable) {
        true => Ok(None),
        false => dma::view_of_device_memory(addr as usize, length).map(Some).ok_or(Errno(libc::EFAULT)),
    };
    // SAFETY: the contracts are the same.
    unsafe { register(pd, (addr, length), iova, access, locate) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_reg_dmabuf_mr(
    pd: *mut ibv_pd,
    offset: u64,
    length: usize,
    iova: u64,
    fd: c_int,
    access: c_uint,
) -> *mut ibv_mr {
    let locate = |_| match iova.wrapping_sub(offset) % os::page_bytes() as u64 {
        0 => dma::view_of_dmabuf(fd, offset, length).map(Some),
        _ => Err(INVALID),
    };
    // SAFETY: the domain is live.
    unsafe { register(pd, (offset as _, length), iova, access, locate) }
}

/// A lab host plays one whose memlock is unlimited, as EFA's installer leaves it. `FABCHECK_DEVICE_MEMLOCK` has the
/// limit that stands for that. A lower one is the program's own, and holds.
fn memlock_bytes() -> u64 {
    let unlimited = std::env::var("FABCHECK_DEVICE_MEMLOCK").ok().and_then(|bytes| bytes.parse().ok());
    Some(os::memlock_bytes()).filter(|limit| *limit < unlimited.unwrap_or(0)).unwrap_or(u64::MAX)
}

/// `locate` is told whether the device is to write, and gives a view if the memory is a device's.
unsafe fn register(
    pd: *mut ibv_pd,
    (addr, length): (*mut c_void, usize),
    iova: u64,
    access: c_uint,
    locate: impl FnOnce(bool) -> Result<Option<Mapping>, Errno>,
) -> *mut ibv_mr {
    // SAFETY: the domain is live, and so its context is open.
    let (context, domain, model) = unsafe { ((*pd).context, (*pd).handle, model_of((*pd).context)) };
    let access = access & !OPTIONAL_ACCESS;
    let offered = sys::IBV_ACCESS_LOCAL_WRITE
        | if model.rdma_read { sys::IBV_ACCESS_REMOTE_READ } else { 0 }
        | if model.rdma_write { sys::IBV_ACCESS_REMOTE_WRITE } else { 0 };
    let writers = access & (sys::IBV_ACCESS_LOCAL_WRITE | sys::IBV_ACCESS_REMOTE_WRITE);
    let make = || {
        if length == 0 || writers == sys::IBV_ACCESS_REMOTE_WRITE {
            return Err(INVALID);
        } else if access & !offered != 0 {
            return Err(UNSUPPORTED);
        }
        let (view, limit) = (locate(writers != 0)?, memlock_bytes());
        let faults = runtime::with(|nic| Ok(nic.faults(model.gid)))?;
        if view.is_some() && faults.no_p2p {
            return Err(Errno(libc::EFAULT));
        } else if faults.largest_region.is_some_and(|largest| length as u64 > largest) {
            return Err(EXHAUSTED);
        }
        let address = view.as_ref().map_or(addr as usize, |view| view.address);
        let region = Region { pd: domain, address, iova, bytes: length as u64, access, view };
        // SAFETY: the caller gives the device this memory.
        let key = runtime::with(|nic| unsafe { nic.regions.register(region, limit) })?;
        Ok(Box::new(ibv_mr { context, pd, addr, length, handle: key, lkey: key, rkey: key }))
    };
    // SAFETY: the context is open.
    unsafe { create(context, |counts| Some(&counts.reg_mr_err), make) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_dereg_mr(mr: *mut ibv_mr) -> c_int {
    // SAFETY: the region came from `register`.
    unsafe {
        destroy((*mr).context, mr, |nic| {
            nic.regions.deregister((*mr).handle);
            Ok(())
        })
    }
}

/// No interconnect is named: all memory is reached the same way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn efadv_query_mr(_: *mut ibv_mr, attr: *mut sys::efadv_mr_attr, inlen: u32) -> c_int {
    // SAFETY: `attr` has `inlen` bytes.
    unsafe { write_sized(attr, inlen, size_of::<sys::efadv_mr_attr>(), Default::default()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_create_ah(pd: *mut ibv_pd, attr: *mut sys::ibv_ah_attr) -> *mut ibv_ah {
    // SAFETY: the domain is live, `attr` is valid, and any bytes are a GID.
    unsafe {
        let (context, gid) = ((*pd).context, (*attr).grh.dgid.raw);
        let make = || {
            let ahn = runtime::with(|nic| nic.create_ah(model_of(context).gid, (*pd).handle, gid))?;
            Ok(Box::new(Ah { verbs: ibv_ah { context, pd, handle: ahn.into() }, gid, pd: (*pd).handle }))
        };
        create(context, |counts| Some(&counts.create_ah_err), make)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_destroy_ah(ah: *mut ibv_ah) -> c_int {
    // SAFETY: the handle came from `ibv_create_ah`.
    unsafe {
        let Ah { pd, gid, .. } = *ah.cast();
        destroy((*ah).context, ah.cast::<Ah>(), |nic| {
            nic.destroy_ah(pd, gid);
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn efadv_query_ah(ah: *mut ibv_ah, attr: *mut sys::efadv_ah_attr, inlen: u32) -> c_int {
    // SAFETY: the handle is live, and `attr` has `inlen` bytes.
    unsafe {
        let value = sys::efadv_ah_attr { ahn: (*ah).handle as u16, ..Default::default() };
        write_sized(attr, inlen, std::mem::offset_of!(sys::efadv_ah_attr, reserved), value)
    }
}
