//! Turns an inquiry into suspects, with their evidence, and a list of what went untested. It is pure.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::blame::Inquiry;
use super::fleet::{Fleet, Link, Part, Seen};
use crate::spec::hostlist;
use crate::store::cluster::{Cluster, DeviceRecord, DeviceState, Fault, Peer, Suspect, Untested};

const MOST_EVIDENCE: usize = 3;
const TOO_NOISY: &str = "speeds were too noisy to tell a part at half speed";

pub struct Answer<'a> {
    pub fleet: &'a Fleet,
    pub inquiry: &'a Inquiry<'a>,
    /// The nodes that could not be reached, and why.
    pub lost: &'a BTreeMap<usize, String>,
    pub emulated: bool,
    /// Gives the command that tests just these hosts, and just that device if one is named.
    pub again: &'a dyn Fn(&[&str], Option<&str>) -> String,
}

/// A suspect, and the link of the test that shows its fault best.
pub type Blamed = (Suspect, Option<Link>);

impl Answer<'_> {
    pub fn suspects(&self) -> Vec<Blamed> {
        let mut all = Vec::new();
        let usual_counts = self.usual_counts();
        for (at, node) in self.fleet.nodes.iter().enumerate() {
            let whole = |fault, reason| {
                let again = self.again_for(&[Part { node: at, device: 0 }], None);
                (Suspect { host: node.name.clone(), fault, reason, again, ..Suspect::default() }, None)
            };
            if let Some(why) = self.lost.get(&at) {
                all.push(whole(Fault::Unreachable, format!("cannot be reached: {why}")));
                continue;
            }
            let (count, usual) = (node.devices.len(), usual_counts[&node.instance_type.as_deref()]);
            if count < usual {
                all.push(whole(Fault::MissingDevices, format!("has {count} EFA devices, where its like have {usual}")));
            }
            let bad =
                Vec::from_iter(self.fleet.parts(at).filter_map(|part| Some((part, self.inquiry.bad.get(&part)?))));
            if bad.len() == count && count > 0 {
                let tests = Vec::from_iter(bad.iter().flat_map(|(_, tests)| tests.iter().copied()));
                all.push(self.suspect(&[bad[0].0], false, &tests));
            } else {
                all.extend(bad.into_iter().map(|(part, tests)| self.suspect(&[part], true, tests)));
            }
        }
        let mut between = BTreeMap::<_, Vec<_>>::new();
        for (link, tests) in self.inquiry.paths.iter().filter(|(link, _)| !link.iter().any(|end| self.is_lost(*end))) {
            between.entry(link.map(|part| part.node)).or_default().push((link, tests));
        }
        all.extend(between.into_values().map(|links| {
            let tests = Vec::from_iter(links.iter().flat_map(|(_, tests)| tests.iter().copied()));
            let ends = if links[0].0[0] == links[0].0[1] { &links[0].0[..1] } else { links[0].0 };
            self.suspect(ends, links.len() == 1, &tests)
        }));
        all
    }

    fn is_lost(&self, part: Part) -> bool {
        self.lost.contains_key(&part.node)
    }

    /// For each instance type, the number of devices that most of its hosts have. Of two as common, it is the larger.
    fn usual_counts(&self) -> HashMap<Option<&str>, usize> {
        let mut hosts = BTreeMap::<_, usize>::new();
        for (_, node) in self.fleet.nodes.iter().enumerate().filter(|(at, _)| !self.lost.contains_key(at)) {
            *hosts.entry((node.instance_type.as_deref(), node.devices.len())).or_default() += 1;
        }
        let mut hosts = Vec::from_iter(hosts);
        hosts.sort_by_key(|((_, devices), hosts)| (*hosts, *devices));
        hosts.into_iter().map(|(kind_and_devices, _)| kind_and_devices).collect()
    }

    /// `ends` is one device, or the two ends of a path.
    fn suspect(&self, ends: &[Part], names_devices: bool, tests: &[usize]) -> Blamed {
        let mut tests = Vec::from_iter(tests.iter().filter_map(|test| Some((self.inquiry.fault(*test)?, *test))));
        // A test with another suspect may show that one's fault.
        let has_good_end = |(_, test): &(Fault, usize)| {
            let link @ [server, client] = self.inquiry.tests[*test].0;
            server == client || link.iter().any(|part| !self.inquiry.bad.contains_key(part))
        };
        if tests.iter().any(has_good_end) {
            tests.retain(has_good_end);
        }
        tests.sort();
        let (fault, best) = tests[0];
        let what = match fault {
            Fault::Corrupting => "corrupts data",
            Fault::Errors => "works, but error counters move",
            Fault::Slow => "is slower than its like",
            _ => "fails to move data",
        };
        let name = |part: &Part| self.fleet.nodes[part.node].name.clone();
        let device = |part: &Part| names_devices.then(|| self.fleet.device(*part).to_owned());
        let cleared = if ends.len() > 1 { ", although each end works otherwise" } else { "" };
        let suspect = Suspect {
            host: name(&ends[0]),
            device: device(&ends[0]),
            peer: ends.get(1).map(|peer| Peer { host: name(peer), device: device(peer) }),
            fault,
            reason: format!("{what} in {} tests{cleared}", tests.len()).replace(" 1 tests", " one test"),
            evidence: tests.iter().take(MOST_EVIDENCE).map(|(_, test)| self.evidence(*test)).collect(),
            cure: None,
            again: self.again_for(ends, device(&ends[0]).as_deref()),
        };
        (suspect, Some(self.inquiry.tests[best].0))
    }

    fn evidence(&self, test: usize) -> String {
        let (link @ [server, client], seen) = &self.inquiry.tests[test];
        let what = match seen {
            Seen::Faulty(_, what) | Seen::Nothing(what) => what.clone(),
            Seen::Sound { speeds: [forth, back], .. } => {
                let (speed, usual) = (forth.min(*back), self.inquiry.norms.of(*link).map_or(0.0, |norm| norm.usual));
                let mark = if self.emulated { " on the emulated device" } else { "" };
                format!("{speed:.1} MB/s{mark}, which is {:.0}% of the usual {usual:.1}", 100.0 * speed / usual)
            }
        };
        let partner = if server == client { "itself".into() } else { self.fleet.name(*client) };
        format!("{} with {partner}: {what}", self.fleet.name(*server))
    }

    /// With three good hosts if there are any, which is enough to place a fault and to tell the usual speed.
    fn again_for(&self, ends: &[Part], device: Option<&str>) -> String {
        let mut hosts = ends.to_vec();
        for _ in 0..3 {
            let other = self.inquiry.partner(ends[0], &hosts);
            hosts.extend(other.filter(|other| hosts.iter().all(|own| own.node != other.node)));
        }
        (self.again)(&Vec::from_iter(hosts.iter().map(|part| self.fleet.nodes[part.node].name.as_str())), device)
    }

    /// The whole answer. `interrupted` says why a device that was in no test was left out.
    pub fn cluster(&self, suspects: Vec<Suspect>, interrupted: bool) -> Cluster {
        let Inquiry { tests, norms, rounds, retest_rounds, .. } = self.inquiry;
        let (mut best, mut last) = (HashMap::<Part, (f64, Option<f64>)>::new(), HashMap::new());
        let (mut noisy, mut uncompared) = (BTreeSet::new(), BTreeSet::new());
        for (test, (link, seen)) in tests.iter().enumerate() {
            last.extend(link.map(|part| (part, test)));
            let Seen::Sound { speeds: [forth, back], .. } = seen else { continue };
            let (speed, norm) = (forth.min(*back), norms.of(*link).filter(|norm| norm.compares(*link)));
            for part in link {
                let own = best.entry(*part).or_default();
                if norm.is_some() && own.1.is_none() || speed > own.0 && norm.is_some() == own.1.is_some() {
                    *own = (speed, norm.map(|norm| speed / norm.usual));
                }
                noisy.extend(norm.filter(|norm| norm.is_noisy() || self.inquiry.drifted).map(|_| part.node));
            }
        }
        let blamed: BTreeSet<_> = suspects.iter().flat_map(Suspect::hosts).collect();
        let grouped: BTreeSet<_> = self.fleet.groups.iter().flatten().collect();
        let mut cluster = Cluster { emulated: self.emulated, links: tests.len(), ..Cluster::default() };
        (cluster.rounds, cluster.retest_rounds) = (*rounds, *retest_rounds);
        for (at, node) in self.fleet.nodes.iter().enumerate() {
            let mut untested = |device: Option<&str>, reason: &str| {
                let (host, device) = (node.name.clone(), device.map(str::to_owned));
                cluster.untested.push(Untested { host, device, reason: reason.into() });
            };
            let whole = match node.devices.len() {
                _ if self.lost.contains_key(&at) => Some("it could not be reached"),
                0 => Some("it has no EFA device"),
                _ if !grouped.contains(&at) => Some("no other host can talk to it"),
                _ => None,
            };
            whole.into_iter().for_each(|reason| untested(None, reason));
            // Nothing rests on the speed of an emulated device.
            if noisy.contains(&at) && !self.emulated {
                untested(None, TOO_NOISY);
            }
            let device = |part: Part| {
                let state = match (self.inquiry.bad.contains_key(&part), self.inquiry.good.contains(&part)) {
                    (true, _) => DeviceState::Suspect,
                    (_, true) => DeviceState::Sound,
                    _ => DeviceState::Untested,
                };
                if state == DeviceState::Untested && whole.is_none() {
                    let why = last.get(&part).filter(|_| !interrupted).map(|test| self.evidence(*test));
                    untested(Some(self.fleet.device(part)), why.as_deref().unwrap_or("the run was cut short"));
                }
                let speed = best.get(&part);
                uncompared.extend(speed.filter(|(_, relative)| relative.is_none()).map(|_| node.name.as_str()));
                let (mb_per_sec, relative_speed) = (speed.map(|own| own.0), speed.and_then(|own| own.1));
                DeviceRecord { name: self.fleet.device(part).to_owned(), state, mb_per_sec, relative_speed }
            };
            let devices = self.fleet.parts(at).map(device).collect();
            cluster.devices.insert(node.name.clone(), devices);
        }
        cluster.notes.extend((!noisy.is_empty() && self.emulated).then(|| TOO_NOISY.into()));
        let too_few =
            |hosts| format!("too few links are like those of {} to compare speeds", hostlist::compress(hosts));
        cluster.notes.extend((!uncompared.is_empty()).then(|| too_few(uncompared)));
        cluster.exclude = hostlist::compress(blamed);
        Cluster { suspects, ..cluster }
    }
}
