//! Lines to and from ranks, and what a rank that dies or falls silent means.

use std::time::{Duration, Instant};

use super::ranks::Answer;
use super::world::{Background, Rank, Result, Stop, Trouble, World, skip};
use crate::abi;
use crate::language::{Name, call_name};
use crate::model::{Finding, Rule};
use crate::wire::{Call, Reply};

/// How long to wait for an answer before looking at the clock again.
pub(super) const TICK: Duration = Duration::from_millis(100);

pub(super) fn lost(why: String) -> Stop {
    Stop::Trouble(Trouble::Lost(why))
}

/// What a rank does for a call, if it calls libfabric.
fn activity(call: &Call) -> Option<String> {
    let name = match call {
        Call::Post(post) => return Some(format!("fi_{}", call_name(post.verb, post.form))),
        Call::Poll { .. } => "progress",
        Call::GetInfo { .. } => "fi_getinfo",
        Call::Fabric { .. } => "fi_fabric",
        Call::Domain { .. } => "fi_domain",
        Call::Endpoint { .. } => "fi_endpoint",
        Call::Cq { .. } => "fi_cq_open",
        Call::Counter { .. } => "fi_cntr_open",
        Call::Av { .. } => "fi_av_open",
        Call::Register { .. } => "fi_mr_reg",
        Call::Bind { .. } => "fi_ep_bind",
        Call::Enable { .. } => "fi_enable",
        Call::Close { .. } => "fi_close",
        Call::Control { .. } => "fi_control",
        Call::GetOpt { .. } => "fi_getopt",
        Call::SetOpt { .. } => "fi_setopt",
        Call::GetName { .. } => "fi_getname",
        Call::SetName { .. } => "fi_setname",
        Call::Insert { .. } => "fi_av_insert",
        Call::Remove { .. } => "fi_av_remove",
        Call::Lookup { .. } => "fi_av_lookup",
        Call::StrAddr { .. } => "fi_av_straddr",
        Call::Cancel { .. } => "fi_cancel",
        Call::AtomicValid { .. } => "fi_atomicvalid",
        Call::Sread { .. } => "fi_cq_sread",
        Call::Signal { .. } => "fi_cq_signal",
        Call::ReadErr { .. } => "fi_cq_readerr",
        Call::WaitFd { .. } => "fi_trywait",
        Call::CounterChange { .. } => "changing a counter",
        Call::CounterWait { .. } => "fi_cntr_wait",
        Call::Fork => "fork",
        Call::Remap { .. } | Call::Free { .. } => "munmap",
        _ => return None,
    };
    Some(name.to_owned())
}

impl World<'_> {
    pub fn start(&mut self, rank: usize) -> Result<()> {
        self.ranks[rank].running = true;
        self.link.start(rank).map_err(lost)
    }

    pub fn stop(&mut self, rank: usize) {
        self.link.stop(rank);
        self.ranks[rank] = Rank::default();
        self.inbox.retain(|reply| reply.0 != rank);
        self.model.exited(rank);
    }

    fn send(&mut self, rank: usize, line: &[Call]) -> Result<()> {
        if !self.ranks[rank].running {
            return self.invalid(format!("rank {} has exited", Name::first_of(rank)));
        }
        let mut doing: Vec<_> = self.ranks[rank].background.iter().map(|_| self.ranks[rank].doing.clone()).collect();
        for name in line.iter().filter_map(activity) {
            if !doing.contains(&name) {
                doing.push(name);
            }
        }
        self.ranks[rank].doing = doing.join(" or ");
        self.ranks[rank].asked = Some(Instant::now());
        self.link.send(rank, line).map_err(lost)
    }

    /// Sends a request whose reply will go to the inbox.
    pub fn begin(&mut self, rank: usize, background: Background, call: Call) -> Result<()> {
        self.send(rank, &[call])?;
        self.ranks[rank].background = Some(background);
        Ok(())
    }

    /// Files the next answer of any rank, if one comes within `timeout`.
    pub fn listen(&mut self, timeout: Duration) -> Result<()> {
        let Some((rank, answer)) = self.link.receive(timeout).map_err(lost)? else { return Ok(()) };
        let name = Name::first_of(rank);
        let mut replies = match answer {
            Answer::Replies(replies) => replies,
            Answer::Ended(how) => {
                let doing = &self.ranks[rank].doing;
                return self.fail(
                    Rule::Crash,
                    format!(
                        "{}rank {name} {how}",
                        if doing.is_empty() { String::new() } else { format!("in {doing}, ") }
                    ),
                );
            }
        };
        match replies.last() {
            Some(Reply::Overrun { what }) => return self.fail(Rule::Overrun, format!("rank {name}: {what}")),
            Some(Reply::Invalid { why }) => return self.invalid(format!("rank {name}: {why}")),
            None => return Err(lost(format!("rank {name} gave an empty answer"))),
            _ => {}
        }
        match self.ranks[rank].background.take() {
            Some(background) => self.inbox.push_back((rank, background, replies.remove(0))),
            None => self.ranks[rank].answer = Some(replies),
        }
        Ok(())
    }

    fn answer(&mut self, rank: usize) -> Result<Vec<Reply>> {
        loop {
            if let Some(replies) = self.ranks[rank].answer.take() {
                return Ok(replies);
            }
            self.listen(TICK)?;
            if self.ranks[rank].answer.is_none() {
                self.check_alive(rank)?;
            }
        }
    }

    /// Fails if the rank has owed its answer for too long.
    pub fn check_alive(&mut self, rank: usize) -> Result<()> {
        let Rank { doing, asked, .. } = &self.ranks[rank];
        let came = format!("rank {} has not returned from {doing}", Name::first_of(rank));
        let finding = Finding::new(Rule::Hang, &self.model.step, came);
        if asked.is_some_and(|since| self.has_lasted(&finding, since)) {
            self.fail(Rule::Hang, finding.came)
        } else {
            Ok(())
        }
    }

    /// Has ranks make their calls at the same time. A rank leaves out what follows a call that failed.
    pub fn call_all(&mut self, lines: Vec<(usize, Vec<Call>)>) -> Result<Vec<Vec<Reply>>> {
        let mut sent = Vec::new();
        for (rank, calls) in lines {
            let mut line = std::mem::take(&mut self.ranks[rank].queued);
            let ahead = line.len();
            line.extend(calls);
            self.send(rank, &line)?;
            line.truncate(ahead);
            sent.push((rank, line));
        }
        let mut answers = Vec::new();
        for (rank, ahead) in sent {
            let mut replies = self.answer(rank)?;
            let rest = replies.split_off(ahead.len().min(replies.len()));
            answers.push((rank, ahead, replies, rest));
        }
        let take_in = |(rank, ahead, replies, rest): (usize, Vec<Call>, Vec<Reply>, _)| {
            ahead.iter().zip(replies).try_for_each(|(call, reply)| self.prepared(rank, call, reply)).map(|()| rest)
        };
        answers.into_iter().map(take_in).collect()
    }

    pub fn call(&mut self, rank: usize, calls: Vec<Call>) -> Result<Vec<Reply>> {
        Ok(self.call_all(vec![(rank, calls)])?.remove(0))
    }

    pub fn ask(&mut self, rank: usize, call: Call) -> Result<Reply> {
        self.call(rank, vec![call])?.pop().ok_or_else(|| lost("a rank left out a reply".to_owned()))
    }

    /// Makes calls that must all succeed.
    pub fn must(&mut self, rank: usize, calls: Vec<Call>) -> Result<Vec<Reply>> {
        let names: Vec<_> = calls.iter().map(activity).collect();
        let replies = self.call(rank, calls)?;
        for (name, reply) in names.into_iter().zip(&replies) {
            self.accepted(name.as_deref().unwrap_or("a call"), reply.rc())?;
        }
        Ok(replies)
    }

    /// Takes in the reply to a queued call.
    fn prepared(&mut self, rank: usize, call: &Call, reply: Reply) -> Result<()> {
        match (call, &reply) {
            (Call::Alloc { id, .. }, Reply::Value { rc: 0, value }) => {
                self.ranks[rank].mapped.push(*id);
                self.model.memory.buffers.entry(*id).and_modify(|buffer| buffer.address = *value);
            }
            (Call::Alloc { memory, .. }, _) if abi::is(reply.rc(), &[abi::ENOSYS]) => {
                return skip(format!("the host has no {memory:?} memory"));
            }
            (Call::Alloc { len, .. }, _) => {
                return Err(lost(format!("allocating {len} bytes gave {}", abi::returned(reply.rc()))));
            }
            (Call::Register { id, domain, .. }, Reply::Value { rc: 0, value }) => {
                self.registered(rank, *id, *domain, *value)
            }
            _ => self.accepted(&activity(call).unwrap_or_default(), reply.rc())?,
        }
        Ok(())
    }
}
