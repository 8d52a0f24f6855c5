//! `fabcheck explore`: runs generated scenarios, and hands over what they find. Start at [`Request::cases`] and [`run`].
//!
//! The run has a planned case for each target and build, which counts its scenarios, and a further case for each
//! finding. The crate `fabcheck_explore` has the parts that need no host.

mod finding;
mod ledger;
mod search;
mod subject;
mod trials;

use std::path::PathBuf;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use fabcheck_explore::Plan;

use self::ledger::Ledger;
use self::search::{Ground, Search};
use self::subject::Subject;
use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::base::side::Sides;
use crate::engine::machine::OnWait;
use crate::engine::schedule::{Assignment, Event};
use crate::engine::testbed::Testbed;
use crate::judge::verdict::Verdict;
use crate::spec::plan::{Case, Overrides};
use crate::spec::scenario::{Target, known};
use crate::spec::workload::word;
use crate::store::shard::Shard;

const STATUS_INTERVAL: Duration = Duration::from_millis(250);

pub struct Request {
    pub targets: Vec<Target>,
    /// The prefixes. `None` is the hosts' own build.
    pub builds: Vec<Option<String>>,
    pub overrides: Overrides,
    pub seed: u64,
    pub shard: Option<Shard>,
    /// The search ends at whichever comes first.
    pub time: Option<Duration>,
    pub scenarios: Option<u64>,
    pub fail_fast: bool,
    /// Scenarios at once on each pair.
    pub jobs: usize,
    /// The run's folder, and the flags with which `fabcheck run` gets the same hosts and conditions.
    pub dir: PathBuf,
    pub flags: String,
}

impl Request {
    /// The planned cases of all shards. Each only opens endpoints, which shows whether its target can be searched.
    pub fn cases(&self) -> Result<Vec<Case>> {
        let (mut cases, shards) = (Vec::new(), self.shard.map_or(1, |shard| shard.count));
        for (&target, build) in
            self.targets.iter().flat_map(|target| self.builds.iter().map(move |build| (target, build)))
        {
            let subject = Subject { target, builds: Sides::from_fn(|_| build.clone()) };
            let mut case = subject.case(&Plan::of("", "a getname; b getname"), &self.overrides)?;
            case.axes.insert("target".into(), word(&target));
            case.axes.extend(build.clone().filter(|_| self.builds.len() > 1).map(|build| ("build".into(), build)));
            case.axes.insert("seed".into(), self.seed.to_string());
            for number in 1..=shards {
                let mut case = case.clone();
                case.axes.extend(self.shard.map(|_| ("shard".into(), number.to_string())));
                let axes = Vec::from_iter(case.axes.iter().map(|(name, value)| format!("{name}={value}")));
                cases.push(Case { name: format!("explore[{}]", axes.join(",")), ..case });
            }
        }
        Ok(cases)
    }
}

/// Searches, and ends each of the planned cases. `status` is told again and again how far the search has come.
pub fn run(
    request: &Request,
    (testbed, assignments): (&Testbed, &[Assignment<'_>]),
    (cancel, on_wait): (&Cancel, OnWait<'_>),
    status: &mut dyn FnMut(&str),
    emit: &mut dyn FnMut(Event<'_>) -> Result<()>,
) -> Result<()> {
    let known = known::load(known::SHIPPED.as_ref())?;
    let (mut grounds, mut begun) = (Vec::new(), Vec::new());
    for (case, pairs) in assignments {
        let outcome = testbed.run(case, &testbed.pairs[pairs[0]], cancel, on_wait)?;
        if outcome.record.verdict == Verdict::Pass {
            grounds.push(Ground::new(case, pairs, testbed, cancel, on_wait)?);
            begun.push((*case, outcome));
        } else {
            emit(Event::Finished(case, Box::new(outcome)))?;
        }
    }
    let (began, ledger) = (Instant::now(), Mutex::new(Ledger::new(grounds.len())));
    let search = Search { request, testbed, grounds, known, ledger, began, cancel, on_wait };
    let (found, findings) = mpsc::channel();
    let stored = std::thread::scope(|scope| {
        for pair in (0..testbed.pairs.len()).flat_map(|pair| std::iter::repeat_n(pair, request.jobs)) {
            let (search, found) = (&search, found.clone());
            scope.spawn(move || search.work(pair, &|outcome| drop(found.send(outcome))));
        }
        drop(found);
        loop {
            match findings.recv_timeout(STATUS_INTERVAL) {
                Ok(outcome) => emit(Event::Found(Box::new(outcome))).inspect_err(|_| cancel.cancel())?,
                Err(mpsc::RecvTimeoutError::Timeout) => status(&search.ledger().status(began.elapsed())),
                Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
    });
    // What was counted is stored even after Ctrl-C.
    for (ground, (case, mut outcome)) in begun.into_iter().enumerate() {
        search.ledger().conclude(ground, began.elapsed(), &mut outcome);
        emit(Event::Finished(case, Box::new(outcome)))?;
    }
    stored.and(cancel.check().map_err(Into::into))
}
