//! Opening an endpoint with all that it needs, binding it, enabling it and closing everything.

use std::collections::BTreeMap;

use super::world::{Result, World, skip};
use crate::abi;
use crate::language::{Name, Step};
use crate::model::{Av, Counter, Endpoint, Ep, Object, Queue, Stage};
use crate::wire::{Call, Id, Info, InfoAt, Memory, Read, Reply};

/// The codes by which a provider declines what `fi_info` has no field for, such as a kind of wait object.
pub(super) const UNSUPPORTED: [u64; 5] = [abi::ENOSYS, abi::EOPNOTSUPP, abi::ENOPROTOOPT, abi::EINVAL, abi::EBADFLAGS];
const COUNTED: [u64; 6] = [abi::SEND, abi::RECV, abi::READ, abi::WRITE, abi::REMOTE_READ, abi::REMOTE_WRITE];
/// What the queues are asked to hold by default. efa takes three times as long to open an endpoint of its own sizes.
const QUEUE_SIZE: u64 = 256;
/// Larger than any provider's address.
pub(super) const NAME_BYTES: u64 = 512;

impl World<'_> {
    /// `step`, behind the keys that the configuration gives to all.
    pub fn configured(&self, setup: &[(String, String)], step: &Step) -> Step {
        Step { keys: [&self.config.setup, setup, &step.keys].concat(), ..step.clone() }
    }

    fn memory(step: &Step) -> Memory {
        match step.get("memory") {
            Some("cuda") => Memory::Cuda,
            Some("neuron") => Memory::Neuron,
            _ => Memory::Host,
        }
    }

    /// What an application that can do anything offers, and then the step's own hints.
    pub fn hints(&self, step: &Step, mut caps: u64) -> Info {
        let kind = self.number(step, "ep_attr.type").unwrap_or(abi::EP_RDM);
        let when = |condition: bool, bits| if condition { bits } else { 0 };
        let device = Self::memory(step) != Memory::Host;
        caps |= when(device, abi::HMEM)
            | when(
                self.number(step, "counters").unwrap_or(0) & (abi::REMOTE_READ | abi::REMOTE_WRITE) != 0,
                abi::RMA_EVENT,
            );
        let local = when(self.number(step, "local_mr") != Some(0), abi::MR_LOCAL);
        let usual = [
            ("ep_attr.type", kind),
            ("mode", abi::CONTEXT | abi::CONTEXT2 | abi::RX_CQ_DATA | when(kind == abi::EP_DGRAM, abi::MSG_PREFIX)),
            (
                "domain_attr.mr_mode",
                local | abi::MR_VIRT_ADDR | abi::MR_ALLOCATED | abi::MR_PROV_KEY | when(device, abi::MR_HMEM),
            ),
            ("domain_attr.resource_mgmt", when(kind != abi::EP_DGRAM, abi::RM_ENABLED)),
        ];
        let mut hints = Info { numbers: usual.map(|(path, value)| (path.to_owned(), value)).into(), ..Info::default() };
        hints.texts.insert("fabric_attr.prov_name".to_owned(), self.config.provider.clone());
        for (key, text) in &step.keys {
            match key.as_str() {
                "caps" => caps |= self.evaluate(step, text, 0),
                "fabric_attr.name" | "domain_attr.name" => drop(hints.texts.insert(key.clone(), text.clone())),
                path if abi::INFO_NUMBERS.contains(&path) => {
                    hints.numbers.extend([(key.clone(), self.evaluate(step, text, 0))])
                }
                _ => {}
            }
        }
        hints.numbers.insert("caps".to_owned(), caps);
        hints.numbers.retain(|_, value| *value != 0);
        hints
    }

    /// Calls `fi_getinfo`, and gives its code, the id of its list and the first results.
    pub fn get_info(
        &mut self,
        rank: usize,
        step: &Step,
        hints: &Info,
        node: Option<String>,
    ) -> Result<(i64, Id, Vec<Info>)> {
        let (id, version) = (self.new_id(), self.number(step, "api").map(|version| version as u32));
        let flags = self.number(step, "flags").unwrap_or(0) | if node.is_some() { abi::SOURCE } else { 0 };
        let limit = 8 + 4 * self.number(step, "device").unwrap_or(0).min(64) as u32;
        let call = Call::GetInfo { id, version, node, service: None, flags, hints: Some(hints.clone()), limit };
        let Reply::Infos { rc, library, infos } = self.ask(rank, call)? else {
            return self.invalid("the rank gave no infos");
        };
        self.ranks[rank].library = library;
        if version.is_some_and(|version| version > library) {
            return skip("the library is older than the API version");
        }
        if rc == 0 {
            self.model.objects.insert(id, Object { rank, what: "a list of fi_info".to_owned(), uses: Vec::new() });
        } else if !abi::is(rc, &[abi::ENODATA]) {
            self.accepted("fi_getinfo", rc)?;
        }
        Ok((rc, id, infos))
    }

    fn choose_info(&mut self, rank: usize, step: &Step) -> Result<(InfoAt, Info)> {
        let mut hints = self.hints(step, self.scenario.caps());
        if !hints.has("caps", abi::MSG | abi::TAGGED | abi::RMA | abi::ATOMIC) {
            *hints.numbers.entry("caps".to_owned()).or_default() |= abi::MSG;
        }
        if self.scenario.is_threaded() {
            hints.numbers.insert("domain_attr.threading".to_owned(), abi::THREAD_SAFE);
        }
        let sizes = ["tx_attr.size", "rx_attr.size"].into_iter().filter(|path| step.get(path).is_none());
        let mut modest = hints.clone();
        modest.numbers.extend(sizes.map(|path| (path.to_owned(), QUEUE_SIZE)));
        let (_, mut list, mut infos) = self.get_info(rank, step, &modest, None)?;
        if infos.is_empty() {
            (_, list, infos) = self.get_info(rank, step, &hints, None)?;
        } else {
            hints = modest;
        }
        let by_ip = |info: &Info| (abi::SOCKADDR..=abi::SOCKADDR_IN6).contains(&info.number("addr_format"));
        if let Some(address) = self.config.addresses[rank].clone().filter(|_| infos.first().is_some_and(by_ip)) {
            (_, list, infos) = self.get_info(rank, step, &hints, Some(address))?;
        }
        // A name can bring layers and several fabrics: `tcp` also finds rxm over it, and `efa` finds efa-direct.
        let exact = |info: &Info| {
            ["fabric_attr.prov_name", "fabric_attr.name"].map(|path| info.text(path) == self.config.provider)
        };
        let (best, mut domains) = (infos.iter().map(exact).max(), Vec::new());
        let new_domain = |(_, info): &(usize, &Info)| {
            let name = info.text("domain_attr.name").to_owned();
            Some(exact(info)) == best && !domains.contains(&name) && {
                domains.push(name);
                true
            }
        };
        let device = self.number(step, "device").unwrap_or(0) as usize;
        let Some((index, info)) = infos.iter().enumerate().filter(new_domain).nth(device) else {
            let caps = abi::bits(hints.number("caps"), &[abi::FLAGS, abi::CAPS]);
            return skip(if infos.is_empty() {
                format!("fi_getinfo offers nothing for {caps} with these hints")
            } else {
                format!("the host has no device {device}")
            });
        };
        if self
            .model
            .open_endpoints()
            .any(|(_, other)| other.info.number("ep_attr.protocol") != info.number("ep_attr.protocol"))
        {
            return skip("the sides offer different protocols");
        }
        Ok((InfoAt { list, index: index as u32 }, info.clone()))
    }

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
