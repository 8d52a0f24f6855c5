//! The programs and libraries that fabcheck carries, and those that a user supplies in their place.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::base::digest::digest;
use crate::base::text;

#[derive(Clone)]
pub struct Payload {
    pub file: &'static str,
    hash: Cow<'static, str>,
    pub bytes: Cow<'static, [u8]>,
}

include!(concat!(env!("OUT_DIR"), "/payloads.rs"));

impl Payload {
    const fn embedded(file: &'static str, hash: &'static str, bytes: &'static [u8]) -> Self {
        Self { file, hash: Cow::Borrowed(hash), bytes: Cow::Borrowed(bytes) }
    }

    /// The file of the same name in `dir`.
    pub fn supplied_in(&self, dir: &Path) -> Result<Self, String> {
        let bytes = text::read_bytes(&dir.join(self.file), 256 << 20).map_err(|e| e.to_string())?;
        let hash = digest(&bytes, 32);
        Ok(Self { file: self.file, hash: hash.into(), bytes: bytes.into() })
    }

    /// Its name in a host's cache, where builds must not be taken for each other.
    pub fn cache_name(&self) -> String {
        format!("{}-{}", self.file, &self.hash[..24])
    }

    /// The ELF machine, as `uname -m` names it.
    pub fn arch(&self) -> &'static str {
        match (self.bytes.get(..4), self.bytes.get(18..20)) {
            (Some(b"\x7fELF"), Some([62, 0])) => "x86_64",
            (Some(b"\x7fELF"), Some([183, 0])) => "aarch64",
            (Some(b"\x7fELF"), Some([21, 0])) => "ppc64le",
            (Some(b"\x7fELF"), Some([243, 0])) => "riscv64",
            _ => "an unknown architecture",
        }
    }

    pub fn write_into(&self, dir: &Path) -> io::Result<PathBuf> {
        let path = dir.join(self.file);
        File::options().write(true).create_new(true).mode(0o755).open(&path)?.write_all(&self.bytes)?;
        Ok(path)
    }
}
