//! The openssh transport: the system's `ssh`, kept from asking questions and from lingering.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::account::home_is_moved;
use super::{KeyFault, Login, TOKEN_KEYS, USUAL_KEYS, config, existing};
use crate::config::hosts::HostSpec;
use crate::host::transport::{self, Pipe};
use crate::quote::shell_line;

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

pub fn open(spec: &HostSpec, login: &Login, command: &str) -> Result<Pipe, String> {
    let mut ssh = Command::new("ssh");
    ssh.args(["-T", "-x", "-a"]).args(login.settings.options(spec)).args(hop_options(spec, login));
    for (keyword, value) in UNDONE.iter().filter(|(keyword, _)| !login.settings.asked(keyword).is_empty()) {
        ssh.arg(format!("-o{keyword}={value}"));
    }
    if spec.jump.is_some() {
        ssh.arg(format!("-oProxyCommand={}", proxy_command(spec, login).as_deref().unwrap_or("none")));
    }
    // The ssh of a ProxyJump gets none of our options, and must not prompt either.
    ssh.env("SSH_ASKPASS_REQUIRE", "force").env("SSH_ASKPASS", "false");
    ssh.args(["--", spec.address(), command]);
    let mut pipe = transport::through(&mut ssh).map_err(|e| config::cannot_run(&e))?;
    let (login, proxied) = (login.clone(), spec.jump().is_some() || spec.jump.is_none() && login.settings.has_proxy());
    let limit = transport::connect_timeout(spec);
    pipe.stderr.interpret_with(move |said| interpret(said, &login, proxied, limit));
    Ok(pipe)
}

fn file_option(keyword: &str, file: &Path) -> String {
    let escaped = file.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%");
    format!("-o{keyword}=\"{escaped}\"")
}

/// The options for the host, which its `jump` hosts get too.
fn hop_options(spec: &HostSpec, login: &Login) -> Vec<String> {
    let mut options: Vec<_> = UNATTENDED.iter().map(|option| format!("-o{option}")).collect();
    options.push(format!("-oConnectTimeout={}", transport::connect_timeout(spec).as_millis().div_ceil(1000)));
    // A user who has turned the check off gets new hosts added, but a changed key is still refused.
    let lenient = matches!(login.settings.get("stricthostkeychecking"), Some("false" | "accept-new"));
    options.push(format!("-oStrictHostKeyChecking={}", if lenient { "accept-new" } else { "yes" }));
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

/// What `-J` would do, except that each hop gets our options.
fn proxy_command(spec: &HostSpec, login: &Login) -> Option<String> {
    let text = |word: OsString| word.to_string_lossy().into_owned();
    let options: Vec<_> = login.settings.file_options().into_iter().map(text).chain(hop_options(spec, login)).collect();
    spec.jump()?.split(',').fold(None, |before: Option<String>, hop| {
        let before = before.map(|command| format!("-oProxyCommand={command}"));
        let options = shell_line(options.iter().chain(&before)).replace('%', "%%");
        let hop = hop.trim();
        let hop = shell_line([if hop.contains(':') { format!("ssh://{hop}") } else { hop.to_owned() }]);
        Some(format!("ssh {options} -W '[%h]:%p' -- {}", hop.replace('%', "%%")))
    })
}

/// Finds the cause in what ssh said, which for a changed host key is fourteen lines.
fn interpret(said: &str, login: &Login, proxied: bool, limit: Duration) -> Option<String> {
    let line = |sign: &str| said.lines().map(str::trim).find(|line| line.contains(sign));
    let unreached = || line("ssh: connect to host").or(line("ssh: Could not resolve hostname"));
    let distrusted = || line("host key is known for").or(line("has changed and you")).or(line("revoked"));
    if proxied {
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
        let fault = match (line("REVOKED HOST KEY"), line("IDENTIFICATION HAS CHANGED")) {
            (Some(_), _) => KeyFault::Revoked,
            (None, Some(_)) => KeyFault::Changed,
            (None, None) => line("host key is known for").map(|_| KeyFault::Unknown)?,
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
