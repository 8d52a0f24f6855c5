//! A data transfer, and what posting it changes.

use super::{Atomic, Ep, Model, Stage, slice};
use crate::abi;
use crate::wire::{Form, Id, Place, Span, Verb};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Fate {
    #[default]
    Succeeds,
    /// It completes, and need not show its error: a bad write may be complete before the target sees it.
    Either,
    /// Its peer or its region is gone, so it may succeed, fail or never complete.
    Orphan,
    Fails,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum State {
    /// No completion has been seen. An operation that writes none stays so.
    #[default]
    Pending,
    Done,
    Failed,
    /// Its endpoint was closed first.
    Dropped,
}

#[derive(Debug, Clone, Default)]
pub struct Op {
    pub step: String,
    pub label: Option<String>,
    pub ep: Ep,
    /// The destination, or a directed receive's source.
    pub peer: Option<Ep>,
    pub verb: Verb,
    pub form: Form,
    /// The call's, or else the endpoint's.
    pub flags: u64,
    pub context: Option<Place>,
    /// Bytes, without a prefix.
    pub len: u64,
    pub tag: u64,
    pub ignore: u64,
    pub data: Option<u64>,
    pub atomic: Option<Atomic>,
    /// Local bytes that the provider reads.
    pub source: Vec<Span>,
    pub compare: Vec<Span>,
    /// Local bytes that it writes.
    pub sink: Vec<Span>,
    /// Remote bytes that it may touch.
    pub target: Vec<Span>,
    pub regions: Vec<Id>,
    /// No other operation has its local buffers.
    pub private: bool,
    /// The peek whose claimed message it receives or discards.
    pub claim: Option<usize>,
    /// A receive that is posted only for `FI_RX_CQ_DATA` to consume.
    pub for_data: bool,
    pub fate: Fate,

    // The rest is the model's.
    pub state: State,
    /// Whether success writes a completion.
    pub reports: bool,
    pub cancelled: bool,
    /// Its remote data has not yet come out of the target's queue.
    pub owes_event: bool,
    /// A `wait` has seen its effect.
    pub settled: bool,
    /// A message's bytes.
    pub payload: Vec<u8>,
    /// Each source address that the destination has had for its sender since.
    pub sources: Vec<u64>,
    /// A peek has found this message, so it has arrived.
    pub seen: bool,
    pub claimed_by: Option<usize>,
    pub taken_by: Option<usize>,
    /// The offset and length of each message that this receive got whole.
    pub took: Vec<(u64, u64)>,
    /// The errors that this receive got in place of messages.
    pub errors: u64,
}

impl Op {
    pub fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    pub fn is_pending(&self) -> bool {
        self.state == State::Pending
    }

    pub fn is_multi(&self) -> bool {
        self.verb.receives() && self.has(abi::MULTI_RECV)
    }

    pub fn is_peek(&self) -> bool {
        self.verb == Verb::Trecv && self.has(abi::PEEK)
    }

    /// Whether the call itself gives the source back.
    pub fn is_injected(&self) -> bool {
        !self.verb.receives() && self.verb != Verb::Read && (self.form.injects() || self.has(abi::INJECT))
    }

    /// Whether its completion says that the target has acted.
    pub fn confirms(&self) -> bool {
        self.verb.fetches() || !self.form.injects() && self.has(abi::DELIVERY_COMPLETE | abi::COMMIT_COMPLETE)
    }

    /// Whether RMA or an atomic is known to be over at its target.
    pub fn has_acted(&self) -> bool {
        self.settled || self.state == State::Done && self.confirms()
    }

    fn modifies(&self) -> bool {
        self.verb == Verb::Write || self.atomic.is_some_and(|atomic| atomic.op != abi::ATOMIC_READ)
    }

    pub fn meets(&self, other: &Self) -> bool {
        self.target.iter().any(|span| other.target.iter().any(|theirs| span.overlaps(theirs)))
    }
}

impl Model {
    /// Takes in an operation that the provider has accepted. The error says why its result cannot be known.
    pub fn posted(&mut self, mut op: Op) -> Result<usize, String> {
        let endpoint = &self.endpoints[op.ep];
        let selective = endpoint.selective & if op.verb.receives() { abi::RECV } else { abi::SEND } != 0;
        op.reports = !op.form.injects() && (!selective || op.has(abi::COMPLETION));
        op.owes_event = op.verb.is_remote() && op.data.is_some();
        op.sources.extend(op.peer.filter(|_| !op.verb.receives()).map(|peer| self.source_address(peer, op.ep)));
        if op.verb.sends() {
            op.payload = self.memory.read(&op.source);
        }
        if op.verb.is_remote() {
            self.act(&op)?;
        }
        self.ops.push(op);
        let index = self.ops.len() - 1;
        let op = &self.ops[index];
        if op.verb.sends() && self.endpoints[op.ep].is_datagram() && !self.predict().iter().any(|pair| pair.1 == index)
        {
            return Err("a datagram that finds no receive may be dropped".to_owned());
        }
        Ok(index)
    }

    /// Gives the copy of memory what RMA or an atomic will have done.
    fn act(&mut self, op: &Op) -> Result<(), String> {
        if op.fate != Fate::Succeeds {
            self.lose_track_of(op);
            return Ok(());
        }
        let races = self.races(op)?;
        let (old, defined) = (self.memory.read(&op.target), self.memory.is_defined(&op.target));
        let source = self.memory.read(&op.source);
        self.memory.write(&op.sink, &old);
        match op.atomic {
            Some(atomic) if op.modifies() => {
                let new = atomic.apply(&old, &source, &self.memory.read(&op.compare));
                if !atomic.is_exact(&old) {
                    return Err("the target's values are too large to be computed exactly".to_owned());
                }
                self.memory.write(&op.target, &new);
            }
            None if op.modifies() => self.memory.write(&op.target, &source),
            _ => {}
        }
        let padding: Vec<_> = op.atomic.iter().flat_map(|atomic| atomic.padding(op.len)).collect();
        for &(at, len) in &padding {
            self.memory.loosen(&[slice(&op.target, at, len), slice(&op.sink, at, len)].concat());
        }
        if !defined && padding.is_empty() {
            self.memory.loosen(&op.sink);
            self.memory.loosen(if op.atomic.is_some() { &op.target } else { &[] });
        }
        for &other in &races {
            self.memory.loosen(&self.ops[other].sink);
        }
        self.memory.loosen(if races.is_empty() { &[] } else { &op.sink });
        Ok(())
    }

    /// The atomics that may act before or after `op`, to the same final effect. Any other race is an error.
    fn races(&self, op: &Op) -> Result<Vec<usize>, String> {
        let (mut races, mut fenced) = (Vec::new(), op.has(abi::FENCE));
        for (index, earlier) in self.ops.iter().enumerate().rev() {
            let same_path = (earlier.ep, earlier.peer) == (op.ep, op.peer);
            if !earlier.has_acted() && earlier.meets(op) && !(same_path && (fenced || self.is_ordered(earlier, op))) {
                match op.atomic {
                    _ if !earlier.modifies() && !op.modifies() => {}
                    Some(atomic) if atomic.commutes() && earlier.atomic == op.atomic => races.push(index),
                    _ => return Err(format!("no order is advertised between `{}` and `{}`", earlier.step, op.step)),
                }
            }
            fenced |= same_path && earlier.has(abi::FENCE);
        }
        Ok(races)
    }

    /// fi_endpoint(3), "msg_order" and "Max RMA Ordered Size".
    fn is_ordered(&self, earlier: &Op, later: &Op) -> bool {
        let info = &self.endpoints[later.ep].info;
        let orders = [
            (
                later.verb.fetches() && earlier.modifies(),
                "raw",
                [abi::ORDER_RAW, abi::ORDER_RMA_RAW, abi::ORDER_ATOMIC_RAW],
            ),
            (
                later.modifies() && earlier.verb.fetches(),
                "war",
                [abi::ORDER_WAR, abi::ORDER_RMA_WAR, abi::ORDER_ATOMIC_WAR],
            ),
            (
                later.modifies() && earlier.modifies(),
                "waw",
                [abi::ORDER_WAW, abi::ORDER_RMA_WAW, abi::ORDER_ATOMIC_WAW],
            ),
        ];
        orders.into_iter().filter(|order| order.0).all(|(_, name, [any, rma, atomic])| {
            let own = match (earlier.verb.is_atomic(), later.verb.is_atomic()) {
                (false, false) => rma,
                (true, true) => atomic,
                _ => 0,
            };
            let largest = info.number(&format!("ep_attr.max_order_{name}_size"));
            info.has("tx_attr.msg_order", any | own) && earlier.len.max(later.len) <= largest
        })
    }

    pub(super) fn lose_track_of(&mut self, op: &Op) {
        self.memory.loosen(&op.sink);
        self.memory.loosen(if op.modifies() { &op.target } else { &[] });
    }

    /// Takes in that an object is closed. What was in flight on an endpoint or a region may then end in any way.
    pub fn closed(&mut self, id: Id) {
        self.objects.remove(&id);
        self.queues.remove(&id);
        self.counters.remove(&id);
        let ep = self.open_endpoints().find(|(_, endpoint)| endpoint.id == id).map(|(ep, _)| ep);
        if let Some(ep) = ep {
            self.endpoints[ep].stage = Stage::Closed;
        }
        for index in 0..self.ops.len() {
            let op = &mut self.ops[index];
            let own = Some(op.ep) == ep;
            let towards = !op.verb.receives() && ep.is_some() && op.peer == ep;
            let in_flight = match op.verb {
                Verb::Recv | Verb::Trecv => op.is_pending(),
                Verb::Send | Verb::Tsend => op.taken_by.is_none() || op.is_pending(),
                _ => !op.has_acted() || op.owes_event,
            };
            let uses_region = op.regions.contains(&id) && (op.is_pending() || op.verb.is_remote());
            if in_flight && (own || towards || uses_region) {
                op.fate = Fate::Orphan;
                if own && op.is_pending() {
                    op.state = State::Dropped;
                }
                let op = Op { payload: Vec::new(), ..op.clone() };
                self.lose_track_of(&op);
            } else if towards && op.is_pending() && op.fate == Fate::Succeeds {
                // Its bytes have arrived, but it writes no completion, so its initiator may not know that yet.
                op.fate = Fate::Either;
            }
        }
    }
}
