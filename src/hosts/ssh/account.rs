//! This user's entry in the user database, which ssh believes over `$USER` and `$HOME`.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

fn output_of(program: &str, args: &[&str]) -> Option<String> {
    let output = Command::new(program).args(args).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// This user's name; `$USER` is often unset or stale.
pub fn own_user() -> &'static str {
    static USER: LazyLock<String> =
        LazyLock::new(|| output_of("id", &["-un"]).or_else(|| std::env::var("USER").ok()).unwrap_or_default());
    &USER
}

/// Whether `$HOME` is not the folder in which ssh looks by itself, as in many CI containers.
pub fn home_is_moved() -> bool {
    static MOVED: LazyLock<bool> = LazyLock::new(|| {
        let entry = output_of("getent", &["passwd", own_user()]).unwrap_or_default();
        !entry.split(':').nth(5).zip(std::env::home_dir()).is_some_and(|(own, home)| is_same(own.as_ref(), &home))
    });
    *MOVED
}

fn is_same(one: &Path, other: &Path) -> bool {
    one == other || one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

#[test]
fn a_link_to_a_folder_is_that_folder() {
    let dir = tempfile::tempdir().unwrap();
    let link = dir.path().join("link");
    std::os::unix::fs::symlink(dir.path(), &link).unwrap();
    assert!(is_same(dir.path(), &link) && !is_same(&link, "/".as_ref()));
}
