//! What a plan runs on, and the suite and the case that it then is.

use std::path::Path;

use fabcheck_explore::{Family, Plan, Profile};

use crate::base::error::Result;
use crate::base::side::{Side, Sides};
use crate::hosts;
use crate::spec::plan::{Case, Overrides};
use crate::spec::scenario::{Target, known};
use crate::spec::workload::word;
use crate::spec::{suite, yaml};

#[derive(Debug, Clone, PartialEq)]
pub struct Subject {
    pub target: Target,
    /// Each side's prefix, unless it has its host's own build.
    pub builds: Sides<Option<String>>,
}

impl Subject {
    pub fn profile(&self) -> Profile {
        Profile::of(match self.target {
            Target::Efa => Family::Efa,
            Target::EfaLocal => Family::EfaLocal,
            Target::EfaDirect => Family::EfaDirect,
            Target::EfaDgram => Family::EfaDgram,
            Target::Tcp => Family::Tcp,
            Target::Rxm => Family::Rxm,
            Target::Shm => Family::Shm,
        })
    }

    pub fn is_mixed(&self) -> bool {
        self.builds.server != self.builds.client
    }

    /// `plan`, with what `--libfabric` cannot say: that each side has a build of its own.
    pub fn self_contained(&self, plan: &Plan) -> Plan {
        let mut plan = plan.clone();
        for (side, env) in
            [(Side::Server, &mut plan.conditions.server_env), (Side::Client, &mut plan.conditions.client_env)]
        {
            let prefix = self.builds[side].as_deref().filter(|_| self.is_mixed());
            env.extend(prefix.map(|prefix| ("LD_LIBRARY_PATH".into(), hosts::library_path(prefix))));
        }
        plan
    }

    /// The text of a suite of one case, with the known faults.
    pub fn suite(&self, name: &str, plan: &Plan) -> String {
        format!("{}    known_faults_from: {}\n", self.bare_suite(name, plan), known::SHIPPED)
    }

    /// A stall is a quarter of its timeout.
    fn bare_suite(&self, name: &str, plan: &Plan) -> String {
        let keys = format!("target: {}\ntimeout: 20s\n{}", word(&self.target), plan.yaml());
        keys.lines().fold(format!("cases:\n  - name: {name}\n"), |text, line| format!("{text}    {line}\n"))
    }

    /// It is read from a suite's text, so what runs here is what a finding's file replays.
    pub fn case(&self, plan: &Plan, overrides: &Overrides) -> Result<Case> {
        let variant = yaml::parse(&self.bare_suite("explore", plan)).and_then(suite::from_tree)?.remove(0);
        let case = Case::new(variant, Path::new("explore"), overrides)?;
        Ok(Case { libfabric: self.builds.clone(), may_lack_variables: true, ..case })
    }
}
