//! The state of all of a process's devices, and the progress that moves it on.

mod queues;
mod requester;
mod responder;

pub use queues::{Channel, Completion, CqId, Qp, QpConfig, Receive};
pub use requester::{Payload, WorkRequest};

use crate::counters::Counts;
use crate::fabric::{Fabric, LISTENER};
use crate::faults::Faults;
use crate::link::LinkId;
use crate::memory::{Pd, Regions};
use crate::model::{Address, Gid, Model};
use crate::os;
use crate::status::{EXHAUSTED, Errno, INVALID, complain};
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

pub struct Device {
    pub model: Model,
    pub counts: Counts,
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
    pub faults: Faults,
    pub devices: BTreeMap<Gid, Device>,
    pub regions: Regions,
    pub fabric: Option<Fabric>,
    fabric_dir: PathBuf,
    trace: Option<Trace>,
    rng: fastrand::Rng,
    handles: BTreeMap<(Pd, Gid), AddressHandle>,
    cqs: BTreeMap<CqId, queues::Cq>,
    qps: BTreeMap<Address, Qp>,
    flights: BTreeMap<u64, requester::Flight>,
    /// Work requests that a fault holds back, by when and by number.
    held: BTreeMap<(Duration, u64), requester::Fate>,
    /// No parked message runs out of retries before this time.
    next_rnr: Option<Duration>,
    posted: u64,
    last_number: u32,
    last_ahn: u16,
}

impl Nic {
    pub fn from_env() -> Result<Self, String> {
        let faults = Faults::from_env()?;
        let fabric_dir = std::env::var_os("FABCHECK_DEVICE_FABRIC")
            .and_then(|dir| std::path::absolute(dir).ok())
            .ok_or("FABCHECK_DEVICE_FABRIC must name the directory that the lab's hosts share")?;
        Ok(Self {
            faults,
            devices: BTreeMap::new(),
            regions: Regions::default(),
            fabric: None,
            fabric_dir,
            trace: Trace::from_env()?,
            rng: fastrand::Rng::with_seed(faults.seed),
            handles: BTreeMap::new(),
            cqs: BTreeMap::new(),
            qps: BTreeMap::new(),
            flights: BTreeMap::new(),
            held: BTreeMap::new(),
            next_rnr: None,
            posted: 0,
            last_number: 0,
            last_ahn: 0,
        })
    }

    /// Returns the device as this process sees it, without the capabilities that faults hide.
    pub fn open(&mut self, mut model: Model) -> Model {
        model.rdma_read &= !self.faults.no_rdma_read;
        model.rdma_write &= !self.faults.no_rdma_write;
        let device = Device { model, counts: Counts::default(), used: false, owner: None };
        self.devices.entry(device.model.gid).or_insert(device).model.clone()
    }

    pub fn count(&mut self, gid: Gid, change: impl FnOnce(&mut Counts)) {
        if let Some(device) = self.devices.get_mut(&gid) {
            change(&mut device.counts);
        }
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
    pub fn create_ah(&mut self, pd: Pd, gid: Gid) -> Result<u16, Errno> {
        if !gid.starts_with(&[0xfe, 0x80]) {
            return Err(INVALID);
        }
        if let Some(handle) = self.handles.get_mut(&(pd, gid)) {
            handle.users += 1;
            return Ok(handle.ahn);
        }
        let mut numbers = (self.last_ahn + 1..UNKNOWN_AHN).chain(0..=self.last_ahn);
        let free = numbers.find(|ahn| self.handles.values().all(|handle| handle.ahn != *ahn));
        self.last_ahn = free.ok_or(EXHAUSTED)?;
        self.handles.insert((pd, gid), AddressHandle { ahn: self.last_ahn, users: 1 });
        Ok(self.last_ahn)
    }

    pub fn destroy_ah(&mut self, pd: Pd, gid: Gid) {
        if let Some(handle) = self.handles.get_mut(&(pd, gid)) {
            handle.users -= 1;
            if handle.users == 0 {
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
            if let (false, Some(fabric)) = (self.progress(), &self.fabric) {
                os::wait_readable([fabric.epoll.fd()], Duration::from_millis(1));
            }
        }
    }

    /// In the child of a `fork`: the queue pairs, the connections and the counts are the parent's.
    pub fn disown(&mut self) {
        self.fabric = None;
        self.qps.clear();
        self.flights.clear();
        self.held.clear();
        for device in self.devices.values_mut() {
            (device.counts, device.used, device.owner) = (Counts::default(), false, None);
        }
    }

    /// When `progress` next has something to do though no frame arrives.
    pub fn next_timer(&self) -> Option<Duration> {
        self.held.keys().next().map(|key| key.0).into_iter().chain(self.next_rnr).min()
    }

    /// Handles what is due and what has arrived, and says whether there was anything.
    pub fn progress(&mut self) -> bool {
        let mut busy = self.next_timer().is_some_and(|due| due <= os::now());
        if busy {
            self.release_held();
            self.expire_parked();
        }
        let Some(fabric) = &self.fabric else {
            return busy;
        };
        for id in fabric.epoll.ready() {
            busy = true;
            self.serve(id);
        }
        busy
    }

    fn serve(&mut self, id: LinkId) {
        let Some(fabric) = &mut self.fabric else {
            return;
        };
        if id == LISTENER {
            return fabric.accept();
        }
        let Some(mut inbox) = fabric.link(id).and_then(|link| link.receive()) else {
            fabric.disconnect(id);
            self.qps.values_mut().for_each(|qp| qp.parked.retain(|parked| parked.link != id));
            return self.fail_flights_on(id);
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
    }
}
