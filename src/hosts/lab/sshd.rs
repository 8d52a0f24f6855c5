//! One lab host's sshd, with throw-away keys and nothing of the system's configuration.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};

use crate::base::cancel::Cancel;
use crate::base::payload;
use crate::base::temp::SweptDir;
use crate::spec::env::Env;

pub const HOST_KEY: &str = "host_key";
pub const USER_KEY: &str = "user_key";
const START_LIMIT: Duration = Duration::from_secs(30);
const CURE: &str = "Install OpenSSH's server and client (Debian: openssh-server)";

pub struct Sshd {
    pub port: u16,
    /// sshd's parent, which kills it and every session on SIGTERM, or when the lab's folder is to go.
    guard: Option<Child>,
}

/// sshd starts a session in the account's real home, whatever `HOME` is. This script moves it to the host's.
const ENTER: &str = r#"cd "$HOME" || exit
[ -z "${SSH_ORIGINAL_COMMAND+set}" ] && exec "$SHELL" -l
exec "$SHELL" -c "$SSH_ORIGINAL_COMMAND"
"#;

/// Makes the files that all hosts share.
pub fn prepare(state: &Path) -> io::Result<()> {
    fs::write(state.join("enter"), ENTER)?;
    for key in [HOST_KEY, USER_KEY] {
        let made = Command::new("ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "", "-C", "fabcheck-lab", "-f"])
            .arg(state.join(key))
            .output();
        let made = made.map_err(|e| io::Error::other(format!("cannot run ssh-keygen: {e}. {CURE}")))?;
        if !made.status.success() {
            return Err(io::Error::other(format!(
                "ssh-keygen failed: {}",
                String::from_utf8_lossy(&made.stderr).trim()
            )));
        }
    }
    Ok(())
}

/// The first `name` on PATH, or in the system's folders. sshd must be started by its full path.
pub fn find(name: &str, may_be_in: fn(&Path) -> bool) -> io::Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path)
        .filter(|dir| dir.is_absolute())
        .chain(["/usr/sbin", "/sbin", "/usr/local/sbin", "/usr/bin"].map(PathBuf::from));
    let mut found = folders.filter(|dir| may_be_in(dir)).map(|dir| dir.join(name));
    found.find(|file| file.is_file()).ok_or_else(|| io::Error::other(format!("{name} was not found. {CURE}")))
}

impl Sshd {
    pub fn start(state: &SweptDir, dir: &Path, address: Ipv4Addr, env: &Env, cancel: &Cancel) -> io::Result<Self> {
        let (config, log) = (dir.join("sshd_config"), dir.join("sshd.log"));
        let mut said = String::new();
        // Another try is for a port taken meanwhile, or for a folder that sshd has asked for.
        for _ in 0..5 {
            let port = TcpListener::bind((address, 0))?.local_addr()?.port();
            fs::write(&config, configuration(state.path(), address, port, env))?;
            let mut command = Command::new(state.path().join(payload::AGENT.file));
            command.arg("guard").arg(find("sshd", |_| true)?).args(["-D", "-e", "-f"]).arg(&config);
            command.env_clear().current_dir("/").process_group(0).stdout(Stdio::null()).stderr(File::create(&log)?);
            command.stdin(state.lifeline()?);
            let mut sshd = Self { port, guard: Some(spawn(&mut command)?) };
            let began = Instant::now();
            let mut ended = false;
            while !ended && began.elapsed() < START_LIMIT {
                cancel.sleep(Duration::from_millis(2)).map_err(io::Error::other)?;
                ended = sshd.guard.as_mut().is_none_or(|guard| !matches!(guard.try_wait(), Ok(None)));
                said = fs::read_to_string(&log)?;
                if said.contains("Server listening on") {
                    tracing::debug!(%address, port, "a lab host's sshd listens");
                    return Ok(sshd);
                }
            }
            // As root, sshd confines itself to an empty folder that only a system service creates.
            match said.lines().find_map(|line| line.strip_prefix("Missing privilege separation directory: ")) {
                Some(folder) => std::os::unix::fs::DirBuilderExt::mode(fs::DirBuilder::new().recursive(true), 0o755)
                    .create(folder.trim())?,
                None if said.contains("Address already in use") => {}
                None => break,
            }
        }
        Err(io::Error::other(format!("sshd said: {}", said.trim())))
    }

    pub fn ask_to_end(&mut self) {
        if let Some(guard) = &mut self.guard
            && matches!(guard.try_wait(), Ok(None))
        {
            let _ = kill_process(Pid::from_child(guard), Signal::TERM);
        }
    }

    /// The process that ends it on SIGTERM.
    pub fn id(&self) -> Option<u32> {
        self.guard.as_ref().map(Child::id)
    }

    /// Lets it run on when this is dropped.
    pub fn detach(&mut self) {
        self.guard = None;
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.ask_to_end();
        self.guard.iter_mut().for_each(|guard| drop(guard.wait()));
    }
}

/// A program just written is busy for as long as a child that another thread has forked, and that
/// has not yet run its own program, holds the file open.
fn spawn(command: &mut Command) -> io::Result<Child> {
    let began = Instant::now();
    loop {
        match command.spawn() {
            Err(e) if e.kind() == io::ErrorKind::ExecutableFileBusy && began.elapsed() < START_LIMIT => {
                std::thread::yield_now()
            }
            result => return result,
        }
    }
}

fn configuration(state: &Path, address: Ipv4Addr, port: u16, env: &Env) -> String {
    let state = state.display();
    let quoted =
        env.iter().map(|(name, value)| format!("\"{name}={}\"", value.replace('\\', "\\\\").replace('"', "\\\"")));
    let env = quoted.collect::<Vec<_>>().join(" ");
    // Without PAM, sshd refuses an account whose password is locked, as root's often is.
    let locked = geteuid().is_root()
        && fs::read_to_string("/etc/shadow").is_ok_and(|shadow| shadow.lines().any(|line| line.starts_with("root:!")));
    let pam = if locked { "UsePAM yes\n" } else { "" };
    format!(
        "ListenAddress {address}:{port}
HostKey {state}/{HOST_KEY}
AuthorizedKeysFile {state}/{USER_KEY}.pub
AuthenticationMethods publickey
PermitRootLogin prohibit-password
StrictModes no
PermitUserRC no
PidFile none
MaxStartups 256
ForceCommand exec /bin/sh {state}/enter
SetEnv {env}
{pam}"
    )
}
