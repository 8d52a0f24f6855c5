//! The local and remote memory of a data transfer.

use super::buffers::{REMOTE_ACCESS, split};
use super::shape::Shape;
use super::world::{Result, World, skip};
use crate::abi;
use crate::language::Step;
use crate::model::{Fate, Op, Stage, slice};
use crate::wire::{Call, Memory, Remote, Segment, Span, Verb};

/// What `key=wrong` changes in a key.
pub const WRONG_KEY_BITS: u64 = 0x5a_5a00;

impl World<'_> {
    /// Local memory for an operation: its bytes without the prefix, and the segments to pass.
    pub fn local(
        &mut self,
        label: Option<&str>,
        shape: &Shape,
        op: &mut Op,
        what: &'static str,
        null: bool,
    ) -> Result<(Vec<Span>, Vec<Segment>)> {
        let (endpoint, rank) = (self.model.endpoints[op.ep].clone(), self.rank_of(op.ep));
        if null {
            return Ok((Vec::new(), vec![Segment { at: None, len: op.len / shape.unit, region: None }]));
        }
        let prefix = if op.verb.is_remote() { 0 } else { endpoint.prefix() };
        let mut lens: Vec<_> = split(op.len / shape.unit, shape.iov).iter().map(|count| count * shape.unit).collect();
        lens.iter_mut().take(1).for_each(|len| *len += prefix);
        // fi_msg(3): device memory cannot be injected.
        let memory = if op.is_injected() { Memory::Host } else { endpoint.memory };
        let (parts, region) = match label.map(|label| self.area(label, rank)).transpose()? {
            Some(area) => {
                let [whole] = area.parts[..] else {
                    return self.invalid("a buffer of several segments cannot be used locally");
                };
                if shape.offset + prefix + op.len > whole.len {
                    return self.invalid("the labelled buffer is too small");
                }
                let mut at = whole.at.offset + shape.offset;
                let parts = lens.iter().map(|&len| {
                    at += len;
                    Span::new(whole.at.buffer, at - len, len)
                });
                (parts.collect(), area.region.filter(|region| self.model.objects.contains_key(region)))
            }
            None => (self.allocate(rank, what, memory, &lens, shape.offset), None),
        };
        let access = if op.verb.is_atomic() { abi::READ | abi::WRITE } else { op.verb.direction() };
        let registers = (endpoint.descriptors || memory != Memory::Host) && !op.form.injects();
        let segment = |part: &Span| {
            let region = region.or_else(|| registers.then(|| self.register(op.ep, *part, access)));
            op.regions.extend(region);
            Segment { at: Some(part.at), len: part.len / shape.unit, region }
        };
        let segments = parts.iter().map(segment).collect();
        self.model.memory.loosen(&slice(&parts, 0, prefix));
        Ok((slice(&parts, prefix, op.len), segments))
    }

    /// The target of RMA or an atomic. Sets the operation's fate if its key, bounds or rights are wrong.
    pub fn remote(&mut self, step: &Step, shape: &Shape, op: &mut Op) -> Result<Vec<Remote>> {
        let peer = op.peer.expect("a transmit has a peer");
        let (endpoint, rank) = (self.model.endpoints[peer].clone(), self.rank_of(peer));
        let lens: Vec<_> =
            split(op.len / shape.unit, shape.rma_iov).iter().rev().map(|count| count * shape.unit).collect();
        let needs = match op.verb {
            Verb::Read => abi::REMOTE_READ,
            Verb::Write | Verb::Atomic => abi::REMOTE_WRITE,
            _ if op.atomic.is_some_and(|atomic| atomic.op == abi::ATOMIC_READ) => abi::REMOTE_READ,
            _ => REMOTE_ACCESS,
        };
        // Each segment's region, the parts of that, and the offset in it.
        let mut places = Vec::new();
        let mut allowed = step.get("key").is_none();
        if let Some(label) = step.get("region") {
            let area = self.area(label, rank)?;
            let Some(region) = area.region else { return self.invalid(format!("`{label}` is not registered")) };
            if area.parts.len() > 1 && endpoint.info.has("domain_attr.mr_mode", abi::MR_VIRT_ADDR) {
                return skip("the manual does not say which virtual addresses a region of several segments has");
            }
            allowed &= area.access & needs == needs && self.model.objects.contains_key(&region);
            let starts = lens.iter().scan(shape.at, |at, len| Some(std::mem::replace(at, at.wrapping_add(*len))));
            places.extend(starts.map(|at| (region, area.parts.clone(), at)));
        } else if !self.model.objects.contains_key(&endpoint.domain) {
            return self.invalid("its target is gone, so it needs a `region` that was made before");
        } else {
            self.join(rank)?;
            let access = if op.verb.is_atomic() { REMOTE_ACCESS } else { needs };
            for part in self.allocate(rank, "the target", endpoint.memory, &lens, shape.offset) {
                places.push((self.register(peer, part, access), vec![part], shape.at));
            }
        }
        op.target = places.iter().zip(&lens).flat_map(|((_, parts, at), &len)| slice(parts, *at, len)).collect();
        op.regions.extend(places.iter().map(|place| place.0));
        let within = op.target.iter().map(|span| span.len).sum::<u64>() == op.len;
        if let Some(atomic) = op.atomic {
            let in_use = self.model.ops.iter().any(|other| !other.settled && other.meets(op));
            if step.get("region").is_none() || !in_use && !atomic.is_exact(&self.model.memory.read(&op.target)) {
                self.join(rank)?;
                let values = atomic.values(op.len / shape.unit, self.new_id().into(), None);
                self.store(rank, &op.target, &values);
            }
        }
        if !self.ranks[rank].queued.is_empty() {
            self.ask(rank, Call::Nothing)?;
        }
        if op.fate == Fate::Succeeds && !(allowed && within) {
            op.fate = if op.confirms() && op.len > 0 { Fate::Fails } else { Fate::Either };
            op.target.retain(|_| allowed);
        }
        if op.data.is_some() && endpoint.requires(abi::RX_CQ_DATA) && endpoint.stage == Stage::Enabled {
            self.receive_for_data(step, peer)?;
        }
        let virtual_addresses = endpoint.info.has("domain_attr.mr_mode", abi::MR_VIRT_ADDR | abi::MR_BASIC);
        let remote = |((region, parts, at), len): (&(u32, Vec<Span>, u64), &u64)| {
            let base = parts.first().filter(|_| virtual_addresses).map_or(0, |part| self.model.memory.address(part.at));
            let key = self.keys[region] ^ if step.get("key").is_some() { WRONG_KEY_BITS } else { 0 };
            Remote { address: base.wrapping_add(*at), len: len / shape.unit, key }
        };
        Ok(places.iter().zip(&lens).map(remote).collect())
    }
}
