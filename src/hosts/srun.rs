//! The slurm transport: one job step on the node, which is the agent.

use std::process::Command;

use super::pipe::{self, Pipe};
use crate::spec::hosts::HostSpec;

/// The variables that say which cluster to talk to. The rest of Slurm's are srun's options in
/// another form, left by the job or step that fabcheck runs in, and would reshape the step.
const KEPT: [&str; 5] = ["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS", "SLURM_WORKING_CLUSTER"];

const OPTIONS: [&str; 8] = [
    "--nodes=1",
    "--ntasks=1",
    "--job-name=fabcheck-agent",
    // fabcheck itself, or another run, may be a step on the same CPUs.
    "--overlap",
    // Otherwise slurmstepd holds output back until a newline.
    "--unbuffered",
    "--cpu-bind=none",
    "--mpi=none",
    // A login node's limit on locked memory is too small for RDMA.
    "--propagate=NONE",
];

/// Signs in srun's stderr, the most telling first, and what they say of the job.
const ENDINGS: [(&str, &str); 8] = [
    ("DUE TO TIME LIMIT", "reached its time limit\n  Ask for more `time`."),
    ("DUE TO PREEMPTION", "was preempted"),
    ("DUE TO NODE FAILURE", "lost a node"),
    ("CANCELLED AT", "was cancelled"),
    ("Job step aborted", "was cancelled"),
    ("has expired", "has ended"),
    ("already completing or completed", "has ended"),
    ("Invalid job id", "has ended"),
];

pub fn open(spec: &HostSpec, script: &str) -> Result<Pipe, String> {
    let job = spec.job.clone().or_else(|| std::env::var("SLURM_JOB_ID").ok()).ok_or(
        "its transport is `slurm`, but this is not within a Slurm job\n  Run within salloc or sbatch, or add `slurm: true` to ask for nodes.",
    )?;
    let mut srun = Command::new("srun");
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in names.filter(|name| name.starts_with("SLURM_") || name.starts_with("SRUN_")) {
        if !KEPT.contains(&name.as_str()) {
            srun.env_remove(name);
        }
    }
    srun.args([format!("--jobid={job}"), format!("--nodelist={}", spec.name)]);
    srun.args(OPTIONS).args(["/bin/sh", "-c", script]);
    let mut pipe = pipe::through(&mut srun).map_err(|e| format!("cannot run srun: {e}"))?;
    pipe.stderr.interpret_with(move |said| {
        ENDINGS.iter().find(|(sign, _)| said.contains(sign)).map(|(_, ending)| format!("its Slurm job {job} {ending}"))
    });
    Ok(pipe)
}
