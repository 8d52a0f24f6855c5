//! Spreads cases over the pairs that may take them, and tells of it in [`Event`]s. Start at [`run`].

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;

use super::testbed::Testbed;
use super::{case, survey};
use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::base::role::Roles;
use crate::hosts;
use crate::judge::verdict::Verdict;
use crate::spec::plan::Case;
use crate::store::outcome::Outcome;
use crate::store::record::UnfitPair;

pub enum Event<'a> {
    Started(&'a Case),
    /// The case has waited a while for this host, which another case or run holds.
    Waiting(&'a Case, String),
    Unfit(UnfitPair),
    Finished(&'a Case, Box<Outcome>),
    /// What a search has found, as a case of its own.
    Found(Box<Outcome>),
}

/// A case, and the places in [`Testbed::pairs`] of those that may take it.
pub type Assignment<'a> = (&'a Case, Vec<usize>);

/// The cases that no pair has taken yet, by the pairs that may, each with its place in the order.
struct Queue<'a>(Mutex<BTreeMap<&'a [usize], Line<'a>>>);
type Line<'a> = VecDeque<(usize, &'a Case)>;

impl<'a> Queue<'a> {
    /// Takes the case with the fewest eligible pairs first, so that it is not left until last.
    fn take(&self, pair: usize) -> Option<(&'a [usize], (usize, &'a Case))> {
        let mut lines = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let own = lines.iter_mut().filter(|(eligible_pairs, line)| eligible_pairs.contains(&pair) && !line.is_empty());
        let (eligible_pairs, line) = own.min_by_key(|(eligible_pairs, line)| (eligible_pairs.len(), line[0].0))?;
        Some((eligible_pairs, line.pop_front()?))
    }

    fn put_back(&self, eligible_pairs: &'a [usize], entry: (usize, &'a Case)) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(eligible_pairs).or_default().push_front(entry);
    }
}

/// Runs `jobs` cases at a time on each pair. Every case ends in [`Event::Finished`], unless the run is cancelled or
/// `consume` fails, which cancels it. With `fail_fast`, none starts after one has gone wrong.
pub fn run<'a>(
    assignments: &'a [Assignment<'a>],
    testbed: &Testbed,
    (jobs, fail_fast): (usize, bool),
    cancel: &Cancel,
    consume: &mut dyn FnMut(Event<'a>) -> Result<()>,
) -> Result<()> {
    let mut order: Vec<_> = assignments.iter().collect();
    // A case that runs alone empties its pair, so those come last.
    order.sort_by_cached_key(|(case, _)| jobs > 1 && case.runs_alone());
    let queue = Queue(Mutex::default());
    order
        .into_iter()
        .enumerate()
        .rev()
        .for_each(|(place, (case, eligible_pairs))| queue.put_back(eligible_pairs, (place, case)));
    // Bounded, so that finished logs cannot pile up behind a slow disk.
    let (emit, events) = mpsc::sync_channel(16);
    let (consumed, lost) = thread::scope(|scope| {
        let slots = (0..testbed.pairs.len()).flat_map(|pair| std::iter::repeat_n(pair, jobs.min(assignments.len())));
        let start = |pair| {
            let (emit, queue) = (emit.clone(), &queue);
            scope.spawn(move || {
                let emit = |event| {
                    if let Event::Finished(_, outcome) = &event
                        && fail_fast
                        && matches!(outcome.record.verdict, Verdict::Fail | Verdict::Error)
                    {
                        queue.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
                    }
                    drop(emit.send(event))
                };
                work(pair, testbed, queue, cancel, &emit).err().map(|e| (pair, e))
            })
        };
        let workers: Vec<_> = slots.map(start).collect();
        drop(emit);
        let consumed = events.into_iter().try_for_each(&mut *consume).inspect_err(|_| cancel.cancel());
        let ended =
            workers.into_iter().map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        (consumed, ended.flatten().collect::<BTreeMap<_, _>>())
    });
    consumed?;
    cancel.check()?;
    for (eligible_pairs, line) in queue.0.into_inner().unwrap_or_else(PoisonError::into_inner) {
        let cause = eligible_pairs.iter().find_map(|pair| lost.get(pair));
        let cause = cause.map_or("it has failed on hosts that this run does not have".into(), ToString::to_string);
        for (_, case) in line {
            let outcome = case::unrun(case, Verdict::Error, format!("no pair is left to run it: {cause}"));
            consume(Event::Finished(case, Box::new(outcome)))?;
        }
    }
    Ok(())
}

/// Runs cases on one pair until there are none for it, or it cannot be reached any more.
fn work<'a>(
    at: usize,
    testbed: &Testbed,
    queue: &Queue<'a>,
    cancel: &Cancel,
    emit: &(dyn Fn(Event<'a>) + Sync),
) -> Result<()> {
    let pair = &testbed.pairs[at];
    let names = Roles::pair(pair.server.clone(), pair.client.clone());
    while let Some((eligible_pairs, entry @ (_, case))) = queue.take(at) {
        testbed.connect(&names, cancel).inspect_err(|_| queue.put_back(eligible_pairs, entry))?;
        emit(Event::Started(case));
        let waiting = |host: &str| emit(Event::Waiting(case, host.to_owned()));
        let mut outcome = testbed.run(case, pair, cancel, &waiting)?;
        if outcome.record.is_plain_skip() && outcome.record.has_started() {
            // A program said `not supported`, which no probe can predict. If a pair of the same type runs the case,
            // those that do not are faulty.
            let others = eligible_pairs.iter().filter(|other| **other != at).map(|other| &testbed.pairs[*other]);
            let alike: Vec<_> = others.filter(|other| testbed.are_alike(pair, other)).collect();
            let tries =
                hosts::fan_out(&alike, |other| testbed.run(case, other, cancel, &waiting).map(|there| (*other, there)));
            let tries = tries.into_iter().collect::<Result<Vec<_>, _>>()?;
            let (skipped, ran): (Vec<_>, Vec<_>) =
                tries.into_iter().partition(|(_, there)| there.record.is_plain_skip());
            let is_judged =
                |there: &Outcome| there.record.verdict != Verdict::Error || there.record.is_corruption_or_crash();
            let judged = ran.into_iter().map(|(_, there)| there).filter(is_judged);
            if let Some(worst) = judged.min_by_key(|there| there.record.verdict == Verdict::Pass) {
                for (pair, skip) in skipped.into_iter().chain([(pair, std::mem::replace(&mut outcome, worst))]) {
                    emit(Event::Unfit(survey::unfit(pair, case, skip.record.reason.as_deref(), true)));
                }
            }
        }
        emit(Event::Finished(case, Box::new(outcome)));
    }
    Ok(())
}
