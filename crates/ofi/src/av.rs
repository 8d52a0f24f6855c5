//! Address vectors.

use crate::domain::Domain;
use crate::endpoint::padded;
use crate::error::{Error, Result, check};
use crate::object::{Fid, Object, objects, operation};
use crate::scratch::{Guarded, Output, Padded, PoisonedOnDrop};
use crate::sys;
use std::ffi::c_int;
use std::ptr::null_mut;
use std::rc::Rc;

pub struct AddressVector {
    fid: Rc<Fid>,
    /// `attr.type` after `fi_av_open`.
    pub av_type: u32,
}

objects!(AddressVector);

/// What `fi_av_insert` returned and wrote. An array that it was not given is empty.
#[derive(Debug)]
pub struct Inserted {
    pub rc: i64,
    pub addresses: Vec<u64>,
    pub errors: Vec<c_int>,
}

impl AddressVector {
    pub fn open(domain: &Domain, av_type: u32, count: usize, flags: u64) -> Result<Self> {
        let raw = domain.fid().raw::<sys::fid_domain>()?;
        // SAFETY: the domain is open, and zeros are valid attributes.
        unsafe {
            let mut attr = Padded::lend(|attr: &mut sys::fi_av_attr| {
                (attr.type_, attr.count, attr.flags) = (av_type, count, flags)
            });
            let attr = attr.pointer().cast();
            let open = |out: &mut _| operation!((*raw).ops, av_open(raw, attr, out, null_mut()));
            Ok(Self { fid: Fid::open("fi_av_open", Some(domain.fid()), open)?, av_type: (*attr).type_ })
        }
    }

    /// One `fi_av_insert` of `names`, end to end or as an array of `pointers`. `fi_addr` starts as `addresses`, and is
    /// NULL without them. With `FI_SYNC_ERR` in `flags`, the context is an array for each name's error.
    pub fn insert(&self, names: &[Vec<u8>], pointers: bool, addresses: Option<&[u64]>, flags: u64) -> Result<Inserted> {
        let (av, count) = (self.fid.raw::<sys::fid_av>()?, names.len());
        if addresses.is_some_and(|addresses| addresses.len() != count) {
            return Err(Error::Invalid("fi_av_insert takes one fi_addr_t for each name".into()));
        }
        let mut each: Vec<_> = names.iter().map(|name| padded(name)).collect();
        let (mut list, mut joined) =
            (each.iter_mut().map(PoisonedOnDrop::pointer).collect::<PoisonedOnDrop<_>>(), padded(&names.concat()));
        let names = if pointers { list.pointer().cast() } else { joined.pointer().cast() };

        let initial: Vec<_> = addresses.into_iter().flatten().flat_map(|address| address.to_ne_bytes()).collect();
        let mut out = Guarded::new(initial.len())?;
        out.bytes().copy_from_slice(&initial);
        let wants_errors = flags & sys::FI_SYNC_ERR != 0;
        let mut errors = Guarded::new(if wants_errors { count * size_of::<c_int>() } else { 0 })?;
        let fi_addr = if addresses.is_some() { out.pointer() } else { null_mut() };
        let context = if wants_errors { errors.pointer() } else { null_mut() };
        // SAFETY: the vector is open, and each array is null or has `count` elements.
        let rc: c_int = unsafe { operation!((*av).ops, insert(av, names, count, fi_addr, flags, context)) };
        out.check("fi_av_insert's fi_addr")?;
        errors.check("fi_av_insert's array of errors")?;
        Ok(Inserted {
            rc: rc.into(),
            addresses: out.bytes().as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect(),
            errors: errors.bytes().as_chunks().0.iter().copied().map(c_int::from_ne_bytes).collect(),
        })
    }

    pub fn remove(&self, addresses: &[u64], flags: u64) -> Result<()> {
        let (av, mut lent) = (self.fid.raw::<sys::fid_av>()?, addresses.iter().copied().collect::<PoisonedOnDrop<_>>());
        // SAFETY: the vector is open, and the array has that length.
        check("fi_av_remove", unsafe { operation!((*av).ops, remove(av, lent.pointer(), addresses.len(), flags)) })
    }

    /// `fi_av_lookup` into `len` bytes.
    pub fn lookup(&self, address: u64, len: usize) -> Result<Output> {
        let av = self.fid.raw::<sys::fid_av>()?;
        // SAFETY: the vector is open, and `len` is the room at `name`.
        let call = |name, len: &mut _| unsafe { operation!((*av).ops, lookup(av, address, name, len)) }.into();
        Guarded::output("fi_av_lookup's addr", len, call)
    }

    /// `fi_av_straddr` into `len` bytes. `rc` is 0 if it returned the buffer, and otherwise -1.
    pub fn straddr(&self, name: &[u8], len: usize) -> Result<Output> {
        let (av, mut name) = (self.fid.raw::<sys::fid_av>()?, padded(name));
        Guarded::output("fi_av_straddr's buf", len, |text, len| {
            // SAFETY: the vector is open, and `len` is the room at `text`.
            let returned =
                unsafe { (*(*av).ops).straddr.map(|call| call(av, name.pointer().cast(), text.cast(), len)) };
            if returned == Some(text.cast_const().cast()) { 0 } else { -1 }
        })
    }
}
