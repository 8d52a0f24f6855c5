//! Asks a host who owns queue pairs on its RDMA devices.

use std::sync::mpsc::{self, Receiver};

use fabcheck_agent::owners::Owner;
use fabcheck_agent::wire::{Reply, Request};

use super::Host;
use super::connection::{Event, Ticket};
use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};

/// Dropping it ends the watch too.
pub struct Watch {
    host: String,
    ticket: Ticket,
    events: Receiver<Event>,
}

impl Host {
    /// From the return of this on, every owner of a queue pair is noted.
    pub fn watch(&self, cancel: &Cancel) -> Result<Watch> {
        let (sink, events) = mpsc::channel();
        let ticket = self.connection.request(&Request::Watch, &[], move |event| drop(sink.send(event)));
        let watch = Watch { host: self.name().to_owned(), ticket, events };
        watch.next(cancel)?;
        Ok(watch)
    }
}

impl Watch {
    /// An owner is `ours` if it descends from a program that this connection started.
    pub fn finish(self, cancel: &Cancel) -> Result<Vec<Owner>> {
        self.ticket.stop();
        self.next(cancel)
    }

    fn next(&self, cancel: &Cancel) -> Result<Vec<Owner>> {
        let cause = match cancel.recv(&self.events, None)? {
            Some(Event::Reply(Reply::Owners(owners), _)) => return Ok(owners),
            Some(Event::Reply(Reply::Done, _)) => return Ok(Vec::new()),
            Some(Event::Reply(Reply::Failed(cause), _) | Event::Lost(cause)) => cause,
            _ => "the agent gave an answer of the wrong kind".to_owned(),
        };
        Err(Error::Host { host: self.host.clone(), cause })
    }
}
