//! Making one call of the wire.

use super::objects::{Objects, range};
use super::transfers;
use crate::os;
use fabcheck_ofi::{
    AddressVector, Buffer, CompletionQueue, Counter, Domain, Endpoint, Error, Fabric, Info, Inserted, Libfabric,
    Memory, MemoryRegion, Output, ProgressThread, RegisterForm, Registration, Result, sys,
};
use fabcheck_scenario::bytes::{digest, fill};
use fabcheck_scenario::wire::{self, Call, Reply};
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Rank {
    /// Before `open`, so that they end first.
    threads: Vec<ProgressThread>,
    open: Objects,
}

const DONE: Reply = Reply::Done { rc: 0 };

fn value(value: impl Into<u64>) -> Reply {
    Reply::Value { rc: 0, value: value.into() }
}

fn bytes(Output { rc, bytes, len }: Output) -> Reply {
    Reply::Bytes { rc, bytes, len: len as u64 }
}

/// The reply to a call that returned `rc` and nothing else, in the shape that the wire names for that call.
fn failed(call: &Call, rc: i64) -> Reply {
    match call {
        Call::Alloc { .. } | Call::Cq { .. } | Call::Av { .. } | Call::Register { .. } | Call::Control { .. } => {
            Reply::Value { rc, value: 0 }
        }
        Call::AtomicValid { .. } => Reply::Values { rc, values: Vec::new() },
        Call::GetInfo { .. } => Reply::Infos { rc, library: library_version(), infos: Vec::new() },
        _ => Reply::Done { rc },
    }
}

fn library_version() -> u32 {
    Libfabric::get().map_or(0, |library| library.api_version)
}

/// Times a blocking call, which says whether a descriptor was ready.
fn waited(wait: impl FnOnce() -> Result<bool>) -> Result<Reply> {
    let start = Instant::now();
    let (rc, ready) = match wait() {
        Ok(ready) => (0, ready),
        Err(Error::Returned { rc, .. }) => (rc, false),
        Err(error) => return Err(error),
    };
    Ok(Reply::Waited { rc, ready, us: start.elapsed().as_micros() as u64 })
}

fn to_hints(open: &Objects, given: &wire::Info) -> Result<Info> {
    let mut hints = Info::hints()?;
    for (path, &value) in &given.numbers {
        match wire::OPENED.contains(&path.as_str()) {
            true => hints.refer_to(path, open.object(value as wire::Id)?),
            false => hints.set_number(path, value),
        }?;
    }
    given.texts.iter().try_for_each(|(path, text)| hints.set_text(path, text))?;
    given.addresses.iter().try_for_each(|(path, bytes)| hints.set_address(path, bytes))?;
    Ok(hints)
}

fn to_wire(open: &Objects, info: &Info) -> wire::Info {
    let opened = wire::OPENED.into_iter().filter(|path| !info.refers_to(path, None).unwrap_or(true)).map(|path| {
        let id = open.find(|object| info.refers_to(path, Some(object)).unwrap_or(false));
        (path, id.map_or(wire::NOT_OPEN, u64::from))
    });
    wire::Info {
        numbers: info.numbers().chain(opened).map(|(path, value)| (path.into(), value)).collect(),
        texts: info.texts().map(|(path, text)| (path.into(), text)).collect(),
        addresses: info.addresses().map(|(path, bytes)| (path.into(), bytes)).collect(),
    }
}

fn allocate(memory: wire::Memory, len: usize) -> Result<Buffer> {
    let memory = match memory {
        wire::Memory::Host => return Buffer::new(Memory::Host, len),
        wire::Memory::Cuda => Memory::Cuda,
        wire::Memory::Neuron => Memory::Neuron,
    };
    memory.require().and_then(|()| Buffer::new(memory, len)).map_err(|error| match error {
        Error::Absent(_) => Error::Returned { call: "alloc", rc: -(sys::FI_ENOSYS as i64) },
        other => other,
    })
}

impl Rank {
    /// `line_waiting` says whether the sequencer has sent more, which ends a poll.
    pub fn call(&mut self, call: &Call, line_waiting: &dyn Fn() -> bool) -> Reply {
        self.try_call(call, line_waiting).unwrap_or_else(|error| match error {
            Error::Returned { rc, .. } => failed(call, rc),
            Error::Overrun(what) => Reply::Overrun { what },
            other => Reply::Invalid { why: other.to_string() },
        })
    }

    fn try_call(&mut self, call: &Call, line_waiting: &dyn Fn() -> bool) -> Result<Reply> {
        if matches!(call, Call::Close { .. } | Call::Bind { .. }) {
            self.threads.clear();
        }
        let open = &mut self.open;
        let done = |outcome: Result<()>| outcome.map(|()| DONE);
        match *call {
            Call::Nothing | Call::Exit => Ok(DONE),
            Call::Fork => Ok(Reply::Done { rc: if os::fork_and_wait() { 0 } else { -1 } }),

            Call::Alloc { id, len, seed, memory } => {
                let mut buffer = allocate(memory, len as usize)?;
                buffer.write(buffer.span(), |bytes| fill(bytes, seed))?;
                let address = buffer.address();
                open.add(id, buffer).map(|()| value(address))
            }
            Call::Remap { buffer, seed } => {
                let buffer = open.get_mut::<Buffer>(buffer)?;
                buffer.remap()?;
                done(buffer.write(buffer.span(), |bytes| fill(bytes, seed)))
            }
            Call::Free { ref buffers } => done(buffers.iter().try_for_each(|&id| open.close(id))),
            Call::Fill { span, seed } => {
                let (buffer, span) = open.span_mut(span)?;
                done(buffer.write(span, |bytes| fill(bytes, seed)))
            }
            Call::Store { at, ref bytes } => {
                let (buffer, span) = open.span_mut(wire::Span { at, len: bytes.len() as u64 })?;
                done(buffer.write(span, |target| target.copy_from_slice(bytes)))
            }
            Call::Load { span } => {
                let (buffer, span) = open.span_mut(span)?;
                Ok(bytes(Output { rc: 0, bytes: buffer.read(span)?.to_vec(), len: span.len }))
            }
            Call::Digest { ref spans } => {
                let one = |&span| open.span_mut(span).and_then(|(buffer, span)| buffer.read(span).map(digest));
                Ok(Reply::Values { rc: 0, values: spans.iter().map(one).collect::<Result<_>>()? })
            }

            Call::GetInfo { id, version, ref node, ref service, flags, ref hints, limit } => {
                let hints = hints.as_ref().map(|given| to_hints(open, given)).transpose()?;
                let list = Info::get(version, node.as_deref(), service.as_deref(), flags, hints.as_ref())?;
                let infos = list.iter().take(limit as usize).map(|info| to_wire(open, info)).collect();
                open.add(id, list).map(|()| Reply::Infos { rc: 0, library: library_version(), infos })
            }
            Call::Fabric { id, info } => done(open.add(id, Fabric::open(open.info(info)?)?)),
            Call::Domain { id, fabric, info } => done(open.add(id, Domain::open(open.get(fabric)?, open.info(info)?)?)),
            Call::Endpoint { id, domain, info, ref changes } => {
                let mut info = open.info(info)?.try_clone()?;
                changes.iter().try_for_each(|(path, &value)| info.set_number(path, value))?;
                done(open.add(id, open.get::<Domain>(domain)?.endpoint(&info)?))
            }
            Call::Cq { id, domain, size, format, wait_obj, wait_cond } => {
                let cq = CompletionQueue::open(open.get(domain)?, size as usize, format, wait_obj, wait_cond)?;
                let format = cq.format;
                open.add(id, cq).map(|()| value(format))
            }
            Call::Counter { id, domain, events, wait_obj } => {
                done(open.add(id, Counter::open(open.get(domain)?, events, wait_obj)?))
            }
            Call::Av { id, domain, av_type, count, flags } => {
                let av = AddressVector::open(open.get(domain)?, av_type, count as usize, flags)?;
                let av_type = av.av_type;
                open.add(id, av).map(|()| value(av_type))
            }
            Call::Register { id, domain, form, ref spans, access, requested_key, flags } => {
                let form = match form {
                    wire::RegisterForm::Reg => RegisterForm::Reg,
                    wire::RegisterForm::Regv => RegisterForm::Regv,
                    wire::RegisterForm::Regattr => RegisterForm::Regattr,
                };
                let spans = spans.iter().map(|&span| Ok((open.get(span.at.buffer)?, range(span))));
                let spans = &spans.collect::<Result<Vec<_>>>()?;
                let region = open.get::<Domain>(domain)?.register(&Registration {
                    form,
                    spans,
                    access,
                    requested_key,
                    flags,
                })?;
                let key = region.key()?;
                open.add(id, region).map(|()| value(key))
            }
            Call::Bind { object, to, flags } => {
                done(match (open.get::<MemoryRegion>(object), open.get::<Endpoint>(to)) {
                    (Ok(region), Ok(endpoint)) => region.bind_endpoint(endpoint, flags),
                    (Ok(region), Err(_)) => region.bind(open.object(to)?, flags),
                    (Err(_), _) => open.get::<Endpoint>(object)?.bind(open.object(to)?, flags),
                })
            }
            Call::Enable { object } => done(match open.get::<MemoryRegion>(object) {
                Ok(region) => region.enable(),
                Err(_) => open.get::<Endpoint>(object)?.enable(),
            }),
            Call::Close { object } => done(open.close(object)),
            Call::Control { object, command, value: given } => open.object(object)?.control(command, given).map(value),
            Call::GetOpt { endpoint, level, name, len } => {
                open.get::<Endpoint>(endpoint)?.get_option(level, name, len as usize).map(bytes)
            }
            Call::SetOpt { endpoint, level, name, ref value } => {
                done(open.get::<Endpoint>(endpoint)?.set_option(level, name, value))
            }
            Call::GetName { endpoint, len } => open.get::<Endpoint>(endpoint)?.get_name(len as usize).map(bytes),
            Call::SetName { endpoint, ref name } => done(open.get::<Endpoint>(endpoint)?.set_name(name)),

            Call::Insert { av, ref names, pointers, ref addresses, flags } => {
                let Inserted { rc, addresses, errors } =
                    open.get::<AddressVector>(av)?.insert(names, pointers, addresses.as_deref(), flags)?;
                Ok(Reply::Inserted { rc, addresses, errors })
            }
            Call::Remove { av, ref addresses, flags } => done(open.get::<AddressVector>(av)?.remove(addresses, flags)),
            Call::Lookup { av, address, len } => {
                open.get::<AddressVector>(av)?.lookup(address, len as usize).map(bytes)
            }
            Call::StrAddr { av, ref name, len } => {
                open.get::<AddressVector>(av)?.straddr(name, len as usize).map(bytes)
            }

            Call::Post(ref post) => done(transfers::post(open, post)),
            Call::Cancel { endpoint, context } => {
                let (buffer, offset) = open.place(context)?;
                done(open.get::<Endpoint>(endpoint)?.cancel(buffer, offset))
            }
            Call::AtomicValid { object, datatype, op, flags } => {
                let values = match open.get::<Domain>(object) {
                    Ok(domain) => domain.query_atomic(datatype, op, flags)?.to_vec(),
                    Err(_) => vec![open.get::<Endpoint>(object)?.atomic_valid(datatype, op, flags)?],
                };
                Ok(Reply::Values { rc: 0, values: values.into_iter().map(|value| value as u64).collect() })
            }

            Call::Poll { ref queues, ref counters, ms } => transfers::poll(open, queues, counters, ms, line_waiting),
            Call::Sread { queue, threshold, timeout_ms, signal_after_ms } => {
                let (threshold, signal_every) = (threshold.map(|count| count as usize), duration(signal_after_ms));
                transfers::sread(open, queue, fabcheck_ofi::Wait { threshold, timeout_ms, signal_every })
            }
            Call::ProgressThread { cq } => done(ProgressThread::start(open.get(cq)?).map(|own| self.threads.push(own))),
            Call::Signal { cq } => done(open.get::<CompletionQueue>(cq)?.signal()),
            Call::ReadErr { queue } => transfers::readerr(open, queue),
            Call::WaitFd { fabric, object, timeout_ms } => {
                waited(|| open.get::<Fabric>(fabric)?.wait_on_descriptor(open.object(object)?, timeout_ms))
            }
            Call::CounterChange { counter, set, errors, value } => {
                let change = match (set, errors) {
                    (false, false) => Counter::add,
                    (false, true) => Counter::adderr,
                    (true, false) => Counter::set,
                    (true, true) => Counter::seterr,
                };
                done(change(open.get(counter)?, value))
            }
            Call::CounterWait { counter, threshold, timeout_ms, adderr_after_ms } => waited(|| {
                open.get::<Counter>(counter)?.wait(threshold, timeout_ms, duration(adderr_after_ms)).map(|()| false)
            }),
        }
    }
}

fn duration(ms: Option<u32>) -> Option<Duration> {
    ms.map(|ms| Duration::from_millis(ms.into()))
}
