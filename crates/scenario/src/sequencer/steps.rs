//! Takes one step. Transfers, waits, buffers and addresses have files of their own.

use super::open::UNSUPPORTED;
use super::world::{Background, Result, World, atomic_question, skip};
use crate::abi::{self, EndpointOption};
use crate::language::{Action, Step};
use crate::model::{Atomic, Blocked, Ep, Rule, Stage};
use crate::wire::{Call, Event, Id, Reply};

const DEFAULT_TIMEOUT_MS: u64 = 5000;

impl World<'_> {
    pub fn take(&mut self, step: &Step) -> Result<()> {
        self.model.step.clone_from(&step.text);
        self.link.will_take(step);
        if let Some(name) = step.subject {
            self.join(name.rank)?;
        }
        match step.action {
            Action::Post(verb, form) => self.post(step, verb, form),
            Action::Wait => self.wait(step),
            Action::Progress => self.progress(step),
            Action::ProgressThread => {
                let ep = self.open_subject(step)?;
                self.must(self.rank_of(ep), vec![Call::ProgressThread { cq: self.model.endpoints[ep].rx_cq }]).map(drop)
            }
            Action::Need | Action::Check => self.condition(step),
            Action::Open => self.open(step).map(drop),
            Action::Buffer => self.make_area(step, None),
            Action::Register(form) => self.make_area(step, Some(form)),
            Action::Remap => self.remap(step),
            Action::GetName | Action::Insert | Action::Remove | Action::Lookup | Action::StrAddr => {
                self.address_step(step)
            }
            Action::Close => self.close_step(step),
            Action::Exit => {
                let rank = self.rank_of(self.subject(step)?);
                self.ask(rank, Call::Exit).map(|_| self.stop(rank))
            }
            Action::Fork => self.must(self.rank_of(self.subject(step)?), vec![Call::Fork]).map(drop),
            Action::Bind => self.bind(self.open_subject(step)?),
            Action::Enable => {
                let rc = self.enable(self.open_subject(step)?)?;
                if self.model.stated(step.expected().as_deref(), rc) { Ok(()) } else { self.accepted("fi_enable", rc) }
            }
            Action::Cancel => self.cancel(step),
            Action::GetInfo => self.info_step(step),
            Action::GetOpt | Action::SetOpt => self.option_step(step),
            Action::OpsFlag => self.set_op_flags(step),
            Action::QueryAtomic => self.query_atomic(step),
            Action::Read | Action::Sread | Action::TryWait | Action::Signal | Action::ReadErr => self.queue_step(step),
            Action::CounterWait | Action::CounterChange { .. } => self.counter_step(step),
        }?;
        self.review()
    }

    pub fn condition(&mut self, step: &Step) -> Result<()> {
        match self.evaluate(step, &step.what.concat(), 0) {
            0 if step.action == Action::Need => return skip(format!("it needs {}", step.what.join(" "))),
            0 => self.model.find(Rule::Stated, "it is false"),
            _ => {}
        }
        Ok(())
    }

    fn close_step(&mut self, step: &Step) -> Result<()> {
        let endpoint = &self.model.endpoints[self.subject(step)?];
        let mut objects = match step.what.first().map(String::as_str) {
            None => vec![endpoint.id],
            Some("cq") => vec![endpoint.tx_cq, endpoint.rx_cq],
            Some("counter") => endpoint.counters.values().copied().collect(),
            Some("av") => vec![endpoint.av],
            Some("domain") => vec![endpoint.domain],
            Some("fabric") => vec![endpoint.fabric],
            Some(label) => self.area(label, endpoint.name.rank)?.region.into_iter().collect(),
        };
        objects.dedup();
        if objects.is_empty() || objects.iter().any(|id| !self.model.objects.contains_key(id)) {
            return self.invalid("there is no such object open");
        }
        objects.into_iter().try_for_each(|id| self.close(vec![id], &[]))
    }

    fn cancel(&mut self, step: &Step) -> Result<()> {
        let ep = self.open_subject(step)?;
        for index in self.labelled(&step.what[0]) {
            let op = &self.model.ops[index];
            let Some(context) = op.context.filter(|_| op.ep == ep) else {
                return self.invalid("it is another's, or has no context");
            };
            // Only a receive that waits for a message must be found.
            let waits =
                op.verb.receives() && op.is_pending() && !self.model.predict().iter().any(|pair| pair.0 == index);
            let rc = self.ask(self.rank_of(ep), Call::Cancel { endpoint: self.model.endpoints[ep].id, context })?.rc();
            if abi::is(rc, &[abi::ENOSYS, abi::EOPNOTSUPP]) {
                return skip("the provider has no fi_cancel");
            }
            if rc != 0 && (waits || !abi::is(rc, &[abi::ENOENT, abi::EAGAIN])) {
                self.model.find(Rule::Accepted, format!("fi_cancel returned {}", abi::returned(rc)));
            }
            self.model.ops[index].cancelled = true;
        }
        Ok(())
    }

    /// Gives the code, and the value if there is one.
    pub fn get_option(&mut self, ep: Ep, option: EndpointOption, len: u64) -> Result<(i64, Option<u64>)> {
        let call = Call::GetOpt { endpoint: self.model.endpoints[ep].id, level: 0, name: option.number, len };
        Ok(match self.ask(self.rank_of(ep), call)? {
            Reply::Bytes { rc: 0, bytes, len } => (0, Some(self.model.option_read(ep, option, &bytes, len))),
            reply => (reply.rc(), None),
        })
    }

    pub fn set_option(&mut self, ep: Ep, option: EndpointOption, value: u64, len: u64) -> Result<i64> {
        let bytes = value.to_le_bytes().into_iter().chain(std::iter::repeat(0)).take(len as usize).collect();
        let call = Call::SetOpt { endpoint: self.model.endpoints[ep].id, level: 0, name: option.number, value: bytes };
        let rc = self.ask(self.rank_of(ep), call)?.rc();
        if rc == 0 && len == option.size {
            self.model.endpoints[ep].options.insert(option.name, value & u64::MAX >> (64 - 8 * option.size));
        } else if rc == 0 {
            self.model.endpoints[ep].options.remove(option.name);
        }
        Ok(rc)
    }

    fn option_step(&mut self, step: &Step) -> Result<()> {
        let (ep, option) = (self.open_subject(step)?, abi::option(&step.what[0]).expect("the step was parsed"));
        let (len, value) = (self.number(step, "len").unwrap_or(option.size).min(1 << 16), self.number(step, "value"));
        let (rc, read) = match step.action {
            Action::SetOpt => (self.set_option(ep, option, value.unwrap_or(1), len)?, None),
            _ => self.get_option(ep, option, len)?,
        };
        if let Some((read, stated)) = read.zip(value).filter(|(read, stated)| read != stated) {
            self.model.find(Rule::Stated, format!("the value is {read}, not {stated}"));
        }
        self.model.stated(step.expected().as_deref(), rc);
        Ok(())
    }

    fn set_op_flags(&mut self, step: &Step) -> Result<()> {
        let (ep, value) = (self.open_subject(step)?, self.number(step, "flags").unwrap_or(abi::SEND));
        let (object, sides) = (self.model.endpoints[ep].id, abi::SEND | abi::RECV);
        let calls = [(abi::SETOPSFLAG, value), (abi::GETOPSFLAG, value & sides)];
        let calls = calls.map(|(command, value)| Call::Control { object, command: command as i32, value });
        let replies = self.call(self.rank_of(ep), calls.into())?;
        let [_, Reply::Value { rc: 0, value: read }] = replies[..] else {
            return skip("the provider declines FI_SETOPSFLAG");
        };
        if (read ^ value) & !sides != 0 {
            self.model.find(Rule::Options, format!("FI_GETOPSFLAG gives {}", abi::bits(read, &[abi::FLAGS])));
        }
        let path = if value & abi::RECV != 0 { "rx_attr.op_flags" } else { "tx_attr.op_flags" };
        self.model.endpoints[ep].info.numbers.insert(path.to_owned(), value & !sides);
        Ok(())
    }

    fn query_atomic(&mut self, step: &Step) -> Result<()> {
        let (ep, question @ [flags, datatype, op]) = (self.open_subject(step)?, atomic_question(step, 0));
        let (count, object) = (self.max_count(ep, question)?, self.model.endpoints[ep].domain);
        let wanted = [count, if count == 0 { 0 } else { Atomic { datatype, op, x87: false }.size() }];
        let found = match self
            .ask(self.rank_of(ep), Call::AtomicValid { object, datatype: datatype as u32, op: op as u32, flags })?
        {
            Reply::Values { rc: 0, values } => values,
            _ => vec![0, 0],
        };
        if found != wanted {
            self.model.find(
                Rule::Query,
                format!("fi_query_atomic gives count and size {found:?}, and the endpoint {wanted:?}"),
            );
        }
        Ok(())
    }

    fn block(
        &mut self,
        step: &Step,
        object: Id,
        threshold: Option<u64>,
        call: impl FnOnce(i32, Option<u32>) -> Call,
    ) -> Result<()> {
        let timeout_ms = self.number(step, "timeout").unwrap_or(DEFAULT_TIMEOUT_MS);
        let after = self.number(step, "signal").or(self.number(step, "adderr")).map(|ms| ms as u32);
        // -1 waits for ever, so only `patience` limits it.
        let limit = if timeout_ms == u64::MAX { DEFAULT_TIMEOUT_MS } else { timeout_ms.min(60_000) };
        let blocked = Blocked {
            step: step.text.clone(),
            object,
            timeout_ms: limit,
            interrupted: after.is_some(),
            threshold,
            expected: step.expected(),
        };
        let rank = self.model.objects[&object].rank;
        self.begin(
            rank,
            Background::Blocked(blocked),
            call(if timeout_ms == u64::MAX { -1 } else { limit as i32 }, after),
        )?;
        self.let_block()
    }

    fn queue_step(&mut self, step: &Step) -> Result<()> {
        let ep = self.subject(step)?;
        let (endpoint, rank) = (&self.model.endpoints[ep], self.rank_of(ep));
        let (cq, fabric) =
            (if step.get("cq") == Some("tx") { endpoint.tx_cq } else { endpoint.rx_cq }, endpoint.fabric);
        let Some(state) = self.model.queues.get(&cq) else { return self.invalid("the queue is closed") };
        let (queue, threshold) = (state.read, self.number(step, "threshold"));
        if !matches!(step.action, Action::Read | Action::ReadErr) && !state.waits {
            return self.invalid("the queue has no wait object: give it one by `wait=`");
        }
        match step.action {
            Action::Sread => self.block(step, cq, None, |timeout_ms, signal_after_ms| Call::Sread {
                queue,
                threshold,
                timeout_ms,
                signal_after_ms,
            }),
            Action::TryWait => {
                let rc = self.ask(rank, Call::WaitFd { fabric, object: cq, timeout_ms: 0 })?.rc();
                if abi::is(rc, &UNSUPPORTED) || abi::is(rc, &[abi::ENODATA]) {
                    return skip("the provider has no descriptor to wait on");
                }
                self.block(step, cq, None, |timeout_ms, _| Call::WaitFd { fabric, object: cq, timeout_ms })
            }
            Action::Signal => {
                self.model.queues.entry(cq).and_modify(|queue| queue.signalled = true);
                self.must(rank, vec![Call::Signal { cq }]).map(drop)
            }
            _ => {
                let call = match step.action {
                    Action::Read => Call::Poll { queues: vec![queue], counters: Vec::new(), ms: 0 },
                    _ => Call::ReadErr { queue },
                };
                let Reply::Polled { mut events, .. } = self.ask(rank, call)? else { return Ok(()) };
                events.retain(|event| !matches!(event, Event::Returned { rc, .. } if abi::is(*rc, &[abi::EAGAIN])));
                self.observe(rank, &events)
            }
        }
    }

    fn counter_step(&mut self, step: &Step) -> Result<()> {
        let endpoint = &self.model.endpoints[self.subject(step)?];
        let chosen =
            self.number(step, "counter").map_or(endpoint.counters.values().next(), |flag| endpoint.counters.get(&flag));
        let Some(&counter) =
            chosen.filter(|id| self.model.counters.contains_key(id) && endpoint.stage >= Stage::Enabled)
        else {
            return self.invalid("the endpoint has no such counter: give it one by `counters=`");
        };
        let rank = endpoint.name.rank;
        if let Action::CounterChange { set, errors } = step.action {
            if set {
                self.wait_for_all()?;
            }
            let value = self.number(step, "value").unwrap_or(1);
            self.must(rank, vec![Call::CounterChange { counter, set, errors, value }])?;
            self.model.counter_changed(counter, set, errors, value);
            return Ok(());
        }
        let start = self.model.counters[&counter].start[0];
        let threshold = self
            .number(step, "threshold")
            .map_or(*self.model.allowed_counts(counter)[0].start(), |more| start.wrapping_add(more));
        if step.get("adderr").is_some() {
            self.model.counter_changed(counter, false, true, 1);
        }
        self.block(step, counter, Some(threshold), |timeout_ms, adderr_after_ms| Call::CounterWait {
            counter,
            threshold,
            timeout_ms,
            adderr_after_ms,
        })
    }
}
