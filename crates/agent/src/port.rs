//! Picks free TCP ports, so that no two agents on a machine pick the same one.

use std::io;
use std::net::Ipv4Addr;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::{AtomicU32, Ordering};

/// Below Linux's ephemeral range, where an outgoing connection could take the port meanwhile.
const FIRST: u32 = 20_000;
const COUNT: u32 = 12_000;

pub struct Reserved {
    pub port: u16,
    /// An abstract socket named after the port: a claim that dies with its process.
    _claim: UnixDatagram,
}

pub fn reserve() -> io::Result<Reserved> {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    for _ in 0..COUNT {
        let offset = std::process::id().wrapping_mul(7919).wrapping_add(NEXT.fetch_add(1, Ordering::Relaxed));
        let port = (FIRST + offset % COUNT) as u16;
        let name = SocketAddr::from_abstract_name(format!("fabcheck-port-{port}"))?;
        if let Ok(claim) = UnixDatagram::bind_addr(&name)
            && is_free(port)
        {
            return Ok(Reserved { port, _claim: claim });
        }
    }
    Err(io::Error::other(format!("no TCP port from {FIRST} to {} is free", FIRST + COUNT - 1)))
}

/// Binds without listening, which would look like a ready server, and without `SO_REUSEADDR`,
/// which the server may not set either.
fn is_free(port: u16) -> bool {
    use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, socket_with};
    socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)
        .is_ok_and(|socket| bind(socket, &std::net::SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, port)).is_ok())
}
