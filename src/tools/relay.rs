//! Runs a command that fabcheck wraps, with the streams and signals that it would have by itself.
//!
//! It inherits our streams and stays in our process group, so it can use the terminal and is
//! stopped and continued with us.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use fabcheck_agent::child::end_with_parent;
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, getpgid, getpgrp, kill_process, waitid};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::base::process::Ending;

const INTERRUPTS: [Signal; 4] = [Signal::INT, Signal::QUIT, Signal::TERM, Signal::HUP];
const MESSAGES: [Signal; 3] = [Signal::USR1, Signal::USR2, Signal::ALARM];
/// Linux's `si_code` for a signal that no process sent.
const SI_KERNEL: i32 = 0x80;

#[derive(Default)]
struct State {
    running: Option<Pid>,
    interrupted: bool,
}

/// Passes signals to the command while it runs. Before and after, they cancel.
pub struct Relay {
    state: Arc<Mutex<State>>,
    pub cancel: Cancel,
}

impl Relay {
    pub fn start() -> Result<Self> {
        // exec resets a handled signal to its default, so one that `nohup` ignores must get no handler.
        let ignored = crate::base::cancel::ignored_signals();
        let wanted = INTERRUPTS.iter().chain(&MESSAGES).map(|signal| signal.as_raw());
        let mut signals = SignalsInfo::<WithRawSiginfo>::new(wanted.filter(|number| ignored >> (number - 1) & 1 == 0))
            .map_err(|e| Error::Harness(format!("cannot handle signals: {e}")))?;
        let relay = Self { state: Arc::default(), cancel: Cancel::default() };
        let (state, cancel) = (relay.state.clone(), relay.cancel.clone());
        thread::spawn(move || {
            for info in &mut signals {
                let Some(signal) = Signal::from_named_raw(info.si_signo) else { continue };
                let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
                let interrupts = INTERRUPTS.contains(&signal);
                state.interrupted |= interrupts;
                // The terminal sends a key's signal to the whole group, and many programs take a
                // second one as an order to skip their clean-up.
                let typed = info.si_code == SI_KERNEL && matches!(signal, Signal::INT | Signal::QUIT);
                match state.running {
                    Some(pid) if typed && getpgid(Some(pid)) == Ok(getpgrp()) => {}
                    Some(pid) => drop(kill_process(pid, signal)),
                    None if interrupts => cancel.cancel(),
                    None => {}
                }
            }
        });
        Ok(relay)
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn interrupted(&self) -> bool {
        self.state().interrupted
    }

    pub fn run(&self, command: &mut Command) -> Result<Ending> {
        let mut state = self.state();
        self.cancel.check()?;
        let spawned = end_with_parent(command).spawn();
        let mut child =
            spawned.map_err(|e| Error::usage(format!("cannot start `{}`: {e}", command.get_program().display())))?;
        let pid = Pid::from_child(&child);
        state.running = Some(pid);
        drop(state);
        // Stop passing signals on before reaping the child, since its pid can then be reused.
        let waited = retry_on_intr(|| waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
        self.state().running = None;
        let status = waited.map_err(io::Error::from).and_then(|_| child.wait());
        let status = status.map_err(|e| Error::Harness(format!("cannot learn how the command ended: {e}")))?;
        Ok(status.code().map_or_else(|| Ending::Signal(status.signal().unwrap_or_default()), Ending::Status))
    }
}
