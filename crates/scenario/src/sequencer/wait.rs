//! Making progress, and waiting for what is due.

use std::time::{Duration, Instant};

use super::link::TICK;
use super::world::{BRIEF, Background, Result, Stop, World};
use crate::language::Step;
use crate::model::{Finding, Model, Op, Rule, Stage};
use crate::wire::{Call, Count, Event, Reply};

/// A rank that polls answers at least this often.
const POLL_MS: u32 = 60;
/// After this many polls without news on every rank, a stall that is known is taken for one.
const IDLE_POLLS: u32 = 4;

impl World<'_> {
    /// Reads the queues and counters of the rank's enabled endpoints.
    pub fn poll(&self, rank: usize, ms: u32) -> Call {
        let endpoints =
            || self.model.open_endpoints().map(|(_, endpoint)| endpoint).filter(|endpoint| endpoint.name.rank == rank);
        let idle = |id: &u32| endpoints().any(|endpoint| endpoint.stage != Stage::Enabled && endpoint.owns(*id));
        let own = |id: &u32| self.model.objects[id].rank == rank && !idle(id);
        let queues = self.model.queues.iter().filter(|(id, _)| own(id)).map(|(_, queue)| queue.read).collect();
        let counters = self.model.counters.iter().filter(|(id, _)| own(id));
        let counters = counters.map(|(&counter, state)| Count { counter, value: state.read[0], errors: state.read[1] });
        Call::Poll { queues, counters: counters.collect(), ms }
    }

    /// Shows the model the inbox, and says whether anything had happened.
    pub fn take_in(&mut self) -> Result<bool> {
        let mut happened = false;
        while let Some((rank, background, mut reply)) = self.inbox.pop_front() {
            if let Background::Blocked(blocked) = &background {
                happened = true;
                self.model.woke(blocked, &reply);
                if let Reply::Polled { events, .. } = &mut reply {
                    events.retain(|event| !matches!(event, Event::Returned { readerr: false, .. }));
                }
            }
            if let Reply::Polled { events, counters, .. } = reply {
                happened |= !events.is_empty()
                    || counters
                        .iter()
                        .any(|count| self.model.counters[&count.counter].read != [count.value, count.errors]);
                self.model.counted(&counters);
                self.ranks[rank].idle_polls += 1;
                self.observe(rank, &events)?;
            }
            self.review()?;
        }
        Ok(happened)
    }

    /// Judges events, and then the bytes that they vouch for, before the rank makes any more progress.
    pub fn observe(&mut self, rank: usize, events: &[Event]) -> Result<()> {
        let heads: Vec<_> = events.iter().map(|event| self.model.head(event)).collect();
        let loads: Vec<_> = heads.iter().flatten().map(|&span| Call::Load { span }).collect();
        let mut loaded = if loads.is_empty() { Vec::new() } else { self.call(rank, loads)? }.into_iter();
        for (event, head) in events.iter().zip(heads) {
            match head.and_then(|_| loaded.next()) {
                Some(Reply::Bytes { bytes, .. }) => self.model.observe(event, &bytes),
                _ => self.model.observe(event, &[]),
            }
        }
        self.review()?;
        let (vouched, released) = (std::mem::take(&mut self.model.vouched), std::mem::take(&mut self.model.released));
        if vouched.is_empty() && released.is_empty() {
            return Ok(());
        }
        let wrong = self.compare(&[vouched, released.clone()].concat(), false, &released)?;
        if let Some(&span) = wrong.first() {
            let finding = self.diagnose(span)?;
            self.model.findings.push(Finding { came: format!("at the completion, {}", finding.came), ..finding });
            self.model.memory.loosen(&wrong);
        }
        Ok(())
    }

    /// Has `ranks` make progress until `lacking` names nothing. If that stalls, gives what it names.
    fn drive(&mut self, ranks: &[usize], lacking: impl Fn(&Self) -> Option<Finding>) -> Result<Option<Finding>> {
        let mut since = None;
        loop {
            if self.take_in()? || since.is_none() {
                since = Some(Instant::now());
                self.ranks.iter_mut().for_each(|rank| rank.idle_polls = 0);
            }
            let Some(lack) = lacking(self) else { return Ok(None) };
            // A rank on a busy host may only be slow. One that has polled in vain has had its chance.
            let idle = ranks.iter().all(|&rank| self.ranks[rank].idle_polls >= IDLE_POLLS);
            let lasted = since.is_some_and(|since| self.has_lasted(&lack, since));
            if idle && (self.known)(self.scenario, &lack) || lasted && (idle || self.blocked().next().is_some()) {
                return Ok(Some(lack));
            }
            for &rank in ranks {
                match self.ranks[rank].background {
                    None => self.begin(rank, Background::Poll, self.poll(rank, POLL_MS))?,
                    Some(Background::Poll) => self.check_alive(rank)?,
                    Some(Background::Blocked(_)) => {}
                }
            }
            self.listen(TICK)?;
        }
    }

    /// Ends every poll, so that no rank makes progress until it is told to.
    fn rest(&mut self) -> Result<()> {
        let polling =
            self.running().into_iter().filter(|&rank| matches!(self.ranks[rank].background, Some(Background::Poll)));
        self.call_all(polling.map(|rank| (rank, vec![Call::Nothing])).collect())?;
        self.take_in().map(drop)
    }

    /// Like `drive`, but a stall ends the scenario.
    pub fn drive_until(&mut self, ranks: &[usize], lacking: impl Fn(&Self) -> Option<Finding>) -> Result<()> {
        if let Some(finding) = self.drive(ranks, lacking)? {
            return self.stalled(finding);
        }
        self.rest()
    }

    fn stalled(&mut self, finding: Finding) -> Result<()> {
        self.model.findings.push(finding);
        Err(Stop::Found)
    }

    /// Has each of `ranks` that is not blocked read its queues for up to `ms`, and says whether anything happened.
    pub fn round(&mut self, ranks: &[usize], ms: u32) -> Result<bool> {
        let free: Vec<_> = ranks.iter().copied().filter(|&rank| self.ranks[rank].background.is_none()).collect();
        let replies = self.call_all(free.iter().map(|&rank| (rank, vec![self.poll(rank, ms)])).collect())?;
        self.inbox.extend(
            free.into_iter().zip(replies).map(|(rank, mut replies)| (rank, Background::Poll, replies.remove(0))),
        );
        self.take_in()
    }

    fn still_blocked(&self, rank: usize) -> Option<Finding> {
        let Some(Background::Blocked(blocked)) = &self.ranks[rank].background else { return None };
        let came = format!("it has not returned, long after its timeout of {} ms", blocked.timeout_ms);
        Some(Finding::new(Rule::Hang, &blocked.step, came))
    }

    /// Waits for the rank's blocking call, if it is in one, while the others make progress.
    pub fn join(&mut self, rank: usize) -> Result<()> {
        self.drive_until(&self.running(), |world| world.still_blocked(rank))
    }

    /// Gives a blocking call the time to block before the next step.
    pub fn let_block(&mut self) -> Result<()> {
        self.listen(Duration::from_millis(5))?;
        self.take_in().map(drop)
    }

    /// The step `progress`. It takes several rounds, so that an exchange goes on even if the ranks run in turns.
    pub fn progress(&mut self, step: &Step) -> Result<()> {
        const ROUNDS: u64 = 5;
        let ranks = step.subject.map_or(self.running(), |name| vec![name.rank]);
        let (ms, since) = (self.number(step, "ms").unwrap_or(5).min(60_000), Instant::now());
        let mut rounds = 0;
        while rounds < ROUNDS || since.elapsed() < Duration::from_millis(ms) {
            self.round(&ranks, (ms / ROUNDS).min(POLL_MS.into()) as u32)?;
            rounds += 1;
        }
        Ok(())
    }

    /// The step `wait`.
    pub fn wait(&mut self, step: &Step) -> Result<()> {
        if step.subject.is_none() && step.what.is_empty() {
            return self.wait_for_all();
        }
        let labelled = |op: &Op| op.label.as_ref().is_some_and(|label| step.what.contains(label));
        if self.model.ops.iter().any(|op| labelled(op) && !op.reports) {
            return self.invalid("it waits for an operation that writes no completion");
        }
        let awaited = |model: &Model| -> Vec<_> {
            let own = |&index: &usize| {
                Some(model.endpoints[model.ops[index].ep].name) == step.subject && model.ops[index].is_pending()
            };
            let named = |&index: &usize| labelled(&model.ops[index]) && model.ops[index].is_pending();
            if step.what.is_empty() {
                model.due().into_iter().filter(own).collect()
            } else {
                (0..model.ops.len()).filter(named).collect()
            }
        };
        let ranks = step.subject.map_or(self.running(), |name| vec![name.rank]);
        self.drive_until(&ranks, |world| world.model.stall(&awaited(&world.model)))
    }

    /// Waits until nothing is due, and every counter and byte is right.
    pub fn wait_for_all(&mut self) -> Result<()> {
        let (ranks, mut wrong_since) = (self.running(), None);
        loop {
            self.model.assume_silent_receives();
            let lacking = |world: &Self| {
                let blocked = ranks.iter().find_map(|&rank| world.still_blocked(rank));
                blocked.or_else(|| world.model.stall(&world.model.due())).or_else(|| world.model.wrong_counter(true))
            };
            match self.drive(&ranks, lacking)? {
                Some(finding) if finding.rule == Rule::Counter => self.model.accept_counters(finding),
                Some(finding) => return self.stalled(finding),
                None => {}
            }
            self.review()?;
            let all: Vec<_> = self.model.memory.buffers.keys().map(|&id| self.model.memory.whole(id)).collect();
            let wrong = self.compare(&all, true, &[])?;
            if self.take_in()? {
                continue;
            }
            let Some(&span) = wrong.first() else { break };
            // Only the bytes can show that such an operation is over.
            let unseen =
                |op: &Op| op.verb.is_remote() && !op.has_acted() || op.verb.receives() && !op.reports && !op.settled;
            let (may_change, since) =
                (self.model.ops.iter().any(unseen), *wrong_since.get_or_insert_with(Instant::now));
            if may_change && since.elapsed() < BRIEF {
                self.round(&ranks, 1)?;
                continue;
            }
            let finding = self.diagnose(span)?;
            if !may_change || finding.rule == Rule::Guard || self.has_lasted(&finding, since) {
                self.model.findings.push(finding);
                self.model.memory.loosen(&[span]);
                self.review()?;
            }
            self.round(&ranks, 20)?;
        }
        if let Some(finding) = self.model.wrong_counter(false) {
            self.model.accept_counters(finding);
        }
        self.model.settled();
        self.review()
    }
}
