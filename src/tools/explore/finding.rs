//! Makes a case of a new finding: shrinks it, sees how often it repeats and on which builds, and writes its files.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use fabcheck_explore::alike::{self, Signature};
use fabcheck_explore::{Plan, program, shrink};
use fabcheck_scenario::model::Finding;

use super::Request;
use super::subject::Subject;
use super::trials::{Place, Tried};
use crate::base::digest::digest;
use crate::base::quote::shell_line;
use crate::base::side::Sides;
use crate::judge::scenarios::cause_of;
use crate::judge::verdict::{Judgement, Verdict};
use crate::spec::workload::word;
use crate::store::folder;
use crate::store::outcome::Outcome;

const SUITE_FILE: &str = "finding.yaml";
const PROGRAM_FILE: &str = "finding.c";
/// How often a plan is run to see whether it repeats.
const REPLAYS: usize = 5;
/// For how long one finding is shrunk, and for how long after the end of the search.
const SHRINK_TIME: Duration = Duration::from_secs(90);
const OVERTIME: Duration = Duration::from_secs(30);

/// A finding, and the run that showed it.
type Sighting = (Finding, Tried);

pub struct Inquiry<'a> {
    pub place: Place<'a>,
    pub request: &'a Request,
    /// When the search began.
    pub began: Instant,
    /// Those that have the finding's target.
    pub builds: Vec<Option<String>>,
    /// Where and how it was first seen.
    pub subject: Subject,
    pub signature: Signature,
}

impl Inquiry<'_> {
    /// Runs the plan in new processes. Unless it is `patient`, a stall is not waited out and no stacks are taken.
    /// A host that is lost, or Ctrl-C, shows nothing, and so the finding is still stored as far as it is known.
    fn replay(&self, subject: &Subject, plan: &Plan, patient: bool) -> Option<Sighting> {
        let is_alike = |finding: &Finding| match Signature::of(finding) {
            own if *subject == self.subject => own == self.signature,
            own => own.is_alike_in_another_build(&self.signature),
        };
        let tried = self.place.with_trials(subject, plan, |trials| {
            trials.processes.takes_stacks = patient;
            trials.run(plan, &|finding| !patient && is_alike(finding))
        });
        tried.ok().and_then(|tried| Some((tried.new.iter().find(|finding| is_alike(finding))?.clone(), tried)))
    }

    fn repeats(&self, subject: &Subject, plan: &Plan) -> usize {
        (0..REPLAYS).filter(|_| self.replay(subject, plan, false).is_some()).count()
    }

    fn shrunk(&self, subject: &Subject, plan: &Plan) -> Option<(Plan, Sighting)> {
        // A fault that does not show each time needs several tries of each smaller plan.
        let missed = (0..REPLAYS).position(|_| self.replay(subject, plan, false).is_some())?;
        let tries = if missed == 0 && self.replay(subject, plan, false).is_some() { 1 } else { 3 };
        let end = self
            .request
            .time
            .map(|time| self.began + time + OVERTIME)
            .into_iter()
            .chain([Instant::now() + SHRINK_TIME])
            .min()?;
        let mut fails = |plan: &Plan| {
            let may_go_on = Instant::now() < end && self.place.cancel.check().is_ok();
            may_go_on.then(|| (0..tries).any(|_| self.replay(subject, plan, false).is_some()))
        };
        let small = shrink::shrink(&subject.profile(), plan, &mut fails);
        (0..REPLAYS).find_map(|_| self.replay(subject, &small, true)).map(|sighting| (small, sighting))
    }

    /// Gives the ingredients of the shrunk plan, and its case.
    pub fn hand_over(&self, plan: Plan, first: Sighting) -> (BTreeSet<String>, Outcome) {
        let subject = &self.subject;
        let alone = |build: &Option<String>| Subject { builds: Sides::from_fn(|_| build.clone()), ..subject.clone() };
        let unmixed = subject.builds.iter().filter(|_| subject.is_mixed()).map(|(_, build)| alone(build));
        let unmixed = unmixed.into_iter().find(|own| self.replay(own, &plan, false).is_some());
        let (subject, (plan, (finding, tried))) = match self.shrunk(unmixed.as_ref().unwrap_or(subject), &plan) {
            Some(shrunk) => (unmixed.as_ref().unwrap_or(subject), shrunk),
            None => (subject, (plan, first)),
        };
        let ingredients = alike::ingredients(&plan);
        let marks = self.signature.place.clone().unwrap_or_else(|| Vec::from_iter(ingredients.clone()).join(" "));
        let id = digest(format!("{} {marks}", self.signature.came), 3);
        let name = format!("{}-{}-{id}", word(&subject.target), finding.rule.name());

        let repeats = self.repeats(subject, &plan);
        let mut hint = format!("{}It showed in {repeats} of {REPLAYS} runs in new processes.", plan.yaml());
        for build in self.builds.iter().filter(|_| self.builds.len() > 1) {
            let count = if alone(build) == *subject { repeats } else { self.repeats(&alone(build), &plan) };
            hint += &format!("\n{} alone shows it in {count} of {REPLAYS}.", build.as_deref().unwrap_or_default());
        }
        let Tried { mut outcome, transcript, .. } = tried;
        let (record, plan) = (&mut outcome.record, subject.self_contained(&plan));
        let judgement = Judgement::of(Verdict::Fail, finding.to_string()).with_hint(hint);
        record.conclude(Judgement { cause: Some(cause_of(&finding)), ..judgement });
        let source = program::write(subject.profile().family, &plan, &finding, &transcript, &record.setting());
        outcome.attachments =
            vec![(SUITE_FILE.into(), subject.suite(&name, &plan).into()), (PROGRAM_FILE.into(), source.into())];

        let file = self.request.dir.join(folder::case_dir(&name)).join(SUITE_FILE).display().to_string();
        let build =
            subject.builds.client.iter().filter(|_| !subject.is_mixed()).flat_map(|build| ["--libfabric", build]);
        let repeat = (repeats < REPLAYS).then_some(["--repeat", "20"]).into_iter().flatten();
        let words = shell_line([file.as_str()].into_iter().chain(build).chain(repeat));
        record.again = format!("fabcheck run {words} {}", self.request.flags).trim_end().into();
        record.axes.insert("target".into(), word(&subject.target));
        (record.name, record.unplanned) = (name, true);
        (ingredients, outcome)
    }
}
