//! What the programs' endings say, before any assertion is looked at.

use super::{Evidence, Judgement};
use crate::base::side::{Side, Sides};
use crate::hosts::{Ending, Finished};
use crate::spec::plan::{Case, Wiring};
use crate::store::record::Verdict;

/// ENODATA and ENOSYS, by which fabtests and the built-in workloads say "not supported here".
pub const SKIP_STATUSES: [i32; 2] = [61, 38];
/// The status of timeout(1), which scripts wrap around fabtests.
const TIMEOUT_STATUS: i32 = 124;

/// What became of a case's programs.
#[derive(Debug, Clone, Default)]
pub struct Ran {
    /// `None` for a side that was never started.
    pub programs: Sides<Option<Finished>>,
    /// The side that went wrong first. The other's failure is usually just the echo.
    pub first_to_fail: Option<Side>,
}

impl Ran {
    fn ending(&self, side: Side) -> Option<&Ending> {
        self.programs[side].as_ref().map(|program| &program.ending)
    }

    /// The side whose ending explains the case. Arrival order can mislead, so a lost host or a
    /// crash goes before it.
    fn culprit(&self) -> Option<Side> {
        let first = self.first_to_fail?;
        let rank = |side: &Side| match self.ending(*side) {
            Some(Ending::Lost(_) | Ending::Missing | Ending::NotStarted(_)) => 0,
            Some(Ending::Signal(_)) => 1,
            _ => 2,
        };
        [first, first.other()].into_iter().min_by_key(rank)
    }
}

/// `None` if every program ended well.
pub(super) fn judge(case: &Case, Evidence { ran, hosts, .. }: &Evidence) -> Option<Judgement> {
    let side = ran.culprit()?;
    let program = ran.programs[side].as_ref()?;
    let host = &hosts[side];
    let name =
        case.program.argv(side, None, &Wiring::UNKNOWN).and_then(|argv| argv.into_iter().next()).unwrap_or_default();
    let said = |side: Side| {
        ran.programs[side].as_ref().and_then(Finished::last_words).map(|words| format!(": {words}")).unwrap_or_default()
    };
    let early = if side == Side::Server && ran.programs.client.is_none() { " before it was ready" } else { "" };
    let ended = format!("the {side} on {host} {}{early}{}", program.ending, said(side));
    let (verdict, reason, hint) = match &program.ending {
        Ending::Lost(cause) => (Verdict::Error, format!("host {host}: {cause}"), None),
        Ending::Missing => {
            let cure = "Install it there, give its full path, or add its folder to PATH in the host's `env`.";
            (Verdict::Error, format!("the program `{name}` was not found on {host}"), Some(cure.to_owned()))
        }
        Ending::NotStarted(cause) => {
            (Verdict::Error, format!("the program `{name}` could not be started on {host}: {cause}"), None)
        }
        Ending::Status(status) if SKIP_STATUSES.contains(status) => {
            (Verdict::Skip, format!("not supported on {host} (status {status}){}", said(side)), None)
        }
        Ending::Status(TIMEOUT_STATUS) => {
            (Verdict::Fail, format!("the {side} on {host} timed out (status {TIMEOUT_STATUS}){}", said(side)), None)
        }
        Ending::TimedOut => {
            let running: Vec<_> = Side::BOTH
                .into_iter()
                .filter(|side| ran.ending(*side) == Some(&Ending::TimedOut))
                .map(|side| format!("the {side} on {}", hosts[side]))
                .collect();
            let state = if early.is_empty() { "had not ended" } else { "never became ready" };
            (
                Verdict::Fail,
                format!("timed out after {:?}: {} {state}{}", case.timeout, running.join(" and "), said(side)),
                None,
            )
        }
        _ => {
            let other = side.other();
            let echo = ran.ending(other).filter(|ending| matches!(ending, Ending::Status(1..) | Ending::Signal(_)));
            (
                Verdict::Fail,
                ended,
                echo.map(|ending| format!("The {other} on {} {ending}{}", hosts[other], said(other))),
            )
        }
    };
    Some(Judgement { hint, ..Judgement::of(verdict, reason) })
}
