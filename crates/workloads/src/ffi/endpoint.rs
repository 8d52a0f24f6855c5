//! The data path: one endpoint, one peer, one buffer, one completion queue.
//!
//! The endpoint owns the memory that it transfers, so nothing is freed under the provider. Posting
//! and polling allocate nothing. A post returns `false` when there is no room: poll, and try again.

use super::buffer::{Buffer, Memory, Span};
use super::info::{Attributes, Completion, Info, Operations};
use super::libfabric::Padded;
use super::objects::{Objects, operation};
use super::{alone, string, sys};
use crate::failure::{Failure, Result};
use serde::{Deserialize, Serialize};
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

const ANY_SOURCE: sys::fi_addr_t = u64::MAX;
const ENTRIES_PER_POLL: usize = 64;

/// What a peer needs to reach an endpoint and its buffer.
#[derive(Serialize, Deserialize)]
pub struct Address {
    name: Vec<u8>,
    base: u64,
    key: u64,
}

/// An operation in flight.
#[repr(C)]
struct Context {
    /// `fi_context2`: the provider's to use.
    scratch: [usize; 8],
    /// The length that a receive must have; `None` for any other operation.
    receive_bytes: Option<usize>,
}

pub struct Endpoint {
    // Fields drop in order: the objects close before the memory that they use is freed.
    objects: Objects,
    _contexts: Vec<Context>,
    buffer: Buffer,
    free: Vec<*mut Context>,
    descriptor: *mut c_void,
    tagged: bool,
    /// Messages shorter than this are injected.
    inject_below: usize,
    peer: sys::fi_addr_t,
    peer_base: u64,
    peer_key: u64,
    pub attributes: Attributes,
    /// Sends, reads and writes that have not completed.
    pub transmits_pending: usize,
    /// Receives that have not completed.
    pub receives_pending: usize,
    /// The data of the peer's `fi_writedata` calls, for the caller to drain.
    pub remote_data: Vec<u32>,
}

impl Endpoint {
    /// `depth` is the most operations that will be in flight.
    pub fn open(
        info: Info,
        operations: Operations,
        completion: Completion,
        buffer: Buffer,
        depth: usize,
    ) -> Result<Self> {
        let _alone = alone();
        let attributes = info.attributes();
        let mut contexts: Vec<_> = (0..depth).map(|_| Context { scratch: [0; 8], receive_bytes: None }).collect();
        let on_host = buffer.memory() == Memory::Host;
        // An injected message has no completion to promise delivery, and no descriptor for a device.
        let injects = on_host && completion != Completion::Delivery && attributes.inject_bytes > 0;
        let mut endpoint = Self {
            objects: Objects::open(info, depth.max(1024))?,
            free: contexts.iter_mut().map(std::ptr::from_mut).collect(),
            _contexts: contexts,
            buffer,
            descriptor: null_mut(),
            tagged: operations == Operations::Tagged,
            inject_below: if injects { attributes.inject_bytes + 1 } else { 0 },
            peer: ANY_SOURCE,
            peer_base: 0,
            peer_key: 0,
            attributes,
            transmits_pending: 0,
            receives_pending: 0,
            remote_data: Vec::with_capacity(depth),
        };
        let rma = matches!(operations, Operations::Rma | Operations::RmaWithData);
        if rma || !on_host || endpoint.attributes.mr_mode & sys::FI_MR_LOCAL != 0 {
            // SAFETY: the buffer drops after the objects; on success the region is open.
            unsafe {
                endpoint.objects.register(&endpoint.buffer, rma)?;
                endpoint.descriptor = (*endpoint.objects.mr).mem_desc;
            }
        }
        Ok(endpoint)
    }

    pub fn buffer(&mut self) -> &mut Buffer {
        &mut self.buffer
    }

    pub fn address(&self) -> Result<Address> {
        let virtual_addresses = self.attributes.mr_mode & sys::FI_MR_VIRT_ADDR != 0;
        Ok(Address {
            name: self.objects.name()?,
            base: if virtual_addresses { self.buffer.address() as u64 } else { 0 },
            // SAFETY: the region is null or open.
            key: unsafe { self.objects.mr.as_ref() }.map_or(0, |mr| mr.key),
        })
    }

    pub fn set_peer(&mut self, address: &Address) -> Result<()> {
        self.peer = self.objects.insert(&address.name)?;
        (self.peer_base, self.peer_key) = (address.base, address.key);
        Ok(())
    }

    /// Sends by the cheapest means. `tag` counts only on a tagged endpoint.
    #[inline]
    pub fn send(&mut self, span: Span, tag: u64) -> Result<bool> {
        if span.len >= self.inject_below {
            return self.send_with_completion(span, tag);
        }
        let (ep, bytes) = (self.objects.ep, self.buffer.locate(span).cast());
        // SAFETY: the endpoint is open, and the span lies in the buffer.
        let code = unsafe {
            if self.tagged {
                operation!((*ep).tagged, inject(ep, bytes, span.len, self.peer, tag))
            } else {
                operation!((*ep).msg, inject(ep, bytes, span.len, self.peer))
            }
        };
        self.accepted("inject", code)
    }

    #[inline]
    pub fn send_with_completion(&mut self, span: Span, tag: u64) -> Result<bool> {
        let (tagged, peer) = (self.tagged, self.peer);
        // SAFETY: `post` passes an open endpoint, the span's address and a free context.
        self.post("send", span, false, |ep, bytes, descriptor, context| unsafe {
            if tagged {
                operation!((*ep).tagged, send(ep, bytes, span.len, descriptor, peer, tag, context))
            } else {
                operation!((*ep).msg, send(ep, bytes, span.len, descriptor, peer, context))
            }
        })
    }

    /// The message must fill `span` exactly.
    #[inline]
    pub fn receive(&mut self, span: Span, tag: u64) -> Result<bool> {
        let tagged = self.tagged;
        // SAFETY: as for sending.
        self.post("receive", span, true, |ep, bytes, descriptor, context| unsafe {
            if tagged {
                operation!((*ep).tagged, recv(ep, bytes, span.len, descriptor, ANY_SOURCE, tag, 0, context))
            } else {
                operation!((*ep).msg, recv(ep, bytes, span.len, descriptor, ANY_SOURCE, context))
            }
        })
    }

    /// Writes `span` to `offset` in the peer's buffer, with `data` for its `remote_data`.
    pub fn write(&mut self, span: Span, offset: usize, data: Option<u32>) -> Result<bool> {
        let (peer, key, target) = (self.peer, self.peer_key, self.peer_base.wrapping_add(offset as u64));
        // SAFETY: as for sending.
        self.post("write", span, false, |ep, bytes, descriptor, context| unsafe {
            match data {
                Some(data) => operation!(
                    (*ep).rma,
                    writedata(ep, bytes, span.len, descriptor, data.into(), peer, target, key, context)
                ),
                None => operation!((*ep).rma, write(ep, bytes, span.len, descriptor, peer, target, key, context)),
            }
        })
    }

    /// Reads `span` from `offset` in the peer's buffer.
    pub fn read(&mut self, span: Span, offset: usize) -> Result<bool> {
        let (peer, key, source) = (self.peer, self.peer_key, self.peer_base.wrapping_add(offset as u64));
        // SAFETY: as for sending.
        self.post("read", span, false, |ep, bytes, descriptor, context| unsafe {
            operation!((*ep).rma, read(ep, bytes, span.len, descriptor, peer, source, key, context))
        })
    }

    #[inline]
    fn post(
        &mut self,
        name: &str,
        span: Span,
        is_receive: bool,
        call: impl FnOnce(*mut sys::fid_ep, *mut c_void, *mut c_void, *mut c_void) -> isize,
    ) -> Result<bool> {
        let Some(&context) = self.free.last() else {
            return Ok(false);
        };
        // SAFETY: a free context is ours alone.
        unsafe { (*context).receive_bytes = is_receive.then_some(span.len) };
        let code = call(self.objects.ep, self.buffer.locate(span).cast(), self.descriptor, context.cast());
        let accepted = self.accepted(name, code)?;
        if accepted {
            self.free.pop();
            if is_receive {
                self.receives_pending += 1;
            } else {
                self.transmits_pending += 1;
            }
        }
        Ok(accepted)
    }

    #[inline]
    fn accepted(&self, name: &str, code: isize) -> Result<bool> {
        match code {
            0 => Ok(true),
            _ if code == -(libc::EAGAIN as isize) => Ok(false),
            _ => Err(self.refusal(name, code)),
        }
    }

    #[cold]
    fn refusal(&self, name: &str, code: isize) -> Failure {
        let cause = format!(
            "provider {} refused to {name}: {}",
            self.attributes.provider,
            self.objects.info.library.describe(code)
        );
        match -code as i32 {
            libc::ENOSYS | libc::EOPNOTSUPP => Failure::unsupported(cause),
            _ => Failure::transfer(cause),
        }
    }

    /// Drives the provider and books what has completed. Returns whether anything had.
    #[inline]
    pub fn poll(&mut self) -> Result<bool> {
        let mut entries = [const { MaybeUninit::<sys::fi_cq_data_entry>::uninit() }; ENTRIES_PER_POLL];
        let cq = self.objects.cq;
        // SAFETY: the queue is open, has this format, and is told how much room there is.
        let count: isize = unsafe { operation!((*cq).ops, read(cq, entries.as_mut_ptr().cast(), ENTRIES_PER_POLL)) };
        if count == -(libc::EAGAIN as isize) {
            return Ok(false);
        }
        let count = usize::try_from(count).map_err(|_| self.queue_failure(count))?;
        for entry in &entries[..count] {
            // SAFETY: the provider wrote `count` entries.
            let entry = unsafe { entry.assume_init_ref() };
            let context = entry.op_context.cast::<Context>();
            if entry.flags & sys::FI_REMOTE_WRITE != 0 || context.is_null() {
                if entry.flags & sys::FI_REMOTE_CQ_DATA != 0 {
                    self.remote_data.push(entry.data as u32);
                }
                continue;
            }
            // SAFETY: the provider hands back a context that we posted.
            let receive_bytes = unsafe { (*context).receive_bytes };
            let pending = match receive_bytes {
                None => &mut self.transmits_pending,
                Some(len) if len == entry.len => &mut self.receives_pending,
                Some(len) => {
                    let cause = format!("a message of {len} bytes arrived with {} bytes", entry.len);
                    return Err(Failure::corrupt(cause));
                }
            };
            *pending =
                pending.checked_sub(1).ok_or_else(|| Failure::transfer("the provider completed an operation twice"))?;
            self.free.push(context);
        }
        Ok(count > 0)
    }

    #[cold]
    fn queue_failure(&self, code: isize) -> Failure {
        let cq = self.objects.cq;
        // SAFETY: the queue is open; the entry's `err_data` is valid until it is next read.
        unsafe {
            let mut entry = Padded::<sys::fi_cq_err_entry>::zeroed();
            if code != -(sys::FI_EAVAIL as isize) || operation!((*cq).ops, readerr(cq, entry.as_mut_ptr(), 0)) < 1 {
                return self.refusal("read its completion queue", code);
            }
            let entry = entry.value;
            let mut text = [0; 512];
            let detail = (*(*cq).ops).strerror.map_or_else(String::new, |describe| {
                string(describe(cq, entry.prov_errno, entry.err_data, text.as_mut_ptr(), text.len()))
            });
            let names =
                [(sys::FI_RECV, "receive"), (sys::FI_READ, "read"), (sys::FI_WRITE, "write"), (sys::FI_SEND, "send")];
            let name = names.iter().find(|(flag, _)| entry.flags & flag != 0);
            Failure::transfer(format!(
                "a {} failed: {}; provider {} says: {detail} ({})",
                name.map_or("transfer", |(_, name)| name),
                self.objects.info.library.describe(entry.err as isize),
                self.attributes.provider,
                entry.prov_errno,
            ))
        }
    }
}
