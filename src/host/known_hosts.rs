//! Checks a host's key against OpenSSH's known_hosts files. An unknown key is refused.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use ssh2::{CheckResult, HashType, KnownHostFileKind, MethodType, Session};

use crate::config::hosts::{HostSpec, expand_home};
use crate::config::text;

/// Key types in the order preferred, each with the signature algorithms that use it.
const KEY_TYPES: [(&str, &str); 5] = [
    ("ssh-ed25519", "ssh-ed25519"),
    ("ecdsa-sha2-nistp256", "ecdsa-sha2-nistp256"),
    ("ecdsa-sha2-nistp384", "ecdsa-sha2-nistp384"),
    ("ecdsa-sha2-nistp521", "ecdsa-sha2-nistp521"),
    ("ssh-rsa", "rsa-sha2-512,rsa-sha2-256,ssh-rsa"),
];

pub struct KnownHosts<'a> {
    file: PathBuf,
    text: String,
    address: &'a str,
    port: u16,
}

impl<'a> KnownHosts<'a> {
    pub fn load(spec: &HostSpec, address: &'a str, port: u16) -> Result<Self, String> {
        let read = |file: &PathBuf| text::read(file, 64 << 20).map_err(|e| e.to_string());
        let file = spec.known_hosts.clone().unwrap_or_else(|| expand_home("~/.ssh/known_hosts".as_ref()));
        let text = match spec.known_hosts {
            Some(_) => read(&file)?,
            None => [&file, &"/etc/ssh/ssh_known_hosts".into()].map(|file| read(file).unwrap_or_default()).join("\n"),
        };
        Ok(Self { file, text, address, port })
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
        types.sort_by_cached_key(|(key_type, _)| {
            !matches!(self.check(session, key_type, b"no key"), CheckResult::Mismatch)
        });
        session.method_pref(MethodType::HostKey, &types.map(|(_, algorithms)| algorithms).join(","))
    }

    pub fn verify(&self, session: &Session) -> Result<(), String> {
        let (key, _) = session.host_key().ok_or("it offered no host key")?;
        let fingerprint = STANDARD_NO_PAD.encode(session.host_key_hash(HashType::Sha256).unwrap_or_default());
        let (file, address, port) = (self.file.display(), self.address, self.port);
        let offered = format!("the host key of {address} port {port} (SHA256:{fingerprint})");
        let encoded = STANDARD.encode(key);
        if self.lines().any(|fields| matches!(fields[..], ["@revoked", _, _, key, ..] if key == encoded)) {
            return Err(format!("{offered} is marked as revoked in {file}"));
        }
        let results = KEY_TYPES.map(|(key_type, _)| self.check(session, key_type, key));
        if results.iter().any(|result| matches!(result, CheckResult::Match)) {
            Ok(())
        } else if results.iter().any(|result| matches!(result, CheckResult::Mismatch)) {
            let entry = if port == 22 { address.to_owned() } else { format!("'[{address}]:{port}'") };
            Err(format!(
                "{offered} does not match the one in {file}\n  If the host was replaced, remove the old key: ssh-keygen -f {file} -R {entry}"
            ))
        } else {
            Err(format!(
                "{offered} is not in {file}\n  If that is its key, add it: ssh-keyscan -p {port} {address} >> {file}"
            ))
        }
    }
}
