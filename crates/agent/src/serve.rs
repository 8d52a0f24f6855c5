//! The request loop, and the watchdog that ends it when the engine is gone.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use fabcheck_agent::wire::{self, Frame, Reply, Request};
use fabcheck_agent::{lock, sysfs};
use rustix::process::getppid;

use crate::{facts, job, port};

/// The way back to the engine for one request.
#[derive(Clone)]
pub struct Replier {
    out: Arc<Mutex<File>>,
    id: u64,
}

impl Replier {
    pub fn send(&self, reply: Reply) {
        self.send_with(reply, &[]);
    }

    /// A failed write means that the engine is gone, which the request loop sees for itself.
    pub fn send_with(&self, reply: Reply, payload: &[u8]) {
        let _ = wire::write(&mut *self.out.lock().unwrap_or_else(PoisonError::into_inner), self.id, &reply, payload);
    }

    fn answer(&self, result: io::Result<Reply>) {
        self.send(result.unwrap_or_else(|e| Reply::Failed(e.to_string())));
    }
}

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
    let env = Arc::new(facts.env.clone());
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
            let hold: Option<Held> = match message {
                Request::Spawn(spawn) => Some(Box::new(jobs.start(spawn, env.clone(), payload, replier))),
                Request::Lock { exclusive } => Some(Box::new(hold_lock(hello.sysfs.clone(), exclusive, replier))),
                Request::Port => {
                    let reserved = port::reserve();
                    replier
                        .send(reserved.as_ref().map_or_else(|e| Reply::Failed(e.to_string()), |r| Reply::Port(r.port)));
                    Some(Box::new(reserved))
                }
                Request::Release => {
                    held.remove(&id);
                    None
                }
                other => {
                    replier.answer(match other {
                        Request::Counters => sysfs::snapshot(&hello.sysfs).map(Reply::Counters),
                        Request::Install { name, bytes } => install(&name, bytes, &payload).map(Reply::Path),
                        _ => Ok(Reply::Done),
                    });
                    None
                }
            };
            held.extend(hold.map(|hold| (id, hold)));
        }
        // The locks must outlive the programs whose traffic they keep from other runs.
        jobs.end_all();
    });
    watch(&beats, heartbeat);
    all_jobs.end_all();
    Ok(())
}

/// Returns when stdin has closed, the heartbeats have stopped, or the outer process was killed.
fn watch(beats: &Receiver<()>, heartbeat: Duration) {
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
fn hold_lock(sysfs: std::path::PathBuf, exclusive: bool, replier: Replier) -> Sender<()> {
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

/// Programs are stored beside the agent, in a folder that is known to be private and executable.
fn install(name: &str, bytes: u64, program: &[u8]) -> io::Result<Option<String>> {
    let path = std::env::current_exe()?.with_file_name(name);
    // A host that lost power may have kept the name without the contents.
    let is_whole = || path.metadata().is_ok_and(|file| file.len() == bytes);
    if !program.is_empty() {
        // Hosts that share a home folder may upload at the same moment.
        let host = sysfs::hostname();
        let partial = path.with_extension(format!("{host}.{}", std::process::id()));
        let written = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o700)
            .open(&partial)
            .and_then(|mut file| file.write_all(program));
        // A link never replaces a program that another of them already runs.
        let place = |()| match fs::hard_link(&partial, &path) {
            Err(_) if !is_whole() => fs::rename(&partial, &path),
            _ => fs::remove_file(&partial),
        };
        if let Err(e) = written.and_then(place) {
            let _ = fs::remove_file(&partial);
            return Err(io::Error::new(e.kind(), format!("cannot store {}: {e}", path.display())));
        }
    }
    Ok(is_whole().then(|| path.to_string_lossy().into_owned()))
}
