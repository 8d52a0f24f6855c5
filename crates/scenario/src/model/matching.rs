//! Which message goes to which receive, and so what must complete.

use std::collections::{BTreeSet, VecDeque};

use super::{Claim, Fate, Finding, Model, Op, Rule, Stage, State};
use crate::abi;
use crate::wire::Span;

impl Model {
    pub(super) fn matches(&self, receive: &Op, message: &Op) -> bool {
        message.verb.sends()
            && message.peer == Some(receive.ep)
            && message.verb.family() == receive.verb.family()
            && (message.tag ^ receive.tag) & !receive.ignore == 0
            && receive.peer.is_none_or(|source| source == message.ep)
    }

    /// The messages that `receive` could get, oldest first.
    pub(super) fn candidates(&self, receive: usize) -> impl Iterator<Item = usize> {
        let receive = &self.ops[receive];
        let fits = move |message: &Op| {
            let free = message.taken_by.is_none() && message.claimed_by == receive.claim;
            free && (receive.claim.is_some() || self.matches(receive, message))
        };
        (0..self.ops.len()).filter(move |&index| fits(&self.ops[index]))
    }

    fn is_sure_to_arrive(message: &Op) -> bool {
        message.fate == Fate::Succeeds && matches!(message.state, State::Pending | State::Done)
    }

    /// The bytes of a multi-receive buffer that lie behind its last message.
    pub(super) fn room(receive: &Op) -> u64 {
        receive.len.saturating_sub(receive.took.iter().map(|(offset, len)| offset + len).max().unwrap_or(0))
    }

    pub(super) fn min_multi_recv(&self, receive: &Op) -> Option<u64> {
        self.endpoints[receive.ep].options.get("OPT_MIN_MULTI_RECV").copied()
    }

    /// Pairs of a pending receive and the message that it gets if they arrive in the order sent. With one ordered
    /// sender, timing does not change these. Otherwise it may, so this is asked again after each completion.
    pub fn predict(&self) -> Vec<(usize, usize)> {
        let waiting = |op: &Op| op.verb.sends() && op.taken_by.is_none() && Self::is_sure_to_arrive(op);
        let mut messages: VecDeque<_> = (0..self.ops.len()).filter(|&index| waiting(&self.ops[index])).collect();
        let mut pairs = Vec::new();
        for (index, receive) in self.ops.iter().enumerate() {
            if !receive.verb.receives() || !receive.is_pending() || receive.for_data {
                continue;
            }
            let fits = |&message: &usize| {
                let message = &self.ops[message];
                message.claimed_by == receive.claim && (receive.claim.is_some() || self.matches(receive, message))
            };
            let (mut room, least) = (Self::room(receive), self.min_multi_recv(receive).unwrap_or(0).max(1));
            let mut used = !receive.took.is_empty();
            while let Some(at) = messages.iter().position(fits).filter(|_| !used || room >= least) {
                let message = messages[at];
                pairs.push((index, message));
                if !receive.is_peek() {
                    messages.remove(at);
                }
                if !receive.is_multi() {
                    break;
                }
                (room, used) = (room.saturating_sub(self.ops[message].len), true);
            }
        }
        pairs
    }

    /// The operations whose completion, or whose remote data, must still come.
    pub fn due(&self) -> Vec<usize> {
        let pairs = self.predict();
        let paired: BTreeSet<_> = pairs.iter().flat_map(|&(receive, message)| [receive, message]).collect();
        // fi_domain(3) lets a datagram that is too large be dropped.
        let too_large = |&&(receive, message): &&(usize, usize)| {
            self.endpoints[self.ops[receive].ep].is_datagram() && self.ops[message].len > self.ops[receive].len
        };
        let may_drop: BTreeSet<_> = pairs.iter().filter(too_large).map(|pair| pair.0).collect();
        let completes = |index: usize, op: &Op| match op.fate {
            _ if !op.is_pending() => false,
            Fate::Orphan => false,
            Fate::Fails => true,
            _ if op.verb.receives() => {
                let used_up = op.is_multi() && !op.took.is_empty() && Some(Self::room(op)) < self.min_multi_recv(op);
                op.cancelled
                    || op.is_peek()
                    || used_up
                    || op.reports && paired.contains(&index) && !may_drop.contains(&index)
            }
            _ => op.reports && (op.verb.is_remote() || op.taken_by.is_some() || paired.contains(&index)),
        };
        let due = |&index: &usize| completes(index, &self.ops[index]) || self.event_is_due(&self.ops[index]);
        (0..self.ops.len()).filter(due).collect()
    }

    fn event_is_due(&self, op: &Op) -> bool {
        let reports = |target: usize| self.endpoints[target].selective & abi::RECV == 0;
        op.owes_event && op.fate == Fate::Succeeds && op.peer.is_some_and(reports)
    }

    /// Whether an entry must still come on the queue `cq`.
    pub fn is_due_on(&self, cq: u32) -> bool {
        self.due().into_iter().map(|index| &self.ops[index]).any(|op| {
            let event = self.event_is_due(op) && op.peer.is_some_and(|peer| self.endpoints[peer].rx_cq == cq);
            event || op.is_pending() && op.reports && self.queue_of(op) == cq
        })
    }

    /// Names what is due, for a stall. The rule and the step are those of the first.
    pub fn stall(&self, due: &[usize]) -> Option<Finding> {
        let first = &self.ops[*due.first()?];
        let name = |&index: &usize| {
            let op = &self.ops[index];
            format!(
                "{}`{}`",
                if op.is_pending() && (op.reports || !op.owes_event) { "" } else { "the remote data of " },
                op.step
            )
        };
        let mut names: Vec<_> = due.iter().map(name).collect();
        names.dedup();
        names.truncate(6);
        let came = format!("a stall, with {} pending: {}", due.len(), names.join(", "));
        let awaited = |op: &Op| self.subject(op, !op.is_pending() || !op.reports && op.owes_event);
        let claim = Claim::Complete(due.iter().map(|&index| awaited(&self.ops[index])).collect());
        Some(
            Finding::new(if first.cancelled { Rule::Cancel } else { Rule::Completes }, &first.step, came)
                .claiming(claim),
        )
    }

    /// Gives their messages to the receives that will write no completion. Only their bytes can show that they came.
    pub fn assume_silent_receives(&mut self) {
        for (receive, message) in self.predict() {
            let op = &self.ops[receive];
            if !op.reports && !op.is_peek() && self.ops[message].len <= Self::room(op) {
                let (offset, multi) = (op.len - Self::room(op), op.is_multi());
                self.deliver(receive, message, offset, self.ops[message].len);
                self.ops[receive].state = if multi { State::Pending } else { State::Done };
            }
        }
        self.vouched.clear();
    }

    /// Bytes that the application may not look at yet.
    pub fn busy(&self) -> Vec<Span> {
        let unfilled = |op: &Op| super::slice(&op.sink, op.len - Self::room(op), u64::MAX);
        self.ops.iter().filter(|op| op.verb.receives() && op.is_pending()).flat_map(unfilled).collect()
    }

    /// Checks that `receive` getting `message` has overtaken no earlier message of its sender.
    pub(super) fn check_send_order(&mut self, receive: usize, message: usize) {
        let (to, this) = (&self.ops[receive], &self.ops[message]);
        let ordered = |ep: usize, path| self.endpoints[ep].info.has(path, abi::ORDER_SAS);
        if to.claim.is_some() || !ordered(this.ep, "tx_attr.msg_order") || !ordered(to.ep, "rx_attr.msg_order") {
            return;
        }
        let open_before = |other: &Op| {
            self.ops[..=receive].iter().enumerate().any(|(index, op)| {
                op.verb.receives() && op.is_pending() && (index < receive || op.is_multi()) && self.matches(op, other)
            })
        };
        let crosses = |(index, other): &(usize, &Op)| match other.taken_by {
            _ if other.ep != this.ep
                || !other.verb.sends()
                || other.claimed_by.is_some()
                || !Self::is_sure_to_arrive(other) =>
            {
                false
            }
            None => *index < message && self.matches(to, other) && !open_before(other),
            Some(taker) if *index < message => taker > receive && self.matches(to, other),
            Some(taker) => taker < receive && self.matches(&self.ops[taker], this),
        };
        if let Some((index, other)) = self.ops.iter().enumerate().find(crosses) {
            let when = if index < message { "earlier" } else { "later" };
            let came = format!("it got `{}`, out of order with the {when} `{}`", this.step, other.step);
            self.blame(receive, Rule::Order, came);
        }
    }

    /// Takes in that nothing is due, and that memory was right. A receive that is still pending was then passed over
    /// if a later one got a message that it matches.
    pub fn settled(&mut self) {
        for index in 0..self.ops.len() {
            let receive = &self.ops[index];
            let enabled = self.endpoints[receive.ep].stage == Stage::Enabled;
            // It may have been given the start of a message whose sender has left.
            let may_be_taken =
                self.ops.iter().any(|op| op.fate == Fate::Orphan && op.taken_by.is_none() && self.matches(receive, op));
            if enabled
                && !may_be_taken
                && receive.verb.receives()
                && receive.is_pending()
                && !receive.is_multi()
                && !receive.for_data
            {
                let later = |op: &&Op| {
                    !op.settled && op.claimed_by.is_none() && op.taken_by > Some(index) && self.matches(receive, op)
                };
                if let Some(message) = self.ops.iter().find(later) {
                    let came = format!("it is still pending, and a later receive got `{}`", message.step);
                    self.blame(index, Rule::Order, came);
                }
            }
        }
        for op in &mut self.ops {
            op.settled = !op.verb.sends() || op.taken_by.is_some();
        }
    }
}
