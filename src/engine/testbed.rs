//! The connected hosts of a run: their pairs, and the team that a case gets on each. Start at [`Testbed::open`].

use std::collections::{BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};

use super::case::{self, Team};
use super::machine::OnWait;
use super::pool::Pool;
use crate::base::cancel::{Cancel, Interrupted};
use crate::base::digest::digest;
use crate::base::error::{Error, InputError, Result};
use crate::base::role::{Role, Roles};
use crate::base::secrets;
use crate::base::side::Side;
use crate::hosts::{self, Host};
use crate::judge::counters::Delta;
use crate::judge::verdict::Verdict;
use crate::spec::hosts::{HostSource, Pair};
use crate::spec::plan::{self, Case, Topology};
use crate::spec::profiles;
use crate::store::outcome::Outcome;
use crate::store::record::HostRecord;

/// Which of a site's hosts to use.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Pick {
    #[default]
    AllPairs,
    FirstPair,
    /// A server, and then its clients.
    Named(Vec<String>),
}

pub struct Testbed {
    pool: Pool,
    pub hosts: IndexMap<String, HostRecord>,
    identities: HashMap<String, String>,
    pub pairs: Vec<Pair>,
}

impl Testbed {
    /// Connects to the hosts for `cases`, and refuses a counter that none of them has.
    pub fn open(site: HostSource, cases: &[&Case], pick: &Pick, cancel: &Cancel) -> Result<Self> {
        let types: IndexSet<_> = cases.iter().filter_map(|case| case.instance_type.clone()).collect();
        let mut site = site.wanting(&Vec::from_iter(types));
        // A lab grows to hold the largest case. The added hosts are not paired, so that other cases run as without them.
        let mut pairs_of_a_type = usize::MAX;
        if let HostSource::Lab(lab) = &mut site {
            pairs_of_a_type = lab.pairs.into();
            lab.pairs = cases.iter().map(|case| case.hosts_needed().div_ceil(2)).fold(lab.pairs, u16::max);
            lab.devices += u32::from(cases.iter().any(|case| case.wants_several_devices()));
        }
        let pool = Pool::open(if let Pick::Named(names) = pick { site.wanting_nodes(names) } else { site }, cancel)?;
        let listed = &pool.listed;
        let mut pairs = listed.pairs.clone();
        pairs.truncate(if *pick == Pick::FirstPair { 1 } else { usize::MAX });
        let is_paired = |name: &&String| pairs.iter().any(|pair| pair.server == **name || pair.client == **name);
        let names: IndexSet<_> = match pick {
            Pick::Named(names) => names.iter().collect(),
            _ => listed.hosts.keys().filter(is_paired).collect(),
        };
        let spec = |name: &&String| {
            listed.hosts.get(*name).ok_or_else(|| InputError::unknown("host", name, listed.hosts.keys()))
        };
        let hosts = pool.get_all(&names.iter().map(spec).collect::<Result<Vec<_>, _>>()?, cancel)?;
        if let Pick::Named(names) = pick {
            pairs = vec![Pair { server: names[0].clone(), client: names.get(1).unwrap_or(&names[0]).clone() }];
        } else if listed.paired_in_order {
            // Only now are the types known that the hosts' firmware names.
            pairs = Pair::in_order(hosts.iter().map(|host| (host.name(), host.instance_type())));
        }

        let mut counters = BTreeSet::new();
        for snapshot in hosts::fan_out(&hosts, |host| host.snapshot(cancel)) {
            counters.extend(Delta::since_start(&snapshot?).names().map(str::to_owned));
        }
        plan::check_counters(cases.iter().copied(), &counters)?;
        let identities = hosts.iter().map(|host| (host.name().to_owned(), host.facts.identity.clone())).collect();
        let hosts: IndexMap<_, _> = hosts.iter().map(|host| (host.name().to_owned(), record(host))).collect();
        let mut taken = HashMap::<_, usize>::new();
        pairs.retain(|pair| {
            *taken.entry(&hosts[&pair.server].instance_type).and_modify(|n| *n += 1).or_insert(1) <= pairs_of_a_type
        });
        match pairs.is_empty() {
            true => Err(Error::usage("there is no pair of hosts")),
            false => Ok(Self { pool, hosts, identities, pairs }),
        }
    }

    /// How many hosts the site has, whether or not they are in a pair.
    pub fn listed_hosts(&self) -> usize {
        self.pool.listed.hosts.len()
    }

    /// A pair has a type if both of its hosts are of it.
    pub fn instance_type(&self, pair: &Pair) -> Option<&str> {
        let [server, client] = [&pair.server, &pair.client].map(|name| self.hosts[name].instance_type.as_deref());
        server.filter(|_| server == client)
    }

    pub fn suits(&self, pair: &Pair, case: &Case) -> bool {
        case.instance_type.as_deref().is_none_or(|wanted| self.instance_type(pair) == Some(profiles::full_name(wanted)))
    }

    /// Whether what one pair can do may be expected of the other.
    pub fn are_alike(&self, one: &Pair, other: &Pair) -> bool {
        let kind = |pair: &Pair| {
            let hosts =
                [&pair.server, &pair.client].map(|name| (&self.hosts[name].instance_type, self.hosts[name].emulated));
            (hosts, self.identities[&pair.server] == self.identities[&pair.client])
        };
        kind(one) == kind(other)
    }

    /// The host of each of the case's roles on this pair, or why there are too few. Further clients go to other
    /// hosts of the client's type, always the same ones.
    pub fn place(&self, case: &Case, pair: &Pair) -> Result<Roles<String>, String> {
        let (servers, mut clients): (Vec<_>, Vec<_>) = match case.topology {
            Topology::EveryPair => self.pairs.iter().map(|pair| (&pair.server, &pair.client)).unzip(),
            Topology::OneServer { .. } => (vec![&pair.server], vec![&pair.client]),
        };
        let wanted = if let Topology::OneServer { clients } = case.topology { clients.into() } else { clients.len() };
        if case.same_host {
            clients = servers.iter().copied().cycle().take(wanted).collect();
        }
        for (name, host) in &self.hosts {
            let is_new =
                || servers.iter().chain(&clients).all(|taken| self.identities[*taken] != self.identities[name]);
            if clients.len() < wanted && host.instance_type == self.hosts[&pair.client].instance_type && is_new() {
                clients.push(name);
            }
        }
        if clients.len() < wanted {
            return Err(format!("it needs {} hosts of one type, and there are {}", wanted + 1, clients.len() + 1));
        }
        let roles =
            |side, names: Vec<&String>| Vec::from_iter(Role::all(side, names.len()).zip(names.into_iter().cloned()));
        Ok([roles(Side::Server, servers), roles(Side::Client, clients)].concat().into_iter().collect())
    }

    /// Connects again to a host that was lost.
    pub fn connect(&self, names: &Roles<String>, cancel: &Cancel) -> Result<Team> {
        names.iter().map(|(role, name)| Ok((role, self.pool.get(&self.pool.listed.hosts[name], cancel)?))).collect()
    }

    pub fn run(&self, case: &Case, pair: &Pair, cancel: &Cancel, on_wait: OnWait<'_>) -> Result<Outcome, Interrupted> {
        match self.place(case, pair) {
            Ok(names) => case::run(case, || self.connect(&names, cancel), cancel, on_wait),
            Err(too_few) => Ok(case::unrun(case, Verdict::Skip, too_few)),
        }
    }
}

pub fn record(host: &Host) -> HostRecord {
    let login_env =
        secrets::masked(&host.facts.env.clone().into_iter().filter(|(name, _)| name.starts_with("FI_")).collect());
    let setup = serde_json::json!({"env": host.spec.env, "libfabric": host.spec.libfabric, "login_env": login_env});
    HostRecord {
        address: host.spec.address().to_owned(),
        hostname: host.facts.hostname.clone(),
        arch: host.facts.arch.clone(),
        kernel: host.facts.kernel.clone(),
        instance_type: host.instance_type().map(str::to_owned),
        setup: digest(setup.to_string(), 6),
        login_env,
        emulated: host.facts.emulated,
    }
}
