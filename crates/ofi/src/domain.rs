//! Fabrics, domains and memory regions.

use crate::endpoint::Endpoint;
use crate::error::{Error, Result, check};
use crate::info::Info;
use crate::memory::{Buffer, Memory, Span};
use crate::object::{Fid, Object, objects, operation};
use crate::scratch::{Guarded, Padded, PoisonedOnDrop};
use crate::sys;
use std::ffi::{c_int, c_void};
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::rc::Rc;

pub struct Fabric {
    fid: Rc<Fid>,
}

pub struct Domain {
    fid: Rc<Fid>,
}

/// Registered memory. It must stay open while a transfer uses it.
pub struct MemoryRegion {
    fid: Rc<Fid>,
}

objects!(Fabric, Domain, MemoryRegion);

impl Fabric {
    pub fn open(info: &Info) -> Result<Self> {
        // SAFETY: the attributes are an entry's own.
        let open = |out: &mut _| unsafe { (info.library.fabric)((*info.raw()).fabric_attr, out, null_mut()) };
        Ok(Self { fid: Fid::open("fi_fabric", None, open)? })
    }

    /// Waits as an application with its own event loop does: `FI_GETWAIT` for the descriptor of a queue or counter,
    /// `fi_trywait`, and then `poll(2)`. Returns whether the descriptor became ready.
    pub fn wait_on_descriptor(&self, object: &dyn Object, timeout_ms: c_int) -> Result<bool> {
        let fd = object.control(sys::FI_GETWAIT as c_int, u64::MAX)? as c_int;
        let (fabric, mut fid) = (self.fid.raw::<sys::fid_fabric>()?, object.fid().raw()?);
        // SAFETY: both objects are open.
        check("fi_trywait", unsafe { operation!((*fabric).ops, trywait(fabric, &mut fid, 1)) })?;
        let mut entry = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        // SAFETY: one valid entry.
        Ok(unsafe { libc::poll(&mut entry, 1, timeout_ms) } > 0 && entry.revents & libc::POLLIN != 0)
    }
}

impl Domain {
    pub fn open(fabric: &Fabric, info: &Info) -> Result<Self> {
        let raw = fabric.fid.raw::<sys::fid_fabric>()?;
        // SAFETY: the fabric is open.
        let open = |out: &mut _| unsafe { operation!((*raw).ops, domain(raw, info.raw(), out, null_mut())) };
        Ok(Self { fid: Fid::open("fi_domain", Some(&fabric.fid), open)? })
    }

    /// `fi_endpoint`.
    pub fn endpoint(&self, info: &Info) -> Result<Endpoint> {
        let raw = self.fid.raw::<sys::fid_domain>()?;
        // SAFETY: the domain is open.
        let open = |out: &mut _| unsafe { operation!((*raw).ops, endpoint(raw, info.raw(), out, null_mut())) };
        Ok(Endpoint { fid: Fid::open("fi_endpoint", Some(&self.fid), open)? })
    }

    /// `fi_query_atomic`: the most elements in one operation, and the size of each.
    pub fn query_atomic(&self, datatype: u32, op: u32, flags: u64) -> Result<[usize; 2]> {
        let (raw, mut attr) = (self.fid.raw::<sys::fid_domain>()?, Guarded::new(size_of::<[usize; 2]>())?);
        // SAFETY: the domain is open, and `fi_atomic_attr` is those two numbers.
        unsafe {
            let rc: c_int = operation!((*raw).ops, query_atomic(raw, datatype, op, attr.pointer(), flags));
            attr.check("fi_query_atomic's attr")?;
            check("fi_query_atomic", rc)?;
            Ok(attr.pointer::<[usize; 2]>().read())
        }
    }

    pub fn register(&self, registration: &Registration) -> Result<MemoryRegion> {
        let &Registration { form, spans, access, requested_key: key, flags } = registration;
        let raw = self.fid.raw::<sys::fid_domain>()?;
        let vector = |&(buffer, span): &(&Buffer, Span)| {
            Ok(libc::iovec { iov_base: buffer.locate(span)?.cast(), iov_len: span.len })
        };
        let mut iov: PoisonedOnDrop<_> = spans.iter().map(vector).collect::<Result<_>>()?;
        let (count, iov, none) = (iov.len(), iov.pointer(), null_mut());
        let iface = match spans.first().map_or(Memory::Host, |(buffer, _)| buffer.memory()) {
            Memory::Host => sys::FI_HMEM_SYSTEM,
            Memory::Cuda => sys::FI_HMEM_CUDA,
            Memory::Neuron => sys::FI_HMEM_NEURON,
        };
        let open = |call, open: &mut dyn FnMut(&mut *mut sys::fid_mr) -> c_int| Fid::open(call, Some(&self.fid), open);
        // SAFETY: the domain is open, and the region keeps the buffers in which the ranges lie.
        let fid = unsafe {
            let (table, domain) = ((*raw).mr, raw.cast());
            match if iface == sys::FI_HMEM_SYSTEM { form } else { RegisterForm::Regattr } {
                RegisterForm::Reg => {
                    let first = *iov.as_ref().ok_or_else(|| Error::Invalid("fi_mr_reg needs a range".into()))?;
                    open("fi_mr_reg", &mut |out| {
                        operation!(table, reg(domain, first.iov_base, first.iov_len, access, 0, key, flags, out, none))
                    })
                }
                RegisterForm::Regv => open("fi_mr_regv", &mut |out| {
                    operation!(table, regv(domain, iov.cast(), count, access, 0, key, flags, out, none))
                }),
                RegisterForm::Regattr => {
                    let mut attr = Padded::lend(|attr: &mut sys::fi_mr_attr| {
                        // The first field is `mr_iov`, which later headers wrap in a nameless union.
                        std::ptr::from_mut(attr).cast::<*const libc::iovec>().write(iov);
                        (attr.iov_count, attr.access, attr.requested_key, attr.iface) = (count, access, key, iface);
                    });
                    open("fi_mr_regattr", &mut |out| {
                        operation!(table, regattr(domain, attr.pointer().cast(), flags, out))
                    })
                }
            }
        }?;
        spans.iter().for_each(|(buffer, _)| fid.keep(buffer.storage()));
        Ok(MemoryRegion { fid })
    }

    /// Registers all of a CUDA buffer as a dma-buf, which libfabric takes from 1.20 on.
    pub fn register_dmabuf(&self, buffer: &Buffer, access: u64, key: u64) -> Result<MemoryRegion> {
        const FI_MR_DMABUF: u64 = 1 << 40;
        #[repr(C)]
        struct Dmabuf {
            fd: c_int,
            offset: u64,
            len: usize,
            base: u64,
        }
        let (raw, fd) = (self.fid.raw::<sys::fid_domain>()?, buffer.dmabuf()?);
        let dmabuf = Dmabuf { fd: fd.as_raw_fd(), offset: 0, len: buffer.span().len, base: buffer.address() };
        // SAFETY: the domain is open, and the region keeps the buffer. The first field is a union that holds `dmabuf`.
        let fid = unsafe {
            let mut attr = Padded::lend(|attr: &mut sys::fi_mr_attr| {
                std::ptr::from_mut(attr).cast::<*const Dmabuf>().write(&dmabuf);
                (attr.iov_count, attr.access, attr.requested_key, attr.iface) = (1, access, key, sys::FI_HMEM_CUDA);
            });
            let flags = FI_MR_DMABUF | sys::FI_HMEM_DEVICE_ONLY;
            let open = |out: &mut _| operation!((*raw).mr, regattr(raw.cast(), attr.pointer().cast(), flags, out));
            Fid::open("fi_mr_regattr", Some(&self.fid), open)
        }?;
        fid.keep(buffer.storage());
        fid.keep(&Rc::new(fd));
        Ok(MemoryRegion { fid })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterForm {
    /// `fi_mr_reg`, of the first span.
    Reg,
    Regv,
    Regattr,
}

pub struct Registration<'a> {
    /// Device memory always goes by `fi_mr_regattr`, which alone can name it.
    pub form: RegisterForm,
    pub spans: &'a [(&'a Buffer, Span)],
    pub access: u64,
    pub requested_key: u64,
    pub flags: u64,
}

impl MemoryRegion {
    /// `fi_mr_key`.
    pub fn key(&self) -> Result<u64> {
        // SAFETY: the region is open.
        Ok(unsafe { (*self.fid.raw::<sys::fid_mr>()?).key })
    }

    #[inline]
    pub(crate) fn descriptor(&self) -> Result<*mut c_void> {
        // SAFETY: the region is open.
        Ok(unsafe { (*self.fid.raw::<sys::fid_mr>()?).mem_desc })
    }

    /// `fi_mr_bind`. The manual has the endpoint close first, so it keeps the region.
    pub fn bind_endpoint(&self, endpoint: &Endpoint, flags: u64) -> Result<()> {
        self.fid.bind("fi_mr_bind", &endpoint.fid, flags).map(|()| endpoint.fid.keep(&self.fid))
    }

    /// `fi_mr_bind`, to a counter or a queue.
    pub fn bind(&self, to: &dyn Object, flags: u64) -> Result<()> {
        self.fid.bind("fi_mr_bind", to.fid(), flags).map(|()| self.fid.keep(to.fid()))
    }

    pub fn enable(&self) -> Result<()> {
        self.fid.enable("fi_mr_enable")
    }
}
