//! Asks every pair, before any time is spent, which of the cases it can run. Start at [`Survey::take`].

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::attempt;
use super::lease::{Access, Lease};
use super::machine::OnWait;
use super::prepare::Needs;
use super::testbed::Testbed;
use crate::base::cancel::Cancel;
use crate::base::error::{Error, InputError, Result};
use crate::base::role::{Role, Roles};
use crate::hosts;
use crate::judge::verdict::{Judgement, Verdict};
use crate::spec::hosts::Pair;
use crate::spec::plan::Case;
use crate::store::record::{CaseRecord, Library, UnfitPair};

/// What a pair makes of one kind of case.
#[derive(Clone, Default)]
struct Fitness {
    /// Why it cannot run it.
    lack: Option<Judgement>,
    libraries: Roles<Option<Library>>,
}

pub struct Survey {
    /// Cases that need the same of their hosts are of one kind.
    kind_of_case: HashMap<String, usize>,
    /// By pair, then by kind. `None` where the pair is not of the case's instance type.
    fitness: Vec<Vec<Option<Fitness>>>,
    pub unfit: Vec<UnfitPair>,
}

impl Survey {
    /// Refuses a variable that libfabric would not take.
    pub fn take(testbed: &Testbed, cases: &[&Case], cancel: &Cancel, on_wait: OnWait<'_>) -> Result<Self> {
        let (mut kinds, mut examples, mut kind_of_case) = (BTreeMap::new(), Vec::new(), HashMap::new());
        for case in cases {
            let needs = [Role::SERVER, Role::CLIENT].map(|role| Needs::of(case, role));
            let key = (needs, &case.instance_type, case.same_host, case.topology);
            let kind = *kinds.entry(key).or_insert_with(|| {
                examples.push(*case);
                examples.len() - 1
            });
            kind_of_case.insert(case.name.clone(), kind);
        }
        let fitness = hosts::fan_out(&testbed.pairs, |pair| {
            let of = |case: &&Case| {
                testbed.suits(pair, case).then(|| fitness(testbed, pair, case, cancel, on_wait)).transpose()
            };
            examples.iter().map(of).collect::<Result<Vec<_>>>()
        });
        let mut survey = Self { kind_of_case, fitness: fitness.into_iter().collect::<Result<_>>()?, unfit: Vec::new() };
        for (kind, case) in examples.iter().enumerate() {
            let fit = survey.fit_pairs(kind);
            for (pair, of_pair) in testbed.pairs.iter().zip(&survey.fitness) {
                let Some(lack) = of_pair[kind].as_ref().and_then(|fitness| fitness.lack.as_ref()) else { continue };
                if fit
                    .iter()
                    .any(|other| lack.verdict != Verdict::Skip || testbed.are_alike(pair, &testbed.pairs[*other]))
                {
                    survey.unfit.push(unfit(pair, case, lack.reason.as_deref(), false));
                }
            }
        }
        Ok(survey)
    }

    fn of_kind(&self, kind: usize) -> impl Iterator<Item = (usize, &Fitness)> {
        self.fitness.iter().enumerate().filter_map(move |(pair, of_pair)| Some((pair, of_pair[kind].as_ref()?)))
    }

    fn fit_pairs(&self, kind: usize) -> Vec<usize> {
        self.of_kind(kind).filter(|(_, fitness)| fitness.lack.is_none()).map(|(pair, _)| pair).collect()
    }

    /// The pairs that may take the case: those that can run it, or else those whose lack is the gravest.
    pub fn eligible_pairs(&self, case: &Case) -> Vec<usize> {
        let kind = self.kind_of_case[&case.name];
        let gravity =
            |fitness: &Fitness| fitness.lack.as_ref().map(|lack| (lack.verdict == Verdict::Skip, lack.verdict));
        let gravest = self.of_kind(kind).map(|(_, fitness)| gravity(fitness)).min();
        self.of_kind(kind).filter(|(_, fitness)| Some(gravity(fitness)) == gravest).map(|(pair, _)| pair).collect()
    }

    /// Whether a stored case loaded a libfabric that no pair would load for it now.
    pub fn has_other_libfabric(&self, testbed: &Testbed, case: &Case, record: &CaseRecord, cancel: &Cancel) -> bool {
        let pairs: Vec<_> = self.of_kind(self.kind_of_case[&case.name]).collect();
        let hash_now = |&(pair, now): &(usize, &Fitness), role: Role, then: &Library| {
            let probed = now.libraries.get(role).and_then(Option::as_ref).filter(|now| now.build == then.build);
            // A script may load another libfabric than the probe does, which only its path leads to.
            probed.map(|now| now.sha256.clone()).or_else(|| {
                let team = testbed.connect(&testbed.place(case, &testbed.pairs[pair]).ok()?, cancel).ok()?;
                Some(team.get(role)?.identify(&then.path, cancel).ok()?.sha256)
            })
        };
        let differs = |(role, then): (Role, &Library)| {
            let mut hashes = pairs.iter().filter_map(|pair| hash_now(pair, role, then)).peekable();
            // A library that has gone voids a pass, but does not undo a failure.
            (hashes.peek().is_some() || record.verdict != Verdict::Fail) && hashes.all(|now| now != then.sha256)
        };
        // The hosts of its instance type may be gone by now, and then nothing can be said.
        !pairs.is_empty()
            && record.libraries.iter().filter_map(|(role, then)| Some((role, then.as_ref()?))).any(differs)
    }
}

pub fn unfit(pair: &Pair, case: &Case, reason: Option<&str>, by_program: bool) -> UnfitPair {
    let hosts = Roles::pair(pair.server.clone(), pair.client.clone());
    UnfitPair { hosts, case: case.name.clone(), reason: reason.unwrap_or_default().to_owned(), by_program }
}

fn fitness(testbed: &Testbed, pair: &Pair, case: &Case, cancel: &Cancel, on_wait: OnWait<'_>) -> Result<Fitness> {
    let lacking = |verdict, reason| Fitness { lack: Some(Judgement::of(verdict, reason)), ..Fitness::default() };
    let names = match testbed.place(case, pair) {
        Ok(names) => names,
        Err(too_few) => return Ok(lacking(Verdict::Skip, too_few)),
    };
    let prepare = |team| attempt::prepare_team(case, &team, (&mut Lease::default(), Access::Shared), cancel, on_wait);
    match testbed.connect(&names, cancel).and_then(prepare) {
        Ok((prepared, lack)) => {
            Ok(Fitness { lack, libraries: prepared.map(|_, (_, own)| Some(own.libfabric.clone()?.1)) })
        }
        Err(e @ (Error::Input(_) | Error::Interrupted(_))) => Err(e),
        Err(e) => Ok(lacking(Verdict::Error, e.to_string())),
    }
}

/// Refuses cases of an instance type that no pair has.
pub fn check_instance_types(testbed: &Testbed, cases: &[&Case]) -> Result<(), InputError> {
    let Some(case) = cases.iter().find(|case| !testbed.pairs.iter().any(|pair| testbed.suits(pair, case))) else {
        return Ok(());
    };
    let present: BTreeSet<_> = testbed.pairs.iter().filter_map(|pair| testbed.instance_type(pair)).collect();
    let narrow = Some(Vec::from_iter(present).join(",")).filter(|types| !types.is_empty());
    let narrow = narrow.map(|types| format!(", or give --instance-type {types}")).unwrap_or_default();
    let wanted = case.instance_type.as_deref().unwrap_or_default();
    Err(InputError::new(format!("no pair of hosts is of the instance type {wanted}"))
        .cure(format!("Add two hosts with that `instance_type` (the lab plays only those with a profile){narrow}.")))
}
