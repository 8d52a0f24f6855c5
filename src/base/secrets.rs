//! Keeps secrets out of what is stored and shown.
//!
//! A variable's value is kept if the variable is known to shape a test, and masked otherwise.
//! [`Secrets`] also takes the likely secrets out of logs and messages.

use std::sync::LazyLock;

use fabcheck_agent::wire::Env;
use regex::Regex;

use super::digest::digest;
use super::quote::shell_line;

pub const MASK: &str = "***";
/// A shorter value would be found in too many innocent places.
const SHORTEST_SECRET: usize = 6;
const SHORTEST_TOKEN: usize = 12;

static SHAPES_A_TEST: LazyLock<Regex> = LazyLock::new(|| {
    let families =
        "FI|OFI|FABCHECK|FABTESTS|EFA|LD|LC|CUDA|GDRCOPY|NCCL|NEURON|RDMAV|IBV|MLX5|UCX|OMP|OMPI|MPICH|I_MPI|MALLOC";
    let names = "PATH|PYTHONPATH|LANG|TMPDIR|GLIBC_TUNABLES|GCOV_PREFIX|(A|L|T|UB)SAN_OPTIONS";
    Regex::new(&format!("^(({families})_.*|{names})$")).expect("the pattern is valid")
});

static NAMES_A_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i)token|secret|passw|passphrase|credential|(^|_)(api|access|auth|private)_?key|_key$")
        .expect("the pattern is valid")
});

pub fn is_masked(name: &str) -> bool {
    !SHAPES_A_TEST.is_match(name) || NAMES_A_SECRET.is_match(name)
}

pub fn masked(env: &Env) -> Env {
    env.iter().map(|(name, value)| (name.clone(), if is_masked(name) { MASK.into() } else { value.clone() })).collect()
}

/// Like [`masked`], with a short digest after each mask, for where unlike values must stay unlike.
pub fn labelled(env: &Env) -> Env {
    let label =
        |name, value: &String| if is_masked(name) { format!("{MASK}{}", digest(value, 2)) } else { value.clone() };
    env.iter().map(|(name, value)| (name.clone(), label(name, value))).collect()
}

/// A value of a suite's matrix, as it appears in the case's name. A variable's is kept unless it is likely a secret.
pub fn label(name: &str, value: &str) -> String {
    let is_variable = !name.contains(|c: char| c.is_ascii_lowercase());
    if is_variable && is_likely_secret(name, value) { format!("{MASK}{}", digest(value, 4)) } else { value.to_owned() }
}

fn is_named_secret(name: &str, value: &str) -> bool {
    NAMES_A_SECRET.is_match(name) && value.len() >= SHORTEST_SECRET
}

fn is_likely_secret(name: &str, value: &str) -> bool {
    let looks_like_token = value.len() >= SHORTEST_TOKEN
        && value.contains(|c: char| c.is_ascii_digit())
        && !value.contains(char::is_whitespace)
        && !value.starts_with('/');
    is_named_secret(name, value) || is_masked(name) && looks_like_token
}

/// `NAME=VALUE` as one word for a shell. A masked value is taken from the shell's own variable.
pub fn assignment(name: &str, value: &str) -> String {
    let is_identifier = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    match is_masked(name) {
        true if is_identifier => format!("{name}=\"${{{name}:?}}\""),
        true => shell_line([format!("{name}={MASK}")]),
        false => shell_line([format!("{name}={value}")]),
    }
}

/// Values that must not appear in any text.
#[derive(Debug, Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// From the variables that fabcheck sets, those named like a secret and masked ones that look like a token.
    /// From a `login` environment, only the first kind.
    pub fn add(&mut self, set: &Env, login: &Env) {
        let set = set.iter().filter(|(name, value)| is_likely_secret(name, value));
        let found = set.chain(login.iter().filter(|(name, value)| is_named_secret(name, value)));
        self.0.extend(found.map(|(_, value)| value.clone()));
        // The longest first, since one may hold another.
        self.0.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        self.0.dedup();
    }

    pub fn scrub(&self, text: &mut String) {
        for secret in &self.0 {
            if text.contains(secret) {
                *text = text.replace(secret, MASK);
            }
        }
    }

    /// Like [`Secrets::scrub`], for a message that may quote a line which was cut short within a secret.
    pub fn scrub_message(&self, text: &mut String) {
        self.scrub(text);
        // A path or a URL starts like many an innocent one.
        for secret in self.0.iter().filter(|secret| !secret.starts_with('/') && !secret.contains("://")) {
            let starts = (SHORTEST_SECRET..secret.len()).rev().filter_map(|end| secret.get(..end));
            if let Some(start) = starts.into_iter().find(|start| text.contains(start)) {
                *text = text.replace(start, MASK);
            }
        }
    }

    /// A log that holds no secret keeps its bytes, whatever they are.
    pub fn scrub_log(&self, log: &mut Vec<u8>) {
        if self.0.iter().any(|secret| String::from_utf8_lossy(log).contains(secret)) {
            let mut text = String::from_utf8_lossy(log).into_owned();
            self.scrub(&mut text);
            *log = text.into_bytes();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_shapes_a_test_is_kept() {
        for (name, word) in [
            ("FI_EFA_RUNT_SIZE", "FI_EFA_RUNT_SIZE=v"),
            ("LD_LIBRARY_PATH", "LD_LIBRARY_PATH=v"),
            ("MY_THING", "MY_THING=\"${MY_THING:?}\""),
            ("NCCL_AUTH_TOKEN", "NCCL_AUTH_TOKEN=\"${NCCL_AUTH_TOKEN:?}\""),
            ("A}$(b)", "'A}$(b)=***'"),
        ] {
            assert_eq!(assignment(name, "v"), word);
        }
    }

    #[test]
    fn secrets_leave_a_text_and_plain_words_stay() {
        let env = |pairs: &[(&str, &str)]| pairs.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect();
        let mut secrets = Secrets::default();
        secrets.add(
            &env(&[("MODE", "bandwidth"), ("HF", "hf_0a1b2c3d4e5f"), ("DB_PASSWORD", "sesame")]),
            &env(&[("AWS_SECRET_ACCESS_KEY", "wxyzwxyz"), ("HOSTNAME", "ip-10-0-0-123")]),
        );
        let mut text = "bandwidth hf_0a1b2c3d4e5f sesame wxyzwxyz ip-10-0-0-123".to_owned();
        secrets.scrub(&mut text);
        assert_eq!(text, "bandwidth *** *** *** ip-10-0-0-123");
        let mut cut = "(it said hf_0a1b2c3d)".to_owned();
        secrets.scrub_message(&mut cut);
        assert_eq!(cut, "(it said ***)");
    }
}
