//! Nothing stays behind a program, an agent, a run or a lab, however it ends.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use fabcheck::base::cancel::Cancel;
use fabcheck::base::process::Ending;
use fabcheck::hosts::{Host, ReadLine, Spawn};
use fabcheck::spec::hosts::{HostSpec, Transport};
use rustix::process::{Pid, Signal, kill_process};

use crate::common::{Said, Sandbox, case, local_host, wait_until};

/// Opens an endpoint of the shm provider, prints its process id, and ignores SIGTERM from then on.
const ENDPOINT: &str = r#"#include <rdma/fi_endpoint.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(void) {
    struct fi_info *hints = fi_allocinfo(), *info;
    struct fid_fabric *fabric; struct fid_domain *domain; struct fid_ep *ep; struct fid_av *av; struct fid_cq *cq;
    hints->fabric_attr->prov_name = strdup("shm");
    hints->caps = FI_MSG;
    if (fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info) || fi_fabric(info->fabric_attr, &fabric, NULL)
        || fi_domain(fabric, info, &domain, NULL) || fi_endpoint(domain, info, &ep, NULL)
        || fi_av_open(domain, &(struct fi_av_attr){0}, &av, NULL) || fi_ep_bind(ep, &av->fid, 0)
        || fi_cq_open(domain, &(struct fi_cq_attr){0}, &cq, NULL) || fi_ep_bind(ep, &cq->fid, FI_SEND | FI_RECV)
        || fi_enable(ep))
        return 1;
    signal(SIGTERM, SIG_IGN);
    printf("%d\n", getpid()), fflush(stdout);
    for (;;) pause();
}"#;

fn with_endpoint_program() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("endpoint.c", ENDPOINT);
    Said::from(sandbox.program("cc").args(["endpoint.c", "-lfabric", "-o", "endpoint"]).output().unwrap())
        .expect(0, &[]);
    sandbox
}

fn kill(pid: i32) {
    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
}

fn parent(pid: i32) -> i32 {
    fabcheck_agent::process::Stat::of(pid as u32).unwrap().parent as i32
}

/// The files in `/dev/shm` that the process has open or mapped.
fn shm_files(pid: i32) -> BTreeSet<PathBuf> {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let mapped = maps.lines().filter_map(|line| line.split_whitespace().nth(5)).map(PathBuf::from);
    let open = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().filter_map(|fd| fs::read_link(fd.ok()?.path()).ok());
    let files: BTreeSet<_> = mapped.chain(open).filter(|file| file.starts_with("/dev/shm")).collect();
    assert!(!files.is_empty() && files.iter().all(|file| file.exists()), "{files:?}");
    files
}

fn labs(sandbox: &Sandbox) -> Vec<PathBuf> {
    let entries = fs::read_dir(sandbox.dir()).unwrap().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("fabcheck-lab-"))
        .map(|it| it.path())
        .collect()
}

fn a_killed_programs_regions_are_removed_and_nobody_elses(libfabric: &[String]) {
    let (sandbox, cancel) = (with_endpoint_program(), Cancel::default());
    let spec = HostSpec { name: "here".into(), transport: Some(Transport::Local), ..HostSpec::default() };
    let host = Host::connect(&spec, &cancel).unwrap();
    let start = |script: &str| {
        let argv = ["sh", "-c", script, sandbox.path("endpoint").to_str().unwrap()].map(String::from).into();
        let env = host.env(&Default::default(), libfabric.get(1).map(String::as_str));
        let mut process = host.spawn_interactive(
            Spawn { argv, env, note_libfabric: true, ..Spawn::default() },
            std::sync::mpsc::channel().0,
        );
        let Ok(ReadLine::Line(pid)) = process.read_line(None, &cancel) else {
            panic!("{}", process.so_far().stderr.text())
        };
        (process, pid.parse::<i32>().unwrap())
    };
    let ((mut victim, pid), (_other, other_pid)) = (start("$0; exit 7"), start("$0"));
    let (its_own, others) = (shm_files(pid), shm_files(other_pid));
    // A file that a program means to leave is no region, whatever it holds.
    let result = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    fs::write(&result, pid.to_ne_bytes().repeat(100)).unwrap();
    kill(pid);
    assert!(matches!(victim.read_line(None, &cancel), Ok(ReadLine::Ended(Ending::Status(7)))));
    assert!(its_own.iter().all(|file| !file.exists()), "{its_own:?}");
    assert!(others.iter().all(|file| file.exists()) && result.path().exists());
    drop(host);
    assert!(others.iter().all(|file| !file.exists()), "{others:?}");
}
test_on_each_libfabric!(a_killed_programs_regions_are_removed_and_nobody_elses);

#[test]
fn a_kill_of_fabcheck_or_of_the_agent_leaves_no_process_and_no_file() {
    let sandbox = with_endpoint_program();
    let script = format!("cd {}; (setsid ./endpoint > pid &); sleep 600", sandbox.dir().display());
    sandbox.write("s.yaml", case(&format!("client_command: [sh, -c, '{script}']")));
    // The daemon's keeper is its parent, and above that are the agent's two processes.
    let victims: [fn(&Child, i32) -> Vec<i32>; 4] = [
        |run, _| vec![run.id() as i32],
        |_, keeper| vec![keeper],
        |_, keeper| vec![parent(parent(keeper))],
        |run, keeper| vec![parent(keeper), parent(parent(keeper)), run.id() as i32],
    ];
    for victims in victims {
        sandbox.write("pid", "");
        let mut run =
            sandbox.command(&["run", "s.yaml", "--lab"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_until("the daemon runs", || sandbox.read("pid").ends_with('\n'));
        let daemon = sandbox.read("pid").trim().parse().unwrap();
        wait_until("it is adopted", || {
            fs::read_to_string(format!("/proc/{}/comm", parent(daemon))).is_ok_and(|name| name.starts_with("fabcheck"))
        });
        let files = shm_files(daemon);
        victims(&run, parent(daemon)).into_iter().for_each(kill);
        assert!(!run.wait().unwrap().success());
        wait_until("all is gone", || sandbox.processes().is_empty() && labs(&sandbox).is_empty());
        assert!(files.iter().all(|file| !file.exists()), "{files:?}");
    }
}

#[test]
fn a_daemon_ends_with_its_case() {
    let sandbox = Sandbox::new();
    local_host(&sandbox, 12);
    sandbox.write("daemon", "trap '' TERM; echo $$ > pid; exec sleep 600");
    sandbox.write("starts", "(setsid env -i sh daemon <&- >&- 2>&- &); until test -s pid; do sleep 0.01; done");
    sandbox.write("looks", "test -s pid && ! test -e /proc/$(cat pid)");
    let suite = "cases: [{name: starts, client_command: [sh, starts]}, {name: looks, client_command: [sh, looks]}]";
    sandbox.write("s.yaml", suite);
    sandbox.run(&["run", "s.yaml"]).expect(0, &["2 passed"]);
}

#[test]
fn a_standing_lab_ends_when_its_folder_is_deleted_but_not_when_it_is_moved() {
    let sandbox = Sandbox::new();
    sandbox.lab_up(&[]);
    fs::rename(sandbox.path("lab"), sandbox.path("moved")).unwrap();
    sandbox.write("s.yaml", case("client_command: [sleep, '2']"));
    let said = sandbox.run(&["run", "s.yaml", "--hosts", "moved/hosts.yaml"]);
    fs::remove_dir_all(sandbox.path("moved")).unwrap();
    said.expect(0, &["1 passed"]);
    wait_until("the lab is gone", || sandbox.processes().is_empty() && labs(&sandbox).is_empty());
}

#[test]
fn a_standing_lab_ends_when_the_temporary_folder_is_cleaned() {
    let sandbox = Sandbox::new();
    sandbox.lab_up(&[]);
    fs::remove_dir_all(&labs(&sandbox)[0]).unwrap();
    wait_until("the lab is gone", || sandbox.processes().is_empty());
    sandbox.lab_up(&[]);
}
