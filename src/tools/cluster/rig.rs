//! The connected hosts, on which each link is tested as a case of the built-in workload `link`.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, PoisonError, mpsc};

use serde_json::json;

use super::Request;
use super::fleet::{Fleet, Link, Node, Seen};
use super::schedule::Round;
use crate::base::cancel::Cancel;
use crate::base::error::{Error, InputError, Result};
use crate::base::role::Roles;
use crate::base::side::Sides;
use crate::base::units::Version;
use crate::engine::lease::{Access, Lease};
use crate::engine::machine::{Machine, OnWait};
use crate::engine::pool::Pool;
use crate::engine::{case, prepare, testbed};
use crate::hosts;
use crate::judge::counters;
use crate::judge::verdict::{Cause, Verdict};
use crate::spec::hosts::HostSpec;
use crate::spec::plan::{Case, Devices};
use crate::spec::{counters as known, suite, yaml};
use crate::store::cluster::Fault;
use crate::store::outcome::Outcome;
use crate::store::record::{CaseRecord, HostRecord};

/// Of 64 KiB, for each operation and direction. The software device is slow, and has no rare faults.
const MESSAGES: u32 = 256;
const EMULATED_MESSAGES: u32 = 2;
/// A sound EFA device sends some packets again, so up to one in this many is no error.
const PACKETS_PER_RETRANSMISSION: u128 = 100;
const MOST_AT_ONCE: usize = 2048;

/// What a host's devices and libfabric can do.
#[derive(Default)]
pub struct Member {
    pub record: HostRecord,
    reads: bool,
    writes: bool,
    /// Its devices could write, but its libfabric would send instead.
    pub emulates_writes: bool,
}

pub struct Rig<'a> {
    pool: &'a Pool,
    request: &'a Request,
    cancel: &'a Cancel,
    on_wait: OnWait<'a>,
    pub fleet: Fleet,
    /// One for each node.
    pub members: Vec<Member>,
    pub emulated: bool,
    /// The nodes that cannot be reached, and why. None is tried again.
    pub lost: Mutex<BTreeMap<usize, String>>,
    /// The first test of each link that went wrong, for its logs.
    pub failures: Mutex<HashMap<Link, Outcome>>,
}

fn cause_of(error: Error) -> String {
    if let Error::Host { cause, .. } = error { cause } else { error.to_string() }
}

impl<'a> Rig<'a> {
    pub fn connect(pool: &'a Pool, request: &'a Request, cancel: &'a Cancel, on_wait: OnWait<'a>) -> Result<Self> {
        let examine = |spec: &HostSpec| -> Result<(Vec<String>, Member)> {
            let host = pool.get(spec, cancel)?;
            let mut lease = Lease::default();
            lease.acquire(&[&*host as &dyn Machine], Access::Shared, cancel, on_wait)?;
            let env = host.env(&request.overrides.env, request.overrides.libfabric.as_deref());
            // A libfabric that cannot be probed fails the host's links, which say why.
            let probe = host.probe(&env, Some("efa"), cancel).unwrap_or_default();
            let has = |name: &str| probe.capabilities.get(name).is_some_and(|found| found.present);
            let version = probe.libfabric.as_ref().and_then(|found| found.version.parse::<Version>().ok());
            let emulates_writes = has("rdma-write") && version < "1.18".parse().ok();
            let (reads, writes) = (has("rdma-read"), has("rdma-write") && !emulates_writes);
            let member = Member { record: testbed::record(&host), reads, writes, emulates_writes };
            Ok((prepare::efa_devices(&host, cancel)?, member))
        };
        let found = hosts::fan_out(&request.hosts, examine);
        cancel.check()?;
        let (mut nodes, mut members, mut lost) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (at, (spec, found)) in request.hosts.iter().zip(found).enumerate() {
            let (devices, member) = found.map_err(|e| lost.insert(at, cause_of(e))).unwrap_or_default();
            nodes.push(Node { name: spec.name.clone(), instance_type: member.record.instance_type.clone(), devices });
            members.push(member);
        }
        if let Some(wanted) = &request.device {
            let all = Vec::from_iter(nodes.iter().flat_map(|node| &node.devices));
            if !all.contains(&wanted) && lost.is_empty() {
                return Err(InputError::unknown("device", wanted, all).into());
            }
            // A host whose devices have other names takes part with its first.
            for node in &mut nodes {
                let kept = node.devices.iter().find(|name| *name == wanted).or(node.devices.first());
                node.devices = Vec::from_iter(kept.cloned());
            }
        }
        let emulated = members.iter().any(|member| member.record.emulated);
        let (fleet, lost, failures) = (Fleet::new(nodes), Mutex::new(lost), Mutex::default());
        Ok(Self { pool, request, cancel, on_wait, fleet, members, emulated, lost, failures })
    }

    /// `tell` is told how many links are done. Only a variable that libfabric would not take is an error.
    pub fn run(&self, round: &Round, tell: &mut dyn FnMut(usize)) -> Result<Vec<(Link, Seen)>> {
        // Emulated hosts share this machine's cores, and would only take them from each other.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let workers = round.len().min(if self.emulated { cores } else { MOST_AT_ONCE });
        let (meetings, (done, tests)) = (Mutex::new(round.iter()), mpsc::channel());
        std::thread::scope(|scope| {
            for done in std::iter::repeat_n(done, workers) {
                let next = || meetings.lock().unwrap_or_else(PoisonError::into_inner).next();
                scope.spawn(move || {
                    std::iter::from_fn(next).flatten().try_for_each(|link| done.send((*link, self.test(*link))).ok())
                });
            }
            let mut seen = Vec::new();
            for (link, test) in tests {
                match test {
                    Ok(test) => seen.push((link, test)),
                    Err(Error::Interrupted(_)) => break,
                    Err(e) => return Err(e),
                }
                tell(seen.len());
            }
            seen.sort_by_key(|(link, _)| *link);
            Ok(seen)
        })
    }

    fn test(&self, link: Link) -> Result<Seen> {
        let [server, client] = match link.map(|part| self.host(part.node)) {
            [Ok(server), Ok(client)] => [server, client],
            [Err(why), _] | [_, Err(why)] => {
                return self.cancel.check().map(|()| Seen::Faulty(Fault::Dead, why)).map_err(Into::into);
            }
        };
        let team = Roles::pair(server, client);
        let mut outcome = case::once(&self.case(link)?, &team, &mut Lease::default(), self.cancel, self.on_wait)?;
        let seen = seen(&outcome.record);
        if !matches!(seen, Seen::Sound { .. }) {
            outcome.trace = None;
            self.failures.lock().unwrap_or_else(PoisonError::into_inner).entry(link).or_insert(outcome);
        }
        Ok(seen)
    }

    fn host(&self, node: usize) -> Result<std::sync::Arc<hosts::Host>, String> {
        let lost = || self.lost.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(why) = lost().get(&node) {
            return Err(why.clone());
        }
        self.pool.get(&self.request.hosts[node], self.cancel).map_err(|e| match e {
            Error::Interrupted(_) => String::new(),
            e => lost().entry(node).or_insert(cause_of(e)).clone(),
        })
    }

    fn case(&self, link: Link) -> Result<Case> {
        let both = |can: fn(&Member) -> bool| link.iter().all(|part| can(&self.members[part.node]));
        let (reads, writes) = (both(|own| own.reads), both(|own| own.reads && own.writes));
        let counters =
            [("send_bytes", true), ("recv_bytes", true), ("rdma_read_bytes", reads), ("rdma_write_bytes", writes)];
        let proofs = counters
            .iter()
            .filter(|(_, applies)| *applies)
            .flat_map(|(counter, _)| ["server", "client"].map(|side| format!("{side}.{counter} >= iterations * size")));
        // Short queues, since most of a test would otherwise go on preparing their buffers.
        let mut env = json!({
            "FI_EFA_ENABLE_SHM_TRANSFER": 0,
            "FI_EFA_USE_DEVICE_RDMA": u8::from(reads),
            "FI_EFA_TX_SIZE": 256,
            "FI_EFA_RX_SIZE": 256,
        });
        if self.emulated {
            env["FABCHECK_DEVICE_TRACE_LIMIT"] = 1.into();
        }
        let iterations = if self.emulated { EMULATED_MESSAGES } else { MESSAGES };
        let text = json!({"cases": [{
            "name": "link",
            "provider": "efa",
            "workload": {"kind": "link", "size": "64KiB", "iterations": iterations},
            "env": env,
            "assert": Vec::from_iter(proofs),
            "timeout": "60s",
        }]});
        let variant = suite::from_tree(yaml::parse(&text.to_string())?)?.remove(0);
        let [server, client] = link.map(|part| self.fleet.device(part).to_owned());
        let case = Case::new(variant, "cluster".as_ref(), &self.request.overrides)?;
        Ok(Case { devices: Some(Devices::Named(Sides { server, client })), ..case })
    }
}

fn seen(record: &CaseRecord) -> Seen {
    let reason = record.reason.as_deref().and_then(|reason| reason.lines().next()).unwrap_or_default().to_owned();
    let figure = |name: &str| record.results.first().and_then(|row| row.get(name)?.as_f64()).unwrap_or_default();
    match (record.verdict, record.cause) {
        (_, Some(Cause::Corruption)) => Seen::Faulty(Fault::Corrupting, reason),
        (Verdict::Fail, _) => Seen::Faulty(Fault::Dead, reason),
        (Verdict::Error | Verdict::Skip, _) => Seen::Nothing(reason),
        (Verdict::Pass, _) => match errors(record) {
            Some(errors) => Seen::Faulty(Fault::Errors, errors),
            None => Seen::Sound { speeds: ["mb_per_sec", "reverse_mb_per_sec"].map(figure), spread: figure("spread") },
        },
    }
}

/// The driver's own error counters are left out: libfabric moves them as it tries what a device can do.
fn errors(record: &CaseRecord) -> Option<String> {
    record.counters.iter().find_map(|(role, changes)| {
        let count = |name: &str| changes.get(name).copied().unwrap_or(0);
        let are_few = count("retrans_pkts") * PACKETS_PER_RETRANSMISSION <= count("tx_pkts");
        let mut errors = counters::errors_that_moved(&changes.clone().into_iter().collect());
        errors.retain(|name, _| !(known::is_kept_by_driver(name) || are_few && name.starts_with("retrans_")));
        (!errors.is_empty()).then(|| format!("{} on {}", counters::list(&errors), record.hosts[role]))
    })
}
