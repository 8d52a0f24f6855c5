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

    /// Its words, changed so that the sides meet out of band on `port`, unless it has a port already.
    /// `unique` is a name that no other program on the host has.
    pub fn meeting_on(&self, port: &str, side: Side, unique: &str) -> Vec<String> {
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
