//! Files that another process can open by path, and that no crash can leave behind.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;

use rustix::fs::{MemfdFlags, memfd_create};

/// A file in memory.
pub struct Scratch(File);

impl Scratch {
    pub fn new() -> io::Result<Self> {
        Ok(Self(memfd_create("fabcheck", MemfdFlags::CLOEXEC)?.into()))
    }

    pub fn path(&self) -> String {
        path_of(&self.0)
    }

    pub fn contents(self, limit_bytes: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.0.take(limit_bytes).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// Valid for as long as this process has `file` open.
pub fn path_of(file: &impl AsRawFd) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}
