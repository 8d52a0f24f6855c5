//! Passages that open, change, ask and close objects.

use fabcheck_scenario::abi;
use fabcheck_scenario::language::Name;
use fabcheck_scenario::model::Stage;

use super::Feature::*;
use super::{Draw, Steps};
use crate::legal::State;

/// The limits that an application can ask `fi_getinfo` for.
const LIMITS: &str = "ep_attr.max_msg_size tx_attr.inject_size tx_attr.size rx_attr.size tx_attr.iov_limit \
    rx_attr.iov_limit tx_attr.rma_iov_limit domain_attr.cq_data_size domain_attr.mr_iov_limit";
const ATTRIBUTES: &str = "domain_attr.threading=FI_THREAD_SAFE domain_attr.threading=FI_THREAD_DOMAIN \
    domain_attr.data_progress=FI_PROGRESS_AUTO domain_attr.resource_mgmt=FI_RM_DISABLED domain_attr.av_type=FI_AV_TABLE \
    tx_attr.msg_order=FI_ORDER_SAS tx_attr.op_flags=FI_DELIVERY_COMPLETE rx_attr.op_flags=FI_COMPLETION mode=0 \
    mode=FI_CONTEXT2 local_mr=no api=1.9 api=1.17";
/// Values that leave every transfer possible.
const SETTABLE: &[&str] = &[
    "FI_OPT_MIN_MULTI_RECV value=64",
    "FI_OPT_FI_HMEM_P2P value=FI_HMEM_P2P_ENABLED",
    "FI_OPT_CUDA_API_PERMITTED value=no",
    "FI_OPT_INJECT_MSG_SIZE value=32",
    "FI_OPT_INJECT_RMA_SIZE value=32",
    "FI_OPT_EFA_RNR_RETRY value=7",
];

impl Draw {
    pub(super) fn progress(&mut self, state: &State) -> Option<Steps> {
        Some(vec![format!("{} progress ms=1", self.enabled(state)?)])
    }

    pub(super) fn progress_thread(&mut self, state: &State) -> Option<Steps> {
        Some(vec![format!("{} progress_thread", self.enabled(state)?)])
    }

    /// A name that no endpoint has had, in a rank that has one.
    fn new_name(&mut self, state: &State) -> Option<Name> {
        let rank = self.enabled(state)?.rank;
        (2..=4).map(|number| Name { rank, number }).find(|&name| state.named(name).is_err())
    }

    /// The peers that `at` can name, of those that it has or has not inserted.
    fn peers(&mut self, state: &State, at: Name, inserted: bool) -> Option<Vec<String>> {
        let at = state.named(at).ok()?;
        let can_name = |&peer: &usize| state.named(state.ends[peer].name) == Ok(peer) && peer != at;
        let peers = (0..state.ends.len()).filter(can_name).filter(|&peer| state.knows(at, peer) == inserted);
        let mut names: Vec<_> = peers.map(|peer| state.ends[peer].name.to_string()).collect();
        self.rng.shuffle(&mut names);
        Some(names).filter(|names| !names.is_empty())
    }

    pub(super) fn address_change(&mut self, state: &State) -> Option<Steps> {
        let at = self.enabled(state)?;
        if let Some(mut strangers) = self.peers(state, at, false).filter(|_| self.chance(70)) {
            strangers.truncate(self.rng.usize(1..=3));
            return Some(vec![format!("{at} av_insert {}", strangers.join(" "))]);
        }
        let peer = self.peers(state, at, true).filter(|_| self.has(Addresses))?.remove(0);
        Some(match self.rng.u8(..5) {
            0 => vec![format!("{at} av_remove {peer}"), format!("{at} av_insert {peer}")],
            1 => vec![format!("{at} av_remove {peer}")],
            2 => vec![format!("{} open", self.new_name(state)?)],
            3 => vec![format!("{at} av_lookup {peer}")],
            _ => vec![format!("{at} av_straddr {peer}")],
        })
    }

    /// An orderly end: an endpoint removes every address.
    pub(super) fn forget_all(&mut self, state: &State) -> Option<Steps> {
        let at = self.enabled(state)?;
        let peers = self.peers(state, at, true)?;
        let calls = if self.chance(50) { vec![peers.join(" ")] } else { peers };
        Some(calls.iter().map(|peers| format!("{at} av_remove {peers}")).collect())
    }

    /// An endpoint leaves at rest. Its peer may go on sending or forget it, and another may take its place.
    pub(super) fn leaving(&mut self, state: &State) -> Option<Steps> {
        let ((stays, leaves), exits) = (self.route(state)?, self.chance(15));
        let successor = if exits || self.chance(40) { leaves } else { Name { number: leaves.number + 4, ..leaves } };
        let mut steps = vec![format!("{leaves} {}", if exits { "exit" } else { "close" })];
        let forget = format!("{stays} av_remove {leaves}");
        if self.uses(LeavingEarly, 50) {
            steps.extend([format!("{stays} send to={leaves}"), "progress".to_owned()]);
        } else if self.chance(30) {
            steps.push(forget.clone());
        }
        steps.push(format!("{successor} open"));
        if successor != leaves && steps.len() == 2 && self.chance(50) {
            steps.push(forget);
            steps.extend(self.chance(50).then(|| format!("{stays} av_remove {successor}")));
        }
        Some(steps)
    }

    fn get_option(&mut self, at: Name) -> String {
        let options: Vec<_> =
            abi::options().filter(|option| self.profile.is_efa() || !option.name.contains("EFA")).collect();
        format!("{at} getopt FI_{}", self.pick(&options).name)
    }

    /// An endpoint is opened call by call, with other calls in between.
    pub(super) fn stages(&mut self, state: &State) -> Option<Steps> {
        let name = self.new_name(state)?;
        let mut steps = vec![format!("{name} open until=created")];
        for (stage, next) in [(Stage::Created, "bind"), (Stage::Bound, "enable")] {
            for _ in 0..self.rng.u8(..=2) {
                steps.push(if self.chance(60) {
                    format!("{name} setopt {}", self.pick(SETTABLE))
                } else {
                    self.get_option(name)
                });
            }
            if stage == Stage::Bound && self.uses(BusyCloses, 70) {
                steps.push(format!("{name} close cq"));
            }
            if self.chance(8) {
                return Some([steps, vec![format!("{name} close")]].concat());
            }
            steps.push(format!("{name} {next}"));
        }
        Some(steps)
    }

    /// Only of a queue. Providers free other objects before they refuse, and a later scenario would be blamed.
    pub(super) fn busy_close(&mut self, state: &State) -> Option<Steps> {
        Some(vec![format!("{} close cq", self.enabled(state)?)])
    }

    pub(super) fn query(&mut self, state: &State) -> Option<Steps> {
        let at = self.enabled(state)?;
        Some(vec![match self.rng.u8(..10) {
            0..=1 => self.get_option(at),
            2 => format!("{at} getname len={}", self.word("0 7 256")),
            3 if self.has(Atomics) => format!("{at} query_atomic type={} op={}", self.rng.u8(..16), self.rng.u8(..10)),
            _ => self.getinfo(at),
        }])
    }

    fn getinfo(&mut self, at: Name) -> String {
        let families = if self.profile.matches { "FI_MSG FI_TAGGED FI_RMA FI_ATOMIC" } else { "FI_MSG FI_MSG FI_RMA" };
        let mut caps: Vec<_> = (0..self.rng.u8(1..=2)).map(|_| self.word(families)).collect();
        caps.extend(
            self.chance(25).then(|| self.word("FI_SOURCE FI_MULTI_RECV FI_DIRECTED_RECV FI_LOCAL_COMM FI_FENCE")),
        );
        caps.dedup();
        let mut step = format!("{at} getinfo caps={}", caps.join("|"));
        if self.chance(80) {
            let limit = self.word(LIMITS);
            step += &format!(" {limit}={limit}{}", self.pick(&["", ">>1", "+1", "*4"]));
        }
        if self.chance(30) {
            step += &format!(" {}", self.word(ATTRIBUTES));
        }
        step
    }

    pub(super) fn counter(&mut self, state: &State) -> Option<Steps> {
        let at = self.enabled(state)?;
        let bound = state.ends[state.named(at).ok()?].counters;
        let flags: Vec<_> = abi::FLAGS.iter().filter(|flag| bound & flag.1 != 0).collect();
        let counter = self.rng.choice(flags)?.0;
        Some(vec![match self.uses(Sleeps, 70) {
            true => format!("{at} cntr_wait counter=FI_{counter}"),
            false => {
                format!("{at} {} counter=FI_{counter} value=5", self.word("cntr_add cntr_adderr cntr_set cntr_seterr"))
            }
        }])
    }

    /// A blocking call that may find nothing.
    pub(super) fn nap(&mut self, state: &State) -> Option<Steps> {
        let call = self.pick(&[
            "cq_sread timeout=0",
            "cq_sread timeout=10",
            "cq_sread timeout=10 cq=tx",
            "cq_signal",
            "cq_readerr",
        ]);
        Some(vec![format!("{} {call}", self.enabled(state)?)])
    }
}
