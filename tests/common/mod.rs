//! Runs the real `fabcheck` in a folder of its own, and finds what it left running.
#![allow(dead_code, unused_macros)]

pub mod namespace;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::Value;

pub struct Sandbox(tempfile::TempDir);

#[derive(Debug)]
pub struct Said {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A file of the project.
pub fn project(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// The flags that select each libfabric under test: the system's, then each prefix in
/// `FABCHECK_LIBFABRIC_PREFIXES`.
pub fn libfabrics() -> Vec<Vec<String>> {
    let prefixes = std::env::var("FABCHECK_LIBFABRIC_PREFIXES").unwrap_or_default();
    let others =
        prefixes.split(':').filter(|prefix| !prefix.is_empty()).map(|prefix| vec!["--libfabric".into(), prefix.into()]);
    [Vec::new()].into_iter().chain(others).collect()
}

/// The prefix of a release, such as `2.6`, for a test that `#[needs(libfabrics)]`.
pub fn libfabric_prefix(release: &str) -> String {
    let prefixes = std::env::var("FABCHECK_LIBFABRIC_PREFIXES").unwrap();
    let prefix = prefixes.split(':').find(|prefix| prefix.ends_with(release));
    prefix.unwrap_or_else(|| panic!("no folder in FABCHECK_LIBFABRIC_PREFIXES ends in {release}")).to_owned()
}

/// Makes a test for each libfabric of a function that takes the flags that select one.
macro_rules! test_on_each_libfabric {
    ($test:ident) => {
        mod $test {
            #[test]
            fn system() {
                super::$test(&[]);
            }

            #[fabcheck_needs::needs(libfabrics)]
            #[test]
            fn v1_22() {
                super::$test(&["--libfabric".into(), crate::common::libfabric_prefix("1.22")]);
            }

            #[fabcheck_needs::needs(libfabrics)]
            #[test]
            fn v2_6() {
                super::$test(&["--libfabric".into(), crate::common::libfabric_prefix("2.6")]);
            }
        }
    };
}

/// The limit only ends a hang; it is no measure of speed.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A suite of one case.
pub fn case(keys: &str) -> String {
    format!("cases:\n  - name: c\n    {}\n", keys.replace('\n', "\n    "))
}

/// A local host whose one counter, `send_wrs`, is the file `$COUNTER`.
pub fn local_host(sandbox: &Sandbox, lifespan_ms: u32) {
    let counters = "sys/class/infiniband/efa_0/ports/1/hw_counters";
    sandbox.write(&format!("{counters}/lifespan"), lifespan_ms.to_string());
    let counter = sandbox.write(&format!("{counters}/send_wrs"), "10\n");
    sandbox.write(
        "hosts.yaml",
        format!(
            "hosts: {{here: {{transport: local, sysfs: {:?}, env: {{COUNTER: {counter:?}}}}}}}",
            sandbox.path("sys")
        ),
    );
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("fabcheck-test-").tempdir().unwrap())
    }

    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// `program`, with its home and its temporary files in the sandbox.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir()).env("HOME", self.dir()).env("TMPDIR", self.dir());
        command.env_remove("XDG_CACHE_HOME").env_remove("SSH_AUTH_SOCK").env_remove("LD_LIBRARY_PATH");
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_fabcheck"));
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Said {
        self.command(args).output().unwrap().into()
    }

    /// Runs a suite's text on the lab, into the run folder `out`.
    pub fn run_suite(&self, suite: &str, more: &[&str]) -> Said {
        self.write("suite.yaml", suite);
        self.run(&[&["run", "suite.yaml", "--lab", "--out", "out"], more].concat())
    }

    /// Starts a lab in `lab/` that stays until the sandbox is dropped.
    pub fn lab_up(&self, more: &[&str]) {
        self.run(&[&["lab", "up", "--dir", "lab"], more].concat()).expect(0, &["emulated"]);
    }

    /// The id and command line of each process that has the sandbox in its arguments or environment.
    pub fn processes(&self) -> Vec<(i32, String)> {
        let mark = self.dir().to_str().unwrap();
        let process = |entry: fs::DirEntry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            let text = |name| {
                String::from_utf8_lossy(&fs::read(entry.path().join(name)).unwrap_or_default()).replace('\0', " ")
            };
            let line = text("cmdline");
            (line.contains(mark) || text("environ").contains(mark)).then_some((pid, line))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(process).collect()
    }

    #[track_caller]
    pub fn assert_nothing_left(&self) {
        assert_eq!(self.processes(), [], "processes were left");
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if self.path("lab/lab.json").exists() {
            self.run(&["lab", "down", "--dir", "lab"]);
        }
    }
}

impl From<Output> for Said {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Said {
    /// Checks the exit status, and that each of `parts` was said on stdout or stderr.
    #[track_caller]
    pub fn expect(&self, status: i32, parts: &[&str]) -> &Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert_eq!(self.status, Some(status), "\n{all}");
        for part in parts {
            assert!(all.contains(part), "{part:?} is not in:\n{all}");
        }
        self
    }
}
