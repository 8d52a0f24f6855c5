//! Temporary folders that go away however this process ends.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::fs::{StatVfsMountFlags, statvfs};
use tempfile::TempDir;

/// Leaves room for a socket's name within the 108 bytes of its address.
const MAX_PARENT_BYTES: usize = 64;

/// Removes the folder `$0` when stdin ends, or after [`SweptDir::keep_while`] when that file has gone.
/// It first closes stdout, and gives what is tied to that the time to end.
const SWEEPER: &str = r#"
read -r file && cd -P "$0/.kept-by" && exec 2>/dev/null && unset PWD &&
    while [ -e "$file" ] && [ -d "$0" ]; do sleep 1; done
exec >&- 2>/dev/null; sleep 3; rm -rf -- "$0""#;

/// A private folder that programs can run from, with a short path that needs no quoting. Dropping it
/// removes it. If this process is killed, another, the sweeper, does that.
pub struct SweptDir {
    dir: TempDir,
    sweeper: Option<Child>,
    lifeline: OwnedFd,
}

impl SweptDir {
    pub fn new(prefix: &str) -> io::Result<Self> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
        let fits = |dir: &PathBuf| {
            dir.is_absolute()
                && dir.to_str().is_some_and(|text| text.len() <= MAX_PARENT_BYTES && text.chars().all(is_plain))
                && statvfs(dir).is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::NOEXEC))
        };
        let mut builder = tempfile::Builder::new();
        builder.prefix(prefix).permissions(PermissionsExt::from_mode(0o700));
        let parents = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into(), "/dev/shm".into()];
        let dir =
            parents.into_iter().filter(fits).find_map(|parent| builder.tempdir_in(parent).ok()).ok_or_else(|| {
                io::Error::other("no temporary folder can be written and run from. Set TMPDIR to one with a plain name")
            })?;
        let (lifeline, held) = io::pipe()?;
        let mut sweeper = Command::new("/bin/sh");
        sweeper.args(["-c", SWEEPER]).arg(dir.path()).env_clear().current_dir("/").process_group(0);
        let sweeper = sweeper.stdin(Stdio::piped()).stdout(held).stderr(Stdio::piped()).spawn()?;
        Ok(Self { dir, sweeper: Some(sweeper), lifeline: lifeline.into() })
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// A stream that ends shortly before the sweeper removes the folder.
    pub fn lifeline(&self) -> io::Result<OwnedFd> {
        self.lifeline.try_clone()
    }

    /// The sweeper leads a process group, and has the folder among its arguments.
    pub fn sweeper_id(&self) -> Option<u32> {
        self.sweeper.as_ref().map(Child::id)
    }

    /// Lets the folder outlive this process, for as long as `dir` holds the file `name`. `dir` may be moved.
    pub fn keep_while(&mut self, dir: &Path, name: &str) -> io::Result<()> {
        symlink(dir.canonicalize()?, self.path().join(".kept-by"))?;
        if let Some(Child { stdin: Some(stdin), stderr: Some(stderr), .. }) = &mut self.sweeper {
            writeln!(stdin, "{name}")?;
            // It closes stderr once it is in `dir`.
            io::copy(stderr, &mut io::sink())?;
        }
        self.dir.disable_cleanup(true);
        self.sweeper = None;
        Ok(())
    }
}

impl Drop for SweptDir {
    fn drop(&mut self) {
        if let Some(sweeper) = &mut self.sweeper {
            let _ = std::fs::remove_dir_all(self.dir.path());
            let _ = sweeper.kill().and_then(|()| sweeper.wait());
        }
    }
}
