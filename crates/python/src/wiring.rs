//! Which port a fabtests server and its clients meet on, and what shows that the server is ready.

use std::time::Duration;

use fabcheck::host::Sign;
use fabcheck::side::Side;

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
const ALWAYS_OUT_OF_BAND: [&str; 11] = [
    "fi_av_xfer",
    "fi_bw",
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
/// Their servers listen on a socket, or map shared memory.
const VISIBLE_PROVIDERS: [&str; 6] = ["tcp", "net", "sockets", "udp", "shm", "sm2"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wiring {
    /// On a free out-of-band port, given with `-E` or `-b`.
    OutOfBand,
    /// On a free port of the fabric, given with `-B` and `-P`.
    InBand,
    /// On the program's own port, so only one such test can run at a time.
    Fixed,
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
            Self::OutOfBand
        } else if among_workers && !ALWAYS_OUT_OF_BAND.contains(&name) {
            Self::InBand
        } else {
            Self::Fixed
        }
    }

    pub fn apply(self, remote: &mut Remote, side: Side, port: u16) {
        remote.edit_arguments(|arguments| match self {
            Self::OutOfBand => {
                for word in arguments.iter_mut().filter(|word| is_out_of_band(word)) {
                    *word = Word::of(format!("{}={port}", word.value));
                }
            }
            Self::InBand => {
                let flag = if side == Side::Server { "-B" } else { "-P" };
                arguments.splice(0..0, [flag.to_owned(), port.to_string()].map(Word::of));
            }
            Self::Fixed => {}
        });
    }

    pub fn sign(self, server: &Remote, port: u16) -> Sign {
        if self == Self::OutOfBand {
            return Sign::Port(port);
        }
        let words = server.program();
        let provider =
            words.windows(2).rfind(|pair| pair[0].value == "-p").and_then(|pair| pair[1].value.split(';').next());
        let visible = provider.is_some_and(|provider| VISIBLE_PROVIDERS.contains(&provider))
            || words.first().is_some_and(|program| OWN_PORT.iter().any(|name| program.value.ends_with(name)))
            || words.iter().any(|word| word.value.starts_with("-E=") || word.value.starts_with("-b="));
        Sign::Any { wait_ms: if visible { SIGN_LIMIT } else { BLIND_WAIT }.as_millis() as u64 }
    }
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
            ("/x/fi_rdm -b -p efa -E a", false, "/x/fi_rdm -b=7 -p efa -E=7 a"),
            ("fi_av_xfer -p tcp a", true, "fi_av_xfer -p tcp a"),
            ("fi_rdm -E=5 a", true, "fi_rdm -E=5 a"),
            ("fi_multinode -n 3", true, "fi_multinode -n 3"),
            ("mine -E", true, "mine -E"),
            ("cd x && fi_rdm", true, "cd x && fi_rdm"),
        ] {
            let mut remote = Remote::parse(line);
            Wiring::of(&remote, among_workers).apply(&mut remote, Side::Client, 7);
            assert_eq!(remote.argv("sh", None)[2], wired);
        }
    }

    #[test]
    fn only_a_server_without_a_sign_is_waited_for_blindly() {
        let sign = |line| Wiring::Fixed.sign(&Remote::parse(line), 0);
        assert_eq!(sign("fi_rdm -p verbs"), Sign::Any { wait_ms: 1000 });
        assert_eq!(sign("fi_rdm -p 'tcp;ofi_rxm'"), Sign::Any { wait_ms: 20_000 });
    }
}
