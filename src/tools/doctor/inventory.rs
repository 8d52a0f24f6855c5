//! Asks one host what it has.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::base::process::Ending;
use crate::hosts::{Host, KEEP_BYTES, Libfabric, Presence, Probe, Spawn};
use crate::judge::counters::{self, Delta, Snapshot};
use crate::spec::env::Env;

const SCRIPT: &str = include_str!("inventory.sh");
const LIMIT: Duration = Duration::from_secs(60);
/// The exit status of timeout(1).
const TIMED_OUT: &str = "124";

#[derive(Debug, Clone, Default, Serialize)]
pub struct Inventory {
    pub hostname: String,
    pub emulated: bool,
    pub arch: String,
    pub kernel: String,
    /// DMI's product name.
    pub instance_type: Option<String>,
    pub libfabric: Option<Libfabric>,
    pub providers: Vec<String>,
    pub capabilities: BTreeMap<String, Presence>,
    pub devices: BTreeMap<String, Device>,
    /// The names of the counters that can be asserted on.
    pub counters: Vec<String>,
    /// `None` is unlimited.
    pub memlock_bytes: Option<u64>,
    /// How many there are of each model.
    pub accelerators: BTreeMap<String, u32>,
    #[serde(skip)]
    pub symptoms: Symptoms,
}

/// Facts that are not printed themselves, but only lead to findings.
#[derive(Debug, Clone, Default)]
pub struct Symptoms {
    pub counts: Delta,
    pub lifespan_ms: u64,
    /// Why there is no libfabric, or no provider.
    pub probe: Option<String>,
    /// The hosts file names a build of libfabric, and another was loaded.
    pub wrong_build: bool,
    pub root: bool,
    /// EFA's PCI functions that have no RDMA device.
    pub unbound: Vec<String>,
    /// The files that the user cannot open, by their devices' names.
    pub closed: BTreeMap<String, String>,
    /// What a case's programs would get.
    pub env: Env,
    pub free_huge_pages: Option<u64>,
    pub ptrace_scope: Option<u8>,
    pub has_peer_memory: bool,
    /// The wanted provider stacks, such as `tcp;ofi_rxm`, of which only the core provider is there.
    pub lacking_stacks: Vec<String>,
    /// How each vendor's tool failed, if it did.
    pub broken_tools: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Device {
    pub driver: Option<String>,
    pub driver_version: Option<String>,
    pub firmware: Option<String>,
    pub emulated: bool,
    pub ports: BTreeMap<String, Port>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Port {
    pub state: Option<String>,
    pub rate: Option<String>,
}

impl Device {
    pub fn is_efa(&self) -> bool {
        self.driver.as_deref() == Some("efa")
    }
}

impl Inventory {
    pub fn take(host: &Host, wanted: &[String], cancel: &Cancel) -> Result<Self> {
        let spec = &host.spec;
        let env = host.env(&Env::new(), None);
        // A libfabric that crashes the probe is a finding, and the host's other facts are still reported.
        let probe = host
            .probe(&env, None, cancel)
            .unwrap_or_else(|e| Probe { problem: Some(e.to_string()), ..Probe::default() });
        let wrong_build = match (&probe.libfabric, &spec.libfabric) {
            (Some(found), Some(prefix)) => !host.is_of_build(&found.path, prefix, cancel)?,
            _ => false,
        };
        // The probe lists only core providers.
        let has_core = |name: &&String| {
            name.split_once(';')
                .is_some_and(|(core, _)| probe.providers.iter().any(|found| found.eq_ignore_ascii_case(core)))
        };
        let is_lacking =
            |name: &&String| !host.probe(&env, Some(name), cancel).is_ok_and(|probe| !probe.providers.is_empty());
        let lacking_stacks = wanted.iter().filter(has_core).filter(is_lacking).cloned().collect();
        let facts = host.facts.clone();
        let mut inventory = Self {
            hostname: facts.hostname,
            emulated: facts.emulated,
            arch: facts.arch,
            kernel: facts.kernel,
            instance_type: facts.product,
            libfabric: probe.libfabric,
            providers: probe.providers,
            capabilities: probe.capabilities,
            memlock_bytes: facts.memlock_bytes,
            symptoms: Symptoms {
                probe: probe.problem,
                wrong_build,
                env: facts.env.into_iter().chain(env.clone()).collect(),
                lacking_stacks,
                ..Symptoms::default()
            },
            ..Self::default()
        };
        inventory.absorb_counters(&host.snapshot(cancel)?);

        let root = spec.sysfs.as_ref().map_or_else(|| "/sys".into(), |root| root.display().to_string());
        let argv = ["/bin/sh", "-c", SCRIPT, "sh", &root].map(str::to_owned).into();
        let ran =
            host.run(Spawn { argv, env, keep_bytes: Some(KEEP_BYTES), ..Spawn::default() }, &[], Some(LIMIT), cancel)?;
        if ran.ending != Ending::Status(0) {
            return Err(host.fault(format!("the inventory of its devices {}", ran.ending)));
        }
        ran.stdout.text().lines().for_each(|line| inventory.absorb_fact(line));
        Ok(inventory)
    }

    fn absorb_counters(&mut self, snapshot: &Snapshot) {
        self.counters = counters::totals(snapshot).into_keys().collect();
        self.symptoms.counts = Delta::since_start(snapshot);
        for (name, device) in &snapshot.devices {
            self.symptoms.lifespan_ms = self.symptoms.lifespan_ms.max(device.lifespan_ms);
            self.devices.insert(
                name.clone(),
                Device { driver: device.driver.clone(), emulated: device.emulated, ..Device::default() },
            );
        }
    }

    fn absorb_fact(&mut self, line: &str) {
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        match line.split('\t').collect::<Vec<_>>()[..] {
            ["uid", uid] => self.symptoms.root = uid == "0",
            ["device", name, firmware, version] => {
                let device = self.devices.entry(name.to_owned()).or_default();
                (device.firmware, device.driver_version) = (given(firmware), given(version));
            }
            ["port", device, port, state, rate] => {
                // The kernel writes `4: ACTIVE`.
                let state = given(state.rsplit(' ').next().unwrap_or(state));
                let ports = &mut self.devices.entry(device.to_owned()).or_default().ports;
                ports.insert(port.to_owned(), Port { state, rate: given(rate) });
            }
            ["closed", device, file] => _ = self.symptoms.closed.insert(device.to_owned(), file.to_owned()),
            ["huge pages", free] => self.symptoms.free_huge_pages = free.parse().ok(),
            ["ptrace scope", scope] => self.symptoms.ptrace_scope = scope.parse().ok(),
            ["peer memory"] => self.symptoms.has_peer_memory = true,
            ["unbound", address] => self.symptoms.unbound.push(address.to_owned()),
            ["broken", tool, TIMED_OUT, _] => self.symptoms.broken_tools.push(format!("{tool} did not answer")),
            ["broken", tool, status, said] => {
                let said = given(said).map(|said| format!(" ({said})")).unwrap_or_default();
                self.symptoms.broken_tools.push(format!("{tool} exited with {status}{said}"));
            }
            ["accelerator", model] => *self.accelerators.entry(model.to_owned()).or_default() += 1,
            _ => {}
        }
    }

    /// Why the host lacks a capability, if the probe found that it does.
    pub fn lacks(&self, capability: &str) -> Option<&str> {
        let found = self.capabilities.get(capability).filter(|found| !found.present)?;
        Some(found.reason.as_deref().unwrap_or_default())
    }
}
