//! Hosts of another architecture: the real aarch64 programs under qemu-user, through the real
//! bootstrap.
//!
//! `FABCHECK_AGENTS` is the folder that `scripts/build-agent aarch64` fills, `target/agents`, and
//! `FABCHECK_AARCH64_ROOT` the one that `tests/fetch-aarch64-root` does.
#![cfg(target_arch = "x86_64")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fabcheck_needs::needs;

use crate::common::{Said, Sandbox, wait_until};
use serde_json::json;

const TRIVIAL: &str = "cases: [{name: trivial, client_command: ['true']}]";
/// Has the kernel hand aarch64 programs to qemu, within a user namespace and nowhere else.
const REGISTER: &str = r#"mount -t binfmt_misc none /proc/sys/fs/binfmt_misc &&
printf %s ':aarch64:M:18:\xb7\x00::/usr/bin/qemu-aarch64:' >/proc/sys/fs/binfmt_misc/register"#;

fn folder(variable: &str) -> PathBuf {
    fs::canonicalize(std::env::var_os(variable).unwrap()).unwrap_or_else(|e| panic!("{variable}: {e}"))
}

fn script(sandbox: &Sandbox, name: &str, body: &str) -> PathBuf {
    let file = sandbox.write(name, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
    file
}

/// A PATH on which `uname` says aarch64.
fn aarch64_path(sandbox: &Sandbox) -> String {
    script(sandbox, "arm/uname", r#"[ "$1" = -m ] && echo aarch64 || exec /bin/uname "$@""#);
    format!("{}:/usr/bin:/bin", sandbox.path("arm").display())
}

/// A lab in which `b` runs aarch64 programs, with the libraries in `root`, and `a` is as it was.
fn mixed_lab(root: &Path) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.lab_up(&[]);
    let inner = script(&sandbox, "inner", &format!("{REGISTER} && exec /bin/sh -c \"$SSH_ORIGINAL_COMMAND\""));
    let session = format!(
        r#"case $SSH_CONNECTION in *" 127.0.0.2 "*) exec /bin/sh -c "$SSH_ORIGINAL_COMMAND" ;; esac
unset LD_PRELOAD LD_LIBRARY_PATH
PATH='{}' QEMU_LD_PREFIX='{}' exec unshare -Urm '{}'"#,
        aarch64_path(&sandbox),
        root.display(),
        inner.display()
    );
    fs::write(Path::new(sandbox.json("lab/lab.json")["state"].as_str().unwrap()).join("enter"), session).unwrap();
    sandbox
}

fn run(sandbox: &Sandbox, suite: &str, agents: &Path) -> Said {
    sandbox.write("suite.yaml", suite);
    let idle = sandbox.processes();
    let mut command = sandbox.command(&["run", "suite.yaml", "--hosts", "lab/hosts.yaml", "--out", "out"]);
    let said = command.env("FABCHECK_AGENTS", agents).output().unwrap().into();
    wait_until("no process is left", || sandbox.processes().len() == idle.len());
    said
}

#[test]
fn a_mismatch_names_the_cure() {
    let sandbox = Sandbox::new();
    sandbox.write("suite.yaml", TRIVIAL);
    fs::create_dir(sandbox.path("wrong")).unwrap();
    fs::copy("/bin/true", sandbox.path("wrong/fabcheck-agent")).unwrap();
    for (agent, parts) in [
        (None, ["it is aarch64, but fabcheck-agent is built for x86_64", "make agent ARCH=aarch64"]),
        (Some("wrong"), ["wrong/fabcheck-agent is built for x86_64", "make agent ARCH=aarch64"]),
        (Some("absent"), ["cannot read", "absent/fabcheck-agent"]),
    ] {
        sandbox.write("hosts.yaml", json!({"hosts": {"a": {"transport": "local", "agent": agent}}}).to_string());
        let mut command = sandbox.command(&["run", "suite.yaml"]);
        command.env("PATH", aarch64_path(&sandbox)).env("FABCHECK_AGENTS", sandbox.dir());
        Said::from(command.output().unwrap()).expect(3, &parts);
        sandbox.assert_nothing_left();
    }
}

#[needs(aarch64_programs, qemu, binfmt)]
#[test]
fn the_aarch64_agent_is_found_and_runs_and_ends_programs() {
    let (agents, sandbox) = (folder("FABCHECK_AGENTS"), mixed_lab("/".as_ref()));
    // Nothing here leaves its process group, since under qemu the agent cannot adopt orphans.
    let suite = "cases:
  - {name: speaks, client_command: [echo, hello]}
  - {name: hangs, client_command: [sh, -c, 'sleep 987 & sleep 986'], timeout: 1s}";
    run(&sandbox, suite, &agents).expect(1, &["1 passed", "timed out"]);
    let hosts = &sandbox.json("out/run.json")["hosts"];
    assert_eq!([&hosts["a"]["arch"], &hosts["b"]["arch"]], ["x86_64", "aarch64"]);
}

#[needs(aarch64_programs, aarch64_root, qemu, binfmt)]
#[test]
fn the_aarch64_workload_talks_to_the_x86_one() {
    let (agents, sandbox) = (folder("FABCHECK_AGENTS"), mixed_lab(&folder("FABCHECK_AARCH64_ROOT")));
    let suite = "cases: [{name: mixed, provider: tcp, workload: {kind: tagged-bw, size: 256KiB, iterations: 4}}]";
    run(&sandbox, suite, &agents).expect(0, &["1 passed"]);
    assert_eq!(sandbox.json("out/run.json")["hosts"]["b"]["arch"], "aarch64");
}
