//! Judges the calls whose result is there when they return: closing, options and blocking waits.

use super::{Endpoint, Ep, Finding, Model, Rule};
use crate::abi::{self, EndpointOption};
use crate::language::Expected;
use crate::wire::{Event, Id, Reply};

/// A timeout below this is meant to expire. Above it, whatever is due has had time to come.
const AMPLE_MS: u64 = 1000;
/// libfabric counts whole milliseconds, and rounds more than once.
const ROUNDING_MS: u64 = 5;

/// A blocking call that a rank is in.
#[derive(Debug, Clone, Default)]
pub struct Blocked {
    pub step: String,
    /// The queue or counter.
    pub object: Id,
    pub timeout_ms: u64,
    /// A second thread calls `fi_cq_signal` or `fi_cntr_adderr`.
    pub interrupted: bool,
    /// Of `fi_cntr_wait`.
    pub threshold: Option<u64>,
    pub expected: Option<Vec<Expected>>,
}

impl Model {
    /// Judges `fi_close`.
    pub fn close_returned(&mut self, id: Id, rc: i64) {
        let user = self.objects.values().find(|object| object.uses.contains(&id)).map(|user| user.what.clone());
        let came = format!("fi_close of {} returned {}", self.objects[&id].what, abi::returned(rc));
        match user {
            None if rc != 0 => self.find(Rule::Accepted, came),
            Some(user) if !abi::is(rc, &[abi::EBUSY]) => self.find(Rule::Busy, format!("{came}, while {user} uses it")),
            _ => {}
        }
        if rc == 0 {
            self.closed(id);
        }
    }

    /// Judges a return code by the step's `expect`, and says whether there is one.
    pub fn stated(&mut self, expected: Option<&[Expected]>, rc: i64) -> bool {
        if expected.is_some_and(|expected| !expected.iter().any(|one| one.allows(rc))) {
            self.find(Rule::Stated, format!("it returned {}", abi::returned(rc)));
        }
        expected.is_some()
    }

    /// Judges a `fi_getopt` that succeeded, and gives its value.
    pub fn option_read(&mut self, ep: Ep, option: EndpointOption, bytes: &[u8], len: u64) -> u64 {
        let name = option.name;
        let value = bytes.iter().take(option.size as usize).rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        let endpoint = &mut self.endpoints[ep];
        let limits = [abi::MSG, abi::TAGGED, abi::RMA, abi::ATOMIC]
            .into_iter()
            .flat_map(|family| [(family, false), (family, true)]);
        let limit = limits.into_iter().find(|&(family, inject)| Endpoint::limit_option(family, inject) == name);
        let general = limit.map(|(_, inject)| if inject { "tx_attr.inject_size" } else { "ep_attr.max_msg_size" });
        let above =
            general.filter(|path| value > endpoint.info.number(path)).map(|path| (path, endpoint.info.number(path)));
        if (bytes.len() as u64) < option.size {
            self.find(
                Rule::Options,
                format!("FI_{name} was read into {} bytes, and needs {}", bytes.len(), option.size),
            );
            return value;
        }
        if let Some(before) = endpoint.options.insert(name, value).filter(|&before| before != value) {
            self.find(Rule::Options, format!("FI_{name} is {value}, and was set to or read as {before}"));
        }
        if len != option.size {
            self.find(Rule::Options, format!("optlen of FI_{name} is {len}, not {}", option.size));
        }
        if let Some((path, most)) = above {
            self.find(Rule::Options, format!("FI_{name} is {value}, above the {most} of {path}"));
        }
        value
    }

    /// Judges how a blocking call returned. Its entries are observed afterwards, like any others.
    pub fn woke(&mut self, blocked: &Blocked, reply: &Reply) {
        let Blocked { object, timeout_ms, interrupted, .. } = *blocked;
        let (rc, us) = match reply {
            Reply::Polled { events, us, .. } => match events.first() {
                Some(Event::Returned { rc, readerr: false, .. }) => (*rc, *us),
                _ => (1, *us),
            },
            Reply::Waited { rc, ready, us } => (if *ready { 1 } else { *rc }, *us),
            _ => return,
        };
        let early = us / 1000 + ROUNDING_MS < timeout_ms;
        let ample = timeout_ms >= AMPLE_MS;
        let fault = if let Some(threshold) = blocked.threshold {
            let allowed = self.allowed_counts(object);
            let counter = &self.counters[&object];
            match rc {
                0 if *allowed[0].end() < threshold => Some("before the threshold could be reached"),
                0 => None,
                _ if !abi::is(rc, &[abi::ETIMEDOUT]) => {
                    (!interrupted && *allowed[1].end() == counter.start[1]).then_some("without an error to count")
                }
                _ if early => Some("before its timeout"),
                _ if ample && interrupted => Some("although the error count changed"),
                _ => (ample && *allowed[0].start() >= threshold).then_some("although enough operations could complete"),
            }
        } else if matches!(reply, Reply::Waited { .. }) {
            match rc {
                0 => (ample && self.is_due_on(object))
                    .then_some("and the descriptor stayed idle while a completion was due"),
                _ => (rc < 0 && !abi::is(rc, &[abi::EAGAIN])).then_some("in place of 0 or -FI_EAGAIN"),
            }
        } else {
            // A read that returned without waiting may have left an earlier signal for the next.
            let left = rc == 1 || timeout_ms == 0 && abi::is(rc, &[abi::EAGAIN]);
            let earlier = self.queues.get(&object).is_some_and(|queue| queue.signalled);
            self.queues.entry(object).and_modify(|queue| queue.signalled &= left);
            match rc {
                1 => None,
                // The manual has -FI_EAGAIN for a signal, and some providers give -FI_ECANCELED.
                _ if (early || !ample) && (interrupted || earlier) && abi::is(rc, &[abi::EAGAIN, abi::ECANCELED]) => {
                    None
                }
                _ if !abi::is(rc, &[abi::EAGAIN]) => Some("in place of an entry or -FI_EAGAIN"),
                _ if early => Some("before its timeout"),
                _ if ample && interrupted => Some("although it was signalled"),
                _ => (ample && self.is_due_on(object)).then_some("although a completion was due"),
            }
        };
        let came = format!("it returned {} after {} of {timeout_ms} ms", abi::returned(rc), us / 1000);
        let mut find = |rule, came: String| self.findings.push(Finding::new(rule, &blocked.step, came));
        if let Some(fault) = fault {
            find(Rule::Wakes, format!("{came}, {fault}"));
        } else if blocked.expected.as_ref().is_some_and(|expected| !expected.iter().any(|one| one.allows(rc))) {
            find(Rule::Stated, came);
        }
    }
}
