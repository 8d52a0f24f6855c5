//! Which findings are one fault.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use fabcheck_scenario::language::{Action, Step};
use fabcheck_scenario::model::{Finding, Rule};
use regex::Regex;

use crate::Plan;

/// How a finding shows, without what differs from one scenario to the next: steps, numbers and names of ranks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Signature {
    pub rule: Rule,
    pub came: String,
    /// Where it crashed, which says more than the steps do. It differs from build to build.
    pub place: Option<String>,
}

impl Signature {
    pub fn of(finding: &Finding) -> Self {
        static PARTICULARS: LazyLock<Regex> = LazyLock::new(|| {
            let (calls, pending) = (r"^in [a-z_ ]+, |^at the completion, ", r" pending: .*|; its flags are .*");
            let (flags, names) = (r" with flags \S+| \(prov_errno .*", r"\b(?:rank|of) [a-d][0-9]?\b|`[^`]*`");
            Regex::new(&format!(r"{calls}|{pending}|{flags}|{names}|-?\b[0-9][0-9a-fx]*\b")).expect("it is valid")
        });
        let parts = finding
            .came
            .strip_suffix(')')
            .and_then(|came| came.rsplit_once(" ("))
            .filter(|_| finding.rule == Rule::Crash);
        let (came, place) = parts.map_or((finding.came.as_str(), None), |(came, place)| (came, Some(place.to_owned())));
        Self { rule: finding.rule, came: PARTICULARS.replace_all(came, "").into_owned(), place }
    }

    pub fn is_alike_in_another_build(&self, other: &Self) -> bool {
        (self.rule, &self.came) == (other.rule, &other.came)
    }
}

/// What a plan uses, whatever the order and the values: variables, keys of `setup`, kinds of step, and flags.
///
/// A scenario that has all the ingredients of a shrunk one, and fails alike, is taken for the same fault.
pub fn ingredients(plan: &Plan) -> BTreeSet<String> {
    let variables = plan.conditions.parts().into_iter().flat_map(|(_, values)| values.keys().cloned());
    let setup = plan.setup.iter().filter_map(|word| Some(word.split_once('=')?.0.to_owned()));
    let of_step = |step: Step| {
        let kind = match step.action {
            Action::Wait | Action::Progress | Action::Open => return Vec::new(),
            Action::Post(verb, _) => format!("{verb:?}"),
            other => format!("{other:?}"),
        };
        let flags = step.get("flags").into_iter().flat_map(|flags| flags.split('|'));
        flags.map(str::to_owned).chain([kind]).collect()
    };
    let steps = plan.steps.iter().filter_map(|text| Step::parse(text).ok()).flat_map(of_step);
    variables.chain(setup).chain(steps).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn particulars_do_not_tell_findings_apart_and_causes_do() {
        let of = |came: &str| Signature::of(&Finding::new(Rule::Crash, "a send", came));
        let crash = of("in fi_mr_reg or fi_send, rank a was killed by SIGSEGV (post at ep.c:12)");
        assert_eq!(crash, of("in progress, rank c was killed by SIGSEGV (post at ep.c:12)"));
        assert_ne!(crash, of("in progress, rank c was killed by SIGSEGV (poll at cq.c:12)"));
        assert_eq!(of("a stall, with 1 pending: `a send`"), of("a stall, with 12 pending: `b recv`"));
        assert_ne!(of("fi_send returned -FI_EINVAL"), of("fi_send returned -FI_EMSGSIZE"));
    }

    #[test]
    fn a_larger_plan_has_the_ingredients_of_what_it_shrinks_to() {
        let small = ingredients(&Plan::of("cqs=2", "a writemsg flags=FI_INJECT"));
        assert!(
            small.is_subset(&ingredients(&Plan::of("cqs=2 batch=1", "b read; c writemsg flags=FI_MORE|FI_INJECT")))
        );
        assert!(!small.is_subset(&ingredients(&Plan::of("cqs=2", "a writemsg"))));
    }
}
