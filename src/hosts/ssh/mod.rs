//! The two ssh transports, and the choice between them.
//!
//! libssh2 needs no process and is the default. OpenSSH's client takes over wherever the user's
//! configuration or keys ask for more than libssh2 can do.

mod account;
mod config;
mod known_hosts;
mod libssh2;
mod openssh;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use self::account::own_user;
use self::config::Settings;
use self::known_hosts::KnownHosts;
use self::libssh2::Opened;
use super::transport::{self, Pipe};
use crate::base::cancel::Cancel;
use crate::base::quote::shell_line;
use crate::base::text;
use crate::spec::hosts::{HostSpec, Transport, expand_home};

const USUAL_KEYS: [&str; 3] = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"];
/// Keys that live on a hardware token.
const TOKEN_KEYS: [&str; 2] = ["~/.ssh/id_ed25519_sk", "~/.ssh/id_ecdsa_sk"];

/// Where and as whom to log in: the hosts file's keys, then ssh's configuration, then its defaults.
#[derive(Clone)]
struct Login {
    address: String,
    port: u16,
    user: String,
    /// The keys that were asked for. Without any, the usual ones are tried.
    identities: Vec<PathBuf>,
    /// The file of host keys that a cure names.
    known_hosts: PathBuf,
    /// Whether a jump host or a proxy is in between.
    proxied: bool,
    settings: Settings,
}

/// Runs `command` in the user's login shell on the host.
pub fn open(spec: &HostSpec, command: &str, cancel: &Cancel) -> Result<Pipe, String> {
    let login = Login::resolve(spec, cancel)?;
    let own = (spec.clone(), login.clone(), command.to_owned());
    // Name lookup and libssh2 block.
    let opened = transport::abandonable(cancel, move || {
        let (spec, login, command) = own;
        login.for_libssh2(&spec)?.map(|known| libssh2::open(&spec, &login, &known, &command)).transpose()
    })?;
    let by_openssh = || openssh::open(spec, &login, command, cancel);
    let pipe = match opened {
        Some(Opened::Pipe(pipe)) => pipe,
        Some(Opened::Refused(refusal)) if spec.transport.is_some() => return Err(refusal),
        // ssh has more ways in than keys, and a stock configuration turns on Kerberos.
        Some(Opened::Refused(refusal)) => by_openssh().map_err(|_| refusal)?,
        None => by_openssh()?,
    };
    Ok(Pipe { address: Some(login.address), ..pipe })
}

fn existing(files: &[&str]) -> Vec<PathBuf> {
    files.iter().map(|file| expand_home(file.as_ref())).filter(|file| file.exists()).collect()
}

fn with_suffix(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

impl Login {
    fn resolve(spec: &HostSpec, cancel: &Cancel) -> Result<Self, String> {
        let settings = Settings::of(spec, cancel)?;
        let configured = settings.asked("identityfile").iter().map(|file| expand_home(file.as_ref()));
        let known_hosts = spec.known_hosts.clone().or_else(|| settings.paths("userknownhostsfile").into_iter().next());
        Ok(Self {
            address: settings.get("hostname").unwrap_or(spec.address()).to_owned(),
            port: spec.port.or_else(|| settings.get("port")?.parse().ok()).unwrap_or(22),
            user: spec.user.as_deref().or(settings.get("user")).unwrap_or_else(|| own_user()).to_owned(),
            identities: spec.identity.iter().cloned().chain(configured).collect(),
            known_hosts: known_hosts.unwrap_or_else(|| expand_home(known_hosts::USUAL_FILE.as_ref())),
            proxied: spec.jump().is_some() || spec.jump.is_none() && settings.has_proxy(),
            settings,
        })
    }

    /// The host as known_hosts names it.
    fn entry(&self) -> String {
        let address = self.address.to_ascii_lowercase();
        if self.port == 22 { address } else { format!("[{address}]:{}", self.port) }
    }

    /// The host keys to check against, if libssh2 is to connect.
    fn for_libssh2(&self, spec: &HostSpec) -> Result<Option<KnownHosts>, String> {
        match spec.transport {
            Some(Transport::Ssh2) if self.proxied => {
                Err("ssh2 cannot go through a jump host or a proxy\n  Remove `transport`, or make it `openssh`.".into())
            }
            Some(Transport::Ssh2) => KnownHosts::load(spec, self).map(Some),
            None if !self.proxied && self.settings.suit_libssh2() && self.keys_suit_libssh2() => {
                Ok(Some(KnownHosts::load(spec, self)?).filter(KnownHosts::suit_libssh2))
            }
            _ => Ok(None),
        }
    }

    fn keys_suit_libssh2(&self) -> bool {
        let certified = |key: &PathBuf| with_suffix(key, "-cert.pub").exists();
        let on_token = |key: &PathBuf| {
            text::read_bytes(&with_suffix(key, ".pub"), text::MAX_BYTES).is_ok_and(|key| key.starts_with(b"sk-"))
        };
        let usual = self.identities.is_empty().then(|| [existing(&USUAL_KEYS), existing(&TOKEN_KEYS)].concat());
        !usual.as_ref().unwrap_or(&self.identities).iter().any(|key| certified(key) || on_token(key))
    }

    // The faults below read the same on both transports.

    fn unreachable(&self, cause: impl std::fmt::Display) -> String {
        let cure = "Check `address` and `port`, and that the host is up and lets ssh in.";
        format!("cannot connect to {} port {}: {cause}\n  {cure}", self.address, self.port)
    }

    fn silent(&self, limit: Duration) -> String {
        self.unreachable(format_args!("it did not answer within {limit:?} (`connect_timeout`)"))
    }

    fn refused(&self, tried: &str) -> String {
        let cure = "Set `user` and `identity`. A key with a passphrase must be in ssh-agent.";
        format!("no key lets `{}` log in ({tried})\n  {cure}", self.user)
    }

    fn distrusted(&self, fault: KeyFault, fingerprint: Option<&str>) -> String {
        let (address, port) = (&self.address, self.port);
        let shown = |file: &Path| shell_line([file.to_string_lossy()]);
        let fingerprint = fingerprint.map(|hash| format!(" (SHA256:{hash})")).unwrap_or_default();
        let offered = format!("the host key of {address} port {port}{fingerprint}");
        match fault {
            KeyFault::Revoked(Some(file)) => format!("{offered} is marked as revoked in {}", shown(file)),
            KeyFault::Revoked(None) => format!("{offered} is marked as revoked"),
            KeyFault::Changed(file) => {
                let entry = self.settings.get("hostkeyalias").map_or_else(|| self.entry(), str::to_owned);
                let (file, entry) = (shown(file), shell_line([entry]));
                let cure = format!("If the host was replaced, remove the old key: ssh-keygen -f {file} -R {entry}");
                format!("{offered} does not match the one in {file}\n  {cure}")
            }
            KeyFault::Unknown { by_logging_in } => {
                let file = shown(&self.known_hosts);
                let cure = match by_logging_in {
                    Some(command) => format!("To see its key and add it, log in once: {command}"),
                    None => format!("If that is its key, add it: ssh-keyscan -p {port} {address} >> {file}"),
                };
                format!("{offered} is not in {file}\n  {cure}")
            }
        }
    }
}

enum KeyFault<'a> {
    /// With the command that adds the key, where ssh-keyscan cannot.
    Unknown {
        by_logging_in: Option<&'a str>,
    },
    /// With the file that has the old key.
    Changed(&'a Path),
    Revoked(Option<&'a Path>),
}
