//! The steps on addresses and address vectors.

use super::open::NAME_BYTES;
use super::world::{Result, World};
use crate::abi;
use crate::language::{Action, Step};
use crate::model::{Ep, Stage};
use crate::wire::{Call, Reply};

impl World<'_> {
    /// Gives a newly enabled endpoint and the others each other's addresses.
    pub fn introduce(&mut self, ep: Ep) -> Result<()> {
        let to_itself = self.scenario.loopbacks().contains(&self.model.endpoints[ep].name);
        let others = self
            .model
            .open_endpoints()
            .filter(|&(other, endpoint)| endpoint.stage == Stage::Enabled && (other != ep || to_itself));
        for (at, peer) in others.flat_map(|(other, _)| [(ep, other), (other, ep)]).collect::<Vec<_>>() {
            if self.model.endpoints[at].inserts && self.model.address(at, peer).is_none() {
                self.join(self.rank_of(at))?;
                self.insert(at, &[peer], Some(vec![abi::ADDR_NOTAVAIL]), 0)?;
            }
        }
        Ok(())
    }

    fn insert(&mut self, at: Ep, peers: &[Ep], addresses: Option<Vec<u64>>, flags: u64) -> Result<()> {
        let (av, rank) = (self.model.endpoints[at].av, self.rank_of(at));
        if let [peer] = *peers
            && self.model.takes_over(av, peer)
        {
            return Ok(());
        }
        let names = peers.iter().map(|&peer| self.model.endpoints[peer].address.clone()).collect();
        let user_ids = addresses.clone().filter(|_| flags & abi::AV_USER_ID != 0).unwrap_or_default();
        // For FI_ADDR_STR fi_av(3) asks for an array of pointers, but shm has always taken the strings end to end.
        let pointers = false;
        if let Reply::Inserted { rc, addresses, errors } =
            self.ask(rank, Call::Insert { av, names, pointers, addresses, flags })?
        {
            self.model.inserted(av, peers, &user_ids, rc, &addresses, &errors);
        }
        self.review()
    }

    pub fn address_step(&mut self, step: &Step) -> Result<()> {
        let ep = self.subject(step)?;
        let (endpoint, rank) = (self.model.endpoints[ep].clone(), self.rank_of(ep));
        let peers = step.addressed().into_iter().map(|name| self.endpoint(name)).collect::<Result<Vec<_>>>()?;
        let about = &self.model.endpoints[peers.first().copied().unwrap_or(ep)].address.clone();
        if about.is_empty() || peers.iter().any(|&peer| self.model.endpoints[peer].address.is_empty()) {
            return self.invalid("an endpoint has no address before it is enabled");
        }
        let (av, len) = (endpoint.av, self.number(step, "len").unwrap_or(NAME_BYTES).min(1 << 16));
        // An address that is not inserted is the one that it had, or else one that nothing has had.
        let address = |world: &Self, peer: Ep| {
            let table = &world.model.avs[&av];
            let old = table
                .removed
                .iter()
                .rfind(|old| old.peer == peer && table.entries.iter().all(|entry| entry.address != old.address));
            let unused = (table.entries.len() + table.removed.len()) as u64;
            world.model.address(ep, peer).or(old.map(|old| old.address)).unwrap_or(unused)
        };
        let all_inserted = peers.iter().all(|&peer| self.model.address(ep, peer).is_some());
        match step.action {
            Action::Insert if peers.iter().any(|&peer| self.model.address(ep, peer).is_some()) => {
                self.invalid("it is inserted already")
            }
            Action::Insert => {
                let user_id = self.number(step, "user_id");
                let addresses = (0..peers.len() as u64)
                    .map(|index| user_id.map_or(abi::ADDR_NOTAVAIL, |id| id.wrapping_add(index)));
                let flags = self.number(step, "flags").unwrap_or(0) | user_id.map_or(0, |_| abi::AV_USER_ID);
                self.insert(ep, &peers, (self.number(step, "fi_addr") != Some(0)).then(|| addresses.collect()), flags)
            }
            Action::Remove => {
                let addresses: Vec<_> = peers.iter().map(|&peer| address(self, peer)).collect();
                let rc = self.ask(rank, Call::Remove { av, addresses: addresses.clone(), flags: 0 })?.rc();
                match self.model.stated(step.expected().as_deref(), rc) {
                    true => {}
                    false if all_inserted => self.accepted("fi_av_remove", rc)?,
                    false => self.model.unset_address(rc),
                }
                self.model.removed(av, if rc == 0 { &addresses } else { &[] });
                Ok(())
            }
            Action::StrAddr => {
                let calls = [NAME_BYTES, len].map(|len| Call::StrAddr { av, name: about.clone(), len });
                match &self.call(rank, calls.into())?[..] {
                    [Reply::Bytes { bytes: ample, .. }, Reply::Bytes { rc, bytes, len }] => {
                        self.model.printed(ample, *rc, bytes, *len)
                    }
                    _ => self.model.printed(&[], -1, &[], 0),
                }
                Ok(())
            }
            _ => {
                let (call, wanted) = match peers.first() {
                    Some(&peer) => (Call::Lookup { av, address: address(self, peer), len }, 0),
                    None => (
                        Call::GetName { endpoint: endpoint.id, len },
                        if len < about.len() as u64 { -(abi::ETOOSMALL as i64) } else { 0 },
                    ),
                };
                match self.ask(rank, call)? {
                    Reply::Bytes { rc, bytes, len } if all_inserted => {
                        self.model.looked_up(about, wanted, rc, &bytes, len)
                    }
                    reply => self.model.unset_address(reply.rc()),
                }
                Ok(())
            }
        }
    }
}
