//! The directory through which the processes of one lab find each other.
//!
//! | Entry | Meaning |
//! |---|---|
//! | `slots` | A process holds the lock on one byte, its slot. |
//! | `SLOT.sock` | Where that process listens. |
//! | `GID` | A process holds the lock on byte N while it has the device's queue pair N. |
//! | `GID.N` | A symbolic link to the socket of that process. |
//!
//! Only the locks confer ownership, and the kernel drops them with their process. Whatever else a
//! killed process leaves is replaced by the next owner.

use crate::link::{Link, LinkId};
use crate::model::{Address, Gid, MAX_QPS};
use crate::os::{self, Epoll};
use crate::status::{Status, complain};
use std::collections::{BTreeMap, btree_map::Entry};
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Once;

const LISTENER: LinkId = 0;
const MAX_PROCESSES: u32 = 65536;

pub struct Fabric {
    /// The directory by way of `/proc`, which is short enough for a socket's address.
    dir: PathBuf,
    _dir_and_slot: [File; 2],
    socket_name: String,
    listener: UnixListener,
    /// Kept open for good: closing a file drops all of a process's locks on it.
    qpn_locks: BTreeMap<Gid, File>,
    outgoing: BTreeMap<PathBuf, LinkId>,
    /// Where each address was last found.
    routes: BTreeMap<Address, LinkId>,
    last_link: LinkId,
    pub links: BTreeMap<LinkId, Link>,
    epoll: Epoll,
    /// How many threads sleep until something arrives.
    sleepers: u32,
}

fn lock_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).mode(0o600).open(path)
}

fn gid_name(gid: Gid) -> String {
    format!("{:032x}", u128::from_be_bytes(gid))
}

impl Fabric {
    pub fn join(path: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let handle = File::open(path)?;
        let dir = PathBuf::from(format!("/proc/self/fd/{}", handle.as_raw_fd()));
        let slots = lock_file(&dir.join("slots"))?;
        let slot = (0..MAX_PROCESSES).find(|slot| os::set_byte_lock(&slots, *slot, true));
        let socket_name = format!("{}.sock", slot.ok_or_else(io::Error::last_os_error)?);
        let socket = dir.join(&socket_name);
        let _ = fs::remove_file(&socket);
        let listener = UnixListener::bind(&socket)?;
        fs::set_permissions(&socket, Permissions::from_mode(0o600))?;
        listener.set_nonblocking(true)?;
        let epoll = Epoll::new()?;
        epoll.control(libc::EPOLL_CTL_ADD, listener.as_raw_fd(), libc::EPOLLIN, LISTENER)?;
        Ok(Self {
            dir,
            _dir_and_slot: [handle, slots],
            socket_name,
            listener,
            qpn_locks: BTreeMap::new(),
            outgoing: BTreeMap::new(),
            routes: BTreeMap::new(),
            last_link: LISTENER,
            links: BTreeMap::new(),
            epoll,
            sleepers: 0,
        })
    }

    fn entry(&self, address: Address) -> PathBuf {
        self.dir.join(format!("{}.{}", gid_name(address.gid), address.qpn))
    }

    /// Takes the device's lowest free number. A process's own locks never stop it, hence `is_ours`.
    pub fn claim(&mut self, gid: Gid, is_ours: impl Fn(&Address) -> bool) -> io::Result<Address> {
        let locks = match self.qpn_locks.entry(gid) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(lock_file(&self.dir.join(gid_name(gid)))?),
        };
        let address = (0..MAX_QPS)
            .map(|qpn| Address { gid, qpn })
            .find(|address| !is_ours(address) && os::set_byte_lock(locks, address.qpn, true))
            .ok_or(io::Error::from_raw_os_error(libc::ENOMEM))?;
        let _ = fs::remove_file(self.entry(address));
        symlink(&self.socket_name, self.entry(address)).inspect_err(|_| self.release(address))?;
        Ok(address)
    }

    pub fn release(&self, address: Address) {
        if let Some(locks) = self.qpn_locks.get(&address.gid) {
            let _ = fs::remove_file(self.entry(address));
            os::set_byte_lock(locks, address.qpn, false);
        }
    }

    /// The link to the process that had `address` when it was last looked up. Numbers are reused, so a request that
    /// is refused there must [look it up](Self::look_up) again.
    pub fn route(&mut self, address: Address) -> Result<LinkId, Status> {
        self.routes.get(&address).copied().map_or_else(|| self.look_up(address), Ok)
    }

    /// The link to the process that has `address` now.
    pub fn look_up(&mut self, address: Address) -> Result<LinkId, Status> {
        self.routes.remove(&address);
        self.connect(address).inspect(|id| _ = self.routes.insert(address, *id))
    }

    fn connect(&mut self, address: Address) -> Result<LinkId, Status> {
        let Ok(socket) = fs::read_link(self.entry(address)) else {
            let device_known = self.dir.join(gid_name(address.gid)).exists();
            return Err(if device_known { Status::BAD_DEST_QPN } else { Status::UNREACHABLE });
        };
        if let Some(id) = self.outgoing.get(&socket) {
            return Ok(*id);
        }
        match UnixStream::connect(self.dir.join(&socket)).and_then(|stream| self.adopt(stream, true)) {
            Ok(id) => Ok(*self.outgoing.entry(socket).or_insert(id)),
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::ConnectionRefused | ErrorKind::NotFound | ErrorKind::BrokenPipe
                ) =>
            {
                Err(Status::BAD_DEST_QPN)
            }
            Err(error) => {
                complain(format_args!("cannot connect to a peer: {error}"));
                Err(Status::UNREACHABLE)
            }
        }
    }

    /// Takes what has come on the sockets: connections, wake-ups and ends.
    pub fn hear(&mut self) {
        for id in self.epoll.ready() {
            match self.links.get_mut(&id) {
                None => self.accept(),
                Some(link) => {
                    link.hear();
                    // The wake-up may have been meant for another thread, which still sleeps.
                    if self.sleepers > 0 {
                        link.ask_for_waking();
                    }
                }
            }
        }
    }

    /// What to sleep on until `stop_sleeping`, unless there is work already.
    pub fn start_sleeping(&mut self) -> Option<RawFd> {
        self.links.values().for_each(Link::ask_for_waking);
        let is_quiet = !self.links.values().any(Link::has_news);
        self.sleepers += u32::from(is_quiet);
        is_quiet.then(|| self.epoll.fd())
    }

    pub fn stop_sleeping(&mut self) {
        self.sleepers = self.sleepers.saturating_sub(1);
        self.hear();
    }

    fn accept(&mut self) {
        static REPORT: Once = Once::new();
        loop {
            match self.listener.accept().and_then(|(stream, _)| self.adopt(stream, false)) {
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                // Out of descriptors, most likely. The peer waits until there is one again.
                Err(error) => {
                    return REPORT.call_once(|| complain(format_args!("cannot accept a peer: {error}")));
                }
            }
        }
    }

    fn adopt(&mut self, stream: UnixStream, connected: bool) -> io::Result<LinkId> {
        self.last_link += 1;
        self.links.insert(self.last_link, Link::new(self.last_link, stream, connected, &self.epoll)?);
        Ok(self.last_link)
    }

    pub fn disconnect(&mut self, id: LinkId) {
        self.outgoing.retain(|_, link| *link != id);
        self.routes.retain(|_, link| *link != id);
        if let Some(link) = self.links.remove(&id) {
            link.close(&self.epoll);
        }
    }

    pub fn link(&mut self, id: LinkId) -> Option<&mut Link> {
        self.links.get_mut(&id)
    }
}
