//! Runs cases on hosts, and tells of it in [`Event`]s. Reporters and the run folder only consume
//! those.

pub mod case;
pub mod pair;
mod pool;
mod prepare;
mod queue;
pub mod settle;

use std::collections::{BTreeSet, HashSet};
use std::sync::mpsc;
use std::thread;

pub use self::pool::Pool;
use self::queue::Queue;
use crate::base::cancel::Cancel;
use crate::base::error::{InputError, Result};
use crate::spec::hosts::Pair;
use crate::spec::plan::Case;
use crate::store::folder::Outcome;
use crate::store::record::Verdict;

pub enum Event<'a> {
    Started(&'a Case),
    /// The case has waited a while for this host, which another case or run holds.
    Waiting(&'a Case, String),
    Finished(&'a Case, Box<Outcome>),
}

/// Spreads the cases over the pool's pairs, `jobs` at a time on each. Every case ends in
/// [`Event::Finished`], unless the run is cancelled or `consume` fails, which cancels it.
pub fn all<'a>(
    cases: &'a [Case],
    pool: &Pool,
    jobs: usize,
    cancel: &Cancel,
    mut consume: impl FnMut(Event<'a>) -> Result<()>,
) -> Result<()> {
    let queue = Queue::new(cases, jobs > 1);
    // Bounded, so that finished logs cannot pile up behind a slow disk.
    let (emit, events) = mpsc::sync_channel(16);
    let (consumed, lost) = thread::scope(|scope| {
        let slots = pool.pairs().iter().flat_map(|pair| std::iter::repeat_n(pair, jobs.min(cases.len())));
        let workers: Vec<_> = slots
            .map(|pair| {
                let (emit, queue) = (emit.clone(), &queue);
                scope.spawn(move || {
                    work(pair, pool, queue, cancel, &|event| drop(emit.send(event))).err().map(|e| (pair, e))
                })
            })
            .collect();
        drop(emit);
        let consumed = events.into_iter().try_for_each(&mut consume).inspect_err(|_| cancel.cancel());
        let ended =
            workers.into_iter().map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        (consumed, ended.flatten().collect::<Vec<_>>())
    });
    consumed?;
    cancel.check()?;
    for case in queue.into_rest() {
        let reason = match lost.iter().find(|(pair, _)| suits(pool, pair, case)) {
            Some((_, cause)) => format!("no pair is left to run it: {cause}"),
            None => no_pair(case),
        };
        let outcome = case::unrun(case, Verdict::Error, reason);
        consume(Event::Finished(case, Box::new(outcome)))?;
    }
    Ok(())
}

fn suits(pool: &Pool, pair: &Pair, case: &Case) -> bool {
    case.instance_type.is_none()
        || Queue::key(case.instance_type.as_deref()) == Queue::key(pool.instance_type(pair).as_deref())
}

fn no_pair(case: &Case) -> String {
    format!("no pair of hosts is of the instance type {}", case.instance_type.as_deref().unwrap_or_default())
}

/// Refuses, before any time is spent, a plan with an instance type that no pair has.
pub fn check_instance_types(cases: &[Case], pool: &Pool) -> Result<(), InputError> {
    let mut seen = HashSet::new();
    let mut one_of_each = cases.iter().filter(|case| seen.insert(&case.instance_type));
    let Some(case) = one_of_each.find(|case| !pool.pairs().iter().any(|pair| suits(pool, pair, case))) else {
        return Ok(());
    };
    let present: BTreeSet<_> = pool.pairs().iter().filter_map(|pair| pool.instance_type(pair)).collect();
    let present: Vec<_> = present.into_iter().collect();
    let narrow =
        if present.is_empty() { String::new() } else { format!(", or give --instance-type {}", present.join(",")) };
    Err(InputError::new(no_pair(case))
        .cure(format!("Add two hosts with that `instance_type` (the lab plays only those with a profile){narrow}.")))
}

/// Runs cases on one pair until there are none for it, or it cannot be reached any more.
fn work<'a>(
    pair: &Pair,
    pool: &Pool,
    queue: &Queue<'a>,
    cancel: &Cancel,
    emit: &(dyn Fn(Event<'a>) + Sync),
) -> Result<()> {
    let instance_type = pool.instance_type(pair);
    while queue.has_work(instance_type.as_deref()) {
        pool.hosts_of(pair, cancel)?;
        let Some(case) = queue.take(instance_type.as_deref()) else { break };
        emit(Event::Started(case));
        let waiting = |host: &str| emit(Event::Waiting(case, host.to_owned()));
        let run_on = |pair| case::with_retries(case, || pool.hosts_of(pair, cancel), cancel, &waiting);
        let mut outcome = run_on(pair)?;
        // A pair that lacks something skips in no time, and would take every case from those that have it.
        for other in pool.pairs().iter().filter(|other| *other != pair && suits(pool, other, case)) {
            if outcome.record.verdict != Verdict::Skip || outcome.record.has_started() {
                break;
            }
            if !pool.is_lost(other) {
                outcome = Some(run_on(other)?).filter(|there| there.record.verdict != Verdict::Skip).unwrap_or(outcome);
            }
        }
        emit(Event::Finished(case, Box::new(outcome)));
    }
    Ok(())
}
