//! The framed, versioned messages on the agent's stdin and stdout.
//!
//! A frame is two big-endian `u32` lengths, a JSON header `[id, message]`, and raw bytes. Every
//! reply carries the id of its request, so many requests can be open at once.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::owners::Owner;
use crate::sysfs::Snapshot;

/// Raised whenever a message changes. Only an agent that the user supplies can differ.
pub const VERSION: u32 = 5;

/// The largest header or payload, which bounds what a garbled length can allocate.
const MAX_PART_BYTES: usize = 64 << 20;

pub type Env = BTreeMap<String, String>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// The first request. Answered by [`Reply::Facts`].
    Hello(Hello),
    /// Keeps the agent alive. Answered by [`Reply::Done`].
    Ping,
    /// Starts a program; the payload is its stdin. The last reply is `Exited` or `NotStarted`.
    Spawn(Spawn),
    /// The payload is more stdin for the program of the same id. Not answered.
    Input,
    /// Answered by [`Reply::Library`].
    Identify { path: String },
    /// Notes who owns queue pairs until `Release`. Answered by [`Reply::Done`], and then by [`Reply::Owners`].
    Watch,
    /// Answered by [`Reply::Counters`].
    Counters,
    /// Takes the host's lock until `Release`. Answered by [`Reply::Done`] once it is held.
    Lock { exclusive: bool },
    /// Reserves a free TCP port until `Release`. Answered by [`Reply::Port`].
    Port,
    /// Listens at each of the host's addresses until `Release`. Answered by [`Reply::Sockets`].
    Listen,
    /// Answered by [`Reply::Sockets`], with the first of these that takes a connection, if one does.
    Dial(Vec<SocketAddr>),
    /// Stores the payload, if there is one, as a program in the cache. Answered by [`Reply::Path`],
    /// which is empty unless the program is there, and has this size.
    Install { name: String, bytes: u64 },
    /// Ends what the request of the same id started: a program, a lock, a port or a watch. Not answered.
    Release,
    /// Like `Release` for a program, but first takes its stacks.
    TimeOut,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub sysfs: PathBuf,
    /// The time that a login shell has to give its environment. Without one, programs get the agent's own.
    pub login_ms: Option<u64>,
    pub heartbeat_ms: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Spawn {
    pub argv: Vec<String>,
    /// Laid over the login environment.
    pub env: Env,
    pub ready: Option<Readiness>,
    /// Each stream's first and last this many bytes are sent. `None` sends everything.
    pub keep_bytes: Option<usize>,
    /// A variable to point at a scratch file, which is sent as [`Stream::Trace`] at the end.
    pub trace_var: Option<String>,
    /// Whether to tell, as [`Reply::Loaded`], which libfabric the program and its descendants load.
    pub note_libfabric: bool,
    /// Whether stdin stays open for [`Request::Input`]. All of stdout is then sent, whatever `keep_bytes` is.
    pub interactive: bool,
    /// The path of the library that records stacks, which are then sent as [`Reply::Stacks`].
    pub stacks_library: Option<String>,
}

/// Where one thread was at a crash or a timeout.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stack {
    pub pid: u32,
    /// Its name, which is the program's unless it has set one.
    pub thread: String,
    /// The signal, if it crashed.
    pub crash: Option<i32>,
    /// Innermost first.
    pub frames: Vec<String>,
}

/// A library as it is on a host's disk.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LibraryFile {
    /// With every link resolved.
    pub path: String,
    /// Of its contents, in hex.
    pub sha256: String,
}

/// What shows that a server can take its client.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Readiness {
    /// This TCP port has begun to listen.
    Port(u16),
    /// The program listens on TCP, has bound a UDP socket or has mapped a file in `/dev/shm`;
    /// failing all three, this much time has passed.
    Any { wait_ms: u64 },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Facts(Box<Facts>),
    Done,
    Failed(String),
    Counters(Snapshot),
    Port(u16),
    Sockets(Vec<SocketAddr>),
    Path(Option<String>),
    /// `None` if there is no such file.
    Library(Option<LibraryFile>),
    Owners(Vec<Owner>),
    NotStarted {
        missing: bool,
        cause: String,
    },
    Ready,
    /// The payload is the next bytes of the stream.
    Output(Stream),
    Omitted(Stream, u64),
    /// The paths by which a libfabric was loaded.
    Loaded(Vec<String>),
    Stacks(Vec<Stack>),
    Exited(Exit),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
    Trace,
}

/// How a program ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Status(i32),
    Signal(i32),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Facts {
    pub hostname: String,
    pub arch: String,
    pub kernel: String,
    /// Equal for two connections that read the same sysfs.
    pub identity: String,
    /// Equal for two hosts that have the same network interfaces.
    pub network: String,
    /// One kernel tick, by which the counter cache can outlive its `lifespan`.
    pub tick_us: u64,
    /// `None` is unlimited.
    pub memlock_bytes: Option<u64>,
    /// The product name in DMI, which on EC2 is the instance type.
    pub product: Option<String>,
    pub emulated: bool,
    pub env: Env,
}

pub struct Frame<M> {
    pub id: u64,
    pub message: M,
    pub payload: Vec<u8>,
}

pub fn write<M: Serialize>(to: &mut impl Write, id: u64, message: &M, payload: &[u8]) -> io::Result<()> {
    let header = serde_json::to_vec(&(id, message))?;
    let mut frame = Vec::with_capacity(8 + header.len() + payload.len());
    for part in [&header[..], payload] {
        frame.extend((checked_len(part.len())? as u32).to_be_bytes());
    }
    frame.extend(header);
    frame.extend(payload);
    to.write_all(&frame)?;
    to.flush()
}

pub fn read<M: DeserializeOwned>(from: &mut impl Read) -> io::Result<Frame<M>> {
    let mut parts = [Vec::new(), Vec::new()];
    for part in &mut parts {
        let mut len = [0; 4];
        from.read_exact(&mut len)?;
        *part = vec![0; checked_len(u32::from_be_bytes(len) as usize)?];
    }
    for part in &mut parts {
        from.read_exact(part)?;
    }
    let [header, payload] = parts;
    let (id, message) = serde_json::from_slice(&header)?;
    Ok(Frame { id, message, payload })
}

fn checked_len(len: usize) -> io::Result<usize> {
    if len > MAX_PART_BYTES {
        let text = format!("a message of {len} bytes is over the limit of {MAX_PART_BYTES}");
        return Err(io::Error::new(io::ErrorKind::InvalidData, text));
    }
    Ok(len)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_survives_the_trip() {
        let mut bytes = Vec::new();
        write(&mut bytes, 7, &Reply::Output(Stream::Stderr), b"\0\xff\n").unwrap();
        let frame: Frame<Reply> = read(&mut &bytes[..]).unwrap();
        assert_eq!((frame.id, &frame.payload[..]), (7, &b"\0\xff\n"[..]));
        assert!(matches!(frame.message, Reply::Output(Stream::Stderr)));
    }

    #[test]
    fn text_in_place_of_a_frame_is_refused_before_it_is_allocated() {
        let error = read::<Reply>(&mut &b"Welcome to the cluster\n"[..]).err().unwrap();
        assert_eq!(error.kind(), io::ErrorKind::InvalidData);
    }
}
