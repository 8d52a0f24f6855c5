//! What a case runs on each side, and the argv that it becomes on a pair of hosts.

use std::path::Path;

use fabcheck_agent::wire::Readiness;
use indexmap::IndexMap;
use serde::Serialize;

use crate::base::error::InputError;
use crate::base::role::Role;
use crate::base::side::{Side, Sides};
use crate::fabtests;
use crate::fabtests::ports::Peer;
use crate::spec::scenario::{Scenarios, Target, known};
use crate::spec::suite::CaseSpec;
use crate::spec::template;
use crate::spec::workload::{Kind, Workload};

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Program {
    Workload(Workload),
    Scenarios(Scenarios),
    /// Each side's argv, with its placeholders, and the matrix's values for them.
    Command {
        argv: Sides<Option<Vec<String>>>,
        values: IndexMap<String, String>,
    },
}

/// What only the hosts can tell, for one role.
pub struct Wiring<'a> {
    /// The port on which this role's server listens.
    pub port: &'a str,
    /// The fabric address of this role's host, and of its server's or its first client's.
    pub addresses: Sides<&'a str>,
    /// How many clients its server has.
    pub clients: usize,
    /// Where the first client gathers the others, and how many they are in all, if every pair of hosts takes part.
    pub coordinator: Option<(&'a str, u16, usize)>,
    /// The path of the built-in workloads' program.
    pub workload: &'a str,
    /// The fabrics that its libfabric offers.
    pub fabrics: &'a [String],
    /// The EFA device that it is held to.
    pub device: Option<&'a str>,
}

impl Program {
    pub(super) fn new(spec: &CaseSpec, values: &IndexMap<String, String>, suite: &Path) -> Result<Self, InputError> {
        let own = Sides { server: &spec.server_command, client: &spec.client_command };
        let mut argv = Sides::from_fn(|side| own[side].clone().or_else(|| spec.command.clone()));
        if let Some(written) = &spec.scenario {
            if spec.workload.is_some()
                || argv.iter().any(|(_, argv)| argv.is_some())
                || spec.protocol.is_some()
                || spec.clients.is_some()
            {
                return Err(InputError::new(
                    "a case with a `scenario` takes no workload, command, `protocol` or `clients`",
                ));
            }
            let same_host = spec.same_host == Some(true);
            let target = spec.target.or_else(|| Target::of(&spec.provider.as_ref()?.to_ascii_lowercase(), same_host));
            let place = |path: &String| if path == known::SHIPPED { path.into() } else { suite.with_file_name(path) };
            let known = spec.known_faults_from.as_ref().map(place);
            return Scenarios::new(written, target, known.as_deref()).map(Self::Scenarios);
        }
        if spec.target.is_some() || spec.known_faults_from.is_some() {
            return Err(InputError::new("`target` and `known_faults_from` need a `scenario`"));
        }
        if let Some(workload) = &spec.workload {
            if argv.iter().any(|(_, argv)| argv.is_some()) {
                return Err(InputError::new("the case has both a `workload` and a command").cure("Keep one."));
            }
            workload.value.check().map_err(|cause| InputError::new(cause).at(workload.line))?;
            return Ok(Self::Workload(workload.value.clone()));
        }
        if argv.client.is_none() {
            return Err(InputError::new("the case has nothing for the client to run")
                .cure("Give it a `workload`, a `scenario`, a `command` or a `client_command`."));
        }
        for argv in [&argv.server, &argv.client].into_iter().flatten() {
            match &argv[..] {
                [] => return Err(InputError::new("the command is empty")),
                [line]
                    if line
                        .split_once(' ')
                        .is_some_and(|(first, rest)| !first.starts_with('/') || rest.starts_with('-')) =>
                {
                    let cure = "Write one word an item, like [fi_rdm_tagged_bw, -I, 1]. For a shell line, write [sh, -c, LINE].";
                    return Err(
                        InputError::new(format!("a command is a list of words, but `{line}` is one item")).cure(cure)
                    );
                }
                _ => {}
            }
        }
        // A program that is given once must be told which side it is.
        let paired = argv.server.is_some();
        for side in Side::BOTH {
            if let Some(argv) = &mut argv[side] {
                complete_fabtests(argv, spec.provider.as_deref(), paired.then_some(side));
            }
        }
        Ok(Self::Command { argv, values: values.clone() })
    }

    /// The case's provider, which a fabtests command may name with `-p`.
    pub(super) fn provider(&self, written: Option<&str>) -> Result<Option<String>, InputError> {
        if let Self::Scenarios(scenarios) = self {
            return match (written, scenarios.target.map(Target::provider)) {
                (Some(written), Some(own)) if !written.eq_ignore_ascii_case(own) => {
                    Err(InputError::new(format!("the provider is `{written}`, but that of the `target` is `{own}`")))
                }
                (None, None) => Err(InputError::new("a scenario needs a `provider` or a `target`")
                    .cure("Add one, such as efa, tcp or shm.")),
                (written, own) => Ok(written.or(own).map(str::to_owned)),
            };
        }
        let in_command = |side: Side| {
            let argv = self.argv(side.into(), None, &Wiring::UNKNOWN)?;
            fabtests::Command::find(&argv)?.provider().map(str::to_owned)
        };
        let in_command = match (in_command(Side::Server), in_command(Side::Client)) {
            (Some(server), Some(client)) if server != client => {
                return Err(InputError::new(format!(
                    "the server's command says `-p {server}`, and the client's `-p {client}`"
                )));
            }
            (server, client) => client.or(server),
        };
        match (written, in_command) {
            // It may come from `defaults` or a matrix, and must not be recorded as what was measured.
            _ if self.workload().is_some_and(|workload| !workload.needs_provider()) => Ok(None),
            (None, _) if self.workload().is_some() => {
                Err(InputError::new("a workload needs a `provider`").cure("Add one, such as efa, tcp or shm."))
            }
            (Some(written), Some(other)) if written != other => {
                Err(InputError::new(format!("the provider is `{written}`, but the command says `-p {other}`")))
            }
            (written, in_command) => Ok(written.map(str::to_owned).or(in_command)),
        }
    }

    pub fn workload(&self) -> Option<&Workload> {
        if let Self::Workload(workload) = self { Some(workload) } else { None }
    }

    pub fn scenarios(&self) -> Option<&Scenarios> {
        if let Self::Scenarios(scenarios) = self { Some(scenarios) } else { None }
    }

    pub fn has(&self, side: Side) -> bool {
        match self {
            Self::Workload(workload) => side == Side::Client || workload.kind != Kind::Copy,
            Self::Scenarios(_) => true,
            Self::Command { argv, .. } => argv[side].is_some(),
        }
    }

    /// The side's program, if it is one of fabtests.
    pub fn fabtests(&self, side: Side) -> Option<String> {
        fabtests::Command::find(&self.argv(side.into(), None, &Wiring::UNKNOWN)?)?.words.first().cloned()
    }

    /// Whether a command has this placeholder.
    pub fn mentions(&self, name: &str) -> bool {
        let Self::Command { argv, .. } = self else { return false };
        let mut words = argv.iter().flat_map(|(_, argv)| argv).flatten();
        words.any(|word| template::names(word).any(|used| used == name))
    }

    /// What shows that the server is ready, if it was offered `port`.
    pub fn readiness(&self, port: u16) -> Readiness {
        match self {
            Self::Command { argv: Sides { server: Some(argv), .. }, .. }
                if !argv.iter().flat_map(|arg| template::names(arg)).any(|name| name == "port") =>
            {
                Readiness::Any { wait_ms: fabtests::BLIND_WAIT.as_millis() as u64 }
            }
            _ => Readiness::Port(port),
        }
    }

    pub fn argv(&self, role: Role, provider: Option<&str>, wiring: &Wiring<'_>) -> Option<Vec<String>> {
        let domain = |kind: &str| wiring.device.map(|device| format!("{device}-{kind}"));
        match self {
            Self::Scenarios(_) => Some(vec![wiring.workload.to_owned(), "scenario".to_owned()]),
            Self::Workload(_) if !self.has(role.side) => None,
            Self::Workload(workload) => {
                let mut options = Vec::from_iter(provider.map(|provider| ("--provider", provider.to_owned())));
                options.extend(domain("rdm").map(|domain| ("--domain", domain)));
                if role.side == Side::Server {
                    options.push(("--listen", wiring.port.to_owned()));
                    options.extend((wiring.clients > 1).then(|| ("--clients", wiring.clients.to_string())));
                } else if self.has(Side::Server) {
                    options.push(("--connect", host_and_port(wiring.addresses.server, wiring.port)));
                    options.extend(wiring.coordinator.into_iter().flat_map(
                        |(host, port, clients)| match role.number {
                            0 | 1 => [("--coordinate", port.to_string()), ("--clients", clients.to_string())],
                            number => {
                                [("--coordinator", host_and_port(host, port)), ("--rank", (number - 1).to_string())]
                            }
                        },
                    ));
                }
                let options = options.into_iter().flat_map(|(flag, value)| [flag.to_owned(), value]);
                Some([wiring.workload.to_owned()].into_iter().chain(workload.args()).chain(options).collect())
            }
            Self::Command { argv, values } => {
                let value = |name: &str| match name {
                    "port" => Some(wiring.port.to_owned()),
                    "server" => Some(wiring.addresses.server.to_owned()),
                    "client" => Some(wiring.addresses.client.to_owned()),
                    "role" => Some(role.to_string()),
                    "device" if !values.contains_key(name) => Some(wiring.device.unwrap_or("DEVICE").to_owned()),
                    name => values.get(name).cloned(),
                };
                let mut argv: Vec<_> = argv[role.side].as_ref()?.iter().map(|arg| template::fill(arg, value)).collect();
                let stay = |command: fabtests::Command<'_>| {
                    Some((command.start + 1, command.words_to_stay_on_efa(wiring.fabrics)?))
                };
                if let Some((at, words)) =
                    fabtests::Command::find(&argv).filter(|_| self.has(Side::Server)).and_then(stay)
                {
                    argv.splice(at..at, words);
                }
                if let Some(command) = fabtests::Command::find(&argv).filter(|_| !self.mentions("device")) {
                    let (at, kind) = (command.start + 1, if command.may_lose_packets() { "dgrm" } else { "rdm" });
                    argv.splice(at..at, domain(kind).into_iter().flat_map(|domain| ["-d".to_owned(), domain]));
                }
                Some(argv)
            }
        }
    }
}

impl Wiring<'_> {
    /// For showing a command before there are hosts.
    pub const UNKNOWN: Wiring<'static> = Wiring {
        port: "PORT",
        addresses: Sides { server: "SERVER", client: "CLIENT" },
        clients: 1,
        coordinator: None,
        workload: "fabcheck-workload",
        fabrics: &[],
        device: None,
    };
}

fn host_and_port(host: &str, port: impl std::fmt::Display) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// Adds what a fabtests command leaves out. A command that places the port or the address itself is left to do so.
fn complete_fabtests(argv: &mut Vec<String>, provider: Option<&str>, side: Option<Side>) {
    let Some(command) = fabtests::Command::find(argv) else { return };
    let lacks = |name: &str| !command.words.iter().flat_map(|word| template::names(word)).any(|used| used == name);
    let peer = side.map(|side| Peer {
        side,
        port: "${port}",
        has_port: !lacks("port"),
        unique: "${role}${port}",
        server: lacks("server").then_some("${server}"),
    });
    *argv = [&argv[..command.start], &command.completed(provider, peer)].concat();
}
