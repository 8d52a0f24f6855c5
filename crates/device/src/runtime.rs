//! The process around the device: its one lock, the service thread, `fork` and `exit`.

use crate::counters;
use crate::fabric::Fabric;
use crate::lock::{Guard, Mutex};
use crate::model::{Address, Model};
use crate::nic::{Completion, CqId, Nic, QpConfig};
use crate::status::{Errno, INVALID, complain};
use crate::{os, pace};
use fabcheck_agent::emulated;
use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// A program that has polled in vain for `SPIN` gives the processor away at each poll. It yields for as long as work is
/// likely to come, which is `EXPECTANT`, and then sleeps for `DOZE` or until a frame arrives. After each doze it may spin
/// again, since programs poll many times between two looks at their sockets.
const SPIN: Duration = Duration::from_micros(5);
const EXPECTANT: Duration = Duration::from_micros(500);
const DOZE: Duration = Duration::from_micros(200);
const SPIN_AFTER_DOZE: Duration = Duration::from_micros(15);
/// While the program polls, and so makes progress itself, the thread only looks in this often.
const NAP: Duration = Duration::from_millis(1);
/// A doorbell is a plain store, so the thread must look for it. Once it no longer yields, it sleeps for this share of
/// the time that the device has been quiet, within these bounds: a busy program is served at once, and an idle one costs next to nothing.
const LOOK_SHARE: u32 = 8;
const LOOK_SOONEST: Duration = Duration::from_micros(40);
const LOOK_LATEST: Duration = Duration::from_millis(4);
const IDLE: Duration = Duration::from_secs(3600);

struct Runtime {
    nic: Nic,
    thread: Option<ServiceThread>,
    /// The thread that opened the first device, until another has polled. A program with several
    /// may not doze: it polls with the provider's locks held, and would starve the others.
    sole_thread: Option<usize>,
    last_busy: Duration,
    woke_at: Duration,
    /// When the counts are published; `None` while there are none.
    publish_at: Option<Duration>,
    lifespan: Duration,
}

struct ServiceThread {
    bell: File,
    sleeps_until: Duration,
    napping: bool,
}

static RUNTIME: Mutex<Option<Runtime>> = Mutex::new(None);

/// Whether the program has polled since the thread last looked. Taking the lock to ask would slow the program.
static POLLED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// A signal handler that calls `exit` comes back in here with the lock held.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    static FORKING: RefCell<ManuallyDrop<Option<Guard<Option<Runtime>>>>> = const { RefCell::new(ManuallyDrop::new(None)) };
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
        let mut guard = RUNTIME.lock();
        let runtime = guard.as_mut().ok_or(INVALID)?;
        // Hardware would have taken what was rung for before any later call.
        runtime.nic.answer_doorbells();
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
        let mut guard = RUNTIME.lock();
        let runtime = match &mut *guard {
            Some(runtime) => runtime,
            none => none.insert(Runtime {
                nic: Nic::from_env().map_err(complain).or(Err(INVALID))?,
                thread: None,
                sole_thread: Some(this_thread()),
                last_busy: Duration::ZERO,
                woke_at: Duration::ZERO,
                publish_at: None,
                lifespan: model.lifespan,
            }),
        };
        runtime.nic.open(model).map_err(complain).or(Err(INVALID))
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
            let bell = os::eventfd()?;
            os::spawn_quiet(serve)?;
            runtime.thread = Some(ServiceThread { bell, sleeps_until: Duration::ZERO, napping: false });
        }
        let address = runtime.nic.create_qp(model.gid, config)?;
        Ok((address, Some(runtime.nic.faults(model.gid).foreign_traffic).filter(|time| first && !time.is_zero())))
    })?;
    if let Some(duration) = foreign_traffic {
        os::detach(|| counters::foreign_traffic(model, duration));
    }
    Ok(address)
}

/// The next completion. An empty queue makes progress, and in the end gives the processor away.
pub fn poll(cq: CqId) -> Option<Completion> {
    POLLED.store(true, Relaxed);
    let polled = enter(|runtime| {
        runtime.sole_thread.take_if(|thread| *thread != this_thread());
        let ready = runtime.nic.poll(cq);
        let busy = runtime.nic.progress() || ready.is_some();
        let now = os::now();
        if busy {
            runtime.last_busy = now;
        }
        let may_spin = runtime.nic.any_armed() || now < runtime.woke_at + SPIN_AFTER_DOZE;
        let quiet = if may_spin { Duration::ZERO } else { now - runtime.last_busy };
        Ok((ready.or_else(|| runtime.nic.poll(cq)), quiet, runtime.sole_thread.is_some()))
    });
    let (completion, quiet, may_doze) = polled.ok()?;
    if completion.is_some() || quiet < SPIN {
        return completion;
    } else if !may_doze {
        std::thread::yield_now();
    } else if (quiet > EXPECTANT || !pace::try_yield())
        && let Ok(Some(fd)) = enter(|runtime| Ok(runtime.nic.fabric.as_mut().and_then(Fabric::start_sleeping)))
    {
        let [arrived] = os::wait_readable([fd], DOZE);
        let woken = enter(|runtime| {
            runtime.nic.fabric.iter_mut().for_each(Fabric::stop_sleeping);
            runtime.woke_at = os::now();
            if runtime.nic.progress() || arrived {
                runtime.last_busy = os::now();
            }
            Ok(runtime.nic.poll(cq))
        });
        return woken.ok()?;
    }
    None
}

impl Runtime {
    fn next_timer(&mut self) -> Option<Duration> {
        if self.publish_at.is_none() && self.nic.devices.values().any(|device| device.unpublished) {
            self.publish_at = Some(os::now() + self.lifespan);
        }
        let look = self.nic.any_direct().then(|| {
            let now = os::now();
            now + (now.saturating_sub(self.last_busy) / LOOK_SHARE).clamp(LOOK_SOONEST, LOOK_LATEST)
        });
        self.publish_at.into_iter().chain(self.nic.next_timer()).chain(look).min()
    }

    /// Wakes the thread if it would otherwise sleep through something.
    fn rouse(&mut self) {
        let due = self.next_timer();
        let Some(thread) = &mut self.thread else {
            return;
        };
        let needed = match thread.napping {
            true => self.nic.any_armed() || self.nic.any_direct(),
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
    os::ask_for_prompt_wakeups();
    let (mut rung, mut listened) = (true, false);
    loop {
        let mut guard = RUNTIME.lock();
        let Some(runtime) = guard.as_mut() else {
            return;
        };
        if std::mem::take(&mut listened) {
            runtime.nic.fabric.iter_mut().for_each(Fabric::stop_sleeping);
        }
        let (busy, now) = (runtime.nic.progress(), os::now());
        if busy {
            runtime.last_busy = now;
        }
        if runtime.publish_at.is_some_and(|due| due <= now) {
            drop(guard);
            publish(false);
            continue;
        }
        if runtime.nic.any_direct() && now < runtime.last_busy + EXPECTANT && pace::may_yield() {
            runtime.thread.iter_mut().for_each(|thread| (thread.napping, thread.sleeps_until) = (false, now));
            drop(guard);
            pace::try_yield();
            continue;
        }
        let due = runtime.next_timer().unwrap_or(now + IDLE);
        let Some(thread) = &mut runtime.thread else {
            return;
        };
        if std::mem::take(&mut rung) {
            let _ = thread.bell.read(&mut [0; 8]);
        }
        let napping = POLLED.swap(false, Relaxed) && !runtime.nic.any_armed() && !runtime.nic.any_direct();
        (thread.napping, thread.sleeps_until) = (napping, if napping { now + NAP } else { due });
        let arrivals = runtime.nic.fabric.as_mut().filter(|_| !napping).map(Fabric::start_sleeping);
        if arrivals != Some(None) {
            listened = arrivals.is_some();
            let (fds, timeout) = ([thread.bell.as_raw_fd(), arrivals.flatten().unwrap_or(-1)], thread.sleeps_until);
            let last_nap = runtime.publish_at.unwrap_or(now + runtime.lifespan);
            drop(guard);
            [rung, _] = os::wait_readable(fds, timeout.saturating_sub(now));
            while napping && !rung && os::now() < last_nap && POLLED.swap(false, Relaxed) {
                [rung, _] = os::wait_readable(fds, NAP);
            }
        }
    }
}

fn publish(closing: bool) {
    let mut guard = RUNTIME.lock();
    let Some(runtime) = guard.as_mut() else {
        return;
    };
    runtime.publish_at = None;
    let mut batch = Vec::new();
    for device in runtime.nic.devices.values_mut() {
        // On closing, the thread may be in the middle of publishing, and must be waited for.
        if std::mem::take(&mut device.unpublished) || closing && device.used {
            batch.push((device.model.dir.clone(), closing && device.used && device.faults.counter_reset));
        }
    }
    drop(guard);
    for (dir, reset) in batch {
        match if reset { emulated::reset(&dir) } else { emulated::publish(&dir) } {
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
        FORKING.with_borrow_mut(|guard| **guard = Some(RUNTIME.lock()));
    }
}

extern "C" fn after_fork() {
    FORKING.with_borrow_mut(|guard| **guard = None);
}

extern "C" fn in_child() {
    if let Some(mut guard) = FORKING.with_borrow_mut(|guard| guard.take())
        && let Some(runtime) = guard.as_mut()
    {
        runtime.nic.disown();
        runtime.thread = None;
    }
}
