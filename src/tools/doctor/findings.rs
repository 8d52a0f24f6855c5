//! What is wrong with a host, and the cure. It is pure.

use std::collections::BTreeSet;

use serde::Serialize;

use super::inventory::Inventory;
use crate::judge::counters::{self, Problem};
use crate::spec::hosts::HostSpec;
use crate::spec::profiles;

/// The usual defaults, 64 KiB to 64 MiB, are below this, and too small for a provider's buffer pools.
const LEAST_MEMLOCK_BYTES: u64 = 128 << 20;
/// The kernel's default is 10 ms, rounded up to a tick.
const LONG_LIFESPAN_MS: u64 = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Cases that the host ought to run will fail or be skipped.
    Fault,
    Warning,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub level: Level,
    pub what: String,
    pub cure: String,
}

struct Findings<'a> {
    host: &'a Inventory,
    list: Vec<Finding>,
}

pub fn of(host: &Inventory, spec: &HostSpec, providers: &[String]) -> Vec<Finding> {
    let mut findings = Findings { host, list: Vec::new() };
    findings.libfabric(spec, providers);
    findings.devices();
    findings.memlock();
    findings.counters();
    findings.accelerators();
    findings.instance_type(spec);
    findings.list.sort_by_key(|finding| finding.level);
    findings.list
}

impl Findings<'_> {
    fn add(&mut self, level: Level, what: impl Into<String>, cure: impl Into<String>) {
        self.list.push(Finding { level, what: what.into(), cure: cure.into() });
    }

    fn libfabric(&mut self, spec: &HostSpec, wanted: &[String]) {
        let Inventory { symptoms, providers, devices, .. } = self.host;
        let Some(libfabric) = &self.host.libfabric else {
            let what =
                format!("libfabric cannot be loaded: {}", symptoms.probe.as_deref().unwrap_or("it was not found"));
            return self.add(
                Level::Fault,
                what,
                "Install libfabric, or set this host's `libfabric` to the prefix of a build.",
            );
        };
        if let Some(prefix) = spec.libfabric.as_ref().filter(|_| symptoms.wrong_build) {
            let what = format!("the libfabric in {prefix} was asked for, but {} was loaded", libfabric.path);
            self.add(Level::Fault, what, "Set `libfabric` to a prefix that holds lib/libfabric.so.1.");
        }
        let cure = |provider: &str| match &symptoms.provider_filter {
            Some(filter) => format!("FI_PROVIDER is `{filter}` there: unset it, or add {provider}."),
            None => format!(
                "Use a libfabric that was built with {provider}, and install the libraries that it needs. \
                 `FI_LOG_LEVEL=info fi_info` on the host says why a provider is left out."
            ),
        };
        if providers.is_empty() {
            self.add(
                Level::Fault,
                symptoms.probe.as_deref().unwrap_or("libfabric has no usable provider"),
                cure("a provider"),
            );
        }
        let has_efa = devices.values().any(|device| device.driver.as_deref() == Some("efa"));
        let needed: BTreeSet<_> =
            wanted.iter().map(|name| name.split(';').next().unwrap_or(name)).chain(has_efa.then_some("efa")).collect();
        let lacking = needed.into_iter().filter(|name| !providers.iter().any(|found| found.eq_ignore_ascii_case(name)));
        for name in lacking.chain(symptoms.lacking_stacks.iter().map(String::as_str)) {
            let cure = if name == "efa" && !has_efa { "Give the host an EFA device first.".into() } else { cure(name) };
            self.add(Level::Fault, format!("libfabric {} has no usable {name} provider", libfabric.version), cure);
        }
    }

    fn devices(&mut self) {
        let Inventory { symptoms, devices, .. } = self.host;
        if !symptoms.unbound.is_empty() {
            let what = format!("the EFA adapter at {} has no RDMA device", symptoms.unbound.join(", "));
            self.add(
                Level::Fault,
                what,
                "Load the driver with `modprobe efa`. If it is loaded, `dmesg` says why it gave up.",
            );
        } else if devices.is_empty() {
            let cure = "tcp and shm need none. For EFA, attach an EFA interface to the instance; `--lab` emulates one.";
            self.add(Level::Warning, "No RDMA device, so cases that need one or its counters are skipped", cure);
        }
        if !symptoms.closed.is_empty() {
            let cure = "Load ib_uverbs and install rdma-core's udev rules. In a container, pass /dev/infiniband in.";
            self.add(Level::Fault, format!("this user cannot open {}", symptoms.closed.join(", ")), cure);
        }
        let ports = || {
            devices.iter().flat_map(|(device, about)| {
                about.ports.iter().map(move |(number, port)| (device, number, port.state.as_deref()))
            })
        };
        // An adapter's spare port is often left without a cable.
        let level = if ports().any(|(.., state)| state == Some("ACTIVE")) { Level::Warning } else { Level::Fault };
        for (device, number, state) in ports() {
            let Some(state) = state.filter(|state| *state != "ACTIVE") else { continue };
            let cure = match state {
                "INIT" | "ARMED" => "The link is up but not configured: start a subnet manager, such as opensm.",
                _ => "Check the cable and the switch's port, and for RoCE that the network interface is up.",
            };
            self.add(level, format!("port {device}/{number} is {state}"), cure);
        }
    }

    fn memlock(&mut self) {
        let pins = self.host.devices.values().any(|device| !device.emulated);
        let Some(bytes) = self.host.memlock_bytes.filter(|_| pins) else { return };
        // Root is exempt unless a container has taken CAP_IPC_LOCK away.
        let level = if bytes < LEAST_MEMLOCK_BYTES && !self.host.symptoms.root { Level::Fault } else { Level::Warning };
        let cure = "Put `* - memlock unlimited` in /etc/security/limits.conf and log in again. \
                    A service such as slurmd needs LimitMEMLOCK=infinity, and Docker --ulimit memlock=-1.";
        self.add(
            level,
            format!("locked memory is limited to {} KiB, which bounds what can be registered", bytes >> 10),
            cure,
        );
    }

    fn counters(&mut self) {
        let Inventory { symptoms, devices, .. } = self.host;
        let rows = symptoms.counts.rows();
        for device in
            devices.keys().filter(|device| !rows.iter().any(|row| row.device == **device && row.value.is_ok()))
        {
            self.add(
                Level::Warning,
                format!("{device} has no counter that can be read"),
                "Update its driver, and check that sysfs is readable.",
            );
        }
        let with = |fits: fn(&Problem) -> bool| {
            let rows = rows.iter().filter(|row| !row.not_kept && row.value.as_ref().is_err_and(fits));
            let names: Vec<_> = rows.map(|row| format!("{} of {}", row.name, row.device)).collect();
            let more = if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { String::new() };
            names.first().map(|first| format!("{first}{more}"))
        };
        if let Some(names) = with(|problem| matches!(problem, Problem::Unreadable { .. })) {
            self.add(
                Level::Warning,
                format!("{names} cannot be read"),
                "`fabcheck counters show` gives the cause; look in `dmesg` too.",
            );
        }
        if let Some(names) = with(|problem| matches!(problem, Problem::Saturated { .. })) {
            self.add(Level::Warning, format!("{names} saturated"), "Clear the port's counters with `perfquery -R`.");
        }
        let errors = counters::errors_that_moved(&symptoms.counts);
        if !errors.is_empty() {
            let what = format!("error counters moved since the device started: {}", counters::list(&errors));
            self.add(Level::Warning, what, "They may be old. `fabcheck counters watch` shows whether they still move.");
        }
        if symptoms.lifespan_ms > LONG_LIFESPAN_MS {
            let what = format!(
                "the kernel caches counters for {} ms, and each case that counts waits that out",
                symptoms.lifespan_ms
            );
            self.add(
                Level::Warning,
                what,
                "As root, write 10 to each hw_counters/lifespan under /sys/class/infiniband.",
            );
        }
    }

    fn accelerators(&mut self) {
        let host = self.host;
        for how in &host.symptoms.broken_tools {
            let cure = "If the host has such devices, load or reload their driver; `dmesg` says what ails it.";
            self.add(Level::Warning, format!("{how}, so accelerators may be missing from the list"), cure);
        }
        let has = |neuron: bool| host.accelerators.keys().any(|model| model.starts_with("Neuron") == neuron);
        if let Some(why) = host.lacks("cuda").filter(|_| has(false)) {
            self.add(
                Level::Warning,
                format!("its GPUs cannot be used: {why}"),
                "Use a libfabric that was configured --with-cuda.",
            );
        } else if let Some(why) = host.lacks("gdrcopy").filter(|_| has(false)) {
            let cure = "Install gdrcopy, load gdrdrv, and use a libfabric that was configured --with-gdrcopy.";
            self.add(Level::Warning, format!("gdrcopy cannot be used: {why}"), cure);
        }
        if let Some(why) = host.lacks("neuron").filter(|_| has(true)) {
            self.add(
                Level::Warning,
                format!("its Neuron devices cannot be used: {why}"),
                "Use a libfabric that was configured --with-neuron.",
            );
        }
    }

    fn instance_type(&mut self, spec: &HostSpec) {
        if let (Some(said), Some(found)) = (&spec.instance_type, &self.host.instance_type)
            && profiles::full_name(said) != profiles::full_name(found)
        {
            let what = format!("the hosts file says {said}, but DMI says {found}");
            self.add(Level::Warning, what, "Correct this host's `instance_type`, or remove it.");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::inventory::Device;
    use super::*;
    use crate::hosts::{Libfabric, Presence};

    #[test]
    fn each_symptom_gives_its_finding_and_a_sound_host_none() {
        let mut sound = Inventory {
            libfabric: Some(Libfabric { version: "2.6.0".into(), path: "/lib/libfabric.so.1".into() }),
            providers: vec!["efa".into()],
            devices: [("efa_0".into(), Device { driver: Some("efa".into()), ..Device::default() })].into(),
            ..Inventory::default()
        };
        let files = [("ports/1/hw_counters/tx_bytes".into(), counters::Reading::Value(1))].into();
        let devices = [("efa_0".into(), counters::Device { files, ..Default::default() })].into();
        sound.symptoms.counts = counters::Delta::since_start(&counters::Snapshot { devices });
        assert!(of(&sound, &HostSpec::default(), &[]).is_empty());

        fn gpu_without(host: &mut Inventory, capability: &str) {
            host.accelerators.insert("H100".into(), 8);
            host.capabilities.insert(capability.into(), Presence { present: false, lack: None, reason: None });
        }
        type Spoil = fn(&mut Inventory);
        let cases: [(Spoil, Level, &str); 8] = [
            (|host| host.libfabric = None, Level::Fault, "Install libfabric"),
            (|host| host.providers = vec!["tcp".into()], Level::Fault, "built with efa"),
            (|host| host.memlock_bytes = Some(8 << 20), Level::Fault, "limits.conf"),
            (|host| (host.memlock_bytes, host.symptoms.root) = (Some(8 << 20), true), Level::Warning, "limits.conf"),
            (|host| host.symptoms.closed.push("uverbs0".into()), Level::Fault, "udev"),
            (|host| host.symptoms.lifespan_ms = 5000, Level::Warning, "lifespan"),
            (|host| gpu_without(host, "cuda"), Level::Warning, "--with-cuda"),
            (|host| gpu_without(host, "gdrcopy"), Level::Warning, "gdrdrv"),
        ];
        for (spoil, level, cure) in cases {
            let mut host = sound.clone();
            spoil(&mut host);
            let found = of(&host, &HostSpec::default(), &[]);
            assert!(
                matches!(&found[..], [only] if only.level == level && only.cure.contains(cure)),
                "{cure}: {found:?}"
            );
        }
    }
}
