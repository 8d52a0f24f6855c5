//! Runs one program, and when it ends kills all that it left, even what left its process group.

use std::ffi::{OsStr, OsString};
use std::io;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::process_tree;

/// Between SIGTERM, on which libfabric removes its files in `/dev/shm`, and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(1);

/// With `until_eof`, the end of stdin ends the program too: the lab ties its sshd to fabcheck so.
pub fn run(program: &OsStr, args: &[OsString], until_eof: bool) -> io::Result<()> {
    let me = getpid();
    // Older qemu-user lacks this call. Each program's process group is still killed there.
    set_child_subreaper(Some(me)).or_else(|e| if e == Errno::INVAL { Ok(()) } else { Err(e) })?;
    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    let stdin = if until_eof { Stdio::null() } else { Stdio::inherit() };
    let child = Pid::from_child(&Command::new(program).args(args).stdin(stdin).spawn()?);

    let (stop, stopped) = mpsc::channel();
    let (on_signal, on_eof) = (stop.clone(), stop.clone());
    thread::spawn(move || {
        for _ in signals.forever() {
            let _ = on_signal.send(());
        }
    });
    if until_eof {
        thread::spawn(move || {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            on_eof.send(())
        });
    }
    let reaper = thread::spawn(move || {
        loop {
            match wait(WaitOptions::empty()) {
                Ok(Some((pid, _))) if pid == child => drop(stop.send(())),
                Ok(_) | Err(Errno::INTR) => {}
                Err(_) => break,
            }
        }
    });
    let _ = stopped.recv();

    let began = Instant::now();
    let signal_all = |signal| {
        for pid in process_tree::descendants(me) {
            let _ = kill_process(pid, signal);
        }
    };
    signal_all(Signal::TERM);
    // A process stuck in the kernel cannot be killed, and must not keep the agent for ever.
    while !reaper.is_finished() && began.elapsed() < 10 * GRACE {
        thread::sleep(Duration::from_millis(1));
        if began.elapsed() > GRACE {
            signal_all(Signal::KILL);
        }
    }
    Ok(())
}
