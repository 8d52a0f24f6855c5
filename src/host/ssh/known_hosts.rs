//! Checks a host's key against OpenSSH's known_hosts files. An unknown key is refused.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use ssh2::{CheckResult, HashType, KnownHostFileKind, MethodType, Session};

use super::{KeyFault, Login};
use crate::config::hosts::HostSpec;
use crate::config::text;

pub const USUAL_FILE: &str = "~/.ssh/known_hosts";
const SYSTEM_FILE: &str = "/etc/ssh/ssh_known_hosts";

/// Key types in the order preferred, each with the signature algorithms that use it.
const KEY_TYPES: [(&str, &str); 5] = [
    ("ssh-ed25519", "ssh-ed25519"),
    ("ecdsa-sha2-nistp256", "ecdsa-sha2-nistp256"),
    ("ecdsa-sha2-nistp384", "ecdsa-sha2-nistp384"),
    ("ecdsa-sha2-nistp521", "ecdsa-sha2-nistp521"),
    ("ssh-rsa", "rsa-sha2-512,rsa-sha2-256,ssh-rsa"),
];

pub struct KnownHosts {
    text: String,
    address: String,
    port: u16,
}

impl KnownHosts {
    pub fn load(spec: &HostSpec, login: &Login) -> Result<Self, String> {
        let read = |file: &PathBuf| text::read(file, 64 << 20).map_err(|e| e.to_string());
        let text = match &spec.known_hosts {
            Some(file) => read(file)?,
            None => {
                let lists =
                    [("userknownhostsfile", login.known_hosts.clone()), ("globalknownhostsfile", SYSTEM_FILE.into())];
                let files = lists.into_iter().flat_map(|(keyword, usual)| match login.settings.paths(keyword) {
                    configured if configured.is_empty() => vec![usual],
                    configured => configured,
                });
                files.map(|file| read(&file).unwrap_or_default() + "\n").collect()
            }
        };
        Ok(Self { text, address: login.address.clone(), port: login.port })
    }

    /// False if the host may be vouched for by an authority or a pattern, which libssh2 cannot read.
    pub fn suit_libssh2(&self) -> bool {
        let is_beyond =
            |first: &&str| *first == "@cert-authority" || !first.starts_with('#') && first.contains(['*', '?']);
        !self.lines().any(|fields| fields.first().is_some_and(is_beyond))
            || Session::new().is_ok_and(|session| KEY_TYPES.iter().any(|(key_type, _)| self.has(&session, key_type)))
    }

    fn has(&self, session: &Session, key_type: &str) -> bool {
        matches!(self.check(session, key_type, b"no key"), CheckResult::Mismatch)
    }

    fn lines(&self) -> impl Iterator<Item = Vec<&str>> {
        self.text.lines().map(|line| line.split_whitespace().collect())
    }

    /// Checks `key` against the entries of one type. libssh2 gives up a whole file at a line that
    /// it does not know, so it is fed a line at a time.
    fn check(&self, session: &Session, key_type: &str, key: &[u8]) -> CheckResult {
        let Ok(mut known) = session.known_hosts() else { return CheckResult::Failure };
        for fields in self.lines() {
            if let [hosts, found, key, ..] = fields[..]
                && found == key_type
            {
                let _ = known.read_str(&format!("{hosts} {found} {key}"), KnownHostFileKind::OpenSSH);
            }
        }
        known.check_port(&self.address.to_ascii_lowercase(), self.port, key)
    }

    /// Asks first for the types of key that are on file, or the host could offer one that is not.
    pub fn prefer(&self, session: &Session) -> Result<(), ssh2::Error> {
        let mut types = KEY_TYPES;
        types.sort_by_cached_key(|(key_type, _)| !self.has(session, key_type));
        session.method_pref(MethodType::HostKey, &types.map(|(_, algorithms)| algorithms).join(","))
    }

    pub fn verify(&self, session: &Session, login: &Login) -> Result<(), String> {
        let (key, _) = session.host_key().ok_or("it offered no host key")?;
        let fingerprint = STANDARD_NO_PAD.encode(session.host_key_hash(HashType::Sha256).unwrap_or_default());
        let encoded = STANDARD.encode(key);
        let results = KEY_TYPES.map(|(key_type, _)| self.check(session, key_type, key));
        let fault = if self.lines().any(|fields| matches!(fields[..], ["@revoked", _, _, key, ..] if key == encoded)) {
            KeyFault::Revoked
        } else if results.iter().any(|result| matches!(result, CheckResult::Match)) {
            return Ok(());
        } else if results.iter().any(|result| matches!(result, CheckResult::Mismatch)) {
            KeyFault::Changed
        } else {
            KeyFault::Unknown
        };
        Err(login.distrusted(fault, Some(&fingerprint)))
    }
}
