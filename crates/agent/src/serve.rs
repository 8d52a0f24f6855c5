//! The request loop, and the watchdog that ends it when the engine is gone.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use fabcheck_agent::owners::Watch;
use fabcheck_agent::wire::{self, Frame, Reply, Request};
use fabcheck_agent::{lock, sysfs};
use rustix::process::getppid;

use crate::replier::Replier;
use crate::{facts, files, job, port, reach};

/// What a request holds until it is released. Dropping it lets go.
type Held = Box<dyn Send>;

/// The heartbeats start with the engine's greeting, so that has a limit of its own.
pub fn run(greeting_limit: Duration) -> io::Result<()> {
    let (greeted, ungreeted) = mpsc::channel::<()>();
    thread::spawn(move || {
        if ungreeted.recv_timeout(greeting_limit) == Err(RecvTimeoutError::Timeout) {
            std::process::exit(1);
        }
    });
    let out = Arc::new(Mutex::new(File::from(io::stdout().as_fd().try_clone_to_owned()?)));
    let mut input = BufReader::new(io::stdin());
    let Frame { id, message: Request::Hello(hello), .. } = wire::read(&mut input)? else {
        return Err(io::Error::other("the first request was not a greeting"));
    };
    drop(greeted);
    let greeting = Replier { out: out.clone(), id };
    let facts = facts::gather(&hello).inspect_err(|e| greeting.send(Reply::Failed(e.to_string())))?;
    let env = facts.env.clone();
    greeting.send(Reply::Facts(Box::new(facts)));

    let heartbeat = Duration::from_millis(hello.heartbeat_ms);
    let jobs = job::Jobs::default();
    let (beat, beats) = mpsc::channel();
    let all_jobs = jobs.clone();
    thread::spawn(move || {
        let mut held: HashMap<u64, Held> = HashMap::new();
        while let Ok(Frame { id, message, payload }) = wire::read(&mut input) {
            let _ = beat.send(());
            let replier = Replier { out: out.clone(), id };
            let mut hold = |what: Held| drop(held.insert(id, what));
            match message {
                Request::Spawn(spawn) => jobs.start(spawn, &env, payload, replier),
                Request::Input => jobs.feed(id, payload),
                Request::Lock { exclusive } => hold(Box::new(hold_lock(hello.sysfs.clone(), exclusive, replier))),
                Request::Watch => hold(Box::new(watch_owners(hello.sysfs.clone(), replier))),
                Request::Port => replier.answer(port::reserve().map(|reserved| {
                    let port = reserved.port;
                    hold(Box::new(reserved));
                    Reply::Port(port)
                })),
                Request::Listen => {
                    let listeners = reach::listen();
                    replier.send(Reply::Sockets(listeners.iter().filter_map(|own| own.local_addr().ok()).collect()));
                    hold(Box::new(listeners));
                }
                Request::Dial(sockets) => {
                    thread::spawn(move || replier.send(Reply::Sockets(Vec::from_iter(reach::dial(sockets)))));
                }
                Request::Release => {
                    held.remove(&id);
                    jobs.stop(id);
                }
                Request::TimeOut => jobs.time_out(id),
                Request::Identify { path } => drop(thread::spawn(move || {
                    let named = |e| io::Error::other(format!("cannot read {path}: {e}"));
                    replier.answer(files::identify(&path).map(Reply::Library).map_err(named));
                })),
                Request::Counters => replier.answer(sysfs::snapshot(&hello.sysfs).map(Reply::Counters)),
                Request::Install { name, bytes } => {
                    replier.answer(files::install(&name, bytes, &payload).map(Reply::Path));
                }
                Request::Hello(_) | Request::Ping => replier.send(Reply::Done),
            }
        }
        // The locks must outlive the programs whose traffic they keep from other runs.
        jobs.end_all();
    });
    wait_for_the_end(&beats, heartbeat);
    all_jobs.end_all();
    Ok(())
}

/// Returns when stdin has closed, the heartbeats have stopped, or the outer process was killed.
fn wait_for_the_end(beats: &Receiver<()>, heartbeat: Duration) {
    let parent = getppid();
    let mut last = Instant::now();
    while last.elapsed() < heartbeat && getppid() == parent {
        match beats.recv_timeout(Duration::from_millis(200)) {
            Ok(()) => last = Instant::now(),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// Waits for the lock on a thread, which holds it until the returned sender is dropped.
fn hold_lock(sysfs: PathBuf, exclusive: bool, replier: Replier) -> Sender<()> {
    let (hold, released) = mpsc::channel();
    thread::spawn(move || {
        let pause = || released.recv_timeout(Duration::from_millis(2)) == Err(RecvTimeoutError::Timeout);
        match lock::acquire(&sysfs, exclusive, pause) {
            Ok(_lock) => {
                replier.send(Reply::Done);
                let _ = released.recv();
            }
            Err(e) => replier.send(Reply::Failed(format!("cannot lock {}: {e}", sysfs.display()))),
        }
    });
    hold
}

/// Watches on a thread, until the returned sender is dropped.
fn watch_owners(sysfs: PathBuf, replier: Replier) -> Sender<()> {
    let (hold, released) = mpsc::channel();
    thread::spawn(move || {
        replier.answer(Watch::start(&sysfs).and_then(|watch| {
            replier.send(Reply::Done);
            let _ = released.recv();
            watch.finish().map(Reply::Owners)
        }));
    });
    hold
}
