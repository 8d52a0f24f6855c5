//! Which port a fabtests server and its clients meet on, and what shows that the server is ready.

use std::time::Duration;

use fabcheck::base::side::Side;
use fabcheck::hosts::Sign;

use crate::command::Remote;
use crate::shell::Word;

/// The longest wait for a server that is sure to give a sign.
pub const SIGN_LIMIT: Duration = Duration::from_secs(20);
/// The wait for one that may give none, as on verbs. The suites sleep as long.
pub const BLIND_WAIT: Duration = Duration::from_secs(1);

/// These meet on a port that the common options do not set.
const OWN_PORT: [&str; 5] = ["fi_cm_data", "fi_msg_sockets", "fi_multinode", "fi_multinode_coll", "fi_ubertest"];
/// These open the out-of-band port unasked, in some release from 1.17 on. The only flags that move
/// it also make the fabric ignore `-s`, so they are not added.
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
const LONE_SERVER: &str = "sighandler_test";
/// Their servers listen on a socket, or map shared memory.
const VISIBLE_PROVIDERS: [&str; 6] = ["tcp", "net", "sockets", "udp", "shm", "sm2"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wiring {
    /// On a free out-of-band port, given with `-E` or `-b`.
    OutOfBand,
    /// On a free port of the fabric, given with `-B` and `-P`.
    InBand,
    /// As both. Before 1.19, each side binds the fabric's default port even if it meets out of band.
    Both,
    /// On the program's own port, so only one such test can run at a time.
    Fixed,
}

/// The free ports that one side is told of: those that its wiring moves.
#[derive(Debug, Clone, Copy, Default)]
pub struct Ports {
    pub out_of_band: Option<u16>,
    /// The server's port on the fabric.
    pub server: Option<u16>,
    pub client: Option<u16>,
}

impl Wiring {
    /// A command that runs alone keeps its way of meeting.
    pub fn of(server: &Remote, among_workers: bool) -> Self {
        let Some((program, arguments)) = server.program().split_first() else { return Self::Fixed };
        let name = program.value.rsplit('/').next().unwrap_or_default();
        let chose_port = |word: &Word| ["-E=", "-b=", "-B", "-P"].iter().any(|flag| word.value.starts_with(flag));
        if !name.starts_with("fi_") || OWN_PORT.contains(&name) || arguments.iter().any(chose_port) {
            Self::Fixed
        } else if arguments.iter().any(is_out_of_band) {
            // EFA has no ports.
            if among_workers && provider(server) != Some("efa") { Self::Both } else { Self::OutOfBand }
        } else if among_workers && !ALWAYS_OUT_OF_BAND.contains(&name) {
            Self::InBand
        } else {
            Self::Fixed
        }
    }

    pub fn moves_out_of_band_port(self) -> bool {
        matches!(self, Self::OutOfBand | Self::Both)
    }

    pub fn moves_port_of(self, side: Side) -> bool {
        self == Self::Both || (self, side) == (Self::InBand, Side::Server)
    }
}

impl Ports {
    pub fn apply(self, remote: &mut Remote, side: Side) {
        remote.edit_arguments(|arguments| {
            if let Some(port) = self.out_of_band {
                for word in arguments.iter_mut().filter(|word| is_out_of_band(word)) {
                    *word = Word::of(format!("{}={port}", word.value));
                }
            }
            let (own, peers) = if side == Side::Server { (self.server, None) } else { (self.client, self.server) };
            let flag = |flag: &str, port: Option<u16>| port.map(|port| [flag.to_owned(), port.to_string()]);
            arguments.splice(0..0, flag("-B", own).into_iter().chain(flag("-P", peers)).flatten().map(Word::of));
        });
    }

    pub fn sign(self, server: &Remote) -> Sign {
        if let Some(port) = self.out_of_band {
            return Sign::Port(port);
        }
        let words = server.program();
        let visible = provider(server).is_some_and(|provider| VISIBLE_PROVIDERS.contains(&provider))
            || words.first().is_some_and(|program| OWN_PORT.iter().any(|name| program.value.ends_with(name)))
            || words.iter().any(|word| word.value.starts_with("-E=") || word.value.starts_with("-b="));
        Sign::Any { wait_ms: if visible { SIGN_LIMIT } else { BLIND_WAIT }.as_millis() as u64 }
    }
}

/// Whether a line that starts no server or client of a test still needs the fixed ports.
pub fn is_lone_server(line: &str) -> bool {
    line.contains(LONE_SERVER)
}

/// The core provider.
fn provider(remote: &Remote) -> Option<&str> {
    remote.program().windows(2).rfind(|pair| pair[0].value == "-p")?[1].value.split(';').next()
}

fn is_out_of_band(word: &Word) -> bool {
    word.value == "-E" || word.value == "-b"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_program_gets_the_port_in_the_way_that_it_takes_one() {
        for (line, among_workers, wired) in [
            ("A=1 timeout 9 fi_rdm -p tcp -s b a", true, "A=1 timeout 9 fi_rdm -P 7 -p tcp -s b a"),
            ("fi_rdm -p tcp -s b a", false, "fi_rdm -p tcp -s b a"),
            ("/x/fi_rdm -b -p efa -E a", false, "/x/fi_rdm -b=6 -p efa -E=6 a"),
            ("fi_rdm -p efa -E a", true, "fi_rdm -p efa -E=6 a"),
            ("fi_rdm -p tcp -E a", false, "fi_rdm -p tcp -E=6 a"),
            ("fi_rdm -p tcp -E a", true, "fi_rdm -B 8 -P 7 -p tcp -E=6 a"),
            ("fi_av_xfer -p tcp a", true, "fi_av_xfer -p tcp a"),
            ("fi_rdm -E=5 a", true, "fi_rdm -E=5 a"),
            ("fi_multinode -n 3", true, "fi_multinode -n 3"),
            ("mine -E", true, "mine -E"),
            ("cd x && fi_rdm", true, "cd x && fi_rdm"),
        ] {
            let mut remote = Remote::parse(line);
            let wiring = Wiring::of(&remote, among_workers);
            let ports = Ports {
                out_of_band: wiring.moves_out_of_band_port().then_some(6),
                server: wiring.moves_port_of(Side::Server).then_some(7),
                client: wiring.moves_port_of(Side::Client).then_some(8),
            };
            ports.apply(&mut remote, Side::Client);
            assert_eq!(remote.argv("sh", None)[2], wired);
        }
    }

    #[test]
    fn only_a_server_without_a_sign_is_waited_for_blindly() {
        let sign = |line| Ports::default().sign(&Remote::parse(line));
        assert_eq!(sign("fi_rdm -p verbs"), Sign::Any { wait_ms: 1000 });
        assert_eq!(sign("fi_rdm -p 'tcp;ofi_rxm'"), Sign::Any { wait_ms: 20_000 });
    }
}
