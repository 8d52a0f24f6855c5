//! Reads the kernel's table of listening sockets.

use std::fs;
use std::io;

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, recv, send, socket_with};

const TCP_LISTEN: u32 = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Socket {
    pub port: u16,
    pub inode: u64,
}

/// sock_diag looks at listeners alone, where `/proc/net/tcp` walks every connection's hash slot.
pub fn tcp_listeners() -> Vec<Socket> {
    diagnose().unwrap_or_else(|_| from_proc("tcp", Some(TCP_LISTEN)))
}

pub fn udp_bound() -> Vec<Socket> {
    from_proc("udp", None)
}

fn from_proc(table: &str, state: Option<u32>) -> Vec<Socket> {
    let row = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let port = u16::from_str_radix(fields.get(1)?.rsplit_once(':')?.1, 16).ok()?;
        let found = u32::from_str_radix(fields.get(3)?, 16).ok()?;
        let inode = fields.get(9)?.parse().ok()?;
        state.is_none_or(|state| state == found).then_some(Socket { port, inode })
    };
    let text = ["", "6"].map(|family| fs::read_to_string(format!("/proc/net/{table}{family}")).unwrap_or_default());
    text.iter().flat_map(|text| text.lines()).filter_map(row).collect()
}

/// The layouts are `nlmsghdr`, `inet_diag_req_v2` and `inet_diag_msg` of sock_diag(7).
fn diagnose() -> io::Result<Vec<Socket>> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const REQUEST_DUMP: u16 = 0x301;
    const NLMSG_DONE: u16 = 3;
    const IPPROTO_TCP: u8 = 6;
    let socket =
        socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG))?;
    let mut found = Vec::new();
    let mut buffer = vec![0; 32 << 10];
    for family in [AddressFamily::INET, AddressFamily::INET6] {
        let mut request = [0; 72];
        request[0..4].copy_from_slice(&72u32.to_ne_bytes());
        request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
        request[6..8].copy_from_slice(&REQUEST_DUMP.to_ne_bytes());
        request[16..18].copy_from_slice(&[family.as_raw() as u8, IPPROTO_TCP]);
        request[20..24].copy_from_slice(&(1u32 << TCP_LISTEN).to_ne_bytes());
        send(&socket, &request, SendFlags::empty())?;
        'dump: loop {
            let (len, _) = recv(&socket, &mut buffer[..], RecvFlags::empty())?;
            let mut rest = &buffer[..len];
            while rest.len() >= 20 {
                let word = |at: usize| u32::from_ne_bytes([rest[at], rest[at + 1], rest[at + 2], rest[at + 3]]);
                let size = word(0) as usize;
                match u16::from_ne_bytes([rest[4], rest[5]]) {
                    // The dump's own status follows; it is an error without the tcp_diag module.
                    NLMSG_DONE if word(16) == 0 => break 'dump,
                    SOCK_DIAG_BY_FAMILY if (88..=rest.len()).contains(&size) => {
                        found.push(Socket { port: u16::from_be_bytes([rest[20], rest[21]]), inode: word(84).into() });
                    }
                    _ => return Err(io::ErrorKind::Unsupported.into()),
                }
                rest = rest.get(size.next_multiple_of(4)..).unwrap_or_default();
            }
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_tables_show_a_listener_alike() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let find = |table: Vec<Socket>| table.into_iter().find(|socket| socket.port == port).unwrap();
        assert_eq!(find(tcp_listeners()), find(from_proc("tcp", Some(TCP_LISTEN))));
    }
}
