//! Decides which cases of a stored run keep their verdicts, and which must run again.

use std::collections::{HashMap, HashSet};

use crate::base::error::InputError;
use crate::base::role::Roles;
use crate::spec::plan::{Case, fingerprint};
use crate::store::record::{CaseRecord, HostRecord, Run, ShardRecord, Verdict};

/// What a run takes over from the stored one that it continues.
pub struct ResumedRun {
    /// With only the cases that are kept, and the earlier tries of those that run again.
    run: Run,
    /// How many finished cases run again because they are no longer what they were.
    pub changed: usize,
}

impl ResumedRun {
    /// A case keeps its verdict if it was judged and is unchanged. `plan` has each case with its position.
    pub fn new(run: Run, plan: &[(usize, &Case)], shard: Option<&ShardRecord>) -> Result<Self, InputError> {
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
        let (mut earlier, mut seen) = (Self { run, changed: 0 }, HashSet::new());
        for record in &mut earlier.run.cases {
            record.position = planned[record.name.as_str()].0;
            earlier.run.earlier_tries.remove(&record.name);
        }
        earlier.run.cases.retain(|record| seen.insert(record.position));
        earlier.rerun_changed(|record| {
            let case = planned[record.name.as_str()].1;
            let too_slow_now = record.verdict == Verdict::Pass && record.seconds > case.timeout.as_secs_f64();
            record.fingerprint != fingerprint(case) || too_slow_now
        });
        earlier.try_again(|record| record.verdict == Verdict::Error);
        Ok(earlier)
    }

    /// Has the cases run afresh that are no longer what they were.
    pub fn rerun_changed(&mut self, mut changed: impl FnMut(&CaseRecord) -> bool) {
        self.changed += self.run.cases.extract_if(.., |record| changed(record)).count();
    }

    /// Has these cases run again, remembering their failures. Corruption and crashes are always kept.
    pub fn try_again(&mut self, mut wanted: impl FnMut(&CaseRecord) -> bool) {
        for record in self.run.cases.extract_if(.., |record| !record.is_corruption_or_crash() && wanted(record)) {
            let hosts = hosts_of(&record);
            let failure = record.reason.filter(|_| record.verdict == Verdict::Fail);
            let tries: Vec<_> = record.retried.into_iter().chain(failure).collect();
            if !tries.is_empty() {
                self.run.earlier_hosts.insert(record.name.clone(), hosts);
                self.run.earlier_tries.insert(record.name, tries);
            }
        }
    }

    /// Drops those that a new survey will find again, unless they are mended.
    pub fn forget_unfit_pairs(&mut self) {
        self.run.unfit.retain(|pair| pair.by_program);
    }

    pub fn kept(&self) -> &[CaseRecord] {
        &self.run.cases
    }

    /// The hosts on which a case has failed before, and must therefore run again.
    pub fn hosts_of(&self, case: &str) -> Option<&Roles<String>> {
        self.run.earlier_hosts.get(case).filter(|_| self.run.earlier_tries.contains_key(case))
    }

    /// Adds the cases that are kept to `run`, unless its hosts are of another kind than theirs.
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
        run.earlier_tries.clone_from(&self.run.earlier_tries);
        run.earlier_hosts.clone_from(&self.run.earlier_hosts);
        run.started.clone_from(&self.run.started);
        let mut cases = std::mem::take(&mut self.run.cases);
        run.adopt_hosts(&self.run, &mut cases);
        run.cases = cases;
        Ok(())
    }

    /// A second run does not wash out a failure: the case is flaky, as after a retry.
    pub fn add_earlier_tries(&self, record: &mut CaseRecord) {
        self.run.earlier_tries.get(&record.name).into_iter().for_each(|tries| record.prepend_tries(tries));
    }
}

/// A stored case's hosts by their own names, without the `#2` that tells two of one name apart.
pub fn hosts_of(record: &CaseRecord) -> Roles<String> {
    record.hosts.map(|_, name| name.split('#').next().unwrap_or_default().to_owned())
}
