//! Joins shards into the run that they were split from.
//!
//! The whole has as many planned cases as the plan had, so whatever is missing counts as not run.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use super::shard::MAX_SHARDS;
use crate::base::error::{InputError, Result};
use crate::store::folder::{self, Folder};
use crate::store::outcome::Outcome;
use crate::store::record::{CaseRecord, Run, ShardRecord};

pub struct Merge {
    whole: Run,
    /// Each case, with the folder that has its files.
    cases: Vec<(CaseRecord, PathBuf)>,
    /// Each shard that is missing or was cut short.
    pub gaps: Vec<String>,
}

impl Merge {
    /// Refuses a run that is no shard, one of another plan, and one that is given twice.
    pub fn read(paths: &[PathBuf]) -> Result<Self, InputError> {
        let mut shards: BTreeMap<usize, (&Path, ShardRecord, Run)> = BTreeMap::new();
        for path in paths {
            let run = folder::load(path)?;
            let refuse = |cause: String, cure: &str| Err(InputError::new(cause).in_file(path).cure(cure));
            let valid = |shard: &ShardRecord| (1..=shard.count).contains(&shard.number) && shard.count <= MAX_SHARDS;
            let Some(shard) = run.shard.clone().filter(valid) else {
                return refuse("it is not a shard".into(), "Merge only runs that were made with --shard I/N.");
            };
            let name = format!("shard {}/{}", shard.number, shard.count);
            if let Some((other, first, _)) = shards.values().next()
                && (first.count, &first.plan, first.total) != (shard.count, &shard.plan, shard.total)
            {
                let cause = format!(
                    "it is {name} of a plan of {} cases, and {} is shard {}/{} of another plan, of {}",
                    shard.total,
                    other.display(),
                    first.number,
                    first.count,
                    first.total
                );
                return refuse(cause, "Run every shard with the same fabcheck, suites, flags and N.");
            }
            let builds = builds(&run);
            for (other, _, earlier) in shards.values() {
                let differs = |(key, hashes): &(Build<'_>, HashSet<_>)| {
                    builds.get(key).is_some_and(|own| own.is_disjoint(hashes))
                };
                if let Some(((build, ..), _)) = self::builds(earlier).into_iter().find(differs) {
                    let cause = format!("its libfabric ({build}) has other contents than that of {}", other.display());
                    return refuse(cause, "Run every shard with the same builds.");
                }
            }
            if let Some((other, ..)) = shards.insert(shard.number, (path, shard, run)) {
                return refuse(format!("it is {name}, and so is {}", other.display()), "Give each shard once.");
            }
        }
        let Some((_, first, run)) = shards.values().next() else {
            return Err(InputError::new("there is no shard to merge"));
        };
        let (count, mut whole) = (first.count, Run::new(Default::default(), first.total));
        (whole.fabcheck, whole.started) = (run.fabcheck.clone(), run.started.clone());
        let missing = (1..=count).filter(|number| !shards.contains_key(number));
        let mut gaps: Vec<_> = missing.map(|number| format!("shard {number}/{count} is missing")).collect();

        let (mut cases, mut positions, mut findings) = (Vec::new(), HashSet::new(), HashSet::new());
        for (number, (path, _, mut run)) in shards {
            let not_run = run.tally().not_run;
            gaps.extend(
                (not_run > 0)
                    .then(|| format!("shard {number}/{count} was cut short: {not_run} of its cases did not run")),
            );
            let mut own = std::mem::take(&mut run.cases);
            // Several shards may have made the same finding.
            own.retain(|case| !case.unplanned || findings.insert(case.name.clone()));
            if let Some(stray) = own
                .iter()
                .find(|case| !case.unplanned && (case.position >= whole.planned || !positions.insert(case.position)))
            {
                let cause = format!("the case `{}` does not belong to shard {number}/{count}", stray.name);
                return Err(InputError::new(cause).in_file(path).cure("Run the shard again."));
            }
            whole.adopt_hosts(&run, &mut own);
            whole.started = whole.started.min(run.started);
            let dir = if path.is_dir() { path.to_owned() } else { Path::new(".").join(path).with_file_name("") };
            cases.extend(own.into_iter().map(|case| (case, dir.clone())));
        }
        cases.sort_by_key(|(case, _)| case.position);
        Ok(Self { whole, cases, gaps })
    }

    /// Writes the whole run into `dir`. `lost` is told of each log or trace that cannot be read.
    pub fn write(self, dir: &Path, mut lost: impl FnMut(String)) -> Result<Folder> {
        let sources: HashSet<_> = self.cases.iter().map(|(_, source)| source).collect();
        if dir
            .canonicalize()
            .is_ok_and(|dir| sources.iter().any(|source| source.canonicalize().is_ok_and(|own| own == dir)))
        {
            return Err(InputError::new("it is one of the shards").in_file(dir).cure("Give another --out.").into());
        }
        let names: Vec<_> = self.cases.iter().map(|(case, _)| case.name.clone()).collect();
        let mut merged = Folder::create(dir, self.whole)?;
        for (mut record, source) in self.cases {
            let mut read = |name: Option<String>| {
                let name = name?;
                folder::read_file(&source, &name)
                    .map_err(|e| lost(format!("{}: {e}", source.join(name).display())))
                    .ok()
            };
            let logs = record
                .programs
                .iter_mut()
                .map(|(role, program)| (role, program.as_mut().and_then(|program| program.log.take())));
            let logs = logs.map(|(role, log)| (role, read(log))).collect();
            let trace = read(record.trace.take()).and_then(|bytes| serde_json::from_slice(&bytes).ok());
            let attached = |path: String| Some((path.rsplit('/').next()?.to_owned(), read(Some(path))?));
            let attachments = std::mem::take(&mut record.attachments).into_iter().filter_map(attached).collect();
            merged.add(Outcome { record, logs, trace, attachments })?;
        }
        merged.finish(names.iter().map(String::as_str))?;
        Ok(merged)
    }
}

/// A build's name, and the architecture and instance type of the hosts that have it.
type Build<'a> = (&'a str, &'a str, Option<&'a str>);

/// The hashes of each libfabric that a run loaded.
fn builds(run: &Run) -> BTreeMap<Build<'_>, HashSet<&str>> {
    let mut builds = BTreeMap::<_, HashSet<_>>::new();
    for case in &run.cases {
        for (role, library) in case.libraries.iter() {
            if let Some((library, host)) =
                library.as_ref().zip(case.hosts.get(role).and_then(|name| run.hosts.get(name)))
            {
                let build = (library.build.as_str(), host.arch.as_str(), host.instance_type.as_deref());
                builds.entry(build).or_default().insert(library.sha256.as_str());
            }
        }
    }
    builds
}
