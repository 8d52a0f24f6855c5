//! One multi-lat measurement over every pair of hosts at once.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::base::side::Sides;
use crate::engine::{self, Pool};
use crate::hosts;
use crate::spec::plan::{Case, Program, Wiring};
use crate::spec::workload::Coordination;
use crate::store::folder::Outcome;
use crate::store::record::Verdict;

/// After one pair has gone wrong, the time that the others have to end by themselves.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// The outcome of each pair of hosts. The first has the case's name and the results of all.
pub fn run(case: &Case, pool: &Pool, cancel: &Cancel, on_wait: &dyn Fn(&str)) -> Result<Vec<Outcome>> {
    let pairs = pool.pairs().iter().map(|pair| pool.hosts_of(pair, cancel)).collect::<Result<Vec<_>>>()?;
    let Some(first) = pairs.first() else { return Ok(Vec::new()) };
    // All at once: a pair that had to wait by itself would miss the others' start.
    let hosts: Vec<_> = pairs.iter().flat_map(|pair| [&*pair.server, &*pair.client]).collect();
    let _held = hosts::lock(&hosts, true, cancel, on_wait)?;
    let leader = if case.same_host { &first.server } else { &first.client };
    let (port, _reserved) = leader.port(cancel)?;
    let part = |rank: usize| {
        let mut part = case.clone();
        let mut coordination = Coordination::Lead { port, clients: pairs.len() };
        if rank > 0 {
            coordination =
                Coordination::Follow { leader: Wiring::host_and_port(leader.spec.fabric_address(), port), rank };
            part.name = format!("{}[rank={rank}]", case.name);
            part.assertions.clear();
        }
        if let Program::Workload(workload) = &mut part.program {
            workload.coordination = Some(coordination);
        }
        part
    };
    let parts: Vec<_> = (0..pairs.len()).map(part).collect();

    // A pair that never joins would leave the others waiting until their timeout.
    let abandon = Cancel::default();
    let mut outcomes = vec![None; parts.len()];
    let mut culprit = None;
    thread::scope(|scope| {
        let (done, ended) = mpsc::channel();
        for (rank, (part, hosts)) in parts.iter().zip(&pairs).enumerate() {
            let (done, abandon) = (done.clone(), &abandon);
            scope.spawn(move || {
                done.send((rank, engine::case::once_held(part, Sides::from_fn(|side| &*hosts[side]), abandon))).ok()
            });
        }
        drop(done);
        let mut deadline = None;
        while let Ok(Some((rank, Ok(outcome)))) = cancel.recv(&ended, deadline) {
            if outcome.record.verdict != Verdict::Pass && culprit.is_none() {
                culprit = Some((outcome.record.verdict, outcome.record.hosts.clone()));
                deadline = Some(Instant::now() + LAST_WORDS);
            }
            outcomes[rank] = Some(outcome);
        }
        abandon.cancel();
    });
    cancel.check()?;

    let (verdict, Sides { server, client }) = culprit.unwrap_or_default();
    let verdict = if verdict == Verdict::Skip { verdict } else { Verdict::Error };
    let abandoned =
        |part| engine::case::unrun(part, verdict, format!("abandoned, because {server} <- {client} did not pass"));
    let mut outcomes: Vec<_> =
        outcomes.into_iter().zip(&parts).map(|(outcome, part)| outcome.unwrap_or_else(|| abandoned(part))).collect();
    outcomes[0].record.emulated = outcomes.iter().any(|outcome| outcome.record.emulated);
    outcomes[1..].iter_mut().for_each(|outcome| outcome.record.results.clear());
    Ok(outcomes)
}
