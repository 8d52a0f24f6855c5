//! Opening and closing the libfabric objects behind one endpoint.

use super::buffer::{Buffer, Memory};
use super::info::Info;
use super::libfabric::Padded;
use super::sys;
use crate::failure::{Failure, Result, Status};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

/// Calls through an object's table of operations, as the headers' inline functions do.
macro_rules! operation {
    ($table:expr, $name:ident($($argument:expr),* $(,)?)) => {
        match (*$table).$name {
            Some(function) => function($($argument),*),
            None => -libc::ENOSYS as _,
        }
    };
}
pub(super) use operation;

/// A pointer is null until its object is open.
pub(super) struct Objects {
    fabric: *mut sys::fid_fabric,
    domain: *mut sys::fid_domain,
    av: *mut sys::fid_av,
    pub cq: *mut sys::fid_cq,
    pub ep: *mut sys::fid_ep,
    pub mr: *mut sys::fid_mr,
    pub info: Info,
}

impl Objects {
    pub fn open(info: Info, cq_entries: usize) -> Result<Self> {
        let (raw, library) = (info.raw.as_ptr(), info.library);
        let mut all = Self {
            fabric: null_mut(),
            domain: null_mut(),
            av: null_mut(),
            cq: null_mut(),
            ep: null_mut(),
            mr: null_mut(),
            info,
        };
        let none = null_mut();
        // SAFETY: each object is used only after its opening succeeded, and begins with its `fid`.
        unsafe {
            let code = (library.fabric)((*raw).fabric_attr, &mut all.fabric, none);
            all.check("fi_fabric", code)?;
            let code = operation!((*all.fabric).ops, domain(all.fabric, raw, &mut all.domain, none));
            all.check("fi_domain", code)?;
            let (domain, table) = (all.domain, (*all.domain).ops);

            let mut cq = Padded::<sys::fi_cq_attr>::zeroed();
            cq.value.format = sys::FI_CQ_FORMAT_DATA;
            cq.value.size = cq_entries;
            let code = operation!(table, cq_open(domain, cq.as_mut_ptr(), &mut all.cq, none));
            all.check("fi_cq_open", code)?;

            let mut av = Padded::<sys::fi_av_attr>::zeroed();
            av.value.type_ = (*(*raw).domain_attr).av_type;
            av.value.count = 1;
            let code = operation!(table, av_open(domain, av.as_mut_ptr(), &mut all.av, none));
            all.check("fi_av_open", code)?;

            let code = operation!(table, endpoint(domain, raw, &mut all.ep, none));
            all.check("fi_endpoint", code)?;
            all.bind(all.ep.cast(), all.av.cast(), 0)?;
            all.bind(all.ep.cast(), all.cq.cast(), sys::FI_SEND | sys::FI_RECV)?;
            all.enable(all.ep.cast())?;
        }
        Ok(all)
    }

    /// # Safety
    /// `buffer` outlives these objects.
    pub unsafe fn register(&mut self, buffer: &Buffer, rma: bool) -> Result<()> {
        let range = libc::iovec { iov_base: buffer.address().cast(), iov_len: buffer.len() };
        let (iface, flags) = match buffer.memory() {
            Memory::Host => (sys::FI_HMEM_SYSTEM, 0),
            Memory::Cuda => (sys::FI_HMEM_CUDA, sys::FI_HMEM_DEVICE_ONLY),
            Memory::Neuron => (sys::FI_HMEM_NEURON, sys::FI_HMEM_DEVICE_ONLY),
        };
        // SAFETY: the domain is open, and the attributes describe memory that the caller keeps.
        unsafe {
            let mut attr = Padded::<sys::fi_mr_attr>::zeroed();
            // The first field is `mr_iov`, which later headers wrap in a nameless union.
            attr.as_mut_ptr().cast::<*const libc::iovec>().write(&range);
            attr.value.iov_count = 1;
            attr.value.iface = iface;
            attr.value.requested_key = 1;
            attr.value.access = sys::FI_SEND | sys::FI_RECV;
            if rma {
                attr.value.access |= sys::FI_READ | sys::FI_WRITE | sys::FI_REMOTE_READ | sys::FI_REMOTE_WRITE;
            }
            let code =
                operation!((*self.domain).mr, regattr(self.domain.cast(), attr.as_mut_ptr(), flags, &mut self.mr));
            self.check(&format!("fi_mr_regattr of {} bytes of {} memory", buffer.len(), buffer.memory()), code)?;
            if self.info.attributes().mr_mode & sys::FI_MR_ENDPOINT != 0 {
                self.bind(self.mr.cast(), self.ep.cast(), 0)?;
                self.enable(self.mr.cast())?;
            }
        }
        Ok(())
    }

    pub fn name(&self) -> Result<Vec<u8>> {
        let mut name = vec![0; MAX_NAME_BYTES];
        let mut len = name.len();
        // SAFETY: the endpoint is open, and `len` is the room in `name`.
        let code = unsafe { operation!((*self.ep).cm, getname(self.ep.cast(), name.as_mut_ptr().cast(), &mut len)) };
        self.check("fi_getname", code)?;
        name.truncate(len);
        Ok(name)
    }

    pub fn insert(&self, name: &[u8]) -> Result<sys::fi_addr_t> {
        // The provider reads as much as its format takes, however little the peer sent.
        let mut name = name.to_vec();
        name.resize(MAX_NAME_BYTES, 0);
        name.push(0);
        let mut address = 0;
        let insert = |name: *const c_void, address: &mut sys::fi_addr_t| {
            // SAFETY: the vector is open, and `name` is in the form that the provider takes.
            unsafe { operation!((*self.av).ops, insert(self.av, name, 1, address, 0, null_mut())) }
        };
        match insert(name.as_ptr().cast(), &mut address) {
            1 => Ok(address),
            0 => Err(Failure::setup("fi_av_insert: the provider refuses the peer's address")),
            code => Err(self.failure("fi_av_insert", code)),
        }
    }

    unsafe fn bind(&self, object: *mut sys::fid, to: *mut sys::fid, flags: u64) -> Result<()> {
        // SAFETY: callers pass open objects.
        self.check("fi_bind", unsafe { operation!((*object).ops, bind(object, to, flags)) })
    }

    unsafe fn enable(&self, object: *mut sys::fid) -> Result<()> {
        // SAFETY: callers pass an open object.
        self.check("fi_enable", unsafe {
            operation!((*object).ops, control(object, sys::FI_ENABLE as c_int, null_mut()))
        })
    }

    fn check(&self, call: &str, code: c_int) -> Result<()> {
        if code == 0 { Ok(()) } else { Err(self.failure(call, code)) }
    }

    fn failure(&self, call: &str, code: c_int) -> Failure {
        let status = match -code {
            libc::ENOSYS | libc::EOPNOTSUPP => Status::Unsupported,
            _ => Status::Setup,
        };
        let provider = self.info.attributes().provider;
        Failure::new(status, format!("{call} on provider {provider}: {}", self.info.library.describe(code as isize)))
    }
}

const MAX_NAME_BYTES: usize = 512;

impl Drop for Objects {
    fn drop(&mut self) {
        let in_order: [*mut sys::fid; 6] =
            [self.ep.cast(), self.mr.cast(), self.cq.cast(), self.av.cast(), self.domain.cast(), self.fabric.cast()];
        for object in in_order.into_iter().filter(|object| !object.is_null()) {
            // SAFETY: it is open, and whatever depends on it is closed.
            let _: c_int = unsafe { operation!((*object).ops, close(object)) };
        }
    }
}
