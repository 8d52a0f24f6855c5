//! What a case runs on each side, and the argv that it becomes on a pair of hosts.

use fabcheck_agent::wire::Sign;
use indexmap::IndexMap;

use crate::base::error::InputError;
use crate::base::side::{Side, Sides};
use crate::spec::suite::CaseSpec;
use crate::spec::template;
use crate::spec::workload::{Coordination, Kind, Workload};

/// How long a server that gives no sign of readiness has before its client starts.
const BLIND_WAIT_MS: u64 = 1000;

#[derive(Debug, Clone)]
pub enum Program {
    Workload(Workload),
    /// Each side's argv, with its placeholders, and the matrix's values for them.
    Command {
        argv: Sides<Option<Vec<String>>>,
        values: IndexMap<String, String>,
    },
}

/// What only a pair of hosts can tell.
pub struct Wiring<'a> {
    pub port: &'a str,
    pub addresses: Sides<&'a str>,
    /// The path of the built-in workloads' program.
    pub workload: &'a str,
}

impl Program {
    pub(super) fn new(spec: &CaseSpec, values: &IndexMap<String, String>) -> Result<Self, InputError> {
        let own = Sides { server: &spec.server_command, client: &spec.client_command };
        let mut argv = Sides::from_fn(|side| own[side].clone().or_else(|| spec.command.clone()));
        if let Some(workload) = &spec.workload {
            if argv.iter().any(|(_, argv)| argv.is_some()) {
                return Err(InputError::new("the case has both a `workload` and a command").cure("Keep one."));
            }
            workload.value.check().map_err(|cause| InputError::new(cause).at(workload.line))?;
            return Ok(Self::Workload(workload.value.clone()));
        }
        if argv.client.is_none() {
            return Err(InputError::new("the case has nothing for the client to run")
                .cure("Give it a `workload`, a `command` or a `client_command`."));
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
            if let Some(argv) = &mut argv[side]
                && let Some(own) = fabtests_part(argv).map(<[String]>::len)
            {
                let mut program = argv.split_off(argv.len() - own);
                complete_fabtests(&mut program, spec.provider.as_deref(), paired.then_some(side));
                argv.extend(program);
            }
        }
        Ok(Self::Command { argv, values: values.clone() })
    }

    /// The case's provider, which a fabtests command may name with `-p`.
    pub(super) fn provider(&self, written: Option<&str>) -> Result<Option<String>, InputError> {
        let in_command = |side| {
            let argv = self.argv(side, None, &Wiring::UNKNOWN)?;
            option(fabtests_part(&argv)?, "-p").map(str::to_owned)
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

    pub fn has(&self, side: Side) -> bool {
        match self {
            Self::Workload(workload) => side == Side::Client || workload.kind != Kind::Copy,
            Self::Command { argv, .. } => argv[side].is_some(),
        }
    }

    /// The side's program, if it is one of fabtests.
    pub fn fabtests(&self, side: Side) -> Option<String> {
        fabtests_part(&self.argv(side, None, &Wiring::UNKNOWN)?)?.first().cloned()
    }

    /// Whether a good ending proves that data went from one side to the other.
    pub fn moves_data(&self) -> bool {
        self.workload().is_some() && self.has(Side::Server) || self.fabtests(Side::Server).is_some()
    }

    /// What shows that the server is ready, if it was offered `port`.
    pub fn sign(&self, port: u16) -> Sign {
        match self {
            Self::Command { argv: Sides { server: Some(argv), .. }, .. }
                if !argv.iter().flat_map(|arg| template::names(arg)).any(|name| name == "port") =>
            {
                Sign::Any { wait_ms: BLIND_WAIT_MS }
            }
            _ => Sign::Port(port),
        }
    }

    pub fn argv(&self, side: Side, provider: Option<&str>, wiring: &Wiring<'_>) -> Option<Vec<String>> {
        match self {
            Self::Workload(_) if !self.has(side) => None,
            Self::Workload(workload) => {
                let mut argv = vec![wiring.workload.to_owned()];
                argv.extend(workload.args());
                argv.extend(provider.into_iter().flat_map(|provider| ["--provider".to_owned(), provider.to_owned()]));
                if side == Side::Server {
                    argv.extend(["--listen".to_owned(), wiring.port.to_owned()]);
                } else if self.has(Side::Server) {
                    argv.extend(["--connect".to_owned(), Wiring::host_and_port(wiring.addresses.server, wiring.port)]);
                    argv.extend(workload.coordination.iter().flat_map(Coordination::args));
                }
                Some(argv)
            }
            Self::Command { argv, values } => {
                let value = |name: &str| match name {
                    "port" => Some(wiring.port.to_owned()),
                    "server" => Some(wiring.addresses.server.to_owned()),
                    "client" => Some(wiring.addresses.client.to_owned()),
                    "role" => Some(side.to_string()),
                    name => values.get(name).cloned(),
                };
                Some(argv[side].as_ref()?.iter().map(|arg| template::fill(arg, value)).collect())
            }
        }
    }
}

impl Wiring<'_> {
    pub fn host_and_port(host: &str, port: impl std::fmt::Display) -> String {
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    /// For showing a command before there are hosts.
    pub const UNKNOWN: Wiring<'static> =
        Wiring { port: "PORT", addresses: Sides { server: "SERVER", client: "CLIENT" }, workload: "fabcheck-workload" };
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or_default()
}

/// A fabtests program and its arguments, which may follow a wrapper such as taskset.
fn fabtests_part(argv: &[String]) -> Option<&[String]> {
    let is_program =
        |name: &str| name.starts_with("fi_") && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_script = |word: &str| word.contains(' ') && !word.starts_with('/');
    let at = argv.iter().position(|word| !is_script(word) && is_program(file_name(word)))?;
    // `sh -c fi_rdm` would not pass on what is added.
    (at == 0 || argv[at - 1] != "-c").then(|| &argv[at..])
}

/// The value of `-p efa` or `-pefa`.
fn option<'a>(argv: &'a [String], flag: &str) -> Option<&'a str> {
    let at = argv.iter().position(|arg| arg.starts_with(flag))?;
    Some(&argv[at][flag.len()..]).filter(|joined| !joined.is_empty()).or(argv.get(at + 1).map(String::as_str))
}

/// Adds what a fabtests command leaves out: the provider, the out-of-band port, and the server's
/// address. A command that places the port or the address itself is left to do so.
fn complete_fabtests(argv: &mut Vec<String>, provider: Option<&str>, side: Option<Side>) {
    let uses = |argv: &[String], name: &str| argv.iter().flat_map(|arg| template::names(arg)).any(|used| used == name);
    if let Some(provider) = provider.filter(|_| option(argv, "-p").is_none()) {
        argv.extend(["-p".to_owned(), provider.to_owned()]);
    }
    let Some(side) = side else { return };
    let chose_port = argv.iter().any(|arg| ["-E=", "-b=", "-B", "-P"].iter().any(|flag| arg.starts_with(flag)));
    if let Some(bare) = argv.iter_mut().find(|arg| *arg == "-E" || *arg == "-b") {
        *bare += "=${port}";
    } else if !chose_port && !uses(argv, "port") {
        // fi_pingpong comes with libfabric itself, and has options of its own.
        match (file_name(&argv[0]), side) {
            ("fi_pingpong", Side::Server) => argv.extend(["-B".to_owned(), "${port}".to_owned()]),
            ("fi_pingpong", Side::Client) => argv.extend(["-P".to_owned(), "${port}".to_owned()]),
            _ => argv.push("-E=${port}".to_owned()),
        }
    }
    // The endpoints have a default port too, of which shm makes a name. Two on one machine collide.
    let own_port = match option(argv, "-p").and_then(|provider| provider.split(';').next()) {
        Some("tcp") => Some("0"),
        Some("shm") => Some("${role}${port}"),
        _ => None,
    };
    if !chose_port && argv.iter().any(|arg| arg == "-E=${port}" || arg == "-b=${port}") {
        argv.extend(own_port.into_iter().flat_map(|port| ["-B".to_owned(), port.to_owned()]));
    }
    if side == Side::Client && !uses(argv, "server") {
        argv.push("${server}".to_owned());
    }
}
