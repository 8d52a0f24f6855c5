//! What a host can do: its libfabric, providers and capabilities.

use crate::failure::{Failure, Result};
use crate::ffi::buffer::Memory;
use crate::ffi::efadv::{self, EfaDevice};
use crate::ffi::info::Query;
use crate::ffi::libfabric::Libfabric;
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

fn capability(outcome: Result<()>, otherwise: &str) -> Value {
    match outcome {
        Ok(()) => json!({"present": true, "reason": otherwise}),
        Err(failure) => json!({"present": false, "reason": failure.cause}),
    }
}

fn device_capability(devices: &Result<Vec<EfaDevice>>, name: &str, has: fn(&EfaDevice) -> bool) -> Value {
    let outcome =
        devices.as_ref().map_err(Clone::clone).and_then(|devices| match devices.iter().find(|device| !has(device)) {
            Some(device) => Err(Failure::unsupported(format!("EFA device {} does not support {name}", device.name))),
            None => Ok(()),
        });
    capability(outcome, &format!("the EFA device supports {name}"))
}

pub fn run(provider: Option<&str>) -> Result<()> {
    // libfabric first: it may bring its own rdma-core, which the device query must then share.
    let library = Libfabric::get();
    let providers = providers(provider);
    let devices = efadv::devices();
    let hmem = library.clone().and_then(|library| library.require("HMEM", |build| build.hmem));
    let gdrcopy = require_memory(Memory::Cuda)
        .and_then(|()| library.clone()?.require("gdrcopy", |build| build.gdrcopy))
        .and_then(|()| gdrcopy::find_driver());
    report::line(json!({
        "libfabric": library.ok().map(|library| json!({
            "version": library.version,
            "path": library.path.to_string_lossy(),
        })),
        "problem": providers.as_ref().err().map(|failure| &failure.cause),
        "providers": providers.as_deref().unwrap_or_default(),
        "capabilities": {
            "rdma-read": device_capability(&devices, "RDMA read", |device| device.rdma_read),
            "rdma-write": device_capability(&devices, "RDMA write", |device| device.rdma_write),
            "hmem": capability(hmem, "libfabric was built with device-memory support"),
            "cuda": capability(require_memory(Memory::Cuda), "libfabric supports CUDA, and there is a GPU"),
            "neuron": capability(require_memory(Memory::Neuron), "libfabric supports Neuron, and there is a device"),
            "gdrcopy": capability(gdrcopy, "libfabric supports gdrcopy, and its driver is loaded"),
        },
    }))
}
