//! What EFA needs of a host beyond a device and a provider. It is pure.

use super::findings::{Findings, Level};
use crate::base::units::Version;
use crate::judge::diagnosis::MEMLOCK_CURE;
use crate::spec::hosts::HostSpec;
use crate::spec::profiles;

/// One endpoint of libfabric 2.6 with the workloads' window registers 170 MiB.
const LEAST_MEMLOCK_BYTES: u64 = 256 << 20;
/// Each of these asks rdma-core for its fork support.
const FORK_VARIABLES: [&str; 3] = ["FI_EFA_FORK_SAFE", "RDMAV_FORK_SAFE", "IBV_FORK_SAFE"];

impl Findings<'_> {
    pub fn memlock(&mut self) {
        let pins = self.host.devices.values().any(|device| !device.emulated);
        let Some(bytes) = self.host.memlock_bytes.filter(|_| pins) else { return };
        // Root is exempt unless a container has taken CAP_IPC_LOCK away.
        let level = if bytes < LEAST_MEMLOCK_BYTES && !self.host.symptoms.root { Level::Fault } else { Level::Warning };
        let what = format!("locked memory is limited to {} KiB, which bounds what can be registered", bytes >> 10);
        self.add(level, what, MEMLOCK_CURE);
    }

    pub fn device_count(&mut self, spec: &HostSpec) {
        let count = self.host.devices.values().filter(|device| device.is_efa()).count();
        let profile = self.host.instance_type.as_deref().or(spec.instance_type.as_deref()).and_then(profiles::find);
        if let Some(profile) = profile.filter(|profile| (1..profile.efa_devices as usize).contains(&count)) {
            let what =
                format!("it has {count} of the {} EFA devices that a {} can have", profile.efa_devices, profile.name);
            let cure =
                "An instance has those that it was launched with: give it an EFA interface on each network card.";
            self.add(Level::Warning, what, cure);
        }
    }

    /// The software device needs neither huge pages nor the kernel's help.
    pub fn kernel_settings(&mut self) {
        let (host, symptoms) = (self.host, &self.host.symptoms);
        let is_on = |name: &str| symptoms.env.contains_key(name) && !crate::spec::env::is_off(&symptoms.env, name);
        let forks_safely = FORK_VARIABLES.into_iter().find(|name| is_on(name));
        if let Some(name) = forks_safely.filter(|_| is_on("FI_EFA_USE_HUGE_PAGE")) {
            let what = format!("{name} and FI_EFA_USE_HUGE_PAGE are both on, for which the efa provider aborts");
            self.add(Level::Fault, what, "Unset one of them.");
        }
        if !host.devices.values().any(|device| device.is_efa() && !device.emulated) {
            return;
        }
        let release = host.kernel.split('-').next().and_then(|release| release.parse::<Version>().ok());
        if forks_safely.is_none() && release.is_some() && release < "5.13".parse().ok() {
            let what = "before Linux 5.13, the efa provider may abort a program that forks";
            self.add(Level::Warning, what, "Set FI_EFA_FORK_SAFE=1 for such programs.");
        }
        let wants_huge_pages = is_on("FI_EFA_USE_HUGE_PAGE") || !symptoms.env.contains_key("FI_EFA_USE_HUGE_PAGE");
        if symptoms.free_huge_pages == Some(0) && forks_safely.is_none() && wants_huge_pages {
            let cure =
                "Reserve some with the sysctl vm.nr_hugepages, as EFA's installer does, or set FI_EFA_USE_HUGE_PAGE=0.";
            self.add(Level::Warning, "no huge page of 2 MiB is free for the efa provider's buffers", cure);
        }
        if let Some(scope @ 1..) = symptoms.ptrace_scope {
            let what =
                format!("kernel.yama.ptrace_scope is {scope}, so processes on this host copy large messages twice");
            self.add(Level::Warning, what, "Set that sysctl to 0.");
        }
    }
}
