//! Opening an endpoint with all that it needs, binding it, enabling it and closing everything.

use std::collections::BTreeMap;

use super::world::{Result, World, skip};
use crate::abi;
use crate::language::{Name, Step};
use crate::model::{Av, Counter, Endpoint, Ep, Object, Queue, Stage};
use crate::wire::{Call, Id, Info, Memory, Read, Reply};

/// The codes by which a provider declines what `fi_info` has no field for, such as a kind of wait object.
pub(super) const UNSUPPORTED: [u64; 5] = [abi::ENOSYS, abi::EOPNOTSUPP, abi::ENOPROTOOPT, abi::EINVAL, abi::EBADFLAGS];
const COUNTED: [u64; 6] = [abi::SEND, abi::RECV, abi::READ, abi::WRITE, abi::REMOTE_READ, abi::REMOTE_WRITE];
/// Larger than any provider's address.
pub(super) const NAME_BYTES: u64 = 512;

impl World<'_> {
    /// Opens one object. If it is `optional`, a provider that declines it skips the scenario.
    fn create(
        &mut self,
        name: Name,
        what: &str,
        uses: &[Id],
        optional: bool,
        call: impl FnOnce(Id) -> Call,
    ) -> Result<(Id, Reply)> {
        let id = self.new_id();
        let reply = self.ask(name.rank, call(id))?;
        if optional && abi::is(reply.rc(), &UNSUPPORTED) {
            return skip(format!("the provider declines such a {what}"));
        }
        self.accepted(&format!("opening the {what}"), reply.rc())?;
        self.model
            .objects
            .insert(id, Object { rank: name.rank, what: format!("the {what} of {name}"), uses: uses.to_vec() });
        Ok((id, reply))
    }

    fn create_queue(&mut self, name: Name, step: &Step, domain: Id, info: &Info) -> Result<Id> {
        let number = |key, usual| self.number(step, key).unwrap_or(usual);
        let usual = if info.has("caps", abi::TAGGED) { abi::CQ_FORMAT_TAGGED } else { abi::CQ_FORMAT_DATA };
        let (size, format, wait_obj) =
            (number("cq_size", 0), number("format", usual) as u32, number("wait", abi::WAIT_NONE) as u32);
        let wait_cond = if self.is_set(step, "threshold") { abi::CQ_COND_THRESHOLD as u32 } else { 0 };
        let (count, err_data_size) =
            (number("batch", 8).clamp(1, 4096) as u32, number("err_data", 0).min(1 << 16) as u32);
        let optional = ["format", "wait", "threshold"].iter().any(|key| step.get(key).is_some());
        let (cq, _) = self.create(name, "completion queue", &[domain], optional, |id| Call::Cq {
            id,
            domain,
            size,
            format,
            wait_obj,
            wait_cond,
        })?;
        let read = Read { cq, count, from: info.has("caps", abi::SOURCE), err_data_size };
        self.model.queues.insert(cq, Queue { read, waits: wait_obj != 0, signalled: false });
        Ok(cq)
    }

    pub fn open(&mut self, step: &Step) -> Result<Ep> {
        let step = &self.configured(&self.scenario.setup.keys, step);
        let Some(name) = step.subject else { return self.invalid("it names no endpoint") };
        if self.model.open_endpoints().any(|(_, endpoint)| endpoint.name == name) {
            return self.invalid("it is open already");
        }
        self.start(name.rank)?;
        if Self::memory(step) != Memory::Host {
            // A device's runtime must be started before libfabric looks for it.
            self.allocate(name.rank, "a first buffer", Self::memory(step), &[1], 0);
        }
        let (at, info) = self.choose_info(name.rank, step)?;

        let level = ["nothing", "domain", "av", "cq", "all"]
            .iter()
            .position(|&word| word == step.get("share").unwrap_or("domain"));
        let same_domain = |other: &&Endpoint| {
            other.name.rank == name.rank
                && other.info.texts == info.texts
                && self.model.objects.contains_key(&other.domain)
        };
        let first = self.model.endpoints.iter().find(same_domain).filter(|_| level != Some(0)).cloned();
        let shared = |world: &Self, own: usize, id: fn(&Endpoint) -> Id| {
            first
                .as_ref()
                .map(id)
                .filter(|id| [Some(own), Some(4)].contains(&level) && world.model.objects.contains_key(id))
        };
        let (fabric, domain) = match &first {
            Some(first) => (first.fabric, first.domain),
            None => {
                let (fabric, _) = self.create(name, "fabric", &[], false, |id| Call::Fabric { id, info: at })?;
                (fabric, self.create(name, "domain", &[fabric], false, |id| Call::Domain { id, fabric, info: at })?.0)
            }
        };
        let av = match shared(self, 2, |first| first.av) {
            Some(av) => av,
            None => {
                let (kind, count) =
                    (self.number(step, "av").unwrap_or(abi::AV_TABLE), self.number(step, "av_count").unwrap_or(0));
                let call = |id| Call::Av { id, domain, av_type: kind as u32, count, flags: 0 };
                let (av, _) = self.create(name, "address vector", &[domain], kind != abi::AV_TABLE, call)?;
                self.model.avs.insert(av, Av { is_table: kind == abi::AV_TABLE, ..Av::default() });
                av
            }
        };
        let (tx_cq, rx_cq) = match shared(self, 3, |first| first.tx_cq).zip(shared(self, 3, |first| first.rx_cq)) {
            Some(queues) => queues,
            None => {
                let tx_cq = self.create_queue(name, step, domain, &info)?;
                (
                    tx_cq,
                    if self.number(step, "cqs") > Some(1) {
                        self.create_queue(name, step, domain, &info)?
                    } else {
                        tx_cq
                    },
                )
            }
        };
        let mut counters =
            first.as_ref().filter(|_| level == Some(4)).map_or_else(BTreeMap::new, |first| first.counters.clone());
        counters.retain(|_, id| self.model.objects.contains_key(id));
        let (wanted, wait_obj) = (
            self.number(step, "counters").unwrap_or(0),
            self.number(step, "counter_wait").unwrap_or(abi::WAIT_NONE) as u32,
        );
        for flag in
            COUNTED.into_iter().filter(|flag| wanted & flag != 0 && !counters.contains_key(flag)).collect::<Vec<_>>()
        {
            let what = format!("{} counter", abi::bits(flag, &[abi::FLAGS]));
            let (counter, _) =
                self.create(name, &what, &[domain], true, |id| Call::Counter { id, domain, events: 0, wait_obj })?;
            self.model.counters.insert(counter, Counter::default());
            counters.insert(flag, counter);
        }
        let (id, _) = self.create(name, "endpoint", &[domain], false, |id| Call::Endpoint {
            id,
            domain,
            info: at,
            changes: BTreeMap::new(),
        })?;
        let ep = self.model.endpoints.len();
        self.model.endpoints.push(Endpoint {
            stage: Stage::Created,
            selective: self.number(step, "selective").unwrap_or(0),
            address: Vec::new(),
            options: BTreeMap::new(),
            memory: Self::memory(step),
            descriptors: info.has("domain_attr.mr_mode", abi::MR_LOCAL) || self.is_set(step, "desc"),
            inserts: self.number(step, "insert") != Some(0),
            name,
            id,
            info,
            fabric,
            domain,
            av,
            tx_cq,
            rx_cq,
            counters,
        });
        for (option, text) in step.keys.iter().filter_map(|(key, text)| Some((abi::option(key)?, text))) {
            if self.set_option(ep, option, self.evaluate(step, text, 0), option.size)? < 0 {
                return skip(format!("the provider declines FI_{}", option.name));
            }
        }
        if step.get("until") != Some("created") {
            self.bind(ep)?;
        }
        if step.get("until").is_none_or(|stage| stage == "enabled") {
            let rc = self.enable(ep)?;
            self.accepted("fi_enable", rc)?;
        }
        Ok(ep)
    }

    pub fn bind(&mut self, ep: Ep) -> Result<()> {
        let endpoint = self.model.endpoints[ep].clone();
        let selective = |flag| flag | if endpoint.selective & flag != 0 { abi::SELECTIVE_COMPLETION } else { 0 };
        let mut binds =
            vec![(endpoint.av, 0), (endpoint.tx_cq, selective(abi::SEND)), (endpoint.rx_cq, selective(abi::RECV))];
        binds.extend(endpoint.counters.iter().map(|(&flag, &counter)| (counter, flag)));
        if endpoint.stage != Stage::Created || binds.iter().any(|(id, _)| !self.model.objects.contains_key(id)) {
            return self.invalid("it is bound already, or one of its objects is closed");
        }
        let calls = binds.iter().map(|&(to, flags)| Call::Bind { object: endpoint.id, to, flags }).collect();
        for (&(to, flags), reply) in binds.iter().zip(self.call(endpoint.name.rank, calls)?) {
            if (flags & abi::SELECTIVE_COMPLETION != 0 || self.model.counters.contains_key(&to))
                && abi::is(reply.rc(), &UNSUPPORTED)
            {
                return skip(format!("the provider declines this binding of {}", self.model.objects[&to].what));
            }
            self.accepted("fi_ep_bind", reply.rc())?;
            self.model.objects.entry(endpoint.id).and_modify(|object| object.uses.push(to));
        }
        self.model.endpoints[ep].stage = Stage::Bound;
        Ok(())
    }

    /// Gives what `fi_enable` returned. On success, learns the endpoint's limits and exchanges addresses.
    pub fn enable(&mut self, ep: Ep) -> Result<i64> {
        let (id, rank) = (self.model.endpoints[ep].id, self.rank_of(ep));
        let rc = self.ask(rank, Call::Enable { object: id })?.rc();
        if rc < 0 {
            return Ok(rc);
        }
        self.model.endpoints[ep].stage = Stage::Enabled;
        if let [Reply::Bytes { bytes, len, .. }] =
            &self.must(rank, vec![Call::GetName { endpoint: id, len: NAME_BYTES }])?[..]
        {
            self.model.endpoints[ep].address = bytes[..bytes.len().min(*len as usize)].to_vec();
        }
        let info = self.model.endpoints[ep].info.clone();
        let families =
            [abi::MSG, abi::TAGGED, abi::RMA, abi::ATOMIC].into_iter().filter(|&family| info.has("caps", family));
        let limits = families.flat_map(|family| [false, true].map(|inject| Endpoint::limit_option(family, inject)));
        let multi = (self.scenario.caps() & (abi::MULTI_RECV | abi::TAGGED_MULTI_RECV) != 0)
            .then(|| "OPT_MIN_MULTI_RECV".to_owned());
        for option in limits.chain(multi).filter_map(|name| abi::option(&name)) {
            self.get_option(ep, option, option.size)?;
        }
        self.introduce(ep).map(|()| rc)
    }

    /// Closes the endpoints, and then everything else, newest first.
    pub fn close_all(&mut self) -> Result<()> {
        "closing everything after the last step".clone_into(&mut self.model.step);
        let endpoints: Vec<_> = self.model.open_endpoints().map(|(_, endpoint)| endpoint.id).collect();
        self.close(endpoints, &[])?;
        let buffers: Vec<_> = (0..=self.last_id).collect();
        self.close(self.model.objects.keys().rev().copied().collect(), &buffers)
    }

    /// Closes objects in order, and then unmaps buffers.
    pub fn close(&mut self, objects: Vec<Id>, buffers: &[Id]) -> Result<()> {
        let (mut lines, mut closed) = (Vec::new(), Vec::new());
        for rank in self.running() {
            let own: Vec<_> = objects.iter().copied().filter(|id| self.model.objects[id].rank == rank).collect();
            let buffers: Vec<_> =
                self.ranks[rank].mapped.extract_if(.., |id| buffers.binary_search(id).is_ok()).collect();
            let free = (!buffers.is_empty()).then_some(Call::Free { buffers });
            let line: Vec<_> = own.iter().map(|&object| Call::Close { object }).chain(free).collect();
            if !line.is_empty() {
                lines.push((rank, line));
                closed.push(own);
            }
        }
        for (own, replies) in closed.into_iter().zip(self.call_all(lines)?) {
            own.into_iter().zip(replies).for_each(|(id, reply)| self.model.close_returned(id, reply.rc()));
        }
        self.review()
    }
}
