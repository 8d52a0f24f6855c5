//! Choosing an endpoint that suits the workload and speaks the peer's protocol.

use crate::failure::{Failure, Result};
use crate::oob::OobSocket;
use crate::options::FabricOptions;
use crate::query::{Attributes, Completion, Operations, Query};
use crate::{nearest, probe};
use fabcheck_ofi::memory::cuda;
use fabcheck_ofi::{Info, Libfabric, Memory};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::{env, fs};

const DYNAMIC_BUFFERS: &str = "FI_OFI_RXM_ENABLE_DYN_RBUF";

/// Two endpoints can talk only if these are equal.
#[derive(PartialEq, Serialize, Deserialize)]
struct Wire {
    provider: String,
    protocol: u32,
}

#[derive(Serialize, Deserialize)]
struct Offer {
    libfabric: String,
    release: (u32, u32),
    /// Tells one running kernel from another.
    boot_id: String,
    /// Up to 1.17, `tcp;ofi_rxm` hands tags to tcp, where later versions never look for them.
    tags_in_tcp: bool,
    wires: Vec<Wire>,
}

impl Offer {
    fn describe(&self) -> String {
        let wires = self.wires.iter().map(|wire| format!("{} (protocol {})", wire.provider, wire.protocol));
        format!("libfabric {} offers {}", self.libfabric, wires.collect::<Vec<_>>().join(", "))
    }
}

pub struct Choice {
    pub info: Info,
    pub libfabric: &'static str,
    pub peer_libfabric: String,
    /// The likely cause, should the first message not arrive.
    pub hint: Option<String>,
}

fn wire(attributes: &Attributes) -> Wire {
    Wire { provider: attributes.provider.clone(), protocol: attributes.protocol }
}

/// Takes the server's best endpoint that the client has too. So a 1.17, whose tcp is `tcp;ofi_rxm`,
/// meets a later version on that, and two later versions meet on their native tcp.
pub fn choose(oob: &mut OobSocket, is_server: bool, options: &FabricOptions, operations: Operations) -> Result<Choice> {
    let library = Libfabric::get()?;
    let mut candidates = candidates(oob, options, operations)?;
    let turned_off = |value: String| ["0", "no", "false", "off"].contains(&value.to_lowercase().as_str());
    let mut ours = Offer {
        libfabric: library.version.clone(),
        release: library.release(),
        boot_id: fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default(),
        tags_in_tcp: library.release() <= (1, 17) && !env::var(DYNAMIC_BUFFERS).is_ok_and(turned_off),
        wires: Vec::new(),
    };
    for wire in candidates.iter().map(|(_, attributes)| wire(attributes)) {
        if !ours.wires.contains(&wire) {
            ours.wires.push(wire);
        }
    }
    let theirs = oob.exchange("offer", &ours)?;
    let (server, client) = if is_server { (&ours, &theirs) } else { (&theirs, &ours) };
    let shared = server.wires.iter().find(|wire| client.wires.contains(wire));
    let Some(index) = candidates.iter().position(|(_, attributes)| Some(&wire(attributes)) == shared) else {
        return Err(Failure::unsupported(format!(
            "the sides share no wire protocol: the server's {}; the client's {}",
            server.describe(),
            client.describe()
        )));
    };
    let (info, attributes) = candidates.swap_remove(index);
    if let Some(obstacle) = shm_obstacle(server, client).filter(|_| attributes.provider == "shm") {
        return Err(Failure::unsupported(format!(
            "the server's libfabric {} cannot talk to the client's {}: {obstacle}",
            server.libfabric, client.libfabric
        )));
    }
    let unlike_tags = attributes.provider == "tcp;ofi_rxm"
        && operations == Operations::Tagged
        && server.tags_in_tcp != client.tags_in_tcp;
    let hint = unlike_tags.then(|| {
        format!("1.17 frames tagged messages unlike later versions, unless {DYNAMIC_BUFFERS}=0 is set on its side")
    });
    Ok(Choice { info, libfabric: &library.version, peer_libfabric: theirs.libfabric, hint })
}

/// shm promises nothing between hosts or releases, and one side would misread the other's memory.
fn shm_obstacle(server: &Offer, client: &Offer) -> Option<&'static str> {
    if server.boot_id != client.boot_id {
        return Some("shm needs both on one host");
    }
    (server.release != client.release).then_some("shm lays out its shared memory differently from release to release")
}

fn candidates(oob: &OobSocket, options: &FabricOptions, operations: Operations) -> Result<Vec<(Info, Attributes)>> {
    let find = |query: Query| {
        let described = |info| Attributes::of(&info).map(|attributes| (info, attributes));
        let mut found = query.run()?.into_iter().map(described).collect::<Result<Vec<_>>>()?;
        // efa-direct has none of the protocols that the efa provider is tested for.
        found.retain(|(_, attributes)| query.fabric.is_some() || attributes.fabric != "efa-direct");
        Result::Ok(found)
    };
    let mut query = Query {
        provider: options.provider.as_deref(),
        fabric: options.fabric.as_deref(),
        domain: options.domain.as_deref(),
        source: None,
        operations,
        completion: options.completion,
        device_memory: options.memory != Memory::Host,
        other_hosts: options.provider.is_none(),
        any_endpoint: false,
    };
    let mut found = find(query)?;
    if found.is_empty() && query.completion == Completion::Inject {
        // Every completion promises at least this, so some providers do not list it.
        query.completion = Completion::Transmit;
        found = find(query)?;
    }
    if found.is_empty() {
        return Err(what_is_lacking(query).unwrap_or_else(|failure| failure));
    }
    if let Some(gpu) = (options.memory == Memory::Cuda).then(cuda::bus_id).transpose()? {
        let sysfs = nearest::sysfs();
        found.sort_by_cached_key(|(_, attributes)| Reverse(nearest::nearness(&sysfs, &attributes.domain, &gpu)));
    }
    if !found.iter().any(|(_, attributes)| attributes.uses_ip_addresses) {
        return Ok(found);
    }

    // Left alone, an IP provider takes the first interface, which may not reach the peer.
    let reaching = oob.local_address().map(|address| address.to_string());
    query.source = options.address.as_deref().or(reaching.as_deref());
    let bound = find(query).unwrap_or_default();
    match &options.address {
        Some(address) if bound.is_empty() => Err(Failure::setup(format!(
            "provider {} has no endpoint at {address}: --address must be this host's own",
            found[0].1.core_provider()
        ))),
        _ if bound.is_empty() => Ok(found),
        _ => Ok(bound),
    }
}

/// Adds the needs one by one, to name the first that cannot be met.
fn what_is_lacking(wanted: Query) -> Result<Failure> {
    let (library, provider) = (Libfabric::get()?, probe::providers(wanted.provider)?.join(", "));
    let any = Query { provider: wanted.provider, any_endpoint: true, ..Query::default() };
    let fabric = Query { fabric: wanted.fabric, ..any };
    let domain = Query { domain: wanted.domain, ..fabric };
    // A name that does not exist is a mistake, or a device that has gone.
    for (kind, name, existing) in [
        ("fabric", wanted.fabric, any.names(|found| &found.fabric)?),
        ("domain", wanted.domain, fabric.names(|found| &found.domain)?),
    ] {
        if let Some(name) = name.filter(|name| !existing.iter().any(|other| other == name)) {
            return Ok(Failure::setup(format!(
                "provider {provider} of libfabric {} has no {kind} {name}: it has {}",
                library.version,
                existing.join(", ")
            )));
        }
    }
    let operations = Query { operations: wanted.operations, any_endpoint: false, ..domain };
    let completion = Query { completion: wanted.completion, ..operations };
    let memory = Query { device_memory: wanted.device_memory, ..completion };
    let operations_name = match wanted.operations {
        Operations::Tagged => "tagged messages",
        Operations::Any | Operations::OrderedMessages => "ordered messages",
        Operations::Rma | Operations::OrderedMessagesAndRma => "RMA",
        Operations::RmaWithData => "RMA with remote completion data",
    };
    let mut lacking = "endpoint for this workload";
    for (query, need) in [
        (operations, operations_name),
        (completion, "delivery-complete"),
        (memory, "device memory (FI_HMEM) with these settings"),
    ] {
        if query.run()?.is_empty() {
            lacking = need;
            break;
        }
    }
    Ok(Failure::unsupported(format!("provider {provider} of libfabric {} offers no {lacking}", library.version)))
}
