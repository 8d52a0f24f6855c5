//! What the user's ssh configuration asks for a host.
//!
//! Only ssh reads `Match`, `Include` and its tokens exactly, so it is asked (`ssh -G`), and its
//! answer is held against the one that it gives without the configuration.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};

use super::account::home_is_moved;
use crate::base::cancel::Cancel;
use crate::hosts::pipe::{self, Pipe};
use crate::spec::hosts::{HostSpec, expand_home};

const OWN_FILE: &str = "~/.ssh/config";
const SYSTEM_FILE: &str = "/etc/ssh/ssh_config";
const SYSTEM_FOLDER: &str = "/etc/ssh/ssh_config.d";
/// Holds only choices of algorithms, on Red Hat's systems.
const POLICY_FOLDER: &str = "/etc/crypto-policies";
const NO_FILE: &str = "/dev/null";

/// The keywords that the ssh2 transport obeys.
const OBEYED: &str = "host hostname port user identityfile identitiesonly userknownhostsfile globalknownhostsfile";
/// Those that have no bearing on one unattended command, or that fabcheck has its own keys for.
const IRRELEVANT: &str = "addkeystoagent batchmode checkhostip clearallforwardings compression connecttimeout \
    controlmaster controlpersist dynamicforward escapechar exitonforwardfailure fingerprinthash forwardagent \
    forwardx11 forwardx11timeout forwardx11trusted hashknownhosts ignoreunknown ipqos kbdinteractiveauthentication \
    localcommand localforward loglevel numberofpasswordprompts passwordauthentication permitlocalcommand \
    remotecommand remoteforward requesttty serveralivecountmax serveraliveinterval tcpkeepalive updatehostkeys \
    visualhostkey xauthlocation";
/// What distributions put in the system's file. It does not count as the user's wish.
const STOCK: &str = "host match sendenv gssapiauthentication gssapidelegatecredentials gssapikexalgorithms \
    ciphers macs kexalgorithms hostkeyalgorithms pubkeyacceptedalgorithms pubkeyacceptedkeytypes \
    hostbasedacceptedalgorithms casignaturealgorithms requiredrsasize";

type Keywords = BTreeMap<String, Vec<String>>;

#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// The file to give as `-F`, if ssh would not find it by itself.
    file: Option<PathBuf>,
    all: Keywords,
    /// Those that the configuration has changed.
    asked: Keywords,
}

fn is_among(list: &str, keyword: &str) -> bool {
    list.split_whitespace().any(|listed| listed.eq_ignore_ascii_case(keyword))
}

fn is_stock(text: &str) -> bool {
    // An included file is looked at only if it is in the system's folder.
    let is_usual = |file: &str| {
        let file = Path::new(SYSTEM_FILE).with_file_name(file.trim_matches('"'));
        file.parent() == Some(SYSTEM_FOLDER.as_ref()) || file.starts_with(POLICY_FOLDER)
    };
    text.lines().all(|line| {
        let mut words = line.split([' ', '\t', '=']).filter(|word| !word.is_empty());
        match words.next() {
            Some(keyword) if keyword.eq_ignore_ascii_case("include") => words.all(is_usual),
            Some(keyword) => keyword.starts_with('#') || is_among(STOCK, keyword) || is_among(IRRELEVANT, keyword),
            None => true,
        }
    })
}

fn system_is_stock() -> bool {
    static STOCK: LazyLock<bool> = LazyLock::new(|| {
        let included = fs::read_dir(SYSTEM_FOLDER).into_iter().flatten().flatten().map(|entry| entry.path());
        included.chain([SYSTEM_FILE.into()]).all(|file| is_stock(&fs::read_to_string(file).unwrap_or_default()))
    });
    *STOCK
}

/// The user's file and then the system's as one, since `-F` turns the system's off. It is kept in
/// memory, so that nothing is left behind.
fn joined_file() -> Option<&'static Path> {
    static JOINED: LazyLock<io::Result<(File, PathBuf)>> = LazyLock::new(|| {
        let mut file = File::from(memfd_create("ssh_config", MemfdFlags::CLOEXEC)?);
        io::copy(&mut File::open(expand_home(OWN_FILE.as_ref()))?, &mut file)?;
        writeln!(file, "\nHost *\nInclude {SYSTEM_FILE}")?;
        let path = fs::canonicalize("/proc/self/fd")?.join(file.as_raw_fd().to_string());
        Ok((file, path))
    });
    JOINED.as_ref().ok().map(|(_, path)| path.as_path())
}

/// `text` with the user's file in place of the joined one, which ends with this process.
pub fn for_the_user(text: &str) -> String {
    let own = expand_home(OWN_FILE.as_ref());
    joined_file().map_or_else(|| text.to_owned(), |file| text.replace(&*file.to_string_lossy(), &own.to_string_lossy()))
}

pub fn cannot_run(e: &io::Error) -> String {
    format!("cannot run ssh: {e}\n  Install OpenSSH's client (Debian: openssh-client).")
}

fn evaluate(options: &[OsString], destination: &str, limit: Duration, cancel: &Cancel) -> Result<Keywords, String> {
    let mut ssh = Command::new("ssh");
    ssh.args(["-G", "-T"]).args(options).args(["--", destination]);
    // Dropping the carrier ends a `Match exec` that hangs.
    let Pipe { mut stream, mut stderr, carrier: _carrier, .. } = pipe::through(&mut ssh).map_err(|e| cannot_run(&e))?;
    let output = pipe::interruptibly(cancel, move || {
        let mut output = Vec::new();
        stream.set_read_timeout(Some(limit)).and_then(|()| stream.read_to_end(&mut output)).map_err(|_| {
            let cure = "Look for a slow `Match exec` or name lookup in it.";
            format!("ssh did not read its configuration within {limit:?} (`connect_timeout`)\n  {cure}")
        })?;
        Ok(output)
    })?;
    if output.is_empty() {
        stderr.interpret_with(|said| Some(for_the_user(said.lines().next()?.trim())));
        let cause = stderr.explain("it gave no answer");
        return Err(format!("ssh cannot read its configuration: {cause}\n  Mend it, or set `ssh_config: none`."));
    }
    let mut keywords = Keywords::new();
    for (keyword, value) in String::from_utf8_lossy(&output).lines().filter_map(|line| line.split_once(' ')) {
        keywords.entry(keyword.to_owned()).or_default().push(value.to_owned());
    }
    Ok(keywords)
}

/// What ssh does when the user has configured nothing.
fn unconfigured(with_system: bool, limit: Duration, cancel: &Cancel) -> Result<Keywords, String> {
    static ANSWERS: Mutex<[Option<Keywords>; 2]> = Mutex::new([None, None]);
    let file = if with_system { SYSTEM_FILE } else { NO_FILE };
    match &mut ANSWERS.lock().unwrap_or_else(PoisonError::into_inner)[usize::from(with_system)] {
        Some(answer) => Ok(answer.clone()),
        none => Ok(none.insert(evaluate(&["-F".into(), file.into()], "localhost", limit, cancel)?).clone()),
    }
}

impl Settings {
    /// Runs nothing where there is no configuration.
    pub fn of(spec: &HostSpec, cancel: &Cancel) -> Result<Self, String> {
        let own = expand_home(OWN_FILE.as_ref());
        let file = match &spec.ssh_config {
            Some(file) if file == Path::new("none") => {
                return Ok(Self { file: Some(NO_FILE.into()), ..Self::default() });
            }
            Some(file) => Some(file.clone()),
            None if own.exists() => home_is_moved().then(|| joined_file().map_or(own, Path::to_owned)),
            None if system_is_stock() => return Ok(Self::default()),
            None => home_is_moved().then(|| SYSTEM_FILE.into()),
        };
        let mut settings = Self { file, ..Self::default() };
        let limit = pipe::connect_timeout(spec);
        settings.all = evaluate(&settings.options(spec), spec.address(), limit, cancel)?;
        let with_system = spec.ssh_config.is_none() && system_is_stock() && Path::new(SYSTEM_FILE).exists();
        let usual = unconfigured(with_system, limit, cancel)?;
        settings.asked = settings.all.clone();
        settings.asked.retain(|keyword, values| usual.get(keyword) != Some(values));
        Ok(settings)
    }

    /// The options that choose the configuration file.
    fn file_options(&self) -> Vec<OsString> {
        // With `$HOME` moved, ssh must not fall back on a file in the other home folder.
        let system = || PathBuf::from(if Path::new(SYSTEM_FILE).exists() { SYSTEM_FILE } else { NO_FILE });
        let file = self.file.clone().or_else(|| home_is_moved().then(system));
        file.into_iter().flat_map(|file| ["-F".into(), file.into()]).collect()
    }

    /// The options that decide which parts of the configuration apply.
    pub fn options(&self, spec: &HostSpec) -> Vec<OsString> {
        let mut options = self.file_options();
        options.extend(spec.user.iter().flat_map(|user| ["-l".into(), user.into()]));
        options.extend(spec.port.iter().flat_map(|port| ["-p".into(), port.to_string().into()]));
        options
    }

    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.all.get(keyword)?.first().map(String::as_str)
    }

    /// The keyword's values, if they are not ssh's defaults.
    pub fn asked(&self, keyword: &str) -> &[String] {
        self.asked.get(keyword).map_or(&[], Vec::as_slice)
    }

    /// The files that a keyword lists on one line, if they are not ssh's defaults.
    pub fn paths(&self, keyword: &str) -> Vec<PathBuf> {
        self.asked(keyword).iter().flat_map(|line| line.split(' ')).map(|file| expand_home(file.as_ref())).collect()
    }

    pub fn has_proxy(&self) -> bool {
        self.asked.contains_key("proxyjump") || self.asked.contains_key("proxycommand")
    }

    /// A keyword that is not known here, as one of a later OpenSSH, counts against libssh2.
    pub fn suit_libssh2(&self) -> bool {
        self.asked.iter().all(|(keyword, values)| match keyword.as_str() {
            "identityfile" => self.asked(keyword).iter().all(|file| expand_home(file.as_ref()).is_file()),
            // A name with a space or a token in it is not found this way, and is left to ssh.
            "userknownhostsfile" | "globalknownhostsfile" => self.paths(keyword).iter().all(|file| file.exists()),
            "stricthostkeychecking" => values[0] == "true",
            // A connection that is open already may be the only way past a second factor.
            "controlpath" => !expand_home(values[0].as_ref()).exists(),
            "sendenv" => values.iter().all(|name| name == "LANG" || name.starts_with("LC_")),
            other => is_among(OBEYED, other) || is_among(IRRELEVANT, other),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_libssh2_can_do_is_left_to_it() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("config");
        for (text, suits) in [
            ("Host a\n HostName 127.0.0.9\n Port 2200\n User me\n ServerAliveInterval 9\n ForwardAgent yes", true),
            ("Host other\n ProxyJump b", true),
            ("Match originalhost a\n StrictHostKeyChecking yes\n ControlPath /nowhere/%C", true),
            ("Host a\n ProxyJump b", false),
            ("Match host a\n ProxyCommand nc %h %p", false),
            ("CertificateFile /nowhere", false),
            ("HostKeyAlias b", false),
            ("IdentityAgent /nowhere", false),
            ("IdentityFile /nowhere/%h", false),
            ("Ciphers aes256-ctr", false),
            ("StrictHostKeyChecking accept-new", false),
            ("SetEnv A=1", false),
        ] {
            fs::write(&file, text).unwrap();
            let spec = HostSpec { ssh_config: Some(file.clone()), ..HostSpec::named("a") };
            let settings = Settings::of(&spec, &Cancel::default()).unwrap();
            assert_eq!(settings.suit_libssh2(), suits, "{text}: {:?}", settings.asked);
        }
    }

    #[test]
    fn a_sites_own_settings_are_told_from_a_distributions() {
        assert!(is_stock(
            "Include /etc/ssh/ssh_config.d/*.conf\n\nHost *\n#  Port 22\n\tSendEnv LANG\n HashKnownHosts=yes"
        ));
        assert!(is_stock(
            "Include ssh_config.d/*\nMatch final all\n Include /etc/crypto-policies/back-ends/openssh.config"
        ));
        assert!(!is_stock("Include /etc/ssh/ssh_config.d/*.conf /opt/site/ssh_config"));
        assert!(!is_stock("Include /etc/ssh/ssh_config.d/site/*"));
        assert!(!is_stock("Host node*\n  HostbasedAuthentication yes"));
    }
}
