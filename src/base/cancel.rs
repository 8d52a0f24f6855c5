//! Cancellation: how Ctrl-C reaches every wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// The longest that a wait goes without looking at the flag.
pub const LATENCY: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Default)]
pub struct Cancel(Arc<AtomicBool>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

impl Cancel {
    /// Cancelled by SIGINT, SIGTERM or SIGHUP. A second Ctrl-C exits at once, which is safe:
    /// agents and the lab clean up when their stdin closes.
    pub fn on_signals() -> std::io::Result<Self> {
        let cancel = Self::default();
        signal_hook::flag::register_conditional_shutdown(SIGINT, 130, cancel.0.clone())?;
        signal_hook::flag::register(SIGINT, cancel.0.clone())?;
        signal_hook::flag::register(SIGTERM, cancel.0.clone())?;
        // A handler would undo the wish of `nohup`.
        if ignored_signals() & (1 << (SIGHUP - 1)) == 0 {
            signal_hook::flag::register(SIGHUP, cancel.0.clone())?;
        }
        Ok(cancel)
    }

    pub fn cancel(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub fn check(&self) -> Result<(), Interrupted> {
        if self.0.load(Ordering::SeqCst) { Err(Interrupted) } else { Ok(()) }
    }

    pub fn sleep(&self, time: Duration) -> Result<(), Interrupted> {
        let (_never, nothing) = std::sync::mpsc::channel::<()>();
        self.recv(&nothing, Instant::now().checked_add(time)).map(drop)
    }

    /// `None` once the deadline has passed or every sender is gone.
    pub fn recv<T>(&self, from: &Receiver<T>, deadline: Option<Instant>) -> Result<Option<T>, Interrupted> {
        loop {
            self.check()?;
            let left = deadline.map_or(LATENCY, |at| at.saturating_duration_since(Instant::now()));
            if left.is_zero() {
                return Ok(None);
            }
            match from.recv_timeout(left.min(LATENCY)) {
                Ok(value) => return Ok(Some(value)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
            }
        }
    }
}

/// The signals that this process ignores: a bit for each, from 1 up.
pub fn ignored_signals() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok()).unwrap_or(0)
}
