//! Holds a job through salloc, which gives it back when fabcheck ends, however that happens.
//! `hold.sh` is the script around salloc.

use std::io::{self, BufRead, BufReader, PipeReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use super::cluster;
use super::request::JobRequest;
use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::base::print::note;
use crate::base::quote::{printable, shell_line};
use crate::hosts::pipe::end_group;

const RELEASE_LIMIT: Duration = Duration::from_secs(10);
/// The controller is shared by all users, so it is asked ever more seldom, down to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A running job.
#[derive(Debug, Clone)]
pub struct Job {
    pub id: String,
    pub node_list: String,
    /// The type that was asked for, if one was.
    pub instance_type: Option<String>,
}

/// Dropping it gives the nodes back, or leaves the queue.
pub struct Allocation(Child);

impl Drop for Allocation {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        end_group(&mut self.0, None, RELEASE_LIMIT);
    }
}

/// A line from the salloc of this index, or the end of them.
type SallocLine = (usize, Option<String>);

fn submit(request: &JobRequest, index: usize, heartbeat: Duration, say: Sender<SallocLine>) -> io::Result<Allocation> {
    let (output, writer) = io::pipe()?;
    let mut command = Command::new("/bin/sh");
    let name = format!("fabcheck-{:08x}", fastrand::u32(..));
    tracing::debug!(name, args = shell_line(&request.args), "running salloc");
    command.args(["-c", include_str!("hold.sh"), &name, &heartbeat.as_secs().max(1).to_string()]);
    command.args(&request.args).process_group(0);
    let child = command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    thread::spawn(move || forward(output, index, &say));
    Ok(Allocation(child))
}

/// Reads on when nobody listens, since a closed pipe would kill salloc before it has released.
fn forward(output: PipeReader, index: usize, say: &Sender<SallocLine>) {
    for line in BufReader::new(output).split(b'\n').map_while(io::Result::ok) {
        let _ = say.send((index, Some(String::from_utf8_lossy(&line).trim().to_owned())));
    }
    let _ = say.send((index, None));
}

/// How far one request has come.
#[derive(Default, Clone)]
struct Progress {
    id: Option<String>,
    reason: Option<String>,
    complaints: Vec<String>,
    granted: Option<Job>,
}

impl Progress {
    fn hear(&mut self, line: &str, request: &JobRequest) {
        tracing::debug!(line, "salloc said");
        let of_type = request.instance_type.as_ref().map(|name| format!(" of type {name}")).unwrap_or_default();
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["fabcheck:job", id, nodes] => {
                tell(&format!("job {id} has {nodes}{of_type}"));
                let instance_type = request.instance_type.clone();
                self.granted = Some(Job { id: id.to_owned(), node_list: nodes.to_owned(), instance_type });
            }
            ["salloc:", "Pending", "job", "allocation", id] => {
                tell(&format!("job {id} waits in the queue for nodes{of_type}. Ctrl-C withdraws it"));
                self.id = Some(id.to_owned());
            }
            ["salloc:", "Granted", "job", "allocation", id] => self.id = Some(id.to_owned()),
            ["salloc:", "job", _, "queued" | "has", ..] | [] => {}
            _ => self.complaints.push(line.trim_start_matches("salloc: ").trim_start_matches("error: ").to_owned()),
        }
    }

    fn failure(&self, request: &JobRequest) -> Error {
        let said = self.complaints[self.complaints.len().saturating_sub(3)..].join(" / ");
        Error::Harness(match &self.id {
            Some(id) if said.contains("revoked") => format!("Slurm job {id} was cancelled before it started"),
            _ if said.contains("salloc: not found") => {
                "salloc was not found\n  Run on a machine that can submit Slurm jobs, or name the hosts.".to_owned()
            }
            _ => format!("Slurm gave no nodes: {said}\n  It was asked with: salloc {}", shell_line(&request.args)),
        })
    }
}

fn tell(news: &str) {
    note(format_args!("Slurm: {}", printable(news)));
}

/// Submits every request at once, and waits until all are granted. If one fails, all are given up.
pub(super) fn obtain(
    requests: &[JobRequest],
    limit: Option<Duration>,
    heartbeat: Duration,
    cancel: &Cancel,
) -> Result<(Vec<Job>, Vec<Allocation>)> {
    let (say, said) = mpsc::channel();
    let allocations =
        requests.iter().enumerate().map(|(index, request)| submit(request, index, heartbeat, say.clone()));
    let allocations =
        allocations.collect::<io::Result<Vec<_>>>().map_err(|e| Error::Harness(format!("cannot run salloc: {e}")))?;
    let mut all = vec![Progress::default(); requests.len()];
    let began = Instant::now();
    let mut next_look = Duration::from_secs(1);
    while all.iter().any(|one| one.granted.is_none()) {
        match cancel.recv(&said, Some(began + next_look.min(limit.unwrap_or(Duration::MAX))))? {
            Some((index, Some(line))) => all[index].hear(&line, &requests[index]),
            Some((index, None)) => return Err(all[index].failure(&requests[index])),
            None => {
                let waiting = all.iter_mut().filter(|one| one.granted.is_none());
                let reasons: Vec<_> = waiting.filter_map(|one| waiting_reason(one, cancel)).collect();
                if let Some(limit) = limit.filter(|limit| began.elapsed() >= *limit) {
                    let reasons: String = reasons.iter().map(|reason| format!(": {reason}")).collect();
                    return Err(Error::Harness(format!(
                        "Slurm gave no nodes within {limit:?} (`queue_timeout`){reasons}"
                    )));
                }
                next_look = began.elapsed() + began.elapsed().min(LONGEST_PAUSE);
            }
        }
    }
    Ok((all.into_iter().filter_map(|one| one.granted).collect(), allocations))
}

/// Why the job waits, which is told whenever it changes.
fn waiting_reason(progress: &mut Progress, cancel: &Cancel) -> Option<String> {
    let id = progress.id.as_ref()?;
    let reason = format!("job {id} is waiting ({})", cluster::reason(id, cancel)?);
    if progress.reason.replace(reason.clone()).as_ref() != Some(&reason) {
        tell(&reason);
    }
    Some(reason)
}
