//! `fabcheck cluster`: tests every device of every host, and names the bad one. Start at [`run`].
//!
//! The [`schedule`] says which links of the [`fleet`] are tested when, and the [`rig`] tests them. [`blame`] has the
//! bad ones tested again, with [`speed`] saying which are slow, and [`answer`] puts the outcome into words.

mod answer;
mod blame;
mod fleet;
mod rig;
mod schedule;
pub mod show;
mod speed;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::PoisonError;

use self::answer::Answer;
use self::rig::Rig;
use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::base::role::Roles;
use crate::engine::machine::OnWait;
use crate::engine::pool::Pool;
use crate::engine::session::Stored;
use crate::judge::diagnosis;
use crate::judge::verdict::Verdict;
use crate::spec::hostlist;
use crate::spec::hosts::HostSpec;
use crate::spec::plan::Overrides;
use crate::store::cluster::{Cluster, Suspect, Untested, place};
use crate::store::folder::Folder;
use crate::store::outcome::Outcome;
use crate::store::record::{CaseRecord, Run};

pub struct Request {
    pub hosts: Vec<HostSpec>,
    /// Test only the device of this name.
    pub device: Option<String>,
    pub all_pairs: bool,
    pub overrides: Overrides,
    pub dir: PathBuf,
}

/// Is told the number of the round, how many of its links are done, and how many it has.
pub type Progress<'a> = &'a mut dyn FnMut(usize, usize, usize);

/// Stores a run with a case for each host. `again` gives the command that tests just some hosts, and one device.
pub fn run(
    pool: &Pool,
    request: &Request,
    again: &dyn Fn(&[&str], Option<&str>) -> String,
    progress: Progress<'_>,
    (cancel, on_wait): (&Cancel, OnWait<'_>),
) -> Result<Stored> {
    let rig = Rig::connect(pool, request, cancel, on_wait)?;
    let (fleet, mut rounds, mut refusal) = (&rig.fleet, 0, Ok(()));
    let first: Box<dyn Iterator<Item = _>> = if request.all_pairs {
        Box::new(schedule::all_pairs(fleet))
    } else {
        Box::new(schedule::ring(fleet).into_iter())
    };
    let inquiry = blame::investigate(fleet, first, &mut |round| {
        if refusal.is_err() || cancel.check().is_err() {
            return Vec::new();
        }
        rounds += 1;
        let links = round.iter().map(Vec::len).sum();
        progress(rounds, 0, links);
        rig.run(round, &mut |done| progress(rounds, done, links)).map_err(|e| refusal = Err(e)).unwrap_or_default()
    });
    refusal?;

    let lost = rig.lost.lock().unwrap_or_else(PoisonError::into_inner);
    let failures = rig.failures.lock().unwrap_or_else(PoisonError::into_inner);
    let answer = Answer { fleet, inquiry: &inquiry, lost: &lost, emulated: rig.emulated, again };
    let (mut suspects, mut shown) = (Vec::new(), HashMap::new());
    for (mut suspect, link) in answer.suspects() {
        if let Some(outcome) = link.and_then(|link| failures.get(&link)) {
            suspect.cure = outcome.record.reason.as_deref().and_then(|reason| diagnosis::cure(reason, true));
            suspect.hosts().for_each(|host| _ = shown.entry(host.to_owned()).or_insert(outcome));
        }
        suspects.push(suspect);
    }
    let mut cluster = answer.cluster(suspects, cancel.check().is_err());
    let members = || fleet.nodes.iter().map(|node| &node.name).zip(&rig.members);
    let old = hostlist::compress(members().filter(|(_, own)| own.emulates_writes).map(|(name, _)| name.as_str()));
    let emulated_writes = format!("the libfabric of {old} is older than 1.18, and carries writes by sends");
    cluster.notes.extend((!old.is_empty()).then_some(emulated_writes));

    let run = Run::new(members().map(|(name, own)| (name.clone(), own.record.clone())).collect(), fleet.nodes.len());
    let cases = cases(&cluster, &shown);
    let mut folder = Folder::create(&request.dir, Run { cluster: Some(cluster), ..run })?;
    let stored = cases.into_iter().try_for_each(|outcome| folder.add(outcome).map(drop));
    let ended =
        stored.and(folder.finish(members().map(|(name, _)| name.as_str()))).and(cancel.check().map_err(Into::into));
    Ok(Stored { folder, ended })
}

/// One for each host. A suspect's has the commands and logs of the test that is `shown` for it.
fn cases(cluster: &Cluster, shown: &HashMap<String, &Outcome>) -> Vec<Outcome> {
    let (mut blamed, mut untested) = (HashMap::<_, Vec<&Suspect>>::new(), HashMap::<_, Vec<&Untested>>::new());
    for suspect in &cluster.suspects {
        suspect.hosts().for_each(|host| blamed.entry(host).or_default().push(suspect));
    }
    cluster.untested.iter().for_each(|own| untested.entry(own.host.as_str()).or_default().push(own));
    let case = |(position, name): (usize, &String)| {
        let blamed = blamed.get(name.as_str()).map_or(&[][..], Vec::as_slice);
        let faults = blamed.iter().map(|own| format!("{} {}", own.place(), own.reason));
        let gaps = untested.get(name.as_str()).into_iter().flatten();
        let gaps = gaps.map(|own| format!("{} went untested: {}", place(name, own.device.as_deref()), own.reason));
        let reason = faults.chain(gaps).reduce(|all, more| format!("{all}\n{more}"));
        let alone = CaseRecord { hosts: Roles::pair(name.clone(), name.clone()), ..CaseRecord::default() };
        let test = shown.get(name).map_or(Outcome { record: alone, ..Outcome::default() }, |test| (*test).clone());
        let record = CaseRecord {
            name: name.clone(),
            verdict: match (blamed, &reason) {
                ([], None) => Verdict::Pass,
                ([], Some(_)) => Verdict::Error,
                _ => Verdict::Fail,
            },
            reason,
            hint: blamed.iter().flat_map(|own| show::details(own)).reduce(|all, more| format!("{all}\n{more}")),
            suite: "cluster".into(),
            provider: Some("efa".into()),
            emulated: cluster.emulated,
            again: blamed.first().map(|own| own.again.clone()).unwrap_or_default(),
            position,
            ..test.record
        };
        Outcome { record, ..test }
    };
    cluster.devices.keys().enumerate().map(case).collect()
}
