//! Where a host's peer reaches it. ssh often goes to a public address or through a tunnel, which a peer cannot use.

use std::sync::PoisonError;

use fabcheck_agent::wire::{Reply, Request};

use super::Host;
use crate::base::cancel::Cancel;
use crate::base::error::Result;

impl Host {
    /// Its `fabric_address` if one was given, or else the first of its own addresses that `peer` can connect to. If
    /// there is none, a firewall may allow only some ports, so it is ssh's address.
    pub fn address_for(&self, peer: &Self, cancel: &Cancel) -> Result<String> {
        let usual = self.spec.fabric_address().to_owned();
        if self.has_given_address || self.facts.network == peer.facts.network {
            return Ok(usual);
        }
        let mut known = self.addresses.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(address) = known.get(peer.name()) {
            return Ok(address.clone());
        }
        let (Reply::Sockets(listening), _ticket) = self.ask(Request::Listen, &[], cancel)? else {
            return Err(self.misunderstood());
        };
        let Reply::Sockets(reached) = peer.ask(Request::Dial(listening.clone()), &[], cancel)?.0 else {
            return Err(peer.misunderstood());
        };
        tracing::debug!(host = self.name(), peer = peer.name(), ?listening, ?reached, "looked for an address");
        let address = reached.first().map_or(usual, |socket| socket.ip().to_string());
        Ok(known.entry(peer.name().to_owned()).or_insert(address).clone())
    }
}
