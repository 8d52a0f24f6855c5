//! Where and as whom to log in, and the messages for a login that fails.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::account::own_user;
use super::config::Settings;
use crate::base::cancel::Cancel;
use crate::base::quote::shell_line;
use crate::base::text;
use crate::spec::hosts::{HostSpec, expand_home};

const USUAL_KNOWN_HOSTS: &str = "~/.ssh/known_hosts";
pub const USUAL_KEYS: [&str; 3] = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"];
/// Keys that live on a hardware token.
pub const TOKEN_KEYS: [&str; 2] = ["~/.ssh/id_ed25519_sk", "~/.ssh/id_ecdsa_sk"];

/// Where and as whom to log in: the hosts file's keys, then ssh's configuration, then its defaults.
#[derive(Clone)]
pub struct Login {
    pub address: String,
    pub port: u16,
    pub user: String,
    /// The keys that were asked for. Without any, the usual ones are tried.
    pub identities: Vec<PathBuf>,
    /// The file of host keys that a cure names.
    pub known_hosts: PathBuf,
    /// Whether a jump host or a proxy is in between.
    pub proxied: bool,
    pub settings: Settings,
}

pub fn existing(files: &[&str]) -> Vec<PathBuf> {
    files.iter().map(|file| expand_home(file.as_ref())).filter(|file| file.exists()).collect()
}

pub fn with_suffix(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

impl Login {
    pub fn resolve(spec: &HostSpec, cancel: &Cancel) -> Result<Self, String> {
        let settings = Settings::of(spec, cancel)?;
        let configured = settings.asked("identityfile").iter().map(|file| expand_home(file.as_ref()));
        let known_hosts = spec.known_hosts.clone().or_else(|| settings.paths("userknownhostsfile").into_iter().next());
        Ok(Self {
            address: settings.get("hostname").unwrap_or(spec.address()).to_owned(),
            port: spec.port.or_else(|| settings.get("port")?.parse().ok()).unwrap_or(22),
            user: spec.user.as_deref().or(settings.get("user")).unwrap_or_else(|| own_user()).to_owned(),
            identities: spec.identity.iter().cloned().chain(configured).collect(),
            known_hosts: known_hosts.unwrap_or_else(|| expand_home(USUAL_KNOWN_HOSTS.as_ref())),
            proxied: spec.jump().is_some() || spec.jump.is_none() && settings.has_proxy(),
            settings,
        })
    }

    /// The host as known_hosts names it.
    pub fn entry(&self) -> String {
        let address = self.address.to_ascii_lowercase();
        if self.port == 22 { address } else { format!("[{address}]:{}", self.port) }
    }

    pub fn keys_suit_libssh2(&self) -> bool {
        let certified = |key: &PathBuf| with_suffix(key, "-cert.pub").exists();
        let on_token = |key: &PathBuf| {
            text::read_bytes(&with_suffix(key, ".pub"), text::MAX_BYTES).is_ok_and(|key| key.starts_with(b"sk-"))
        };
        let usual = self.identities.is_empty().then(|| [existing(&USUAL_KEYS), existing(&TOKEN_KEYS)].concat());
        !usual.as_ref().unwrap_or(&self.identities).iter().any(|key| certified(key) || on_token(key))
    }

    // The faults below read the same on both transports.

    pub fn unreachable(&self, cause: impl std::fmt::Display) -> String {
        let cure = "Check `address` and `port`, and that the host is up and lets ssh in.";
        format!("cannot connect to {} port {}: {cause}\n  {cure}", self.address, self.port)
    }

    pub fn silent(&self, limit: Duration) -> String {
        self.unreachable(format_args!("it did not answer within {limit:?} (`connect_timeout`)"))
    }

    pub fn refused(&self, tried: &str) -> String {
        let cure = "Set `user` and `identity`. A key with a passphrase must be in ssh-agent.";
        format!("no key lets `{}` log in ({tried})\n  {cure}", self.user)
    }

    pub fn distrusted(&self, fault: KeyFault, fingerprint: Option<&str>) -> String {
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

pub enum KeyFault<'a> {
    /// With the command that adds the key, where ssh-keyscan cannot.
    Unknown {
        by_logging_in: Option<&'a str>,
    },
    /// With the file that has the old key.
    Changed(&'a Path),
    Revoked(Option<&'a Path>),
}
