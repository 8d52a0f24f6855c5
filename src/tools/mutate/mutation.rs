//! Broken conditions to run a suite under, and which of its checks each one kills.
//!
//! A check is killed when it is evaluated and is false. A case that fails for another reason, such
//! as a crash, shows nothing about its checks.

use serde::Serialize;

use crate::base::process::Ending;
use crate::judge::verdict::Cause;
use crate::spec::plan::Case;
use crate::spec::protocol::Protocol;
use crate::spec::suite::Capability;
use crate::store::record::CaseRecord;

pub struct Mutation {
    pub name: &'static str,
    /// Variables that are set on both sides, over the case's.
    env: &'static [(&'static str, &'static str)],
    breaks: Breaks,
}

enum Breaks {
    /// The EFA provider's choice of protocol.
    Protocol,
    /// Where the client runs: beside the server, so that the data never reaches the wire.
    Placement,
    Data,
}

const RUNT: &str = "FI_EFA_RUNT_SIZE";
const RDMA: &str = "FI_EFA_USE_DEVICE_RDMA";
const MIN_READ: &str = "FI_EFA_INTER_MIN_READ_MESSAGE_SIZE";

/// The subtler ones come first, since a check is credited to the first that kills it.
pub const MUTATIONS: [Mutation; 8] = [
    Mutation { name: "no-runt", env: &[(RUNT, "0")], breaks: Breaks::Protocol },
    Mutation { name: "no-device-rdma", env: &[(RDMA, "0")], breaks: Breaks::Protocol },
    Mutation { name: "always-read", env: &[(RDMA, "1"), (MIN_READ, "1"), (RUNT, "0")], breaks: Breaks::Protocol },
    Mutation { name: "always-runt", env: &[(RDMA, "1"), (MIN_READ, "1"), (RUNT, "2048")], breaks: Breaks::Protocol },
    Mutation { name: "no-medium", env: &[("FI_EFA_INTER_MAX_MEDIUM_MESSAGE_SIZE", "0")], breaks: Breaks::Protocol },
    Mutation { name: "no-shm", env: &[("FI_EFA_ENABLE_SHM_TRANSFER", "0")], breaks: Breaks::Protocol },
    Mutation { name: "one-host", env: &[], breaks: Breaks::Placement },
    Mutation { name: "corrupt-byte", env: &[("FABCHECK_CORRUPT", "0:0")], breaks: Breaks::Data },
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Subject {
    Protocol,
    Assertion(usize),
    /// The workload's own check of every byte.
    Bytes,
}

/// One check of a case, and what became of it.
#[derive(Debug, Clone, Serialize)]
pub struct MutatedCheck {
    pub check: String,
    pub killed_by: Vec<&'static str>,
    /// The mutations under which it was evaluated and still held.
    pub survived: Vec<&'static str>,
    #[serde(skip)]
    subject: Subject,
}

/// The checks of a case that has passed as `record`.
pub fn checks_of(case: &Case, record: &CaseRecord) -> Vec<MutatedCheck> {
    let protocol = case
        .protocol
        .filter(|protocol| *protocol != Protocol::Any)
        .map(|protocol| (Subject::Protocol, format!("protocol == {protocol}")));
    let assertions = case
        .assertions
        .iter()
        .enumerate()
        .map(|(index, assertion)| (Subject::Assertion(index), assertion.value.text().to_owned()));
    // The mutation corrupts a byte of the first message, so that message must not be empty.
    let verifies =
        record.results.first().and_then(|row| row.get("verified_bytes")?.as_u64()).is_some_and(|bytes| bytes > 0);
    let bytes = verifies.then(|| (Subject::Bytes, "every byte is right".to_owned()));
    let checks = protocol.into_iter().chain(assertions).chain(bytes);
    checks
        .map(|(subject, check)| MutatedCheck { check, killed_by: Vec::new(), survived: Vec::new(), subject })
        .collect()
}

impl Mutation {
    /// Whether it could have an effect on this check.
    pub fn can_affect(&self, check: &MutatedCheck) -> bool {
        matches!(self.breaks, Breaks::Data) == (check.subject == Subject::Bytes)
    }

    /// The broken case, or `None` if this would change nothing about it.
    pub fn apply(&self, case: &Case) -> Option<Case> {
        let mut broken =
            Case { xfail: None, known_faults: Vec::new(), retries: 0, may_lack_variables: true, ..case.clone() };
        for env in [&mut broken.env.server, &mut broken.env.client] {
            env.extend(self.env.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())));
        }
        let changes = match self.breaks {
            Breaks::Protocol => case.provider.as_deref() == Some("efa") && broken.env != case.env,
            Breaks::Data => true,
            Breaks::Placement => {
                broken.same_host = true;
                broken.requires.remove(&Capability::TwoHosts);
                !case.same_host
            }
        };
        changes.then_some(broken)
    }

    /// Notes what `record`, the outcome of the broken case, shows about the check.
    pub fn note(&self, check: &mut MutatedCheck, case: &Case, record: &CaseRecord) {
        // The protocol's checks stand before the case's own assertions.
        let split = record.assertions.split_at_checked(record.assertions.len().wrapping_sub(case.assertions.len()));
        let held = match (check.subject, split) {
            (Subject::Bytes, _) => {
                let endings = || record.started().filter_map(|(_, program)| program.ending.as_ref());
                let ended_well = endings().next().is_some() && endings().all(|ending| *ending == Ending::Status(0));
                if record.cause == Some(Cause::Corruption) { Some(false) } else { ended_well.then_some(true) }
            }
            (Subject::Assertion(index), Some((_, own))) => own[index].held,
            (Subject::Protocol, Some((checks @ [_, ..], _))) => {
                checks.iter().try_fold(true, |all, check| Some(all && check.held?))
            }
            _ => None,
        };
        match held {
            Some(true) => check.survived.push(self.name),
            Some(false) => check.killed_by.push(self.name),
            None => {}
        }
    }
}
