//! Makes the variables of `--fabcheck-env` win over a shell line's own assignments.
//!
//! The line's shell inherits the forced values. Each assignment that would replace one gets another
//! name, which works at any depth of quoting and leaves the rest of the line as it was written.

use fabcheck::base::error::{InputError, Result};
use fabcheck::spec::env::Env;
use regex::Regex;

/// Where a shell reads an assignment: at the start of a command or of a `-c` script, after a word
/// that takes assignments, and after other assignments.
const BEFORE_ASSIGNMENT: &str = r#"(?x)
    (?: ^ | [;&|(`\n] | \{\s | \s-l?c\s+['"\\]* | \b(?:env|export|if|then|else|do|time)\s )
    \s* (?: \w+= (?: '[^']*' | "[^"]*" | \S )* \s+ )*"#;

/// Fails if the line may still set or remove a forced variable, as `sudo NAME=1 program` would.
pub fn override_assignments(line: &str, forced: &Env) -> Result<String> {
    let mut line = line.to_owned();
    for name in forced.keys() {
        if !line.contains(name) {
            continue;
        }
        let regex = |pattern: String| Regex::new(&pattern).expect("the name is escaped");
        let escaped = regex::escape(name);
        let assignment = regex(format!("({BEFORE_ASSIGNMENT}){escaped}="));
        while let Some(at) = assignment.captures(&line).and_then(|found| Some(found.get(1)?.end())) {
            line.insert_str(at, "OVERRIDDEN_");
        }
        if regex(format!(r#"[\s'"]{escaped}\+?=|(?:unset|\s-u)\s+(?:\w+\s+)*{escaped}\b"#)).is_match(&line) {
            let error = InputError::new(format!("--fabcheck-env sets {name}, which this command may undo: {line}"));
            return Err(error.cure("Have the command set it directly before its program, or with `env`.").into());
        }
    }
    Ok(line)
}

/// The same for a list of words, such as `["sh", "-c", LINE]` or `["env", "NAME=1", PROGRAM]`.
pub fn override_in_argv(argv: Vec<String>, forced: &Env) -> Result<Vec<String>> {
    let is_named = |word: &String| forced.keys().any(|name| word.contains(name));
    let mut changed = argv.clone();
    for (at, word) in argv.iter().enumerate().filter(|(_, word)| is_named(word)) {
        let before = argv[..at].iter().rfind(|word| !word.contains('=')).map(String::as_str);
        if matches!(before, Some("-c" | "-lc" | "env" | "/usr/bin/env")) {
            changed[at] = override_assignments(word, forced)?;
        }
    }
    Ok(changed)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn forced() -> Env {
        Env::from([("A".into(), "forced".into())])
    }

    #[test]
    fn the_program_sees_the_forced_value_wherever_the_line_assigns() {
        for line in [
            "A=1 printenv A",
            "B='x y' A=1 A=2 printenv A | cat",
            "true && A=1 printenv A 2>&1",
            "export B=2 A=1; printenv A",
            "A=1\nprintenv A",
            "echo $(timeout 9 env A=1 printenv A)",
            "if true; then { A=1 printenv A; }; fi",
            r#"timeout 9 sh -c 'B='"'"'x y'"'"' A=1 sh -c "A=2 printenv A" | cat'"#,
        ] {
            let changed = override_assignments(line, &forced()).unwrap();
            let output = Command::new("sh").args(["-c", &changed]).envs(forced()).output().unwrap();
            assert_eq!(output.stdout, b"forced\n", "{changed}");
        }
    }

    #[test]
    fn of_a_list_of_words_only_scripts_and_assignments_change() {
        let changed = |line: &str| override_in_argv(line.split(',').map(str::to_owned).collect(), &forced()).unwrap();
        assert_eq!(
            changed("env,B=2,A=1,sh,-c,A=1 x | y").join(","),
            "env,B=2,OVERRIDDEN_A=1,sh,-c,OVERRIDDEN_A=1 x | y"
        );
        assert_eq!(changed("grep,A=1"), ["grep", "A=1"]);
    }

    #[test]
    fn other_text_stays_and_what_is_unclear_is_refused() {
        let unrelated = "BA=1 A_B=2 program --A=3 $A";
        assert_eq!(override_assignments(unrelated, &forced()).unwrap(), unrelated);
        for line in ["sudo A=1 program", "env -i A=1 program", "env | grep 'A=1'", "unset B A; program", "env -u A x"] {
            let error = override_assignments(line, &forced()).unwrap_err().to_string();
            assert!(error.contains("may undo"), "{line}: {error}");
        }
    }
}
