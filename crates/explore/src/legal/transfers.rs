//! The rules for a data transfer step.

use fabcheck_scenario::abi;
use fabcheck_scenario::language::Step;
use fabcheck_scenario::model::Stage;
use fabcheck_scenario::wire::{Form, Verb};

use super::matching::{Kind, Message, Receive};
use super::{Legal, Owed, State, require};
use crate::Family;

/// What every queue holds, under any setting that is tried, with room for the provider's own entries.
const LEAST_QUEUE: u64 = 12;

impl State {
    pub(super) fn post(&mut self, step: &Step, verb: Verb, form: Form, owed: Option<Owed>) -> Legal {
        let at = self.named(step.subject.ok_or("it names no endpoint")?)?;
        let peer = step.peer().map(|name| self.named(name)).transpose()?;
        require(self.ends[at].stage == Stage::Enabled, "it is not enabled")?;
        require(self.ends.iter().all(|end| end.stage >= Stage::Enabled), "a transfer needs the queues")?;
        require(peer.is_none_or(|peer| self.knows(at, peer)), "the peer is not inserted")?;
        let (flags, times) = (self.number(step, "flags").unwrap_or(0), self.number(step, "times").unwrap_or(1));
        let (len, kind) = (self.number(step, "size").unwrap_or(64), verb.family() | verb.direction());
        let is_empty = self.number(step, "null") == Some(1) || self.number(step, "iov") == Some(0);
        require(!is_empty || len == 0, "only an empty transfer has no buffer")?;
        // A provider may refuse a vector with an empty segment.
        let is_split = ["iov", "rma_iov"].iter().any(|key| self.number(step, key) > Some(1));
        let least = if verb.is_atomic() { self.number(step, "count").unwrap_or(1) } else { len };
        require(!is_split || least >= 16, "a segment would be empty")?;
        self.use_areas(step, at, peer, len)?;
        let tag = (verb.family() == abi::TAGGED).then(|| self.number(step, "tag").unwrap_or(0x1234_5678_9abc));
        match owed {
            Some(Owed::More(end, same)) => require((end, same) == (at, kind), "FI_MORE promises another like it")?,
            Some(Owed::Message(sleeper)) => {
                let elsewhere = self.ends[sleeper].name.rank != self.ends[at].name.rank;
                require(verb.sends() && peer == Some(sleeper) && elsewhere, "nothing wakes the sleeper")?
            }
            Some(Owed::End) => return Err("the endpoint may be disabled".into()),
            None => {}
        }
        if flags & abi::MORE != 0 {
            self.owed = Some(Owed::More(at, kind));
        }
        let Some(to) = peer.filter(|_| !verb.receives()) else {
            let kind = match () {
                _ if flags & abi::MULTI_RECV != 0 => Kind::Multi,
                _ if step.get("size").is_some_and(|size| size.contains('/')) => Kind::Short,
                _ => Kind::Plain,
            };
            require(
                kind != Kind::Multi || self.setup.get("FI_OPT_MIN_MULTI_RECV").is_some(),
                "its release is not known",
            )?;
            let (ignore, label) = (self.number(step, "ignore").unwrap_or(0), step.get("as").map(str::to_owned));
            let receive = Receive { at, from: peer, tag, ignore, room: len, kind, label };
            return match step.get("claim") {
                Some(label) => {
                    require(flags & abi::CLAIM != 0, "it does not claim")?;
                    self.traffic.claim(
                        label,
                        if flags & abi::DISCARD != 0 { Receive { room: u64::MAX, ..receive } } else { receive },
                    )
                }
                None if flags & abi::PEEK != 0 => {
                    require(self.stranded.is_empty(), "the message may never come")?;
                    require(flags & (abi::CLAIM | abi::DISCARD) != abi::CLAIM | abi::DISCARD, "it claims or discards")?;
                    self.traffic.peek(receive, flags & abi::CLAIM != 0, flags & abi::DISCARD != 0)
                }
                None => {
                    require(flags & (abi::CLAIM | abi::DISCARD) == 0, "it has not peeked")?;
                    self.traffic.receives.extend(std::iter::repeat_n(receive, times as usize));
                    let posted = self.traffic.receives.iter().filter(|receive| receive.at == at).count();
                    require(posted as u64 <= LEAST_QUEUE, "the receive queue may be full")
                }
            };
        };

        if step.get("key").is_some() || step.get("expect").is_some() {
            // fi_domain(3), "Resource Management": such an error may disable the endpoint.
            require(self.is_quiet() && self.traffic.receives.is_empty() && self.owed.is_none(), "others may fail too")?;
            require(step.get("key").is_some() || self.is_outside(step), "nothing is wrong with it")?;
            self.owed = Some(Owed::End);
        } else {
            require(!self.is_outside(step), "it is outside its region")?;
        }
        let needs_handle = verb.is_remote() && self.profile.family == Family::EfaDirect;
        require(!needs_handle || self.knows(to, at), "the device serves only a peer that the target has inserted")?;
        // `efa-local` has the traffic within a host, whose faults are mostly shm's.
        let is_local = (self.ends[at].name.rank + self.ends[to].name.rank).is_multiple_of(2);
        let uses_shm = self.profile.family == Family::Efa && self.setup.get("FI_OPT_SHARED_MEMORY_PERMITTED").is_none();
        require(!is_local || !uses_shm, "it would not use the device")?;
        let has_left = self.ends[to].stage == Stage::Closed;
        require(!has_left || verb.sends() && self.owed.is_none(), "its target is gone")?;
        require(flags & abi::FENCE == 0 || self.stranded.is_empty(), "the fence may never open")?;
        self.active.insert((at, to));
        if has_left {
            self.stranded.insert((at, to));
        } else if verb.sends() {
            let is_exact = step.get("size").is_none_or(|size| !size.contains("_size"));
            let message = Message { from: at, to, tag, len, is_exact, orphan: false };
            self.traffic.messages.extend(std::iter::repeat_n(message, times as usize));
        }
        let is_blocked = !self.traffic.unmatched().is_empty();
        require(!is_blocked || self.profile.reliable && owed != Some(Owed::Message(to)), "it has no receive yet")?;
        // All that follows a message without a receive may wait behind it, and a step is tried until it is accepted.
        if is_blocked || !self.stranded.is_empty() {
            self.held += times * self.number(step, "rma_iov").unwrap_or(1).max(1);
        }
        require(self.held <= LEAST_QUEUE / 2, "the transmit queue may be full")?;
        let injects = form.injects() || flags & abi::INJECT != 0;
        require(!injects || step.get("buffer").is_none(), "an injected buffer is its own")
    }

    fn is_outside(&self, step: &Step) -> bool {
        let end = self.number(step, "at").unwrap_or(0) + self.extent(step);
        step.get("region").and_then(|label| self.areas.get(label)).is_some_and(|area| end > area.size)
    }

    /// The bytes of a transfer in a labelled region, where atomics have the default type.
    fn extent(&self, step: &Step) -> u64 {
        let is_atomic = step.text.contains("atomic");
        if is_atomic { 8 * self.number(step, "count").unwrap_or(1) } else { self.number(step, "size").unwrap_or(64) }
    }

    fn use_areas(&mut self, step: &Step, at: usize, peer: Option<usize>, len: u64) -> Legal {
        require(step.get("at").is_none() || step.get("region").is_some(), "it is outside its region")?;
        if let Some(label) = step.get("region") {
            let area = self.areas.get_mut(label).ok_or("there is no such region")?;
            require(Some(area.end) == peer && area.is_region && !area.local, "it is not the target's region")?;
            area.in_use = true;
        }
        if let Some(label) = step.get("buffer") {
            let end = len + self.number(step, "offset").unwrap_or(0);
            let area = self.areas.get_mut(label).ok_or("there is no such buffer")?;
            require(area.end == at && !area.in_use && end <= area.size, "the buffer is in use, or too small")?;
            require(step.get("times").is_none() && self.stranded.is_empty(), "the buffer may be in use")?;
            (area.in_use, area.local) = (true, true);
        }
        Ok(())
    }
}
