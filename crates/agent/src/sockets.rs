//! Reads the kernel's table of listening sockets.

use std::fs;
use std::io;

use fabcheck_agent::netlink::{Netlink, bytes_at};
use rustix::net::AddressFamily;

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

/// The layouts are `inet_diag_req_v2` and `inet_diag_msg` of sock_diag(7). It fails without the tcp_diag module.
fn diagnose() -> io::Result<Vec<Socket>> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const IPPROTO_TCP: u8 = 6;
    let netlink = Netlink::open(rustix::net::netlink::SOCK_DIAG)?;
    let mut found = Vec::new();
    for family in [AddressFamily::INET, AddressFamily::INET6] {
        let mut request = [0; 56];
        request[..2].copy_from_slice(&[family.as_raw() as u8, IPPROTO_TCP]);
        request[4..8].copy_from_slice(&(1u32 << TCP_LISTEN).to_ne_bytes());
        found.extend(netlink.dump(SOCK_DIAG_BY_FAMILY, &request)?.iter().filter_map(|row| {
            let (port, inode) = (u16::from_be_bytes(bytes_at(row, 4)?), u32::from_ne_bytes(bytes_at(row, 68)?));
            Some(Socket { port, inode: inode.into() })
        }));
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
        assert_eq!(find(diagnose().unwrap()), find(from_proc("tcp", Some(TCP_LISTEN))));
    }
}
