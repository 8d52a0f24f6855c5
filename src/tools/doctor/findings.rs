//! What is wrong with a host, and the cure. It is pure.

use std::collections::BTreeSet;

use serde::Serialize;

use super::inventory::{Device, Inventory};
use crate::judge::counters::{self, Problem};
use crate::spec::hosts::HostSpec;
use crate::spec::profiles;

/// The kernel's default is 10 ms, rounded up to a tick.
const LONG_LIFESPAN_MS: u64 = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Cases that the host ought to run will fail or be skipped.
    Fault,
    Warning,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Finding {
    pub level: Level,
    pub what: String,
    pub cure: String,
}

pub struct Findings<'a> {
    pub host: &'a Inventory,
    list: Vec<Finding>,
}

pub fn of(host: &Inventory, spec: &HostSpec, providers: &[String]) -> Vec<Finding> {
    let mut findings = Findings { host, list: Vec::new() };
    findings.libfabric(spec, providers);
    findings.devices();
    findings.device_count(spec);
    findings.memlock();
    findings.kernel_settings();
    findings.counters();
    findings.accelerators();
    findings.instance_type(spec);
    findings.list.sort_by_key(|finding| finding.level);
    findings.list
}

impl Findings<'_> {
    pub fn add(&mut self, level: Level, what: impl Into<String>, cure: impl Into<String>) {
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
        let cure = |provider: &str| match symptoms.env.get("FI_PROVIDER") {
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
        let has_efa = devices.values().any(Device::is_efa);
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
        let is_closed = |name: &String| symptoms.closed.contains_key(name);
        let has_efa = devices.values().any(Device::is_efa);
        let files = Vec::from_iter(symptoms.closed.values().map(String::as_str)).join(", ");
        // A container sees all of its host's devices in sysfs, and can open those that it was given.
        if devices.iter().any(|(name, device)| !is_closed(name) && (device.is_efa() || !has_efa)) {
            let cure = "That is as it should be in a container that was given only the other devices.";
            if !files.is_empty() {
                self.add(Level::Warning, format!("this user cannot open {files}, so their devices go unused"), cure);
            }
        } else if !files.is_empty() {
            let cure = "Load ib_uverbs and install rdma-core's udev rules. A container needs each device's own file: \
                Docker's --device, or on Kubernetes the resource of its device plugin (vpc.amazonaws.com/efa).";
            self.add(Level::Fault, format!("this user cannot open {files}"), cure);
        }
        let open = devices.iter().filter(|(name, _)| !is_closed(name));
        let ports = open.flat_map(|(name, device)| device.ports.iter().map(move |port| (name, device, port)));
        let ports = Vec::from_iter(ports.filter_map(|(name, device, (number, port))| {
            Some((format!("{name}/{number}"), device.is_efa(), port.state.as_deref()?))
        }));
        // An adapter's spare port is often left without a cable. An EFA device has no spare, and no cable.
        let has_active = ports.iter().any(|(.., state)| *state == "ACTIVE");
        for (port, is_efa, state) in ports.into_iter().filter(|(.., state)| *state != "ACTIVE") {
            let cure = match state {
                _ if is_efa => {
                    "`dmesg` may say why. If reloading the efa module does not help, stop and start the instance."
                }
                "INIT" | "ARMED" => "The link is up but not configured: start a subnet manager, such as opensm.",
                _ => "Check the cable and the switch's port, and for RoCE that the network interface is up.",
            };
            self.add(
                if has_active && !is_efa { Level::Warning } else { Level::Fault },
                format!("port {port} is {state}"),
                cure,
            );
        }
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
        let has_efa = host.devices.values().any(Device::is_efa);
        if host.lacks("p2p").is_some() && host.lacks("cuda").is_none() && has_efa {
            let cure = match host.symptoms.has_peer_memory {
                true => "A peer-memory module is loaded, so the instance type may lack GPUDirect RDMA.",
                false => "Load efa_nv_peermem, which comes with EFA's installer.",
            };
            self.add(Level::Warning, "its EFA devices cannot reach GPU memory, which is copied through the host", cure);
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
        fn set(host: &mut Inventory, names: &[&str]) {
            host.symptoms.env.extend(names.iter().map(|name| (name.to_string(), "1".into())));
        }
        let cases: &[(Spoil, Level, &str)] = &[
            (|host| host.memlock_bytes = Some(160 << 20), Level::Fault, "limits.conf"),
            (|host| host.instance_type = Some("p4d.24xlarge".into()), Level::Warning, "each network card"),
            (|host| host.kernel = "4.14.355-275.amzn2.x86_64".into(), Level::Warning, "FI_EFA_FORK_SAFE=1"),
            (|host| set(host, &["RDMAV_FORK_SAFE", "FI_EFA_USE_HUGE_PAGE"]), Level::Fault, "Unset one"),
            (|host| host.symptoms.free_huge_pages = Some(0), Level::Warning, "vm.nr_hugepages"),
            (|host| host.symptoms.ptrace_scope = Some(1), Level::Warning, "sysctl to 0"),
            (|host| gpu_without(host, "p2p"), Level::Warning, "efa_nv_peermem"),
            (|host| host.libfabric = None, Level::Fault, "Install libfabric"),
            (|host| host.providers = vec!["tcp".into()], Level::Fault, "built with efa"),
            (|host| host.memlock_bytes = Some(8 << 20), Level::Fault, "limits.conf"),
            (|host| (host.memlock_bytes, host.symptoms.root) = (Some(8 << 20), true), Level::Warning, "limits.conf"),
            (|host| _ = host.symptoms.closed.insert("efa_0".into(), "uverbs0".into()), Level::Fault, "udev"),
            (|host| host.symptoms.lifespan_ms = 5000, Level::Warning, "lifespan"),
            (|host| gpu_without(host, "cuda"), Level::Warning, "--with-cuda"),
            (|host| gpu_without(host, "gdrcopy"), Level::Warning, "gdrdrv"),
        ];
        for &(spoil, level, cure) in cases {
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
