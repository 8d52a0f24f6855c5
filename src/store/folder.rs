//! The run folder: `run.json`, and each case's logs and packets under `cases/`.
//!
//! `run.json` has one case a line, and a finished case is written over its closing brackets in one
//! call. So it is whole JSON at every moment, at a constant cost a case.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{FlockOperation, flock};

use super::outcome::Outcome;
use super::record::{CaseRecord, FORMAT, Run, UnfitPair};
use crate::base::digest::digest;
use crate::base::error::{Error, InputError, Result};
use crate::base::text;

pub const FILE: &str = "run.json";
const CASES: &str = "cases";
const CLOSING: &str = "\n]}\n";
const MAX_BYTES: u64 = 2 << 30;
/// For a log or a trace. Both are cut far below this when they are taken.
const MAX_FILE_BYTES: u64 = 256 << 20;
const RUNS: &str = "fabcheck-runs";

/// A folder that this process alone is writing.
pub struct Folder {
    dir: PathBuf,
    run: Run,
    file: File,
    /// Where the closing brackets start.
    end: u64,
    _lock: File,
}

impl Folder {
    /// Starts from `run`, whose cases, if it has any, are those that `dir` already holds. Any
    /// other run in `dir` is kept, under `earlier/`.
    pub fn create(dir: &Path, run: Run) -> Result<Self> {
        let lock = lock(dir)?;
        if run.cases.is_empty() && dir.join(FILE).exists() {
            set_aside(dir).map_err(Error::writing(dir))?;
        }
        let (file, end) = write_whole(dir, &run).map_err(Error::writing(&dir.join(FILE)))?;
        Ok(Self { dir: dir.to_owned(), run, file, end, _lock: lock })
    }

    pub fn add(&mut self, Outcome { mut record, logs, trace, attachments }: Outcome) -> Result<&CaseRecord> {
        let own = case_dir(&record.name);
        let store = |name: &str, bytes: &[u8]| {
            let path = self.dir.join(&own).join(name);
            fs::create_dir_all(self.dir.join(&own))
                .and_then(|()| File::create(&path))
                .and_then(|file| file.write_all_at(bytes, 0).and_then(|()| file.sync_data()))
                .map_err(Error::writing(&path))?;
            Ok::<_, Error>(format!("{own}/{name}"))
        };
        // The verdict matters more than its logs, so it is stored even if they cannot be.
        let mut stored = Ok(());
        let mut keep = |name: &str, bytes: &[u8]| store(name, bytes).map_err(|e| stored = Err(e)).ok();
        for (role, program) in record.programs.iter_mut() {
            if let (Some(program), Some(Some(log))) = (program, logs.get(role)) {
                program.log = keep(&format!("{role}.log"), log);
            }
        }
        record.trace = trace.and_then(|trace| keep("trace.json", &serde_json::to_vec(&trace).ok()?));
        record.attachments = attachments.iter().filter_map(|(name, bytes)| keep(name, bytes)).collect();
        self.append(&record).map_err(Error::writing(&self.dir.join(FILE)))?;
        self.run.cases.push(record);
        stored.map(|()| &self.run.cases[self.run.cases.len() - 1])
    }

    fn append(&mut self, record: &CaseRecord) -> io::Result<()> {
        let line = line(record, self.run.cases.is_empty())?;
        self.file.write_all_at(format!("{line}{CLOSING}").as_bytes(), self.end).inspect_err(|_| {
            // On a full disk, the old ending still fits where it was.
            let _ = self.file.write_all_at(CLOSING.as_bytes(), self.end);
            let _ = self.file.set_len(self.end + CLOSING.len() as u64);
        })?;
        self.end += line.len() as u64;
        self.file.sync_data()
    }

    pub fn add_unfit(&mut self, pair: UnfitPair) -> Result<()> {
        self.run.add_unfit(pair);
        self.rewrite()
    }

    fn rewrite(&mut self) -> Result<()> {
        (self.file, self.end) = write_whole(&self.dir, &self.run).map_err(Error::writing(&self.dir.join(FILE)))?;
        Ok(())
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    /// Puts the cases in the order of `names`, and says in the file whether all of them ran.
    pub fn finish<'a>(&mut self, names: impl Iterator<Item = &'a str>) -> Result<()> {
        let order: HashMap<_, _> = names.zip(0usize..).collect();
        self.run.cases.sort_by_cached_key(|case| order.get(case.name.as_str()).copied());
        self.run.cases.iter().for_each(|case| drop(self.run.earlier_tries.remove(&case.name)));
        self.run.earlier_hosts.retain(|name, _| self.run.earlier_tries.contains_key(name));
        self.run.complete = self.run.not_run() == 0;
        self.rewrite()
    }
}

/// A folder named after the time, which no other run has taken.
pub fn new_dir() -> Result<PathBuf> {
    fs::create_dir_all(RUNS).map_err(Error::writing(RUNS.as_ref()))?;
    let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
    let mut dir = PathBuf::from(format!("{RUNS}/{time}"));
    for number in 2.. {
        match fs::create_dir(&dir) {
            Err(e) if e.kind() == io::ErrorKind::AlreadyExists => dir = format!("{RUNS}/{time}-{number}").into(),
            made => {
                made.map_err(Error::writing(&dir))?;
                break;
            }
        }
    }
    Ok(dir)
}

fn lock(dir: &Path) -> Result<File> {
    let lock = fs::create_dir_all(dir).and_then(|()| File::open(dir)).map_err(Error::writing(dir))?;
    // Other errors come from file systems without locks, which are no reason not to run.
    if flock(&lock, FlockOperation::NonBlockingLockExclusive) == Err(rustix::io::Errno::WOULDBLOCK) {
        return Err(InputError::new("another run is writing this folder")
            .in_file(dir)
            .cure("Give this one its own --out.")
            .into());
    }
    Ok(lock)
}

/// Moves the run in `dir`, if it has one, under `earlier/`.
pub fn retire(dir: &Path) -> Result<()> {
    if dir.join(FILE).exists() {
        let _lock = lock(dir)?;
        set_aside(dir).map_err(Error::writing(dir))?;
    }
    Ok(())
}

fn line(record: &CaseRecord, first: bool) -> io::Result<String> {
    Ok(format!("{}\n{}", if first { "" } else { "," }, serde_json::to_string(record)?))
}

/// Replaces `run.json` at one stroke.
fn write_whole(dir: &Path, run: &Run) -> io::Result<(File, u64)> {
    let head = Run {
        fabcheck: run.fabcheck.clone(),
        started: run.started.clone(),
        shard: run.shard.clone(),
        hosts: run.hosts.clone(),
        earlier_tries: run.earlier_tries.clone(),
        earlier_hosts: run.earlier_hosts.clone(),
        unfit: run.unfit.clone(),
        cluster: run.cluster.clone(),
        cases: Vec::new(),
        ..*run
    };
    let mut text = serde_json::to_string(&head)?.trim_end_matches("]}").to_owned();
    for (index, case) in run.cases.iter().enumerate() {
        text += &line(case, index == 0)?;
    }
    let end = text.len() as u64;
    let partial = dir.join(".run.json.partial");
    let file = File::create(&partial)?;
    let written = file.write_all_at((text + CLOSING).as_bytes(), 0).and_then(|()| file.sync_data());
    written.and_then(|()| fs::rename(&partial, dir.join(FILE))).inspect_err(|_| drop(fs::remove_file(&partial)))?;
    // Some file systems cannot flush a folder.
    let _ = File::open(dir).and_then(|dir| dir.sync_all());
    Ok((file, end))
}

fn set_aside(dir: &Path) -> io::Result<()> {
    let free =
        (1..).map(|number| dir.join(format!("earlier/{number}"))).find(|path| !path.exists()).unwrap_or_default();
    fs::create_dir_all(&free)?;
    [FILE, CASES]
        .iter()
        .filter(|name| dir.join(name).exists())
        .try_for_each(|name| fs::rename(dir.join(name), free.join(name)))
}

/// Within the run's folder. It is safe as a path whatever the name holds, and the same in every run, so that shards can merge.
pub fn case_dir(case: &str) -> String {
    let readable: String = case.chars().take(80).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    let hash = digest(case, 6);
    format!("{CASES}/{}-{hash}", readable.trim_matches('-'))
}

/// Opens a run folder, or its `run.json`.
pub fn load(path: &Path) -> Result<Run, InputError> {
    #[derive(serde::Deserialize)]
    struct Version {
        format: u32,
    }
    let file = if path.is_dir() { path.join(FILE) } else { path.to_owned() };
    let mut text = text::read(&file, MAX_BYTES)?;
    let not_a_run =
        |e: serde_json::Error| InputError::new(format!("it is not a fabcheck run: {e}")).at(e.line()).in_file(&file);
    let version = serde_json::from_str::<Version>(&text).or_else(|e| {
        // A crash of the machine can cut the last case short. The ones before it are whole.
        let cut = text.trim_end().rfind('\n').filter(|_| e.is_eof()).unwrap_or(text.len());
        text = format!("{}]}}", text[..cut].trim_end_matches(','));
        serde_json::from_str(&text).map_err(|_| not_a_run(e))
    })?;
    if version.format > FORMAT {
        let cause = format!("it has format {}, and this fabcheck reads up to {FORMAT}", version.format);
        return Err(InputError::new(cause).in_file(&file).cure("Use a newer fabcheck."));
    }
    let mut run: Run = serde_json::from_str(&text).map_err(not_a_run)?;
    run.complete &= run.not_run() == 0;
    Ok(run)
}

/// Reads a file that a record names. A run may come from anyone, so the name cannot leave `dir`.
pub fn read_file(dir: &Path, name: &str) -> io::Result<Vec<u8>> {
    let path = dir.join(name).canonicalize()?;
    let inside = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
        && path.starts_with(dir.canonicalize()?);
    if !inside || !path.is_file() {
        return Err(io::Error::other(format!("{name} is not a plain file of the run folder")));
    }
    text::read_bytes(&path, MAX_FILE_BYTES).map_err(|e| io::Error::other(e.cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_with(dir: &Path, names: &[&str]) -> Folder {
        let mut folder = Folder::create(dir, Run::new(Default::default(), 3)).unwrap();
        for name in names {
            folder
                .add(Outcome {
                    record: CaseRecord { name: (*name).into(), ..Default::default() },
                    ..Default::default()
                })
                .unwrap();
        }
        folder
    }

    fn names(dir: &Path) -> Vec<String> {
        load(dir).unwrap().cases.into_iter().map(|case| case.name).collect()
    }

    #[test]
    fn an_unfinished_run_is_whole_json_and_a_torn_one_keeps_its_whole_cases() {
        let dir = tempfile::tempdir().unwrap();
        let _folder = folder_with(dir.path(), &["a\n]}", "b"]);
        let text = fs::read_to_string(dir.path().join(FILE)).unwrap();
        assert_eq!(serde_json::from_str::<serde_json::Value>(&text).unwrap()["cases"][1]["name"], "b");
        fs::write(dir.path().join(FILE), &text[..text.len() - 20]).unwrap();
        assert_eq!(names(dir.path()), ["a\n]}"]);
    }

    #[test]
    fn a_folder_in_use_is_refused_and_an_old_run_is_kept() {
        let dir = tempfile::tempdir().unwrap();
        let first = folder_with(dir.path(), &["old"]);
        assert!(Folder::create(dir.path(), first.run().clone()).is_err());
        flock(&first._lock, FlockOperation::Unlock).unwrap();
        folder_with(dir.path(), &["new"]);
        assert_eq!([names(dir.path()), names(&dir.path().join("earlier/1"))], [["new"], ["old"]]);
    }

    #[test]
    fn names_cannot_leave_the_folder() {
        assert!(!case_dir("../../x")[CASES.len() + 1..].contains(['/', '.']));
        let (dir, outside) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
        assert!(read_file(dir.path(), outside.path().to_str().unwrap()).is_err());
    }
}
