//! The out-of-band TCP connection: lines of JSON, by which two sides agree, keep step, and tell
//! each other why they failed.

use crate::failure::{Failure, Result, Status};
use crate::os;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use socket2::{Domain, SockAddr, Socket, Type};
use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

const MAX_LINE_BYTES: usize = 1 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A peer's failure breaks transfers here. Its message that says why may arrive this much later.
const EXPLANATION_DELAY: Duration = Duration::from_millis(100);
/// A wait this long is reported, so that whoever ends a hung run learns where it hung.
pub const STALL_TIME: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
enum Frame {
    Message(String, Value),
    Failed(Failure),
}

/// Where a server listens: without an address, on all of IPv4 and IPv6.
#[derive(Clone, Copy, Debug)]
pub struct Listen {
    pub address: Option<IpAddr>,
    pub port: u16,
}

pub struct Listener(TcpListener);

impl Listener {
    pub fn open(Listen { address, port }: Listen) -> Result<Self> {
        let bind = |address: IpAddr| {
            let address = SocketAddr::new(address, port);
            let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
            if address.is_ipv6() {
                socket.set_only_v6(false)?;
            }
            socket.set_reuse_address(true)?;
            socket.bind(&address.into())?;
            socket.listen(1024)?;
            let listener = Self(socket.into());
            eprintln!("listening on {}", listener.address()?);
            io::Result::Ok(listener)
        };
        match address {
            Some(address) => bind(address),
            None => bind(Ipv6Addr::UNSPECIFIED.into()).or_else(|error| match error.kind() {
                ErrorKind::AddrInUse => Err(error),
                _ => bind(Ipv4Addr::UNSPECIFIED.into()),
            }),
        }
        .map_err(|error| Failure::setup(format!("cannot listen on port {port}: {error}")))
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    /// `peer` is what messages will call the other side.
    pub fn accept(&self, peer: &'static str) -> Result<OobSocket> {
        self.0
            .accept()
            .and_then(|(stream, _)| OobSocket::new(stream, peer))
            .map_err(|error| Failure::setup(format!("cannot accept the {peer}: {error}")))
    }

    pub fn accept_within(&self, peer: &'static str, limit: Duration) -> Result<Option<OobSocket>> {
        // A signal ends a wait early.
        let start = Instant::now();
        while !os::wait_readable(&self.0, limit.saturating_sub(start.elapsed())) {
            if start.elapsed() >= limit {
                return Ok(None);
            }
        }
        self.accept(peer).map(Some)
    }

    /// Like `accept`, but gives up when one of `others` fails or closes.
    pub fn accept_beside(&self, peer: &'static str, others: &mut [OobSocket]) -> Result<OobSocket> {
        loop {
            match self.accept_within(peer, Duration::from_millis(100))? {
                Some(oob) => return Ok(oob),
                None => others.iter_mut().try_for_each(OobSocket::check)?,
            }
        }
    }
}

pub struct OobSocket {
    stream: TcpStream,
    pub peer: &'static str,
    partial_line: Vec<u8>,
    inbox: VecDeque<(String, Value)>,
    /// Set once the peer has failed or disconnected.
    end: Option<Failure>,
    /// Whether a failure ends the process. It does not in `pingpong server`.
    pub fatal: bool,
    /// How long the peer may leave a wait unanswered; for ever if `None`.
    pub timeout: Option<Duration>,
    /// Whether a long wait goes unreported, because another socket reports it.
    pub quiet: bool,
}

/// How long one wait for a message has lasted.
#[derive(Default)]
pub struct WaitClock {
    since: Option<Instant>,
    reported: bool,
}

impl OobSocket {
    pub fn connect(target: impl ToSocketAddrs, name: &str, source: Option<IpAddr>, peer: &'static str) -> Result<Self> {
        let dial = |address: SocketAddr| {
            let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
            if let Some(source) = source {
                socket.bind(&SockAddr::from(SocketAddr::new(source, 0)))?;
            }
            socket.connect_timeout(&address.into(), CONNECT_TIMEOUT)?;
            Self::new(socket.into(), peer)
        };
        let nowhere = Err(io::Error::other("the name has no address"));
        target
            .to_socket_addrs()
            .and_then(|all| all.fold(nowhere, |oob, address| oob.or_else(|_| dial(address))))
            .map_err(|error| Failure::setup(format!("cannot reach the {peer} at {name}: {error}")))
    }

    fn new(stream: TcpStream, peer: &'static str) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        Ok(Self {
            stream,
            peer,
            partial_line: Vec::new(),
            inbox: VecDeque::new(),
            end: None,
            fatal: true,
            timeout: None,
            quiet: false,
        })
    }

    /// Our address on the network that is known to reach the peer.
    pub fn local_address(&self) -> Option<IpAddr> {
        Some(self.stream.local_addr().ok()?.ip().to_canonical())
    }

    /// The non-blocking socket itself, for raw data between out-of-band messages.
    pub fn stream(&self) -> &TcpStream {
        &self.stream
    }

    pub fn send(&mut self, topic: &str, body: &impl Serialize) -> Result<()> {
        let body = serde_json::to_value(body).expect("our messages have string keys");
        self.write(&Frame::Message(topic.into(), body)).map_err(|error| self.lost(error))
    }

    fn write(&mut self, frame: &Frame) -> io::Result<()> {
        let mut line = serde_json::to_vec(frame)?;
        line.push(b'\n');
        self.stream.set_nonblocking(false)?;
        let written = self.stream.write_all(&line);
        self.stream.set_nonblocking(true)?;
        written
    }

    pub fn try_receive<T: DeserializeOwned>(&mut self, topic: &str) -> Result<Option<T>> {
        self.read_available();
        let Some((received, body)) = self.inbox.pop_front() else {
            return self.end.clone().map_or(Ok(None), Err);
        };
        match serde_json::from_value(body) {
            Ok(body) if received == topic => Ok(Some(body)),
            _ => Err(Failure::setup(format!(
                "the {} sent `{received}` where `{topic}` was due: run one workload and one build on both sides",
                self.peer
            ))),
        }
    }

    /// Sleeps until the message comes; the fabric makes no progress meanwhile.
    pub fn receive<T: DeserializeOwned>(&mut self, topic: &str) -> Result<T> {
        let mut clock = WaitClock::default();
        loop {
            if let Some(body) = self.try_receive(topic)? {
                return Ok(body);
            }
            self.check_wait(&mut clock, topic)?;
            os::wait_readable(&self.stream, Duration::from_secs(1));
        }
    }

    /// One step of a wait for `topic`: reports a stall, and fails after the timeout.
    pub fn check_wait(&self, clock: &mut WaitClock, topic: &str) -> Result<()> {
        let waited = clock.since.get_or_insert_with(Instant::now).elapsed();
        if waited > STALL_TIME && !self.quiet && !std::mem::replace(&mut clock.reported, true) {
            eprintln!("nothing has completed for {STALL_TIME:?}; pending: the {}'s out-of-band `{topic}`", self.peer);
        }
        self.check_timeout(waited)
    }

    pub fn check_timeout(&self, waited: Duration) -> Result<()> {
        match self.timeout {
            Some(timeout) if waited >= timeout => Err(self.lost(format_args!("it was silent for {timeout:?}"))),
            _ => Ok(()),
        }
    }

    pub fn exchange<T: Serialize + DeserializeOwned>(&mut self, topic: &str, ours: &T) -> Result<T> {
        self.send(topic, ours)?;
        self.receive(topic)
    }

    /// Fails unless both sides were given the same `options`.
    pub fn agree(&mut self, options: &[(&str, String)]) -> Result<()> {
        let ours: Vec<_> = options.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
        let theirs = self.exchange("options", &ours)?;
        match ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs) {
            None => Ok(()),
            Some(((name, ours), (_, theirs))) => {
                Err(Failure::setup(format!("the sides disagree on {name}: {ours} here, {theirs} on the {}", self.peer)))
            }
        }
    }

    /// Fails if the peer has failed or gone.
    pub fn check(&mut self) -> Result<()> {
        self.read_available();
        self.end.clone().map_or(Ok(()), Err)
    }

    /// Runs `work`, and shares its failure with the peer.
    pub fn run<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        work(self).map_err(|failure| self.fail(failure))
    }

    /// Tells the peer of `failure`, and returns the true cause: a broken transfer is often only the
    /// result of a failure on the peer.
    pub fn fail(&mut self, mut failure: Failure) -> Failure {
        if failure.status == Status::Transfer {
            let start = Instant::now();
            while self.check().is_ok() && start.elapsed() < EXPLANATION_DELAY {
                os::wait_readable(&self.stream, EXPLANATION_DELAY);
            }
            failure = self.end.clone().unwrap_or(failure);
        }
        self.tell(&failure);
        if std::mem::take(&mut self.fatal) {
            failure.exit_soon();
        }
        failure
    }

    pub fn tell(&mut self, failure: &Failure) {
        // The peer may be gone already.
        let _ = self.write(&Frame::Failed(failure.clone()));
    }

    pub fn lost(&self, how: impl std::fmt::Display) -> Failure {
        Failure::transfer(format!("lost the {}: {how}", self.peer))
    }

    fn read_available(&mut self) {
        let mut chunk = [0; 1024];
        while self.end.is_none() {
            match self.stream.read(&mut chunk) {
                Ok(0) => self.end = Some(self.lost("it closed its out-of-band connection")),
                Ok(len) => self.parse(&chunk[..len]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => self.end = Some(self.lost(error)),
            }
        }
    }

    fn parse(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.partial_line.extend_from_slice(piece);
            if !piece.ends_with(b"\n") && self.partial_line.len() < MAX_LINE_BYTES {
                return;
            }
            match serde_json::from_slice(&std::mem::take(&mut self.partial_line)) {
                Ok(Frame::Message(topic, body)) => self.inbox.push_back((topic, body)),
                Ok(Frame::Failed(failure)) => {
                    self.end.get_or_insert(failure.at(self.peer));
                }
                Err(_) => {
                    let cause = format!("the {} does not speak fabcheck-workload's protocol", self.peer);
                    self.end.get_or_insert(Failure::setup(cause));
                }
            }
        }
    }
}
