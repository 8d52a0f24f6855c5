//! The commands that a failure offers for running it again.

use crate::base::quote::shell_line;
use crate::base::secrets;

/// These take `NAME=VALUE`, and `--environment` several of them in one word.
const VARIABLE_FLAGS: [&str; 5] = ["-e", "--env", "--base-env", "--new-env", "--environment"];

/// Words quoted for a shell, with no secret among them.
pub fn line(words: impl IntoIterator<Item = String>) -> String {
    let (mut words, mut line) = (words.into_iter(), Vec::new());
    while let Some(word) = words.next() {
        let joined = word.split_once('=').filter(|_| word.starts_with("--"));
        let short =
            word.strip_prefix("-e").filter(|rest| !rest.is_empty()).map(|rest| ("-e", rest.trim_start_matches('=')));
        let (flag, value) =
            joined.or(short).map_or((word.as_str(), None), |(flag, value)| (flag, Some(value.to_owned())));
        if !VARIABLE_FLAGS.contains(&flag) {
            line.push(shell_line([&word]));
            continue;
        }
        let value = value.or_else(|| words.next()).unwrap_or_default();
        let parts =
            if flag == "--environment" { shlex::split(&value).unwrap_or_default() } else { vec![value.clone()] };
        let assignments: Vec<_> = parts.iter().filter_map(|part| part.split_once('=')).collect();
        let masked = assignments.iter().map(|(name, value)| secrets::assignment(name, value));
        let has_secret = assignments.iter().any(|(name, _)| secrets::is_masked(name));
        line.push(format!(
            "{flag} {}",
            if has_secret { Vec::from_iter(masked).join("' '") } else { shell_line([&value]) }
        ));
    }
    line.join(" ")
}

/// This process's own `bench` command, without its run folder and hosts' names.
pub fn bench() -> String {
    let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).skip(1);
    let (mut words, mut kept) = (words.skip_while(|word| word != "bench"), vec!["fabcheck".to_owned()]);
    while let Some(word) = words.next() {
        match word.as_str() {
            "--out" | "--on" => drop(words.next()),
            joined if joined.starts_with("--out=") || joined.starts_with("--on=") => {}
            _ => kept.push(word),
        }
    }
    line(kept)
}

#[test]
fn a_secret_is_masked_however_its_flag_is_written() {
    let words = ["-eA=s3", "-e", "B=s3", "--new-env=C=s3", "--env", "FI_X=1", "--environment=FI_Y=2 D=s3", "-k", "E=e"];
    assert_eq!(
        line(words.map(str::to_owned)),
        r#"-e A="${A:?}" -e B="${B:?}" --new-env C="${C:?}" --env FI_X=1 --environment FI_Y=2' 'D="${D:?}" -k E=e"#
    );
}
