//! Gives a command of fabtests' own suites free ports, without changing the way in which its sides meet.

use super::Command;
use super::ports::{VISIBLE_PROVIDERS, is_out_of_band};
use crate::base::side::Side;

/// Which of a server's and its clients' ports are moved.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PortsToMove {
    /// The out-of-band port, given with `-E` or `-b`.
    OutOfBand,
    /// The server's port on the fabric, given with `-B` and `-P`.
    InBand,
    /// Those and the client's. Before 1.19, each side binds the fabric's default port even if it meets out of band.
    All,
    /// None, so the test needs its hosts alone.
    Nothing,
}

/// The free ports that one side is told of.
#[derive(Debug, Clone, Copy, Default)]
pub struct FreePorts {
    pub out_of_band: Option<u16>,
    /// The server's port on the fabric.
    pub server: Option<u16>,
    pub client: Option<u16>,
}

impl PortsToMove {
    /// The fabric's ports are moved only where other tests run at the same time.
    pub fn of(server: &[String], among_workers: bool) -> Self {
        let command = Command::find(server).filter(|command| command.start == 0);
        let Some(command) = command.filter(|command| !command.has_own_port() && !command.names_a_port()) else {
            return Self::Nothing;
        };
        if server.iter().any(|word| is_out_of_band(word)) {
            // EFA has no ports.
            if among_workers && command.core_provider() != Some("efa") { Self::All } else { Self::OutOfBand }
        } else if among_workers && !command.is_always_out_of_band() {
            Self::InBand
        } else {
            Self::Nothing
        }
    }

    pub fn has_out_of_band_port(self) -> bool {
        matches!(self, Self::OutOfBand | Self::All)
    }

    pub fn has_port_of(self, side: Side) -> bool {
        self == Self::All || (self, side) == (Self::InBand, Side::Server)
    }
}

impl FreePorts {
    /// The options to put after the program's name.
    pub fn options(self, side: Side) -> Vec<String> {
        let (own, peers) = if side == Side::Server { (self.server, None) } else { (self.client, self.server) };
        let option = |flag: &str, port: Option<u16>| port.map(|port| [flag.to_owned(), port.to_string()]);
        option("-B", own).into_iter().chain(option("-P", peers)).flatten().collect()
    }

    /// What to put in place of one of the program's arguments.
    pub fn replacement(self, argument: &str) -> Option<String> {
        self.out_of_band.filter(|_| is_out_of_band(argument)).map(|port| format!("{argument}={port}"))
    }

    /// Whether this server is sure to show that it is ready. On verbs, for one, it does not.
    pub fn shows_readiness(self, server: &[String]) -> bool {
        let is_visible = |command: Command<'_>| {
            command.core_provider().is_some_and(|provider| VISIBLE_PROVIDERS.contains(&provider))
                || command.has_own_port()
                || ["-E=", "-b="].iter().any(|flag| command.option(flag).is_some())
        };
        self.out_of_band.is_some() || Command::find(server).is_some_and(is_visible)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn each_program_gets_the_port_in_the_way_that_it_takes_one() {
        for (line, among_workers, expected) in [
            ("fi_rdm -p tcp -s b a", true, "fi_rdm -P 7 -p tcp -s b a"),
            ("fi_rdm -p tcp -s b a", false, "fi_rdm -p tcp -s b a"),
            ("/x/fi_rdm -b -p efa -E a", false, "/x/fi_rdm -b=6 -p efa -E=6 a"),
            ("fi_rdm -p efa -E a", true, "fi_rdm -p efa -E=6 a"),
            ("fi_rdm -p tcp -E a", false, "fi_rdm -p tcp -E=6 a"),
            ("fi_rdm -p tcp -E a", true, "fi_rdm -B 8 -P 7 -p tcp -E=6 a"),
            ("fi_av_xfer -p tcp a", true, "fi_av_xfer -p tcp a"),
            ("fi_rdm -E=5 a", true, "fi_rdm -E=5 a"),
            ("fi_multinode -n 3", true, "fi_multinode -n 3"),
            ("mine -E", true, "mine -E"),
        ] {
            let moved = PortsToMove::of(&words(line), among_workers);
            let ports = FreePorts {
                out_of_band: moved.has_out_of_band_port().then_some(6),
                server: moved.has_port_of(Side::Server).then_some(7),
                client: moved.has_port_of(Side::Client).then_some(8),
            };
            let mut client: Vec<_> =
                words(line).into_iter().map(|word| ports.replacement(&word).unwrap_or(word)).collect();
            client.splice(1..1, ports.options(Side::Client));
            assert_eq!(client.join(" "), expected);
        }
    }

    #[test]
    fn a_server_shows_readiness_by_its_provider_or_its_port() {
        for (line, shows) in
            [("fi_rdm -p verbs", false), ("fi_rdm -p verbs -E=5", true), ("fi_rdm -p tcp;ofi_rxm", true)]
        {
            assert_eq!(FreePorts::default().shows_readiness(&words(line)), shows, "{line}");
        }
    }
}
