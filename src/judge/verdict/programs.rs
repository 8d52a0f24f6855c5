//! What the programs' endings say, before any assertion is looked at.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPIPE, SIGSEGV};

use super::{Judgement, Verdict};
use crate::base::payload;
use crate::base::process::{Ending, Finished, signal_name};
use crate::base::role::Role;
use crate::fabtests::{Command, output};
use crate::judge::{diagnosis, results, sanitizers};

/// The status with which a built-in workload reports a wrong byte.
const WRONG_BYTE: i32 = 3;
/// A shell exits with 128 and the signal's number when its command is killed.
const CRASHES: [i32; 5] = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV];

/// How many of a stack's frames are shown with a failure. The log has all.
const SHOWN_FRAMES: usize = 8;

/// Why a program failed, most serious first. If several failed, the most serious cause explains the case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Corruption,
    /// Its host was lost, or it could not be started.
    Harness,
    /// A signal ended it, or a sanitizer has reported an error.
    Crash,
    /// It said "not supported" after its set-up had succeeded.
    Refusal,
    Failure,
    Unsupported,
    /// It lost its peer, or was stopped because of it.
    PeerGone,
}

impl Cause {
    /// Neither an expected failure that does not name it nor a later pass makes up for such a cause.
    pub fn is_corruption_or_crash(self) -> bool {
        matches!(self, Self::Corruption | Self::Crash)
    }
}

/// A program that was started.
#[derive(Debug, Clone)]
pub struct Process {
    pub role: Role,
    pub host: String,
    pub argv: Vec<String>,
    pub finished: Finished,
    /// It is a server that never became ready for its clients.
    pub unready: bool,
}

/// What became of the programs of a case.
#[derive(Debug, Clone, Default)]
pub struct GroupResult {
    pub programs: Vec<Process>,
    /// Its place in `programs`.
    pub first_to_fail: Option<usize>,
    pub timeout: Duration,
}

impl Process {
    pub fn is_workload(&self) -> bool {
        // A wrapper may come before it.
        let is_it = |name: &str| name.starts_with(payload::WORKLOAD.file) && !name.contains(' ');
        self.argv.iter().filter_map(|word| word.rsplit('/').next()).any(is_it)
    }

    /// `None` if it ended well.
    pub fn cause(&self) -> Option<Cause> {
        let said = || self.finished.output.text();
        Some(match self.finished.ending {
            Ending::Status(WRONG_BYTE) if self.is_workload() => Cause::Corruption,
            _ if output::wrong_data(&said()).is_some() => Cause::Corruption,
            _ if self.finished.crash().is_some() || sanitizers::report(&said()).is_some() => Cause::Crash,
            Ending::Status(0) if !self.unready => return None,
            Ending::Lost(_) | Ending::Missing | Ending::NotStarted(_) => Cause::Harness,
            Ending::Stopped | Ending::Signal(SIGPIPE) => Cause::PeerGone,
            Ending::Signal(_) => Cause::Crash,
            Ending::Status(status) if CRASHES.contains(&(status - 128)) => Cause::Crash,
            Ending::Status(status) if output::PEER_GONE.contains(&status) => Cause::PeerGone,
            Ending::Status(status) if output::UNSUPPORTED.contains(&status) => {
                let was_set_up = output::refused_transfer(&said()).is_some() || !results::parse(&said()).is_empty();
                let may_lose = Command::find(&self.argv).is_some_and(|command| command.may_lose_packets());
                if was_set_up && !may_lose { Cause::Refusal } else { Cause::Unsupported }
            }
            Ending::Status(_) | Ending::TimedOut => Cause::Failure,
        })
    }

    fn who(&self) -> String {
        format!("{} on {}", self.role, self.host)
    }

    /// The line that explains its ending, after a colon.
    fn said(&self) -> String {
        let output = self.finished.output.text();
        let telling =
            output::wrong_data(&output).map(str::to_owned).or_else(|| Some(sanitizers::report(&output)?.summary));
        telling.or_else(|| self.explanation()).map(|words| format!(": {words}")).unwrap_or_default()
    }

    fn explanation(&self) -> Option<String> {
        // A built-in workload that exits by itself ends with the cause.
        let own =
            self.is_workload() && matches!(self.finished.ending, Ending::Status(_)) && self.finished.crash().is_none();
        self.finished.stderr.last_line().filter(|_| own).or_else(|| diagnosis::explanation(&self.finished))
    }

    fn cure(&self) -> Option<String> {
        let on_efa = self.argv.iter().any(|word| word == "efa" || word.contains("-p efa"));
        diagnosis::cure(&self.finished.output.text(), on_efa).filter(|_| self.cause() != Some(Cause::Corruption))
    }

    /// How it ended, with the signal that a handler or a shell has turned into a status.
    fn ending(&self) -> String {
        let ending = &self.finished.ending;
        match self.finished.crash().filter(|(signal, _)| *ending != Ending::Signal(*signal)) {
            Some((signal, stack)) => format!("{ending} after {} got {}", stack.thread, signal_name(signal)),
            None => ending.to_string(),
        }
    }

    /// Where it went wrong, by a sanitizer's report or else by its stacks.
    fn whereabouts(&self) -> Option<String> {
        let report = sanitizers::report(&self.finished.output.text()).map(|report| report.opening);
        let text = report.unwrap_or_else(|| self.finished.describe_stacks(SHOWN_FRAMES));
        (!text.is_empty()).then(|| format!("On the {}: {}", self.who(), text.trim_end()))
    }
}

impl GroupResult {
    pub fn of(&self, role: Role) -> impl Iterator<Item = &Process> {
        self.programs.iter().filter(move |process| role.covers(process.role))
    }

    /// The program whose ending explains the case. The order of arrival only breaks a tie.
    pub fn culprit(&self) -> Option<(&Process, Cause)> {
        let failed = self.programs.iter().enumerate().filter_map(|(at, process)| Some((at, process, process.cause()?)));
        let (_, process, cause) = failed.min_by_key(|(at, _, cause)| (*cause, Some(*at) != self.first_to_fail))?;
        Some((process, cause))
    }

    /// `None` if every program ended well, and did all that it was told to.
    pub fn judge(&self) -> Option<Judgement> {
        let Some((process, cause)) = self.culprit() else { return self.size_left_out() };
        let Process { host, finished: Finished { ending, .. }, .. } = process;
        let (name, said) = (process.argv.first().map_or("", String::as_str), process.said());
        let early = if process.unready { " before it was ready" } else { "" };
        let (verdict, reason) = match (ending, cause) {
            (Ending::Lost(why), Cause::Harness) => (Verdict::Error, format!("host {host}: {why}")),
            (Ending::Missing, _) => (Verdict::Error, format!("the program `{name}` was not found on {host}")),
            (Ending::NotStarted(why), _) => {
                (Verdict::Error, format!("the program `{name}` could not be started on {host}: {why}"))
            }
            (Ending::Status(status), Cause::Unsupported) => {
                (Verdict::Skip, format!("not supported on {host} (status {status}){said}"))
            }
            (Ending::Status(status), Cause::Refusal) => {
                let who = process.who();
                (Verdict::Fail, format!("the {who} was set up, and then said `not supported` (status {status}){said}"))
            }
            (Ending::Status(output::TIMED_OUT), Cause::Failure) => {
                (Verdict::Fail, format!("the {} timed out (status {}){said}", process.who(), output::TIMED_OUT))
            }
            (Ending::TimedOut, Cause::Failure) => {
                let running = self.programs.iter().filter(|process| process.finished.ending == Ending::TimedOut);
                let running = running.map(Process::who).collect::<Vec<_>>().join(" and the ");
                let state = if process.unready { "never became ready" } else { "had not ended" };
                (Verdict::Fail, format!("timed out after {:?}: the {running} {state}{said}", self.timeout))
            }
            _ => (Verdict::Fail, format!("the {} {}{early}{said}", process.who(), process.ending())),
        };
        let hint = match (ending, verdict) {
            (Ending::Missing, _) => {
                Some("Install it there, give its full path, or add its folder to PATH in the host's `env`.".into())
            }
            (_, Verdict::Fail) => {
                let whereabouts = self.programs.iter().filter_map(Process::whereabouts).take(4);
                process
                    .cure()
                    .into_iter()
                    .chain(self.other_endings(process))
                    .chain(whereabouts)
                    .reduce(|all, more| format!("{all}\n{more}"))
            }
            _ => None,
        };
        let damaged = self.programs.iter().filter_map(|process| Some((process.cause()?, process)));
        let damaged = damaged.filter(|(cause, _)| cause.is_corruption_or_crash()).min_by_key(|(cause, _)| *cause);
        let damage = damaged.map(|(cause, process)| match cause {
            Cause::Crash if sanitizers::report(&process.finished.output.text()).is_none() => process.ending(),
            _ => process.said(),
        });
        let cause = Some(damaged.map_or(cause, |(cause, _)| cause));
        Some(Judgement { hint, cause, damage, ..Judgement::of(verdict, reason) })
    }

    fn other_endings(&self, culprit: &Process) -> Option<String> {
        let failed = |other: &&Process| {
            !std::ptr::eq(*other, culprit) && matches!(other.finished.ending, Ending::Status(1..) | Ending::Signal(_))
        };
        let line = |other: &Process| format!("The {} {}{}", other.who(), other.ending(), other.said());
        self.programs.iter().filter(failed).map(line).reduce(|lines, line| format!("{lines}\n{line}"))
    }

    fn size_left_out(&self) -> Option<Judgement> {
        let command = Command::find(&self.of(Role::CLIENT).next()?.argv)?;
        let rows = self.programs.iter().flat_map(|process| results::parse(&process.finished.stdout.text()));
        let shown: Vec<_> = rows.filter_map(|row| results::bytes(&row)).collect();
        let is_whole = self.programs.iter().all(|process| process.finished.stdout.is_whole());
        let judgement = Judgement::of(Verdict::Fail, command.missing_result(&shown).filter(|_| is_whole)?);
        let hint = "It leaves out a size above the endpoint's max_msg_size, which `fi_info -v` shows.";
        Some(Judgement { cause: Some(Cause::Failure), ..judgement.with_hint(hint) })
    }
}
