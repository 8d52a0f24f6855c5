//! A host: one connection, one agent.
//!
//! Start at [`Host`]. A transport (`ssh`, `srun` or a local shell) gives a `pipe` to a shell on the
//! host, `bootstrap` turns that shell into the agent, and a `connection` carries requests to it.
//! [`site`] provides the hosts: from a file, from [`slurm`] or from the [`lab`].

mod address;
mod bootstrap;
mod connection;
mod interactive;
pub mod lab;
mod pipe;
mod probe;
mod process;
mod programs;
mod ranks;
pub mod site;
pub mod slurm;
mod srun;
mod ssh;
mod watch;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

pub use fabcheck_agent::owners::{Owner, Watch as LocalWatch};
pub use fabcheck_agent::wire::{Exit, Facts, LibraryFile, Readiness, Spawn, Stream};
use fabcheck_agent::wire::{Hello, Reply, Request};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::connection::Connection;
pub use self::connection::{Event, Ticket};
pub use self::interactive::{InteractiveProcess, ReadLine};
pub use self::probe::{Lack, Libfabric, Presence, Probe};
pub use self::process::KEEP_BYTES;
pub use self::programs::also_look_in;
pub use self::ranks::{IdleRanks, RankProcesses};
pub use self::ssh::own_user;
pub use self::watch::Watch;
use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::base::payload::{self, Payload};
use crate::base::process::Finished;
use crate::judge::counters::Snapshot;
use crate::spec::env::Env;
use crate::spec::hosts::{HostSpec, Transport};
use crate::spec::profiles;

/// Profiles that load modules are slow, however quickly the host answers.
const LEAST_LOGIN_LIMIT: Duration = Duration::from_secs(20);
const NOTICEABLE_WAIT: Duration = Duration::from_secs(3);
/// How many hosts are connected to, or asked, at once.
const FAN_OUT: usize = 64;

/// Where a build has its library: below its prefix, or in a tree that was built and not installed.
const LIBRARY_FOLDERS: [&str; 3] = ["lib", "lib64", "src/.libs"];

/// The `LD_LIBRARY_PATH` for the libfabric build at `prefix`.
pub fn library_path(prefix: &str) -> String {
    LIBRARY_FOLDERS.map(|folder| format!("{prefix}/{folder}")).join(":")
}

/// A program's environment and argv.
type Invocation = (Env, Vec<String>);

/// Dropping a host ends all that it started, and waits for that.
pub struct Host {
    pub spec: HostSpec,
    pub facts: Facts,
    /// Programs that wait for the next case that has this host as its client.
    pub idle_ranks: IdleRanks,
    connection: Connection,
    /// Whether the hosts file or Slurm has said where peers reach it.
    has_given_address: bool,
    /// If not, where each has been found to, by the peer's name.
    addresses: Mutex<HashMap<String, String>>,
    /// The path on the host of each payload that it has been given, by its file's name.
    installed: Mutex<HashMap<&'static str, String>>,
    /// The output of programs that tell about the host, by their environment and argv.
    answers: Mutex<HashMap<Invocation, Arc<Finished>>>,
}

impl Host {
    pub fn connect(spec: &HostSpec, cancel: &Cancel) -> Result<Self> {
        spec.check()?;
        let pipe = bootstrap::start_agent(spec, cancel);
        cancel.check()?;
        let pipe = pipe.map_err(|cause| Error::Host { host: spec.name.clone(), cause })?;

        let heartbeat = pipe::heartbeat(spec);
        let limit = pipe::connect_timeout(spec).max(LEAST_LOGIN_LIMIT);
        let login = spec.login.unwrap_or(!matches!(spec.transport, Some(Transport::Local | Transport::Slurm)));
        let hello = Hello {
            sysfs: spec.sysfs.clone().unwrap_or_else(|| "/sys".into()),
            login_ms: login.then_some(limit.as_millis() as u64),
            heartbeat_ms: heartbeat.as_millis() as u64,
        };
        // The host's peers know nothing of this machine's ssh aliases.
        let fabric_address = spec.fabric_address.clone().or_else(|| pipe.address.clone());
        // The agent's own word on a slow login shell must come first.
        let connection = Connection::new(spec.name.clone(), pipe, limit * 2);
        let mut host = Self {
            spec: HostSpec { fabric_address, ..spec.clone() },
            facts: Facts::default(),
            connection,
            has_given_address: spec.fabric_address.is_some() || spec.transport == Some(Transport::Slurm),
            addresses: Mutex::default(),
            installed: Mutex::default(),
            answers: Mutex::default(),
            idle_ranks: IdleRanks::default(),
        };
        let Reply::Facts(facts) = host.ask(Request::Hello(hello), &[], cancel)?.0 else {
            return Err(host.misunderstood());
        };
        host.facts = *facts;
        tracing::debug!(host = spec.name, host.facts.hostname, host.facts.identity, login, "connected");
        host.connection.keep_alive(heartbeat);
        Ok(host)
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn instance_type(&self) -> Option<&str> {
        self.spec.instance_type.as_deref().map(profiles::full_name).or(self.facts.product.as_deref())
    }

    /// Why the connection is gone, if it is.
    pub fn lost(&self) -> Option<String> {
        self.connection.lost()
    }

    pub fn fault(&self, cause: impl Into<String>) -> Error {
        Error::Host { host: self.spec.name.clone(), cause: cause.into() }
    }

    fn misunderstood(&self) -> Error {
        self.fault("the agent gave an answer of the wrong kind")
    }

    fn ask(&self, request: Request, payload: &[u8], cancel: &Cancel) -> Result<(Reply, Ticket)> {
        self.ask_patiently(request, payload, cancel, &|_| ())
    }

    fn ask_patiently(
        &self,
        request: Request,
        payload: &[u8],
        cancel: &Cancel,
        on_wait: &dyn Fn(&str),
    ) -> Result<(Reply, Ticket)> {
        let (sink, events) = mpsc::channel();
        let ticket = self.connection.request(&request, payload, move |event| drop(sink.send(event)));
        let mut event = cancel.recv(&events, Some(Instant::now() + NOTICEABLE_WAIT))?;
        if event.is_none() {
            on_wait(self.name());
            event = cancel.recv(&events, None)?;
        }
        match event {
            Some(Event::Reply(Reply::Failed(cause), _) | Event::Lost(cause)) => Err(self.fault(cause)),
            Some(Event::Reply(reply, _)) => Ok((reply, ticket)),
            None => Err(self.misunderstood()),
        }
    }

    /// Holds the host until the ticket is dropped: `exclusive` to count traffic, else shared.
    ///
    /// `on_wait` is told the host's name if it stays taken for a while. Callers that hold several hosts
    /// must take them in order of `facts.identity`, so that two runs cannot each wait for the other.
    pub fn lock(&self, exclusive: bool, cancel: &Cancel, on_wait: &dyn Fn(&str)) -> Result<Ticket> {
        let began = Instant::now();
        tracing::debug!(host = self.name(), exclusive, "asking for the lock");
        let (_, ticket) = self.ask_patiently(Request::Lock { exclusive }, &[], cancel, on_wait)?;
        tracing::debug!(host = self.name(), exclusive, waited = ?began.elapsed(), "holding the lock");
        Ok(ticket)
    }

    /// The counters as they read now, which may be from the kernel's cache.
    pub fn snapshot(&self, cancel: &Cancel) -> Result<Snapshot> {
        let Reply::Counters(snapshot) = self.ask(Request::Counters, &[], cancel)?.0 else {
            return Err(self.misunderstood());
        };
        Ok(snapshot)
    }

    /// The file that `path` leads to now, and its hash. The agent hashes an unchanged file only once.
    pub fn identify(&self, path: &str, cancel: &Cancel) -> Result<LibraryFile> {
        match self.ask(Request::Identify { path: path.to_owned() }, &[], cancel)?.0 {
            Reply::Library(file) => file.ok_or_else(|| self.fault(format!("it has no file {path}"))),
            _ => Err(self.misunderstood()),
        }
    }

    pub fn tick(&self) -> Duration {
        Duration::from_micros(self.facts.tick_us)
    }

    /// A free TCP port, reserved until the ticket is dropped.
    pub fn port(&self, cancel: &Cancel) -> Result<(u16, Ticket)> {
        let (Reply::Port(port), ticket) = self.ask(Request::Port, &[], cancel)? else {
            return Err(self.misunderstood());
        };
        Ok((port, ticket))
    }

    /// Starts a program, whose `env` should come from [`Host::env`]. Dropping the ticket ends it.
    pub fn spawn(&self, spawn: Spawn, stdin: &[u8], sink: impl Fn(Event) + Send + 'static) -> Ticket {
        self.connection.request(&Request::Spawn(spawn), stdin, sink)
    }

    /// What to lay over the login environment: the host's `env`, then `overrides`, with a libfabric
    /// build's folders searched first. That build is `libfabric`, or else the host's own.
    pub fn env(&self, overrides: &Env, libfabric: Option<&str>) -> Env {
        let mut env = self.spec.env.clone();
        env.extend(overrides.clone());
        // On a lab host, the login's own is the device.
        let device = self.facts.env.get("LD_PRELOAD").filter(|_| self.facts.emulated);
        if let Some((own, device)) = env.get_mut("LD_PRELOAD").zip(device) {
            *own = format!("{own}:{device}").trim_start_matches(':').into();
        }
        if let Some(prefix) = libfabric.or(self.spec.libfabric.as_deref()) {
            self.search_first(&mut env, "LD_LIBRARY_PATH", &library_path(prefix));
            self.search_first(&mut env, "PATH", &format!("{prefix}/bin"));
        }
        env
    }

    fn search_first(&self, env: &mut Env, variable: &str, folders: &str) {
        let rest = env.get(variable).or(self.facts.env.get(variable)).filter(|rest| !rest.is_empty());
        env.insert(variable.to_owned(), rest.map_or_else(|| folders.to_owned(), |rest| format!("{folders}:{rest}")));
    }

    /// The path on the host of the built-in workloads' program.
    pub fn workload(&self, cancel: &Cancel) -> Result<String> {
        self.install(&payload::WORKLOAD, cancel)
    }

    /// The path on the host of the library for [`Spawn::stacks_library`], unless the loader would misread it.
    pub fn stacks_library(&self, cancel: &Cancel) -> Result<Option<String>> {
        Ok(Some(self.install(&payload::STACKS, cancel)?).filter(|path| !path.contains([' ', ':', '$'])))
    }

    /// Uploads a payload on first use, and gives its path.
    fn install(&self, embedded: &Payload, cancel: &Cancel) -> Result<String> {
        let mut installed = self.installed.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(path) = installed.get(embedded.file) {
            return Ok(path.clone());
        }
        let program = programs::for_host(&self.spec, embedded, &self.facts.arch).map_err(|cause| self.fault(cause))?;
        for upload in [&[][..], &program.bytes] {
            let request = Request::Install { name: program.cache_name(), bytes: program.bytes.len() as u64 };
            if let Reply::Path(Some(path)) = self.ask(request, upload, cancel)?.0 {
                return Ok(installed.entry(embedded.file).or_insert(path).clone());
            }
        }
        Err(self.misunderstood())
    }
}

/// Does `work` for many items at once. The results are in the items' order.
pub fn fan_out<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    allow_open_files(items.len());
    let work = &work;
    let batch = |batch: &[I]| {
        thread::scope(|scope| {
            let threads: Vec<_> = batch.iter().map(|item| scope.spawn(move || work(item))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect::<Vec<_>>()
        })
    };
    items.chunks(FAN_OUT).flat_map(batch).collect()
}

/// The usual soft limit of 1024 would end at about 250 hosts.
fn allow_open_files(hosts: usize) {
    let (limit, wanted) = (getrlimit(Resource::Nofile), 256 + 8 * hosts as u64);
    if limit.current.is_some_and(|soft| soft < wanted) {
        let current = Some(limit.maximum.map_or(wanted, |hard| hard.min(wanted)));
        // If this fails, so does the host that finds no file left, and says so.
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}
