//! Choosing an endpoint that suits the workload and speaks the peer's protocol.

use crate::cli::FabricOptions;
use crate::failure::{Failure, Result};
use crate::ffi::buffer::Memory;
use crate::ffi::info::{Completion, Info, Operations, Query};
use crate::ffi::libfabric::Libfabric;
use crate::link::Link;
use crate::probe;
use serde::{Deserialize, Serialize};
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
}

fn wire(info: &Info) -> Wire {
    let attributes = info.attributes();
    Wire { provider: attributes.provider, protocol: attributes.protocol }
}

/// Takes the server's best endpoint that the client has too. So a 1.17, whose tcp is `tcp;ofi_rxm`,
/// meets a later version on that, and two later versions meet on their native tcp.
pub fn choose(link: &mut Link, is_server: bool, options: &FabricOptions, operations: Operations) -> Result<Choice> {
    let library = Libfabric::get()?;
    let mut candidates = candidates(link, options, operations)?;
    let turned_off = |value: String| ["0", "no", "false", "off"].contains(&value.to_lowercase().as_str());
    let mut ours = Offer {
        libfabric: library.version.clone(),
        release: library.release(),
        boot_id: fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default(),
        tags_in_tcp: library.release() <= (1, 17) && !env::var(DYNAMIC_BUFFERS).is_ok_and(turned_off),
        wires: Vec::new(),
    };
    for wire in candidates.iter().map(wire) {
        if !ours.wires.contains(&wire) {
            ours.wires.push(wire);
        }
    }
    let theirs = link.exchange("offer", &ours)?;
    let (server, client) = if is_server { (&ours, &theirs) } else { (&theirs, &ours) };
    let shared = server.wires.iter().find(|wire| client.wires.contains(wire));
    let Some(index) = candidates.iter().position(|info| Some(&wire(info)) == shared) else {
        return Err(Failure::unsupported(format!(
            "the sides share no wire protocol: the server's {}; the client's {}",
            server.describe(),
            client.describe()
        )));
    };
    if let Some(obstacle) = obstacle(&wire(&candidates[index]).provider, operations, server, client) {
        return Err(Failure::unsupported(format!(
            "the server's libfabric {} cannot talk to the client's {}: {obstacle}",
            server.libfabric, client.libfabric
        )));
    }
    Ok(Choice { info: candidates.swap_remove(index), libfabric: &library.version, peer_libfabric: theirs.libfabric })
}

/// Pairs that claim one protocol, and would hang on their first message.
fn obstacle(provider: &str, operations: Operations, server: &Offer, client: &Offer) -> Option<String> {
    let later = server.release.max(client.release) > (1, 17);
    match provider {
        "shm" if server.boot_id != client.boot_id => Some("shm needs both on one host".into()),
        "shm" if server.release != client.release => {
            Some("shm lays out its shared memory differently from release to release".into())
        }
        "tcp;ofi_rxm" if operations == Operations::Tagged && later && (server.tags_in_tcp || client.tags_in_tcp) => {
            Some(format!(
                "on tcp, 1.17 frames tagged messages unlike later versions, unless {DYNAMIC_BUFFERS}=0 is set on its side"
            ))
        }
        _ => None,
    }
}

fn candidates(link: &Link, options: &FabricOptions, operations: Operations) -> Result<Vec<Info>> {
    let library = Libfabric::get()?;
    let find = |query: Query| {
        let mut found = query.run(library)?;
        // efa-direct has none of the protocols that the efa provider is tested for.
        found.retain(|info| query.fabric.is_some() || info.attributes().fabric != "efa-direct");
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
    };
    let mut found = find(query)?;
    if found.is_empty() && query.completion == Completion::Inject {
        // Every completion promises at least this, so some providers do not list it.
        query.completion = Completion::Transmit;
        found = find(query)?;
    }
    if found.is_empty() {
        return Err(what_is_lacking(library, query).unwrap_or_else(|failure| failure));
    }
    if !found.iter().any(|info| info.attributes().uses_ip_addresses) {
        return Ok(found);
    }

    // Left alone, an IP provider takes the first interface, which may not reach the peer.
    let reaching = link.local_address().map(|address| address.to_string());
    query.source = options.address.as_deref().or(reaching.as_deref());
    let bound = find(query).unwrap_or_default();
    match &options.address {
        Some(address) if bound.is_empty() => Err(Failure::setup(format!(
            "provider {} has no endpoint at {address}: --address must be this host's own",
            found[0].attributes().core_provider()
        ))),
        _ if bound.is_empty() => Ok(found),
        _ => Ok(bound),
    }
}

/// Adds the needs one by one, to name the first that cannot be met.
fn what_is_lacking(library: &'static Libfabric, wanted: Query) -> Result<Failure> {
    let provider = probe::providers(wanted.provider)?.join(", ");
    let fabric = Query { provider: wanted.provider, fabric: wanted.fabric, ..Query::default() };
    let domain = Query { domain: wanted.domain, ..fabric };
    let operations = Query { operations: wanted.operations, ..domain };
    let completion = Query { completion: wanted.completion, ..operations };
    let memory = Query { device_memory: wanted.device_memory, ..completion };
    let operations_name = match wanted.operations {
        Operations::Tagged => "tagged messages",
        Operations::Any | Operations::OrderedMessages => "ordered messages",
        Operations::Rma => "RMA",
        Operations::RmaWithData => "RMA with remote completion data",
    };
    let mut lacking = "endpoint for this workload".to_string();
    for (query, need) in [
        (fabric, format!("fabric {}", wanted.fabric.unwrap_or_default())),
        (domain, format!("domain {}", wanted.domain.unwrap_or_default())),
        (operations, operations_name.into()),
        (completion, "delivery-complete".into()),
        (memory, "device memory (FI_HMEM) with these settings".into()),
    ] {
        if query.run(library)?.is_empty() {
            lacking = need;
            break;
        }
    }
    Ok(Failure::unsupported(format!("provider {provider} of libfabric {} offers no {lacking}", library.version)))
}
