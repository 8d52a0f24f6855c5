//! The messages between the shim and the broker: a tag, a big-endian length, and bytes.

use std::io::{self, Read, Write};

/// The broker's socket, which lies beside the shim.
pub const SOCKET: &str = "socket";
/// Names the announced command that a shim belongs to.
pub const CALL_VARIABLE: &str = "FABCHECK_CALL";
/// ssh's exit status for a fault of its own, and for a program that was killed.
pub const FAULT_STATUS: u8 = 255;

/// From the shim: one argument. From the broker: one for the real ssh, in place of the shim's.
pub const ARGUMENT: u8 = b'a';
/// From the shim, after the arguments: the value of [`CALL_VARIABLE`].
pub const CALL: u8 = b'c';
/// From the broker: what its own stdin is, as [`stdin_identity`] gives it. The shim answers with
/// the same tag and all of its input, or with [`REAL_SSH`] if that has no end in sight.
pub const STDIN: u8 = b'0';
pub const STDOUT: u8 = b'1';
pub const STDERR: u8 = b'2';
/// From the broker: the path of the ssh that is to take over.
pub const REAL_SSH: u8 = b'r';
/// From the broker: one byte, the exit status.
pub const EXIT: u8 = b'x';

pub fn write(mut to: impl Write, tag: u8, bytes: &[u8]) -> io::Result<()> {
    let len = u32::try_from(bytes.len()).map_err(io::Error::other)?;
    to.write_all(&[&[tag][..], &len.to_be_bytes(), bytes].concat())
}

pub fn read(mut from: impl Read) -> io::Result<(u8, Vec<u8>)> {
    let mut head = [0; 5];
    from.read_exact(&mut head)?;
    let [tag, len @ ..] = head;
    let mut bytes = vec![0; u32::from_be_bytes(len) as usize];
    from.read_exact(&mut bytes)?;
    Ok((tag, bytes))
}

/// Equal in two processes that have the same stdin.
pub fn stdin_identity() -> Vec<u8> {
    std::fs::read_link("/proc/self/fd/0").unwrap_or_default().into_os_string().into_encoded_bytes()
}
