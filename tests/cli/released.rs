//! The commands, flags and file keys of the last release, which `released.txt` lists, are still there.

use crate::common::Sandbox;

/// Those of the line's words that its command does not print. In a schema, a word stands in quotes.
fn missing(line: &str) -> Vec<String> {
    let (command, words) = line.split_once(':').unwrap();
    let said = Sandbox::new().run(&Vec::from_iter(command.split(' ')));
    let is_break = |c: char| if command.ends_with("--help") { " \n,:[]=".contains(c) } else { c == '"' };
    let is_shown = |word: &&str| said.stdout.split(is_break).any(|shown| shown == *word);
    said.expect(0, &[]);
    words.split_whitespace().filter(|word| !is_shown(word)).map(|word| format!("{command}: {word}")).collect()
}

#[test]
fn nothing_that_was_released_is_gone() {
    let lines = include_str!("released.txt").lines().filter(|line| !line.starts_with('#'));
    assert_eq!(Vec::from_iter(lines.flat_map(missing)), [""; 0]);
}

#[test]
fn a_flag_or_key_that_is_gone_is_named() {
    assert_eq!(missing("run --help: --lab --la"), ["run --help: --la"]);
    assert_eq!(missing("schema suite: cases case"), ["schema suite: case"]);
}
