//! The model's copy of every buffer.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Claim, Finding, Rule};
use crate::bytes::fill;
use crate::wire::{Id, Place, Span};

#[derive(Default)]
pub struct Shadow {
    pub buffers: BTreeMap<Id, Buffer>,
}

pub struct Buffer {
    pub rank: usize,
    /// Where it lies in its rank.
    pub address: u64,
    /// The step that it was made for, and what it is to that step.
    pub step: String,
    pub what: &'static str,
    /// The parts that libfabric is given. The rest are guard bytes.
    pub parts: Vec<Span>,
    bytes: Vec<u8>,
    /// Bytes that the manual leaves undefined.
    loose: Vec<Range<u64>>,
}

impl Buffer {
    pub fn new(rank: usize, step: String, what: &'static str, parts: Vec<Span>, len: u64, seed: u64) -> Self {
        let mut bytes = vec![0; len as usize];
        fill(&mut bytes, seed);
        Self { rank, address: 0, step, what, parts, bytes, loose: Vec::new() }
    }
}

impl Span {
    pub fn new(buffer: Id, offset: u64, len: u64) -> Self {
        Self { at: Place { buffer, offset }, len }
    }

    fn range(&self) -> Range<u64> {
        self.at.offset..self.at.offset + self.len
    }

    fn indices(&self) -> Range<usize> {
        self.at.offset as usize..(self.at.offset + self.len) as usize
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let (one, two) = (self.range(), other.range());
        self.at.buffer == other.at.buffer && one.start.max(two.start) < one.end.min(two.end)
    }
}

/// At most `len` bytes of `spans` taken end to end, from `start` on.
pub fn slice(spans: &[Span], mut start: u64, mut len: u64) -> Vec<Span> {
    let mut parts = Vec::new();
    for span in spans {
        let skipped = start.min(span.len);
        let taken = len.min(span.len - skipped);
        parts.extend((taken > 0).then(|| Span::new(span.at.buffer, span.at.offset + skipped, taken)));
        (start, len) = (start - skipped, len - taken);
    }
    parts
}

/// A span of a buffer that is gone, as after its rank's exit, reads as empty and takes no change.
impl Shadow {
    pub fn address(&self, place: Place) -> u64 {
        self.buffers.get(&place.buffer).map_or(0, |buffer| buffer.address + place.offset)
    }

    pub fn bytes(&self, span: &Span) -> &[u8] {
        self.buffers.get(&span.at.buffer).map_or(&[], |buffer| &buffer.bytes[span.indices()])
    }

    pub fn whole(&self, buffer: Id) -> Span {
        Span::new(buffer, 0, self.buffers.get(&buffer).map_or(0, |buffer| buffer.bytes.len() as u64))
    }

    pub fn read(&self, spans: &[Span]) -> Vec<u8> {
        spans.iter().map(|span| self.bytes(span)).collect::<Vec<_>>().concat()
    }

    /// Writes as much of `bytes` as `spans` hold.
    pub fn write(&mut self, spans: &[Span], mut bytes: &[u8]) {
        for span in slice(spans, 0, bytes.len() as u64) {
            let (part, rest) = bytes.split_at(span.len as usize);
            self.define(&span, |room| room.copy_from_slice(part));
            bytes = rest;
        }
    }

    pub fn fill(&mut self, span: &Span, seed: u64) {
        self.define(span, |room| fill(room, seed));
    }

    fn define(&mut self, span: &Span, write: impl FnOnce(&mut [u8])) {
        let Some(buffer) = self.buffers.get_mut(&span.at.buffer) else { return };
        write(&mut buffer.bytes[span.indices()]);
        let cut = span.range();
        let outside = |range: &Range<u64>| [range.start..range.end.min(cut.start), range.start.max(cut.end)..range.end];
        buffer.loose = buffer.loose.iter().flat_map(outside).filter(|range| !range.is_empty()).collect();
    }

    pub fn loosen(&mut self, spans: &[Span]) {
        for span in spans {
            if let Some(buffer) = self.buffers.get_mut(&span.at.buffer) {
                buffer.loose.push(span.range());
            }
        }
    }

    pub fn is_defined(&self, spans: &[Span]) -> bool {
        spans.iter().all(|span| self.defined(span, &[]).iter().map(|part| part.len).sum::<u64>() == span.len)
    }

    /// The parts of `span` whose bytes are known, leaving out `busy` too.
    pub fn defined(&self, span: &Span, busy: &[Span]) -> Vec<Span> {
        let Some(buffer) = self.buffers.get(&span.at.buffer) else { return Vec::new() };
        let Range { start: mut at, end } = span.range();
        let mut holes = buffer.loose.clone();
        holes.extend(busy.iter().filter(|other| other.overlaps(span)).map(Span::range));
        holes.push(end..end);
        holes.sort_by_key(|hole| hole.start);
        let mut parts = Vec::new();
        for hole in holes {
            let stop = hole.start.min(end);
            parts.extend((at < stop).then(|| Span::new(span.at.buffer, at, stop - at)));
            at = at.max(hole.end);
        }
        parts
    }

    /// Describes the first byte in which `found` is not what `span` must hold.
    pub fn difference(&self, span: &Span, found: &[u8]) -> Finding {
        let (buffer, wanted) = (&self.buffers[&span.at.buffer], self.bytes(span));
        let finding = |rule, came: String| Finding::new(rule, &buffer.step, came);
        let Some(index) = wanted.iter().zip(found).position(|(wanted, found)| wanted != found) else {
            return finding(Rule::Bytes, format!("{} was wrong, and has changed since", buffer.what));
        };
        let at = span.at.offset + index as u64;
        let claim = Claim::Byte { at: Place { offset: at, ..span.at }, wanted: wanted[index] };
        let finding = |rule, came| finding(rule, came).claiming(claim);
        let values = format!("is {:#04x}, not {:#04x}", found[index], wanted[index]);
        let before: u64 = buffer.parts.iter().map(|part| part.len.min(at.saturating_sub(part.at.offset))).sum();
        let size: u64 = buffer.parts.iter().map(|part| part.len).sum();
        if buffer.parts.iter().any(|part| part.range().contains(&at)) {
            finding(Rule::Bytes, format!("byte {before} of the {size} in {} {values}", buffer.what))
        } else {
            finding(Rule::Guard, format!("a guard byte after {before} of the {size} in {} {values}", buffer.what))
        }
    }
}
