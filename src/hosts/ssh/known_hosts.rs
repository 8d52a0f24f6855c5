//! Checks a host's key against OpenSSH's known_hosts files. An unknown key is refused.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use ssh2::{CheckResult, HashType, KnownHostFileKind, MethodType, Session};

use super::login::{KeyFault, Login};
use crate::base::text;
use crate::spec::hosts::HostSpec;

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
    files: Vec<(PathBuf, String)>,
    /// The host's name with its port.
    entry: String,
    /// Without it. A key under this name is good for any port, but says nothing against another key.
    bare: String,
}

impl KnownHosts {
    pub fn load(spec: &HostSpec, login: &Login) -> Result<Self, String> {
        // ssh takes any bytes in a comment, and the entries themselves are ASCII.
        let read = |file: &PathBuf| {
            let bytes = text::read_bytes(file, 64 << 20).map_err(|e| e.to_string())?;
            Ok::<_, String>(String::from_utf8_lossy(&bytes).into_owned())
        };
        let files = match &spec.known_hosts {
            Some(file) => vec![(file.clone(), read(file)?)],
            None => {
                let lists =
                    [("userknownhostsfile", login.known_hosts.clone()), ("globalknownhostsfile", SYSTEM_FILE.into())];
                let files = lists.into_iter().flat_map(|(keyword, usual)| match login.settings.paths(keyword) {
                    configured if configured.is_empty() => vec![usual],
                    configured => configured,
                });
                files.filter_map(|file| read(&file).ok().map(|text| (file, text))).collect()
            }
        };
        Ok(Self { files, entry: login.entry(), bare: login.address.to_ascii_lowercase() })
    }

    /// False if the host may be vouched for by an authority or a pattern, which libssh2 cannot read.
    pub fn suit_libssh2(&self) -> bool {
        let is_beyond =
            |first: &&str| *first == "@cert-authority" || !first.starts_with('#') && first.contains(['*', '?']);
        let is_listed = |session| KEY_TYPES.iter().any(|(key_type, _)| self.has(&session, &self.entry, key_type));
        !self.files.iter().flat_map(|(_, text)| lines(text)).any(|fields| fields.first().is_some_and(is_beyond))
            || Session::new().is_ok_and(is_listed)
    }

    fn has(&self, session: &Session, name: &str, key_type: &str) -> bool {
        self.file_where(|text| matches!(check(session, text, name, key_type, b"no key"), CheckResult::Mismatch))
            .is_some()
    }

    fn file_where(&self, holds: impl Fn(&str) -> bool) -> Option<&Path> {
        self.files.iter().find(|(_, text)| holds(text)).map(|(file, _)| file.as_path())
    }

    /// Asks first for the types of key that are on file, or the host could offer one that is not.
    pub fn prefer(&self, session: &Session) -> Result<(), ssh2::Error> {
        let mut types = KEY_TYPES;
        types.sort_by_cached_key(|(key_type, _)| {
            [&self.entry, &self.bare].map(|name| !self.has(session, name, key_type))
        });
        session.method_pref(MethodType::HostKey, &types.map(|(_, algorithms)| algorithms).join(","))
    }

    pub fn verify(&self, session: &Session, login: &Login) -> Result<(), String> {
        let (key, _) = session.host_key().ok_or("it offered no host key")?;
        let fingerprint = STANDARD_NO_PAD.encode(session.host_key_hash(HashType::Sha256).unwrap_or_default());
        let encoded = STANDARD.encode(key);
        let revokes =
            |text: &str| lines(text).any(|fields| matches!(fields[..], ["@revoked", _, _, key, ..] if key == encoded));
        let file_with = |name: &str, is_sought: fn(CheckResult) -> bool| {
            self.file_where(|text| {
                KEY_TYPES.iter().any(|(key_type, _)| is_sought(check(session, text, name, key_type, key)))
            })
        };
        let vouches = |name: &str| file_with(name, |result| matches!(result, CheckResult::Match)).is_some();
        let fault = if let Some(file) = self.file_where(revokes) {
            KeyFault::Revoked(Some(file))
        } else if vouches(&self.entry) {
            return Ok(());
        } else if let Some(file) = file_with(&self.entry, |result| matches!(result, CheckResult::Mismatch)) {
            KeyFault::Changed(file)
        } else if vouches(&self.bare) {
            return Ok(());
        } else {
            KeyFault::Unknown { by_logging_in: None }
        };
        Err(login.distrusted(fault, Some(&fingerprint)))
    }
}

fn lines(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().map(|line| line.split_whitespace().collect())
}

/// Checks `key` against the entries of one type for exactly `name`. libssh2 gives up a whole file at
/// a line that it does not know, so it is fed a line at a time.
fn check(session: &Session, text: &str, name: &str, key_type: &str, key: &[u8]) -> CheckResult {
    let Ok(mut known) = session.known_hosts() else { return CheckResult::Failure };
    for fields in lines(text) {
        if let [hosts, found, key, ..] = fields[..]
            && found == key_type
        {
            let _ = known.read_str(&format!("{hosts} {found} {key}"), KnownHostFileKind::OpenSSH);
        }
    }
    known.check(name, key)
}
