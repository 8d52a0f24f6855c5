//! Runs cases on hosts, and tells of it in [`Event`]s. Reporters and the run folder only consume
//! those.

pub mod case;
pub mod pair;
mod pool;
mod prepare;
mod queue;
pub mod settle;

use std::sync::mpsc;
use std::thread;

pub use self::pool::Pool;
use self::queue::Queue;
use crate::cancel::Cancel;
use crate::config::hosts::Pair;
use crate::error::Result;
use crate::plan::Case;
use crate::record::Verdict;
use crate::record::folder::Outcome;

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
    let queue = Queue::new(cases);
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
        let suited = |pair| case.instance_type.is_none() || case.instance_type == pool.instance_type(pair);
        let outcome = match lost.iter().find(|(pair, _)| suited(pair)) {
            Some((_, cause)) => case::unrun(case, Verdict::Error, format!("no pair is left to run it: {cause}")),
            None => case::unrun(
                case,
                Verdict::Skip,
                format!("no pair of hosts is of type {}", case.instance_type.as_deref().unwrap_or_default()),
            ),
        };
        consume(Event::Finished(case, Box::new(outcome)))?;
    }
    Ok(())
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
        let hosts = || pool.hosts_of(pair, cancel);
        let outcome = case::with_retries(case, hosts, cancel, &|host| emit(Event::Waiting(case, host.to_owned())))?;
        emit(Event::Finished(case, Box::new(outcome)));
    }
    Ok(())
}
