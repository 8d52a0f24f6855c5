//! Writes to a shim from a thread of its own.
//!
//! A suite reads a server's output only once its client has ended. The server's readiness and its
//! exit must be seen meanwhile. What waits here is bounded by what the agent sends of a stream.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Sender};
use std::thread::Scope;

use fabcheck::base::cancel::{Cancel, LATENCY};

use crate::frame;

/// The scope ends once every clone is dropped and all is written.
#[derive(Clone)]
pub struct Outbox(Sender<Vec<u8>>);

impl Outbox {
    pub fn open<'s>(scope: &'s Scope<'s, '_>, shim: &'s UnixStream, cancel: &'s Cancel) -> Self {
        let (outbox, frames) = mpsc::channel::<Vec<u8>>();
        scope.spawn(move || {
            shim.set_write_timeout(Some(LATENCY))?;
            frames.iter().try_for_each(|frame| write(shim, &frame, cancel))
        });
        Self(outbox)
    }

    /// A shim that has gone is noticed by whoever reads from it.
    pub fn send(&self, tag: u8, bytes: &[u8]) {
        let mut whole = Vec::new();
        if frame::write(&mut whole, tag, bytes).is_ok() {
            let _ = self.0.send(whole);
        }
    }
}

/// A shim whose output nobody reads must not keep its test from ending.
fn write(mut shim: &UnixStream, mut rest: &[u8], cancel: &Cancel) -> io::Result<()> {
    while !rest.is_empty() {
        match shim.write(rest) {
            Ok(len) => rest = &rest[len..],
            Err(e) if e.kind() == io::ErrorKind::Interrupted => {}
            Err(e) if e.kind() == io::ErrorKind::WouldBlock && cancel.check().is_ok() => {}
            Err(e) => return Err(e),
        }
    }
    Ok(())
}
