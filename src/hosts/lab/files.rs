//! The files by which the lab is reached: a hosts file for fabcheck, and a configuration for ssh.

use std::fmt::Write;
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::host::LabHost;
use super::sshd::{self, HOST_KEY, USER_KEY};
use crate::base::quote::shell_line;
use crate::hosts::own_user;

pub const HOSTS: &str = "hosts.yaml";
pub const SSH_CONFIG: &str = "ssh_config";
/// An ssh that knows the lab, for tools that take no `-F`.
pub const SSH: &str = "bin/ssh";
const KNOWN_HOSTS: &str = "known_hosts";

pub fn write_known_hosts(lab: &[LabHost], state: &Path) -> io::Result<()> {
    let key = fs::read_to_string(state.join(format!("{HOST_KEY}.pub")))?;
    let lines: String = lab.iter().map(|host| format!("[{}]:{} {key}", host.address, host.sshd.port)).collect();
    fs::write(state.join(KNOWN_HOSTS), lines)
}

pub fn write(lab: &[LabHost], state: &Path, dir: &Path) -> io::Result<()> {
    let state = state.display();
    let user = serde_json::to_string(own_user())?;
    // What the user has configured for `Host *` is not meant for the lab.
    let mut hosts = format!(
        "# The lab's hosts. Their EFA devices are emulated.\ndefaults:\n  user: {user}\n  identity: {state}/{USER_KEY}\n  known_hosts: {state}/{KNOWN_HOSTS}\n  ssh_config: none\nhosts:\n"
    );
    let mut ssh = String::new();
    for host in lab {
        let (name, address, port) = (&host.name, host.address, host.sshd.port);
        let instance_type: String =
            host.model.instance_type.iter().map(|name| format!(", instance_type: {name:?}")).collect();
        let _ = writeln!(
            hosts,
            "  {name}: {{address: {address}, port: {port}, sysfs: {}/sys{instance_type}}}",
            host.dir.display()
        );
        let _ = write!(
            ssh,
            "Host {name} {address}\n  HostName {address}\n  Port {port}\n  User {user}\n  IdentityFile {state}/{USER_KEY}\n  IdentitiesOnly yes\n  UserKnownHostsFile {state}/{KNOWN_HOSTS}\n"
        );
    }
    hosts += "pairs:\n";
    for pair in lab.chunks(2) {
        let _ = writeln!(hosts, "  - {{server: {}, client: {}}}", pair[0].name, pair[1].name);
    }
    fs::create_dir_all(dir.join("bin"))?;
    fs::write(dir.join(HOSTS), hosts)?;
    fs::write(dir.join(SSH_CONFIG), ssh)?;
    // Another lab's `bin/ssh` may be on PATH, beside its configuration.
    let real = sshd::find("ssh", |folder| !folder.with_file_name(SSH_CONFIG).exists())?;
    let real = shell_line([real.to_string_lossy()]);
    fs::write(dir.join(SSH), format!("#!/bin/sh\nexec {real} -F {state}/{SSH_CONFIG} \"$@\"\n"))?;
    fs::set_permissions(dir.join(SSH), fs::Permissions::from_mode(0o755))
}
