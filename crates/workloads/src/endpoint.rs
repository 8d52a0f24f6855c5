//! A workload's data path: one endpoint, one peer, one buffer, one completion queue.
//!
//! Posting and polling allocate nothing. A post returns `false` when there is no room: poll, and try again.

use crate::completion::{self, CONTEXT_BYTES, Posted};
use crate::failure::{Failure, Result};
use crate::options::FabricOptions;
use crate::query::{Attributes, Completion, Operations};
use fabcheck_ofi::{
    self as ofi, AddressVector, Buffer, CompletionQueue, Domain, Entry, Error, Fabric, Form, Info, Libfabric, Memory,
    MemoryRegion, Post, Read, RegisterForm, Registration, Remote, Segment, Span, Verb, sys,
};
use serde::{Deserialize, Serialize};

const ANY_SOURCE: u64 = u64::MAX;
const ENTRIES_PER_POLL: usize = 64;
const MAX_NAME_BYTES: usize = 512;

/// What a peer needs to reach an endpoint and its buffer.
#[derive(Serialize, Deserialize)]
pub struct Address {
    name: Vec<u8>,
    base: u64,
    key: u64,
}

pub struct Endpoint {
    // Fields drop in order: the endpoint closes before the region that its operations use.
    endpoint: ofi::Endpoint,
    region: Option<MemoryRegion>,
    cq: CompletionQueue,
    av: AddressVector,
    buffer: Buffer,
    /// One `fi_context2` for each element of `in_flight`.
    contexts: Buffer,
    in_flight: Vec<Option<Posted>>,
    free: Vec<usize>,
    entries: Vec<Entry>,
    tagged: bool,
    on_efa: bool,
    /// Messages shorter than this are injected.
    inject_below: usize,
    peer: u64,
    peer_buffer: Remote,
    pub attributes: Attributes,
    /// Sends, reads and writes that have not completed.
    pub transmits_pending: usize,
    /// Receives that have not completed.
    pub receives_pending: usize,
    /// The call that was last made, if the provider answered it with `FI_EAGAIN`.
    pub retrying: Option<&'static str>,
    /// The data of the peer's `fi_writedata` calls, for the caller to drain.
    pub remote_data: Vec<u32>,
}

impl Endpoint {
    /// `depth` is the most operations that will be in flight.
    pub fn open(
        info: &Info,
        operations: Operations,
        options: &FabricOptions,
        buffer: Buffer,
        depth: usize,
    ) -> Result<Self> {
        let attributes = Attributes::of(info)?;
        let domain = Domain::open(&Fabric::open(info)?, info)?;
        // An endpoint without tags, such as one of efa-direct, need not offer the tagged format.
        let format = if operations == Operations::Tagged { sys::FI_CQ_FORMAT_TAGGED } else { sys::FI_CQ_FORMAT_DATA };
        let cq = CompletionQueue::open(&domain, depth.max(1024), format, sys::FI_WAIT_NONE, 0)?;
        let av = AddressVector::open(&domain, info.number("domain_attr.av_type")? as u32, 1, 0)?;
        let endpoint = domain.endpoint(info)?;
        endpoint.bind(&av, 0)?;
        endpoint.bind(&cq, sys::FI_SEND | sys::FI_RECV)?;
        endpoint.enable()?;

        let on_host = buffer.memory() == Memory::Host;
        let rma = matches!(operations, Operations::Rma | Operations::OrderedMessagesAndRma | Operations::RmaWithData);
        let needs_region = rma || !on_host || attributes.mr_mode & sys::FI_MR_LOCAL != 0;
        let region = needs_region.then(|| register(&domain, &buffer, rma, options.dmabuf)).transpose()?;
        if let Some(region) = region.as_ref().filter(|_| attributes.mr_mode & sys::FI_MR_ENDPOINT != 0) {
            region.bind_endpoint(&endpoint, 0)?;
            region.enable()?;
        }
        // An injected message has no completion to promise delivery, and no descriptor for a device.
        let injects = on_host && options.completion != Completion::Delivery && attributes.inject_bytes > 0;
        Ok(Self {
            endpoint,
            region,
            cq,
            av,
            buffer,
            contexts: Buffer::new(Memory::Host, depth * CONTEXT_BYTES)?,
            in_flight: vec![None; depth],
            free: (0..depth).collect(),
            entries: Vec::with_capacity(ENTRIES_PER_POLL),
            tagged: operations == Operations::Tagged,
            on_efa: attributes.provider == "efa",
            inject_below: if injects { attributes.inject_bytes + 1 } else { 0 },
            peer: ANY_SOURCE,
            peer_buffer: Remote::default(),
            attributes,
            transmits_pending: 0,
            receives_pending: 0,
            retrying: None,
            remote_data: Vec::with_capacity(depth),
        })
    }

    pub fn buffer(&mut self) -> &mut Buffer {
        &mut self.buffer
    }

    pub fn address(&self) -> Result<Address> {
        let mut name = self.endpoint.get_name(MAX_NAME_BYTES)?;
        if name.rc != 0 {
            return Err(Error::Returned { call: "fi_getname", rc: name.rc }.into());
        }
        name.bytes.truncate(name.len);
        Ok(Address {
            name: name.bytes,
            base: if self.attributes.mr_mode & sys::FI_MR_VIRT_ADDR != 0 { self.buffer.address() } else { 0 },
            key: self.region.as_ref().map_or(Ok(0), MemoryRegion::key)?,
        })
    }

    pub fn set_peer(&mut self, address: Address) -> Result<()> {
        let inserted = self.av.insert(&[address.name], false, Some(&[0]), 0)?;
        self.peer = match inserted.rc {
            1 => inserted.addresses[0],
            0 => return Err(Failure::setup("fi_av_insert: the provider refuses the peer's address")),
            rc => return Err(Error::Returned { call: "fi_av_insert", rc }.into()),
        };
        self.peer_buffer = Remote { address: address.base, len: 0, key: address.key };
        Ok(())
    }

    /// Sends by the cheapest means. `tag` counts only on a tagged endpoint.
    #[inline]
    pub fn send(&mut self, span: Span, tag: u64) -> Result<bool> {
        self.send_as(if span.len < self.inject_below { Form::Inject } else { Form::Plain }, span, tag)
    }

    #[inline]
    pub fn send_as(&mut self, form: Form, span: Span, tag: u64) -> Result<bool> {
        let verb = if self.tagged { Verb::Tsend } else { Verb::Send };
        self.post(span, Post { verb, form, peer: self.peer, tag, ..Post::default() })
    }

    /// The message must fill `span` exactly.
    #[inline]
    pub fn receive(&mut self, span: Span, tag: u64) -> Result<bool> {
        let verb = if self.tagged { Verb::Trecv } else { Verb::Recv };
        self.post(span, Post { verb, peer: ANY_SOURCE, tag, ..Post::default() })
    }

    /// Writes `span` to `offset` in the peer's buffer, with `data` for its `remote_data`.
    pub fn write(&mut self, span: Span, offset: usize, data: Option<u32>) -> Result<bool> {
        let (form, data) = data.map_or((Form::Plain, 0), |data| (Form::Data, data.into()));
        let remote = &[self.remote(offset)];
        self.post(span, Post { verb: Verb::Write, form, peer: self.peer, data, remote, ..Post::default() })
    }

    /// Reads `span` from `offset` in the peer's buffer.
    pub fn read(&mut self, span: Span, offset: usize) -> Result<bool> {
        self.post(span, Post { verb: Verb::Read, peer: self.peer, remote: &[self.remote(offset)], ..Post::default() })
    }

    fn remote(&self, offset: usize) -> Remote {
        Remote { address: self.peer_buffer.address.wrapping_add(offset as u64), ..self.peer_buffer }
    }

    /// Completes `post` with `span` and a context, and makes it.
    #[inline]
    fn post(&mut self, span: Span, post: Post) -> Result<bool> {
        let slot = self.free.last().copied().filter(|_| post.form != Form::Inject);
        if slot.is_none() && post.form != Form::Inject {
            return Ok(false);
        }
        let local = &[Segment { at: Some((&self.buffer, span.offset)), len: span.len, region: self.region.as_ref() }];
        let context = slot.map(|slot| (&self.contexts, slot * CONTEXT_BYTES));
        match self.endpoint.post(&Post { local, context, ..post }) {
            Ok(()) => self.retrying = None,
            Err(error @ Error::Returned { call, .. }) if error.is(libc::EAGAIN) => {
                self.retrying = Some(call);
                return Ok(false);
            }
            Err(error) => return Err(self.refusal(&error)),
        }
        if let Some(slot) = slot {
            let posted = Posted { verb: post.verb, len: span.len, tag: post.tag };
            *self.pending(&posted) += 1;
            self.in_flight[slot] = Some(posted);
            self.free.pop();
        }
        Ok(true)
    }

    #[inline]
    fn pending(&mut self, posted: &Posted) -> &mut usize {
        if posted.is_receive() { &mut self.receives_pending } else { &mut self.transmits_pending }
    }

    /// The provider advertised all that is asked of it here, so even `FI_EOPNOTSUPP` is a failure.
    #[cold]
    fn refusal(&self, error: &Error) -> Failure {
        Failure::transfer(format!("provider {} failed in {}", self.attributes.provider, Libfabric::explain(error)))
    }

    /// Drives the provider and checks what has completed. Returns whether anything had.
    #[inline]
    pub fn poll(&mut self) -> Result<bool> {
        self.entries.clear();
        let read = Read { count: ENTRIES_PER_POLL, from: false, wait: None };
        match self.cq.read(read, |entry| self.entries.push(entry)) {
            Ok(count) => (0..count).try_for_each(|index| self.complete(self.entries[index])).map(|()| count > 0),
            Err(error) if error.is(libc::EAGAIN) => Ok(false),
            Err(error) if error.is(sys::FI_EAVAIL as i32) => Err(self.error_entry()),
            Err(error) => Err(self.refusal(&error)),
        }
    }

    #[inline]
    fn complete(&mut self, entry: Entry) -> Result<()> {
        if entry.context == 0 || entry.flags.is_some_and(|flags| flags & sys::FI_REMOTE_WRITE != 0) {
            self.remote_data.push(completion::remote_write_data(&entry, self.on_efa)?);
            return Ok(());
        }
        let offset = entry.context.wrapping_sub(self.contexts.address()) as usize;
        let (slot, posted) = completion::take_posted(&mut self.in_flight, offset)?;
        *self.pending(&posted) -= 1;
        self.free.push(slot);
        posted.check(&entry)
    }

    #[cold]
    fn error_entry(&self) -> Failure {
        let error = match self.cq.read_error(0) {
            Ok(error) => error,
            Err(error) => return self.refusal(&error),
        };
        let names =
            [(sys::FI_RECV, "receive"), (sys::FI_READ, "read"), (sys::FI_WRITE, "write"), (sys::FI_SEND, "send")];
        let name = names.iter().find(|(flag, _)| error.entry.flags.unwrap_or(0) & flag != 0);
        Failure::transfer(format!(
            "a {} failed: {}; provider {} says: {} ({})",
            name.map_or("transfer", |(_, name)| name),
            Libfabric::get().map(|library| library.describe(error.err.into())).unwrap_or_default(),
            self.attributes.provider,
            error.text.unwrap_or_default(),
            error.prov_errno,
        ))
    }
}

fn register(domain: &Domain, buffer: &Buffer, rma: bool, by_dmabuf: bool) -> Result<MemoryRegion> {
    let remote = sys::FI_READ | sys::FI_WRITE | sys::FI_REMOTE_READ | sys::FI_REMOTE_WRITE;
    let registration = Registration {
        form: RegisterForm::Regattr,
        spans: &[(buffer, buffer.span())],
        access: sys::FI_SEND | sys::FI_RECV | if rma { remote } else { 0 },
        requested_key: 1,
        flags: if buffer.memory() == Memory::Host { 0 } else { sys::FI_HMEM_DEVICE_ONLY },
    };
    let what = || format!("{} bytes of {} memory", buffer.span().len, buffer.memory());
    let region = match by_dmabuf {
        true => domain.register_dmabuf(buffer, registration.access, registration.requested_key),
        false => domain.register(&registration),
    };
    region.map_err(|error| Failure::from(error).at(what()))
}
