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
        entry.split(':').nth(5).map(Path::new) != std::env::home_dir().as_deref()
    });
    *MOVED
}
