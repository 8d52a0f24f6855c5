//! The process around the device: its one lock, the service thread, `fork` and `exit`.

use crate::counters::{self, Counts};
use crate::model::{Address, Model};
use crate::nic::{Completion, CqId, Nic, QpConfig};
use crate::os;
use crate::status::{Errno, INVALID, complain};
use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

/// A program that has polled in vain for `SPIN` sleeps for `DOZE`, or until a frame arrives.
/// Unlike `sched_yield`, that gets the processor back at once on a busy machine.
const SPIN: Duration = Duration::from_micros(30);
const DOZE: Duration = Duration::from_micros(200);
/// While the program polls, and so makes progress itself, the thread only looks in this often.
const NAP: Duration = Duration::from_millis(1);
const IDLE: Duration = Duration::from_secs(3600);

struct Runtime {
    nic: Nic,
    thread: Option<ServiceThread>,
    polled: bool,
    /// The thread that opened the first device, until another has polled. A program with several
    /// may not doze: it polls with the provider's locks held, and would starve the others.
    sole_thread: Option<usize>,
    last_busy: Duration,
    /// When the counts are published; `None` while there are none.
    publish_at: Option<Duration>,
    lifespan: Duration,
}

struct ServiceThread {
    bell: File,
    sleeps_until: Duration,
    napping: bool,
}

/// What follows a poll that found nothing.
enum Pause {
    None,
    Yield,
    DozeOn(RawFd),
}

static RUNTIME: Mutex<Option<Runtime>> = Mutex::new(None);
/// Held while counts are on their way to the files, and taken before `RUNTIME`.
static PUBLISHING: Mutex<()> = Mutex::new(());

type BothLocks = (MutexGuard<'static, ()>, MutexGuard<'static, Option<Runtime>>);

thread_local! {
    /// A signal handler that calls `exit` comes back in here with the locks held.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    static FORKING: RefCell<ManuallyDrop<Option<BothLocks>>> = const { RefCell::new(ManuallyDrop::new(None)) };
}

fn lock<T>(mutex: &'static Mutex<T>) -> MutexGuard<'static, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn this_thread() -> usize {
    INSIDE.with(|inside| inside.as_ptr() as usize)
}

fn unless_inside<T>(body: impl FnOnce() -> Result<T, Errno>) -> Result<T, Errno> {
    if INSIDE.replace(true) {
        return Err(Errno(libc::EDEADLK));
    }
    let result = body();
    INSIDE.set(false);
    result
}

fn enter<T>(body: impl FnOnce(&mut Runtime) -> Result<T, Errno>) -> Result<T, Errno> {
    unless_inside(|| {
        let mut guard = lock(&RUNTIME);
        let runtime = guard.as_mut().ok_or(INVALID)?;
        let result = body(runtime);
        runtime.rouse();
        result
    })
}

/// Runs `body` on the devices' state.
pub fn with<T>(body: impl FnOnce(&mut Nic) -> Result<T, Errno>) -> Result<T, Errno> {
    enter(|runtime| {
        runtime.last_busy = os::now();
        body(&mut runtime.nic)
    })
}

/// Opens a device, and with the first reads the environment.
pub fn open(model: Model) -> Result<Model, Errno> {
    static HANDLERS: Once = Once::new();
    // SAFETY: the handlers are functions of this library, which a preloaded one never outlives.
    HANDLERS.call_once(|| unsafe {
        libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(in_child));
        libc::atexit(at_exit);
    });
    unless_inside(|| {
        let mut guard = lock(&RUNTIME);
        let runtime = match &mut *guard {
            Some(runtime) => runtime,
            none => none.insert(Runtime {
                nic: Nic::from_env().map_err(complain).or(Err(INVALID))?,
                thread: None,
                polled: false,
                sole_thread: Some(this_thread()),
                last_busy: Duration::ZERO,
                publish_at: None,
                lifespan: model.lifespan,
            }),
        };
        Ok(runtime.nic.open(model))
    })
}

/// Publishes all that has been counted, before it returns.
pub fn close() {
    let _ = unless_inside(|| {
        publish(true);
        Ok(())
    });
}

/// Creates a queue pair. From the first on, the process can be addressed and needs its thread.
pub fn create_qp(model: &Model, config: QpConfig) -> Result<Address, Errno> {
    let (address, foreign_traffic) = enter(|runtime| {
        let first = runtime.nic.devices.get(&model.gid).is_some_and(|device| !device.used);
        if runtime.thread.is_none() {
            let bell = os::eventfd(libc::EFD_NONBLOCK)?;
            os::spawn_quiet(serve)?;
            runtime.thread = Some(ServiceThread { bell, sleeps_until: Duration::ZERO, napping: false });
        }
        let address = runtime.nic.create_qp(model.gid, config)?;
        Ok((address, Some(runtime.nic.faults.foreign_traffic).filter(|time| first && !time.is_zero())))
    })?;
    if let Some(duration) = foreign_traffic {
        os::detach(|| counters::foreign_traffic(model, duration));
    }
    Ok(address)
}

/// The next completion. An empty queue makes progress, and in the end gives the processor away.
pub fn poll(cq: CqId) -> Option<Completion> {
    let mut pause = Pause::None;
    let completion = enter(|runtime| {
        runtime.polled = true;
        runtime.sole_thread.take_if(|thread| *thread != this_thread());
        let ready = runtime.nic.poll(cq);
        let busy = ready.is_some() || runtime.nic.progress();
        let now = os::now();
        if busy {
            runtime.last_busy = now;
        } else if now > runtime.last_busy + SPIN && !runtime.nic.any_armed() {
            pause = match (&runtime.nic.fabric, runtime.sole_thread) {
                (Some(fabric), Some(_)) => Pause::DozeOn(fabric.epoll.fd()),
                _ => Pause::Yield,
            };
        }
        Ok(ready.or_else(|| runtime.nic.poll(cq)))
    });
    match pause {
        Pause::None => {}
        Pause::Yield => std::thread::yield_now(),
        Pause::DozeOn(fd) => {
            os::wait_readable([fd], DOZE);
            let after = with(|nic| {
                nic.progress();
                Ok(nic.poll(cq))
            });
            return after.ok().flatten();
        }
    }
    completion.ok().flatten()
}

impl Runtime {
    fn next_timer(&mut self) -> Option<Duration> {
        let zero = Counts::default();
        if self.publish_at.is_none() && self.nic.devices.values().any(|device| device.counts != zero) {
            self.publish_at = Some(os::now() + self.lifespan);
        }
        self.publish_at.into_iter().chain(self.nic.next_timer()).min()
    }

    /// Wakes the thread if it would otherwise sleep through something.
    fn rouse(&mut self) {
        let due = self.next_timer();
        let Some(thread) = &mut self.thread else {
            return;
        };
        let needed = match thread.napping {
            true => self.nic.any_armed(),
            false => due.is_some_and(|due| due < thread.sleeps_until),
        };
        if needed {
            (thread.sleeps_until, thread.napping) = (Duration::ZERO, false);
            let _ = thread.bell.write(&1u64.to_ne_bytes());
        }
    }
}

/// The service thread: what hardware does while the program is busy elsewhere.
fn serve() {
    loop {
        let mut guard = lock(&RUNTIME);
        let Some(runtime) = guard.as_mut() else {
            return;
        };
        runtime.nic.progress();
        let now = os::now();
        if runtime.publish_at.is_some_and(|due| due <= now) {
            drop(guard);
            publish(false);
            continue;
        }
        let due = runtime.next_timer().unwrap_or(now + IDLE);
        let Some(thread) = &mut runtime.thread else {
            return;
        };
        let _ = thread.bell.read(&mut [0; 8]);
        thread.napping = std::mem::take(&mut runtime.polled) && !runtime.nic.any_armed();
        thread.sleeps_until = if thread.napping { now + NAP } else { due };
        let fabric = runtime.nic.fabric.as_ref().filter(|_| !thread.napping);
        let fds = [thread.bell.as_raw_fd(), fabric.map_or(-1, |fabric| fabric.epoll.fd())];
        let timeout = thread.sleeps_until.saturating_sub(now);
        drop(guard);
        os::wait_readable(fds, timeout);
    }
}

fn publish(closing: bool) {
    let _publishing = lock(&PUBLISHING);
    let mut guard = lock(&RUNTIME);
    let Some(runtime) = guard.as_mut() else {
        return;
    };
    runtime.publish_at = None;
    let faults = runtime.nic.faults;
    let mut batch = Vec::new();
    for device in runtime.nic.devices.values_mut() {
        let counts = std::mem::take(&mut device.counts);
        let reset = closing && faults.counter_reset && device.used;
        if reset || (counts != Counts::default() && !faults.counter_stale) {
            batch.push((device.model.dir.clone(), counts, reset));
        }
    }
    drop(guard);
    for (dir, counts, reset) in batch {
        match if reset { counters::reset(&dir) } else { counts.publish(&dir) } {
            // A tree that has gone was removed with its lab, and has no reader left to mislead.
            Err(error) if error.kind() != ErrorKind::NotFound => {
                complain(format_args!("cannot update the counters of {}: {error}", dir.display()));
            }
            _ => {}
        }
    }
}

extern "C" fn at_exit() {
    let _ = with(|nic| {
        nic.drain();
        Ok(())
    });
    close();
}

extern "C" fn before_fork() {
    if !INSIDE.get() {
        FORKING.with_borrow_mut(|locks| **locks = Some((lock(&PUBLISHING), lock(&RUNTIME))));
    }
}

extern "C" fn after_fork() {
    FORKING.with_borrow_mut(|locks| **locks = None);
}

extern "C" fn in_child() {
    if let Some((_publishing, mut guard)) = FORKING.with_borrow_mut(|locks| locks.take())
        && let Some(runtime) = guard.as_mut()
    {
        runtime.nic.disown();
        runtime.thread = None;
    }
}
