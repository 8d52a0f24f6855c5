//! What the agent tells about its host when greeted, the login environment included.

use std::fs;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use fabcheck_agent::sysfs;
use fabcheck_agent::wire::{Env, Facts, Hello};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::scratch::Scratch;

const AGENT_VAR: &str = "FABCHECK_LOGIN_AGENT";
const FILE_VAR: &str = "FABCHECK_LOGIN_FILE";

pub fn gather(hello: &Hello) -> io::Result<Facts> {
    let snapshot =
        sysfs::snapshot(&hello.sysfs).map_err(|e| io::Error::other(format!("cannot read the sysfs root {e}")))?;
    let product = fs::read_to_string(hello.sysfs.join("class/dmi/id/product_name"));
    let env = hello.login_ms.map_or_else(|| Ok(own_env()), |limit| log_in(Duration::from_millis(limit)))?;
    Ok(Facts {
        hostname: sysfs::hostname(),
        arch: std::env::consts::ARCH.to_owned(),
        kernel: rustix::system::uname().release().to_string_lossy().into_owned(),
        identity: sysfs::identity(&hello.sysfs)?,
        network: crate::reach::network(),
        tick_us: sysfs::tick().as_micros() as u64,
        memlock_bytes: getrlimit(Resource::Memlock).current,
        product: product.ok().map(|name| name.trim().to_owned()),
        emulated: snapshot.devices.values().any(|device| device.emulated),
        env,
    })
}

fn own_env() -> Env {
    let pairs =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    pairs.filter(|(name, _)| name != AGENT_VAR && name != FILE_VAR).collect()
}

/// The other end of [`log_in`]. It writes to a file, since profiles print what they like.
pub fn print_env() -> io::Result<()> {
    let Rlimit { current, maximum } = getrlimit(Resource::Memlock);
    fs::write(std::env::var_os(FILE_VAR).unwrap_or_default(), serde_json::to_vec(&(own_env(), current, maximum))?)
}

/// Users' paths come from profiles and modules, which only a login shell reads. So may their limit of locked memory,
/// which this process takes over for the programs that it starts.
fn log_in(limit: Duration) -> io::Result<Env> {
    let shell = std::env::var("SHELL").unwrap_or_else(|_| "/bin/sh".to_owned());
    let (file, stderr) = (Scratch::new()?, Scratch::new()?);
    let mut command = Command::new(&shell);
    // csh takes -l only as its sole argument.
    if shell.ends_with("csh") {
        command.arg0("-csh");
    } else {
        command.arg("-l");
    }
    command.args(["-c", &format!("exec \"${AGENT_VAR}\" print-env")]);
    command.env(AGENT_VAR, std::env::current_exe()?).env(FILE_VAR, file.path());
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(fs::File::create(stderr.path())?).spawn()?;
    let (done, ended) = mpsc::channel();
    thread::spawn(move || done.send(child.wait()));
    let what = match ended.recv_timeout(limit) {
        Err(_) => format!("did not finish within {limit:?} (a longer `connect_timeout` gives it more)"),
        Ok(status) => match serde_json::from_slice(&file.contents(16 << 20)?) {
            Ok((env, current, maximum)) => {
                // If this fails, the facts have the limit that holds instead.
                let _ = setrlimit(Resource::Memlock, Rlimit { current, maximum });
                return Ok(env);
            }
            Err(_) => format!("ended without running its command ({})", status?),
        },
    };
    let said = String::from_utf8_lossy(&stderr.contents(1 << 20)?).into_owned();
    let said = said.trim().lines().next_back().map(|line| format!(": {line:.300}")).unwrap_or_default();
    Err(io::Error::other(format!(
        "the login shell ({shell} -l) {what}{said}\n  Mend the profile, or set `login: false` for this host."
    )))
}
