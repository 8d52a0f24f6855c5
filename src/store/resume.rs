//! Decides which cases of a stored run stand, and which must run again.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::base::error::InputError;
use crate::spec::matrix::fingerprint;
use crate::spec::plan::Case;
use crate::store::record::{CaseRecord, HostRecord, Run, ShardRecord, Verdict};

/// What a run takes over from the stored one that it continues.
pub struct Earlier {
    /// With only the cases that stand.
    run: Run,
    /// The reasons of the tries so far, of each failure that runs again unchanged.
    failures: BTreeMap<String, Vec<String>>,
    /// How many finished cases run again because they are no longer what they were.
    pub changed: usize,
}

impl Earlier {
    /// A case stands if it was judged and is unchanged; a failure only if not `rerun_failed`.
    /// `plan` has each case with its position.
    pub fn new(
        mut run: Run,
        plan: &[(usize, &Case)],
        shard: Option<&ShardRecord>,
        rerun_failed: bool,
    ) -> Result<Self, InputError> {
        let refuse = |cause: String| {
            InputError::new(cause)
                .cure("Give the suites and flags that it was started with, or start a new run with --out.")
        };
        let part = |shard: Option<&ShardRecord>| {
            shard.map_or("a whole run".to_owned(), |shard| format!("shard {}/{}", shard.number, shard.count))
        };
        if part(run.shard.as_ref()) != part(shard) {
            return Err(refuse(format!("it holds {}, and this is {}", part(run.shard.as_ref()), part(shard))));
        }
        // Going on with fewer cases would drop the others' verdicts, red ones too.
        let planned: HashMap<_, _> =
            plan.iter().map(|&(position, case)| (case.name.as_str(), (position, case))).collect();
        if let Some(stray) = run.cases.iter().find(|record| !planned.contains_key(record.name.as_str())) {
            return Err(refuse(format!("it holds the case `{}`, which this command would not run", stray.name)));
        }
        if run.planned > plan.len() {
            return Err(refuse(format!(
                "it is a run of {} cases, and this command selects {}",
                run.planned,
                plan.len()
            )));
        }
        let (mut failures, mut changed, mut seen) = (std::mem::take(&mut run.earlier_tries), 0, HashSet::new());
        run.cases.retain_mut(|record| {
            let (position, case) = planned[record.name.as_str()];
            failures.remove(&record.name);
            let too_slow_now = record.verdict == Verdict::Pass && record.seconds > case.timeout.as_secs_f64();
            if record.fingerprint != fingerprint(case) || too_slow_now {
                changed += 1;
                return false;
            }
            if rerun_failed && record.verdict == Verdict::Fail {
                failures.insert(record.name.clone(), record.retried.iter().chain(&record.reason).cloned().collect());
                return false;
            }
            if record.verdict == Verdict::Error && !record.retried.is_empty() {
                failures.insert(record.name.clone(), record.retried.clone());
            }
            record.position = position;
            record.verdict != Verdict::Error && seen.insert(position)
        });
        Ok(Self { run, failures, changed })
    }

    pub fn standing(&self) -> HashSet<&str> {
        self.run.cases.iter().map(|record| record.name.as_str()).collect()
    }

    /// Adds the cases that stand to `run`, unless its hosts are of another kind than theirs.
    pub fn carry_into(&mut self, run: &mut Run) -> Result<(), InputError> {
        let differs = |record: &&CaseRecord| {
            record.hosts.iter().filter_map(|(_, name)| self.run.hosts.get(name)).any(|then| {
                // A case of a matrix has its type in its name, and that type's hosts may be gone by now.
                let gone = record.axes.contains_key("instance_type")
                    && run.hosts.values().all(|now| now.instance_type != then.instance_type);
                let alike = |now: &HostRecord| {
                    now.emulated == then.emulated
                        && (gone || now.instance_type == then.instance_type && now.setup == then.setup)
                };
                !run.hosts.values().any(alike)
            })
        };
        if let Some(record) = self.run.cases.iter().find(differs) {
            let cause = format!(
                "`{}` ran on hosts of another kind, or with another `env` or `libfabric`: {}",
                record.name,
                record.setting()
            );
            return Err(
                InputError::new(cause).cure("Give the hosts that it was started with, or start a new run with --out.")
            );
        }
        run.earlier_tries.clone_from(&self.failures);
        run.started.clone_from(&self.run.started);
        let mut cases = std::mem::take(&mut self.run.cases);
        run.adopt_hosts(&self.run, &mut cases);
        run.cases = cases;
        Ok(())
    }

    /// A second run does not wash out a failure: the case is flaky, as after a retry.
    pub fn recall(&self, record: &mut CaseRecord) {
        self.failures.get(&record.name).into_iter().for_each(|tries| record.follow(tries));
    }
}
