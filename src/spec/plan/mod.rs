//! Turns suites into the cases to run. It is pure: no host is asked.

mod names;
mod program;
mod provider;
mod select;
pub mod shipped;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;

pub use self::names::Name;
pub use self::program::{Program, Wiring};
pub use self::select::Selection;
use crate::base::error::InputError;
use crate::base::side::{Side, Sides};
use crate::base::units::Version;
use crate::spec::counters as known;
use crate::spec::de::Located;
use crate::spec::env::Env;
use crate::spec::expr::{Assertion, Value};
use crate::spec::faults::{self, Faults};
use crate::spec::model::{self, Model};
use crate::spec::protocol::Protocol;
use crate::spec::suite::{self, Capability, Variant};
use crate::spec::traffic::Traffic;
use crate::spec::workload::{Backend, Kind, Memory};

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
    pub env: Sides<Env>,
    /// The prefix of the libfabric build for each side, in place of the host's own.
    pub libfabric: Sides<Option<String>>,
    /// Only a pair of this type may run it.
    pub instance_type: Option<String>,
    pub requires: BTreeSet<Capability>,
    pub assertions: Vec<Located<Assertion>>,
    pub min_libfabric: Option<Version>,
    pub protocol: Option<Protocol>,
    pub model: Option<Model>,
    /// Its speed matters, so it wants its hosts to itself.
    pub timed: bool,
    /// What assertions can name besides measurements.
    pub constants: BTreeMap<String, Value>,
    /// The case's place in its matrix.
    pub axes: IndexMap<String, String>,
    pub timeout: Duration,
    pub same_host: bool,
    pub faults: Faults,
    pub xfail: Option<ExpectedFailure>,
    pub retries: u8,
}

#[derive(Debug, Clone)]
pub struct ExpectedFailure {
    pub why: String,
    /// If there are any, each thing that went wrong must hold one of these texts.
    pub fails_with: Vec<String>,
}

/// What the command line lays over every case.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub env: Env,
    pub libfabric: Option<String>,
    pub timeout: Option<Duration>,
    pub retries: Option<u8>,
}

/// Reads suite files, and the `.yaml` and `.yml` files in folders.
pub fn load(paths: &[PathBuf], overrides: &Overrides) -> Result<Vec<Case>, InputError> {
    let mut cases = Vec::new();
    for path in suite_files(paths)? {
        for variant in shipped::load(&path, suite::from_tree)? {
            cases.push(Case::new(variant, &path, overrides)?);
        }
    }
    check_names(&cases)?;
    Ok(cases)
}

pub fn suite_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>, InputError> {
    let mut files = IndexMap::new();
    for path in paths {
        let mut found = shipped::files_in(path).unwrap_or_else(|| vec![path.clone()]);
        if let Ok(entries) = path.read_dir() {
            let is_suite = |file: &PathBuf| file.extension().is_some_and(|end| end == "yaml" || end == "yml");
            found = entries
                .flatten()
                .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
                .map(|entry| entry.path())
                .filter(is_suite)
                .collect();
            found.sort();
        }
        if found.is_empty() {
            return Err(InputError::new("the folder has no .yaml file").in_file(path));
        }
        files.extend(found.into_iter().map(|file| (file.canonicalize().unwrap_or_else(|_| file.clone()), file)));
    }
    Ok(files.into_values().collect())
}

/// A name is how a case is selected, resumed and compared, so no two may share one.
pub fn check_names(cases: &[Case]) -> Result<(), InputError> {
    let mut seen = HashMap::new();
    for case in cases {
        if let Some(first) = seen.insert(&case.name, case) {
            let cause = format!(
                "the name `{}` is also that of the case at {}:{}",
                case.name,
                first.suite.display(),
                first.line
            );
            return Err(InputError::new(cause).at(case.line).in_file(&case.suite).cure("Give each case its own name."));
        }
    }
    Ok(())
}

/// Refuses a counter that is neither known to fabcheck nor among those `on_hosts`.
pub fn check_counters(cases: &[Case], on_hosts: &BTreeSet<String>) -> Result<(), InputError> {
    let mut names = on_hosts.clone();
    names.extend(known::names().map(str::to_owned));
    for case in cases {
        for assertion in &case.assertions {
            for name in assertion.value.names() {
                if let Name::Counter(_, counter) = Name::of(name)
                    && !names.contains(counter)
                {
                    let error = InputError::unknown("counter", counter, &names).at(assertion.line).in_file(&case.suite);
                    return Err(if error.cure.is_some() {
                        error
                    } else {
                        error.cure("`fabcheck counters show` lists a host's counters.")
                    });
                }
            }
        }
    }
    Ok(())
}

impl Case {
    pub fn new(variant: Variant, suite: &Path, overrides: &Overrides) -> Result<Self, InputError> {
        let line = variant.line;
        Self::build(variant, suite, overrides).map_err(|e| e.at(line).in_file(suite))
    }

    fn build(Variant { line, spec, values }: Variant, suite: &Path, overrides: &Overrides) -> Result<Self, InputError> {
        let program = Program::new(&spec, &values)?;
        let provider = program.provider(spec.provider.as_deref())?.as_deref().map(provider::checked).transpose()?;
        if spec.min_libfabric.is_some() && provider.is_none() {
            return Err(InputError::new("`min_libfabric` needs a `provider`"));
        }
        if !spec.fails_with.is_empty() && spec.xfail.is_none() {
            return Err(InputError::new("`fails_with` needs an `xfail`").cure("Say there why the case fails."));
        }
        let xfail =
            spec.why_it_fails().map(|why| ExpectedFailure { why: why.into(), fails_with: spec.fails_with.clone() });
        let env = Sides { server: &spec.server_env, client: &spec.client_env };
        let env = Sides::from_fn(|side| {
            let faults = (!spec.faults.is_empty()).then(|| (faults::VARIABLE.to_owned(), spec.faults.to_string()));
            [&spec.env, env[side], &overrides.env].into_iter().flat_map(Env::clone).chain(faults).collect::<Env>()
        });

        let mut requires: BTreeSet<_> = spec.requires.into_iter().collect();
        requires.extend((!spec.faults.is_empty()).then_some(Capability::Emulated));
        requires.extend(match program.workload().and_then(|workload| workload.memory) {
            Some(Memory::Cuda) => Some(Capability::Cuda),
            Some(Memory::Neuron) => Some(Capability::Neuron),
            Some(Memory::Host) | None => None,
        });
        let protocol = spec.protocol.as_ref().map(|protocol| protocol.value);
        if let Some(Located { line, value }) = spec.protocol {
            check_protocol(value, provider.as_deref(), &program).map_err(|e| e.at(line))?;
        }
        requires.extend(match protocol {
            Some(Protocol::Longread | Protocol::Runtread) => Some(Capability::RdmaRead),
            Some(Protocol::RdmaWrite) => Some(Capability::RdmaWrite),
            _ => None,
        });
        let copies = program.workload().is_some_and(|workload| workload.kind == Kind::Copy);
        let same_host =
            spec.same_host.unwrap_or(provider.as_deref() == Some("shm") || protocol == Some(Protocol::Shm) || copies);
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
        let model = spec.model.map(model::file::from_tree).transpose()?;
        let assertion = |Located { line, value }: Located<String>| {
            let parsed = names::assertion(&value, &constants, &program, model.is_some()).map_err(|e| e.at(line))?;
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
            env,
            libfabric: Sides::from_fn(|_| overrides.libfabric.clone()),
            instance_type: None,
            requires,
            min_libfabric: spec.min_libfabric,
            protocol,
            constants,
            axes: values,
            timeout: overrides.timeout.or(spec.timeout.map(|time| time.0)).unwrap_or(TIMEOUT),
            same_host,
            faults: spec.faults,
            xfail,
            retries: overrides.retries.or(spec.retries).unwrap_or(0),
        })
    }

    /// The counters that the verdict depends on.
    pub fn counters(&self) -> BTreeSet<(Side, &str)> {
        let names = self.assertions.iter().flat_map(|assertion| assertion.value.names());
        let counter =
            |name| if let Name::Counter(side, counter) = Name::of(name) { Some((side, counter)) } else { None };
        let mut counters: BTreeSet<_> = names.map(String::as_str).filter_map(counter).collect();
        for named in self.protocol.into_iter().flat_map(Protocol::counters) {
            counters.insert(named);
        }
        counters
    }

    /// Whether, on a lab host, its bytes may go through the software device or a stand-in.
    pub fn may_be_emulated(&self) -> bool {
        const WITHOUT_DEVICE: [&str; 5] = ["tcp", "shm", "sockets", "udp", "net"];
        let workload = self.program.workload();
        let core = self.provider.as_deref().and_then(|provider| provider.split(';').next());
        let without_device = core.is_some_and(|core| WITHOUT_DEVICE.contains(&core))
            || workload.is_some_and(|workload| workload.backend == Some(Backend::Tcp));
        !without_device || self.requires.contains(&Capability::Cuda) || self.requires.contains(&Capability::Neuron)
    }

    /// Whether it holds its hosts exclusively: it counts their traffic, or measures speed.
    pub fn runs_alone(&self) -> bool {
        self.timed || !self.counters().is_empty()
    }

    /// What it puts on an EFA fabric, if that is known well enough to name the protocol.
    pub fn traffic(&self) -> Option<Traffic> {
        traffic(&self.program).ok().filter(|_| self.provider.as_deref() == Some("efa") || self.protocol.is_some())
    }
}

fn traffic(program: &Program) -> Result<Traffic, &'static str> {
    match program.workload() {
        Some(workload) => Traffic::of_workload(workload),
        None => Traffic::of_fabtests(&program.argv(Side::Client, None, &Wiring::UNKNOWN).unwrap_or_default()),
    }
}

fn check_protocol(protocol: Protocol, provider: Option<&str>, program: &Program) -> Result<(), InputError> {
    let refuse = |why: &str| InputError::new(format!("`protocol: {protocol}` cannot be checked: {why}"));
    let traffic = traffic(program).map_err(refuse)?;
    match (provider, protocol) {
        (Some("shm"), Protocol::Shm) => Ok(()),
        (Some("efa"), Protocol::RdmaWrite) if !traffic.writes => {
            Err(refuse("the workload only sends").cure("Use the kind write-bw or writedata-bw."))
        }
        (Some("efa"), Protocol::Medium | Protocol::Runtread) if traffic.writes => {
            Err(refuse("it is for messages, and the workload writes"))
        }
        (Some("efa"), _) => Ok(()),
        _ => Err(refuse("protocols are read from EFA's counters, so the provider must be efa")),
    }
}
