//! Memory regions, and every access that the device makes to its host program's memory.

use crate::dma;
use crate::model::MAX_MRS;
use crate::os::{self, Mapping};
use crate::status::{EXHAUSTED, Errno};
use std::collections::BTreeMap;

/// A protection domain's number, unique in the process.
pub type Pd = u32;

/// A range of a region, named by key and I/O virtual address.
#[derive(Clone, Copy)]
pub struct Span {
    pub key: u32,
    pub iova: u64,
    pub bytes: u32,
}

pub struct Region {
    pub pd: Pd,
    pub address: usize,
    pub iova: u64,
    pub bytes: u64,
    pub access: u32,
    /// For device memory, the device's own view of it, into which `address` points.
    pub view: Option<Mapping>,
}

impl Region {
    /// What it counts against memlock. Like the kernel, this counts a page for each region that has it.
    fn pinned_bytes(&self) -> u64 {
        let page_bytes = os::page_bytes() as u64;
        let pages = (self.address as u64 % page_bytes + self.bytes).next_multiple_of(page_bytes);
        if self.view.is_some() { 0 } else { pages }
    }
}

/// A key, a range or an access that the region does not allow.
pub struct Denied;

#[derive(Default)]
pub struct Regions {
    by_key: BTreeMap<u32, Region>,
    last_key: u32,
    pinned_bytes: u64,
}

pub fn total_bytes(spans: &[Span]) -> u64 {
    spans.iter().map(|span| u64::from(span.bytes)).sum()
}

impl Regions {
    /// # Safety
    /// The program must have given the region's memory to the device, with the access that it grants.
    pub unsafe fn register(&mut self, region: Region, memlock_bytes: u64) -> Result<u32, Errno> {
        if self.by_key.len() >= MAX_MRS as usize || self.pinned_bytes + region.pinned_bytes() > memlock_bytes {
            return Err(EXHAUSTED);
        }
        self.pinned_bytes += region.pinned_bytes();
        // EFA's keys have 24 bits. They go round, so that a stale key stays invalid for long, and
        // in large steps, so that a key that is off by a little is invalid too.
        loop {
            self.last_key = (self.last_key + 0x9e_3779) & 0xff_ffff;
            if self.last_key != 0 && !self.by_key.contains_key(&self.last_key) {
                self.by_key.insert(self.last_key, region);
                return Ok(self.last_key);
            }
        }
    }

    pub fn deregister(&mut self, key: u32) {
        self.pinned_bytes -= self.by_key.remove(&key).map_or(0, |region| region.pinned_bytes());
    }

    pub fn any_in(&self, pd: Pd) -> bool {
        self.by_key.values().any(|region| region.pd == pd)
    }

    fn resolve(&self, pd: Pd, span: Span, access: u32) -> Result<usize, Denied> {
        let region = self.by_key.get(&span.key).ok_or(Denied)?;
        let start = span.iova.checked_sub(region.iova).ok_or(Denied)?;
        let end = start.checked_add(span.bytes.into()).ok_or(Denied)?;
        let allowed = region.pd == pd && region.access & access == access && end <= region.bytes;
        allowed.then(|| region.address + start as usize).ok_or(Denied)
    }

    pub fn check(&self, pd: Pd, spans: &[Span], access: u32) -> Result<(), Denied> {
        let mut used = spans.iter().filter(|span| span.bytes > 0);
        used.try_for_each(|span| self.resolve(pd, *span, access).map(drop))
    }

    /// Visits the address and length of each piece of `bytes` bytes at `offset` in `spans`.
    fn walk(
        &self,
        (pd, access): (Pd, u32),
        spans: &[Span],
        (mut offset, mut bytes): (usize, usize),
        mut visit: impl FnMut(usize, usize) -> Result<(), Denied>,
    ) -> Result<(), Denied> {
        self.check(pd, spans, access)?;
        for span in spans {
            let skip = offset.min(span.bytes as usize);
            let take = bytes.min(span.bytes as usize - skip);
            if take > 0 {
                visit(self.resolve(pd, *span, access)? + skip, take)?;
            }
            offset -= skip;
            bytes -= take;
        }
        if bytes == 0 { Ok(()) } else { Err(Denied) }
    }

    /// Appends `bytes` bytes at `offset` in `spans` to `out`.
    pub fn gather(
        &self,
        rights: (Pd, u32),
        spans: &[Span],
        (offset, bytes): (u32, u32),
        out: &mut Vec<u8>,
    ) -> Result<(), Denied> {
        self.walk(rights, spans, (offset as usize, bytes as usize), |address, bytes| {
            dma::read(address, bytes, out).then_some(()).ok_or(Denied)
        })
    }

    /// Places `data` at `offset` in `spans`.
    pub fn scatter(&self, rights: (Pd, u32), spans: &[Span], offset: u32, mut data: &[u8]) -> Result<(), Denied> {
        self.walk(rights, spans, (offset as usize, data.len()), |address, bytes| {
            // SAFETY: the destination lies in a region registered for writing.
            unsafe { dma::write(address, &data[..bytes]) };
            data = &data[bytes..];
            Ok(())
        })
    }
}
