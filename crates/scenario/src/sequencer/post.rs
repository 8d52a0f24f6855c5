//! Data transfer steps: gives each operation its memory, and posts it until it is accepted or refused.

use std::time::Instant;

use super::buffers::MAX_BUFFER;
use super::shape::{MAX_TIMES, Shape};
use super::world::{Result, Stop, World, skip};
use crate::abi;
use crate::language::{Action, Step, call_name};
use crate::model::{Claim, Fate, Finding, Op, Rule, Stage, State};
use crate::wire::{Call, Form, Memory, Post, Span, Verb};

/// How many operations go in one line.
const BATCH: u64 = 64;
/// After this many `-FI_EAGAIN` in a row, a queue is full or a peer is gone.
const FEW_TRIES: u32 = 8;
/// The bytes of `struct fi_context2`.
const CONTEXT_BYTES: u64 = 64;

impl World<'_> {
    pub fn post(&mut self, step: &Step, verb: Verb, form: Form) -> Result<()> {
        let times = self.number(step, "times").unwrap_or(1);
        if times > MAX_TIMES {
            return skip(format!("fabcheck repeats a step up to {MAX_TIMES} times"));
        }
        let mut bytes = 0;
        for first in (0..times).step_by(BATCH as usize) {
            let mut batch = Vec::new();
            for i in first..times.min(first + BATCH) {
                let shape = self.shape(step, verb, form, i)?;
                bytes += shape.op.len;
                if bytes > 2 * MAX_BUFFER {
                    return skip(format!("fabcheck gives a step up to {} MiB", (2 * MAX_BUFFER) >> 20));
                }
                batch.push(self.equip(step, shape)?);
            }
            if batch[0].0.is_peek() {
                batch.into_iter().try_for_each(|peek| self.peek(step, peek))?;
            } else if !self.submit(step, batch)? {
                break;
            }
        }
        Ok(())
    }

    fn equip(&mut self, step: &Step, shape: Shape) -> Result<(Op, Post)> {
        let mut op = shape.op.clone();
        let (endpoint, rank) = (self.model.endpoints[op.ep].clone(), self.rank_of(op.ep));
        let peer = match op.peer.map(|peer| (peer, self.model.address(op.ep, peer))) {
            Some((peer, None)) => {
                return self.invalid(format!("{} is not in the address vector", self.model.endpoints[peer].name));
            }
            Some((_, Some(address))) => address,
            None => abi::ADDR_NOTAVAIL,
        };
        if !op.verb.receives() && op.peer.is_some_and(|peer| self.model.endpoints[peer].stage == Stage::Closed) {
            op.fate = Fate::Orphan;
        }
        if let Some(label) = step.get("claim") {
            let claims =
                |&peek: &usize| self.model.ops.iter().any(|op| op.claimed_by == Some(peek) && op.taken_by.is_none());
            op.claim = self.labelled(label).last().copied().filter(claims);
            op.context = op.claim.map_or_else(
                || self.invalid(format!("`{label}` has claimed no message")),
                |peek| Ok(self.model.ops[peek].context),
            )?;
        } else if !op.form.injects() && self.number(step, "context") != Some(0) {
            let context = self.allocate(rank, "the context", Memory::Host, &[0], 0)[0];
            let lent = match () {
                _ if endpoint.requires(abi::CONTEXT2) => CONTEXT_BYTES,
                _ if endpoint.requires(abi::CONTEXT) || op.is_peek() && op.has(abi::CLAIM) => CONTEXT_BYTES / 2,
                _ => 0,
            };
            // An empty part is followed by a whole guard, which is the context.
            self.model.memory.loosen(&[Span { len: lent, ..context }]);
            op.context = Some(context.at);
        }
        let mut post = Post {
            endpoint: endpoint.id,
            verb: op.verb,
            form: op.form,
            peer,
            context: op.context,
            flags: shape.flags,
            // Data without its flag must not arrive.
            data: op.data.unwrap_or(0xbad),
            tag: op.tag,
            ignore: op.ignore,
            datatype: op.atomic.map_or(0, |atomic| atomic.datatype as u32),
            op: op.atomic.map_or(0, |atomic| atomic.op as u32),
            ..Post::default()
        };
        let local;
        (local, post.local) = self.local(step.get("buffer"), &shape, &mut op, "the buffer", shape.null)?;
        *(if op.verb.receives() || op.verb == Verb::Read { &mut op.sink } else { &mut op.source }) = local;
        if op.verb == Verb::CompareAtomic {
            (op.compare, post.compare) = self.local(None, &shape, &mut op, "the values to compare", false)?;
        }
        if op.verb.is_atomic() && op.verb.fetches() {
            (op.sink, post.result) = self.local(None, &shape, &mut op, "the result", false)?;
        }
        if op.verb.is_remote() {
            post.remote = self.remote(step, &shape, &mut op)?;
        }
        if let Some(atomic) = op.atomic {
            let (count, seed, old) = (op.len / shape.unit, self.new_id().into(), self.model.memory.read(&op.target));
            self.store(rank, &op.source, &atomic.values(count, seed, None));
            self.store(rank, &op.compare, &atomic.values(count, !seed, Some(&old)));
        }
        if step.expected().is_some_and(|expected| !expected.iter().any(|one| one.allows(0))) {
            op.fate = Fate::Fails;
        } else if step.get("expect").is_some() && op.fate == Fate::Succeeds {
            op.fate = Fate::Either;
        }
        Ok((op, post))
    }

    /// With `FI_RX_CQ_DATA`, remote data consumes a receive.
    pub fn receive_for_data(&mut self, step: &Step, target: usize) -> Result<()> {
        let name = self.model.endpoints[target].name;
        if self
            .scenario
            .steps
            .iter()
            .any(|step| step.subject == Some(name) && matches!(step.action, Action::Post(Verb::Recv, _)))
        {
            return skip("with FI_RX_CQ_DATA, remote data would consume the scenario's own receives");
        }
        // A batch's receives are all posted before its first write.
        let at_once = self.number(step, "times").unwrap_or(1).min(BATCH);
        if at_once > self.model.endpoints[target].info.number("rx_attr.size") {
            return skip("with FI_RX_CQ_DATA, these writes would need more receives than the target's queue holds");
        }
        self.join(name.rank)?;
        let text = format!("{name} recv, for the data of `{}`", step.text);
        let step = Step {
            text,
            subject: Some(name),
            action: Action::Post(Verb::Recv, Form::Plain),
            what: Vec::new(),
            keys: Vec::new(),
        };
        let shape = self.shape(&step, Verb::Recv, Form::Plain, 0)?;
        let (op, post) = self.equip(&step, shape)?;
        self.submit(&step, vec![(Op { for_data: true, ..op }, post)]).map(drop)
    }

    pub fn labelled(&self, label: &str) -> Vec<usize> {
        (0..self.model.ops.len()).filter(|&index| self.model.ops[index].label.as_deref() == Some(label)).collect()
    }

    /// Posts operations in order, making progress after `-FI_EAGAIN`. Says whether the step is to go on.
    fn submit(&mut self, step: &Step, batch: Vec<(Op, Post)>) -> Result<bool> {
        let rank = self.rank_of(batch[0].0.ep);
        let (mut rest, mut tries, mut since) = (&batch[..], 0, Instant::now());
        let given_back = |op: &Op| if op.is_injected() && op.private { op.source.clone() } else { Vec::new() };
        while !rest.is_empty() {
            let attempt = &rest[..if tries == 0 { rest.len() } else { 1 }];
            let line = attempt.iter().flat_map(|(op, post)| {
                [vec![Call::Post(post.clone())], Self::overwrite(&given_back(op)).collect()].concat()
            });
            let mut replies = self.call(rank, line.collect())?.into_iter();
            for (op, _) in attempt {
                let Some(rc) = replies.next().map(|reply| reply.rc()) else { break };
                let came = format!("fi_{} returned {}", call_name(op.verb, op.form), abi::returned(rc));
                let mut finding = Finding::new(Rule::Accepted, &op.step, came);
                if rc == 0 {
                    self.model.posted(op.clone()).map_err(Stop::Skip)?;
                    replies.by_ref().take(Self::overwrite(&given_back(op)).count()).for_each(drop);
                    self.overwritten(&given_back(op));
                } else if abi::is(rc, &[abi::EAGAIN]) {
                    tries += 1;
                    if tries > FEW_TRIES && (step.get("full") == Some("stop") || op.fate == Fate::Orphan) {
                        return Ok(false);
                    }
                    // The peer is held back as long as that is possible.
                    if self.round(&if tries < 3 { vec![rank] } else { self.running() }, tries.min(20) / 3)? {
                        since = Instant::now();
                    }
                    finding.came += " again and again, while all ranks made progress";
                    if !self.has_lasted(&finding, since) {
                        break;
                    }
                    self.model.findings.push(finding);
                } else if rc > 0 || op.fate == Fate::Succeeds {
                    self.model.findings.push(finding);
                } else {
                    self.model.stated(step.expected().as_deref(), rc);
                }
                self.review()?;
                (rest, tries, since) = (&rest[1..], 0, Instant::now());
            }
        }
        Ok(true)
    }

    /// Peeks until the result is final: a message that is on its way must be found in the end.
    fn peek(&mut self, step: &Step, peek: (Op, Post)) -> Result<()> {
        let (ranks, since) = (self.running(), Instant::now());
        for tries in 0.. {
            let index = self.model.ops.len();
            self.submit(step, vec![peek.clone()])?;
            let coming = self.model.predict().into_iter().find(|pair| pair.0 == index).map(|pair| pair.1);
            let pending = |world: &Self| world.model.ops.get(index).is_some_and(Op::is_pending);
            self.drive_until(&ranks, |world| world.model.stall(&[index][..usize::from(pending(world))]))?;
            let Some(message) = coming.filter(|_| self.model.ops[index].state == State::Failed) else { break };
            let came = format!("it never finds `{}`", self.model.ops[message].step);
            let finding = Finding::new(Rule::Completes, &step.text, came);
            if self.has_lasted(&finding, since) {
                let subject = self.model.subject(&self.model.ops[index], false);
                self.model.findings.push(finding.claiming(Claim::Field {
                    subject,
                    name: "err",
                    mask: 0xffff,
                    wanted: 0,
                }));
                return Err(Stop::Found);
            }
            self.round(&ranks, tries.min(20))?;
        }
        Ok(())
    }
}
