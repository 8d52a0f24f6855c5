//! The ssh2 transport: one libssh2 session, bridged to a socket by a thread.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use ssh2::{BlockDirections, Channel, ErrorCode, Session};

use super::known_hosts::KnownHosts;
use super::login::{Login, USUAL_KEYS, existing, with_suffix};
use crate::base::text;
use crate::hosts::pipe::{self, Pipe, StderrTail, StderrTailWriter};
use crate::spec::hosts::HostSpec;

const TIMED_OUT: ErrorCode = ErrorCode::Session(-9);
const KEY_REFUSED: ErrorCode = ErrorCode::Session(-18);

pub enum Opened {
    Pipe(Pipe),
    /// The host took no key, or has no cipher or key exchange in common with libssh2. With the message for that.
    Refused(String),
}

pub fn open(spec: &HostSpec, login: &Login, known: &KnownHosts, command: &str) -> Result<Opened, String> {
    let (address, port) = (&login.address, login.port);
    let timeout = pipe::connect_timeout(spec);
    let broken = |e: &dyn std::fmt::Display| format!("ssh to {address} port {port} failed: {e}");
    let failed = |e: ssh2::Error| match e.code() {
        TIMED_OUT => login.silent(timeout),
        _ => broken(&e.message()),
    };

    let tcp = connect(address, port, timeout).map_err(|e| login.unreachable(e))?;
    let mut session = Session::new().map_err(failed)?;
    session.set_tcp_stream(tcp.try_clone().map_err(|e| broken(&e))?);
    session.set_timeout(timeout.as_millis().try_into().unwrap_or(u32::MAX));
    match known.prefer(&session).and_then(|()| session.handshake()) {
        Err(e) if e.code() != TIMED_OUT => return Ok(Opened::Refused(failed(e))),
        shaken => shaken.map_err(failed)?,
    }
    known.verify(&session, login)?;
    if let Err(refusal) = authenticate(&session, login) {
        return Ok(Opened::Refused(refusal));
    }
    let mut channel = session.channel_session().map_err(failed)?;
    channel.exec(command).map_err(failed)?;

    let (stream, local) = UnixStream::pair().map_err(|e| broken(&e))?;
    let (stderr, writer) = StderrTail::new();
    thread::spawn(move || {
        if let Err(e) = pump(&session, &mut channel, &tcp, &local, &writer) {
            writer.push(format!("\n{e}").as_bytes());
        }
        // Closing the socket first keeps libssh2 from waiting for a peer that may be gone.
        let _ = tcp.shutdown(std::net::Shutdown::Both);
    });
    Ok(Opened::Pipe(Pipe { stream, stderr, carrier: None, address: None }))
}

fn connect(address: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    let mut last = io::Error::other("the name has no address");
    for candidate in (address, port).to_socket_addrs()? {
        match TcpStream::connect_timeout(&candidate, timeout) {
            Ok(tcp) => return tcp.set_nodelay(true).map(|()| tcp),
            Err(e) => last = e,
        }
    }
    Err(last)
}

fn authenticate(session: &Session, login: &Login) -> Result<(), String> {
    let user = &login.user;
    let files = if login.identities.is_empty() { existing(&USUAL_KEYS) } else { login.identities.clone() };
    let mut tried = Vec::new();
    let mut with_file = |key: &PathBuf| {
        let result = std::fs::File::open(key).map_err(|e| e.to_string()).and_then(|_| {
            session.userauth_pubkey_file(user, None, key, None).map_err(|e| match e.code() {
                KEY_REFUSED => "not accepted".to_owned(),
                _ => e.message().to_owned(),
            })
        });
        result.map_err(|cause| tried.push(format!("{}: {cause}", key.display()))).is_ok()
    };
    let mut agent_keys = 0;
    let mut with_agent = || -> Result<bool, ssh2::Error> {
        let mut agent = session.agent()?;
        agent.connect()?;
        agent.list_identities()?;
        // A server allows only a few tries, so the keys that were asked for come first.
        let (mut keys, others): (Vec<_>, Vec<_>) =
            agent.identities()?.into_iter().partition(|key| files.iter().any(|file| is_key_of(file, key.blob())));
        if login.settings.get("identitiesonly") != Some("yes") {
            keys.extend(others);
        }
        agent_keys = keys.len();
        Ok(keys.iter().any(|key| agent.userauth(user, key).is_ok()))
    };
    if login.identities.iter().any(&mut with_file)
        || with_agent().unwrap_or(false)
        || login.identities.is_empty() && files.iter().any(&mut with_file)
    {
        return Ok(());
    }
    tried.push(format!("{agent_keys} keys in ssh-agent"));
    Err(login.refused(&tried.join("; ")))
}

/// Whether `public` is in `file` or in its `.pub`. OpenSSH's private key files hold it unencrypted.
fn is_key_of(file: &Path, public: &[u8]) -> bool {
    [file.to_owned(), with_suffix(file, ".pub")].iter().filter_map(|file| text::read(file, text::MAX_BYTES).ok()).any(
        |text| {
            let body: String = text.lines().filter(|line| !line.starts_with('-')).collect();
            text.contains(&STANDARD.encode(public))
                || STANDARD
                    .decode(body)
                    .is_ok_and(|bytes| bytes.windows(public.len().max(1)).any(|part| part == public))
        },
    )
}

/// `None` where the call would block.
fn moved(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(e) if matches!(e.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        other => other.map(Some),
    }
}

/// A libssh2 session cannot be read and written from two threads, so this one does both.
fn pump(
    session: &Session,
    channel: &mut Channel,
    tcp: &TcpStream,
    mut local: &UnixStream,
    stderr: &StderrTailWriter,
) -> io::Result<()> {
    session.set_blocking(false);
    local.set_nonblocking(true)?;
    let mut buffer = vec![0; 32 << 10];
    let (mut upward, mut downward) = (Vec::new(), Vec::new());
    let (mut local_open, mut eof_sent) = (true, false);
    loop {
        let mut progress = false;
        if upward.is_empty()
            && local_open
            && let Some(len) = moved(local.read(&mut buffer))?
        {
            upward.extend(&buffer[..len]);
            local_open = len > 0;
        }
        if !upward.is_empty()
            && let Some(len @ 1..) = moved(channel.write(&upward))?
        {
            upward.drain(..len);
            progress = true;
        }
        if !local_open && !eof_sent {
            eof_sent = moved(channel.send_eof().map(|()| 0).map_err(Into::into))?.is_some();
        }
        if downward.is_empty()
            && let Some(len) = moved(channel.read(&mut buffer))?
        {
            downward.extend(&buffer[..len]);
        }
        if let Some(len @ 1..) = moved(channel.stderr().read(&mut buffer))? {
            stderr.push(&buffer[..len]);
            progress = true;
        }
        if !downward.is_empty()
            && let Some(len) = moved(local.write(&downward))?
        {
            downward.drain(..len);
            progress = true;
        }
        // sshd leaves Nagle's algorithm on without a terminal, so a delayed ACK would cost 40 ms.
        let _ = rustix::net::sockopt::set_tcp_quickack(tcp, true);
        if progress || downward.is_empty() && channel.read_window().available > 0 {
            continue;
        }
        if downward.is_empty() && channel.eof() {
            return Ok(());
        }
        let when = |wanted: bool, flag| if wanted { flag } else { PollFlags::empty() };
        let sending = matches!(session.block_directions(), BlockDirections::Outbound | BlockDirections::Both);
        let mut fds = [
            PollFd::new(tcp, PollFlags::IN | when(sending, PollFlags::OUT)),
            PollFd::new(
                &local,
                when(upward.is_empty() && local_open, PollFlags::IN) | when(!downward.is_empty(), PollFlags::OUT),
            ),
        ];
        let _ = poll(&mut fds, Some(&Timespec { tv_sec: 0, tv_nsec: 200_000_000 }));
        if fds[1].revents().contains(PollFlags::HUP) {
            return Ok(());
        }
    }
}
