//! The openssh transport: the system's `ssh`, kept from asking questions and from lingering.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::account::home_is_moved;
use super::config;
use super::login::{KeyFault, Login, TOKEN_KEYS, USUAL_KEYS, existing};
use crate::base::cancel::Cancel;
use crate::base::quote::shell_line;
use crate::hosts::pipe::{self, Pipe};
use crate::spec::hosts::HostSpec;

/// For every hop. An open shared connection is used, but none is left behind.
const UNATTENDED: [&str; 6] = [
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ControlMaster=no",
    "LogLevel=INFO",
    "PermitLocalCommand=no",
    "UpdateHostKeys=no",
];
/// What would keep the command from its stream. Older clients lack these keywords, so each is
/// undone only where the configuration has it.
const UNDONE: [(&str, &str); 4] =
    [("remotecommand", "none"), ("sessiontype", "default"), ("stdinnull", "no"), ("forkafterauthentication", "no")];

/// A `jump` host, with what is configured for it.
type Hop = (HostSpec, Login);

pub fn open(spec: &HostSpec, login: &Login, command: &str, cancel: &Cancel) -> Result<Pipe, String> {
    let hops = hops(spec, cancel)?;
    let mut ssh = Command::new("ssh");
    ssh.args(["-T", "-x", "-a"]).args(route(spec, login, &hops, unattended));
    for (keyword, value) in UNDONE.iter().filter(|(keyword, _)| !login.settings.asked(keyword).is_empty()) {
        ssh.arg(format!("-o{keyword}={value}"));
    }
    // The ssh of a ProxyJump gets none of our options, and must not prompt either.
    ssh.env("SSH_ASKPASS_REQUIRE", "force").env("SSH_ASKPASS", "false");
    ssh.args(["--", spec.address(), command]);
    let mut pipe = pipe::through(&mut ssh).map_err(|e| config::cannot_run(&e))?;
    // ssh-keyscan knows no way round, and no other name for a host.
    let by_logging_in = (login.proxied || login.settings.get("hostkeyalias").is_some()).then(|| {
        let route = route(spec, login, &hops, attended);
        let words = route.iter().map(|word| config::for_the_user(&word.to_string_lossy()));
        format!("ssh {}", shell_line(words.chain([spec.address().to_owned()])))
    });
    let (login, limit) = (login.clone(), pipe::connect_timeout(spec));
    pipe.stderr.interpret_with(move |said| interpret(said, &login, by_logging_in.as_deref(), limit));
    Ok(pipe)
}

fn hops(spec: &HostSpec, cancel: &Cancel) -> Result<Vec<Hop>, String> {
    let resolve = |hop: &str| {
        let address = if hop.contains(':') { format!("ssh://{hop}") } else { hop.to_owned() };
        let spec = HostSpec { address: Some(address), user: None, port: None, jump: None, ..spec.clone() };
        Login::resolve(&spec, cancel).map(|login| (spec, login))
    };
    spec.jump().into_iter().flat_map(|jump| jump.split(',')).map(str::trim).map(resolve).collect()
}

/// The options that lead to the host. For `jump` they do what `-J` would, except that each hop gets
/// `options` too.
fn route(spec: &HostSpec, login: &Login, hops: &[Hop], options: fn(&HostSpec, &Login) -> Vec<String>) -> Vec<OsString> {
    let all = |spec: &HostSpec, login: &Login, proxy: Option<String>| {
        let ours = options(spec, login).into_iter().chain(proxy.map(|command| format!("-oProxyCommand={command}")));
        login.settings.options(spec).into_iter().chain(ours.map(OsString::from)).collect::<Vec<_>>()
    };
    let proxy = hops.iter().fold(None, |before, (spec, login)| {
        let options = shell_line(all(spec, login, before).iter().map(|word| word.to_string_lossy()));
        let [options, hop] = [options, shell_line([spec.address()])].map(|words| words.replace('%', "%%"));
        Some(format!("ssh {options} -W '[%h]:%p' -- {hop}"))
    });
    all(spec, login, spec.jump.as_ref().map(|_| proxy.unwrap_or_else(|| "none".into())))
}

fn file_option(keyword: &str, file: &Path) -> String {
    let escaped = file.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%");
    format!("-o{keyword}=\"{escaped}\"")
}

fn unattended(spec: &HostSpec, login: &Login) -> Vec<String> {
    let mut options: Vec<_> = UNATTENDED.iter().map(|option| format!("-o{option}")).collect();
    options.push(format!("-oConnectTimeout={}", pipe::connect_timeout(spec).as_millis().div_ceil(1000)));
    // A user who has turned the check off gets new hosts added, but a changed key is still refused.
    let lenient = matches!(login.settings.get("stricthostkeychecking"), Some("false" | "accept-new"));
    options.push(format!("-oStrictHostKeyChecking={}", if lenient { "accept-new" } else { "yes" }));
    options.extend(key_files(spec, login));
    options
}

/// For a command that the user is to run, which shows an unknown key and asks.
fn attended(spec: &HostSpec, login: &Login) -> Vec<String> {
    [vec!["-oStrictHostKeyChecking=ask".into()], key_files(spec, login)].concat()
}

fn key_files(spec: &HostSpec, login: &Login) -> Vec<String> {
    let mut options = Vec::new();
    if spec.known_hosts.is_some() {
        options.push("-oGlobalKnownHostsFile=/dev/null".into());
    }
    if spec.known_hosts.is_some() || login.settings.asked("userknownhostsfile").is_empty() && home_is_moved() {
        options.push(file_option("UserKnownHostsFile", &login.known_hosts));
    }
    let keys = match (home_is_moved(), login.identities.is_empty()) {
        (true, true) => [existing(&USUAL_KEYS), existing(&TOKEN_KEYS)].concat(),
        // ssh would take a configuration's `~` for the other home folder.
        (true, false) => {
            login.identities.iter().filter(|key| key.exists() || spec.identity.as_ref() == Some(key)).cloned().collect()
        }
        (false, _) => spec.identity.iter().cloned().collect(),
    };
    options.extend(keys.iter().map(|key| file_option("IdentityFile", key)));
    options
}

/// Finds the cause in what ssh said, which for a changed host key is fourteen lines.
fn interpret(said: &str, login: &Login, by_logging_in: Option<&str>, limit: Duration) -> Option<String> {
    let line = |sign: &str| said.lines().map(str::trim).find(|line| line.contains(sign));
    let unreached = || line("ssh: connect to host").or(line("ssh: Could not resolve hostname"));
    let distrusted = || line("host key is known for").or(line("has changed and you")).or(line("revoked"));
    if login.proxied {
        if let Some(line) = line("open failed: ") {
            let cause = line.split_once("open failed: ")?.1;
            return Some(login.unreachable(format_args!("its jump host says `{cause}`")));
        }
        // The host's own ssh has nothing to say but this when the way to the host ends first.
        if line("kex_exchange_identification").or(line("UNKNOWN port 65535")).is_some() {
            let cause = unreached().or(distrusted()).or(line("Permission denied")).or(said.lines().next())?.trim();
            return Some(format!("its jump host or proxy failed: {cause}\n  Check that plain ssh gets through it."));
        }
    }
    let fingerprint = said.split_once("SHA256:").and_then(|(_, rest)| rest.split(['.', '\r', '\n', ' ']).next());
    if line("Host key verification failed").is_some() {
        let old = line("Offending ").and_then(|line| line.split_once(" key in ")?.1.rsplit_once(':'));
        let fault = match (line("REVOKED HOST KEY"), line("IDENTIFICATION HAS CHANGED")) {
            (Some(_), _) => KeyFault::Revoked(None),
            (None, Some(_)) => KeyFault::Changed(old.map_or(&login.known_hosts, |(file, _)| Path::new(file))),
            (None, None) => line("host key is known for").map(|_| KeyFault::Unknown { by_logging_in })?,
        };
        return Some(login.distrusted(fault, fingerprint));
    }
    if let Some(refusal) = line(": Permission denied (").or(line("Too many authentication failures")) {
        let unusable = line("Load key").or(line("no such identity"));
        return Some(login.refused(unusable.unwrap_or(refusal)));
    }
    if line("timed out during banner exchange").is_some() {
        return Some(login.silent(limit));
    }
    Some(login.unreachable(unreached()?.rsplit(": ").next()?))
}
