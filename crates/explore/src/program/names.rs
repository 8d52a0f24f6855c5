//! The program's variables, and which of them held each address and key of the run.

use std::collections::{BTreeMap, BTreeSet};

use fabcheck_scenario::sequencer::WRONG_KEY_BITS;
use fabcheck_scenario::wire::{Id, Place, Remote};

pub(super) struct Buffer {
    pub process: usize,
    pub address: u64,
    pub len: u64,
}

pub(super) struct Region {
    pub id: Id,
    pub process: usize,
    pub key: u64,
    pub start: Place,
}

#[derive(Default)]
pub(super) struct Names {
    /// Each object's kind, such as `cq`.
    kinds: BTreeMap<Id, &'static str>,
    pub buffers: BTreeMap<Id, Buffer>,
    pub regions: Vec<Region>,
    /// What `fi_getname` gave, with the process. The place in this list is that in `shared->name`.
    pub endpoint_names: Vec<(Vec<u8>, usize)>,
    /// The address vector, the `fi_addr_t` and the peer's process. The place in this list is that in `addr`.
    pub addresses: Vec<(Id, u64, usize)>,
    /// What each endpoint is bound to.
    pub bound: BTreeMap<Id, Vec<Id>>,
    /// The queues and counters that progress reads.
    pub watched: BTreeSet<Id>,
    /// The context of each operation, from number 1 on.
    pub contexts: Vec<Place>,
}

impl Names {
    pub fn declare(&mut self, id: Id, kind: &'static str) -> String {
        self.kinds.insert(id, kind);
        self.of(id)
    }

    pub fn kind(&self, id: Id) -> &'static str {
        self.kinds.get(&id).copied().unwrap_or("unknown")
    }

    pub fn of(&self, id: Id) -> String {
        format!("{}{id}", self.kind(id))
    }

    pub fn declarations(&self) -> String {
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        self.kinds.iter().for_each(|(id, kind)| by_kind.entry(*kind).or_default().push(format!("*{kind}{id}")));
        let lines = by_kind.iter().flat_map(|(kind, names)| {
            let type_name = match *kind {
                "buf" => "char".to_owned(),
                "info" => "struct fi_info".to_owned(),
                other => format!("struct fid_{other}"),
            };
            names.chunks(10).map(move |names| format!("static {type_name} {};\n", names.join(", ")))
        });
        format!("static fi_addr_t addr[{}];\n{}", self.addresses.len() + 1, lines.collect::<String>())
    }

    pub fn place(&self, place: Option<Place>) -> String {
        place.map_or("NULL".into(), |place| format!("buf{} + {}", place.buffer, place.offset))
    }

    /// The number of the operation that has this context, or 0 for none.
    pub fn op(&self, context: Option<Place>) -> usize {
        self.contexts.iter().position(|own| Some(*own) == context).map_or(0, |index| index + 1)
    }

    /// The same for a context as a completion gave it, or -1 if no operation has it.
    pub fn op_at(&self, process: usize, address: u64) -> i64 {
        let is_there = |place: &Place| {
            let buffer = self.buffers.get(&place.buffer);
            buffer.is_some_and(|buffer| buffer.process == process && buffer.address + place.offset == address)
        };
        self.contexts.iter().rposition(is_there).map_or(-i64::from(address != 0), |index| index as i64 + 1)
    }

    fn inserted(&self, av: Id, address: u64) -> Option<usize> {
        self.addresses.iter().rposition(|own| (own.0, own.1) == (av, address))
    }

    pub fn address(&self, av: Id, address: u64) -> String {
        let literal = if address == u64::MAX { "FI_ADDR_UNSPEC".to_owned() } else { address.to_string() };
        self.inserted(av, address).map_or(literal, |index| format!("addr[{index}]"))
    }

    pub fn av_of(&self, endpoint: Id) -> Id {
        self.bound.get(&endpoint).into_iter().flatten().copied().find(|id| self.kind(*id) == "av").unwrap_or(0)
    }

    /// The address and the key of memory at the peer that `av` knows as `peer`.
    pub fn remote(&self, av: Id, peer: u64, remote: &Remote) -> (String, String) {
        let process = self.inserted(av, peer).map(|index| self.addresses[index].2);
        let with_key = |key| self.regions.iter().rfind(|region| Some(region.process) == process && region.key == key);
        let Some(region) = with_key(remote.key).or_else(|| with_key(remote.key ^ WRONG_KEY_BITS)) else {
            return (format!("{:#x}", remote.address), format!("{:#x}", remote.key));
        };
        let wrong = if region.key == remote.key { String::new() } else { format!(" ^ {WRONG_KEY_BITS:#x}") };
        // Without FI_MR_VIRT_ADDR it is an offset, and so far below any address.
        let address = match remote.address.checked_sub(self.buffers[&region.start.buffer].address) {
            Some(offset) => format!("shared->base[{}] + {offset}", region.start.buffer),
            None => remote.address.to_string(),
        };
        (address, format!("shared->key[{}]{wrong}", region.id))
    }
}
