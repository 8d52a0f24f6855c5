//! Asks `fi_getinfo`, and chooses among its results.

use super::world::{Result, World, skip};
use crate::abi;
use crate::language::{Name, Step};
use crate::model::{Endpoint, Object};
use crate::wire::{Call, Id, Info, InfoAt, Memory, OPENED, Reply};

/// What the queues are asked to hold by default. efa takes three times as long to open an endpoint of its own sizes.
const QUEUE_SIZE: u64 = 256;

impl World<'_> {
    /// `step`, behind the keys that the configuration gives to all.
    pub fn configured(&self, setup: &[(String, String)], step: &Step) -> Step {
        Step { keys: [&self.config.setup, setup, &step.keys].concat(), ..step.clone() }
    }

    pub fn memory(step: &Step) -> Memory {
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
        hints.texts.retain(|_, text| !text.is_empty());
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
        if let Some(device) = &self.config.devices[rank] {
            infos.iter().for_each(|info| self.model.offered_of(device, info));
        }
        if rc == 0 {
            self.model.objects.insert(id, Object { rank, what: "a list of fi_info".to_owned(), uses: Vec::new() });
        } else if !abi::is(rc, &[abi::ENODATA]) {
            self.accepted("fi_getinfo", rc)?;
        }
        Ok((rc, id, infos))
    }

    /// The step `getinfo`.
    pub fn info_step(&mut self, step: &Step) -> Result<()> {
        let (rank, step) = (step.subject.map_or(0, |name| name.rank), &self.configured(&[], step));
        self.start(rank)?;
        let mut hints = self.hints(step, 0);
        if let Some(which) = ["fabric", "domain"].iter().position(|&word| step.get("opened") == Some(word)) {
            let endpoint = &self.model.endpoints[self.open_subject(step)?];
            hints.numbers.insert(OPENED[which].to_owned(), [endpoint.fabric, endpoint.domain][which].into());
        }
        let (source, destination) = (self.hinted(step, "src_addr")?, self.hinted(step, "dest_addr")?);
        // As a source, efa takes only the address from its own fi_info, which has no queue pair.
        let own = |endpoint: &Endpoint| endpoint.info.addresses.get("src_addr").unwrap_or(&endpoint.address).clone();
        hints.addresses.extend(source.iter().map(|endpoint| ("src_addr".to_owned(), own(endpoint))));
        hints.addresses.extend(destination.iter().map(|endpoint| ("dest_addr".to_owned(), endpoint.address.clone())));
        let formats = source.iter().chain(&destination).map(|endpoint| endpoint.info.number("addr_format"));
        hints.numbers.extend(formats.map(|format| ("addr_format".to_owned(), format)));
        let (rc, _, infos) = self.get_info(rank, step, &hints, None)?;
        self.model.stated(step.expected().as_deref(), rc);
        infos.iter().for_each(|info| self.model.addressed(source.as_ref(), destination.as_ref(), info));
        if self.number(step, "flags").unwrap_or(0) & abi::PROV_ATTR_ONLY == 0 {
            infos.iter().for_each(|info| self.model.offered(&hints, info));
        }
        if step.get("opened").is_some() {
            infos.iter().for_each(|info| self.model.referred(rank, &hints, info));
        }
        Ok(())
    }

    /// The endpoint that a key names for its address.
    fn hinted(&self, step: &Step, key: &str) -> Result<Option<Endpoint>> {
        let Some(name) = step.get(key).and_then(Name::parse) else { return Ok(None) };
        match &self.model.endpoints[self.endpoint(name)?] {
            endpoint if endpoint.address.is_empty() => self.invalid("an endpoint has no address before it is enabled"),
            endpoint => Ok(Some(endpoint.clone())),
        }
    }

    pub fn choose_info(&mut self, rank: usize, step: &Step) -> Result<(InfoAt, Info)> {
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
}
