//! Prints without the panic that `println!` has for a closed stream.

use std::io::Write;

/// Prints a line. A reader that has gone away, as `head` does, is no reason to stop a run.
pub fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// Prints a line on stderr, which may be gone too.
pub fn note(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// As in `1 host` and `2 hosts`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
