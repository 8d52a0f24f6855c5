//! Keeps users' text as text, in a shell's line and on a terminal.

/// Words quoted for a POSIX shell, for a person to paste.
pub fn shell_line<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let quoted = words.into_iter().map(|word| {
        let word = word.as_ref();
        let plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=+.,:/@".contains(c));
        if plain {
            word.to_owned()
        } else {
            shlex::Quoter::new().allow_nul(true).quote(word).unwrap_or_default().into_owned()
        }
    });
    quoted.collect::<Vec<_>>().join(" ")
}

/// Text from a host or a file, with nothing in it that a terminal would obey.
pub fn printable(text: &str) -> String {
    console::strip_ansi_codes(text)
        .chars()
        .map(|c| if c.is_control() && c != '\n' && c != '\t' { '\u{fffd}' } else { c })
        .collect()
}

/// As it stands between the quotes of a label in Prometheus's text format.
pub fn prometheus_label(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}
