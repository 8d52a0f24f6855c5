//! What libfabric's manual allows a scenario to see. [`Rule`] lists the checks.
//!
//! Start at [`Model`]. It is told of every object and operation, and is shown every result. It keeps a copy of each
//! buffer, and adds a [`Finding`] for whatever it does not allow. Where the manual leaves a choice, such as which of
//! two senders is first, it waits to see what the provider chose.

mod addresses;
mod atomic;
mod calls;
mod claim;
mod completion;
mod counters;
mod info;
mod matching;
mod memory;
mod op;
mod receive;
mod rule;

use std::collections::BTreeMap;

pub use addresses::Av;
pub use atomic::Atomic;
pub use calls::Blocked;
pub use claim::{Claim, Subject};
pub use counters::Counter;
pub use memory::{Buffer, Shadow, slice};
pub use op::{Fate, Op, State};
pub use rule::{Finding, Rule};

use crate::abi;
use crate::language::Name;
use crate::wire::{Id, Info, Memory, Read, Span};

/// An index into [`Model::endpoints`].
pub type Ep = usize;

#[derive(Default)]
pub struct Model {
    /// What is open. A newer object has a greater id.
    pub objects: BTreeMap<Id, Object>,
    /// Also the closed ones: a name that is opened again is a new endpoint.
    pub endpoints: Vec<Endpoint>,
    pub queues: BTreeMap<Id, Queue>,
    pub counters: BTreeMap<Id, Counter>,
    pub avs: BTreeMap<Id, Av>,
    pub memory: Shadow,
    /// In the order in which they were accepted.
    pub ops: Vec<Op>,
    /// The text of the step that is being taken.
    pub step: String,
    pub findings: Vec<Finding>,
    /// Bytes that a completion has just vouched for, which the sequencer compares at once.
    pub vouched: Vec<Span>,
    /// Sources that a completion has just given back, which the sequencer overwrites at once.
    pub released: Vec<Span>,
}

pub struct Object {
    pub rank: usize,
    /// Such as `the completion queue of a`.
    pub what: String,
    /// The objects that may not be closed before it.
    pub uses: Vec<Id>,
}

pub struct Queue {
    pub read: Read,
    /// It has a wait object.
    pub waits: bool,
    /// `fi_cq_signal` was called while nobody waited, so the next wait may end early.
    pub signalled: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    #[default]
    Created,
    Bound,
    Enabled,
    Closed,
}

#[derive(Clone)]
pub struct Endpoint {
    pub name: Name,
    pub id: Id,
    pub info: Info,
    pub stage: Stage,
    pub fabric: Id,
    pub domain: Id,
    pub av: Id,
    pub tx_cq: Id,
    pub rx_cq: Id,
    /// By the flag that each is bound with.
    pub counters: BTreeMap<u64, Id>,
    /// `FI_SEND` and `FI_RECV`, where the queue is bound with `FI_SELECTIVE_COMPLETION`.
    pub selective: u64,
    /// What `fi_getname` gave.
    pub address: Vec<u8>,
    /// The options that were set or read.
    pub options: BTreeMap<&'static str, u64>,
    pub memory: Memory,
    /// Whether local buffers are registered.
    pub descriptors: bool,
    /// Whether it is given every other endpoint's address.
    pub inserts: bool,
}

impl Info {
    pub fn number(&self, path: &str) -> u64 {
        self.numbers.get(path).copied().unwrap_or(0)
    }

    pub fn has(&self, path: &str, bits: u64) -> bool {
        self.number(path) & bits != 0
    }

    pub fn text(&self, path: &str) -> &str {
        self.texts.get(path).map_or("", String::as_str)
    }
}

impl Endpoint {
    pub fn requires(&self, mode: u64) -> bool {
        self.info.has("mode", mode)
    }

    /// Whether that queue or counter is its own.
    pub fn owns(&self, id: Id) -> bool {
        [self.tx_cq, self.rx_cq].iter().chain(self.counters.values()).any(|&own| own == id)
    }

    pub fn is_datagram(&self) -> bool {
        self.info.number("ep_attr.type") == abi::EP_DGRAM
    }

    pub fn prefix(&self) -> u64 {
        if self.requires(abi::MSG_PREFIX) { self.info.number("ep_attr.msg_prefix_size") } else { 0 }
    }

    /// The option that limits a family's size, or what it may inject.
    pub fn limit_option(family: u64, inject: bool) -> String {
        let family = abi::bits(family, &[abi::FLAGS]);
        format!("OPT_{}_{}_SIZE", if inject { "INJECT" } else { "MAX" }, abi::bare(&family))
    }

    pub fn limit(&self, family: u64, inject: bool) -> u64 {
        let general = self.info.number(if inject { "tx_attr.inject_size" } else { "ep_attr.max_msg_size" });
        self.options.get(Self::limit_option(family, inject).as_str()).map_or(general, |&own| own.min(general))
    }
}

impl Model {
    /// Adds a finding about the current step.
    pub fn find(&mut self, rule: Rule, came: impl Into<String>) {
        self.findings.push(Finding::new(rule, &self.step, came));
    }

    /// Adds a finding about the step that posted `op`.
    fn blame(&mut self, op: usize, rule: Rule, came: impl Into<String>) {
        let claim = Claim::OtherEntry(self.subject(&self.ops[op], false));
        self.findings.push(Finding::new(rule, &self.ops[op].step, came).claiming(claim));
    }

    /// The newest endpoint of that name.
    pub fn named(&self, name: Name) -> Option<Ep> {
        self.endpoints.iter().rposition(|endpoint| endpoint.name == name)
    }

    pub fn open_endpoints(&self) -> impl Iterator<Item = (Ep, &Endpoint)> {
        self.endpoints.iter().enumerate().filter(|(_, endpoint)| endpoint.stage != Stage::Closed)
    }

    /// Forgets a rank whose process has ended.
    pub fn exited(&mut self, rank: usize) {
        let objects: Vec<_> =
            self.objects.iter().filter(|(_, object)| object.rank == rank).map(|(&id, _)| id).collect();
        objects.into_iter().for_each(|id| self.closed(id));
        self.memory.buffers.retain(|_, buffer| buffer.rank != rank);
    }

    /// Whether nothing is left over that a later scenario on these endpoints could see.
    pub fn is_at_rest(&self) -> bool {
        self.ops.iter().all(|op| {
            let over = match op.state {
                State::Done => true,
                State::Failed => op.verb.receives(),
                State::Pending => op.form.injects(),
                State::Dropped => false,
            };
            over && op.fate == Fate::Succeeds && (!op.verb.sends() || op.taken_by.is_some())
        })
    }

    /// Makes ready for the next scenario on the same endpoints.
    pub fn forget_operations(&mut self) {
        self.ops.clear();
        self.counters.values_mut().for_each(Counter::rebase);
    }
}
