//! Address vectors, and the calls that give addresses back.

use super::{Ep, Model, Rule};
use crate::abi;
use crate::wire::{Id, UNWRITTEN};

#[derive(Default)]
pub struct Av {
    pub is_table: bool,
    /// What is inserted, oldest first.
    pub entries: Vec<AvEntry>,
    /// The address that each removed endpoint had.
    pub removed: Vec<AvEntry>,
}

#[derive(Clone, Copy)]
pub struct AvEntry {
    pub peer: Ep,
    pub address: u64,
    pub user_id: Option<u64>,
}

impl Model {
    fn entry(&self, at: Ep, peer: Ep) -> Option<&AvEntry> {
        self.avs[&self.endpoints[at].av].entries.iter().find(|entry| entry.peer == peer)
    }

    /// The `fi_addr_t` by which `at` reaches `peer`.
    pub fn address(&self, at: Ep, peer: Ep) -> Option<u64> {
        self.entry(at, peer).map(|entry| entry.address)
    }

    /// What a completion at `at` gives as the source of a message from `peer`.
    pub(super) fn source_address(&self, at: Ep, peer: Ep) -> u64 {
        self.entry(at, peer).map_or(abi::ADDR_NOTAVAIL, |entry| entry.user_id.unwrap_or(entry.address))
    }

    /// A new endpoint may have the very address of a closed one, which must not be inserted twice. Says whether
    /// `peer` has so taken over an entry.
    pub fn takes_over(&mut self, av: Id, peer: Ep) -> bool {
        let same = |entry: &&mut AvEntry| self.endpoints[entry.peer].address == self.endpoints[peer].address;
        let taken = self.avs.entry(av).or_default().entries.iter_mut().find(same);
        taken.map(|entry| entry.peer = peer).is_some()
    }

    /// Judges one `fi_av_insert`. `addresses` is empty if the call had no array, and `errors` without `FI_SYNC_ERR`.
    pub fn inserted(&mut self, av: Id, peers: &[Ep], user_ids: &[u64], rc: i64, addresses: &[u64], errors: &[i32]) {
        if rc != peers.len() as i64 {
            return self
                .find(Rule::Accepted, format!("fi_av_insert of {} returned {}", peers.len(), abi::returned(rc)));
        }
        if let Some(error) = errors.iter().find(|&&error| error != 0) {
            self.find(Rule::Index, format!("the array of FI_SYNC_ERR has {error} for an address that was inserted"));
        }
        for (index, &peer) in peers.iter().enumerate() {
            let table = &self.avs[&av];
            let used = |address: u64| table.entries.iter().any(|entry| entry.address == address);
            let lowest = (0..).find(|&address| !used(address)).unwrap_or(0);
            let address = addresses.get(index).copied().unwrap_or(lowest);
            if address == abi::ADDR_NOTAVAIL || used(address) {
                self.find(Rule::Accepted, format!("fi_av_insert gave fi_addr {}, which is not free", address as i64));
            } else if table.is_table && address != lowest {
                self.find(Rule::Index, format!("fi_addr is {address}, and {lowest} is unused"));
            }
            let entry = AvEntry { peer, address, user_id: user_ids.get(index).copied() };
            self.avs.entry(av).or_default().entries.push(entry);
        }
        self.note_sources();
    }

    pub fn removed(&mut self, av: Id, addresses: &[u64]) {
        let table = self.avs.entry(av).or_default();
        table.removed.extend(table.entries.extract_if(.., |entry| addresses.contains(&entry.address)));
        self.note_sources();
    }

    /// A message that is on its way may be given its source before or after a change.
    fn note_sources(&mut self) {
        for index in 0..self.ops.len() {
            let op = &self.ops[index];
            if let Some(peer) = op.peer.filter(|_| op.verb.sends() && op.taken_by.is_none()) {
                let source = self.source_address(peer, op.ep);
                self.ops[index].sources.push(source);
            }
        }
    }

    /// Judges `fi_av_remove` or `fi_av_lookup` of an address that is not inserted.
    pub fn unset_address(&mut self, rc: i64) {
        if !abi::is(rc, &[abi::EINVAL]) {
            self.find(Rule::Address, format!("it returned {} for an unset fi_addr, not -FI_EINVAL", abi::returned(rc)));
        }
    }

    /// Judges `fi_getname` or `fi_av_lookup` into `bytes`, where the address is `whole` and the call returns `wanted`.
    pub fn looked_up(&mut self, whole: &[u8], wanted: i64, rc: i64, bytes: &[u8], len: u64) {
        let fault = if rc != wanted {
            format!("it returned {}, not {}", abi::returned(rc), abi::returned(wanted))
        } else if len != whole.len() as u64 {
            format!("the length is {len}, and the address has {} bytes", whole.len())
        } else if bytes.len() >= whole.len() && !bytes.starts_with(whole) {
            format!("the address is {:02x?}, not {whole:02x?}", &bytes[..whole.len()])
        } else if rc == 0 && bytes.iter().zip(whole).rev().skip(1).any(|(found, wanted)| found != wanted) {
            // The last byte of a cut string may be its end.
            format!("the start of the address is {bytes:02x?}, not that of {whole:02x?}")
        } else {
            return;
        };
        self.find(Rule::Address, fault);
    }

    /// Judges `fi_av_straddr` into `bytes`, against the same call with ample room.
    pub fn printed(&mut self, ample: &[u8], rc: i64, bytes: &[u8], len: u64) {
        let text = |bytes: &[u8]| bytes.iter().position(|&byte| byte == 0).map(|end| bytes[..end].to_vec());
        let Some(whole) = text(ample).filter(|whole| !whole.is_empty() && !whole.contains(&UNWRITTEN)) else {
            return self.find(Rule::Address, "it wrote no string");
        };
        let wanted = &whole[..whole.len().min(bytes.len().saturating_sub(1))];
        if rc != 0 {
            self.find(Rule::Address, "it did not return the buffer");
        } else if len != whole.len() as u64 + 1 {
            self.find(Rule::Address, format!("len is {len}, and the string needs {} bytes", whole.len() + 1));
        } else if !bytes.is_empty()
            && text(bytes).is_none_or(|found| !whole.starts_with(&found) || found.len() + 1 < wanted.len())
        {
            let (found, whole) = (String::from_utf8_lossy(bytes), String::from_utf8_lossy(&whole));
            self.find(Rule::Address, format!("the buffer holds {found:?}, and the string is {whole:?}"));
        }
    }
}
