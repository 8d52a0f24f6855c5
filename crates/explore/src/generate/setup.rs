//! Which endpoints a scenario has, and how they are opened.

use super::Feature::*;
use super::{Draw, Steps};
use crate::Family;

impl Draw {
    /// An `open` step for each endpoint at the start.
    pub(super) fn cast(&mut self) -> Steps {
        let mut names = vec!["a", "b"];
        names.extend(
            [("a2", 12), ("b2", 15), ("c", 10), ("d", 6)].iter().filter(|more| self.chance(more.1)).map(|more| more.0),
        );
        let open = |name| format!("{name} open{}", if self.uses(Strangers, 40) { " insert=no" } else { "" });
        names.into_iter().map(open).collect()
    }

    pub(super) fn setup(&mut self) -> Vec<String> {
        let (profile, mut words) = (self.profile, Vec::new());
        let is_rdm = matches!(profile.family, Family::Efa | Family::EfaLocal);
        let has_remote = self.has(Writes) || self.has(Reads) || self.has(Atomics);
        // The key, its values, and in how many scenarios of a hundred it is set.
        let keys = [
            ("caps", "FI_SOURCE", 35),
            ("share", "nothing av cq all", 50),
            (
                "format",
                "FI_CQ_FORMAT_CONTEXT FI_CQ_FORMAT_MSG FI_CQ_FORMAT_DATA FI_CQ_FORMAT_TAGGED FI_CQ_FORMAT_TAGGED",
                30,
            ),
            ("cqs", "2", 25),
            ("batch", "1 2 64", 25),
            ("cq_size", "4 16", if profile.matches { 10 } else { 0 }),
            ("err_data", "1 16 64 1024", if self.has(Refusals) || self.has(Truncation) { 65 } else { 10 }),
            ("av", "FI_AV_MAP FI_AV_UNSPEC", 8),
            ("av_count", "1 2 200", 15),
            // efa overruns its own memory if a long message has more packets than this.
            ("tx_attr.size", "16 64", if is_rdm && self.has(Large) { 0 } else { 15 }),
            ("rx_attr.size", "16 64", 15),
            ("tx_attr.op_flags", "FI_TRANSMIT_COMPLETE FI_DELIVERY_COMPLETE", if profile.matches { 12 } else { 0 }),
            ("domain_attr.threading", "FI_THREAD_SAFE FI_THREAD_DOMAIN FI_THREAD_COMPLETION", 20),
            (
                "local_mr",
                "no",
                if !profile.matches {
                    0
                } else if self.has(ReusedBuffers) {
                    80
                } else {
                    20
                },
            ),
            ("desc", "yes", 15),
            ("api", "1.9 1.17", if profile.matches { 6 } else { 0 }),
            ("wait", profile.wait_objects(), if self.has(Sleeps) { 100 } else { 0 }),
            ("selective", "FI_SEND", if self.has(Selective) && profile.matches { 100 } else { 0 }),
            ("FI_OPT_MIN_MULTI_RECV", "64", if self.has(MultiRecv) { 100 } else { 0 }),
            ("FI_OPT_EFA_USE_DEVICE_RDMA", "no", if profile.family == Family::Efa { 4 } else { 0 }),
            ("FI_OPT_EFA_RNR_RETRY", "0 7", if is_rdm { 8 } else { 0 }),
            (
                "FI_OPT_SHARED_MEMORY_PERMITTED",
                "no",
                if profile.family != Family::Efa {
                    0
                } else if self.has(Loopback) {
                    100
                } else {
                    20
                },
            ),
            // Without the mode FI_RX_CQ_DATA, so that a write's data takes no receive.
            (
                "mode",
                "FI_CONTEXT|FI_CONTEXT2",
                if profile.family == Family::EfaDirect && self.has(Messages) {
                    100
                } else {
                    5 * u8::from(profile.reliable)
                },
            ),
        ];
        for (key, values, percent) in keys {
            if self.chance(percent) && (profile.reliable || !key.contains("_attr.") && key != "caps") {
                words.push(format!("{key}={}", self.word(values)));
            }
        }
        if self.has(Ordered) {
            words.extend(["tx_attr", "rx_attr"].map(|side| format!("{side}.msg_order=FI_ORDER_SAS")));
        }
        if self.has(Counters) {
            let at_target = has_remote && !profile.is_efa() && self.chance(25);
            let flags = [
                ("FI_SEND FI_RECV", true),
                ("FI_READ FI_WRITE", has_remote),
                ("FI_REMOTE_READ FI_REMOTE_WRITE", at_target),
            ];
            let offered = flags.iter().filter(|flags| flags.1).flat_map(|flags| flags.0.split(' '));
            let counted: Vec<_> = offered.filter(|_| self.chance(75)).collect();
            words.extend((!counted.is_empty()).then(|| format!("counters={}", counted.join("|"))));
            words.extend((!counted.is_empty() && self.has(Sleeps)).then(|| "counter_wait=FI_WAIT_UNSPEC".to_owned()));
        }
        words
    }
}
