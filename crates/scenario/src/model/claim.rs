//! What a finding holds against a run, in a form that a program without the model can check.

use super::{Model, Op};
use crate::wire::{Id, Place};

/// The completions that one rank gets with one context.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Subject {
    pub rank: usize,
    pub context: Option<Place>,
}

/// What should have been.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Claim {
    /// Each has one more completion.
    Complete(Vec<Subject>),
    /// These bits of a field of `struct fi_cq_err_entry`, or of the `source`, are as wanted.
    Field {
        subject: Subject,
        name: &'static str,
        mask: u64,
        wanted: u64,
    },
    /// Its latest completion is not there, or is another.
    OtherEntry(Subject),
    /// Its completions come on this queue.
    Queue {
        subject: Subject,
        cq: Id,
    },
    Byte {
        at: Place,
        wanted: u8,
    },
    /// Its value and its errors are not these. The right ones may depend on a race.
    OtherCount {
        counter: Id,
        read: [u64; 2],
    },
    /// No result of the latest `fi_getinfo` has this value.
    OtherInfo {
        path: String,
        found: u64,
    },
}

impl Model {
    /// The operation's own completion, or with `at_target` the one for its remote data.
    pub(crate) fn subject(&self, op: &Op, at_target: bool) -> Subject {
        let ep = op.peer.filter(|_| at_target).unwrap_or(op.ep);
        Subject { rank: self.endpoints[ep].name.rank, context: op.context.filter(|_| !at_target) }
    }

    /// Gives the latest finding a closer claim than it has.
    pub(super) fn claim(&mut self, claim: Claim) {
        self.findings.last_mut().into_iter().for_each(|finding| finding.claim = Some(claim.clone()));
    }
}
