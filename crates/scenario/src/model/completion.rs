//! Judges what comes out of a completion queue. Receives are in `receive.rs`.

use super::{Claim, Fate, Model, Op, Rule, State, Subject};
use crate::abi;
use crate::wire::{Entry, ErrorEntry, Event, Id};

/// The flags that fi_cq(3) gives a meaning. Any other may only repeat a flag of the operation.
const MEANINGFUL: u64 = abi::SEND
    | abi::RECV
    | abi::RMA
    | abi::ATOMIC
    | abi::MSG
    | abi::TAGGED
    | abi::MULTICAST
    | abi::READ
    | abi::WRITE
    | abi::REMOTE_READ
    | abi::REMOTE_WRITE
    | abi::REMOTE_CQ_DATA
    | abi::MULTI_RECV;

/// An entry of either kind.
pub(super) struct Completion<'a> {
    pub cq: Id,
    pub entry: &'a Entry,
    pub error: Option<&'a ErrorEntry>,
    /// The first bytes that a receive holds, if [`Model::head`] asked for them.
    pub head: &'a [u8],
}

impl Completion<'_> {
    pub fn err(&self) -> Option<u64> {
        self.error.map(|error| error.err as u64)
    }

    pub fn has(&self, flags: u64) -> bool {
        self.entry.flags.is_some_and(|own| own & flags != 0)
    }

    pub fn describe(&self) -> String {
        let flags = self.entry.flags.map(|flags| format!(" with flags {}", abi::bits(flags, &[abi::FLAGS])));
        match self.error {
            Some(error) => {
                let text = error.text.as_deref().unwrap_or_default();
                let err = if error.err > 0 { abi::error(error.err as u64) } else { error.err.to_string() };
                format!("the error {err}{} (prov_errno {}: {text})", flags.unwrap_or_default(), error.prov_errno)
            }
            None => format!("a completion{}", flags.unwrap_or_default()),
        }
    }
}

impl Model {
    pub(super) fn queue_of(&self, op: &Op) -> Id {
        let endpoint = &self.endpoints[op.ep];
        if op.verb.receives() { endpoint.rx_cq } else { endpoint.tx_cq }
    }

    fn context_of(&self, op: &Op) -> u64 {
        op.context.map_or(0, |place| self.memory.address(place))
    }

    /// The pending operation that an entry's context names.
    pub(super) fn owner(&self, cq: Id, entry: &Entry) -> Option<usize> {
        let rank = self.objects.get(&cq)?.rank;
        let flags = entry.flags.unwrap_or(0);
        let anonymous = |op: &Op| {
            let direction = entry.flags.is_none() || (flags & abi::RECV != 0) == op.verb.receives();
            op.reports && self.queue_of(op) == cq && direction
        };
        // A completion may have been queued before its endpoint was closed.
        self.ops.iter().position(|op| {
            matches!(op.state, State::Pending | State::Dropped)
                && self.endpoints[op.ep].name.rank == rank
                && self.context_of(op) == entry.context
                && (entry.context != 0 || anonymous(op))
                && (flags & abi::REMOTE_WRITE == 0 || op.for_data)
        })
    }

    pub fn observe(&mut self, event: &Event, head: &[u8]) {
        let completion = match event {
            Event::Entry { cq, entry } => Completion { cq: *cq, entry, error: None, head },
            Event::Error { cq, entry, error } => Completion { cq: *cq, entry, error: Some(error), head },
            Event::Returned { rc, readerr, .. } => {
                let call = if *readerr { "fi_cq_readerr, after -FI_EAVAIL," } else { "reading the queue" };
                return self.find(Rule::Read, format!("{call} returned {}", abi::returned(*rc)));
            }
        };
        self.check_error_entry(&completion);
        let Some(index) = self.owner(completion.cq, completion.entry) else { return self.unowned(&completion) };
        let op = &self.ops[index];
        if self.queue_of(op) != completion.cq {
            self.blame(
                index,
                Rule::Queue,
                format!("{} came on {}", completion.describe(), self.objects[&completion.cq].what),
            );
            let op = &self.ops[index];
            self.claim(Claim::Queue { subject: self.subject(op, false), cq: self.queue_of(op) });
        }
        let op = &self.ops[index];
        if op.for_data {
            self.ops[index].state = State::Done;
            self.unowned(&Completion { entry: &Entry { context: 0, ..*completion.entry }, ..completion });
        } else if op.verb.receives() {
            self.received(index, &completion);
        } else {
            self.transmitted(index, &completion);
        }
    }

    fn check_error_entry(&mut self, completion: &Completion) {
        let Some(error) = completion.error else { return };
        let room = self.queues.get(&completion.cq).map_or(0, |queue| u64::from(queue.read.err_data_size));
        let fault = if error.err <= 0 {
            format!("err is {}", error.err)
        } else if room > 0 && error.err_data_size > room {
            format!("err_data_size is {}, for a buffer of {room} bytes", error.err_data_size)
        } else if error.err_data_moved && error.err_data_size > 0 {
            format!("err_data points away from the buffer of {room} bytes")
        } else {
            return;
        };
        self.find(Rule::ErrorEntry, format!("{fault}, in {}", completion.describe()));
    }

    fn transmitted(&mut self, index: usize, completion: &Completion) {
        let pairs = if completion.error.is_some() || self.ops[index].has(abi::MATCH_COMPLETE) {
            self.predict()
        } else {
            Vec::new()
        };
        let op = &self.ops[index];
        let receive = op.taken_by.or(pairs.iter().find(|pair| pair.1 == index).map(|pair| pair.0));
        if completion.error.is_some() {
            // fi_domain(3), "Rx Buffer Overrun": a message that is too large may fail at its sender too.
            let overruns = receive.is_some_and(|receive| {
                self.ops[receive].errors > 0
                    || Self::room(&self.ops[receive]) < op.len && self.ops[receive].is_pending()
            });
            let cancelled = op.cancelled && completion.err() == Some(abi::ECANCELED);
            let lost = Op { payload: Vec::new(), ..op.clone() };
            if op.fate == Fate::Succeeds && !overruns && !cancelled {
                self.blame(index, Rule::Succeeds, completion.describe());
            }
            self.lose_track_of(&lost);
            (self.ops[index].state, self.ops[index].owes_event) = (State::Failed, false);
            return;
        }
        let (wanted, optional) = (op.verb.family() | op.verb.direction(), op.data.map_or(0, |_| abi::REMOTE_CQ_DATA));
        if op.private && !op.is_injected() {
            self.released.extend(op.source.iter().chain(&op.compare));
        }
        self.vouched.extend(&op.sink);
        if op.confirms() {
            self.vouch_for_target(index);
        }
        let op = &self.ops[index];
        if op.fate == Fate::Fails {
            self.blame(index, Rule::Refused, "it completed without an error");
        } else if !op.reports {
            self.blame(index, Rule::Silent, completion.describe());
        } else if op.verb.sends() && op.has(abi::MATCH_COMPLETE) && receive.is_none() && op.claimed_by.is_none() {
            self.blame(index, Rule::Level, "it completed, and no receive matches it");
        }
        self.check_flags(index, completion, wanted, optional);
        self.ops[index].state = State::Done;
    }

    /// The target holds this operation's bytes now, unless another operation on them is still in flight.
    fn vouch_for_target(&mut self, index: usize) {
        let op = &self.ops[index];
        if !self.ops.iter().enumerate().any(|(other, later)| other != index && !later.settled && later.meets(op)) {
            self.vouched.extend(&op.target);
        }
    }

    pub(super) fn check_flags(&mut self, index: usize, completion: &Completion, wanted: u64, optional: u64) {
        let Some(flags) = completion.entry.flags else { return };
        // A tagged message is also "a message-based operation".
        let optional = optional | abi::COMPLETION | if wanted & abi::TAGGED != 0 { abi::MSG } else { 0 };
        let (missing, extra) = (wanted & !flags, flags & !(wanted | optional | self.ops[index].flags & !MEANINGFUL));
        let show = |what, bits| (bits != 0).then(|| format!("{what} {}", abi::bits(bits, &[abi::FLAGS])));
        for fault in [show("lacks", missing), show("has", extra)].into_iter().flatten() {
            let whose = if wanted & abi::REMOTE_WRITE != 0 { "target's " } else { "" };
            self.blame(
                index,
                Rule::Flags,
                format!("the {whose}completion {fault}; its flags are {}", abi::bits(flags, &[abi::FLAGS])),
            );
            let subject = self.subject(&self.ops[index], wanted & abi::REMOTE_WRITE != 0);
            self.claim(Claim::Field { subject, name: "flags", mask: missing | extra, wanted: missing });
        }
    }

    /// Compares one field of an entry, if its format has it.
    pub(super) fn check_field(
        &mut self,
        index: usize,
        rule: Rule,
        name: &'static str,
        found: Option<u64>,
        wanted: u64,
    ) {
        if let Some(found) = found.filter(|&found| found != wanted) {
            let show = |value| {
                if matches!(rule, Rule::Tag | Rule::Data) { format!("{value:#x}") } else { (value as i64).to_string() }
            };
            self.blame(index, rule, format!("{name} is {}, not {}", show(found), show(wanted)));
            // Only its target checks these fields of RMA or an atomic.
            let subject = self.subject(&self.ops[index], self.ops[index].verb.is_remote());
            self.claim(Claim::Field { subject, name: name.rsplit(' ').next().unwrap_or(name), mask: u64::MAX, wanted });
        }
    }

    pub(super) fn check_source(&mut self, index: usize, message: usize, completion: &Completion) {
        let op = &self.ops[message];
        let promised = op.peer.is_some_and(|peer| self.endpoints[peer].info.has("caps", abi::SOURCE));
        let found = completion.entry.source.filter(|source| promised && !op.sources.contains(source));
        self.check_field(
            index,
            Rule::Source,
            "the source",
            found,
            op.sources.last().copied().unwrap_or(abi::ADDR_NOTAVAIL),
        );
    }

    /// An entry without a pending operation's context: remote data, or an error that has no context to give.
    fn unowned(&mut self, completion: &Completion) {
        let Completion { cq, entry, .. } = *completion;
        let arrives_here =
            |op: &Op| !op.verb.receives() && op.peer.is_some_and(|peer| self.endpoints[peer].rx_cq == cq);
        let find = |test: &dyn Fn(&Op) -> bool| self.ops.iter().position(test);
        if completion.error.is_some() {
            let silent = |op: &Op| op.is_pending() && !op.reports && !op.verb.receives() && self.queue_of(op) == cq;
            let doubtful = find(&|op| silent(op) && op.fate != Fate::Succeeds);
            // The manual does not say whether the target of a bad access hears of it.
            if doubtful.is_none() && find(&|op| arrives_here(op) && op.fate != Fate::Succeeds).is_some() {
                return;
            }
            if let Some(index) = doubtful.or(find(&silent)) {
                return self.transmitted(index, completion);
            }
        } else if entry.context == 0 || completion.has(abi::REMOTE_WRITE) {
            let owed = |op: &Op| op.owes_event && arrives_here(op);
            let exact = find(&|op| {
                owed(op) && entry.data.is_none_or(|data| Some(data) == op.data) && entry.len == Some(op.len)
            });
            if let Some(index) = exact.or(find(&|op| owed(op) && entry.data == op.data)).or(find(&owed)) {
                return self.remote_data(index, completion);
            }
            if let Some(index) = find(&|op| op.form.injects() && self.queue_of(op) == cq)
                .filter(|_| !completion.has(abi::RECV | abi::REMOTE_WRITE))
            {
                return self.blame(index, Rule::Silent, completion.describe());
            }
        }
        let rank = self.objects.get(&cq).map(|object| object.rank);
        match find(&|op| {
            entry.context != 0 && self.context_of(op) == entry.context && Some(self.endpoints[op.ep].name.rank) == rank
        }) {
            Some(index) => self.blame(index, Rule::Once, format!("after it had completed, {}", completion.describe())),
            None => {
                let context = if entry.context == 0 { "no context" } else { "an unknown context" };
                let queue = self.objects.get(&cq).map_or("a queue", |object| &object.what);
                self.find(Rule::Once, format!("{queue} gave {} and {context}", completion.describe()));
                self.claim(Claim::OtherEntry(Subject { rank: rank.unwrap_or(0), context: None }));
            }
        }
    }

    fn remote_data(&mut self, index: usize, completion: &Completion) {
        let op = &mut self.ops[index];
        op.owes_event = false;
        let (family, len, data, entry) = (op.verb.family(), op.len, op.data.unwrap_or(0), completion.entry);
        let consumes = op.peer.is_some_and(|peer| self.endpoints[peer].requires(abi::RX_CQ_DATA));
        if entry.context != 0 {
            self.blame(index, Rule::Once, "the target's completion has a context, which must be NULL");
            self.claim(Claim::OtherEntry(self.subject(&self.ops[index], true)));
        }
        self.check_flags(
            index,
            completion,
            family | abi::REMOTE_WRITE | abi::REMOTE_CQ_DATA,
            if consumes { abi::RECV } else { 0 },
        );
        self.check_field(index, Rule::Data, "the target's data", entry.data, data);
        self.check_field(index, Rule::Length, "the target's len", entry.len.filter(|_| family == abi::RMA), len);
        // Without the data, it is not known which of several writes this entry is for.
        if entry.data == Some(data) && !self.ops.iter().any(|other| other.owes_event && other.data == Some(data)) {
            self.vouch_for_target(index);
        }
    }
}
