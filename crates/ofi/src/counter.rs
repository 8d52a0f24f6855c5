//! Counters.

use crate::domain::Domain;
use crate::error::{Error, Result, check};
use crate::object::{Fid, Object, Shared, objects, operation, with_timer};
use crate::scratch::Padded;
use crate::sys;
use std::ffi::c_int;
use std::rc::Rc;
use std::time::Duration;

pub struct Counter {
    fid: Rc<Fid>,
}

objects!(Counter);

impl Counter {
    pub fn open(domain: &Domain, events: u32, wait_obj: u32) -> Result<Self> {
        let raw = domain.fid().raw::<sys::fid_domain>()?;
        // SAFETY: the domain is open, and zeros are valid attributes.
        let open = |out: &mut _| unsafe {
            let mut attr =
                Padded::lend(|attr: &mut sys::fi_cntr_attr| (attr.events, attr.wait_obj) = (events, wait_obj));
            operation!((*raw).ops, cntr_open(raw, attr.pointer().cast(), out, std::ptr::null_mut()))
        };
        Ok(Self { fid: Fid::open("fi_cntr_open", Some(domain.fid()), open)? })
    }

    /// `fi_cntr_read` and `fi_cntr_readerr`.
    pub fn read(&self) -> Result<(u64, u64)> {
        let cntr = self.fid.raw::<sys::fid_cntr>()?;
        // SAFETY: the counter is open.
        unsafe {
            match ((*(*cntr).ops).read, (*(*cntr).ops).readerr) {
                (Some(value), Some(errors)) => Ok((value(cntr), errors(cntr))),
                _ => Err(Error::Returned { call: "fi_cntr_read", rc: (-libc::ENOSYS).into() }),
            }
        }
    }

    pub fn add(&self, value: u64) -> Result<()> {
        let cntr = self.fid.raw::<sys::fid_cntr>()?;
        // SAFETY: the counter is open.
        check("fi_cntr_add", unsafe { operation!((*cntr).ops, add(cntr, value)) })
    }

    pub fn adderr(&self, value: u64) -> Result<()> {
        let cntr = self.fid.raw::<sys::fid_cntr>()?;
        // SAFETY: the counter is open.
        check("fi_cntr_adderr", unsafe { operation!((*cntr).ops, adderr(cntr, value)) })
    }

    pub fn set(&self, value: u64) -> Result<()> {
        let cntr = self.fid.raw::<sys::fid_cntr>()?;
        // SAFETY: the counter is open.
        check("fi_cntr_set", unsafe { operation!((*cntr).ops, set(cntr, value)) })
    }

    pub fn seterr(&self, value: u64) -> Result<()> {
        let cntr = self.fid.raw::<sys::fid_cntr>()?;
        // SAFETY: the counter is open.
        check("fi_cntr_seterr", unsafe { operation!((*cntr).ops, seterr(cntr, value)) })
    }

    /// `fi_cntr_wait`. After `error_after`, a second thread adds one error.
    pub fn wait(&self, threshold: u64, timeout_ms: c_int, error_after: Option<Duration>) -> Result<()> {
        let cntr = Shared(self.fid.raw::<sys::fid_cntr>()?);
        let add_error = || {
            // SAFETY: the counter is open until the wait has ended.
            let _: c_int = unsafe { operation!((*cntr.get()).ops, adderr(cntr.get(), 1)) };
            false
        };
        // SAFETY: the counter is open.
        let wait = || unsafe { operation!((*cntr.get()).ops, wait(cntr.get(), threshold, timeout_ms)) };
        check("fi_cntr_wait", with_timer(error_after, add_error, wait))
    }
}
