//! Judges the completion of a receive: finds out which message it got, and compares every field.

use super::completion::Completion;
use super::{Fate, Model, Op, Rule, State, slice};
use crate::abi;
use crate::wire::{Entry, Event, Span, UNWRITTEN, Verb};

/// The bytes that tell messages apart whose completions look alike.
const HEAD: u64 = 16;
/// The most that a provider may skip between two messages of a multi-receive buffer, to align them.
const ALIGNMENT: u64 = 64;

impl Model {
    /// The bytes that [`Model::observe`] needs with this event, because it could be any of several messages.
    pub fn head(&self, event: &Event) -> Option<Span> {
        let Event::Entry { cq, entry } = event else { return None };
        let index = self.owner(*cq, entry).filter(|&index| self.ops[index].verb.receives())?;
        self.candidates(index).nth(1)?;
        slice(&self.ops[index].sink, self.offset(index, entry.buf)?, HEAD).first().copied()
    }

    /// Where in its buffer a receive's message begins, or `None` if `buf` points outside it.
    fn offset(&self, index: usize, buf: Option<u64>) -> Option<u64> {
        let op = &self.ops[index];
        match (buf, op.sink.first()) {
            _ if !op.is_multi() => Some(0),
            (Some(buf), Some(first)) => {
                buf.checked_sub(self.memory.address(first.at)).filter(|&offset| offset <= op.len)
            }
            _ => Some(op.len - Self::room(op)),
        }
    }

    pub(super) fn received(&mut self, index: usize, completion: &Completion) {
        let op = &self.ops[index];
        match completion.err() {
            Some(abi::ECANCELED) if op.cancelled => {
                // Only the flag tells the application that a multi-receive buffer is its own again.
                let wanted = op.verb.family() | abi::RECV | op.flags & abi::MULTI_RECV;
                self.check_flags(index, completion, wanted, 0);
                self.ops[index].state = State::Failed;
            }
            Some(err) if op.is_peek() => {
                let first = self.predict().into_iter().find(|pair| pair.0 == index);
                if let Some(message) = first.map(|pair| &self.ops[pair.1]).filter(|message| message.seen) {
                    self.blame(index, Rule::Peek, format!("it misses `{}`, which an earlier peek found", message.step));
                } else if err != abi::ENOMSG {
                    self.blame(index, Rule::Peek, completion.describe());
                }
                self.ops[index].state = State::Failed;
            }
            Some(_) if op.fate != Fate::Succeeds => {
                self.memory.loosen(&op.sink);
                self.ops[index].state = State::Failed;
            }
            None if op.is_multi() && completion.entry.flags == Some(abi::MULTI_RECV) => self.release(index),
            _ => match self.identify(index, completion) {
                Some(message) => self.got(index, message, completion),
                None => {
                    let rule = if completion.error.is_some() { Rule::Succeeds } else { Rule::Match };
                    self.blame(
                        index,
                        rule,
                        format!("{}, and no message that was sent matches it", completion.describe()),
                    );
                    self.ops[index].state = State::Failed;
                }
            },
        }
    }

    /// The message that differs least from the completion. Among equals, it is the one that order predicts.
    fn identify(&self, index: usize, completion: &Completion) -> Option<usize> {
        let (op, entry) = (&self.ops[index], completion.entry);
        let prefix = self.endpoints[op.ep].prefix();
        let differences = |message: &Op| {
            let differs = |found: Option<u64>, wanted| found.is_some_and(|found| found != wanted);
            let failed = completion.error.is_some();
            [
                failed && message.len <= Self::room(op) && message.fate == Fate::Succeeds,
                !failed && differs(entry.len, message.len + prefix),
                op.verb == Verb::Trecv && differs(entry.tag, message.tag),
                message.data.is_some_and(|data| differs(entry.data, data)),
                entry.flags.is_some() && completion.has(abi::REMOTE_CQ_DATA) != message.data.is_some(),
                entry.source.is_some_and(|source| !message.sources.contains(&source)),
                !op.is_peek() && completion.head.iter().zip(&message.payload).any(|(found, sent)| found != sent),
            ]
            .iter()
            .filter(|&&differs| differs)
            .count()
        };
        let scored: Vec<_> = self.candidates(index).map(|message| (differences(&self.ops[message]), message)).collect();
        let least = scored.iter().min()?.0;
        let best: Vec<_> = scored.iter().filter(|score| score.0 == least).map(|score| score.1).collect();
        let predicted = || self.predict().into_iter().find(|pair| pair.0 == index && best.contains(&pair.1));
        Some((best.len() > 1).then(predicted).flatten().map_or(best[0], |pair| pair.1))
    }

    fn got(&mut self, index: usize, message: usize, completion: &Completion) {
        let (op, sent, entry) = (&self.ops[index], &self.ops[message], completion.entry);
        let (len, prefix, multi, peek) = (sent.len, self.endpoints[op.ep].prefix(), op.is_multi(), op.is_peek());
        let discard = op.verb == Verb::Trecv && op.has(abi::DISCARD);
        let offset = self.offset(index, entry.buf.filter(|_| completion.error.is_none()));
        let room = if peek || discard { u64::MAX } else { op.len - offset.unwrap_or(0) };
        let unknown_sender = completion.err() == Some(abi::EADDRNOTAVAIL)
            && self.endpoints[op.ep].info.has("caps", abi::SOURCE_ERR)
            && sent.sources.contains(&abi::ADDR_NOTAVAIL);
        let (orphan, reports) = (sent.fate != Fate::Succeeds || sent.state == State::Failed, op.reports);
        self.check_send_order(index, message);

        if let Some(error) = completion.error.filter(|_| !unknown_sender) {
            let rest = slice(&self.ops[index].sink, offset.unwrap_or(0), u64::MAX);
            self.memory.loosen(&rest);
            if len <= room && !orphan {
                self.blame(index, Rule::Succeeds, completion.describe());
            } else if len > room && completion.err() == Some(abi::ETRUNC) {
                self.check_field(index, Rule::Truncation, "olen", Some(error.olen), len - room);
                // fi_cq_readerr: a field that the provider does not know is 0.
                let known = |field: Option<u64>| field.filter(|&value| value != 0);
                self.check_field(index, Rule::Truncation, "len", known(entry.len), room + prefix);
                self.check_message(
                    index,
                    message,
                    &Completion { entry: &Entry { data: known(entry.data), ..*entry }, ..*completion },
                );
                if entry.len >= Some(room + prefix) {
                    self.memory.write(&rest, &self.ops[message].payload);
                    self.vouched.extend(rest);
                }
            }
            self.ops[message].taken_by = Some(index);
            let op = &mut self.ops[index];
            op.errors += 1;
            // A multi-receive buffer is now full, and its release may still come.
            if multi && !completion.has(abi::MULTI_RECV) {
                op.took.push((op.len, 0));
                op.fate = Fate::Orphan;
            } else {
                op.state = State::Failed;
            }
            return;
        }

        if !reports && !peek && !completion.has(abi::MULTI_RECV) && completion.error.is_none() {
            self.blame(index, Rule::Silent, completion.describe());
        }
        if len > room {
            self.blame(
                index,
                Rule::Truncation,
                format!("it got {len} bytes into {room}, and completed without an error"),
            );
        } else if peek || !discard {
            self.check_field(index, Rule::Length, "len", entry.len, len + prefix);
        }
        if peek || !discard {
            self.check_message(index, message, completion);
            self.check_source(index, message, completion);
        }
        if peek || discard {
            let claims = self.ops[index].has(abi::CLAIM) && peek && !discard;
            let sent = &mut self.ops[message];
            sent.seen = true;
            sent.claimed_by = if claims { Some(index) } else { sent.claimed_by };
            sent.taken_by = discard.then_some(index);
        } else {
            let apart = |offset: u64| {
                self.ops[index].took.iter().all(|&(at, size)| offset.max(at) >= (offset + len).min(at + size))
            };
            if !offset.is_some_and(apart) && len > 0 {
                let place = offset
                    .map_or("outside the buffer".to_owned(), |offset| format!("at {offset}, over another message"));
                self.blame(index, Rule::MultiRecv, format!("buf puts {len} bytes {place}"));
            }
            let offset = offset.unwrap_or_else(|| self.ops[index].len - Self::room(&self.ops[index]));
            self.deliver(index, message, offset, len.min(room));
        }
        if !multi {
            self.ops[index].state = State::Done;
        } else if completion.has(abi::MULTI_RECV) {
            self.release(index);
        }
    }

    /// The fields that a message carries.
    fn check_message(&mut self, index: usize, message: usize, completion: &Completion) {
        let (sent, entry) = (&self.ops[message], completion.entry);
        let (family, tag, data) = (sent.verb.family(), sent.tag, sent.data);
        let wanted = family | abi::RECV | data.map_or(0, |_| abi::REMOTE_CQ_DATA);
        self.check_flags(index, completion, wanted, self.ops[index].flags & abi::MULTI_RECV);
        let written = entry.tag.filter(|&found| family == abi::TAGGED || found != u64::from_ne_bytes([UNWRITTEN; 8]));
        self.check_field(
            index,
            Rule::Tag,
            if family == abi::TAGGED { "tag" } else { "an untagged message's tag" },
            written,
            tag,
        );
        self.check_field(index, Rule::Data, "data", data.and(entry.data), data.unwrap_or(0));
    }

    pub(super) fn deliver(&mut self, index: usize, message: usize, offset: u64, len: u64) {
        let place = slice(&self.ops[index].sink, offset, len);
        let payload = std::mem::take(&mut self.ops[message].payload);
        self.memory.write(&place, &payload);
        // A sender that closed its endpoint or region has its buffer back, and may have changed it.
        self.memory.loosen(if self.ops[message].fate == Fate::Orphan { &place } else { &[] });
        self.vouched.extend(place);
        self.ops[message].taken_by = Some(index);
        self.ops[index].took.push((offset, len));
    }

    /// The provider is done with a multi-receive buffer.
    fn release(&mut self, index: usize) {
        let op = &self.ops[index];
        let room = Self::room(op);
        let enough = self.min_multi_recv(op).is_some_and(|least| room >= least.saturating_add(ALIGNMENT));
        let next_is_too_large = self.candidates(index).any(|message| self.ops[message].len + ALIGNMENT > room);
        if enough && op.reports && !op.cancelled && !next_is_too_large {
            self.blame(index, Rule::MultiRecv, format!("the buffer was released with {room} bytes free"));
        }
        self.ops[index].state = State::Done;
    }
}
