//! How the server and the client of a fabtests program meet, and the options that move their ports.

use super::Command;
use crate::base::side::Side;

/// These do not take the common options, and meet on a port of their own.
pub const OWN_OPTIONS: [&str; 3] = ["fi_multinode", "fi_multinode_coll", "fi_ubertest"];
/// These take the common options, but meet on a port that those do not set.
const OWN_PORT: [&str; 2] = ["fi_cm_data", "fi_msg_sockets"];
/// These open the out-of-band port unasked, in some release from 1.17 on. The only options that move
/// it also make the fabric ignore `-s`.
const ALWAYS_OUT_OF_BAND: [&str; 10] = [
    "fi_av_xfer",
    "fi_dgram_pingpong",
    "fi_multi_ep",
    "fi_multi_recv",
    "fi_rdm_bw_mt",
    "fi_rdm_rma_trigger",
    "fi_rdm_stress",
    "fi_rdm_tagged_peek",
    "fi_unexpected_msg",
    "fi_unmap_mem",
];
/// The suites run this as a unit test, but it binds fabtests' default port.
pub const LONE_SERVER: &str = "sighandler_test";
/// Their servers listen on a socket, or map shared memory, which shows that they are ready.
pub const VISIBLE_PROVIDERS: [&str; 6] = ["tcp", "net", "sockets", "udp", "shm", "sm2"];

/// Whether the word is a bare option for an out-of-band port, to which `=PORT` can be added.
pub fn is_out_of_band(word: &str) -> bool {
    word == "-E" || word == "-b"
}

/// What a command must be told to meet its other side.
#[derive(Clone, Copy)]
pub struct Peer<'a> {
    pub side: Side,
    pub port: &'a str,
    /// Whether the command has that port in it already.
    pub has_port: bool,
    /// A name that no other program on the host has.
    pub unique: &'a str,
    /// The server's address, unless the command has it already.
    pub server: Option<&'a str>,
}

impl Command<'_> {
    /// Whether no common option moves the port on which it meets.
    pub fn has_own_port(&self) -> bool {
        OWN_OPTIONS.contains(&self.name()) || OWN_PORT.contains(&self.name())
    }

    pub fn is_always_out_of_band(&self) -> bool {
        ALWAYS_OUT_OF_BAND.contains(&self.name())
    }

    pub fn names_a_port(&self) -> bool {
        self.words.iter().any(|word| ["-E=", "-b=", "-B", "-P"].iter().any(|flag| word.starts_with(flag)))
    }

    /// Its words, with the provider, the out-of-band port and the server's address wherever it lacks them.
    pub fn completed(&self, provider: Option<&str>, peer: Option<Peer<'_>>) -> Vec<String> {
        let provider = provider.filter(|_| self.provider().is_none()).into_iter().flat_map(|provider| ["-p", provider]);
        let mut words: Vec<_> = self.words.iter().cloned().chain(provider.map(str::to_owned)).collect();
        let Some(peer) = peer else { return words };
        if !peer.has_port || words.iter().any(|word| is_out_of_band(word)) {
            words = Command { start: 0, words: &words }.with_out_of_band_port(peer);
        }
        words.extend(peer.server.filter(|_| peer.side == Side::Client).map(str::to_owned));
        words
    }

    fn with_out_of_band_port(&self, Peer { side, port, unique, .. }: Peer<'_>) -> Vec<String> {
        let mut words = self.words.to_vec();
        if let Some(bare) = words.iter_mut().find(|word| is_out_of_band(word)) {
            *bare += &format!("={port}");
        } else if self.names_a_port() || self.has_own_port() {
            return words;
        } else if self.name() == "fi_pingpong" {
            // It comes with libfabric itself, and has options of its own.
            words.extend([if side == Side::Server { "-B" } else { "-P" }.to_owned(), port.to_owned()]);
            return words;
        } else {
            words.push(format!("-E={port}"));
        }
        // The endpoints have a default port too, of which shm makes a name. Two on one machine collide.
        let own_port = match self.core_provider() {
            _ if self.names_a_port() => None,
            Some("tcp") => Some("0"),
            Some("shm") => Some(unique),
            _ => None,
        };
        words.extend(own_port.into_iter().flat_map(|port| ["-B".to_owned(), port.to_owned()]));
        words
    }
}
