//! Network and mount namespaces.

use std::fs;
use std::process::{Child, Command, Stdio};

use super::{Sandbox, wait_until};

/// A process that keeps namespaces alive for as long as its stdin is open.
pub struct Namespace(Child);

impl Namespace {
    pub fn new(kind: &str) -> Self {
        let child = Command::new("unshare").args([kind, "cat"]).stdin(Stdio::piped()).spawn().unwrap();
        wait_until("the namespace is made", || {
            fs::read_to_string(format!("/proc/{}/comm", child.id())).unwrap() == "cat\n"
        });
        Self(child)
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn enter(&self, sandbox: &Sandbox, program: &str) -> Command {
        let mut command = sandbox.program("nsenter");
        command.args(["--net", "--mount", "--target", &self.id().to_string()]);
        // nsenter's own --wd would name the folder as it is outside the namespace.
        command.args(["env", "-C"]).arg(sandbox.dir()).arg(program);
        command
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}
