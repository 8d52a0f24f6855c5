//! Finds the address at which one host reaches another: the one listens on all that it has, and the other dials them.

use std::fs;
use std::net::{IpAddr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

const DIAL_LIMIT: Duration = Duration::from_secs(2);

/// Equal for two processes that have the same network interfaces.
pub fn network() -> String {
    format!("{} {}", fabcheck_agent::sysfs::boot_id(), fs::read_link("/proc/self/ns/net").unwrap_or_default().display())
}

/// The addresses in the kernel's `fib_trie` and `if_inet6` that mean something to another host.
fn listed(fib_trie: &str, if_inet6: &str) -> Vec<IpAddr> {
    let lines = Vec::from_iter(fib_trie.lines().map(str::trim));
    let own = lines.windows(2).filter(|pair| pair[1] == "/32 host LOCAL");
    let v4 = own.filter_map(|pair| pair[0].strip_prefix("|-- ")?.parse().ok());
    let v6 = if_inet6.lines().filter_map(|line| u128::from_str_radix(line.get(..32)?, 16).ok());
    let mut all: Vec<IpAddr> = v4.chain(v6.map(|bits| Ipv6Addr::from(bits).into())).collect();
    all.retain(|address| match address {
        IpAddr::V4(address) => !address.is_loopback() && !address.is_link_local(),
        IpAddr::V6(address) => !address.is_loopback() && !address.is_unicast_link_local(),
    });
    all.sort();
    all.dedup();
    all
}

/// The one at which ssh came in is first. Behind NAT that is the private one.
fn own_addresses() -> Vec<IpAddr> {
    let table = |name: &str| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default();
    let mut all = listed(&table("fib_trie"), &table("if_inet6"));
    let by_ssh = std::env::var("SSH_CONNECTION").ok().and_then(|words| words.split(' ').nth(2)?.parse().ok());
    all.sort_by_key(|address| Some(*address) != by_ssh);
    all
}

pub fn listen() -> Vec<TcpListener> {
    own_addresses().into_iter().filter_map(|address| TcpListener::bind((address, 0)).ok()).collect()
}

/// The first of `sockets` that answers. An address that this host has too, as Docker's bridge is, leads nowhere.
pub fn dial(mut sockets: Vec<SocketAddr>) -> Option<SocketAddr> {
    let own = own_addresses();
    sockets.retain(|socket| !own.contains(&socket.ip()));
    let start = |socket| thread::spawn(move || TcpStream::connect_timeout(&socket, DIAL_LIMIT).map(|_| socket));
    Vec::from_iter(sockets.into_iter().map(start)).into_iter().find_map(|dialling| dialling.join().ok()?.ok())
}

#[test]
fn only_addresses_of_its_own_that_others_can_dial_are_listed() {
    let entry = |address: &str, kind: &str| format!("   |-- {address}\n      /32 {kind}\n");
    let own = ["10.0.0.7", "127.0.0.1", "169.254.0.9", "10.0.0.7"].map(|address| entry(address, "host LOCAL"));
    let v6 = "fe800000000000000000000000000001 02 40 20 80 eth0\nfd000000000000000000000000000007 02 40 00 80 eth0";
    let found = listed(&(own.concat() + &entry("10.0.0.255", "link BROADCAST")), v6);
    assert_eq!(Vec::from_iter(found.iter().map(IpAddr::to_string)), ["10.0.0.7", "fd00::7"]);
}
