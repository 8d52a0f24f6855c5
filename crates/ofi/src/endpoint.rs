//! An endpoint's calls, other than the transfers in `post`.

use crate::error::{Result, check};
use crate::memory::{Buffer, Span};
use crate::object::{Fid, Object, objects, operation};
use crate::scratch::{Guarded, Output, PoisonedOnDrop};
use crate::sys;
use std::ffi::c_int;
use std::rc::Rc;

pub struct Endpoint {
    pub(crate) fid: Rc<Fid>,
}

objects!(Endpoint);

impl Endpoint {
    #[inline]
    pub(crate) fn raw(&self) -> Result<*mut sys::fid_ep> {
        self.fid.raw()
    }

    /// `fi_ep_bind`.
    pub fn bind(&self, to: &dyn Object, flags: u64) -> Result<()> {
        self.fid.bind("fi_ep_bind", to.fid(), flags).map(|()| self.fid.keep(to.fid()))
    }

    pub fn enable(&self) -> Result<()> {
        self.fid.enable("fi_enable")
    }

    /// `fi_getname` into `len` bytes.
    pub fn get_name(&self, len: usize) -> Result<Output> {
        let ep = self.raw()?;
        // SAFETY: the endpoint is open, and `len` is the room at `name`.
        let call = |name, len: &mut _| unsafe { operation!((*ep).cm, getname(ep.cast(), name, len)) }.into();
        Guarded::output("fi_getname's addr", len, call)
    }

    pub fn set_name(&self, name: &[u8]) -> Result<()> {
        let (ep, mut lent) = (self.raw()?, padded(name));
        // SAFETY: the endpoint is open.
        check("fi_setname", unsafe { operation!((*ep).cm, setname(ep.cast(), lent.pointer().cast(), name.len())) })
    }

    /// `fi_getopt` into `len` bytes.
    pub fn get_option(&self, level: c_int, name: c_int, len: usize) -> Result<Output> {
        let ep = self.raw()?;
        Guarded::output("fi_getopt's optval", len, |value, len| {
            // SAFETY: the endpoint is open, and `len` is the room at `value`.
            unsafe { operation!((*ep).ops, getopt(ep.cast(), level, name, value, len)) }.into()
        })
    }

    pub fn set_option(&self, level: c_int, name: c_int, value: &[u8]) -> Result<()> {
        let (ep, mut lent) = (self.raw()?, padded(value));
        // SAFETY: the endpoint is open.
        let rc = unsafe { operation!((*ep).ops, setopt(ep.cast(), level, name, lent.pointer().cast(), value.len())) };
        check("fi_setopt", rc)
    }

    /// `fi_cancel`, of the operation whose context lies at `offset` in `buffer`.
    pub fn cancel(&self, buffer: &Buffer, offset: usize) -> Result<()> {
        let (ep, context) = (self.raw()?, buffer.locate(Span { offset, len: 0 })?);
        // SAFETY: the endpoint is open.
        check("fi_cancel", unsafe { operation!((*ep).ops, cancel(ep.cast(), context.cast())) })
    }

    /// `fi_atomicvalid`, or with `FI_FETCH_ATOMIC` or `FI_COMPARE_ATOMIC` in `flags`, its form for those.
    pub fn atomic_valid(&self, datatype: u32, op: u32, flags: u64) -> Result<usize> {
        let (ep, mut count) = (self.raw()?, 0);
        // SAFETY: the endpoint is open.
        let rc: c_int = unsafe {
            if flags & sys::FI_COMPARE_ATOMIC != 0 {
                operation!((*ep).atomic, compwritevalid(ep, datatype, op, &mut count))
            } else if flags & sys::FI_FETCH_ATOMIC != 0 {
                operation!((*ep).atomic, readwritevalid(ep, datatype, op, &mut count))
            } else {
                operation!((*ep).atomic, writevalid(ep, datatype, op, &mut count))
            }
        };
        check("fi_atomicvalid", rc).map(|()| count)
    }
}

/// `bytes` and then zeros: a provider reads as much as its format takes, however little it was given.
pub(crate) fn padded(bytes: &[u8]) -> PoisonedOnDrop<u8> {
    bytes.iter().copied().chain([0; 512]).collect()
}
