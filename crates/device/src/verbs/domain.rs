//! Protection domains and what lives in them: memory regions and address handles.

use super::admin::{create, destroy};
use super::device::model_of;
use super::write_sized;
use crate::memory::{Pd, Region};
use crate::model::Gid;
use crate::nic::Nic;
use crate::status::{Errno, INVALID, UNSUPPORTED};
use crate::sys::{self, ibv_ah, ibv_context, ibv_mr, ibv_pd};
use crate::{os, runtime};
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
    unsafe { create(context, |counts| &mut counts.alloc_pd_err, make) }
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
        } else if !os::is_pinnable(addr as usize, length, writers != 0) {
            return Err(Errno(libc::EFAULT));
        }
        let region = Region { pd: domain, address: addr as usize, iova, bytes: length as u64, access };
        // SAFETY: the range is mapped, and the caller keeps it so while work requests name it.
        let key = runtime::with(|nic| unsafe { nic.regions.register(region) })?;
        Ok(Box::new(ibv_mr { context, pd, addr, length, handle: key, lkey: key, rkey: key }))
    };
    // SAFETY: the context is open.
    unsafe { create(context, |counts| &mut counts.reg_mr_err, make) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_dereg_mr(mr: *mut ibv_mr) -> c_int {
    // SAFETY: the region came from `ibv_reg_mr_iova2`.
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
            let ahn = runtime::with(|nic| nic.create_ah((*pd).handle, gid))?;
            Ok(Box::new(Ah { verbs: ibv_ah { context, pd, handle: ahn.into() }, gid, pd: (*pd).handle }))
        };
        create(context, |counts| &mut counts.create_ah_err, make)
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
