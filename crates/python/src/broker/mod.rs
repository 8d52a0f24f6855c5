//! Serves the `ssh` calls of a pytest run over the engine's connections.
//!
//! The shim on PATH sends each call here. The plugin announces a test's server and clients before it
//! starts them, which is how they get a port of their own and a sign of readiness.

mod call;
mod meeting;
mod outbox;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Instant;

use fabcheck::base::cancel::Cancel;
use fabcheck::base::error::{Error, Result};
use fabcheck::base::side::Side;
use rustix::fs::{StatVfsMountFlags, statvfs};
use tempfile::TempDir;

use self::meeting::Meeting;
pub use self::meeting::{Judging, Start};
use crate::command::{Remote, Ssh, counters_read};
use crate::site::Site;
use crate::turns::{Turn, Turns};
use crate::wiring::{self, Ports, SIGN_LIMIT, Wiring};
use crate::{frame, locked};

const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/ssh"));

pub struct Broker {
    shared: Arc<Shared>,
    dir: TempDir,
}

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
    meetings: HashMap<u64, Arc<Meeting>>,
    announced: Vec<(Side, Arc<Meeting>)>,
    /// One for each announced call that has begun. It disconnects when the call has ended.
    calls: Vec<Receiver<()>>,
    /// Held for a lone server.
    turn: Option<Turn>,
}

impl Broker {
    pub fn start(site: Arc<Site>, real_ssh: Option<PathBuf>, turns: Option<PathBuf>) -> Result<Self> {
        let failed = |e: io::Error| Error::Harness(format!("cannot set up the ssh shim: {e}"));
        let dir = shim_dir().map_err(failed)?;
        let shim = File::options().write(true).create_new(true).mode(0o700).open(dir.path().join("ssh"));
        shim.and_then(|mut file| file.write_all(SHIM)).map_err(failed)?;
        let listener = UnixListener::bind(dir.path().join(frame::SOCKET)).map_err(failed)?;
        turns.into_iter().for_each(|path| _ = site.turns.set(Turns::new(path)));
        let shared = Arc::new(Shared {
            real_ssh: site.lab_ssh().or(real_ssh),
            site,
            test: Mutex::default(),
            closing: Cancel::default(),
        });
        let weak = Arc::downgrade(&shared);
        thread::spawn(move || {
            for shim in listener.incoming().flatten() {
                let Some(shared) = weak.upgrade() else { return };
                thread::spawn(move || shared.serve(&shim));
            }
        });
        Ok(Self { shared, dir })
    }

    /// The folder to put first on PATH.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Waits for the hold on the hosts, and the turn, that a `line` which calls ssh needs. That is done
    /// before the call starts, so that it does not count against the suite's timeouts.
    /// Says whether the line reads counters.
    pub fn admit(&self, line: &str, cancel: &Cancel) -> Result<bool> {
        let Shared { site, test, .. } = &*self.shared;
        if wiring::is_lone_server(line) {
            let turn = site.take_turn(cancel)?;
            locked(test).turn = turn;
        }
        let reads_counters = counters_read(line).is_some();
        site.hold(&[], reads_counters, cancel).map(|()| reads_counters)
    }

    /// Prepares the local shell's `line`, a call of ssh that starts one side of a `meeting`. Returns
    /// the value for the shim's variable, or `None` if the line is to run unannounced.
    pub fn announce(
        &self,
        line: &str,
        side: Side,
        meeting: u64,
        judging: Judging,
        cancel: &Cancel,
    ) -> Result<Option<usize>> {
        let Shared { site, test, .. } = &*self.shared;
        if side == Side::Server {
            // What only the real ssh can run keeps its own port.
            let ssh = Ssh::in_line(line);
            let wiring = ssh
                .as_ref()
                .map_or(Wiring::Fixed, |ssh| Wiring::of(&Remote::parse(&ssh.line), site.turns.get().is_some()));
            let mut reserved = Vec::new();
            let mut reserve = |wanted| -> Result<Option<u16>> {
                let Some(ssh) = ssh.as_ref().filter(|_| wanted) else { return Ok(None) };
                let (port, ticket) = site.host(&ssh.host, cancel)?.port(cancel)?;
                reserved.push(ticket);
                Ok(Some(port))
            };
            let ports = Ports {
                out_of_band: reserve(wiring.moves_out_of_band_port())?,
                server: reserve(wiring.moves_port_of(side))?,
                client: None,
            };
            let turn = if wiring == Wiring::Fixed { site.take_turn(cancel)? } else { None };
            let (tell, told) = mpsc::channel();
            let new = Meeting {
                wiring,
                ports,
                _reserved: reserved,
                turn: turn.into(),
                tell,
                told: told.into(),
                judging,
                failure: OnceLock::new(),
            };
            locked(test).meetings.insert(meeting, Arc::new(new));
        }
        let mut test = locked(test);
        let Some(meeting) = test.meetings.get(&meeting).cloned() else { return Ok(None) };
        test.announced.push((side, meeting));
        Ok(Some(test.announced.len() - 1))
    }

    /// Waits until the announced server can take its client, or has ended.
    pub fn await_server(&self, call: usize, cancel: &Cancel) -> Result<Start> {
        let Some((_, meeting)) = locked(&self.shared.test).announced.get(call).cloned() else {
            return Ok(Start::Assumed);
        };
        let told = cancel.recv(&locked(&meeting.told), Some(Instant::now() + SIGN_LIMIT))?;
        Ok(told.unwrap_or(Start::Assumed))
    }

    /// Ends the servers and clients that the test has left running, and waits for that.
    pub fn end_test(&self) {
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

/// A private folder that programs can run from, with a path short enough for a socket.
fn shim_dir() -> io::Result<TempDir> {
    let fit = |dir: &PathBuf| {
        dir.is_absolute()
            && dir.to_str().is_some_and(|text| text.len() < 70 && !text.contains(':'))
            && statvfs(dir).is_ok_and(|fs| !fs.f_flag.contains(StatVfsMountFlags::NOEXEC))
    };
    let mut builder = tempfile::Builder::new();
    builder.prefix("fabcheck-ssh-").permissions(fs::Permissions::from_mode(0o700));
    let candidates = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into(), "/dev/shm".into()];
    let made = candidates.into_iter().filter(fit).find_map(|dir| builder.tempdir_in(dir).ok());
    made.ok_or_else(|| io::Error::other("no temporary folder can be written and run from. Set TMPDIR to one"))
}
