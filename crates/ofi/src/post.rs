//! Every data transfer call, behind [`Endpoint::post`].

use crate::domain::MemoryRegion;
use crate::endpoint::Endpoint;
use crate::error::{Error, Result, check};
use crate::memory::{Buffer, Span};
use crate::object::operation;
use crate::scratch::PoisonedOnDrop;
use crate::sys;
use std::ffi::c_void;
use std::ptr::null_mut;

/// A family of calls, named after its plain form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verb {
    #[default]
    Send,
    Recv,
    Tsend,
    Trecv,
    Read,
    Write,
    Atomic,
    FetchAtomic,
    CompareAtomic,
}

/// For [`Verb::Send`]: `fi_send`, `fi_sendv`, `fi_sendmsg`, `fi_inject`, `fi_senddata` and `fi_injectdata`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Plain,
    Vector,
    Msg,
    Inject,
    Data,
    InjectData,
}

/// One element of a local vector.
#[derive(Clone, Copy, Default)]
pub struct Segment<'a> {
    /// A buffer and an offset in it, or NULL.
    pub at: Option<(&'a Buffer, usize)>,
    /// Bytes, or for an atomic, elements.
    pub len: usize,
    pub region: Option<&'a MemoryRegion>,
}

/// `fi_rma_iov`, or with `len` in elements, `fi_rma_ioc`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Remote {
    pub address: u64,
    pub len: usize,
    pub key: u64,
}

/// A call takes the fields that it has parameters for. A form without vectors takes the first element of each.
#[derive(Clone, Copy, Default)]
pub struct Post<'a> {
    pub verb: Verb,
    pub form: Form,
    pub local: &'a [Segment<'a>],
    /// The destination, or for a receive, the source.
    pub peer: u64,
    /// Where a `fi_context2` lies, or NULL.
    pub context: Option<(&'a Buffer, usize)>,
    pub flags: u64,
    pub data: u64,
    pub tag: u64,
    pub ignore: u64,
    pub remote: &'a [Remote],
    pub datatype: u32,
    pub op: u32,
    pub compare: &'a [Segment<'a>],
    pub result: &'a [Segment<'a>],
}

/// The size of each `fi_datatype`, in order.
const DATATYPE_BYTES: [usize; 18] = [1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16, 16, 32, 16, 16, 2, 2];

impl Post<'_> {
    #[inline]
    fn element_bytes(&self) -> usize {
        match self.verb {
            Verb::Atomic | Verb::FetchAtomic | Verb::CompareAtomic => {
                DATATYPE_BYTES.get(self.datatype as usize).copied().unwrap_or(1)
            }
            _ => 1,
        }
    }
}

/// An address, a length and a descriptor.
type Element = (*mut c_void, usize, *mut c_void);

/// An array of `iovec` or of `fi_ioc`, which are laid out alike, and their descriptors.
struct Vector {
    iov: PoisonedOnDrop<sys::fi_ioc>,
    /// Empty if no element has a region.
    desc: PoisonedOnDrop<*mut c_void>,
}

impl Vector {
    fn parts<T>(&mut self) -> (*mut T, *mut *mut c_void, usize) {
        (self.iov.pointer().cast(), self.desc.pointer(), self.iov.len())
    }
}

impl Endpoint {
    /// Makes the call once. The endpoint keeps every buffer that it names until the endpoint closes.
    #[inline]
    pub fn post(&self, post: &Post) -> Result<()> {
        let context = self.lend(post.context, size_of::<sys::fi_context2>())?;
        match post.form {
            Form::Vector | Form::Msg => self.post_vectors(post, context),
            _ => self.post_single(post, context),
        }
    }

    #[inline]
    fn lend(&self, at: Option<(&Buffer, usize)>, len: usize) -> Result<*mut c_void> {
        let Some((buffer, offset)) = at else { return Ok(null_mut()) };
        self.fid.keep(buffer.storage());
        Ok(buffer.locate(Span { offset, len })?.cast())
    }

    /// `elements` is how many the call uses, if that is not the segment's own length.
    #[inline]
    fn element(&self, post: &Post, segment: Option<&Segment>, elements: Option<usize>) -> Result<Element> {
        let Segment { at, len, region } = segment.copied().unwrap_or_default();
        let address = self.lend(at, elements.unwrap_or(len).saturating_mul(post.element_bytes()))?;
        Ok((address, len, region.map_or(Ok(null_mut()), MemoryRegion::descriptor)?))
    }

    fn vector(&self, post: &Post, segments: &[Segment]) -> Result<Vector> {
        let all = segments.iter().map(|segment| self.element(post, Some(segment), None)).collect::<Result<Vec<_>>>()?;
        let described = segments.iter().any(|segment| segment.region.is_some());
        Ok(Vector {
            iov: all.iter().map(|&(addr, count, _)| sys::fi_ioc { addr, count }).collect(),
            desc: all.iter().filter(|_| described).map(|element| element.2).collect(),
        })
    }

    #[inline]
    #[rustfmt::skip]
    fn post_single(&self, post: &Post, ctx: *mut c_void) -> Result<()> {
        use {Form::*, Verb::*};
        let (ep, &Post { peer, data, tag, ignore, datatype, op, .. }) = (self.raw()?, post);
        let (buf, len, desc) = self.element(post, post.local.first(), None)?;
        let (cmp, _, cmp_desc) = self.element(post, post.compare.first(), Some(len))?;
        let (res, _, res_desc) = self.element(post, post.result.first(), Some(len))?;
        let Remote { address, key, .. } = post.remote.first().copied().unwrap_or_default();
        // SAFETY: the endpoint is open, and keeps the buffers in which the ranges were found to lie.
        let (call, rc): (_, isize) = unsafe {
            let sys::fid_ep { msg, tagged, rma, atomic, .. } = *ep;
            match (post.verb, post.form) {
                (Send, Plain) => ("fi_send", operation!(msg, send(ep, buf, len, desc, peer, ctx))),
                (Send, Inject) => ("fi_inject", operation!(msg, inject(ep, buf, len, peer))),
                (Send, Data) => ("fi_senddata", operation!(msg, senddata(ep, buf, len, desc, data, peer, ctx))),
                (Send, InjectData) => ("fi_injectdata", operation!(msg, injectdata(ep, buf, len, data, peer))),
                (Recv, Plain) => ("fi_recv", operation!(msg, recv(ep, buf, len, desc, peer, ctx))),
                (Tsend, Plain) => ("fi_tsend", operation!(tagged, send(ep, buf, len, desc, peer, tag, ctx))),
                (Tsend, Inject) => ("fi_tinject", operation!(tagged, inject(ep, buf, len, peer, tag))),
                (Tsend, Data) => ("fi_tsenddata", operation!(tagged, senddata(ep, buf, len, desc, data, peer, tag, ctx))),
                (Tsend, InjectData) => ("fi_tinjectdata", operation!(tagged, injectdata(ep, buf, len, data, peer, tag))),
                (Trecv, Plain) => ("fi_trecv", operation!(tagged, recv(ep, buf, len, desc, peer, tag, ignore, ctx))),
                (Read, Plain) => ("fi_read", operation!(rma, read(ep, buf, len, desc, peer, address, key, ctx))),
                (Write, Plain) => ("fi_write", operation!(rma, write(ep, buf, len, desc, peer, address, key, ctx))),
                (Write, Inject) => ("fi_inject_write", operation!(rma, inject(ep, buf, len, peer, address, key))),
                (Write, Data) => ("fi_writedata",
                    operation!(rma, writedata(ep, buf, len, desc, data, peer, address, key, ctx))),
                (Write, InjectData) => ("fi_inject_writedata",
                    operation!(rma, injectdata(ep, buf, len, data, peer, address, key))),
                (Atomic, Plain) => ("fi_atomic",
                    operation!(atomic, write(ep, buf, len, desc, peer, address, key, datatype, op, ctx))),
                (Atomic, Inject) => ("fi_inject_atomic",
                    operation!(atomic, inject(ep, buf, len, peer, address, key, datatype, op))),
                (FetchAtomic, Plain) => ("fi_fetch_atomic",
                    operation!(atomic, readwrite(ep, buf, len, desc, res, res_desc, peer, address, key, datatype, op, ctx))),
                (CompareAtomic, Plain) => ("fi_compare_atomic", operation!(atomic, compwrite(
                    ep, buf, len, desc, cmp, cmp_desc, res, res_desc, peer, address, key, datatype, op, ctx))),
                (verb, form) => return Err(Error::Invalid(format!("libfabric has no {form:?} form of {verb:?}"))),
            }
        };
        check(call, rc)
    }

    #[rustfmt::skip]
    fn post_vectors(&self, post: &Post, ctx: *mut c_void) -> Result<()> {
        use Verb::*;
        let (ep, &Post { peer, flags, data, tag, ignore, datatype, op, .. }) = (self.raw()?, post);
        let mut vectors = (self.vector(post, post.local)?, self.vector(post, post.compare)?, self.vector(post, post.result)?);
        let ((iov, desc, count), (ioc, ..)) = (vectors.0.parts(), vectors.0.parts());
        let ((cmp, cmp_desc, cmps), (res, res_desc, results)) = (vectors.1.parts(), vectors.2.parts());
        let Remote { address, key, .. } = post.remote.first().copied().unwrap_or_default();
        let mut remote: PoisonedOnDrop<_> = post.remote.iter().copied().collect();
        let (rma_iov, rma_iov_count) = (remote.pointer(), remote.len());
        let (addr, context, iov_count) = (peer, ctx, count);
        let mut messages = (
            PoisonedOnDrop::one(sys::fi_msg { msg_iov: iov, desc, iov_count, addr, context, data }),
            PoisonedOnDrop::one(sys::fi_msg_tagged { msg_iov: iov, desc, iov_count, addr, tag, ignore, context, data }),
            PoisonedOnDrop::one(sys::fi_msg_rma { msg_iov: iov, desc, iov_count, addr, rma_iov: rma_iov.cast(), rma_iov_count, context, data }),
            PoisonedOnDrop::one(sys::fi_msg_atomic {
                msg_iov: ioc, desc, iov_count, addr, rma_iov: rma_iov.cast(), rma_iov_count, datatype, op, context, data,
            }),
        );
        let (plain, with_tag, with_rma, with_op) =
            (messages.0.pointer(), messages.1.pointer(), messages.2.pointer(), messages.3.pointer());
        // SAFETY: as for the other forms; the arrays have the lengths given, and outlive the call.
        let (call, rc): (_, isize) = unsafe {
            let sys::fid_ep { msg, tagged, rma, atomic, .. } = *ep;
            match (post.verb, post.form == Form::Msg) {
                (Send, false) => ("fi_sendv", operation!(msg, sendv(ep, iov, desc, count, peer, ctx))),
                (Send, true) => ("fi_sendmsg", operation!(msg, sendmsg(ep, plain, flags))),
                (Recv, false) => ("fi_recvv", operation!(msg, recvv(ep, iov, desc, count, peer, ctx))),
                (Recv, true) => ("fi_recvmsg", operation!(msg, recvmsg(ep, plain, flags))),
                (Tsend, false) => ("fi_tsendv", operation!(tagged, sendv(ep, iov, desc, count, peer, tag, ctx))),
                (Tsend, true) => ("fi_tsendmsg", operation!(tagged, sendmsg(ep, with_tag, flags))),
                (Trecv, false) => ("fi_trecvv", operation!(tagged, recvv(ep, iov, desc, count, peer, tag, ignore, ctx))),
                (Trecv, true) => ("fi_trecvmsg", operation!(tagged, recvmsg(ep, with_tag, flags))),
                (Read, false) => ("fi_readv", operation!(rma, readv(ep, iov, desc, count, peer, address, key, ctx))),
                (Read, true) => ("fi_readmsg", operation!(rma, readmsg(ep, with_rma, flags))),
                (Write, false) => ("fi_writev", operation!(rma, writev(ep, iov, desc, count, peer, address, key, ctx))),
                (Write, true) => ("fi_writemsg", operation!(rma, writemsg(ep, with_rma, flags))),
                (Atomic, false) => ("fi_atomicv",
                    operation!(atomic, writev(ep, ioc, desc, count, peer, address, key, datatype, op, ctx))),
                (Atomic, true) => ("fi_atomicmsg", operation!(atomic, writemsg(ep, with_op, flags))),
                (FetchAtomic, false) => ("fi_fetch_atomicv", operation!(atomic, readwritev(
                    ep, ioc, desc, count, res, res_desc, results, peer, address, key, datatype, op, ctx))),
                (FetchAtomic, true) => ("fi_fetch_atomicmsg",
                    operation!(atomic, readwritemsg(ep, with_op, res, res_desc, results, flags))),
                (CompareAtomic, false) => ("fi_compare_atomicv", operation!(atomic, compwritev(
                    ep, ioc, desc, count, cmp, cmp_desc, cmps, res, res_desc, results, peer, address, key, datatype, op, ctx))),
                (CompareAtomic, true) => ("fi_compare_atomicmsg",
                    operation!(atomic, compwritemsg(ep, with_op, cmp, cmp_desc, cmps, res, res_desc, results, flags))),
            }
        };
        check(call, rc)
    }
}
