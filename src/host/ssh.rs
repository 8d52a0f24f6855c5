//! The ssh2 transport: one libssh2 session, bridged to a socket by a thread.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use ssh2::{BlockDirections, Channel, Session};

use super::known_hosts::KnownHosts;
use super::transport::{self, Pipe, Tail, TailWriter};
use crate::config::hosts::{HostSpec, expand_home};

/// This user's name, from the user database as ssh takes it; `$USER` is often unset or stale.
pub fn own_user() -> &'static str {
    static USER: LazyLock<String> = LazyLock::new(|| {
        let output = Command::new("id").arg("-un").output().ok().filter(|output| output.status.success());
        output.map_or_else(
            || std::env::var("USER").unwrap_or_default(),
            |output| String::from_utf8_lossy(&output.stdout).trim().to_owned(),
        )
    });
    &USER
}

pub fn open(spec: &HostSpec, command: &str) -> Result<Pipe, String> {
    let (address, port) = (spec.address(), spec.port.unwrap_or(22));
    let timeout = transport::connect_timeout(spec);
    let broken = |e: &dyn std::fmt::Display| format!("ssh to {address} port {port} failed: {e}");
    let failed = |e: ssh2::Error| broken(&e.message());

    let known = KnownHosts::load(spec, address, port)?;
    let tcp = connect(address, port, timeout).map_err(|e| {
        format!("cannot connect to {address} port {port}: {e}\n  Check `address` and `port`, and that the host is up and lets ssh in.")
    })?;
    let mut session = Session::new().map_err(failed)?;
    session.set_tcp_stream(tcp.try_clone().map_err(|e| broken(&e))?);
    session.set_timeout(timeout.as_millis().try_into().unwrap_or(u32::MAX));
    known.prefer(&session).and_then(|()| session.handshake()).map_err(failed)?;
    known.verify(&session)?;
    authenticate(&session, spec)?;
    let mut channel = session.channel_session().map_err(failed)?;
    channel.exec(command).map_err(failed)?;

    let (stream, local) = UnixStream::pair().map_err(|e| broken(&e))?;
    let (stderr, writer) = Tail::new();
    thread::spawn(move || {
        if let Err(e) = pump(&session, &mut channel, &tcp, &local, &writer) {
            writer.push(format!("\n{e}").as_bytes());
        }
        // Closing the socket first keeps libssh2 from waiting for a peer that may be gone.
        let _ = tcp.shutdown(std::net::Shutdown::Both);
    });
    Ok(Pipe { stream, stderr, carrier: None })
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

fn authenticate(session: &Session, spec: &HostSpec) -> Result<(), String> {
    let user = spec.user.as_deref().unwrap_or_else(|| own_user());
    let mut tried = Vec::new();
    let mut with_file = |key: &PathBuf| {
        let result = std::fs::File::open(key).map_err(|e| e.to_string()).and_then(|_| {
            session.userauth_pubkey_file(user, None, key, None).map_err(|e| match e.code() {
                ssh2::ErrorCode::Session(-18) => "not accepted".to_owned(),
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
        let keys = agent.identities()?;
        agent_keys = keys.len();
        Ok(keys.iter().any(|key| agent.userauth(user, key).is_ok()))
    };
    let usual = ["id_ed25519", "id_ecdsa", "id_rsa"].map(|name| expand_home(format!("~/.ssh/{name}").as_ref()));
    if spec.identity.iter().any(&mut with_file)
        || with_agent().unwrap_or(false)
        || spec.identity.is_none() && usual.iter().filter(|key| key.exists()).any(&mut with_file)
    {
        return Ok(());
    }
    tried.push(format!("{agent_keys} keys in ssh-agent"));
    Err(format!(
        "no key lets `{user}` log in ({})\n  Set `user` and `identity`. A key with a passphrase must be in ssh-agent.",
        tried.join("; ")
    ))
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
    stderr: &TailWriter,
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
