//! Everything that the sequencer knows while a set of endpoints is open.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::ranks::Ranks;
use crate::abi;
use crate::language::{Action, Name, RANKS, Scenario, Step, expr};
use crate::model::{Blocked, Ep, Finding, Model, Rule, Stage};
use crate::wire::{Call, Id, Reply, Span};

/// How long a call stays away, or a byte wrong, before that is taken for a known fault.
pub(super) const BRIEF: Duration = Duration::from_secs(1);

/// Where scenarios run.
#[derive(Debug, Clone)]
pub struct Config {
    /// As `fi_getinfo` takes it, such as `tcp;ofi_rxm`.
    pub provider: String,
    /// Keys of `setup` that every scenario has, such as `fabric_attr.name`.
    pub setup: Vec<(String, String)>,
    /// The IP address of each rank's host, for the providers that need one.
    pub addresses: [Option<String>; RANKS],
    /// The only EFA device that each rank may be offered, if its variables name one.
    pub devices: [Option<String>; RANKS],
    /// The hosts are x86, and so is their `long double`.
    pub x87: bool,
    /// How long nothing may happen before that is a stall.
    pub patience: Duration,
}

/// Says whether a finding is a known fault. Checking goes on after one, and a known stall is not waited out.
pub type Known<'a> = &'a dyn Fn(&Scenario, &Finding) -> bool;

/// Why scenarios could not be judged.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Trouble {
    /// A step asks for what no application may do.
    Invalid(String),
    /// An error of [`Ranks`].
    Lost(String),
}

/// Why a scenario ends early.
pub(super) enum Stop {
    Skip(String),
    /// The model has the finding.
    Found,
    Trouble(Trouble),
}

pub(super) type Result<T> = std::result::Result<T, Stop>;

pub(super) fn skip<T>(why: impl Into<String>) -> Result<T> {
    Err(Stop::Skip(why.into()))
}

/// A request that a rank is serving while the sequencer does other things.
pub(super) enum Background {
    Poll,
    Blocked(Blocked),
}

#[derive(Default)]
pub(super) struct Rank {
    pub running: bool,
    pub background: Option<Background>,
    pub answer: Option<Vec<Reply>>,
    /// Allocations and registrations that go ahead of its next line.
    pub queued: Vec<Call>,
    /// What it was last asked, for a crash.
    pub doing: String,
    /// When that was.
    pub asked: Option<Instant>,
    /// How many polls in a row have found nothing.
    pub idle_polls: u32,
    pub mapped: Vec<Id>,
    /// `fi_version()`.
    pub library: u32,
}

/// A buffer, with its region if it has one.
#[derive(Clone)]
pub(super) struct Area {
    pub ep: Ep,
    pub parts: Vec<Span>,
    pub region: Option<Id>,
    pub access: u64,
}

pub(super) struct World<'a> {
    pub link: &'a mut dyn Ranks,
    pub config: &'a Config,
    pub known: Known<'a>,
    pub scenario: &'a Scenario,
    pub model: Model,
    pub ranks: [Rank; RANKS],
    /// Replies to background requests that the model has not seen yet.
    pub inbox: VecDeque<(usize, Background, Reply)>,
    pub areas: BTreeMap<String, Area>,
    /// By region.
    pub keys: BTreeMap<Id, u64>,
    /// What `fi_atomicvalid` gave, by endpoint, flags, datatype and operation.
    pub counts: BTreeMap<(Ep, [u64; 3]), u64>,
    /// How many of the model's findings are known ones.
    pub excused: usize,
    pub last_id: Id,
}

impl<'a> World<'a> {
    pub fn new(link: &'a mut dyn Ranks, config: &'a Config, known: Known<'a>, scenario: &'a Scenario) -> Self {
        let (model, ranks, inbox, areas, keys, counts) = Default::default();
        Self { link, config, known, scenario, model, ranks, inbox, areas, keys, counts, excused: 0, last_id: 0 }
    }

    /// Ids are unique over all ranks, and seed the pattern of a buffer.
    pub fn new_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    pub fn invalid<T>(&self, why: impl std::fmt::Display) -> Result<T> {
        Err(Stop::Trouble(Trouble::Invalid(format!("in `{}`: {why}", self.model.step))))
    }

    pub fn fail<T>(&mut self, rule: Rule, came: impl Into<String>) -> Result<T> {
        self.model.find(rule, came);
        Err(Stop::Found)
    }

    /// Fails unless `call` returned 0 or more.
    pub fn accepted(&mut self, call: &str, rc: i64) -> Result<()> {
        if rc < 0 { self.fail(Rule::Accepted, format!("{call} returned {}", abi::returned(rc))) } else { Ok(()) }
    }

    /// Stops at a finding that is not known, or after which nothing can be judged.
    pub fn review(&mut self) -> Result<()> {
        while let Some(finding) = self.model.findings.get(self.excused) {
            if finding.rule.ends_scenario() || !(self.known)(self.scenario, finding) {
                return Err(Stop::Found);
            }
            self.excused += 1;
        }
        Ok(())
    }

    /// Whether the state that `finding` describes has lasted long enough to be reported.
    pub fn has_lasted(&self, finding: &Finding, since: Instant) -> bool {
        let blocking = self.blocked().map(|blocked| Duration::from_millis(blocked.timeout_ms)).max();
        let lasted = since.elapsed();
        lasted > self.config.patience + blocking.unwrap_or_default()
            || lasted > BRIEF && (self.known)(self.scenario, finding)
    }

    pub fn blocked(&self) -> impl Iterator<Item = &Blocked> {
        self.ranks.iter().filter_map(|rank| match &rank.background {
            Some(Background::Blocked(blocked)) => Some(blocked),
            _ => None,
        })
    }

    pub fn running(&self) -> Vec<usize> {
        (0..RANKS).filter(|&rank| self.ranks[rank].running).collect()
    }

    /// The newest endpoint of that name, which may be closed.
    pub fn endpoint(&self, name: Name) -> Result<Ep> {
        self.model.named(name).map_or_else(|| self.invalid(format!("{name} has not been opened")), Ok)
    }

    pub fn subject(&self, step: &Step) -> Result<Ep> {
        step.subject.map_or_else(|| self.invalid("it names no endpoint"), |name| self.endpoint(name))
    }

    pub fn open_subject(&self, step: &Step) -> Result<Ep> {
        let ep = self.subject(step)?;
        if self.model.endpoints[ep].stage == Stage::Closed { self.invalid("the endpoint is closed") } else { Ok(ep) }
    }

    pub fn rank_of(&self, ep: Ep) -> usize {
        self.model.endpoints[ep].name.rank
    }

    /// The value of `text` in repetition `i` of `step`.
    pub fn evaluate(&self, step: &Step, text: &str, i: u64) -> u64 {
        let family = if let Action::Post(verb, _) = step.action { verb.family() } else { abi::MSG };
        let open = || self.model.open_endpoints().map(|(_, endpoint)| endpoint);
        let own = step.subject.and_then(|name| self.model.named(name));
        let variable = |name: &str| match name {
            "i" => Some(i),
            "version" => self.running().into_iter().map(|rank| self.ranks[rank].library.into()).min(),
            "max_size" | "inject_size" => open().map(|endpoint| endpoint.limit(family, name == "inject_size")).min(),
            "iov_limit" => open()
                .flat_map(|endpoint| ["tx_attr.iov_limit", "rx_attr.iov_limit"].map(|path| endpoint.info.number(path)))
                .min(),
            "rma_iov_limit" => open().map(|endpoint| endpoint.info.number("tx_attr.rma_iov_limit")).min(),
            "max_count" => self.counts.get(&(own?, atomic_question(step, i))).copied(),
            path => {
                own.map(|ep| &self.model.endpoints[ep]).or(open().next()).map(|endpoint| endpoint.info.number(path))
            }
        };
        expr::evaluate(text, &|name| variable(name).unwrap_or(0)).expect("the step was parsed")
    }

    pub fn number(&self, step: &Step, key: &str) -> Option<u64> {
        step.get(key).map(|text| self.evaluate(step, text, 0))
    }

    pub fn is_set(&self, step: &Step, key: &str) -> bool {
        self.number(step, key).is_some_and(|value| value != 0)
    }
}

/// The flags, datatype and operation with which to ask whether a step's atomic is valid.
pub(super) fn atomic_question(step: &Step, i: u64) -> [u64; 3] {
    use crate::wire::Verb::{CompareAtomic, FetchAtomic};
    let number = |key| expr::evaluate(step.get(key)?, &|name| if name == "i" { i } else { 0 }).ok();
    let flags = match step.action {
        Action::Post(FetchAtomic, _) => abi::FETCH_ATOMIC,
        Action::Post(CompareAtomic, _) => abi::COMPARE_ATOMIC,
        Action::Post(..) => 0,
        _ => number("flags").unwrap_or(0),
    };
    let usual = if flags == abi::COMPARE_ATOMIC { abi::CSWAP } else { abi::SUM };
    [flags, number("type").unwrap_or(abi::UINT64), number("op").unwrap_or(usual)]
}
