//! A real Slurm cluster inside a sandbox: its own munged, slurmctld and one slurmd for each node.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, ToSocketAddrs};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::common::{Said, Sandbox, wait_until};

/// Each node's partition and feature.
const NODES: [(&str, &str, &str); 4] =
    [("n1", "main", "c5n.18xlarge"), ("n2", "main", "c5n.18xlarge"), ("n3", "gpu", "big"), ("n4", "gpu", "big")];

pub struct Cluster {
    daemons: Vec<Child>,
    /// The processes that are there when nothing runs.
    idle: Vec<i32>,
    pub sandbox: Sandbox,
}

fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).chain(["/usr/sbin".into()]).map(|dir| dir.join(program)).find(|file| file.is_file())
}

/// Below the range from which the kernel hands out ports, so that no connection takes it meanwhile.
fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..32_000));
    ports.find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()).unwrap()
}

fn configuration(dir: &Path) -> String {
    let (dir, user) = (dir.display(), fabcheck::hosts::own_user());
    let hostname = rustix::system::uname().nodename().to_string_lossy().into_owned();
    // The daemons listen either on the address of this machine's name or on all.
    let own = (hostname.as_str(), 0).to_socket_addrs().into_iter().flatten().find(|address| address.is_ipv4());
    let (address, listen) = match own.map(|own| own.ip()).filter(|ip| ip.is_loopback()) {
        Some(ip) => (ip, "CommunicationParameters=NoInAddrAny,NoCtldInAddrAny"),
        None => (Ipv4Addr::LOCALHOST.into(), ""),
    };
    let (hostname, port) = (hostname.split('.').next().unwrap(), free_port());
    let node = |(name, _, feature)| {
        format!("NodeName={name} NodeHostname={hostname} NodeAddr={address} Port={} Features={feature}\n", free_port())
    };
    let members =
        |partition| NODES.iter().filter(|node| node.1 == partition).map(|node| node.0).collect::<Vec<_>>().join(",");
    let (nodes, main, gpu) = (NODES.map(node).concat(), members("main"), members("gpu"));
    format!(
        "ClusterName=test
SlurmctldHost={hostname}({address})
SlurmctldPort={port}
{listen}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={dir}/munge.socket
StateSaveLocation={dir}/state
SlurmctldPidFile={dir}/slurmctld.pid
SlurmdPidFile={dir}/%n.pid
SlurmdSpoolDir={dir}/%n
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1
MailProg=/bin/true
ReturnToService=2
{nodes}PartitionName=main Nodes={main} Default=YES
PartitionName=gpu Nodes={gpu}
"
    )
}

impl Cluster {
    /// `prepare` may start a lab, whose processes then count as idle ones.
    pub fn start(prepare: impl FnOnce(&Sandbox)) -> Self {
        let mut cluster = Self { daemons: Vec::new(), idle: Vec::new(), sandbox: Sandbox::new() };
        prepare(&cluster.sandbox);
        let dir = cluster.sandbox.path("slurm");
        cluster.sandbox.write("slurm/slurm.conf", configuration(&dir));
        let key = cluster.sandbox.write("slurm/munge.key", std::array::from_fn::<u8, 128, _>(|_| fastrand::u8(..)));
        fs::set_permissions(key, fs::Permissions::from_mode(0o600)).unwrap();

        let file = |(option, name)| format!("--{option}={}/munge.{name}", dir.display());
        let files = [("socket", "socket"), ("key-file", "key"), ("pid-file", "pid"), ("seed-file", "seed")].map(file);
        cluster.daemon("munged", &[&["--foreground", "--force"], &files.each_ref().map(String::as_str)[..]].concat());
        wait_until("munged listens", || dir.join("munge.pid").exists());
        cluster.daemon("slurmctld", &["-D"]);
        wait_until("slurmctld answers", || cluster.sandbox.read("slurm/slurmctld.log").contains("Running as primary"));
        for (name, ..) in NODES {
            cluster.daemon("slurmd", &["-D", "-N", name]);
        }
        wait_until("the nodes are idle", || cluster.ask("sinfo -hN -o %T") == ["idle"; NODES.len()]);
        cluster.idle = cluster.sandbox.processes().into_iter().map(|(pid, _)| pid).collect();
        cluster
    }

    fn daemon(&mut self, name: &str, args: &[&str]) {
        let log = File::options().create(true).append(true).open(self.sandbox.path(&format!("slurm/{name}.log")));
        let mut command = self.program(find(name).unwrap().to_str().unwrap());
        self.daemons.push(command.args(args).stdout(Stdio::null()).stderr(log.unwrap()).spawn().unwrap());
    }

    /// `program`, which knows this cluster and no other.
    pub fn program(&self, program: &str) -> Command {
        let mut command = self.sandbox.program(program);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("SLURM_") || name.starts_with("SALLOC_"))
        {
            command.env_remove(name);
        }
        command.env("SLURM_CONF", self.sandbox.path("slurm/slurm.conf")).stdin(Stdio::null());
        command
    }

    /// The lines that one of Slurm's commands prints.
    pub fn ask(&self, line: &str) -> Vec<String> {
        let words: Vec<_> = line.split(' ').collect();
        let said = Said::from(self.program(words[0]).args(&words[1..]).output().unwrap());
        said.expect(0, &[]).stdout.lines().map(str::to_owned).collect()
    }

    /// What runs besides the daemons.
    pub fn extra_processes(&self) -> Vec<(i32, String)> {
        self.sandbox.processes().into_iter().filter(|(pid, _)| !self.idle.contains(pid)).collect()
    }

    #[track_caller]
    pub fn wait_until_empty(&self) {
        wait_until("the queue is empty", || self.ask("squeue -h").is_empty());
        wait_until("no process is left", || self.extra_processes().is_empty());
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("running: {:#?}", self.extra_processes());
            for name in ["munged", "slurmctld", "slurmd"] {
                eprintln!(
                    "{}",
                    fs::read_to_string(self.sandbox.path(&format!("slurm/{name}.log"))).unwrap_or_default()
                );
            }
            let _ = self.program("scancel").arg("--me").status();
        }
        for mut daemon in self.daemons.drain(..).rev() {
            let _ = daemon.kill().and_then(|()| daemon.wait());
        }
    }
}
