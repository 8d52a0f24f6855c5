//! Reads an `ssh` command line, and turns its remote command into an argv for the agent.

use std::sync::LazyLock;

use fabcheck::spec::env::Env;
use regex::Regex;

use crate::shell::{self, Word};

const DEVICES: &str = "/sys/class/infiniband";

/// The `-o` settings that only say how to make a connection, which the engine has already.
const CONNECTION_SETTINGS: [&str; 10] = [
    "batchmode",
    "connect",
    "control",
    "globalknownhostsfile",
    "loglevel",
    "passwordauthentication",
    "serveralive",
    "stricthostkeychecking",
    "tcpkeepalive",
    "userknownhostsfile",
];

/// ssh's options that take a value, by ssh(1).
const OPTIONS_WITH_VALUE: &str = "BbcDEeFIiJLlmOoPpQRSWw";

#[derive(Debug, PartialEq, Eq)]
pub struct Ssh {
    pub host: String,
    pub reads_stdin: bool,
    /// Whether it asks for what only the real ssh can do: a terminal, a forwarding, another port or key.
    pub needs_real_ssh: bool,
    /// The arguments before the command.
    pub options_and_host: Vec<String>,
    /// The command, as the remote shell would get it.
    pub line: String,
}

impl Ssh {
    /// `None` for a call without a command.
    pub fn parse(arguments: &[String]) -> Option<Self> {
        let (mut host, mut reads_stdin, mut needs_real_ssh) = (None, true, false);
        let mut rest = arguments.iter().peekable();
        // ssh takes options on both sides of the host.
        while let Some(word) = rest.next_if(|word| word.starts_with('-') || host.is_none()) {
            match word.strip_prefix('-') {
                None => host = Some(word.clone()),
                Some("-") if host.is_some() => break,
                Some("-") => {}
                Some(letters) => {
                    let (flags, option) =
                        letters.split_at(letters.find(|c| OPTIONS_WITH_VALUE.contains(c)).unwrap_or(letters.len()));
                    reads_stdin &= !flags.contains('n');
                    needs_real_ssh |= !flags.chars().all(|flag| "nqTxa".contains(flag));
                    if let Some((option, joined)) = option.split_at_checked(1) {
                        let value = if joined.is_empty() { rest.next()? } else { joined }.to_ascii_lowercase();
                        let is_known = CONNECTION_SETTINGS.iter().any(|known| value.starts_with(known));
                        needs_real_ssh |= option != "o" || !is_known;
                    }
                }
            }
        }
        let (before, command) = arguments.split_at(arguments.len() - rest.count());
        let line = Some(command.join(" ")).filter(|line| !line.trim().is_empty())?;
        Some(Self { host: host?, reads_stdin, needs_real_ssh, options_and_host: before.to_vec(), line })
    }

    /// From a local shell's line that is one call of ssh.
    pub fn in_line(line: &str) -> Option<Self> {
        let words: Vec<_> = shell::words(line)?.into_iter().map(|word| word.value).collect();
        Self::parse(words.split_first().filter(|(program, _)| *program == "ssh")?.1)
    }
}

/// A remote command, without the login shell that the suites wrap it in: the agent has captured
/// the login environment once.
#[derive(Debug)]
pub struct Remote {
    /// `timeout N`, if that stood before the login shell.
    wrapper: Vec<String>,
    /// The shell that the command named. Otherwise it is the user's.
    shell: Option<String>,
    script: String,
    /// The script's words, if it is a simple command.
    words: Option<Vec<Word>>,
}

impl Remote {
    pub fn parse(line: &str) -> Self {
        let outer = shell::words(line).filter(|words| words.iter().all(|word| word.literal)).unwrap_or_default();
        let outer: Vec<_> = outer.iter().map(|word| word.value.as_str()).collect();
        let (wrapper, shell, script) = match outer[..] {
            [ref wrapper @ .., shell @ ("bash" | "/bin/bash"), "--login" | "-l", "-c", script]
                if matches!(wrapper, [] | ["timeout", _]) =>
            {
                (wrapper, Some(shell), script)
            }
            _ => (&[][..], None, line),
        };
        Self {
            wrapper: wrapper.iter().map(|word| (*word).to_owned()).collect(),
            shell: shell.map(str::to_owned),
            script: script.to_owned(),
            words: shell::words(script),
        }
    }

    /// The words before the program, which are assignments, `env` and `timeout N`, and those from it on.
    fn split(&self) -> (&[Word], &[Word]) {
        let words = self.words.as_deref().unwrap_or_default();
        let mut rest = words;
        loop {
            rest = match rest {
                [first, rest @ ..] if first.assigns().is_some() || first.value == "env" => rest,
                [first, _, rest @ ..] if first.value == "timeout" => rest,
                _ => return words.split_at(words.len() - rest.len()),
            };
        }
    }

    /// The program and its arguments. Empty unless the command is a simple one.
    pub fn program(&self) -> Vec<String> {
        self.split().1.iter().map(|word| word.value.clone()).collect()
    }

    /// What a simple command assigns, before any expansion.
    pub fn assignments(&self) -> Env {
        let assigned = self.split().0.iter().filter_map(|word| word.value.split_once('='));
        assigned.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// Changes the program's arguments. It does nothing unless the command is a simple one.
    pub fn edit_arguments(&mut self, edit: impl FnOnce(&mut Vec<Word>)) {
        let count = self.split().1.len().checked_sub(1);
        if let (Some(words), Some(count)) = (&mut self.words, count) {
            let mut arguments = words.split_off(words.len() - count);
            edit(&mut arguments);
            words.extend(arguments);
        }
    }

    /// `sysfs` is the host's sysfs root, where that is not `/sys`.
    pub fn argv(&self, users_shell: &str, sysfs: Option<&str>) -> Vec<String> {
        let written = |words: &Vec<Word>| words.iter().map(|word| word.written.as_str()).collect::<Vec<_>>().join(" ");
        let mut script = self.words.as_ref().map_or_else(|| self.script.clone(), written);
        if let Some(root) = sysfs.filter(|root| !script.contains(*root)) {
            script =
                script.replace(DEVICES, &format!("{}/class/infiniband", fabcheck::base::quote::shell_line([root])));
        }
        let shell = self.shell.as_deref().unwrap_or(users_shell);
        // Under sshd, bash would read ~/.bashrc again, and undo the host's `env`.
        let options = if shell.ends_with("bash") { &["--norc", "-c"][..] } else { &["-c"] };
        let call = [shell].into_iter().chain(options.iter().copied()).map(str::to_owned);
        self.wrapper.iter().cloned().chain(call).chain([script]).collect()
    }
}

/// If the line reads hardware counters, those that it names.
pub fn counters_read(line: &str) -> Option<Vec<&str>> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"hw_counters/(\w+)").expect("the pattern is valid"));
    let names = NAME.captures_iter(line).filter_map(|found| Some(found.get(1)?.as_str()));
    line.contains("hw_counters").then(|| names.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_calls_are_taken_and_the_rest_left_to_ssh() {
        let parsed = |line| Ssh::in_line(line).map(|ssh| (ssh.host, ssh.reads_stdin, ssh.needs_real_ssh, ssh.line));
        let ssh = |host: &str, reads_stdin, real, line: &str| Some((host.into(), reads_stdin, real, line.into()));
        assert_eq!(parsed("ssh -n -o BatchMode=yes -oConnectTimeout=3 a 'x  -l' y"), ssh("a", false, false, "x  -l y"));
        assert_eq!(parsed("ssh me@a -q -- ls -l"), ssh("me@a", true, false, "ls -l"));
        for line in ["ssh -p 2 a x", "ssh -tt a x", "ssh -o Port=2 a x", "ssh -qL1:b:2 a x", "ssh a -i key x"] {
            assert_eq!(parsed(line), ssh("a", true, true, "x"), "{line}");
        }
        assert_eq!((parsed("ssh a"), parsed("scp a x")), (None, None));
    }

    #[test]
    fn the_login_shell_is_left_out() {
        let remote = Remote::parse("timeout 9 /bin/bash --login -c 'B=$C:x fi_rdm -p \"a;b\" A=2'");
        assert_eq!(remote.program()[0], "fi_rdm");
        let argv = ["timeout", "9", "/bin/bash", "--norc", "-c", "B=$C:x fi_rdm -p \"a;b\" A=2"];
        assert_eq!(remote.argv("/bin/zsh", None), argv);
        assert_eq!(Remote::parse("a || b").argv("/bin/zsh", None), ["/bin/zsh", "-c", "a || b"]);
    }

    #[test]
    fn counters_are_read_under_the_hosts_own_root() {
        let line = "cat /sys/class/infiniband/*/ports/*/hw_counters/send_bytes";
        assert_eq!(counters_read(line), Some(vec!["send_bytes"]));
        assert_eq!(counters_read("ls /sys/class/infiniband"), None);
        let script = Remote::parse(line).argv("sh", Some("/a b")).pop().unwrap();
        assert_eq!(script, "cat '/a b'/class/infiniband/*/ports/*/hw_counters/send_bytes");
    }
}
