//! What a host can do: its libfabric, providers and capabilities.

use crate::failure::{Failure, Result};
use crate::ffi::buffer::Memory;
use crate::ffi::efadv::{self, EfaDevice};
use crate::ffi::info::Query;
use crate::ffi::libfabric::{Build, Libfabric};
use crate::ffi::{cuda, gdrcopy, neuron};
use crate::report;
use serde_json::{Value, json};

/// Fails with the reason unless libfabric can transfer `memory` here.
pub fn require_memory(memory: Memory) -> Result<()> {
    let library = Libfabric::get()?;
    match memory {
        Memory::Host => Ok(()),
        Memory::Cuda => {
            library.require("CUDA", |build| build.cuda)?;
            cuda::gpu_count().map(drop)
        }
        Memory::Neuron => {
            library.require("Neuron", |build| build.neuron)?;
            neuron::find_device()
        }
    }
}

/// Core names, best first; at least one, or the reason why there is none.
pub fn providers(provider: Option<&str>) -> Result<Vec<String>> {
    let library = Libfabric::get()?;
    let mut names = Vec::new();
    for info in (Query { provider, ..Query::default() }).run(library)? {
        let name = info.attributes().core_provider().to_string();
        if !names.contains(&name) {
            names.push(name);
        }
    }
    if names.is_empty() {
        let mut cause = format!("libfabric {} has no usable provider", library.version);
        cause.extend(provider.map(|name| format!(" {name}")));
        if provider == Some("efa") {
            cause.extend(efadv::devices().err().map(|failure| format!(": {}", failure.cause)));
        }
        if let Ok(filter) = std::env::var("FI_PROVIDER") {
            cause += &format!(" (FI_PROVIDER is {filter})");
        }
        return Err(Failure::unsupported(cause));
    }
    Ok(names)
}

/// `built` says whether this libfabric supports a thing, and `found` whether the host has it.
fn capability(built: Result<()>, found: impl FnOnce() -> Result<()>, otherwise: &str) -> Value {
    let lack = |lack| move |failure| (lack, failure);
    match built.map_err(lack("not-built")).and_then(|()| found().map_err(lack("absent"))) {
        Ok(()) => json!({"present": true, "reason": otherwise}),
        Err((lack, Failure { cause, .. })) => json!({"present": false, "lack": lack, "reason": cause}),
    }
}

fn device_capability(devices: &Result<Vec<EfaDevice>>, name: &str, has: fn(&EfaDevice) -> bool) -> Value {
    let found = || match devices.as_ref().map_err(Clone::clone)?.iter().find(|device| !has(device)) {
        Some(device) => Err(Failure::unsupported(format!("EFA device {} does not support {name}", device.name))),
        None => Ok(()),
    };
    capability(Ok(()), found, &format!("the EFA device supports {name}"))
}

fn fabrics(provider: Option<&str>) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for info in (Query { provider, ..Query::default() }).run(Libfabric::get()?)? {
        let name = info.attributes().fabric;
        if !names.contains(&name) {
            names.push(name);
        }
    }
    Ok(names)
}

pub fn run(provider: Option<&str>) -> Result<()> {
    // libfabric first: it may bring its own rdma-core, which the device query must then share.
    let library = Libfabric::get();
    let providers = providers(provider);
    let devices = efadv::devices();
    let built = |name, feature: fn(Build) -> bool| library.clone()?.require(name, feature);
    let cuda = || built("CUDA", |build| build.cuda);
    let gpu = || cuda::gpu_count().map(drop);
    // After `fi_getinfo`, in which some providers define theirs.
    let variables = library.iter().flat_map(|library| library.variables());
    let variables: serde_json::Map<_, _> = variables.map(|(name, kind)| (name, kind.into())).collect();
    report::line(json!({
        "libfabric": library.as_ref().ok().map(|library| json!({
            "version": library.version,
            "path": library.path.to_string_lossy(),
        })),
        "problem": providers.as_ref().err().map(|failure| &failure.cause),
        "providers": providers.as_deref().unwrap_or_default(),
        "fabrics": fabrics(provider).unwrap_or_default(),
        "variables": variables,
        "capabilities": {
            "rdma-read": device_capability(&devices, "RDMA read", |device| device.rdma_read),
            "rdma-write": device_capability(&devices, "RDMA write", |device| device.rdma_write),
            "hmem": capability(
                built("HMEM", |build| build.hmem),
                || Ok(()),
                "libfabric was built with device-memory support",
            ),
            "cuda": capability(cuda(), gpu, "libfabric supports CUDA, and there is a GPU"),
            "neuron": capability(
                built("Neuron", |build| build.neuron),
                neuron::find_device,
                "libfabric supports Neuron, and there is a device",
            ),
            "gdrcopy": capability(
                cuda().and_then(|()| built("gdrcopy", |build| build.gdrcopy)),
                || gpu().and_then(|()| gdrcopy::find_driver()),
                "libfabric supports gdrcopy, and its driver is loaded",
            ),
        },
    }))
}
