//! Gathers the stacks that the library of `crates/stacks` records, and names their frames with the host's `addr2line`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use fabcheck_agent::process::descendants;
use fabcheck_agent::wire::{Env, Stack};
use rustix::process::{Pid, Signal, kill_process};

use crate::scratch::Scratch;

const MAX_BYTES: u64 = 4 << 20;
/// The most crashes, and the most threads at a timeout, that are told of.
const MAX_STACKS: usize = 16;
/// A thread in an uninterruptible wait never answers.
const ANSWER_LIMIT: Duration = Duration::from_millis(250);

pub struct Recorder(Scratch);

struct Frame {
    offset: String,
    symbol: String,
    file: String,
}

impl Recorder {
    /// Has the programs that get `env` load `library`.
    pub fn attach(library: &str, env: &mut Env) -> io::Result<Self> {
        let file = Scratch::new()?;
        env.insert("FABCHECK_STACKS".into(), file.path());
        // Last, since a sanitizer's runtime may have to be first.
        let preload = env.entry("LD_PRELOAD".into()).or_default();
        *preload = format!("{preload}:{library}").trim_start_matches(':').into();
        // The PSM libraries, which a distribution's libfabric loads, would turn a crash into status 1 and leave a file.
        for name in ["IPATH_NO_BACKTRACE", "HFI_NO_BACKTRACE"] {
            env.entry(name.into()).or_insert_with(|| "1".into());
        }
        Ok(Self(file))
    }

    fn text(&self) -> String {
        let mut bytes = Vec::new();
        let _ = File::open(self.0.path()).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Asks each thread below `keeper` that can answer for its stack, and waits for them.
    pub fn request(&self, keeper: Pid) {
        let tasks = descendants(keeper).into_iter().filter_map(|pid| fs::read_dir(format!("/proc/{pid}/task")).ok());
        let threads = tasks.flatten().flatten().filter(|task| answers(&task.path().join("status")));
        let ids = threads.filter_map(|task| Pid::from_raw(task.file_name().to_str()?.parse().ok()?));
        // Linux offers a signal first to the thread whose id it was sent to, but keeps only one waiting for a process.
        for id in ids.take(MAX_STACKS).filter(|id| kill_process(*id, Signal::STKFLT).is_ok()) {
            let (began, end) = (Instant::now(), format!("\n{id}\tend\n"));
            while began.elapsed() < ANSWER_LIMIT && !self.text().contains(&end) {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }

    /// `path` is where to look for `addr2line`.
    pub fn finish(&self, path: Option<&String>) -> Vec<Stack> {
        let stacks = parse(&self.text());
        let mut offsets = BTreeMap::<_, BTreeSet<_>>::new();
        for frame in stacks.iter().flat_map(|(_, frames)| frames) {
            offsets.entry(&frame.file).or_default().insert(frame.offset.as_str());
        }
        let places: BTreeMap<_, _> =
            offsets.iter().map(|(file, offsets)| (*file, look_up(file, offsets, path))).collect();
        let describe = |Frame { offset, symbol, file }: &Frame| {
            let object = format!("{}+{offset}", file_name(file));
            match places[file].get(offset.as_str()) {
                Some((function, Some(line))) => format!("{function} at {line}"),
                Some((function, None)) => format!("{function} in {object}"),
                None if symbol.is_empty() => object,
                None => format!("{symbol} in {object}"),
            }
        };
        stacks
            .iter()
            .map(|(stack, frames)| Stack { frames: frames.iter().map(describe).collect(), ..stack.clone() })
            .collect()
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether the thread has a handler for the request, and does not block it. Any other would be killed by it.
fn answers(status: &std::path::Path) -> bool {
    let status = fs::read_to_string(status).unwrap_or_default();
    let has = |key: &str| {
        let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix(key)?.trim(), 16).ok());
        mask.is_some_and(|mask| mask >> (Signal::STKFLT.as_raw() - 1) & 1 == 1)
    };
    has("SigCgt:") && !has("SigBlk:")
}

fn parse(text: &str) -> Vec<(Stack, Vec<Frame>)> {
    let (mut stacks, mut latest) = (Vec::<(Stack, Vec<Frame>)>::new(), BTreeMap::new());
    for line in text.lines() {
        match line.splitn(6, '\t').collect::<Vec<_>>()[..] {
            [thread, "begin", pid, signal, name] => {
                let crash = signal.parse().ok().filter(|signal| *signal != Signal::STKFLT.as_raw());
                latest.remove(thread);
                if stacks.iter().filter(|(stack, _)| stack.crash.is_some() == crash.is_some()).count() < MAX_STACKS {
                    latest.insert(thread, stacks.len());
                    let stack = Stack { pid: pid.parse().unwrap_or(0), thread: name.into(), crash, frames: Vec::new() };
                    stacks.push((stack, Vec::new()));
                }
            }
            [thread, "frame", interrupted, offset, symbol, file] if latest.contains_key(thread) => {
                let frames = &mut stacks[latest[thread]].1;
                // Those before it are the handlers'.
                if interrupted == "1" {
                    frames.clear();
                }
                frames.push(Frame { offset: offset.into(), symbol: symbol.into(), file: file.into() });
            }
            _ => {}
        }
    }
    stacks
}

/// The function, and perhaps the line, at each offset that `addr2line` knows.
fn look_up<'a>(
    file: &str,
    offsets: &BTreeSet<&'a str>,
    path: Option<&String>,
) -> BTreeMap<&'a str, (String, Option<String>)> {
    // Without a symbol table it names the nearest exported function, which is seldom the right one.
    if !has_symbol_table(file).unwrap_or(false) {
        return BTreeMap::new();
    }
    let mut command = Command::new("addr2line");
    command.env_clear().envs(path.map(|path| ("PATH", path))).stdin(Stdio::null());
    let output = command.args(["-f", "-C", "-e", file]).args(offsets).output().map(|output| output.stdout);
    let text = String::from_utf8_lossy(&output.unwrap_or_default()).into_owned();
    let lines: Vec<_> = text.lines().collect();
    let known = offsets.iter().zip(lines.as_chunks().0).filter(|(_, [function, _])| *function != "??");
    let place =
        |line: &str| line.split(' ').next().filter(|line| !line.contains('?')).map(|line| file_name(line).into());
    known.map(|(offset, [function, line])| (*offset, ((*function).to_owned(), place(line)))).collect()
}

/// Linkers put the names of a file's sections near its end.
fn has_symbol_table(file: &str) -> io::Result<bool> {
    let (mut file, mut tail) = (File::open(file)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(4 << 20)))?;
    file.read_to_end(&mut tail)?;
    Ok(tail.windows(9).any(|name| name == b"\0.symtab\0"))
}
