//! The two ssh transports, and the choice between them.
//!
//! libssh2 needs no process and is the default. OpenSSH's client takes over wherever the user's
//! configuration or keys ask for more than libssh2 can do.

mod account;
mod config;
mod known_hosts;
mod libssh2;
mod login;
mod openssh;

pub use self::account::own_user;
use self::known_hosts::KnownHosts;
use self::libssh2::Opened;
use self::login::Login;
use super::pipe::{self, Pipe};
use crate::base::cancel::Cancel;
use crate::spec::hosts::{HostSpec, Transport};

/// Runs `command` in the user's login shell on the host.
pub fn open(spec: &HostSpec, command: &str, cancel: &Cancel) -> Result<Pipe, String> {
    let login = Login::resolve(spec, cancel)?;
    let own = (spec.clone(), login.clone(), command.to_owned());
    // Name lookup and libssh2 block.
    let opened = pipe::interruptibly(cancel, move || {
        let (spec, login, command) = own;
        let known = for_libssh2(&spec, &login)?;
        let Login { address, port, user, proxied, .. } = &login;
        tracing::debug!(host = spec.name, address, port, user, proxied, libssh2 = known.is_some(), "logging in");
        known.map(|known| libssh2::open(&spec, &login, &known, &command)).transpose()
    })?;
    let by_openssh = || openssh::open(spec, &login, command, cancel);
    let pipe = match opened {
        Some(Opened::Pipe(pipe)) => pipe,
        Some(Opened::Refused(refusal)) if spec.transport.is_some() => return Err(refusal),
        // ssh has more algorithms, and more ways in than keys: a stock configuration turns on Kerberos.
        Some(Opened::Refused(refusal)) => {
            tracing::debug!(host = spec.name, refusal, "libssh2 was refused; trying ssh");
            by_openssh().map_err(|_| refusal)?
        }
        None => by_openssh()?,
    };
    Ok(Pipe { address: Some(login.address), ..pipe })
}

/// The host keys to check against, if libssh2 is to connect.
fn for_libssh2(spec: &HostSpec, login: &Login) -> Result<Option<KnownHosts>, String> {
    match spec.transport {
        Some(Transport::Ssh2) if login.proxied => {
            Err("ssh2 cannot go through a jump host or a proxy\n  Remove `transport`, or make it `openssh`.".into())
        }
        Some(Transport::Ssh2) => KnownHosts::load(spec, login).map(Some),
        None if !login.proxied && login.settings.suit_libssh2() && login.keys_suit_libssh2() => {
            Ok(Some(KnownHosts::load(spec, login)?).filter(KnownHosts::suit_libssh2))
        }
        _ => Ok(None),
    }
}
