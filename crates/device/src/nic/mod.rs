//! The state of all of a process's devices, and the progress that moves it on.

mod completion_counters;
mod fates;
mod queues;
mod requester;
mod responder;
mod rings;

pub use completion_counters::{CompletionCounter, MAX_COUNT};
pub use queues::{Channel, Completion, CqId, Qp, QpConfig, Receive};
pub use requester::{Payload, WorkRequest};
pub use rings::Ring;

use crate::counters::{self, Counts};
use crate::fabric::Fabric;
use crate::faults::Faults;
use crate::link::LinkId;
use crate::memory::{Pd, Regions};
use crate::model::{Address, Gid, Model};
use crate::os;
use crate::status::{EXHAUSTED, Errno, INVALID, complain};
use crate::sys;
use crate::trace::Trace;
use fabcheck_agent::owners::lab::Entry;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

/// The address handle number of a sender for which the receiver has no handle.
pub const UNKNOWN_AHN: u16 = 0xffff;

/// How long a queue pair or a process that is ending waits for the replies it is owed. Hardware
/// would have had them within microseconds; here the peer may first have to be scheduled.
const LINGER: Duration = Duration::from_millis(500);

/// How often a process that is awake looks for new connections and for ends, which takes a system call.
const HEARING_INTERVAL: Duration = Duration::from_micros(50);

pub struct Device {
    pub model: Model,
    pub faults: Faults,
    counts: &'static Counts,
    /// Whether this process has counted anything that it has not published.
    pub unpublished: bool,
    /// Under the fault `rate`, when it will have sent all that was posted.
    idle_at: Duration,
    /// Whether this process has had a queue pair on it, as opposed to only probing it.
    pub used: bool,
    /// In the host's list of owners, while this process has a queue pair on it.
    owner: Option<Entry>,
}

struct AddressHandle {
    ahn: u16,
    users: u32,
}

pub struct Nic {
    pub devices: BTreeMap<Gid, Device>,
    pub regions: Regions,
    pub fabric: Option<Fabric>,
    fabric_dir: PathBuf,
    trace: Option<Trace>,
    dice: fates::Dice,
    handles: BTreeMap<(Pd, Gid), AddressHandle>,
    handles_by_number: BTreeMap<u16, (Pd, Gid)>,
    completion_counters: BTreeMap<u32, CompletionCounter>,
    cqs: BTreeMap<CqId, queues::Cq>,
    qps: BTreeMap<Address, Qp>,
    flights: BTreeMap<u64, requester::Flight>,
    /// Work requests that a fault holds back, by when and by number.
    held: BTreeMap<(Duration, u64), fates::Fate>,
    /// Links that have been given work requests, and are yet to be pumped.
    loaded: Vec<LinkId>,
    /// No parked message runs out of retries before this time.
    next_rnr: Option<Duration>,
    heard_at: Duration,
    posted: u64,
    last_number: u32,
    last_ahn: u16,
}

impl Nic {
    pub fn from_env() -> Result<Self, String> {
        let faults = Faults::from_env("")?;
        let fabric_dir = std::env::var_os("FABCHECK_DEVICE_FABRIC")
            .and_then(|dir| std::path::absolute(dir).ok())
            .ok_or("FABCHECK_DEVICE_FABRIC must name the directory that the lab's hosts share")?;
        Ok(Self {
            devices: BTreeMap::new(),
            regions: Regions::default(),
            fabric: None,
            fabric_dir,
            trace: Trace::from_env()?,
            dice: fates::Dice::new(faults.seed),
            handles_by_number: BTreeMap::new(),
            completion_counters: BTreeMap::new(),
            loaded: Vec::new(),
            handles: BTreeMap::new(),
            cqs: BTreeMap::new(),
            qps: BTreeMap::new(),
            flights: BTreeMap::new(),
            held: BTreeMap::new(),
            next_rnr: None,
            heard_at: Duration::ZERO,
            posted: 0,
            last_number: 0,
            last_ahn: 0,
        })
    }

    /// Returns the device as this process sees it, without the capabilities that faults hide.
    pub fn open(&mut self, mut model: Model) -> Result<Model, String> {
        if let Some(device) = self.devices.get(&model.gid) {
            return Ok(device.model.clone());
        }
        let faults = Faults::from_env(&model.faults)?;
        model.rdma_read &= !faults.no_rdma_read;
        model.rdma_write &= !faults.no_rdma_write;
        model.port_down |= faults.port_down;
        let counts = match faults.counter_stale {
            true => &*Box::leak(Box::default()),
            false => counters::shared(&model).map_err(|error| format!("the counts of {}: {error}", model.name))?,
        };
        let (unpublished, used, idle_at) = Default::default();
        let device = Device { model: model.clone(), faults, counts, unpublished, idle_at, used, owner: None };
        self.devices.insert(model.gid, device);
        Ok(model)
    }

    pub fn count(&mut self, gid: Gid, change: impl FnOnce(&Counts)) {
        if let Some(device) = self.devices.get_mut(&gid) {
            change(device.counts);
            device.unpublished = true;
        }
    }

    pub fn faults(&self, gid: Gid) -> Faults {
        self.devices.get(&gid).map(|device| device.faults).unwrap_or_default()
    }

    /// A number for a new protection domain or completion queue.
    pub fn number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    pub fn is_in_use(&self, pd: Pd) -> bool {
        self.regions.any_in(pd)
            || self.handles.keys().any(|key| key.0 == pd)
            || self.qps.values().any(|qp| qp.config.pd == pd)
    }

    /// As on EFA, handles for one GID in one protection domain share a number.
    pub fn create_ah(&mut self, own: Gid, pd: Pd, gid: Gid) -> Result<u16, Errno> {
        if !gid.starts_with(&[0xfe, 0x80]) || self.faults(own).other_zone && !self.devices.contains_key(&gid) {
            return Err(INVALID);
        }
        if let Some(handle) = self.handles.get_mut(&(pd, gid)) {
            handle.users += 1;
            return Ok(handle.ahn);
        }
        let mut numbers = (self.last_ahn + 1..UNKNOWN_AHN).chain(0..=self.last_ahn);
        let free = numbers.find(|ahn| !self.handles_by_number.contains_key(ahn));
        self.last_ahn = free.ok_or(EXHAUSTED)?;
        self.handles.insert((pd, gid), AddressHandle { ahn: self.last_ahn, users: 1 });
        self.handles_by_number.insert(self.last_ahn, (pd, gid));
        Ok(self.last_ahn)
    }

    pub fn destroy_ah(&mut self, pd: Pd, gid: Gid) {
        if let Some(handle) = self.handles.get_mut(&(pd, gid)) {
            handle.users -= 1;
            if handle.users == 0 {
                self.handles_by_number.remove(&handle.ahn);
                self.handles.remove(&(pd, gid));
            }
        }
    }

    fn ahn(&self, pd: Pd, gid: Gid) -> u16 {
        self.handles.get(&(pd, gid)).map_or(UNKNOWN_AHN, |handle| handle.ahn)
    }

    pub fn create_qp(&mut self, gid: Gid, config: QpConfig) -> Result<Address, Errno> {
        let fabric = match &mut self.fabric {
            Some(fabric) => fabric,
            none => none.insert(Fabric::join(&self.fabric_dir).inspect_err(|error| {
                complain(format_args!("FABCHECK_DEVICE_FABRIC: {}: {error}", self.fabric_dir.display()));
            })?),
        };
        let device = self.devices.get_mut(&gid).ok_or(INVALID)?;
        let owner = device.owner.take().map_or_else(|| Entry::new(device.model.sysfs(), &device.model.name), Ok)?;
        (device.owner, device.used) = (Some(owner), true);
        let address = fabric.claim(gid, |address| self.qps.contains_key(address))?;
        self.qps.insert(address, Qp::new(config));
        Ok(address)
    }

    pub fn qp(&mut self, address: Address) -> Result<&mut Qp, Errno> {
        self.qps.get_mut(&address).ok_or(INVALID)
    }

    pub fn destroy_qp(&mut self, address: Address) {
        self.linger(|nic| nic.flights.values().any(|flight| flight.source() == address));
        self.flights.retain(|_, flight| flight.source() != address);
        let Some(qp) = self.qps.remove(&address) else {
            return;
        };
        for id in [qp.config.send_cq, qp.config.recv_cq] {
            self.cqs.entry(id).and_modify(|cq| cq.forget(address));
        }
        self.refuse_parked(qp);
        if let Some(fabric) = &self.fabric {
            fabric.release(address);
        }
        if !self.qps.keys().any(|other| other.gid == address.gid) {
            self.devices.entry(address.gid).and_modify(|device| device.owner = None);
        }
    }

    /// Lets what is under way finish, so that both ends count it.
    pub fn drain(&mut self) {
        self.linger(|nic| {
            let mut links = nic.fabric.iter().flat_map(|fabric| fabric.links.values());
            !nic.flights.is_empty() || links.any(|link| link.unsent_bytes() > 0)
        });
    }

    fn linger(&mut self, busy: impl Fn(&Self) -> bool) {
        let end = os::now() + LINGER;
        while busy(self) && os::now() < end {
            if let (false, Some(fabric)) = (self.progress(), &mut self.fabric)
                && let Some(fd) = fabric.start_sleeping()
            {
                os::wait_readable([fd], Duration::from_micros(200));
                fabric.stop_sleeping();
            }
        }
    }

    /// In the child of a `fork`: the queue pairs and the connections are the parent's.
    pub fn disown(&mut self) {
        self.fabric = None;
        // The child may still write to their rings.
        std::mem::forget(std::mem::take(&mut self.qps));
        self.flights.clear();
        self.held.clear();
        for device in self.devices.values_mut() {
            (device.unpublished, device.used, device.owner) = (false, false, None);
        }
    }

    /// When `progress` next has something to do though no frame arrives.
    pub fn next_timer(&self) -> Option<Duration> {
        self.held.keys().next().map(|key| key.0).into_iter().chain(self.next_rnr).min()
    }

    /// Handles what is due, what was rung for and what has arrived, and says whether there was anything.
    pub fn progress(&mut self) -> bool {
        let (rung, now) = (self.answer_doorbells(), os::now());
        let due = self.next_timer().is_some_and(|due| due <= now);
        if due {
            self.release_held();
            self.expire_parked();
        }
        let Some(fabric) = &mut self.fabric else {
            return rung || due;
        };
        if now > self.heard_at + HEARING_INTERVAL {
            self.heard_at = now;
            fabric.hear();
        }
        let ready: Vec<_> = fabric.links.iter().filter(|(_, link)| link.has_news()).map(|(id, _)| *id).collect();
        ready.iter().for_each(|id| self.serve(*id));
        rung || due || !ready.is_empty()
    }

    /// Takes the work requests that the program has put in its rings, and says whether there were any.
    pub fn answer_doorbells(&mut self) -> bool {
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        for (address, qp) in self.qps.iter_mut().filter(|(_, qp)| qp.state == sys::IBV_QPS_RTS) {
            let Some(rings) = &mut qp.rings else { continue };
            let handle = |number| self.handles_by_number.get(&number).copied();
            sends.extend(std::iter::from_fn(|| rings.next_send(handle)).map(|request| (*address, request)));
            while !qp.parked.is_empty()
                && let Some(receive) = rings.next_receive()
            {
                receives.extend(qp.parked.pop_front().map(|parked| (qp.config, receive, parked)));
            }
        }
        let any = !sends.is_empty() || !receives.is_empty();
        receives.into_iter().for_each(|(config, receive, parked)| self.deliver_parked(config, receive, parked));
        sends.into_iter().for_each(|(source, request)| self.admit(source, request));
        self.pump_loaded();
        any
    }

    fn serve(&mut self, id: LinkId) {
        let Some(fabric) = &mut self.fabric else {
            return;
        };
        let Some(mut inbox) = fabric.link(id).and_then(|link| link.receive()) else {
            fabric.disconnect(id);
            self.qps.values_mut().for_each(|qp| qp.parked.retain(|parked| parked.link != id));
            self.fail_flights_on(id);
            return self.pump_loaded();
        };
        while let Some((header, payload)) = inbox.next_frame() {
            match header.is_reply {
                0 => self.on_request(id, header, payload),
                _ => self.on_reply(id, header, payload),
            }
        }
        if let Some(link) = self.fabric.as_mut().and_then(|fabric| fabric.link(id)) {
            link.give_back(inbox);
        }
        self.pump(id);
        self.pump_loaded();
    }
}
