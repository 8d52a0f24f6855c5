//! Dumps one of the kernel's tables through netlink(7).

use std::io;
use std::os::fd::OwnedFd;

use rustix::io::retry_on_intr;
use rustix::net::{AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, recv, send, socket_with};

const HEADER_BYTES: usize = 16;
/// `NLM_F_REQUEST | NLM_F_DUMP`.
const REQUEST_DUMP: u16 = 0x301;
const NLMSG_ERROR: u16 = 2;
const NLMSG_DONE: u16 = 3;
/// An attribute's type without `NLA_F_NESTED` and `NLA_F_NET_BYTEORDER`.
const TYPE_MASK: u16 = 0x3fff;

pub struct Netlink(OwnedFd);

impl Netlink {
    pub fn open(protocol: Protocol) -> io::Result<Self> {
        Ok(Self(socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, Some(protocol))?))
    }

    /// The body of each message that answers a request of this kind.
    pub fn dump(&self, kind: u16, body: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        let len = (HEADER_BYTES + body.len()) as u32;
        let request = [&len.to_ne_bytes()[..], &kind.to_ne_bytes(), &REQUEST_DUMP.to_ne_bytes(), &[0; 8], body];
        send(&self.0, &request.concat(), SendFlags::empty())?;
        let (mut bodies, mut buffer) = (Vec::new(), vec![0; 32 << 10]);
        loop {
            let (len, _) = retry_on_intr(|| recv(&self.0, &mut buffer[..], RecvFlags::empty()))?;
            let mut rest = &buffer[..len];
            while let (Some(size), Some(kind)) = (bytes_at(rest, 0), bytes_at(rest, 4)) {
                let size = u32::from_ne_bytes(size) as usize;
                let body = rest.get(HEADER_BYTES..size).ok_or(io::ErrorKind::InvalidData)?;
                if matches!(u16::from_ne_bytes(kind), NLMSG_DONE | NLMSG_ERROR) {
                    return match bytes_at(body, 0).map_or(0, i32::from_ne_bytes) {
                        0 => Ok(bodies),
                        status => Err(io::Error::from_raw_os_error(-status)),
                    };
                }
                bodies.push(body.to_vec());
                rest = rest.get(size.next_multiple_of(4)..).unwrap_or_default();
            }
        }
    }
}

pub fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// The value of each attribute of this type in a run of attributes.
pub fn attributes(mut rest: &[u8], wanted: u16) -> impl Iterator<Item = &[u8]> {
    let all = std::iter::from_fn(move || {
        let size = usize::from(u16::from_ne_bytes(bytes_at(rest, 0)?));
        let attribute = (u16::from_ne_bytes(bytes_at(rest, 2)?) & TYPE_MASK, rest.get(4..size)?);
        rest = rest.get(size.next_multiple_of(4)..).unwrap_or_default();
        Some(attribute)
    });
    all.filter(move |(kind, _)| *kind == wanted).map(|(_, value)| value)
}

pub fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}
