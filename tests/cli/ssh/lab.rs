//! A lab whose keys, and the files by which it is reached, a test may change.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use fabcheck::spec::hosts::{HostSource, HostSpec};
use serde_json::{Value, json};

use crate::common::{Said, Sandbox, wait_until};

pub struct Lab {
    ssh_agent: Option<Child>,
    pub sandbox: Sandbox,
    pub a: HostSpec,
    pub b: HostSpec,
    /// The processes that are there when nothing runs.
    idle: Vec<i32>,
}

impl Lab {
    pub fn up() -> Self {
        let sandbox = Sandbox::new();
        sandbox.lab_up(&[]);
        Self::of(sandbox)
    }

    /// The lab that is up in `sandbox`.
    pub fn of(sandbox: Sandbox) -> Self {
        let Ok(HostSource::Hosts(hosts)) = HostSource::load(&sandbox.path("lab/hosts.yaml")) else {
            panic!("no lab is up")
        };
        sandbox.write("suite.yaml", "cases: [{name: trivial, client_command: ['true']}]");
        let idle = sandbox.processes().into_iter().map(|(pid, _)| pid).collect();
        Self { ssh_agent: None, a: hosts.hosts["a"].clone(), b: hosts.hosts["b"].clone(), idle, sandbox }
    }

    /// A file of the lab's own, such as `user_key.pub`, which is its authorized_keys.
    pub fn state(&self, name: &str) -> PathBuf {
        self.a.identity.as_ref().unwrap().with_file_name(name)
    }

    /// Host `a` as known_hosts names it.
    pub fn entry(&self) -> String {
        format!("[{}]:{}", self.a.address(), self.a.port.unwrap())
    }

    pub fn tool(&self, program: &str, args: &[&str]) {
        Said::from(self.with_agent(self.sandbox.program(program)).args(args).output().unwrap()).expect(0, &[]);
    }

    /// Makes a key in the sandbox, and returns its public half.
    pub fn new_key(&self, name: &str, options: &[&str]) -> String {
        fs::create_dir_all(self.sandbox.path(name).parent().unwrap()).unwrap();
        self.tool("ssh-keygen", &[&["-q", "-t", "ed25519", "-N", "", "-f", name], options].concat());
        self.sandbox.read(&format!("{name}.pub"))
    }

    /// Lets in these keys and no others.
    pub fn authorize(&self, keys: &str) {
        fs::write(self.state("user_key.pub"), keys).unwrap();
    }

    pub fn start_ssh_agent(&mut self) {
        let mut command = self.sandbox.program("ssh-agent");
        let agent = command.arg("-Da").arg(self.sandbox.path("agent")).stdout(Stdio::null()).spawn().unwrap();
        self.idle.push(agent.id() as i32);
        self.ssh_agent = Some(agent);
        wait_until("ssh-agent listens", || self.sandbox.path("agent").exists());
    }

    fn with_agent(&self, mut command: Command) -> Command {
        command.envs(self.ssh_agent.iter().map(|_| ("SSH_AUTH_SOCK", self.sandbox.path("agent"))));
        command
    }

    /// The keys that reach host `a`, with `changes`.
    pub fn host(&self, changes: Value) -> Value {
        let a = &self.a;
        let mut host =
            json!({"address": a.address, "port": a.port, "identity": a.identity, "known_hosts": a.known_hosts});
        host.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        host
    }

    pub fn command(&self, host: &Value) -> Command {
        self.sandbox.write("hosts.yaml", json!({"hosts": {"a": host}}).to_string());
        self.with_agent(self.sandbox.command(&["run", "suite.yaml"]))
    }

    /// Runs a trivial case on `host`, and checks that nothing is left.
    #[track_caller]
    pub fn run(&self, host: &Value) -> Said {
        let said = self.command(host).output().unwrap().into();
        self.wait_until_idle();
        said
    }

    /// Checks that both transports let host `a` in with `changes`.
    #[track_caller]
    pub fn admits(&self, changes: Value) {
        self.on_both(changes, |said| said.expect(0, &["1 passed"]));
    }

    /// Checks that both transports fail with status 3 and one message, which holds `parts`.
    #[track_caller]
    pub fn refuses(&self, changes: Value, parts: &[&str]) {
        self.on_both(changes, |said| {
            assert!(said.stderr.starts_with("error: host a: ") && said.stderr.lines().count() <= 2, "{said:?}");
            said.expect(3, parts)
        });
    }

    fn on_both(&self, changes: Value, check: impl Fn(&Said) -> &Said) {
        let mut host = self.host(changes);
        for transport in ["ssh2", "openssh"] {
            host["transport"] = transport.into();
            println!("{host}");
            check(&self.run(&host));
        }
    }

    pub fn extra_processes(&self) -> Vec<(i32, String)> {
        self.sandbox.processes().into_iter().filter(|(pid, _)| !self.idle.contains(pid)).collect()
    }

    /// sshd's process for a session ends a moment after its connection.
    #[track_caller]
    pub fn wait_until_idle(&self) {
        wait_until("no process is left", || self.extra_processes().is_empty());
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let _ = self.ssh_agent.as_mut().map(|agent| agent.kill().and_then(|()| agent.wait()));
    }
}
