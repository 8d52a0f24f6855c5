//! Starting the binary, and reading what it said.

use serde_json::Value;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

pub type Variables<'a> = &'a [(&'a str, &'a str)];

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Killed when dropped, so a failed test leaves nothing running.
pub struct Running {
    child: Child,
    stderr: Option<BufReader<ChildStderr>>,
}

#[derive(Debug)]
pub struct Ended {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn start(arguments: &str, variables: Variables) -> Running {
    let mut child = Command::new(env!("CARGO_BIN_EXE_fabcheck-workload"))
        .args(arguments.split_whitespace())
        .envs(variables.iter().copied())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let stderr = child.stderr.take().map(BufReader::new);
    Running { child, stderr }
}

impl Running {
    /// Waits for a line of stderr that begins with `prefix`, and returns the rest of it.
    pub fn said(&mut self, prefix: &str) -> String {
        let mut lines = self.stderr.as_mut().unwrap().lines().map(Result::unwrap);
        let rest = lines.find_map(|line| Some(line.strip_prefix(prefix)?.to_string()));
        rest.unwrap_or_else(|| panic!("it ended without saying {prefix:?}"))
    }

    pub fn address(&mut self) -> String {
        self.said("listening on ")
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, name: &str) {
        let command = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
    }

    pub fn end(mut self) -> Ended {
        fn drain(mut pipe: impl Read + Send + 'static) -> thread::JoinHandle<String> {
            thread::spawn(move || std::io::read_to_string(&mut pipe).unwrap())
        }
        let (stdout, stderr) = (drain(self.child.stdout.take().unwrap()), drain(self.stderr.take().unwrap()));
        let start = Instant::now();
        let status = loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                break status.code();
            }
            if start.elapsed() > TIME_LIMIT {
                self.child.kill().unwrap();
            }
            thread::sleep(Duration::from_millis(5));
        };
        Ended { status, stdout: stdout.join().unwrap(), stderr: stderr.join().unwrap() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Ended {
    #[track_caller]
    pub fn results(&self) -> Vec<Value> {
        assert_eq!(self.status, Some(0), "{self:#?}");
        let lines = self.stdout.lines().filter(|line| line.starts_with('{'));
        let results: Vec<_> = lines.map(|line| serde_json::from_str::<Value>(line).unwrap()["result"].take()).collect();
        for result in &results {
            assert!(result.as_object().unwrap().values().all(Value::is_number), "{result}");
        }
        results
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:#?}"))
    }

    #[track_caller]
    pub fn assert_failed(&self, status: i32, cause: &str) {
        assert_eq!(self.status, Some(status), "{self:#?}");
        assert!(self.stderr.lines().last().unwrap().contains(cause), "no {cause:?} in {self:#?}");
    }
}

pub fn run(arguments: &str, variables: Variables) -> Ended {
    start(arguments, variables).end()
}

/// The server, then the client.
pub fn start_unlike(server: (&str, Variables), client: (&str, Variables)) -> [Running; 2] {
    let mut listening = start(&format!("{} --listen 127.0.0.1:0", server.0), server.1);
    let connecting = start(&format!("{} --connect {}", client.0, listening.address()), client.1);
    [listening, connecting]
}

pub fn run_unlike(server: (&str, Variables), client: (&str, Variables)) -> [Ended; 2] {
    start_unlike(server, client).map(Running::end)
}

pub fn run_pair(arguments: &str, variables: Variables) -> [Ended; 2] {
    run_unlike((arguments, variables), (arguments, variables))
}

/// The library folder of each libfabric beside the system's.
pub fn other_libfabrics() -> Vec<String> {
    env::var("FABCHECK_LIBFABRIC_PREFIXES").unwrap().split(':').map(|prefix| format!("{prefix}/lib")).collect()
}
