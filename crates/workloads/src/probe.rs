//! What a host can do: its libfabric, providers and capabilities.

use crate::failure::{Failure, Result, Status};
use crate::query::{Attributes, Query};
use crate::report;
use fabcheck_ofi::efadv::{self, EfaDevice};
use fabcheck_ofi::memory::{cuda, gdrcopy, neuron};
use fabcheck_ofi::{self as ofi, Build, Domain, Error, Fabric, Info, Libfabric, sys};
use serde_json::{Value, json};

/// Core names, best first; at least one, or the reason why there is none.
pub fn providers(provider: Option<&str>) -> Result<Vec<String>> {
    let library = Libfabric::get()?;
    let names = Query { provider, ..Query::default() }.names(Attributes::core_provider)?;
    if !names.is_empty() {
        return Ok(names);
    }
    let mut cause = format!("libfabric {} has no usable provider", library.version);
    cause.extend(provider.map(|name| format!(" {name}")));
    // A host with an EFA device is meant to have the provider.
    let status = match (provider == Some("efa")).then(efadv::devices) {
        Some(Ok(_)) => Status::Setup,
        Some(Err(error)) => {
            cause += &format!(": {error}");
            Status::Unsupported
        }
        None => Status::Unsupported,
    };
    if let Ok(filter) = std::env::var("FI_PROVIDER") {
        cause += &format!(" (FI_PROVIDER is {filter})");
    }
    Err(Failure::new(status, cause))
}

/// `built` says whether this libfabric supports a thing, and `found` whether the host has it.
fn capability(built: ofi::Result<()>, found: impl FnOnce() -> ofi::Result<()>, otherwise: &str) -> Value {
    let lack = |lack| move |error| (lack, error);
    match built.map_err(lack("not-built")).and_then(|()| found().map_err(lack("absent"))) {
        Ok(()) => json!({"present": true, "reason": otherwise}),
        Err((lack, error)) => json!({"present": false, "lack": lack, "reason": error.to_string()}),
    }
}

fn device_capability(devices: &ofi::Result<Vec<EfaDevice>>, name: &str, has: fn(&EfaDevice) -> bool) -> Value {
    let found = || match devices.as_ref().map_err(Clone::clone)?.iter().find(|device| !has(device)) {
        Some(device) => Err(Error::Absent(format!("EFA device {} does not support {name}", device.name))),
        None => Ok(()),
    };
    capability(Ok(()), found, &format!("the EFA device supports {name}"))
}

/// Asks the efa provider, which has tried to register GPU memory with the device.
fn peer_to_peer() -> ofi::Result<()> {
    let query = Query { provider: Some("efa"), fabric: Some("efa"), device_memory: true, ..Query::default() };
    let require = |info: &Info| {
        let endpoint = Domain::open(&Fabric::open(info)?, info)?.endpoint(info)?;
        let value = sys::FI_HMEM_P2P_REQUIRED.to_ne_bytes();
        endpoint.set_option(sys::FI_OPT_ENDPOINT as i32, sys::FI_OPT_FI_HMEM_P2P as i32, &value)
    };
    match query.run().unwrap_or_default().first().map(require) {
        Some(Ok(())) => Ok(()),
        _ => Err(Error::Absent(
            "the efa provider cannot reach the GPU's memory peer to peer. If the instance type has GPUDirect RDMA, \
             load efa_nv_peermem"
                .into(),
        )),
    }
}

pub fn run(provider: Option<&str>) -> Result<()> {
    // libfabric first: it may bring its own rdma-core, which the device query must then share.
    let library = Libfabric::get();
    let providers = providers(provider);
    let devices = efadv::devices();
    let built = |name, feature: fn(Build) -> bool| library.clone()?.require(name, feature);
    let cuda = || built("CUDA", |build| build.cuda);
    let gpu = || cuda::gpu_count().map(drop);
    let everything = Query { provider, any_endpoint: true, ..Query::default() };
    // After `fi_getinfo`, in which some providers define theirs.
    let variables = library.iter().flat_map(|library| library.variables());
    let variables: serde_json::Map<_, _> = variables.map(|(name, kind)| (name, kind.into())).collect();
    report::line(json!({
        "libfabric": library.as_ref().ok().map(|library| json!({
            "version": library.version,
            "path": library.path.to_string_lossy(),
        })),
        "problem": providers.as_ref().err().map(|failure| &failure.cause),
        "unloadable": matches!(library, Err(Error::Setup(_))),
        "providers": providers.as_deref().unwrap_or_default(),
        "fabrics": everything.names(|found| &found.fabric).unwrap_or_default(),
        "domains": everything.names(|found| &found.domain).unwrap_or_default(),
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
            "p2p": capability(cuda(), || gpu().and_then(|()| peer_to_peer()), "the EFA device reaches the GPU's memory"),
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
    }))?;
    // A sanitizer's verdict on libfabric is for the cases to show.
    crate::os::exit_now(0)
}
