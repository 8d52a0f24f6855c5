//! The faults, and how each is brought about. Only processes of the trial's own lab are signalled.

use std::fs;
use std::process::{Child, Command};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::common::namespace::Namespace;
use crate::common::{Said, Sandbox, wait_until};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// SIGKILL for a process whose command line holds this.
    Kill(&'static str),
    KillBothAgents,
    KillSshSession,
    /// The connection stays open, and nothing comes through it.
    FreezeSshSession,
    SignalFabcheck,
    CutNetwork,
    FullDisk,
    /// The hosts' homes are mounted with this option.
    Home(&'static str),
    NoisyLogin,
    Flood,
    TwoRuns,
    Device(&'static str),
}

use Fault::*;

pub const FAULTS: [Fault; 26] = [
    Kill(" start "),
    Kill(" serve "),
    Kill("sshd: /"),
    Kill(" keep "),
    Kill(" --listen "),
    Kill(" --connect "),
    KillBothAgents,
    KillSshSession,
    FreezeSshSession,
    SignalFabcheck,
    SignalFabcheck,
    SignalFabcheck,
    CutNetwork,
    FullDisk,
    Home("ro"),
    Home("noexec"),
    NoisyLogin,
    Flood,
    TwoRuns,
    Device("reorder: 0.5, rnr: 0.3"),
    Device("read-error: 1"),
    Device("corrupt: 1"),
    Device("unresponsive: 4"),
    Device("counter-reset: true"),
    Device("counter-stale: true"),
    Device("foreign-traffic: 1500ms"),
];

impl Fault {
    pub fn needs_namespaces(self) -> bool {
        matches!(self, CutNetwork | FullDisk | Home(_))
    }

    /// Whether only the heartbeat can tell the agent that it is alone.
    pub fn silences(self) -> bool {
        matches!(self, CutNetwork | FreezeSshSession)
    }

    /// Whether the true cases must pass, or must not, where that does not depend on the moment.
    pub fn must_hold(self) -> Option<bool> {
        match self {
            Home(_) | NoisyLogin | Flood | TwoRuns => Some(true),
            Device(faults) => Some(faults.starts_with("reorder")),
            _ => None,
        }
    }
}

/// A lab, made ready for one fault.
pub struct Scene<'a> {
    sandbox: &'a Sandbox,
    fault: Fault,
    /// Where the lab runs, and where fabcheck does if that is elsewhere.
    namespaces: Vec<Namespace>,
    frozen: Option<Pid>,
    pub device_faults: String,
    pub extra_case: Option<&'static str>,
}

impl<'a> Scene<'a> {
    pub fn set(sandbox: &'a Sandbox, fault: Fault, heartbeat: Duration, random: &mut fastrand::Rng) -> Self {
        let kinds: &[&str] = match fault {
            CutNetwork => &["--net", "--net"],
            FullDisk | Home(_) => &["--mount"],
            _ => &[],
        };
        let namespaces = kinds.iter().map(|kind| Namespace::new(kind)).collect();
        let mut scene =
            Self { sandbox, fault, namespaces, frozen: None, device_faults: String::new(), extra_case: None };
        fs::create_dir(sandbox.path("disk")).unwrap();
        if fault == CutNetwork {
            // The lab's loopback addresses are routed over a veth pair, from where fabcheck runs.
            let routed = "echo 1 > /proc/sys/net/ipv4/conf/wire/route_localnet && ip link set wire up && ip addr add";
            let far = scene.namespaces[1].id();
            scene.shell(0, &format!("ip link set lo up && ip link add wire type veth peer name wire netns {far} && {routed} 192.0.2.1/24 dev wire"));
            scene.shell(1, &format!("{routed} 192.0.2.2/24 dev wire && ip route add 127.0.0.0/24 via 192.0.2.1"));
        }
        scene.shell(0, &format!("'{}' lab up --dir lab", env!("CARGO_BIN_EXE_fabcheck")));
        let limits = format!(
            "defaults:\n  heartbeat: {heartbeat:?}\n  connect_timeout: {}s\n",
            if fault.silences() { 3 } else { 30 }
        );
        sandbox.write("lab/hosts.yaml", sandbox.read("lab/hosts.yaml").replace("defaults:\n", &limits));
        let each_home =
            |script: &str| scene.shell(0, &format!("for home in fabcheck-lab-*/*/home; do {script} || exit; done"));
        match fault {
            FullDisk => scene.shell(0, &format!("mount -t tmpfs -o size={}k none disk", 4 * random.u32(1..16))),
            // The agent then falls back on /tmp, which must be the trial's own.
            Home(option) => each_home(&format!(
                "echo \"export TMPDIR=$PWD/disk\" | tee -a $home/.bashrc $home/../accelerators.bash && mount --bind $home $home && mount -o remount,bind,{option} $home"
            )),
            NoisyLogin => each_home(
                r"echo 'head -c 99999 /dev/urandom; printf Welcome; echo no module >&2' | tee -a $home/.profile $home/.bashrc $home/../accelerators.bash",
            ),
            Flood => {
                scene.extra_case =
                    Some("{name: flood, command: [sh, -c, 'yes | head -c 30000000; yes | head -c 30000000 >&2']}")
            }
            Device(faults) => scene.device_faults = format!("seed: {}, {faults}", random.u32(..)),
            _ => {}
        }
        scene
    }

    fn within(&self, namespace: usize, program: &str) -> Command {
        let namespace = self.namespaces.get(namespace).or(self.namespaces.last());
        namespace.map_or_else(|| self.sandbox.program(program), |own| own.enter(self.sandbox, program))
    }

    fn shell(&self, namespace: usize, script: &str) {
        Said::from(self.within(namespace, "sh").args(["-c", script]).output().unwrap()).expect(0, &[]);
    }

    pub fn fabcheck(&self, args: &[&str]) -> Command {
        let mut command = self.within(1, env!("CARGO_BIN_EXE_fabcheck"));
        command.args(args);
        command
    }

    pub fn read(&self, name: &str) -> Option<String> {
        let said = Said::from(self.within(1, "cat").arg(name).output().unwrap());
        (said.status == Some(0)).then_some(said.stdout)
    }

    /// Brings the fault about, after a random wait of less than `latest`. False if the run or the
    /// victim had ended by then.
    pub fn strike(&mut self, run: &mut Child, latest: Duration, random: &mut fastrand::Rng) -> bool {
        let mark = match self.fault {
            Kill(mark) => mark,
            KillBothAgents => " serve ",
            KillSshSession | FreezeSshSession | CutNetwork => " start ",
            SignalFabcheck => " run ",
            // `set` has put the others in place.
            _ => return true,
        };
        std::thread::sleep(latest.mul_f64(random.f64()));
        let mut victim = None;
        wait_until("there is a process to strike", || {
            let found: Vec<_> = self.sandbox.processes().into_iter().filter(|(_, line)| line.contains(mark)).collect();
            victim = random.choice(found).map(|(pid, _)| pid);
            victim.is_some() || run.try_wait().unwrap().is_some()
        });
        let Some(victim) = victim else { return false };
        let signal =
            |pid: Option<i32>, signal| pid.and_then(Pid::from_raw).filter(|pid| kill_process(*pid, signal).is_ok());
        match self.fault {
            CutNetwork => {
                self.shell(0, "ip link set wire down");
                run.try_wait().unwrap().is_none()
            }
            SignalFabcheck => {
                let chosen = random.choice([Signal::KILL, Signal::KILL, Signal::TERM, Signal::INT]).unwrap();
                signal(Some(run.id() as i32), chosen).is_some()
            }
            KillSshSession => signal(parent(victim, "sshd"), Signal::KILL).is_some(),
            FreezeSshSession => {
                self.frozen = signal(parent(victim, "sshd"), Signal::STOP);
                self.frozen.is_some()
            }
            KillBothAgents => {
                let killed = [parent(victim, "fabcheck-agent"), Some(victim)].map(|pid| signal(pid, Signal::KILL));
                killed.iter().all(Option::is_some)
            }
            _ => signal(Some(victim), Signal::KILL).is_some(),
        }
    }
}

impl Drop for Scene<'_> {
    fn drop(&mut self) {
        self.frozen.into_iter().for_each(|pid| kill_process(pid, Signal::CONT).unwrap_or_default());
    }
}

/// The parent of `pid`, if it is the program expected, and not one that adopted an orphan.
fn parent(pid: i32, program: &str) -> Option<i32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let parent: i32 = status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())?;
    fs::read_to_string(format!("/proc/{parent}/comm")).ok()?.starts_with(program).then_some(parent)
}
