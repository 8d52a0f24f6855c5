//! Serves the `ssh` calls of a pytest run over the engine's connections.
//!
//! The shim on PATH sends each [`call`] here. The plugin announces a test's server and clients before it starts them,
//! which makes them [`peers`] with a port of their own and a sign of readiness.

mod call;
mod outbox;
mod peers;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use fabcheck::base::cancel::Cancel;
use fabcheck::base::error::{Error, Result};
use fabcheck::base::side::Side;
use fabcheck::base::temp::SweptDir;
use fabcheck::engine::lease::Access;
use fabcheck::fabtests::free_ports::{FreePorts, PortsToMove};
use fabcheck::fabtests::ports::LONE_SERVER;

use self::call::{Call, READY_LIMIT};
pub use self::peers::ServerState;
use self::peers::{FailurePolicy, Peers};
use crate::command::{Remote, Ssh, counters_read};
use crate::journal::Finding;
use crate::site::Site;
use crate::{frame, locked};

const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/ssh"));

pub struct Broker {
    shared: Arc<Shared>,
    among_workers: bool,
    dir: SweptDir,
}

/// What the threads that serve calls have of the broker.
struct Shared {
    site: Arc<Site>,
    real_ssh: Option<PathBuf>,
    test: Mutex<Test>,
    /// Ends the calls that were not announced, which may be a wider fixture's and outlive a test.
    closing: Cancel,
}

/// What the running test has started.
#[derive(Default)]
struct Test {
    cancel: Cancel,
    /// By the number that the plugin gives a server and its clients.
    groups: HashMap<u64, Arc<Peers>>,
    announced: Vec<(Side, Arc<Peers>)>,
    /// One for each announced call that has begun. It disconnects when the call has ended.
    calls: Vec<Receiver<()>>,
}

impl Broker {
    pub fn start(site: Arc<Site>, real_ssh: Option<PathBuf>, among_workers: bool) -> Result<Self> {
        let failed = |e: io::Error| Error::Harness(format!("cannot set up the ssh shim: {e}"));
        let dir = SweptDir::new("fabcheck-ssh-").map_err(failed)?;
        let shim = File::options().write(true).create_new(true).mode(0o700).open(dir.path().join("ssh"));
        shim.and_then(|mut file| file.write_all(SHIM)).map_err(failed)?;
        let listener = UnixListener::bind(dir.path().join(frame::SOCKET)).map_err(failed)?;
        let real_ssh = site.lab_ssh().or(real_ssh);
        let shared = Arc::new(Shared { site, real_ssh, test: Mutex::default(), closing: Cancel::default() });
        let weak = Arc::downgrade(&shared);
        thread::spawn(move || {
            for shim in listener.incoming().flatten() {
                let Some(shared) = weak.upgrade() else { return };
                thread::spawn(move || shared.serve(&shim));
            }
        });
        Ok(Self { shared, among_workers, dir })
    }

    /// The folder to put first on PATH.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Waits for the lease that a `line` which calls ssh needs. That is done before the call starts, so that it does
    /// not count against the suite's timeouts.
    pub fn lease_for(&self, line: &str, cancel: &Cancel) -> Result<()> {
        let alone = line.contains(LONE_SERVER) || counters_read(line).is_some();
        self.shared.site.hold(&[], if alone { Access::Exclusive } else { Access::Shared }, cancel)
    }

    /// Prepares the local shell's `line`, a call of ssh that starts one side of a `group`. Returns the value for the
    /// shim's variable, or `None` if the line is to run unannounced.
    pub fn announce(
        &self,
        line: &str,
        side: Side,
        group: u64,
        fails_as_one: bool,
        cancel: &Cancel,
    ) -> Result<Option<usize>> {
        let peers = (side == Side::Server).then(|| self.peers_of(line, fails_as_one, cancel)).transpose()?;
        let mut test = locked(&self.shared.test);
        test.groups.extend(peers.map(|peers| (group, Arc::new(peers))));
        let Some(peers) = test.groups.get(&group).cloned() else { return Ok(None) };
        test.announced.push((side, peers));
        Ok(Some(test.announced.len() - 1))
    }

    fn peers_of(&self, server_line: &str, fails_as_one: bool, cancel: &Cancel) -> Result<Peers> {
        let site = &self.shared.site;
        // What only the real ssh can run keeps its own port.
        let ssh = Ssh::in_line(server_line).filter(|ssh| !ssh.needs_real_ssh);
        let server = ssh.as_ref().map(|ssh| Remote::parse(&ssh.line).program()).unwrap_or_default();
        let moved = PortsToMove::of(&server, self.among_workers);
        if moved == PortsToMove::Nothing {
            site.hold(&[], Access::Exclusive, cancel)?;
        }
        let mut reserved = Vec::new();
        let mut reserve = |wanted| -> Result<Option<u16>> {
            let Some(ssh) = ssh.as_ref().filter(|_| wanted) else { return Ok(None) };
            let (port, ticket) = site.host(&ssh.host, cancel)?.port(cancel)?;
            reserved.push(ticket);
            Ok(Some(port))
        };
        let ports = FreePorts {
            out_of_band: reserve(moved.has_out_of_band_port())?,
            server: reserve(moved.has_port_of(Side::Server))?,
            client: None,
        };
        // Where the server gives no sign, a client may come too early, and the suite then starts it again.
        let kind = if fails_as_one { FailurePolicy::Strict } else { FailurePolicy::Lenient };
        Ok(Peers::new(kind, fails_as_one && ports.shows_readiness(&server), moved, ports, reserved))
    }

    /// Waits until the announced server can take its client, or has ended.
    pub fn await_server(&self, call: usize, cancel: &Cancel) -> Result<ServerState> {
        let Some((_, peers)) = locked(&self.shared.test).announced.get(call).cloned() else {
            return Ok(ServerState::Assumed);
        };
        let told = cancel.recv(&locked(&peers.started.1), Some(Instant::now() + READY_LIMIT))?;
        Ok(told.unwrap_or(ServerState::Assumed))
    }

    /// Judges the servers and clients that have ended. If the test has ended too, the rest are stopped first.
    pub fn judge(&self, test_has_ended: bool, cancel: &Cancel) -> Result<()> {
        let Shared { site, test, .. } = &*self.shared;
        let announced = locked(test).announced.clone();
        if test_has_ended {
            self.end_test();
        }
        for (_, peers) in announced {
            match peers.judge(site, cancel) {
                Err(e @ Error::Interrupted(_)) => return Err(e),
                Err(e) => locked(&site.journal).add_finding(Finding::CouldNotTell, e),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    fn end_test(&self) {
        let test = std::mem::take(&mut *locked(&self.shared.test));
        test.cancel.cancel();
        test.calls.into_iter().for_each(|call| call.recv().unwrap_or_default());
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.shared.closing.cancel();
        self.end_test();
    }
}

impl Shared {
    fn serve(&self, shim: &UnixStream) {
        let Ok((arguments, call)) = call::read_request(shim) else { return };
        let (_running, ended) = mpsc::channel();
        let mut test = locked(&self.test);
        let (side, peers) = call.and_then(|call| test.announced.get(call).cloned()).unzip();
        let cancel = &if side.is_some() { test.cancel.clone() } else { self.closing.clone() };
        test.calls.extend(side.map(|_| ended));
        drop(test);
        let peers = &peers.unwrap_or_else(|| Arc::new(Peers::lone()));
        Call { site: &self.site, real_ssh: self.real_ssh.as_deref(), shim, side, peers, cancel }.serve(arguments);
    }
}
