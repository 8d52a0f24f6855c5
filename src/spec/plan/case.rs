//! One thing to run and judge, made from a suite's keys.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;

use super::fit::{self, Devices};
use super::names::{self, Name};
use super::program::Program;
use crate::base::error::InputError;
use crate::base::role::Role;
use crate::base::secrets;
use crate::base::side::{Side, Sides};
use crate::base::units::Version;
use crate::spec::de::Located;
use crate::spec::env::Env;
use crate::spec::expr::{Assertion, Value};
use crate::spec::faults::{self, Faults};
use crate::spec::known_fault::{ExpectedFailure, KnownFault};
use crate::spec::model::{self, Model};
use crate::spec::protocol::Protocol;
use crate::spec::provider;
use crate::spec::scenario::Target;
use crate::spec::suite::{Capability, Variant};
use crate::spec::traffic::Traffic;
use crate::spec::workload::{Backend, Kind};

const TIMEOUT: Duration = Duration::from_secs(120);

/// One thing to run and judge.
#[derive(Debug, Clone)]
pub struct Case {
    /// Unique in a run.
    pub name: String,
    pub suite: PathBuf,
    pub line: usize,
    pub tags: Vec<String>,
    pub provider: Option<String>,
    pub program: Program,
    pub topology: Topology,
    /// Without any, libfabric chooses, and counters are summed over all.
    pub devices: Option<Devices>,
    pub env: Sides<Env>,
    /// Variables that are not held against what libfabric defines.
    pub unchecked_env: Vec<String>,
    /// Whether its libfabric may lack a variable that it sets, as one build of a matrix may.
    pub may_lack_variables: bool,
    /// The prefix of the libfabric build for each side, in place of the host's own.
    pub libfabric: Sides<Option<String>>,
    /// Only a pair of this type may run it.
    pub instance_type: Option<String>,
    pub requires: BTreeSet<Capability>,
    pub assertions: Vec<Located<Assertion>>,
    pub min_libfabric: Option<Version>,
    pub protocol: Option<Protocol>,
    pub model: Option<Model>,
    /// Its speed is measured, so no other case may run on its hosts meanwhile.
    pub timed: bool,
    /// What assertions can name besides measurements.
    pub constants: BTreeMap<String, Value>,
    /// The case's place in its matrix.
    pub axes: IndexMap<String, String>,
    pub timeout: Duration,
    pub same_host: bool,
    /// Whether its command starts programs in sessions of their own.
    pub launches: bool,
    pub faults: Faults,
    pub xfail: Option<ExpectedFailure>,
    pub known_faults: Vec<KnownFault>,
    pub retries: u8,
    /// How often it must pass.
    pub repeat: u32,
    /// The words to put before each side's command.
    pub wrap: Sides<Vec<String>>,
}

/// Which roles a case has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topology {
    OneServer {
        clients: u16,
    },
    /// A server and its client on every pair of hosts, all at once.
    EveryPair,
}

/// Settings from the command line, which override every case's.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub env: Env,
    pub libfabric: Option<String>,
    pub timeout: Option<Duration>,
    pub retries: Option<u8>,
    pub repeat: Option<u32>,
    pub wrap: Sides<Vec<String>>,
}

impl Case {
    pub fn new(variant: Variant, suite: &Path, overrides: &Overrides) -> Result<Self, InputError> {
        let line = variant.line;
        Self::build(variant, suite, overrides).map_err(|e| e.at(line).in_file(suite))
    }

    fn build(Variant { line, spec, values }: Variant, suite: &Path, overrides: &Overrides) -> Result<Self, InputError> {
        let program = Program::new(&spec, &values, suite)?;
        let provider = program.provider(spec.provider.as_deref())?.as_deref().map(provider::checked).transpose()?;
        if spec.min_libfabric.is_some() && provider.is_none() {
            return Err(InputError::new("`min_libfabric` needs a `provider`"));
        }
        if !spec.fails_with.is_empty() && spec.xfail.is_none() {
            return Err(InputError::new("`fails_with` needs an `xfail`").cure("Say there why the case fails."));
        }
        let fails_with = spec.fails_with.clone();
        let xfail = spec.why_it_fails().map(|why| ExpectedFailure { why: why.into(), fails_with, must_fail: true });
        spec.known_faults.iter().try_for_each(|fault| fault.value.check().map_err(|e| e.at(fault.line)))?;
        let clients = fit::clients(&spec, &program)?;
        let devices = fit::devices(&spec, &program, &values)?;
        let env = Sides { server: &spec.server_env, client: &spec.client_env };
        let env = Sides::from_fn(|side| {
            let faults = (!spec.faults.is_empty()).then(|| (faults::VARIABLE.to_owned(), spec.faults.to_string()));
            [&spec.env, env[side], &overrides.env].into_iter().flat_map(Env::clone).chain(faults).collect::<Env>()
        });

        let mut requires: BTreeSet<_> = spec.requires.into_iter().collect();
        requires.extend((!spec.faults.is_empty()).then_some(Capability::Emulated));
        requires.extend(program.workload().and_then(|workload| Capability::of_memory(workload.memory?)));
        let protocol = spec.protocol.as_ref().map(|protocol| protocol.value);
        if let Some(Located { line, value }) = spec.protocol {
            fit::check_protocol(value, provider.as_deref(), &program).map_err(|e| e.at(line))?;
        }
        requires.extend(match protocol {
            Some(Protocol::Longread | Protocol::Runtread) => Some(Capability::RdmaRead),
            Some(Protocol::RdmaWrite) => Some(Capability::RdmaWrite),
            _ => None,
        });
        // Without peer-to-peer the provider copies GPU memory through the host, and neither reads nor runts it.
        let is_about_rdma = [Capability::RdmaRead, Capability::RdmaWrite].iter().any(|own| requires.contains(own))
            || env.client.contains_key("FI_EFA_RUNT_SIZE");
        if is_about_rdma && requires.contains(&Capability::Cuda) && provider.as_deref() == Some("efa") {
            requires.insert(Capability::P2p);
        }
        let by_dmabuf = program.workload().is_some_and(|workload| workload.dmabuf == Some(true));
        let copies = program.workload().is_some_and(|workload| workload.kind == Kind::Copy);
        let local = spec.target == Some(Target::EfaLocal);
        let same_host = spec
            .same_host
            .unwrap_or(provider.as_deref() == Some("shm") || protocol == Some(Protocol::Shm) || copies || local);
        if same_host && requires.contains(&Capability::TwoHosts) {
            return Err(InputError::new("the case runs on one host, but requires two-hosts, so it could never run"));
        }

        let mut constants: BTreeMap<_, _> =
            values.iter().map(|(name, value)| (name.clone(), Value::written(value))).collect();
        constants.extend(
            program
                .workload()
                .into_iter()
                .flat_map(|workload| workload.parameters())
                .map(|(name, value)| (name.to_owned(), Value::integer(value))),
        );
        // The suite's own values: `--env` changes the conditions, not what is expected.
        constants.extend(spec.env.iter().map(|(name, value)| (format!("env.{name}"), Value::written(value))));
        constants.extend(spec.clients.map(|clients| ("clients".to_owned(), Value::integer(clients))));
        let model = spec.model.map(model::file::from_tree).transpose()?;
        let assertion = |Located { line, value }: Located<String>| {
            let parsed =
                names::assertion(&value, &constants, &program, clients, model.is_some()).map_err(|e| e.at(line))?;
            Ok(Located { line, value: parsed })
        };
        let assertions = spec.assert.into_iter().map(assertion).collect::<Result<Vec<_>, InputError>>()?;
        Ok(Self {
            timed: assertions
                .iter()
                .flat_map(|assertion| assertion.value.names())
                .any(|name| Name::of(name).is_speed()),
            assertions,
            model,
            name: spec.name,
            suite: suite.to_owned(),
            line,
            tags: spec.tags,
            provider,
            program,
            topology: Topology::OneServer { clients },
            devices,
            env,
            unchecked_env: spec.unchecked_env,
            may_lack_variables: false,
            libfabric: Sides::from_fn(|_| overrides.libfabric.clone()),
            instance_type: None,
            requires,
            min_libfabric: spec
                .min_libfabric
                .max(spec.target.and_then(Target::since))
                .max(by_dmabuf.then(|| "1.20".parse().ok()).flatten()),
            protocol,
            constants,
            axes: values.iter().map(|(name, value)| (name.clone(), secrets::label(name, value))).collect(),
            timeout: overrides.timeout.or(spec.timeout.map(|time| time.0)).unwrap_or(TIMEOUT),
            same_host,
            launches: spec.launches,
            faults: spec.faults,
            xfail,
            known_faults: spec.known_faults.into_iter().map(|fault| fault.value).collect(),
            retries: overrides.retries.or(spec.retries).unwrap_or(0),
            repeat: overrides.repeat.unwrap_or(1),
            wrap: overrides.wrap.clone(),
        })
    }

    /// The counters that the verdict depends on.
    pub fn counters(&self) -> BTreeSet<(Role, &str)> {
        let names = self.assertions.iter().flat_map(|assertion| assertion.value.names());
        let counter =
            |name| if let Name::Counter(role, counter) = Name::of(name) { Some((role, counter)) } else { None };
        let mut counters: BTreeSet<_> = names.map(String::as_str).filter_map(counter).collect();
        for (side, name) in self.protocol.into_iter().flat_map(Protocol::counters) {
            counters.insert((side.into(), name));
        }
        counters
    }

    /// The device that a side is held to, if it is.
    pub fn device(&self, side: Side) -> Option<&str> {
        if let Some(Devices::Named(names)) = &self.devices { Some(&names[side]) } else { None }
    }

    /// Whether it checks less on a host that has only one.
    pub fn wants_several_devices(&self) -> bool {
        let mut scenarios = self.program.scenarios().into_iter().flat_map(|own| own.list.iter());
        matches!(self.devices, Some(Devices::Each)) || scenarios.any(|scenario| scenario.chooses_a_device())
    }

    /// That side's variables. A scenario is held to its device by the provider's own.
    pub fn env_of(&self, side: Side) -> Env {
        let device = self.device(side).filter(|_| self.program.scenarios().is_some());
        self.env[side].clone().into_iter().chain(device.map(|name| ("FI_EFA_IFACE".into(), name.into()))).collect()
    }

    /// `tcp` for `tcp;ofi_rxm`.
    pub fn core_provider(&self) -> Option<&str> {
        self.provider.as_deref()?.split(';').next()
    }

    /// On how many hosts its roles run, if each has its own. A case of every pair makes do with one pair.
    pub fn hosts_needed(&self) -> u16 {
        match self.topology {
            Topology::OneServer { clients } if !self.same_host => clients + 1,
            _ => 2,
        }
    }

    pub fn has_several_servers(&self) -> bool {
        self.topology == Topology::EveryPair
    }

    /// Whether its data is meant to go from host to host through EFA devices.
    pub fn crosses_efa(&self) -> bool {
        self.core_provider() == Some("efa") && !self.same_host && self.program.has(Side::Server)
    }

    /// The failures to expect where these `versions` of libfabric ran.
    pub fn expected_failures(&self, versions: &[Version]) -> Vec<ExpectedFailure> {
        let known = self.known_faults.iter().filter_map(|fault| fault.expected(self.provider.as_deref(), versions));
        self.xfail.clone().into_iter().chain(known).collect()
    }

    /// Whether, on a lab host, its bytes may go through the software device or a stand-in.
    pub fn may_be_emulated(&self) -> bool {
        const WITHOUT_DEVICE: [&str; 5] = ["tcp", "shm", "sockets", "udp", "net"];
        let workload = self.program.workload();
        let without_device = self.core_provider().is_some_and(|core| WITHOUT_DEVICE.contains(&core))
            || workload.is_some_and(|workload| workload.backend == Some(Backend::Tcp));
        !without_device || self.requires.contains(&Capability::Cuda) || self.requires.contains(&Capability::Neuron)
    }

    /// Whether it holds its hosts exclusively: it counts their traffic, or measures speed.
    pub fn runs_alone(&self) -> bool {
        self.timed || !self.counters().is_empty()
    }

    /// What it puts on an EFA fabric, if that is known well enough to name the protocol.
    pub fn traffic(&self) -> Option<Traffic> {
        let is_read = self.provider.as_deref() == Some("efa") || self.protocol.is_some();
        fit::traffic(&self.program).ok().filter(|_| is_read && self.topology == Topology::OneServer { clients: 1 })
    }
}
