//! Buffers and regions: making them, comparing them with the model's copy, and the steps that name them.

use super::link::lost;
use super::world::{Area, Background, Result, World, skip};
use crate::abi;
use crate::bytes::digest;
use crate::language::{RANKS, Step};
use crate::model::{Buffer, Ep, Finding, Object, Rule, slice};
use crate::wire::{Call, Id, Memory, RegisterForm, Reply, Span};

/// The bytes before, between and behind the parts of a buffer.
const GUARD: u64 = 64;
/// A scenario that needs a larger buffer is skipped.
pub(super) const MAX_BUFFER: u64 = 256 << 20;
/// How much of a wrong buffer is fetched to find the byte.
const CHUNK: u64 = 4096;
pub(super) const REMOTE_ACCESS: u64 = abi::REMOTE_READ | abi::REMOTE_WRITE;

/// `total` in `count` parts that grow.
pub(super) fn split(total: u64, count: u64) -> Vec<u64> {
    let end = |part: u64| total * (part * (part + 1)) / (count * (count + 1));
    (0..count).map(|part| end(part + 1) - end(part)).collect()
}

impl World<'_> {
    /// Queues a new buffer with parts of these lengths, each `offset` bytes off its alignment.
    pub fn allocate(
        &mut self,
        rank: usize,
        what: &'static str,
        memory: Memory,
        lens: &[u64],
        offset: u64,
    ) -> Vec<Span> {
        let (id, mut len) = (self.new_id(), GUARD);
        let part = |&size: &u64| {
            let span = Span::new(id, len + offset, size);
            len = (len + offset + size + GUARD).next_multiple_of(GUARD);
            span
        };
        let parts: Vec<_> = lens.iter().map(part).collect();
        if !parts.is_empty() {
            let buffer = Buffer::new(rank, self.model.step.clone(), what, parts.clone(), len, id.into());
            self.model.memory.buffers.insert(id, buffer);
            self.ranks[rank].queued.push(Call::Alloc { id, len, seed: id.into(), memory });
        }
        parts
    }

    /// Queues a registration. An empty span gets one byte, since providers need not register none.
    pub fn register(&mut self, ep: Ep, span: Span, access: u64) -> Id {
        let (id, domain, rank) = (self.new_id(), self.model.endpoints[ep].domain, self.rank_of(ep));
        let (spans, form) = (vec![Span { len: span.len.max(1), ..span }], RegisterForm::Reg);
        self.ranks[rank].queued.push(Call::Register {
            id,
            domain,
            form,
            spans,
            access,
            requested_key: id.into(),
            flags: 0,
        });
        id
    }

    pub fn registered(&mut self, rank: usize, id: Id, domain: Id, key: u64) {
        self.keys.insert(id, key);
        self.model.objects.insert(id, Object { rank, what: "a region".to_owned(), uses: vec![domain] });
    }

    /// Queues a change of bytes.
    pub fn store(&mut self, rank: usize, spans: &[Span], bytes: &[u8]) {
        self.model.memory.write(spans, bytes);
        for span in slice(spans, 0, bytes.len() as u64) {
            self.ranks[rank].queued.push(Call::Store { at: span.at, bytes: self.model.memory.bytes(&span).to_vec() });
        }
    }

    /// The calls that overwrite sources which the application has back, to show a provider that still reads them.
    pub fn overwrite(spans: &[Span]) -> impl Iterator<Item = Call> {
        spans.iter().filter(|span| span.len > 0).map(|&span| Call::Fill { span, seed: !u64::from(span.at.buffer) })
    }

    pub fn overwritten(&mut self, spans: &[Span]) {
        spans.iter().for_each(|span| self.model.memory.fill(span, !u64::from(span.at.buffer)));
    }

    pub fn area(&self, label: &str, rank: usize) -> Result<Area> {
        match self.areas.get(label) {
            Some(area) if self.rank_of(area.ep) == rank => Ok(area.clone()),
            Some(_) => self.invalid(format!("`{label}` is in another rank")),
            None => self.invalid(format!("`{label}` is no buffer or region")),
        }
    }

    /// The steps `buffer` and `mr_reg`.
    pub fn make_area(&mut self, step: &Step, form: Option<RegisterForm>) -> Result<()> {
        let ep = self.subject(step)?;
        let (rank, endpoint) = (self.rank_of(ep), self.model.endpoints[ep].clone());
        let (size, count) = (self.number(step, "size").unwrap_or(4096), self.number(step, "iov").unwrap_or(1));
        let most = if form == Some(RegisterForm::Reg) {
            1
        } else {
            endpoint.info.number("domain_attr.mr_iov_limit").clamp(1, 1024)
        };
        if size > MAX_BUFFER || !(1..=most).contains(&count) {
            return skip(format!("{size} bytes in {count} segments are beyond the limits"));
        }
        let parts = match step.get("buffer") {
            Some(label) => slice(&self.area(label, rank)?.parts, 0, self.number(step, "size").unwrap_or(u64::MAX)),
            None => self.allocate(rank, "the labelled buffer", endpoint.memory, &split(size, count), 0),
        };
        let all = abi::SEND
            | abi::RECV
            | abi::READ
            | abi::WRITE
            | if endpoint.info.has("caps", abi::RMA | abi::ATOMIC) { REMOTE_ACCESS } else { 0 };
        let mut area = Area { ep, parts, region: None, access: self.number(step, "access").unwrap_or(all) };
        if let Some(form) = form {
            let id = self.new_id();
            let (requested_key, flags) =
                (self.number(step, "key").unwrap_or(id.into()), self.number(step, "flags").unwrap_or(0));
            let chosen = endpoint.info.has("domain_attr.mr_mode", abi::MR_PROV_KEY | abi::MR_BASIC);
            if chosen && step.get("key").is_some() {
                return skip("the provider chooses the keys");
            }
            let (domain, spans, access) = (endpoint.domain, area.parts.clone(), area.access);
            let reply = self.ask(rank, Call::Register { id, domain, form, spans, access, requested_key, flags })?;
            if !self.model.stated(step.expected().as_deref(), reply.rc()) {
                self.accepted("fi_mr_reg", reply.rc())?;
            }
            if let Reply::Value { rc: 0, value: key } = reply {
                if access & REMOTE_ACCESS != 0 && (key == u64::MAX || !chosen && key != requested_key) {
                    self.model.find(Rule::Key, format!("fi_mr_key is {key:#x}, and {requested_key:#x} was requested"));
                }
                self.registered(rank, id, domain, key);
                area.region = Some(id);
            }
        } else {
            self.ask(rank, Call::Nothing)?;
        }
        self.areas.insert(step.get("as").unwrap_or_default().to_owned(), area);
        Ok(())
    }

    pub fn remap(&mut self, step: &Step) -> Result<()> {
        let ep = self.subject(step)?;
        let (area, seed) = (self.area(&step.what[0], self.rank_of(ep))?, self.new_id().into());
        let Some(buffer) = area.parts.first().map(|part| part.at.buffer) else { return self.invalid("it is empty") };
        if self.model.endpoints[ep].memory != Memory::Host {
            return skip("only host memory can be remapped");
        }
        self.wait_for_all()?;
        self.must(self.rank_of(ep), vec![Call::Remap { buffer, seed }])?;
        self.model.memory.fill(&self.model.memory.whole(buffer), seed);
        Ok(())
    }

    /// The parts of `spans` that do not hold what they must. With `poll_first`, each rank first reads its queues
    /// into the inbox. Afterwards it overwrites its share of `then`. A blocked rank is left out.
    pub fn compare(&mut self, spans: &[Span], poll_first: bool, then: &[Span]) -> Result<Vec<Span>> {
        let (busy, memory) = (self.model.busy(), &self.model.memory);
        let (mut lines, mut asked) = (Vec::new(), Vec::new());
        for rank in (0..RANKS).filter(|&rank| {
            self.ranks[rank].running && !matches!(self.ranks[rank].background, Some(Background::Blocked(_)))
        }) {
            let own = |span: &&Span| memory.buffers.get(&span.at.buffer).is_some_and(|buffer| buffer.rank == rank);
            let spans: Vec<_> = spans.iter().filter(own).flat_map(|span| memory.defined(span, &busy)).collect();
            let then: Vec<_> = then.iter().filter(own).copied().collect();
            if poll_first || !spans.is_empty() || !then.is_empty() {
                let poll = poll_first.then(|| self.poll(rank, 0));
                let line =
                    poll.into_iter().chain([Call::Digest { spans: spans.clone() }]).chain(Self::overwrite(&then));
                lines.push((rank, line.collect()));
                asked.push((rank, spans, then));
            }
        }
        let mut wrong = Vec::new();
        for ((rank, spans, then), mut replies) in asked.into_iter().zip(self.call_all(lines)?) {
            if poll_first {
                self.inbox.push_back((rank, Background::Poll, replies.remove(0)));
            }
            let Some(Reply::Values { values, .. }) = replies.first() else {
                return Err(lost("a rank gave no digests".to_owned()));
            };
            let differs = |(span, found): &(Span, &u64)| digest(self.model.memory.bytes(span)) != **found;
            wrong.extend(spans.into_iter().zip(values).filter(differs).map(|(span, _)| span));
            self.overwritten(&then);
        }
        Ok(wrong)
    }

    /// Finds the first wrong byte of `span`.
    pub fn diagnose(&mut self, span: Span) -> Result<Finding> {
        let chunks: Vec<_> = (0..span.len).step_by(CHUNK as usize).flat_map(|at| slice(&[span], at, CHUNK)).collect();
        let chunk = self.compare(&chunks, false, &[])?.first().copied().unwrap_or(chunks[0]);
        let rank = self.model.memory.buffers[&span.at.buffer].rank;
        let Reply::Bytes { bytes, .. } = self.ask(rank, Call::Load { span: chunk })? else {
            return Err(lost("a rank gave no bytes".to_owned()));
        };
        Ok(self.model.memory.difference(&chunk, &bytes))
    }
}
